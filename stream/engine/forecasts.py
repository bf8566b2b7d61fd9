"""The third stage: one call of the model for all updated cases, and a prediction for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, islice, repeat
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from floorcast.eventlog import Event, LogFormat, PlannedStep
from floorcast.eventlog.arrays import Floats
from floorcast.eventlog.date_only import DateOnly
from floorcast.eventlog.messages.schema import Attributes
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models import Model
from floorcast.models.features.input_stats import InputStats
from floorcast.models.floor.blending import FloorBlend, OrderFacts
from floorcast.models.floor.jobs import JobMaker
from floorcast.models.floor.snapshot import Snapshot
from floorcast.models.predictor import Predictor
from floorcast.models.quantiles import LEVELS, REPORTED, late_probability
from floorcast.models.suffix.decoder import Forecasts, SuffixDecoder
from floorcast.models.suffix.planned import PlanProgress
from floorcast.models.suffix.route_repair import RuleResult
from floorcast.rules import Rulebook
from floorcast.rules.day_order import DayOrder, order_days
from floorcast.stream.engine.case import KEPT_FORECASTS, PAST_FORECAST, Case, Forecast
from floorcast.stream.engine.clock import ClockReading
from floorcast.stream.engine.updates import CaseUpdates
from floorcast.stream.outputs import NextActivity, Prediction, Quantiles
from floorcast.stream.settings import EngineSettings

MAX_QUEUED_EVENTS = 20_000  # This bounds memory when many long cases need their state rebuilt.
KEPT_SHARE = 0.98  # A full cache drops its oldest cases down to this share, to leave some room.
NO_TIME = Quantiles(0, 0, 0)


@dataclass
class CaseForecasts:
    """A row for each row of the updates. Work is in working seconds, with a column a level."""

    latest: list[Forecast]
    previous: list[Forecast | None]
    """The case's forecast until this row."""
    next_work: Floats
    remaining_work: Floats
    slack: Floats
    """The work that fits in before the due date. It is inf without one, and -1 after it."""
    own_steps: Floats
    """The last step's time, or NaN after an unattended one. A booking outside the working hours
    shows that someone works overtime, so it opens a shift for its case."""
    end_probability: Floats
    late_probability: Floats
    rule_results: Sequence[RuleResult] | None
    plans: dict[int, PlanProgress]
    """By row, how far a case with a planned route has come."""
    days: dict[int, DayOrder]
    """By row, where a case stands with the rules if it has steps booked by date only."""


class KnownOrder(NamedTuple):
    """What the floor must remember of a case between its events."""

    attributes: Attributes
    planned: list[PlannedStep]
    began: float


@dataclass
class ModelInput:
    """What one call of the model is given."""

    slots: list[int] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    """The last event of each row."""
    past_slots: list[int] = field(default_factory=list)
    past_events: list[Event] = field(default_factory=list)
    """The earlier events of the cases whose model state is rebuilt."""
    replaced_slots: list[int] = field(default_factory=list)
    plans: dict[int, PlanProgress] = field(default_factory=dict)
    days: dict[int, DayOrder] = field(default_factory=dict)
    orders: dict[int, OrderFacts] = field(default_factory=dict)
    """The rows that walk through the floor."""


