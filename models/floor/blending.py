"""Gives the floor its say in a batch of forecasts, once their routes are known."""

from collections.abc import Sequence
from copy import copy
from math import inf
from typing import NamedTuple

import numpy as np

from floorcast.eventlog.arrays import Floats
from floorcast.eventlog.messages.schema import Attributes, PlannedStep
from floorcast.models.floor.jobs import Job, JobMaker, JobTable
from floorcast.models.floor.snapshot import Snapshot, Walk, blended
from floorcast.models.inference import WorkEstimates
from floorcast.models.quantiles import MEDIAN
from floorcast.models.suffix.timing import RouteTimer
from floorcast.models.suffix.untimed_route import UntimedRoute


class OrderFacts(NamedTuple):
    """What the floor needs to know of an order, beside its route. Times are epoch seconds."""

    case_id: str
    since: float
    due: float
    attributes: Attributes
    planned: Sequence[PlannedStep]
    """What is left of its planned route."""
    began: float
    """The time of its first step, or inf before that."""

    @property
    def has_hours(self) -> bool:
        return any(step.hours is not None for step in self.planned)


class FloorPart(NamedTuple):
    """What it takes to walk an order again later, through another snapshot."""

    job: Job
    own_work: bytes
    """The other members' quantiles of the work to the next step and to the end, as float32."""
    has_hours: bool
    """Whether it has planned hours, of which the other members know nothing."""
    snapshot_id: int


class FloorBlend:
    """For one batch. `orders` has the rows that are to be walked."""

    def __init__(self, maker: JobMaker, snapshot: Snapshot, orders: dict[int, OrderFacts]) -> None:
        self._maker, self._snapshot, self._orders = maker, snapshot, orders
        self.parts: dict[int, FloorPart] = {}
        self.own_next_work = np.zeros((0, 0))
        """For every row, the work to the next step as it was without the floor."""

    def __call__(
        self, estimates: WorkEstimates, routes: Sequence[UntimedRoute], timer: RouteTimer
    ) -> tuple[WorkEstimates, list[UntimedRoute]]:
        """The estimates with the floor's share, and the routes with the floor's rhythm."""
        rows, orders, snapshot = list(self._orders), self._orders.values(), self._snapshot
        jobs = [
            self._maker.job(*order[:3], routes[row].activities, *order[3:])
            for row, order in self._orders.items()
        ]
        table = JobTable.of(jobs)
        walk = snapshot.walk(table, table.arrival, timer.working_time)
        simulated = walk.next_and_last()
        elapsed = _on_own_clocks(walk, [routes[row] for row in rows], timer, table.arrival)
        stretches = (np.add(elapsed.next_and_last(), 1) / np.add(simulated, 1))[..., None]

        both = np.stack([estimates.next_work, estimates.remaining_work])
        # The other members count from the start of the first step, and not from the order.
        has_begun, has_hours = np.array([(each.began < inf, each.has_hours) for each in orders]).T
        own = both[:, rows] / stretches
        own += np.where(has_begun, 0, simulated[0] - own[0, :, MEDIAN]).clip(0)[:, None]
        both[:, rows] = stretches * [
            blended(quantiles, weight.spread(seconds), np.where(has_hours, 1, weight.share))
            for quantiles, seconds, weight in zip(
                own, simulated, (snapshot.next_time, snapshot.remaining), strict=True
            )
        ]

        packed = np.hstack([*own]).astype(np.float32)
        for row, job, work, order in zip(rows, jobs, packed, orders, strict=True):
            self.parts[row] = FloorPart(job, work.tobytes(), order.has_hours, snapshot.id)
        self.own_next_work, routes = estimates.next_work, list(routes)
        each_shares = np.split(elapsed.shares(), walk.lengths.cumsum()[:-1])
        for row, shares, order in zip(rows, each_shares, orders, strict=True):
            if snapshot.remaining.share or order.has_hours:
                routes[row] = copy(routes[row])
                routes[row].shares, routes[row].most_for_first = shares.tobytes(), 1
        return estimates._replace(next_work=both[0], remaining_work=both[1]), routes


def _on_own_clocks(
    walk: Walk, routes: Sequence[UntimedRoute], timer: RouteTimer, starts: Floats
) -> Walk:
    """The walk as a forecast counts it, which is in elapsed time for an unattended step."""
    if not timer.unattended:
        return walk
    alone = np.array([a in timer.unattended for route in routes for a in route.activities], bool)
    hours, gaps = timer.working_time, walk.waits + walk.work
    starts, no_step = starts.repeat(walk.lengths), np.full(len(gaps), np.nan)
    begins, ends = hours.date_after(starts, np.c_[walk.ends() - gaps, walk.ends()], no_step).T
    elapsed = hours.around_the_clock.work_between(begins, ends, no_step)
    return Walk(0 * gaps, np.where(alone, elapsed, gaps), walk.lengths)
