"""Finds the hours in which a whole floor is silent although its plant is open.

That is a holiday or a dropped shift, and not a breakdown of every machine.
"""

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.calendar import EPOCH_WEEKDAY
from floorcast.eventlog.durations import HOUR
from floorcast.eventlog.week import HOURS_IN_WEEK

LEAST_SILENCE = 3 * HOUR
STRAY_SHARE = 0.15  # An hour with less of a busy one's bookings has only unattended steps.


def active_hours(bookings: Ints) -> Bools:
    """`bookings` counts those of each hour."""
    busy = np.quantile(bookings[bookings > 0], 0.75) if bookings.any() else 0
    return bookings > STRAY_SHARE * busy


def silent_hours(is_active: Bools, worked: Floats, period: float) -> Bools:
    """`worked` is the plant's clock as each hour begins. A silence must last a whole period."""
    is_silent, active = np.zeros(len(is_active), bool), np.flatnonzero(is_active)
    silences = worked[active[1:]] - worked[active[:-1] + 1]
    for gap in np.flatnonzero(silences >= max(period, LEAST_SILENCE)).tolist():
        is_silent[active[gap] + 1 : active[gap + 1]] = True
    return is_silent


def continued(is_silent: Bools, is_active: Bools, local_hours: Ints) -> Bools:
    """The silent hours, and then those to come if the floor keeps the hours that it has now.

    A weekday goes like the latest one that was worked. While that had silent hours, a weekend goes
    like the last one. `local_hours` numbers the past hours and those to come, from the epoch.
    """
    past, days = np.arange(len(is_silent)), local_hours // 24
    of_day, of_week = local_hours % 24, local_hours % HOURS_IN_WEEK
    is_weekend = (days + EPOCH_WEEKDAY) % 7 >= 5
    latest = past[np.isin(days[past], days[past][is_active & ~is_weekend[past]])][-24:]
    by_day, by_week = np.zeros(24, bool), np.zeros(HOURS_IN_WEEK, bool)
    by_day[of_day[latest]] = is_silent[latest]
    by_week[of_week[past]] = is_silent & by_day.any()
    is_idle = np.where(is_weekend, by_week[of_week], by_day[of_day])
    is_idle[past] = is_silent
    return is_idle
