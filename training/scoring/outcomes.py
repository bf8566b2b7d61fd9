"""What really followed each event of the scored cases."""

from collections.abc import Iterable

import numpy as np

from floorcast.eventlog.arrays import Ints
from floorcast.models import Model
from floorcast.training.examples import History
from floorcast.training.work import WorkAhead, work_ahead

GOLDEN_RATIO = (1 + 5**0.5) / 2


class Outcomes:
    """A row for each event after which its case went on, or is still to go on; case by case."""

    def __init__(self, history: History, cases: Ints, share: float = 1) -> None:
        """With a `share` under 1, only so many of each case's events get a row."""
        self.share = share
        self.history = history
        self.cases = cases
        self.traces = [history.traces[case] for case in cases]
        lengths = np.array([len(trace) for trace in self.traces])
        trace = np.repeat(np.arange(len(cases)), lengths)
        last = (lengths.cumsum() - 1)[trace]
        place = np.arange(len(trace))
        unfinished = np.array([history.unfinished[case] for case in cases], dtype=bool)[trace]
        position = lengths[trace] - (last - place)
        # Unlike every nth event, these cannot fall in step with a route that repeats itself.
        is_drawn = (position - 1) * GOLDEN_RATIO % 1 < share
        rows = np.flatnonzero((unfinished | (place < last)) & is_drawn)

        self.trace: Ints = trace[rows]
        """Each row's place in `traces`."""
        self.position: Ints = position[rows]
        """The length of the prefix."""
        self.unfinished = unfinished[rows]

        events = [event for trace in self.traces for event in trace]
        time = np.array([event.timestamp.timestamp() for event in events])
        self.activity = [events[row].activity for row in rows]
        self.next_activity = [events[row + 1].activity if row < last[row] else None for row in rows]
        # A time that runs past the horizon is infinite: it is longer than was watched.
        self.next_seconds = np.where(place < last, np.roll(time, -1) - time, np.inf)[rows]
        self.remaining_seconds = np.where(unfinished, np.inf, time[last] - time)[rows]
        self.watched_seconds = history.horizon - time[rows]
        self._events, self._last, self._finished, self._rows = events, last, ~unfinished, rows

    def work(self, model: Model) -> WorkAhead:
        """The rows' times as work on the model's clock."""
        work = work_ahead(model, self._events, self._last, self._finished, self.history.horizon)
        return WorkAhead(*(column[self._rows] for column in work))

    def __len__(self) -> int:
        return len(self.trace)

    def prefixes(self) -> Iterable[tuple[int, int]]:
        """Each row's trace and position."""
        return zip(self.trace.tolist(), self.position.tolist(), strict=True)


class NameLetters(dict[str | None, str]):
    """Gives each name a character, since edit distances and look-ups are quickest on text."""

    def __missing__(self, name: str | None) -> str:
        self[name] = letter = chr(len(self) + 1)
        return letter

    def spell(self, names: Iterable[str | None]) -> str:
        return "".join([self[name] for name in names])