class Forecaster:
    """Keeps the model's state of the open cases. That is a cache, which a record can rebuild."""

    def __init__(
        self, model: Model, rules: Rulebook | None, settings: EngineSettings, log_format: LogFormat
    ) -> None:
        self._settings, self._log_format = settings, log_format
        self._date_only = DateOnly(log_format)
        self._model_slots: dict[str, int] = {}
        self._plans: dict[str, PlanProgress] = {}
        self._open_days: set[str] = set()  # These cases' last day has steps in no fixed order.
        self._orders: dict[str, KnownOrder] = {}
        self._start(model, rules)

    def _start(self, model: Model, rules: Rulebook | None) -> None:
        self._model, self._rules = model, rules
        self._predictor = Predictor(model, rules, self._settings, self._log_format)
        self._has_calendar = bool(self._settings.calendar or model.card.calendar)
        floor = model.card.floor
        self._floor = (JobMaker(floor), Snapshot.of_usual_load(floor)) if floor else None
        self._walks_all = bool(floor and floor.is_proven)

    def use(
        self, model: Model, rules: Rulebook | None, working_time: WorkingTime, hours_digest: int
    ) -> None:
        """No case is touched: each gets its state anew when it next needs it."""
        if model is not self._model:
            neighbours = self._predictor.neighbours
            self._model_slots, self._plans, self._orders, self._open_days = {}, {}, {}, set()
            self._start(model, rules)
            self._predictor.neighbours = neighbours
        elif rules is not self._rules:
            self.forget(list(self._model_slots))
            self._rules = rules
            self._predictor.decoder = SuffixDecoder(model, rules, self._settings)
        self._predictor.working_time, self._hours_digest = working_time, hours_digest

    def take_input_stats(self) -> InputStats:
        """The counts since the last call."""
        stats = self._predictor.input_stats
        self._predictor.input_stats = InputStats(self._model.featurizer)
        return stats

    def restore(self, case: Case) -> None:
        if neighbours := self._predictor.neighbours:
            neighbours.recall(case.events())

    def forget(self, case_ids: list[str]) -> None:
        for case_id in case_ids:
            if (slot := self._model_slots.pop(case_id, None)) is not None:
                self._predictor.close(slot)
                self._plans.pop(case_id, None)
                self._orders.pop(case_id, None)
                self._open_days.discard(case_id)

    def forecast(
        self, updates: CaseUpdates, clock: ClockReading, snapshot: Snapshot | None
    ) -> CaseForecasts:
        """Also leaves each case's latest forecast in its record."""
        given = self._model_input(updates, clock)
        first, floor = len(given.past_events), None
        if self._floor and given.orders:
            floor = FloorBlend(self._floor[0], snapshot or self._floor[1], given.orders)
        estimates = self._predictor.predict(
            given.past_slots + given.slots,
            given.past_events + given.events,
            list(range(first, first + len(updates))),
            given.plans,
            {first + row: day.rule_state for row, day in given.days.items()},
            floor,
        )
        self._trim_cache(updates, given.replaced_slots)

        seconds = np.concatenate([estimates.next_seconds, estimates.remaining_seconds], axis=1)
        start = np.where(updates.ended, updates.times, updates.since)
        dates, own_steps = updates.times[:, None] + seconds, estimates.own_steps
        ends = np.concatenate([dates, start[:, None], updates.due[:, None]], axis=1)
        work = self._predictor.working_time.work_between(updates.times, ends, own_steps)
        gaps, remaining = work[:, : len(LEVELS)], work[:, len(LEVELS) : -2]
        slack = np.where(updates.due < start, -1, work[:, -1] - work[:, -2])
        goes_on = ~updates.ended * (1 - estimates.end_probability)
        late = late_probability(remaining, slack, goes_on).round(4)

        predictions = self._predictions(updates, estimates, remaining, late, given.days)
        quantiles, opens_shift = _packed(seconds.astype(np.float32)), ~np.isnan(own_steps)
        latest = list(map(Forecast, predictions, quantiles, opens_shift.tolist()))
        if floor and self._walks_all:
            for row, part in floor.parts.items():
                # Where a rule has set the dates, a later snapshot must not undercut them.
                is_fixed = row in estimates.moved_rows or not estimates.routes[row].activities
                latest[row].floor = part._replace(own_work=b"") if is_fixed else part
            # An order that is queued behind a surprise has not stalled, so the wider one counts.
            gaps = np.maximum(gaps, floor.own_next_work)
        previous = self._store(updates, clock, latest, estimates.remaining_seconds, late)
        return CaseForecasts(
            latest, previous, gaps, remaining, slack, own_steps, estimates.end_probability, late,
            estimates.rule_results, given.plans, given.days,
        )  # fmt: skip

    def _model_input(self, updates: CaseUpdates, clock: ClockReading) -> ModelInput:
        given, model_slots = ModelInput(), self._model_slots
        has_days = bool(self._rules and self._date_only.activities)
        rows = zip(updates.cases, updates.steps, updates.continues.tolist(), strict=True)
        for row, (case, step, continues) in enumerate(rows):
            if step and continues and case.id in model_slots:
                events = [step]
            else:
                events = self._rebuild(updates, row, given)
            given.slots.append(model_slots[case.id])
            given.events.append(events[-1])
            if case.id in self._plans:
                given.plans[row] = self._follow_plan(case.id, events * bool(updates.positions[row]))
            if case.id in self._orders and not updates.ended[row]:
                given.orders[row] = self._order_facts(updates, row, events, given.plans.get(row))
            if has_days and (
                case.id in self._open_days or any(map(self._date_only.holds_for, events))
            ):
                given.days[row] = self._arrange_days(updates, row, clock.judged_at[row])
        return given

    def _rebuild(self, updates: CaseUpdates, row: int, given: ModelInput) -> list[Event]:
        """Gives the case a fresh model state, and returns all the events that must run on it."""
        case, step, revision = updates.cases[row], updates.steps[row], int(updates.revisions[row])
        if step and revision == 1:
            events, planned = [step], None
        else:
            history, time = case.history(revision), updates.timestamps[row]
            events = history.serving_trace(self._model.card.vocabulary, case.id, time)
            planned = history.planned_steps()
        if case.id in self._model_slots:  # An earlier row may still need that state.
            given.replaced_slots.append(self._model_slots.pop(case.id))
            self._plans.pop(case.id, None)
            self._orders.pop(case.id, None)
            self._open_days.discard(case.id)
        if planned:
            self._plans[case.id] = PlanProgress(tuple(step.activity for step in planned))
        has_hours = any(step.hours is not None for step in planned or ())
        if self._floor and (self._walks_all or has_hours or not updates.positions[row]):
            began = events[0].timestamp.timestamp() if updates.positions[row] else inf
            self._orders[case.id] = KnownOrder({}, planned or [], began)
        slot = self._model_slots[case.id] = self._predictor.open()
        given.past_slots += [slot] * (len(events) - 1)
        given.past_events += events[:-1]
        if len(given.past_events) > MAX_QUEUED_EVENTS:
            self._predictor.predict(given.past_slots, given.past_events, [])
            given.past_slots, given.past_events = [], []
        return events

    def _order_facts(
        self, updates: CaseUpdates, row: int, events: list[Event], plan: PlanProgress | None
    ) -> OrderFacts:
        assert self._floor
        case_id = updates.cases[row].id
        attributes, planned, began = self._orders[case_id]
        for event in events:
            attributes |= self._floor[0].relevant(event.attributes)
        since, due = float(updates.since[row]), float(updates.due[row])
        left = planned[plan.done :] if plan else ()
        return OrderFacts(case_id, since, due, attributes.copy(), left, began)

    def _follow_plan(self, case_id: str, steps: list[Event]) -> PlanProgress:
        plan, after = self._plans[case_id], self._predictor.decoder.plan_follower.after
        for step in steps:
            plan = after(plan, step.activity, not self._date_only.holds_for(step))
        self._plans[case_id] = plan
        return plan

    def _arrange_days(self, updates: CaseUpdates, row: int, now: float) -> DayOrder:
        case, monitor = updates.cases[row], self._predictor.decoder.monitor
        history, vocabulary = case.history(int(updates.revisions[row])), self._model.card.vocabulary
        trace = history.serving_trace(vocabulary, case.id, updates.timestamps[row])
        day = order_days(monitor, trace, self._date_only, now, bool(updates.ended[row]))
        if day.until:
            self._open_days.add(case.id)
        else:
            self._open_days.discard(case.id)
        return day

    def _trim_cache(self, updates: CaseUpdates, replaced_slots: list[int]) -> None:
        for slot in replaced_slots:
            self._predictor.close(slot)
        self.forget([c.id for c in updates.last_cases if c.summary.ended or not c.summary.position])
        if (count := len(self._model_slots)) > (most := self._settings.cached_cases):
            self.forget(list(islice(self._model_slots, count - int(most * KEPT_SHARE))))

    def _predictions(
        self,
        updates: CaseUpdates,
        estimates: Forecasts,
        work: Floats,
        late: Floats,
        days: dict[int, DayOrder],
    ) -> list[Prediction]:
        cases, results = updates.cases, estimates.rule_results
        predictions = list(
            map(
                Prediction,
                map(prediction_id, cases, updates.revisions.tolist()),
                [case.id for case in cases],
                updates.positions.tolist(),
                updates.timestamps,
                repeat(self._model.version),
                _next_activities(estimates, self._predictor.decoder.activities),
                estimates.end_probability.round(4).tolist(),
                _quantiles(estimates.next_seconds),
                _quantiles(estimates.remaining_seconds),
                np.where(updates.due < inf, late, None).tolist(),  # type: ignore[call-overload]
                estimates.each_suffix(),
                [result.compliant for result in results] if results else repeat(None),
                _quantiles(work) if self._has_calendar else repeat(None),
            )
        )
        for row in updates.ended.nonzero()[0].tolist():
            ended = predictions[row]
            ended.next_activities, ended.suffix, ended.end_probability = (), (), 1.0
            ended.next_event_seconds = ended.remaining_seconds = NO_TIME
            ended.remaining_working_seconds = ended.remaining_working_seconds and NO_TIME
            if results and self._rules:
                unmet = results[row].rule_state.unmet - (
                    days[row].doubtful if row in days else set()
                )
                ended.compliant = unmet.isdisjoint(self._rules.expected)
        return predictions

    def _store(
        self,
        updates: CaseUpdates,
        clock: ClockReading,
        latest: list[Forecast],
        remaining: Floats,
        late: Floats,
    ) -> list[Forecast | None]:
        """Writes the forecasts to their cases, and returns the forecast that each one replaces."""
        past = np.empty(len(updates), PAST_FORECAST)
        past["made"], past["position"] = clock.judged_at, updates.positions
        left = (updates.since - clock.judged_at)[:, None] + remaining.take(REPORTED, axis=1)
        past["left"] = np.maximum(left, 0) * ~updates.ended[:, None]
        past["late"] = np.where(updates.due < inf, late, -1)
        warned_at = np.where(late >= self._settings.late_threshold, clock.judged_at, inf).tolist()
        previous, mended = [], updates.notes.mended
        rows = zip(updates.cases, latest, _packed(past), warned_at, strict=True)
        for row, (case, forecast, entry, warning) in enumerate(rows):
            previous.append(case.forecast)
            case.forecast = forecast
            if row in mended:
                case.forecast_history = mended[row].forecast_history or bytearray(entry)
                case.warned_at = mended[row].warned_at
            else:
                case.forecast_history += entry
                if warning < case.warned_at:
                    case.warned_at = warning

        size, is_redated = PAST_FORECAST.itemsize, updates.is_redated.tolist()
        for row, case in zip(updates.last_rows.tolist(), updates.last_cases, strict=True):
            before = previous[row] if is_redated[row] else None
            case.sent = (case.sent or before.prediction) if before else None
            case.hours_digest = self._hours_digest
            del case.forecast_history[size : -(KEPT_FORECASTS - 1) * size]  # The first one stays.
        return previous


