"""One order: what it has done, what it is expected to do, and how its forecast has moved."""

from datetime import datetime
from itertools import groupby
from operator import attrgetter
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from floorcast.eventlog import Event
from floorcast.eventlog.end_rule import EndRule, InferredEnd, Shortfall
from floorcast.eventlog.history import CaseHistory
from floorcast.eventlog.messages.schema import Attributes
from floorcast.rules.rule import RuleStatus
from floorcast.stream.board.attributes import attribute_values, attributes_of
from floorcast.stream.board.facts import first_dates, next_step
from floorcast.stream.board.ranking import Level, level_of
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.engine.alerts.delays import KINDS, late_risk_news
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.outlook import (
    DatedStep,
    Outlook,
    PastForecast,
    outlooks,
    past_forecasts,
)
from floorcast.stream.engine.step import Engine
from floorcast.stream.outputs import LATE_RISK

PROBABLY_DONE = "has probably finished, and this alert will be resolved if it stays silent"

_activity = attrgetter("activity")


class TimelineStep(Struct):
    """Bookings in a row on one activity."""

    activity: str
    resources: list[str]
    bookings: int
    end: datetime


class RuleRow(Struct):
    rule: str
    sentence: str
    state: RuleStatus


class OrderView(Struct):
    clock: datetime
    revision: int
    outlook: Outlook
    level: Level | None
    cancelled: bool
    attributes: Attributes
    step_attributes: list[str]
    """The names of those that describe a booking rather than the order."""
    done: list[TimelineStep]
    ahead: list[TimelineStep]
    next_step: str | None
    next_machines: list[str]
    """Those that have done the next step in the model's log."""
    rules: list[RuleRow]
    forecasts: list[PastForecast]
    shortfall: Shortfall | None
    """Set while the order waits for the last pieces that the end rule asks for."""
    has_queues: bool
    """Whether its forecast counts today's queues, so that `/waits` can tell of them."""


def order_view(
    case: Case,
    clock: datetime,
    floor: FloorState,
    settings: BoardSettings,
    engine: Engine | None,
) -> OrderView:
    history = case.history()
    [outlook] = outlooks([case], clock, floor)
    coming = next_step(case)
    machines = engine.model.card.habits.resources.get(coming, []) if engine and coming else []
    return OrderView(
        clock=clock,
        revision=case.revision,
        outlook=_with_current_alerts(outlook, clock, ZoneInfo(settings.timezone)),
        level=level_of(outlook, first_dates(case)[-1], clock, settings.late_threshold),
        cancelled=case.is_cancelled,
        attributes=attributes_of(history),
        step_attributes=[each.name for each in attribute_values(history) if each.is_of_step],
        done=[_done(list(bookings)) for _, bookings in groupby(history.steps(), _activity)],
        ahead=[_ahead(list(steps)) for _, steps in groupby(outlook.steps, _activity)],
        next_step=coming,
        next_machines=sorted(filter(None, machines)),
        rules=_rules(case, engine) if engine else [],
        forecasts=past_forecasts(case),
        shortfall=_shortfall(history, engine) if engine and not case.has_ended else None,
        has_queues=bool(case.forecast and case.forecast.floor),
    )


def inferred_end(engine: Engine) -> InferredEnd | None:
    """The model's inferred end rule, unless one that is set takes its place."""
    return None if EndRule(engine.log_format).last_activities else engine.model.card.inferred_end


def _done(bookings: list[Event]) -> TimelineStep:
    resources = dict.fromkeys(event.resource for event in bookings if event.resource)
    return TimelineStep(
        bookings[-1].activity, list(resources), len(bookings), bookings[-1].timestamp
    )


def _ahead(steps: list[DatedStep]) -> TimelineStep:
    resources = dict.fromkeys(step.resource for step in steps if step.resource)
    return TimelineStep(steps[-1].activity, list(resources), len(steps), steps[-1].finish)


def _with_current_alerts(outlook: Outlook, clock: datetime, zone: ZoneInfo) -> Outlook:
    """Alerts about delays are worded from the present forecast, which they must not contradict."""
    news = {}
    if outlook.state == "probably done":
        news = dict.fromkeys(KINDS, PROBABLY_DONE)
    elif outlook.finish and outlook.due and outlook.late_probability is not None:
        times = outlook.due.timestamp(), outlook.finish.p50.timestamp(), clock.timestamp()
        news[LATE_RISK] = late_risk_news(outlook.late_probability, *times, zone)
    alerts = [
        replace(alert, message=f"{outlook.case_id} {news[alert.kind]}.")
        if alert.kind in news
        else alert
        for alert in outlook.alerts
    ]
    return replace(outlook, alerts=alerts)


def _shortfall(history: CaseHistory, engine: Engine) -> Shortfall | None:
    inferred = inferred_end(engine)
    rule = inferred.rule() if inferred else EndRule(engine.log_format)
    _, trace = history.summarise(rule)
    return rule.shortfall(trace)


def _rules(case: Case, engine: Engine) -> list[RuleRow]:
    if not engine.rules:
        return []
    states = engine.rule_states(case)
    certain = (rule for rule in engine.rules.rules if rule.probability == 1)
    return [RuleRow(rule.name, rule.sentence, states[rule.name]) for rule in certain]
