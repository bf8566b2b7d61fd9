"""A job is an open order as the floor sees it: the work that it has left, and its urgency."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
from msgspec import Struct

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.durations import HOUR
from floorcast.eventlog.messages.schema import Attributes, PlannedStep
from floorcast.eventlog.vocabulary import as_category
from floorcast.models.floor.floor_model import FloorModel, Operation

JOB_STEP = np.dtype([("activity", "<u4"), ("machine", "<u4"), ("family", "<u4"), ("work", "<f4")])
"""Names are stored as their `name_code`, so a job still holds under another version of the model.
`machine` is 0 unless one is planned, and `family` is what decides a setup."""
RUSHED = -1
"""The priority of an order that goes before all others."""

_pack_step = struct.Struct("<3If").pack
_NEW_OPERATION = Operation()
_HASH_FACTOR = 0x100000001B3


@lru_cache(10_000)
def name_code(name: str | None) -> int:
    return crc32(name.encode()) if name else 0


class Job(Struct, array_like=True, gc=False):
    """It is stored with its case. Times are epoch seconds."""

    seed: int
    """It comes from the case's id, so the order has the same luck in every simulation."""
    arrival: float
    """When it began to wait for its next step."""
    due: float
    """On a floor that serves the oldest order first, this is the time of its first step."""
    priority: int
    steps: bytes
    """Each packed as a `JOB_STEP`."""


class JobTable(NamedTuple):
    """Some jobs as columns."""

    seed: Ints
    arrival: Floats
    due: Floats
    priority: Ints
    lengths: Ints
    steps: np.ndarray
    """All the jobs' steps, end to end."""

    @classmethod
    def of(cls, jobs: Sequence[Job]) -> Self:
        rows = [(job.seed, job.arrival, job.due, job.priority, len(job.steps)) for job in jobs]
        seed, arrival, due, priority, size = np.array(rows, np.float64).reshape(-1, 5).T.copy()
        steps = np.frombuffer(b"".join([job.steps for job in jobs]), JOB_STEP)
        lengths = size.astype(np.int64) // JOB_STEP.itemsize
        return cls(seed.astype(np.int64), arrival, due, priority.astype(np.int64), lengths, steps)

    @property
    def firsts(self) -> Ints:
        """Where each job's steps begin."""
        firsts: Ints = self.lengths.cumsum() - self.lengths
        return firsts

    @property
    def steps_after(self) -> Ints:
        """For each step, how many follow it in its job."""
        lasts = (self.lengths.cumsum() - 1).repeat(self.lengths)
        return np.asarray(lasts - np.arange(len(lasts)))

    def step_keys(self) -> Ints:
        """A step's key stays while its order moves on, unless its urgency or plan changes."""
        of_job = self.seed, self.priority, self.due.view(np.int64)
        of_step = self.steps["activity"], self.steps["machine"], self.steps_after
        keys = np.zeros(len(self.steps), np.int64)
        for part in (*(each.repeat(self.lengths) for each in of_job), *of_step):
            keys = keys * _HASH_FACTOR + part
        return keys


class JobMaker:
    def __init__(self, floor: FloorModel) -> None:
        self._floor, self._attributes = floor, floor.attributes
        self._serves_by_start = floor.serves_by_start
        self._setups = {a: c.setup_attribute for c in floor.centres for a in c.activities}

    def relevant(self, attributes: Attributes) -> Attributes:
        """The attributes that a job depends on."""
        return {n: value for n in self._attributes if (value := attributes.get(n)) is not None}

    def job(
        self,
        case_id: str,
        arrival: float,
        due: float,
        route: Sequence[str],
        attributes: Attributes,
        planned: Sequence[PlannedStep] = (),
        began: float = inf,
    ) -> Job:
        """`planned` is what is left of the order's planned route. Its hours and machines count.

        `began` is the time of the order's first step, if it has had one.
        """
        if self._serves_by_start:
            due = min(began, arrival)
        # A long route repeats its activities, so each is worked out once.
        unplanned = {activity: self._step(activity, attributes) for activity in set(route)}
        steps, unmatched = [unplanned[activity] for activity in route], list[str | None](route)
        for step in planned:
            if step.activity in unmatched:
                place = unmatched.index(step.activity)
                steps[place], unmatched[place] = self._step(step.activity, attributes, step), None
        return Job(crc32(case_id.encode()), arrival, due, self._rank(attributes), b"".join(steps))

    def _step(
        self, activity: str, attributes: Attributes, planned: PlannedStep | None = None
    ) -> bytes:
        if planned and planned.hours is not None:
            work = planned.hours * HOUR
        else:
            work = self._floor.operations.get(activity, _NEW_OPERATION).work.of(attributes)
        setup = self._setups.get(activity)
        family = name_code(as_category(attributes.get(setup))) if setup else 0
        machine = name_code(planned.resource) if planned else 0
        return _pack_step(name_code(activity), machine, family, min(work, 1e9))

    def _rank(self, attributes: Attributes) -> int:
        if not (priority := self._floor.priority):
            return 0
        value = as_category(attributes.get(priority.attribute))
        return priority.ranks.get(value, priority.usual_rank)
