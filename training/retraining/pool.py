"""The cases that the trainer knows: those it has gathered, and those that the champion keeps."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from floorcast.eventlog import Event
from floorcast.eventlog.arrays import Bools
from floorcast.eventlog.censoring import open_probabilities
from floorcast.eventlog.vocabulary import Trace
from floorcast.models import Model
from floorcast.models.training_sample import case_hash, case_hashes
from floorcast.training.examples import History, first_and_last_times

MAX_EVENTS = 90_000
WHOLE_FLOOR_SHARE = 2 / 3  # So much of the pool goes to the latest cases, of which none is dropped.
RECENT_CASES = 150


class PooledCase(NamedTuple):
    """A live case: its `case_hash`, its number of events, and how to read them."""

    hashed: int
    size: int
    read: Callable[[], list[Event]]
    """Its events. The last is `final` if the case has ended."""
    until: float
    """It has left the floor by then."""


@dataclass(frozen=True)
class KnownCases:
    """All that the trainer knows at one time. Each array has an entry for each case."""

    history: History
    hashes: NDArray[np.uint64]
    is_gathered: Bools
    is_recent: Bools
    recent_seconds: float
    """A period that is long enough for many cases to start, and for slow ones to finish."""
    intake_seconds: float
    """The period in which the latest `RECENT_CASES` cases started."""
    dropped_until: float
    """Every case that was on the floor after this time is among the gathered ones."""
    released: dict[str, float]
    """By case id, the time of an order message that came before its first step."""


class Pool:
    """The live cases that the trainer has gathered, up to a limit on their events."""

    def __init__(self) -> None:
        self._cases: dict[tuple[str, int], PooledCase] = {}
        self._events, self._dropped_until = 0, -inf

    def put(
        self, key: tuple[str, int], size: int, read: Callable[[], list[Event]], until: float = inf
    ) -> int | None:
        """Adds or updates a case, keyed by id and start. Returns its hash if it is new here."""
        known = self._cases.get(key)
        hashed = known.hashed if known else case_hash(read())
        self._cases[key] = PooledCase(hashed, size, read, until)
        self._events += size - (known.size if known else 0)
        if self._events > MAX_EVENTS * 1.25:
            self._trim()
        return None if known else hashed

    def remove(self, key: tuple[str, int]) -> None:
        if known := self._cases.pop(key, None):
            self._events -= known.size

    def _trim(self) -> None:
        """Drops cases at random, so that each stays with a chance of one over its age.

        However busy the plant is, the pool then holds both its newest cases and some that have
        ended. Those that were on the floor last all stay, unless the open ones alone are too many.
        """
        newest = max(start for _, start in self._cases)

        latest = sorted(self._cases.values(), key=lambda case: -case.until)
        sizes = np.cumsum([case.size for case in latest])
        whole_after = latest[sizes.searchsorted(WHOLE_FLOOR_SHARE * MAX_EVENTS)].until

        def priority(key: tuple[str, int]) -> tuple[bool, float]:
            case = self._cases[key]
            is_needed = whole_after < min(newest, case.until)
            return not is_needed, (newest - key[1] + 1) * (case.hashed / 2**64)

        keys = sorted(self._cases, key=priority)
        while self._events > MAX_EVENTS and len(keys) > 1:
            self._dropped_until = max(self._dropped_until, self._cases[keys[-1]].until)
            self.remove(keys.pop())

    def known_cases(self, champion: Model, now: float) -> KnownCases:
        """The gathered cases and the champion's, as of `now`. The pool must not be empty."""
        gathered = [case.read() for case in self._cases.values()]
        traces = [*gathered, *_not_gathered(champion, gathered, now)]
        released = {
            case_id: float(opened)
            for (case_id, opened), trace in zip(self._cases, gathered, strict=True)
            if opened < int(trace[0].timestamp.timestamp())
        }
        is_gathered = np.arange(len(traces)) < len(gathered)
        unfinished = is_gathered & np.array([not trace[-1].final for trace in traces])
        if unfinished[is_gathered].all():  # This stream may never say that a case has ended.
            card = champion.card
            clock = card.calendar.clock(card.log_format.timezone) if card.calendar else None
            unfinished &= open_probabilities(traces, clock) > 0.5

        first, last = first_and_last_times(traces)
        long_case = np.quantile((last - first)[~unfinished], 0.8) if not unfinished.all() else 0
        intake_seconds = max(now - float(np.sort(first[is_gathered])[-RECENT_CASES:][0]), 1)
        recent_seconds = max(intake_seconds, 2 * float(long_case))
        order = first.argsort(kind="stable")
        history = History(traces, unfinished.tolist(), now).only(order)
        is_recent = is_gathered & (first >= now - recent_seconds)
        hashes = case_hashes(history.traces)
        flags = is_gathered[order], is_recent[order]
        periods = recent_seconds, intake_seconds
        return KnownCases(history, hashes, *flags, *periods, self._dropped_until, released)


def _not_gathered(champion: Model, gathered: list[list[Event]], now: float) -> list[Trace]:
    """The champion's finished cases that were not gathered.

    If the rest of an unfinished one was gathered, its start is put in front of that rest.
    """
    training_sample = champion.training_sample()
    by_id, known = {trace[0].case_id: trace for trace in gathered}, set(map(case_hash, gathered))
    traces: list[Trace] = []
    for trace, unfinished in zip(training_sample.traces, training_sample.unfinished, strict=True):
        if case_hash(trace) in known or trace[-1].timestamp.timestamp() > now:
            continue
        if not unfinished:
            traces.append(trace)
        elif (rest := by_id.get(trace[0].case_id)) and rest[0].timestamp >= trace[-1].timestamp:
            rest[:0] = trace
    return traces
