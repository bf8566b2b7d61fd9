"""Forecasts for batches of events. Each case's state waits in a slot, so no step is run twice."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from floorcast.eventlog import Event
from floorcast.models.chart import Neighbours
from floorcast.models.features import Floats
from floorcast.models.tally import Tally
from floorcast.models.waves import Indices, Waves

if TYPE_CHECKING:
    from floorcast.models.model import Model

NEXT_ACTIVITIES = 5


class Forecasts(NamedTuple):
    next_activities: Indices  # [events, ranks], into the vocabulary, best first
    next_probabilities: Floats  # [events, ranks]
    end_probability: Floats
    next_seconds: Floats  # [events, levels]
    remaining_seconds: Floats  # [events, levels]
    route: Indices  # into the shortlist


class Predictor:
    def __init__(self, model: "Model") -> None:
        self._model = model
        weight = model.network.step_head.weight
        self._states = weight.new_zeros(0, model.network.state_size)
        self._memories = np.zeros((0, len(model.featurizer.no_memory)))
        self._slot_count = 0
        self._free: list[int] = []
        self._opened: list[int] = []
        self._closed: list[int] = []
        self.tally = Tally(model.featurizer)
        self.neighbours = Neighbours() if model.card.config.chart_size else None

    def open(self) -> int:
        """A slot for a case that starts from nothing."""
        if not self._free:
            self._free.append(self._slot_count)
            self._slot_count += 1
        self._opened.append(slot := self._free.pop())
        return slot

    def close(self, slot: int) -> None:
        self._closed.append(slot)  # free once the batch that may still name it has run

    @torch.inference_mode()
    def predict(self, slots: list[int], events: Sequence[Event], wanted: list[int]) -> Forecasts:
        """Moves each slot on by its events, and forecasts after those at the `wanted` indices."""
        self._prepare_slots()
        model, device = self._model, self._states.device
        waves = Waves.of(np.array(slots))
        readings = model.featurizer.read(events)
        memories = self._memories[waves.cases]
        features = model.featurizer.encode(readings[waves.rows], waves.sizes, memories)
        self._memories[waves.cases] = memories

        if self.neighbours:
            self.neighbours.draw(events, features.numbers, waves.places())
        places = waves.places()[wanted]
        self.tally.add(readings[wanted], features.missing[places])
        cases, rows, codes = (
            torch.as_tensor(array, device=device) for array in (waves.cases, places, features.codes)
        )
        numbers = torch.as_tensor(features.numbers, dtype=self._states.dtype, device=device)
        contexts, self._states[cases] = model.network.advance(
            codes, numbers, torch.as_tensor(waves.sizes), self._states[cases]
        )
        return self._forecast(contexts[rows], codes[rows, 0])

    def _forecast(self, contexts: torch.Tensor, activity_codes: torch.Tensor) -> Forecasts:
        answers = self._model.network.answer(contexts)
        ranks = min(NEXT_ACTIVITIES, answers.next_logits.shape[1])
        best = answers.next_logits.softmax(1).topk(ranks)
        parts = [
            best.indices,
            best.values,
            answers.end_logit.sigmoid()[:, None],
            answers.next_seconds,
            answers.remaining_seconds,
            self._model.shortlist(contexts, answers, activity_codes)[:, None],
        ]
        table = torch.cat(parts, dim=1).cpu().numpy().astype(np.float64)  # one transfer back
        ends = np.cumsum([part.shape[1] for part in parts[:-1]])
        activities, chances, end, next_seconds, remaining, route = np.hsplit(table, ends)
        return Forecasts(
            activities.astype(np.int64),
            chances,
            end[:, 0],
            next_seconds,
            remaining,
            route[:, 0].astype(np.int64),
        )

    def _prepare_slots(self) -> None:
        if self._slot_count > len(self._states):
            more = self._slot_count * 5 // 4 + 64 - len(self._states)
            self._states = torch.nn.functional.pad(self._states, (0, 0, 0, more))
            self._memories = np.pad(self._memories, ((0, more), (0, 0)))
        if self._opened:
            self._states[self._opened] = 0
            self._memories[self._opened] = self._model.featurizer.no_memory
        self._free += self._closed
        self._opened, self._closed = [], []
