"""A log's weekly rhythm: how fast events come in each hour of the week, and which hours are idle.

Weeks count from the epoch, which was a Thursday.
"""

from collections.abc import Collection

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats
from floorcast.eventlog.calendar import EPOCH_WEEKDAY, Shift, Timetable
from floorcast.eventlog.durations import HOUR, WEEK

HOURS_IN_WEEK = 168
IDLE_PACE = 0.1  # A share of the mean pace. The clock never stops, so any moment can be forecast.
MIN_WEEKS = 2  # In a shorter log, a quiet hour may only be one that the log missed.


def weekly_pace(time_of_week: Floats, span_seconds: float) -> Floats:
    """The clock's speed in each hour of the week, from the local times of a log's events."""
    if span_seconds < MIN_WEEKS * WEEK:
        return np.ones(HOURS_IN_WEEK)
    hours = (time_of_week // HOUR).astype(np.int64).clip(0, HOURS_IN_WEEK - 1)
    counts = np.bincount(hours, minlength=HOURS_IN_WEEK).reshape(7, 24)
    # Each day moves halfway to the usual shape of a day, since a small log has few events an hour.
    pace = counts + counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    return np.ravel((pace / pace.mean() + IDLE_PACE) / (1 + IDLE_PACE))


def is_idle(pace: Floats) -> Bools:
    """Whether each hour has next to no events."""
    return pace <= 1.5 * IDLE_PACE


def shifts_around(closed_hours: Collection[int]) -> tuple[Shift, ...]:
    """A shift for each hour of the week but these."""
    open_hours = (divmod(hour, 24) for hour in range(HOURS_IN_WEEK) if hour not in closed_hours)
    return tuple(
        Shift((day + EPOCH_WEEKDAY) % 7, hour * HOUR, (hour + 1) * HOUR) for day, hour in open_hours
    )


class Week:
    """A clock that runs at the log's pace, in each hour of the week.

    It runs slowly at night and at weekends, and a whole week is as long on it as on the wall.
    """

    def __init__(self, pace: Floats, timezone: str = "UTC") -> None:
        # These say when each hour of the week begins, on the wall and on the working clock.
        self._wall = np.arange(HOURS_IN_WEEK + 1.0) * HOUR
        self._working = np.append(0, pace.cumsum() / pace.sum() * WEEK)
        self._pace, self._timezone = pace, timezone

    def timetable(self) -> Timetable:
        """The hours that are not idle."""
        return Timetable(
            shifts_around(np.flatnonzero(is_idle(self._pace)).tolist()), self._timezone
        )

    def wall_seconds(self, starts: Floats, working_seconds: Floats) -> Floats:
        """How long `working_seconds` take from each start, which is in local epoch seconds."""
        starts = starts % WEEK  # Small numbers keep the result exact to well under a microsecond.
        ends = _convert(starts, self._wall, self._working) + working_seconds
        return np.maximum(_convert(ends, self._working, self._wall) - starts, 0)


def _convert(seconds: Floats, hours: Floats, other_hours: Floats) -> Floats:
    """Readings of one clock as readings of the other, given when the hours begin on each."""
    weeks = np.floor(seconds / WEEK) * WEEK  # This is many times faster than `divmod`.
    return np.asarray(weeks + np.interp(seconds - weeks, hours, other_hours))
