"""Forecasts for batches of events. Each case's state waits in a slot, so no event is run twice."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from floorcast.eventlog import Event, LogFormat
from floorcast.eventlog.arrays import Ints
from floorcast.eventlog.end_rule import EndProgress, EndRule
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.features.featurizer import Features
from floorcast.models.features.input_stats import InputStats
from floorcast.models.features.waves import Waves
from floorcast.models.floor.blending import FloorBlend
from floorcast.models.inference import CaseStates, Inference
from floorcast.models.model import Model
from floorcast.models.papers.chart import Neighbours
from floorcast.models.suffix.decoder import Forecasts, SuffixDecoder, UnmetEnd
from floorcast.models.suffix.planned import PlanProgress
from floorcast.models.suffix.search import SearchRows
from floorcast.models.suffix.settings import DecodingSettings
from floorcast.rules import Rulebook
from floorcast.rules.monitor import RuleState


class Predictor:
    """Holds the model's state and the rules' state of each open case, and forecasts from them."""

    def __init__(
        self,
        model: Model,
        rules: Rulebook | None = None,
        settings: DecodingSettings | None = None,
        log_format: LogFormat | None = None,
    ) -> None:
        """`log_format` gives the end rule, if it is not the one that the model was trained with."""
        self._end_rule, inferred = EndRule(log_format or model.log_format), model.card.inferred_end
        if inferred and not self._end_rule.last_activities:
            self._end_rule = inferred.rule()
        self._end_progress: dict[int, EndProgress] = {}
        self._model, self._featurizer = model, model.featurizer
        self._inference = Inference(model)
        self._states = self._inference.new_states(0)
        self._rule_states: dict[int, RuleState] = {}
        self._slot_count = 0
        self._free: list[int] = []
        self._opened: list[int] = []
        self._closed: list[int] = []
        self.input_stats = InputStats(model.featurizer)
        self.decoder = SuffixDecoder(model, rules, settings or DecodingSettings())
        self.neighbours = Neighbours() if model.card.config.chart_size else None

    @property
    def working_time(self) -> WorkingTime:
        """The clock that dates the forecasts. It may be changed between batches."""
        return self._inference.working_time

    @working_time.setter
    def working_time(self, working_time: WorkingTime) -> None:
        self._inference = Inference(self._model, working_time)

    def open(self) -> int:
        """A slot for a case that starts from nothing."""
        if not self._free:
            self._free.append(self._slot_count)
            self._slot_count += 1
        self._opened.append(slot := self._free.pop())
        return slot

    def close(self, slot: int) -> None:
        """Frees a slot, but only once the next batch, which may still name it, has run."""
        self._closed.append(slot)

    @torch.inference_mode()
    def predict(
        self,
        slots: list[int],
        events: Sequence[Event],
        wanted: list[int],
        plans: Mapping[int, PlanProgress] | None = None,
        day_orders: Mapping[int, RuleState] | None = None,
        floor: FloorBlend | None = None,
    ) -> Forecasts:
        """Moves each slot on by its events, and forecasts after those at the `wanted` indices.

        `plans` are by the forecast's row. `day_orders` gives, by an event's index, the case's rule
        state if its steps did not happen in the order of their times.
        """
        self._prepare_slots()
        inference, waves = self._inference, Waves.of(np.array(slots))
        readings = self._featurizer.read(events)
        features = inference.encode(self._states, waves, readings)
        if self.neighbours:
            self.neighbours.draw(events, features.numbers, waves.places())
        rows = np.array(wanted, np.int64)
        readings, places = readings[rows], waves.places()[rows]
        wanted_features = features.take(places)
        self.input_stats.add(readings, wanted_features.memories)

        search_from = None
        if self.decoder.search and wanted:
            contexts, states = self._run_keeping_states(waves, features, places)
            search_from = SearchRows(contexts, states, readings)
        else:
            contexts = inference.run_trunk(self._states, waves.cases, waves.sizes, features)
            contexts = contexts.index_select(0, inference.to_device(places))
        rule_states = self._follow_rules(slots, events, day_orders or {})
        return self.decoder.decode(
            inference.estimate_work(contexts, wanted_features, readings),
            inference.timer(readings),
            [events[index] for index in wanted],
            [rule_states[index] for index in wanted] if rule_states else [],
            search_from,
            plans,
            self._follow_end_rule(slots, events, rows),
            floor,
        )

    def _run_keeping_states(
        self, waves: Waves, features: Features, places: Ints
    ) -> tuple[Tensor, CaseStates]:
        """The contexts at these places in the waves, and the states that a search goes on from.

        The trunk gives only its last states, so it stops after each wave that has such a place.
        """
        inference, starts = self._inference, np.append(0, waves.sizes.cumsum())
        wave_of = starts.searchsorted(places, "right") - 1
        slots = waves.cases[places - starts[wave_of]]
        trunk = self._states.trunk.new_empty(len(places), self._states.trunk.shape[1])
        contexts, first = [], 0
        for last in np.union1d(wave_of, len(waves.sizes) - 1):
            sizes = waves.sizes[first : last + 1]
            part = features.take(slice(starts[first], starts[last + 1]))
            contexts.append(inference.run_trunk(self._states, waves.cases[: sizes[0]], sizes, part))
            rows = np.flatnonzero(wave_of == last)
            trunk[inference.to_device(rows)] = self._states.take(slots[rows]).trunk
            first = last + 1
        states = CaseStates(features.memories[places], trunk)
        return torch.cat(contexts)[inference.to_device(places)], states

    def _follow_rules(
        self, slots: list[int], events: Sequence[Event], given: Mapping[int, RuleState]
    ) -> list[RuleState]:
        """The case's rule state after each event. Without rules the list is empty."""
        if not self.decoder.rules:
            return []
        after, held, states = self.decoder.monitor.after, self._rule_states, []
        for index, (slot, event) in enumerate(zip(slots, events, strict=True)):
            held[slot] = state = given.get(index) or after(held[slot], event)
            states.append(state)
        return states

    def _follow_end_rule(
        self, slots: list[int], events: Sequence[Event], wanted: Ints
    ) -> UnmetEnd | None:
        """Which of the wanted events leave their case short of the end rule, if there is one."""
        if not self._end_rule.last_activities:
            return None
        after, held, is_met = self._end_rule.after, self._end_progress, []
        for slot, event in zip(slots, events, strict=True):
            held[slot] = progress = after(held[slot], event)
            is_met.append(progress.is_met)
        return UnmetEnd(self._end_rule, ~np.array(is_met, dtype=bool)[wanted])

    def _prepare_slots(self) -> None:
        """Makes room for the slots that were opened since the last batch, and clears them."""
        memories, trunk = self._states
        if self._slot_count > len(memories):
            more = self._inference.new_states(self._slot_count * 5 // 4 + 64 - len(memories))
            memories, trunk = np.vstack([memories, more.memories]), torch.cat([trunk, more.trunk])
            self._states = CaseStates(memories, trunk)
        if self._opened:
            opened = np.array(self._opened)
            memories[opened] = self._featurizer.no_memory
            trunk.index_fill_(0, self._inference.to_device(opened), 0)
            if self._end_rule.last_activities:
                self._end_progress.update(dict.fromkeys(self._opened, EndProgress()))
            if self.decoder.rules:
                self._rule_states.update(dict.fromkeys(self._opened, self.decoder.monitor.start))
        self._free += self._closed
        self._opened, self._closed = [], []
