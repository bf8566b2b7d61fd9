"""Finds columns that give away when something later happened.

A plan is always somewhat off, while a column that was filled in afterwards is exact.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.calendar import EPOCH_WEEKDAY, Calendar, Weekday
from floorcast.eventlog.durations import DAY, HOUR, WEEK, as_datetime
from floorcast.eventlog.leakage.agreement import (
    MIN_EVIDENCE,
    MOSTLY,
    cuts,
    determines,
    distinct,
    equals,
    is_share,
    misfits,
    rank_correlation,
)
from floorcast.eventlog.leakage.sample import SampledColumn, StepSample
from floorcast.eventlog.messages.schema import Value

UNITS = (0.001, 1, 60, HOUR, DAY, WEEK)
MAX_MILESTONES = 20
MAX_CLASSES = 6
PERIODS = ("month", "week")
SPREADSHEET_1970 = 25_569  # A spreadsheet gives this number to 1 January 1970.


class TimeLeaks:
    """Compares columns with the sampled cases' later times and durations.

    Times are seconds on the plant's wall clock, so that whole days are its dates.
    """

    def __init__(self, sample: StepSample, timezone: str) -> None:
        self._sample, self._zone = sample, ZoneInfo(timezone)
        steps, traces, case = sample.steps, sample.traces, sample.case
        self._now = self._wall(trace[at].timestamp for trace, at in steps)
        self._next = self._wall(trace[at + 1].timestamp for trace, at in steps)
        self._end = self._wall(trace[-1].timestamp for trace in traces)[case]
        self._first = first = self._wall(trace[0].timestamp for trace in traces)[case]
        begun = self._wall(min(e.start_timestamp or e.timestamp for e in t) for t in traces)[case]
        self._due = self._wall(trace[0].due for trace in traces)[case]

        spans = [
            ("how long the case took", first, self._end),
            ("how long the case still had to go", self._now, self._end),
            ("how long it was until the next step", self._now, self._next),
            ("how long after a date the case ended", self._due, self._end),
        ]
        clock = _usual_hours(self._now).clock()
        work = [
            sum((e.timestamp - (e.start_timestamp or e.timestamp)).total_seconds() for e in trace)
            for trace in traces
        ]
        self._durations = [("how long all of the case's steps took", np.array(work)[case])]
        self._periods = [
            _periods(np.nan_to_num(moments)) for moments in (self._end, first, begun, self._due)
        ]
        for leak, start, stop in spans:
            self._durations += [
                (leak, stop - start),
                (leak, clock.worked(stop) - clock.worked(start)),
                (leak, (_weekdays(stop) - _weekdays(start)) * DAY),
            ]

    def find(self, column: SampledColumn) -> str | None:
        """What the column gives away, or None."""
        tests = (self._date, self._class, self._duration, self._period, self._share)
        return next(filter(None, (test(column) for test in tests)), None)

    def _date(self, column: SampledColumn) -> str | None:
        """The later moment that the column equals, if any."""
        dates, now = self._as_dates(column), self._now[column.rows]
        if np.isnan(dates).all():
            return None
        for leak, moments in self._later_moments.items():
            later = moments[column.rows]
            known = ~np.isnan(dates) & (later > now)
            if _is_moment(dates[known], later[known], now[known], column.planned):
                return leak
        return None

    def _duration(self, column: SampledColumn) -> str | None:
        """The duration that the column equals, in any unit, if any."""
        numeric = np.isfinite(column.numbers)
        if numeric.sum() < MIN_EVIDENCE or distinct(column.codes) < 2:
            return None
        for leak, seconds in self._durations:
            known = numeric & ~np.isnan(seconds[column.rows])
            if _is_duration(column.numbers[known], seconds[column.rows][known], column.planned):
                return leak
        return None

    def _class(self, column: SampledColumn) -> str | None:
        """The lateness or duration from which the column's few values were cut, if any."""
        if not column.per_case or not 1 < distinct(column.codes) <= MAX_CLASSES:
            return None
        end = self._end[column.rows]
        due = self._due[column.rows]
        known = ~np.isnan(due)
        for deadline in (due, due // DAY * DAY + DAY):
            borders = cuts(column.codes[known], (end - deadline)[known])
            if any(below <= 0 <= above for below, above in borders):
                return "whether the case was late"
        for leak, seconds in () if column.planned else self._durations:
            known = ~np.isnan(seconds[column.rows])
            if cuts(column.codes[known], seconds[column.rows][known]):
                return f"roughly {leak}"
        return None

    def _period(self, column: SampledColumn) -> str | None:
        """The month or week of the case's end, if the column follows it.

        It has to fit the end far better than the start or the due date, since short cases end in
        the month of their start, and punctual ones in that of their due date.
        """
        if not column.per_case or column.planned:
            return None
        for name in PERIODS:
            end, *known = (periods[name][column.rows] for periods in self._periods)
            honest = min(misfits(period, column.codes) for period in known)
            stands_out = honest >= MIN_EVIDENCE + 3 * misfits(end, column.codes)
            if stands_out and determines(end, column.codes):
                return f"the {name} in which the case ended"
        return None

    def _share(self, column: SampledColumn) -> str | None:
        passed, whole = ((at - self._first)[column.rows] for at in (self._now, self._end))
        if is_share(column.numbers, passed, whole):
            return "what share of its time the case had taken"
        return None

    @cached_property
    def _later_moments(self) -> dict[str, Floats]:
        traces = self._sample.traces
        moments = {"when the case ended": self._end, "when the next step was done": self._next}
        firsts = [{e.activity: e.timestamp for e in reversed(trace)} for trace in traces]
        common = Counter(a for trace in traces for a in dict.fromkeys(e.activity for e in trace))
        for activity, _ in common.most_common(MAX_MILESTONES):
            times = self._wall(done.get(activity) for done in firsts)
            moments[f"when {activity} was first done"] = times[self._sample.case]
        return moments

    def _wall(self, moments: Iterable[datetime | None]) -> Floats:
        return np.array([np.nan if at is None else self._on_wall(at) for at in moments])

    def _on_wall(self, moment: datetime) -> float:
        naive = moment.replace(tzinfo=None)
        seconds = (naive - datetime(1970, 1, 1)).total_seconds()
        if moment.tzinfo and 1 < moment.year < 9999:
            seconds += (moment.astimezone(self._zone).replace(tzinfo=None) - naive).total_seconds()
        return seconds

    def _as_dates(self, column: SampledColumn) -> Floats:
        dates = {value: self._as_date(value) for value in set(column.values)}
        parsed = np.array([dates[value] for value in column.values])
        return parsed if np.isnan(parsed).mean() < 0.5 else np.full(len(parsed), np.nan)

    def _as_date(self, value: Value) -> float:
        with suppress(ValueError):
            return self._on_wall(datetime.fromisoformat(str(value)))
        if isinstance(value, int | float):
            for seconds in (value, value / 1000, (value - SPREADSHEET_1970) * DAY):
                if 5e8 < seconds < 4e9:
                    return self._on_wall(as_datetime(seconds, self._zone))
        return np.nan


def _is_moment(dates: Floats, later: Floats, now: Floats, planned: bool) -> bool:
    """Whether the dates equal the `later` times more closely than a plan would."""
    if len(dates) < MIN_EVIDENCE:
        return False
    if distinct(dates % DAY) <= 2:  # With dates alone, an honest plan may well be right.
        given, true = dates // DAY - now // DAY, later // DAY - now // DAY
        return not planned and (equals(given, true) or _trails(given, true))
    # A constant difference is a time zone; a small one, the delay until the record was closed.
    errors = np.abs(dates - later - np.median(dates - later))
    spread = np.quantile(np.abs(later - now - np.median(later - now)), MOSTLY)
    if planned:
        return (
            bool(np.quantile(errors, MOSTLY) < min(60, spread / 20)) and distinct(dates % DAY) > 24
        )
    return bool(np.quantile(errors, MOSTLY) < spread / 20)


def _trails(given: Floats, true: Floats) -> bool:
    """Whether the given days are never early and follow the true ones, as shipping dates do."""
    is_varied = len(true) >= 6 * MIN_EVIDENCE and distinct(true) >= MIN_EVIDENCE
    return is_varied and (given >= true).mean() > 0.98 and rank_correlation(given, true) > 0.9


def _is_duration(values: Floats, seconds: Floats, planned: bool) -> bool:
    """Whether the values are these durations, in any usual unit and rounding."""
    # A plan may be met to the day, and a quantity may fix the time, but neither to many digits.
    if len(values) < MIN_EVIDENCE or (planned and distinct(values) < max(len(values) / 2, 20)):
        return False
    stride = len(values) // 300 + 1  # A few rows rule out most columns quickly.
    if rank_correlation(values[::stride], seconds[::stride]) < 0.2:
        return False
    # No estimate made beforehand is this good.
    if not planned and distinct(values) >= 20 and rank_correlation(values, seconds) > 0.99:
        return True
    digits = next((d for d in (0, 1) if np.allclose(values, values.round(d), rtol=0)), 2)
    shown = np.round(values * 10**digits)
    return any(
        equals(shown, rounded(seconds / unit * 10**digits))
        for unit in UNITS
        for rounded in (np.round, np.floor, np.ceil)
    )


def _periods(moments: Floats) -> dict[str, Ints]:
    months = moments.astype("datetime64[s]").astype("datetime64[M]").astype(np.intp)
    weeks = (moments // DAY + EPOCH_WEEKDAY) // 7  # Weeks begin on Monday.
    return {"month": months - months.min(), "week": (weeks - weeks.min()).astype(np.intp)}


def _weekdays(moments: Floats) -> Floats:
    """How many days from Monday to Friday lie before each moment's date."""
    weeks, day = np.divmod(moments // DAY + EPOCH_WEEKDAY, 7)
    return np.asarray(5 * weeks + np.minimum(day, 5))


def _usual_hours(moments: Floats) -> Calendar:
    """The days and hours in which the plant books its steps."""
    hours = np.bincount((moments % DAY // HOUR).astype(np.intp), minlength=24)
    days = np.bincount(((moments // DAY + EPOCH_WEEKDAY) % 7).astype(np.intp), minlength=7)
    return Calendar(
        shifts=tuple(f"{h}:00-{h + 1}:00" for h in np.flatnonzero(hours > hours.max() / 10)),
        working_days=tuple(get_args(Weekday)[d] for d in np.flatnonzero(days > days.max() / 10)),
    )
