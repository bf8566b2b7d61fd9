"""An open case's one forecast: its finish, its risk and its dated route at a given time.

It is the case's latest prediction, with what the silence and the floor have changed since. The
board, the alerts, the exports and what-if all come here, so they cannot disagree.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import islice
from math import inf
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.calendar import ALL_WEEK, Timetable
from floorcast.eventlog.durations import as_datetime
from floorcast.eventlog.week import Week
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.blending import FloorPart
from floorcast.models.floor.jobs import JobTable
from floorcast.models.floor.snapshot import Snapshot, Walk, blended
from floorcast.models.quantiles import LEVELS, MEDIAN, REPORTED, chance_over, late_probability
from floorcast.stream.engine.case import PAST_FORECAST, AlertTimes, Case, Forecast
from floorcast.stream.engine.floor import FloorState, working_time_of
from floorcast.stream.engine.silence import remaining_after
from floorcast.stream.outputs import OpenAlert

CaseState = Literal["open", "held", "probably done", "dormant", "ended"]

LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()


class Finish(Struct, gc=False):
    p10: datetime
    p50: datetime
    p90: datetime


class DatedStep(Struct, gc=False):
    activity: str
    resource: str | None
    finish: datetime


class Outlook(Struct, gc=False):
    """A case's state, forecast and alerts at some time."""

    case_id: str
    state: CaseState
    due: datetime | None
    finish: Finish | None
    """Should the case go on; never before the clock. None once it has ended."""
    late_probability: float | None
    alerts: list[OpenAlert]
    """`snoozed_until` is set only while a snooze lasts."""
    steps: list[DatedStep] = []
    """The route that is left. Its last step is done at the finish's p50."""


class PastForecast(Struct, gc=False):
    timestamp: datetime
    position: int
    finish: Finish
    late_probability: float | None


class CurrentForecasts(NamedTuple):
    """Forecasts as of some time, with a row a case. Dates are epoch seconds."""

    finish: Floats
    """[cases, levels], in whole seconds."""
    late_probability: Floats
    made: Floats
    """When the prediction's times start."""
    start: Floats
    """When the work that is left can start."""
    own_steps: Floats
    silence: Floats
    """The working seconds since the case's wait began."""
    walked_rows: Ints
    walk: Walk | None
    """The rows that were walked through the snapshot again, and what lies before those."""


def outlooks(
    cases: Sequence[Case], clock: datetime, week: FloorState | WorkingTime | Week | None = None
) -> list[Outlook]:
    """Each case's outlook at `clock`, which is event time. Many cases cost little more than one.

    `week` says when the plant works. Without it, silence counts around the clock. The floor's
    record says that too, and has the snapshot through which the orders are walked again.
    """
    snapshot = week.snapshot if isinstance(week, FloorState) else None
    if isinstance(week, FloorState):
        week = week.working_time()
    elif not isinstance(week, WorkingTime):
        week = working_time_of(week.timetable() if week else Timetable(ALL_WEEK), ())
    now = clock.timestamp()
    forecasts = [case.forecast for case in cases if case.forecast and case.alert_times]
    times = [case.alert_times for case in cases if case.alert_times]
    current = current_forecasts(forecasts, times, np.full(len(times), now), week, snapshot)
    return outlooks_with(cases, clock, current, week)


def outlooks_with(
    cases: Sequence[Case], clock: datetime, current: CurrentForecasts, hours: WorkingTime
) -> list[Outlook]:
    """`current` has a row for each of the cases that has not ended."""
    now = clock.timestamp()
    forecasts = [case.forecast for case in cases if case.forecast and case.alert_times]
    rows = zip(
        current.finish[:, REPORTED].tolist(),
        current.late_probability.tolist(),
        _dated_routes(forecasts, current, hours),
        strict=True,
    )
    found = []
    for case in cases:
        assert case.prediction  # A case is stored only with its prediction.
        finish, late, steps = None, case.prediction.late_probability, list[DatedStep]()
        if case.alert_times:
            dates, late, steps = next(rows)
            finish, late = Finish(*map(_moment, dates)), late if case.due else None
        alerts = [_as_of(alert, clock) for alert in case.alerts.values() if not alert.withheld]
        state = state_of(case.alert_times, now)
        found.append(Outlook(case.id, state, case.due, finish, late, alerts, steps))
    return found