def prediction_id(case: Case, revision: int) -> str:
    return f"{case.id}/{case.opened}/{revision}"


def predictions_to_send(updates: CaseUpdates, forecasts: CaseForecasts) -> list[Prediction]:
    """One for each message. Those that share a row's forecast each get a copy."""
    is_message, predictions = updates.is_message, [each.prediction for each in forecasts.latest]
    places, sent = is_message.cumsum() - 1, list(compress(predictions, is_message.tolist()))
    for row, earlier in reversed(updates.notes.shared_by.items()):
        sent[places[row] : places[row]] = [
            replace(predictions[row], id=prediction_id(updates.cases[row], revision), position=at)
            for revision, at in earlier
        ]
    return sent


def _next_activities(estimates: Forecasts, names: np.ndarray) -> list[tuple[NextActivity, ...]]:
    chances = np.floor(estimates.next_probabilities * 1e4) / 1e4  # So the sum stays within 1.
    listed = chances > 0
    each = map(
        NextActivity, names[estimates.next_activities[listed]].tolist(), chances[listed].tolist()
    )
    return [tuple(islice(each, count)) for count in listed.sum(1).tolist()]


def _quantiles(seconds: Floats) -> list[Quantiles]:
    return list(map(Quantiles, *seconds.take(REPORTED, axis=1).round(3).T.tolist()))


def _packed(table: np.ndarray) -> list[bytes]:
    """Each row's bytes."""
    rows: list[bytes] = table.view((np.void, table.nbytes // len(table))).ravel().tolist()
    return rows
