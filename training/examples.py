"""Cases as tensors: each event's features beside what really followed it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from floorcast.eventlog import Event
from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.vocabulary import Trace
from floorcast.eventlog.working_time import OWN_SHIFT
from floorcast.models import Model
from floorcast.models.features.featurizer import ReadingColumn
from floorcast.models.features.waves import Waves
from floorcast.models.papers.chart import Neighbours
from floorcast.training.work import work_ahead

UNKNOWN = -1
MAX_SUFFIX = 200  # steps
RECENCY_RANKS = 0.25, 0.85  # Outside these shares of the events, age makes no difference.


@dataclass(frozen=True)
class History:
    """A log's cases, in the order in which they started."""

    traces: Sequence[Trace]
    unfinished: Sequence[bool]
    horizon: float
    """The time past which nothing is known. A log of finished cases has none."""

    @classmethod
    def of(cls, traces: Sequence[Trace], unfinished: Sequence[bool]) -> Self:
        ends = (trace[-1].timestamp.timestamp() for trace in traces)
        return cls(traces, unfinished, max(ends) if any(unfinished) else inf)

    def only(self, cases: Ints) -> Self:
        traces, unfinished = self.traces, self.unfinished
        return type(self)([traces[c] for c in cases], [unfinished[c] for c in cases], self.horizon)

    def event_count(self, cases: Ints) -> int:
        return sum(len(self.traces[case]) for case in cases)


def first_and_last_times(traces: Sequence[Trace]) -> Floats:
    """[2, cases], in epoch seconds."""
    return np.array([[trace[end].timestamp.timestamp() for trace in traces] for end in (0, -1)])


class Rows(NamedTuple):
    """The inputs and targets of training, with a row for each event.

    Times are seconds of work: infinite if they ran past the horizon, and NaN after the case's end.
    """

    codes: Tensor
    numbers: Tensor
    next_activity: Tensor
    next_resource: Tensor
    ends: Tensor
    seconds: Tensor  # [events, 2]: to the next event and to the end
    watched_seconds: Tensor  # from the event to the horizon
    is_step: Tensor  # false for a case before its first step
    weight: Tensor
    recency: Tensor  # a further weight, of the next step alone

    def take(self, rows: Tensor | Ints) -> Self:
        rows = torch.as_tensor(rows, device=self.codes.device)
        return type(self)(*(column.index_select(0, rows) for column in self))


def runs(starts: Ints, lengths: Ints) -> Ints:
    """The ranges with these starts and lengths, end to end."""
    joined: Ints = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return joined + np.arange(len(joined))


def in_groups(items: Ints, lengths: Ints, events: int) -> list[Ints]:
    """Splits the items, in order, into groups of about so many events. `lengths` is by item."""
    number = np.cumsum(lengths[items]) // events
    return np.split(items, np.flatnonzero(np.diff(number)) + 1)


class ExampleBatch(NamedTuple):
    """Whole cases, with their rows in waves: every case's first event, then every second one."""

    rows: Rows  # in waves
    sizes: Tensor  # of each wave
    origin: Ints  # where each row is in the examples


class Examples:
    """A history's events as rows.

    Each case gives two sequences: the case before its first step, and then its events.
    """

    def __init__(
        self, history: History, model: Model, device: torch.device, hidden: str | None = None
    ) -> None:
        vocabulary, featurizer = model.card.vocabulary, model.featurizer
        self.events: list[Event] = []
        for trace in history.traces:
            first = trace[0]
            began = min(first.start_timestamp or first.timestamp, first.timestamp)
            self.events += [vocabulary.start_event(first.case_id, began, first.attributes), *trace]
        self.lengths = np.array([len(trace) + 1 for trace in history.traces])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.case = np.repeat(np.arange(len(self.lengths)), self.lengths)
        self.finished = ~np.array(history.unfinished)[self.case]
        self.last = (self.starts + self.lengths - 1)[self.case]
        row = np.arange(len(self.events))
        is_step, is_last = row != self.starts[self.case], row == self.last
        self._sequence = 2 * self.case + is_step

        readings = featurizer.read(self.events)
        if hidden:
            featurizer.hide(readings, hidden)
        waves = Waves.of(self._sequence)
        memory = np.tile(featurizer.no_memory, (len(waves.cases), 1))
        features = featurizer.encode(readings[waves.rows], waves.sizes, memory)
        places = waves.places()
        codes, time = features.codes[places], readings[:, ReadingColumn.TIME]
        if model.card.config.chart_size:
            in_turn = time.argsort(kind="stable")
            Neighbours().draw((self.events[r] for r in in_turn), features.numbers, places[in_turn])
        self.time, self.paths = time, features.paths[places]
        self.work = work = work_ahead(model, self.events, self.last, self.finished, history.horizon)
        clock = model.working_time()
        longest = clock.around_the_clock if model.card.unattended else clock
        self.span_seconds = max(float(np.ptp(longest.worked(time))), OWN_SHIFT)
        """The most work that fits into the time that the log covers."""
        self.next_activity = np.where(is_last, UNKNOWN, np.roll(codes[:, 0], -1) - 1)
        self._letters = "".join(map(chr, codes[:, 0].tolist()))
        columns = (
            codes,
            features.numbers[places],
            self.next_activity,
            np.where(is_last, UNKNOWN, np.roll(featurizer.resource_numbers(codes), -1)),
            (is_last & self.finished).astype(float),
            np.column_stack([work.next_step, work.remaining]),
            work.watched,
            is_step,
            *np.ones((2, len(row))),
        )
        tensors = (torch.as_tensor(column, device=device) for column in columns)
        self.rows = Rows(*(t.float() if t.is_floating_point() else t for t in tensors))

    def favour_recent_steps(self, power: float) -> None:
        """Weighs recent events more in learning the next step, since routes drift.

        Times drift too, but they are not weighted, since the latest events show only short ones.
        """
        rank = (self.time.argsort(kind="stable").argsort() + 0.5) / len(self.time)
        recency = rank.clip(*RECENCY_RANKS) ** power
        self.rows.recency.copy_(torch.as_tensor(recency / recency.mean()))

    def rows_of(self, cases: Ints) -> Ints:
        return runs(self.starts[cases], self.lengths[cases])

    def sample(self, cases: Ints, events: int) -> Ints:
        """Cases spread evenly over these, with about so many events in all."""
        count = int(len(cases) * min(1, events / self.lengths[cases].sum()))
        return cases.take(np.linspace(0, len(cases) - 1, max(count, 1), dtype=np.int64))

    def suffix(self, row: int) -> str:
        """The activities after this row, a character each, as edit distances want them."""
        return self._letters[row + 1 : min(self.last[row], row + MAX_SUFFIX) + 1]

    def batch(self, cases: Ints) -> ExampleBatch:
        rows = self.rows_of(cases)
        waves = Waves.of(self._sequence[rows])
        origin = rows[waves.rows]
        return ExampleBatch(self.rows.take(origin), torch.as_tensor(waves.sizes), origin)
