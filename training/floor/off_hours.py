"""Learns which machines work fewer hours than their plant, such as one shift of its two."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.durations import DAY, HOUR, WEEK, as_datetime
from floorcast.eventlog.week import HOURS_IN_WEEK
from floorcast.eventlog.working_time import WorkingTime

MIN_BUSY_COUNT = 12  # With fewer bookings in a busy hour or day, an empty one may be chance.
IDLE_SHARE = 0.04  # Of the bookings in a busy hour or day.
MIN_OFF_SHARE = 0.15  # Of the plant's hours.


def learn_off_hours(
    resource: Ints, ends: Floats, starts: Floats, hours: WorkingTime
) -> dict[int, list[int]]:
    """For each such resource, the hours of the week in which it is off. Times are epoch seconds."""
    zone = ZoneInfo(hours.timetable.timezone)
    days, day = np.unique(ends // DAY, return_inverse=True)
    noons = (as_datetime((each + 0.5) * DAY, zone) for each in days.tolist())
    offsets = np.array([(each.utcoffset() or timedelta()).total_seconds() for each in noons])[day]
    # A step that ends on the hour was done in the hour before.
    local = np.stack([ends - 1, np.where(np.isnan(starts), ends - 1, starts)]) + offsets
    hour_of_week, found = (local % WEEK // HOUR).astype(np.int64), {}
    is_open = _is_worked(hour_of_week.ravel())
    for number in np.flatnonzero(np.bincount(resource) > 7 * MIN_BUSY_COUNT).tolist():
        is_off = ~_is_worked(hour_of_week[:, resource == number].ravel())
        if (is_off & is_open).sum() > MIN_OFF_SHARE * is_open.sum():
            found[number] = np.flatnonzero(is_off).tolist()
    return found


def _is_worked(hour_of_week: Ints) -> Bools:
    """The days and the hours of the day are judged apart, since each then has enough bookings."""
    counts = np.bincount(hour_of_week, minlength=HOURS_IN_WEEK).reshape(7, 24) / 2
    days, hours = (
        (own > IDLE_SHARE * own.max()) | (own.max() < MIN_BUSY_COUNT)
        for own in (counts.sum(1), counts.sum(0))
    )
    return np.outer(days, hours).ravel()
