"""A snapshot of the floor: what an order would wait at each queue, by its arrival and its rank.

An order's finish is a walk of its route through that table. The walk needs no model, so whoever has
the snapshot and a case's record gives the same dates.
"""

from functools import cached_property
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.floor_model import FloorModel, FloorWeight, Operation
from floorcast.models.floor.jobs import JobTable, name_code
from floorcast.models.quantiles import MEDIAN, P90, REPORTED

OWN_WAIT = np.dtype([("key", "<i8"), ("wait", "<f4")])
"""What one step waited in the runs. The key is one of `JobTable.step_keys`."""


class Walk(NamedTuple):
    """What lies before some jobs, in seconds of work. The steps of all are end to end."""

    waits: Floats
    work: Floats
    lengths: Ints

    def ends(self) -> Floats:
        """From each job's present to the end of each of its steps."""
        totals = np.append(0, (self.waits + self.work).round(3).cumsum())
        firsts = (self.lengths.cumsum() - self.lengths).repeat(self.lengths)
        ends: Floats = (totals[1:] - totals[firsts]).round(3)  # So the batch changes no digit.
        return ends

    def shares(self) -> Floats:
        """How far each step's end lies from its job's first (0) to its last (1)."""
        first, last = (each.repeat(self.lengths) for each in self.next_and_last())
        spans, shares = last - first, np.ones(len(first))
        return np.divide(self.ends() - first, spans, out=shares, where=spans > 0)

    def next_and_last(self) -> tuple[Floats, Floats]:
        """The ends of each job's first and last step. Both are 0 for a job with no step."""
        ends, after, goes_on = np.append(self.ends(), 0), self.lengths.cumsum(), self.lengths > 0
        return ends[after - self.lengths] * goes_on, ends[after - 1] * goes_on


class CentreLoad(Struct, array_like=True, gc=False):
    name: str
    waiting: int
    """The orders whose next step is here, with those that are on a machine."""
    hours_waiting: float
    """The work of those steps."""
    busy: float
    """The share of the machines' time that is taken, over the next week of work."""


