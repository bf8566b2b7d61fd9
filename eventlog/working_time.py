"""The plant's one working clock: times are forecast on it, and turned into dates by it.

Moments are epoch seconds, and work is seconds in which the plant is open. Infinity and NaN pass
through.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.calendar import ALL_WEEK, Timetable, WorkingClock
from floorcast.eventlog.durations import HOUR

CLEARING_UP = HOUR / 4  # A step this soon after closing belongs to the shift that has just ended.
OWN_SHIFT = 8 * HOUR  # A step outside the usual hours shows that a shift this long has begun.
# Work that would end this close to a closing time goes on at the next opening. So rounding, of the
# work or of its date, never decides between an evening and the next morning.
LAST_MOMENT = 0.5


class Period(NamedTuple):
    """A time in which the whole plant is out of work, or works extra."""

    start: float
    end: float
    available: bool


class WorkingTime:
    """The open hours of a timetable, changed by periods, of which the later ones win.

    A case's own step outside the open hours opens a shift for that case. Holidays and periods that
    are not available are declared closures, which only an available period opens.
    """

    def __init__(self, timetable: Timetable, periods: Iterable[Period] = ()) -> None:
        self.timetable, self.periods = timetable, tuple(periods)
        self._open = WorkingClock(timetable, self.periods)
        # This one runs at all times but the declared closures.
        any_hour = timetable._replace(shifts=(*timetable.shifts, *ALL_WEEK))
        self._undeclared = WorkingClock(any_hour, self.periods)

    @cached_property
    def ordinary(self) -> Self:
        """The same hours with no holidays and no periods."""
        return type(self)(self.timetable._replace(holidays=(), country=None))

    @cached_property
    def around_the_clock(self) -> Self:
        """The time of a step that runs unattended, which only a declared closure stops."""
        return type(self)(self._undeclared.timetable, self.periods)

    def worked(self, moments: ArrayLike) -> Floats:
        """The plant's open seconds so far, so that a difference is a working duration."""
        return self._open.worked(moments)

    def is_closed_by_declaration(self, moments: ArrayLike) -> Bools:
        return self._undeclared.until_work(moments) > 0

    def work_between(self, starts: Floats, ends: Floats, own_steps: Floats) -> Floats:
        """The work that fits between each case's start and its ends, [cases] or [cases, any].

        `own_steps` has the time of each case's last step, or NaN.
        """
        each = _each_case(ends)
        shift_ends = self._shift_ends(starts, own_steps)
        if shift_ends is None:
            return self._open.worked(ends) - self._open.worked(starts)[each]
        turn, shift, plant = shift_ends[each], self._undeclared.worked, self._open.worked
        in_shift = shift(np.minimum(ends, turn)) - shift(starts)[each]
        return in_shift + (plant(np.maximum(ends, turn)) - plant(shift_ends)[each])

    def date_after(
        self, starts: Floats, work: Floats, own_steps: Floats, cases: Ints | None = None
    ) -> Floats:
        """The inverse of `work_between`: when the work is done, at a moment that is open.

        Only no work at all, from the case's own step, ends in closed time. With `cases`, `work` is
        flat, and `cases` says whose each amount is.
        """
        each = _each_case(work) if cases is None else cases
        shift_ends = self._shift_ends(starts, own_steps)
        if shift_ends is None:
            dates = self._open.moment(self._open.worked(starts)[each] + work, LAST_MOMENT)
        else:
            before, after = self._undeclared.worked(np.stack([starts, shift_ends]))
            beyond = work - (after - before)[each]
            worked = self._open.worked(shift_ends)[each] + np.maximum(beyond, 0)
            dates = np.maximum(self._open.moment(worked, LAST_MOMENT), shift_ends[each])
            fits = beyond < -LAST_MOMENT
            dates[fits] = self._undeclared.moment((before[each] + work)[fits], LAST_MOMENT)
        is_own_step = (work <= 0) & (starts == own_steps)[each]
        return np.where(is_own_step, starts[each], np.maximum(dates, starts[each]))

    def _shift_ends(self, starts: Floats, own_steps: Floats) -> Floats | None:
        """When each case's own shift ends, or its start if it has none. None if no case has."""
        shift_ends = own_steps + OWN_SHIFT
        has_shift = (self._open.until_work(own_steps) > 0) & (shift_ends > starts)
        if not has_shift.any():
            return None
        has_shift &= self._open.until_work(own_steps - CLEARING_UP) > 0
        return np.where(has_shift & ~self.is_closed_by_declaration(own_steps), shift_ends, starts)


def _each_case(values: Floats) -> tuple[slice | None, ...]:
    """The index that lines an array of [cases] up with these values."""
    return (slice(None), *[None] * (values.ndim - 1))