def current_forecasts(
    forecasts: Sequence[Forecast],
    times: Sequence[AlertTimes],
    now: Floats,
    hours: WorkingTime,
    snapshot: Snapshot | None,
) -> CurrentForecasts:
    """Each forecast, given that its case has been silent until its `now`."""
    predictions = [each.prediction for each in forecasts]
    made = np.array([each.timestamp.timestamp() for each in predictions])
    opens_shift = [each.opens_shift for each in forecasts]
    facts = [(t.since, t.due, t.end_probability, t.stalls_at, t.probably_done_at) for t in times]
    since, due, end, stalls_at, done_at = np.array(facts).reshape(-1, 5).T
    own_steps = np.where(opens_shift, made, np.nan)
    start = np.where(now > since, np.ceil(now), since)
    seconds = np.frombuffer(b"".join([each.quantiles for each in forecasts]), np.float32)
    dates = made[:, None] + seconds.reshape(-1, 2 * len(LEVELS))
    work = hours.work_between(made, dates, own_steps)
    parts = _to_walk_again(forecasts, (start > made).tolist(), snapshot) if snapshot else {}
    rows = np.array(list(parts), np.int64)
    own_work = np.frombuffer(b"".join([part.own_work for part in parts.values()]), np.float32)
    work[rows] = own_work.reshape(-1, 2 * len(LEVELS))
    gaps, remaining = np.hsplit(work, 2)

    # A case that is on hold or has not begun has all of its work before it, however long it waits.
    silence = hours.work_between(since, start, own_steps) * (stalls_at < inf)
    left = remaining_after(gaps, remaining, silence)
    predicted, walk = dates[:, len(LEVELS) :], None
    if snapshot and parts:
        jobs, weight = JobTable.of([part.job for part in parts.values()]), snapshot.remaining
        arrival = np.where([times[row].held for row in parts], start[rows], jobs.arrival)
        walk = snapshot.walk(jobs._replace(arrival=arrival), start[rows], hours)
        shares = np.where([part.has_hours for part in parts.values()], 1, weight.share)
        simulated = weight.spread(walk.next_and_last()[1], silence[rows])
        left[rows] = blended(left[rows], simulated, shares)
        predicted[rows] = -inf  # The floor may also bring a date forward.
    has_moved = (start > made) | (predicted[:, 0] == -inf)
    finish = _postponed(predicted, hours.date_after(start, left, own_steps), has_moved[:, None])

    waiting = (1 - end) * chance_over(gaps, silence * (done_at < inf), has_waited=True)
    slack = hours.work_between(start, np.maximum(due, start), own_steps)
    # A case that has probably ended at its last step is surely late only if that step was.
    slack[due < np.where(now >= done_at, since, now.clip(since))] = -1
    late = late_probability(left, slack, waiting / (waiting + end)).round(4)
    is_current = now > since
    is_current[rows] = True
    late = np.where(is_current, late, [each.late_probability or 0 for each in predictions])
    return CurrentForecasts(finish, late, made, start, own_steps, silence, rows, walk)


def _to_walk_again(
    forecasts: Sequence[Forecast], has_waited: list[bool], snapshot: Snapshot
) -> dict[int, FloorPart]:
    """By row, the forecasts for which time or the floor has moved on."""
    return {
        row: part
        for row, part in enumerate([each.floor for each in forecasts])
        if part and part.own_work and (has_waited[row] or part.snapshot_id != snapshot.id)
    }


def past_forecasts(case: Case) -> list[PastForecast]:
    """How the forecast has moved: the first one and the latest ones, the oldest first."""
    entries = np.frombuffer(bytes(case.forecast_history), PAST_FORECAST).tolist()
    return [
        PastForecast(
            _moment(made),
            position,
            Finish(*(_moment(made + seconds) for seconds in left.tolist())),
            None if late < 0 else round(late, 4),
        )
        for made, position, left, late in entries
    ]


def state_of(times: AlertTimes | None, now: float) -> CaseState:
    if times is None:
        return "ended"
    if times.held:
        return "held"
    if now >= times.probably_done_at:
        return "probably done"
    return "dormant" if now >= times.dormant_at else "open"


def _dated_routes(
    forecasts: Sequence[Forecast], current: CurrentForecasts, hours: WorkingTime
) -> list[list[DatedStep]]:
    """The predicted routes, stretched in working time to run from now to the finish."""
    routes = [each.prediction.suffix for each in forecasts]
    steps = [step for route in routes for step in route]
    lengths = np.array([len(route) for route in routes], np.int64)
    cases, ends = np.arange(len(routes)).repeat(lengths), lengths.cumsum()
    made, start, own_steps = current.made[cases], current.start[cases], current.own_steps[cases]
    finish, first, last = current.finish[cases, MEDIAN], (ends - lengths)[cases], ends[cases] - 1

    predicted = made + np.array([step.seconds or 0 for step in steps])
    work = hours.work_between(made, predicted, own_steps)
    # However long the case has waited, some of its next step is still before it.
    work -= np.minimum(current.silence[cases], work[first] / 2)
    share = np.divide(work, work[last], out=np.ones(len(work)), where=work[last] > 0)
    if current.walk and (is_walked := np.isin(cases, current.walked_rows)).any():
        totals = current.walk.next_and_last()[1].repeat(current.walk.lengths)
        share[is_walked], predicted[is_walked] = (current.walk.ends() + 1) / (totals + 1), -inf
    left = share * hours.work_between(start, np.maximum(finish, start), own_steps)
    dates = _postponed(
        predicted, hours.date_after(start, left, own_steps), (start > made) | (predicted == -inf)
    )
    dates = np.where(np.arange(len(steps)) == last, finish, np.minimum(dates, finish))
    dated = (
        DatedStep(step.activity, step.resource, _moment(date))
        for step, date in zip(steps, dates.tolist(), strict=True)
    )
    return [list(islice(dated, len(route))) for route in routes]


def _postponed(predicted: Floats, redated: Floats, has_waited: Bools) -> Floats:
    """Waiting only ever puts a date off. A date may be a hair early, from single precision."""
    return np.floor(np.where(has_waited, np.maximum(predicted, redated), predicted) + 0.25)


def _as_of(alert: OpenAlert, clock: datetime) -> OpenAlert:
    has_woken = alert.snoozed_until and alert.snoozed_until <= clock
    return replace(alert, snoozed_until=None) if has_woken else alert


def _moment(seconds: float) -> datetime:
    return as_datetime(min(seconds, LATEST))
