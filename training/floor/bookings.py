"""A log's steps as columns, with when each order came to its step and when its machine was free."""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np

from floorcast.eventlog import Event
from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.calendar import WorkingClock
from floorcast.eventlog.durations import HOUR
from floorcast.eventlog.messages.schema import Attributes
from floorcast.eventlog.vocabulary import Trace, Vocabulary, as_category
from floorcast.eventlog.week import shifts_around
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.silences import active_hours, silent_hours
from floorcast.training.floor.off_hours import learn_off_hours

PERIOD_EVENTS = 20  # No fewer events come between two snapshots, on average.
MIN_ALONE_SHARE = 0.15  # So many of an unattended activity's steps end in silent hours.
SAME_MOMENT = 2  # Steps that a machine ends within so many seconds are one batch.


class Bookings:
    """A row for each step, case by case. Times are seconds on the working clock, or NaN."""

    def __init__(
        self,
        traces: Sequence[Trace],
        released: Mapping[str, float],
        vocabulary: Vocabulary,
        hours: WorkingTime,
    ) -> None:
        """`released` has the time of each case's first order message, in epoch seconds."""
        events = [event for trace in traces for event in trace]
        lengths = np.array([len(trace) for trace in traces])
        self.case, self.firsts = np.arange(len(traces)).repeat(lengths), lengths.cumsum() - lengths
        self.activities, self.activity = _numbered([event.activity for event in events])
        self.resources, self.resource = _numbered([event.resource or "" for event in events])
        self.moment = np.array([event.timestamp.timestamp() for event in events])
        self.end = hours.worked(self.moment)
        self.began = self.moment[self.firsts][self.case]
        """When the order's first step was booked."""
        self.start, self.due = (hours.worked(_times(events, n)) for n in ("start_timestamp", "due"))
        before, started = np.roll(self.moment, 1), _times(events, "start_timestamp")
        before[self.firsts] = [released.get(trace[0].case_id, nan) for trace in traces]
        self.came = np.minimum(np.fmin(before, started), self.moment)
        """In epoch seconds, as `moment` is. A step came no later than it started."""
        self.arrival = hours.worked(self.came)
        self.beside = np.nan_to_num(hours.worked(before) - self.arrival).clip(0)
        """For how long it ran beside the step before it."""
        self.off_hours = learn_off_hours(self.resource, self.moment, started, hours)
        """By a resource's number, the hours of the week in which it is off."""
        self._hours, self.span = hours, max(float(np.ptp(self.end)), 1)
        self.least_period = PERIOD_EVENTS * self.span / len(events)
        hour = (self.moment // HOUR).astype(np.int64)
        self._ticks = hours.worked(np.arange(hour.min(), hour.max() + 2) * HOUR)
        is_active = active_hours(np.bincount(hour - hour.min()))
        is_silent = silent_hours(is_active, self._ticks, self.least_period)
        self._shut = np.append(0, (np.diff(self._ticks) * is_silent).cumsum())
        ends_alone = np.bincount(self.activity, is_silent[hour - hour.min()])
        self.runs_alone = ends_alone > MIN_ALONE_SHARE * np.bincount(self.activity)
        """By the activity's number, whether it goes on while the floor is silent."""

        self.attributes = [_steady(trace, vocabulary) for trace in traces]
        """For each case, the attributes that describe it."""
        self.numbers: dict[str, Floats] = {}
        self.categories: dict[str, tuple[list[str], Ints]] = {}
        for name in vocabulary.steady:
            values = [each.get(name) for each in self.attributes]
            if name in vocabulary.numbers:
                numbers = [v if isinstance(v, int | float) else nan for v in values]
                self.numbers[name] = np.array(numbers, float)[self.case]
            names, codes = _numbered(list(map(as_category, values)))
            self.categories[name] = names, codes[self.case]

    def while_active(self, worked: Floats) -> Floats:
        """These readings of the plant's clock on one that stops while the whole floor is silent."""
        active: Floats = worked - np.interp(worked, self._ticks, self._shut)
        return active

    def machine_seconds(self, rows: Ints, since: Floats) -> Floats:
        """The work from these epoch seconds to the rows' ends.

        It leaves out their machines' off hours, and the times in which the whole floor was silent.
        """
        both = np.stack([self._hours.worked(since), self.end[rows]])
        began, ended = np.where(self.runs_alone[self.activity[rows]], both, self.while_active(both))
        seconds: Floats = ended - began
        for resource, off in self.off_hours.items():
            own = self.resource[rows] == resource
            if own.any():
                clock = WorkingClock(self._hours.timetable._replace(shifts=shifts_around(off)))
                at_work = clock.worked(self.moment[rows[own]]) - clock.worked(since[own])
                seconds[own] = np.minimum(seconds[own], at_work)
        return seconds.clip(0)

    def rows_of(self, activities: Sequence[str]) -> Ints:
        """The rows of these activities whose arrival is known."""
        codes = [self.activities.index(name) for name in activities]
        return np.flatnonzero(np.isin(self.activity, codes) & ~np.isnan(self.arrival))


class MachineTurns:
    """Some bookings as their machines' turns, in order of machine and time.

    A turn begins when the machine has ended its last one and the orders have come. That holds
    without start times, and it counts the setups and the breakdowns, which they would leave out.
    """

    def __init__(self, bookings: Bookings, rows: Ints, machine: Ints) -> None:
        order = np.lexsort((bookings.moment[rows], machine))
        self.rows, self.machine = rows[order], machine[order]
        end, came = bookings.moment[self.rows], bookings.came[self.rows]
        is_other = np.diff(self.machine, prepend=-1) != 0
        opens = is_other | (np.diff(end, prepend=0) > SAME_MOMENT)
        firsts, turn = np.flatnonzero(opens), opens.cumsum() - 1
        self.before = np.where(is_other[firsts], -1, firsts - 1)[turn]
        """The place of the machine's last booking before this turn, or -1."""
        free = np.where(self.before < 0, -np.inf, end[self.before])
        self.began = np.minimum(np.maximum(free, np.maximum.reduceat(came, firsts)[turn]), end)
        """In epoch seconds."""
        self.seconds = bookings.machine_seconds(self.rows, self.began)
        self.stay = (bookings.end - bookings.arrival)[self.rows]
        self.batch = np.bincount(turn)[turn]


def _numbered(values: list[str]) -> tuple[list[str], Ints]:
    names = sorted(set(values))
    codes = {name: code for code, name in enumerate(names)}
    return names, np.array([codes[value] for value in values], np.int64)


def _times(events: list[Event], field: str) -> Floats:
    return np.array([t.timestamp() if (t := getattr(each, field)) else nan for each in events])


def _steady(trace: Trace, vocabulary: Vocabulary) -> Attributes:
    """The first value of each attribute that describes the order."""
    given = [event.attributes for event in trace]
    found = {
        n: next((a[n] for a in given if a.get(n) is not None), None) for n in vocabulary.steady
    }
    return {name: value for name, value in found.items() if value is not None}
