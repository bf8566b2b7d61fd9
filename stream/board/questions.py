"""Explanations and what-ifs that start from an order's one forecast.

The model's own answers are as of the last booking, and know no plan, rule, closure, silence or
queue. Here their finishes and risks are replaced by the engine's.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from heapq import merge
from itertools import takewhile
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import replace

from floorcast import models
from floorcast.eventlog import Availability, Event, FloorcastError, Log, Message, Order
from floorcast.eventlog.arrays import Floats
from floorcast.eventlog.durations import DAY, HOUR
from floorcast.eventlog.history import CaseHistory
from floorcast.eventlog.messages.schema import Attributes, Value
from floorcast.eventlog.vocabulary import as_category
from floorcast.models.explanations.case_clock import CaseClock
from floorcast.models.explanations.comparison import NEXT_RESOURCE, Comparison, Scenario
from floorcast.models.explanations.explanation import Explanation, Factor
from floorcast.models.explanations.forecast_summary import NEXT_ACTIVITIES, ForecastSummary
from floorcast.models.floor.floor_model import FloorWeight
from floorcast.stream.board.facts import next_step
from floorcast.stream.board.listing import moment
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.outlook import Outlook, outlooks
from floorcast.stream.engine.step import Engine
from floorcast.stream.replay import replay

HAS_ENDED = "The order has ended, so nothing changes its finish."


class OrderQuestions:
    """Questions about one order at one time. They store nothing, and may run in a thread."""

    def __init__(self, engine: Engine, case: Case, clock: datetime, floor: FloorState) -> None:
        assert case.prediction  # A case is stored only with its prediction.
        self._engine, self._model, self._case, self._clock = engine, engine.model, case, clock
        self._prediction, self._history = case.prediction, case.history()
        self._booked, self._working_time = case.prediction.timestamp, floor.working_time()
        self._trace = self._history.serving_trace(
            self._model.card.vocabulary, case.id, self._booked
        )
        self.due = case.due
        [self._outlook] = outlooks([case], clock, floor)
        self._without_floor = _without_floor(case, clock, floor)
        start = max(clock, self._booked)
        self._case_clock = CaseClock(self._model, self._working_time, self._trace[-1], start)

    def explain(self) -> Explanation:
        is_waiting = self._outlook.state not in ("ended", "probably done")
        now = self._clock if is_waiting else None
        own = models.explain(self._model, self._trace, self.due, self._working_time, now)
        forecast, factors = (
            self._summary(self._outlook),
            [] if self._case.has_ended else own.factors,
        )
        # The model's factors lead from the usual order to `plain`, and the queues do the rest.
        plain = self._summary(self._without_floor or self._outlook)
        if self._without_floor:
            factors = [*factors, self._queues(forecast, plain)]
        usual_risk = _shifted_risk(
            own.usual_late_probability, own.forecast.late_probability, plain.late_probability
        )
        if self._is_overdue():
            factors = [replace(factor, risk_points=0.0) for factor in factors]
            usual_risk = forecast.late_probability
        return replace(
            own,
            forecast=forecast,
            usual_days=round(max(0, own.usual_days + plain.days - own.forecast.days), 4),
            usual_late_probability=usual_risk,
            factors=sorted(factors, key=lambda factor: -abs(factor.days)),
        )

    def _queues(self, forecast: ForecastSummary, plain: ForecastSummary) -> Factor:
        part = self._case.forecast and self._case.forecast.floor
        label = (
            "today's queues and its planned hours" if part and part.has_hours else "today's queues"
        )
        return Factor("queues", "queues", None, label, *_difference(forecast, plain))

    def what_if(self, changes: Mapping[str, Value]) -> Comparison:
        own = models.what_if(self._model, self._trace, changes, self.due, next_step(self._case))
        return self._restated(own)

    def sweep(self, attribute: str) -> Comparison:
        own = models.sweep(self._model, self._trace, attribute, self.due, next_step(self._case))
        return self._restated(own)

    def _summary(self, outlook: Outlook) -> ForecastSummary:
        likeliest = self._prediction.next_activities[:NEXT_ACTIVITIES]
        return ForecastSummary(
            **self._times(self._dates(outlook)),
            late_probability=outlook.late_probability,
            end_probability=self._prediction.end_probability,
            next_activities={each.activity: each.probability for each in likeliest},
        )

    def _restated(self, comparison: Comparison) -> Comparison:
        as_it_is = self._summary(self._outlook)
        if self._case.has_ended:
            return replace(comparison, forecast=as_it_is, scenarios=[], notes=[HAS_ENDED])
        histories = [self._history, *map(self._changed_history, comparison.scenarios)]
        unchanged, *changed = self._engine.outlooks_of(histories, self._case, self._clock)
        scenarios = []
        for scenario, outlook in zip(comparison.scenarios, changed, strict=True):
            forecast = self._forecast_of(scenario, unchanged, outlook)
            days, points = _difference(forecast, as_it_is)
            scenarios.append(replace(scenario, forecast=forecast, days=days, risk_points=points))
        return replace(comparison, forecast=as_it_is, scenarios=scenarios)

    def _forecast_of(
        self, scenario: Scenario, unchanged: Outlook, changed: Outlook
    ) -> ForecastSummary:
        """`unchanged` differs from the order's own outlook only if the model has been replaced.

        That difference is taken out, so that it does not pass for the scenario's.
        """
        own_work, unchanged_work = self._case_clock.work_until(
            np.array([self._dates(self._outlook), self._dates(unchanged)])
        )
        more_work = own_work - unchanged_work + scenario.machine_hours * HOUR
        dates = np.sort(self._case_clock.moved(self._dates(changed), more_work))
        risk = _shifted_risk(
            changed.late_probability, unchanged.late_probability, self._outlook.late_probability
        )
        return replace(scenario.forecast, **self._times(dates), late_probability=risk)

    def _changed_history(self, scenario: Scenario) -> CaseHistory:
        """An attribute of the case changes throughout, and one of a step from the last step on."""
        present, entries = self._history.attributes(), self._history.entries
        changes = {
            name: value
            for name, value in scenario.changes.items()
            if name != NEXT_RESOURCE and as_category(value) != as_category(present.get(name))
        }
        steady = {n: v for n, v in changes.items() if n in self._model.card.vocabulary.steady}
        last = max((n for n, entry in enumerate(entries) if isinstance(entry, Event)), default=0)
        changed = [_with(entry, steady if n < last else changes) for n, entry in enumerate(entries)]
        if scenario.machine_hours and self.due and self.due > self._clock:
            # A slower machine has the risk of a due date that comes so much work sooner.
            due = np.array([self.due.timestamp()])
            [moved] = self._case_clock.moved(due, np.array([-scenario.machine_hours * HOUR]))
            changed.append(Order(self._case.id, entries[-1].timestamp, due=moment(moved)))
        return CaseHistory(changed)

    def _is_overdue(self) -> bool:
        due = self.due
        return bool(due and due < self._clock and self._outlook.state != "probably done")

    def _dates(self, outlook: Outlook) -> Floats:
        """Its p10, p50 and p90. An order that has ended did so at its last booking."""
        finish = outlook.finish
        dates = (finish.p10, finish.p50, finish.p90) if finish else (self._booked,) * 3
        return np.array([date.timestamp() for date in dates])

    def _times(self, dates: Floats) -> dict[str, Any]:
        """The fields of a summary that these dates decide."""
        low, median, high = ((dates - self._booked.timestamp()) / DAY).round(4).tolist()
        return {"days": median, "days_p10": low, "days_p90": high, "finish": moment(dates[1])}


def questions_after(engine: Engine, messages: Sequence[Event | Order], log: Log) -> OrderQuestions:
    """Replays one case, with what else bears on it by then, and asks at its last prediction."""
    case_id, now = messages[0].case_id, messages[-1].timestamp
    known = [each for each in log.availability() if each.timestamp <= now]
    others = [each for each in _sharing_the_floor(engine, log, now) if each.case_id != case_id]
    *earlier, last = messages
    feed = [*merge(known, others, earlier, key=attrgetter("timestamp")), last]
    rejections = [each for step in replay(engine, feed) for each in step.rejections]
    case = engine.case(case_id)
    if not (case and case.prediction):
        raise FloorcastError(f"{case_id!r} has no forecast: {rejections[-1].reason}")
    return OrderQuestions(engine, case, case.prediction.timestamp, engine.floor)


def _sharing_the_floor(engine: Engine, log: Log, now: datetime) -> list[Message]:
    """The earlier messages of the orders that may be in a queue, if the forecast counts those."""
    if not (engine.model.card.floor and engine.model.card.floor.is_proven):
        return []
    earlier = takewhile(lambda each: each.timestamp < now, log.messages())
    messages = [each for each in earlier if not isinstance(each, Availability)]
    since = now - timedelta(engine.settings.dormant_days)
    awake = {each.case_id for each in messages if each.timestamp > since}
    return [each for each in messages if each.case_id in awake]


def _without_floor(case: Case, clock: datetime, floor: FloorState) -> Outlook | None:
    """The outlook if the simulation had no say in it. None if it has none anyway."""
    forecast, snapshot = case.forecast, floor.snapshot
    if not (forecast and forecast.floor and forecast.floor.own_work and snapshot):
        return None
    # An order is walked again if its snapshot's id is not the floor's.
    part = forecast.floor._replace(has_hours=False, snapshot_id=snapshot.id + 1)
    floor = replace(floor, snapshot=replace(snapshot, remaining=FloorWeight(share=0)))
    return outlooks([replace(case, forecast=replace(forecast, floor=part))], clock, floor)[0]


def _difference(forecast: ForecastSummary, other: ForecastSummary) -> tuple[float, float | None]:
    """How much later it is than the other, in days and in points of risk."""
    risk, other_risk = forecast.late_probability, other.late_probability
    points = None if risk is None or other_risk is None else round(100 * (risk - other_risk), 2)
    return round(forecast.days - other.days, 4), points


def _with(entry: Event | Order, attributes: Attributes) -> Event | Order:
    return replace(entry, attributes=entry.attributes | attributes)


def _shifted_risk(risk: float | None, old: float | None, new: float | None) -> float | None:
    """The risk, moved as far as its baseline has moved from `old` to `new`."""
    if risk is None or old is None or new is None:
        return None
    return round(min(1, max(0, risk + new - old)), 4)