class Snapshot(Struct, frozen=True, dict=True):
    """It is stored in the floor's record. Its times are seconds of work from `time`."""

    next_time: FloorWeight
    remaining: FloorWeight
    usual_due: float
    """An order with no due date counts as due so long after its arrival."""
    codes: list[int]
    """The `name_code` of each activity, and of each machine that is planned for."""
    usual_waits: list[float]
    overlaps: list[float]
    queues: list[int]
    """These three have an entry for each code."""
    id: int = 0
    time: float = -inf
    """Event time, in epoch seconds. It is -inf for a snapshot that has only the usual load."""
    renew_at: float = -inf
    """The first step from this time on brings the next snapshot."""
    fresh_seconds: float = 0
    """Once it is older, orders meet the usual load."""
    priorities: list[int] = []
    dues: list[float] = []
    times: list[float] = []
    waits: bytes = b""
    """[queues, priorities, dues, times], as float32."""
    centres: list[CentreLoad] = []
    own_waits: bytes = b""
    """`OWN_WAIT`s by their key, for the few orders whose runs the table would miss by far."""
    leeway: tuple[int, int] | None = None
    """So many fewer open orders bring the next snapshot early, and so many more."""

    @classmethod
    def of_usual_load(
        cls, floor: FloorModel, queue_of: dict[int, int] | None = None, **known: Any
    ) -> Self:
        """One that has only the floor's usual waits, and whatever else is `known`."""
        by_code = {name_code(name): each for name, each in floor.operations.items()}
        queue_of = queue_of or {}
        codes = sorted({*by_code, *queue_of})
        operations = [by_code.get(code) or Operation() for code in codes]
        return cls(
            *floor.weights,
            floor.lead_time,
            codes,
            [each.usual_wait for each in operations],
            [each.overlap for each in operations],
            [queue_of.get(code, -1) for code in codes],
            **known,
        )

    def is_surge(self, growth: int) -> bool:
        """Whether so many more open orders than it has, or fewer, call for the next one."""
        return self.leeway is not None and not -self.leeway[0] < growth < self.leeway[1]

    def is_fresh(self, moments: Floats, hours: WorkingTime) -> Bools:
        if self.time == -inf:
            return np.zeros(len(moments), bool)
        return hours.worked(moments) - hours.worked(self.time) < self.fresh_seconds

    def walk(self, jobs: JobTable, now: Floats, hours: WorkingTime) -> Walk:
        """Each job's waits and work from its `now`, given that it has booked nothing until then."""
        codes, queues, usual_waits, overlaps, table, dues, times = self._arrays
        known = find_codes(codes, jobs.steps["activity"])
        planned = find_codes(codes, jobs.steps["machine"])
        queues = queues[np.where(planned < 0, known, planned)]
        waits, work = usual_waits[known], jobs.steps["work"] * (1 - overlaps[known])
        origin = hours.worked(self.time) if self.time > -inf else 0
        arrival, due, now = hours.worked(np.stack([jobs.arrival, jobs.due, now])) - origin
        is_fresh, firsts = (now < self.fresh_seconds) & (self.time > -inf), jobs.firsts

        # Under the usual load, the time that an order has waited comes off its first wait.
        stale = ~is_fresh & (jobs.lengths > 0)
        waits[firsts[stale]] = (waits[firsts[stale]] - (now - arrival)[stale]).clip(0)
        if is_fresh.any():
            from floorcast.models.floor.kernels import walk_jobs  # Numba is slow to import.

            row = np.searchsorted(self.priorities, jobs.priority).clip(0, len(self.priorities) - 1)
            due = np.where(due < inf, due, arrival + self.usual_due)
            columns = firsts, firsts + jobs.lengths, row, due, arrival, now
            rows = np.column_stack(columns)[is_fresh]
            walk_jobs(table, dues, times, rows, queues, self._own_waits_of(jobs), waits, work)
        return Walk(waits, work, jobs.lengths)

    def _own_waits_of(self, jobs: JobTable) -> Floats:
        """For each step, or NaN."""
        if not self.own_waits:
            return np.full(len(jobs.steps), np.nan)
        own = np.frombuffer(self.own_waits, OWN_WAIT)
        return np.append(own["wait"], np.nan)[find_codes(own["key"], jobs.step_keys())]

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        """Index -1 of those that go with the codes is for a step that the floor does not know."""
        shape = (
            max(self.queues, default=-1) + 1,
            len(self.priorities),
            len(self.dues),
            len(self.times),
        )
        return (
            np.array(self.codes, np.int64),
            np.array([*self.queues, -1]),
            np.array([*self.usual_waits, 0.0]),
            np.array([*self.overlaps, 0.0]),
            np.frombuffer(self.waits, np.float32).reshape(shape).astype(np.float64),
            np.array(self.dues, np.float64),
            np.array(self.times, np.float64),
        )


def find_codes(known: Ints, codes: Ints) -> Ints:
    """The place of each code among the sorted `known` ones, or -1."""
    places = known.searchsorted(codes)
    return np.where(np.append(known, -1)[places] == codes, places, -1)


def trimmed_mean(runs: Floats) -> Floats:
    """The mean along the first axis without the extremes, such as a breakdown in one run."""
    left_out = len(runs) // 5
    return np.asarray(np.sort(runs, axis=0)[left_out : len(runs) - left_out].mean(0))


def blended(own: Floats, simulated: Floats, share: Floats | float) -> Floats:
    """The mean of two forecasts' quantiles, in which the simulation has this share.

    Where they lie further apart than the order's own forecast is wide, the floor is in a state that
    the other members have never seen. Their say then fades.
    """
    width = own[:, P90] - own[:, REPORTED[0]] + 1
    apart = np.maximum(np.abs(own[:, MEDIAN] - simulated[:, MEDIAN]), width)
    own_share = np.where(np.asarray(share) > 0, (1 - share) * (width / apart) ** 2, 1)
    quantiles: Floats = simulated + own_share[:, None] * (own - simulated)
    return quantiles
