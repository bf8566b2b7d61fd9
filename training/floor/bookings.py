"""A log's steps as columns, with when each order came to its step and when its machine was free."""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np

from floorcast.eventlog import Event
from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.messages.schema import Attributes
from floorcast.eventlog.vocabulary import Trace, Vocabulary, as_category
from floorcast.eventlog.working_time import WorkingTime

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
        self.start, self.due = (hours.worked(_times(events, n)) for n in ("start_timestamp", "due"))
        before = np.roll(self.end, 1)
        before[self.firsts] = hours.worked([released.get(t[0].case_id, nan) for t in traces])
        self.arrival = np.minimum(np.fmin(before, self.start), self.end)
        """A step that ran beside the one before it came no later than it started."""

        self.attributes = [_steady(trace, vocabulary) for trace in traces]
        """For each case."""
        self.numbers: dict[str, Floats] = {}
        self.categories: dict[str, tuple[list[str], Ints]] = {}
        for name in vocabulary.steady:
            values = [each.get(name) for each in self.attributes]
            if name in vocabulary.numbers:
                numbers = [v if isinstance(v, int | float) else nan for v in values]
                self.numbers[name] = np.array(numbers, float)[self.case]
            names, codes = _numbered(list(map(as_category, values)))
            self.categories[name] = names, codes[self.case]

    def rows_of(self, activities: Sequence[str]) -> Ints:
        """Those whose arrival is known."""
        codes = [self.activities.index(name) for name in activities]
        return np.flatnonzero(np.isin(self.activity, codes) & ~np.isnan(self.arrival))


class Turns:
    """Some bookings as their machines' turns, in order of machine and time.

    A turn begins when the machine has ended its last one and the orders have come. That holds
    without start times, and it counts the setups and the breakdowns, which they would leave out.
    """

    def __init__(self, bookings: Bookings, rows: Ints, machine: Ints) -> None:
        order = np.lexsort((bookings.moment[rows], machine))
        self.rows, self.machine = rows[order], machine[order]
        end, arrival = bookings.end[self.rows], bookings.arrival[self.rows]
        is_other = np.diff(self.machine, prepend=-1) != 0
        opens = is_other | (np.diff(bookings.moment[self.rows], prepend=0) > SAME_MOMENT)
        firsts, turn = np.flatnonzero(opens), opens.cumsum() - 1
        self.before = np.where(is_other[firsts], -1, firsts - 1)[turn]
        """The place of the machine's last booking before this turn, or -1."""
        free = np.where(self.before < 0, -np.inf, end[self.before])
        self.began = np.minimum(np.maximum(free, np.maximum.reduceat(arrival, firsts)[turn]), end)
        self.seconds, self.wait = end - self.began, (self.began - arrival).clip(0)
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
