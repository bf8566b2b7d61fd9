"""The sixth stage: keeps the state of the floor, and makes a snapshot of it now and then."""

from collections.abc import Iterator
from copy import copy
from math import inf
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from floorcast.eventlog import Availability, Event
from floorcast.eventlog.durations import DAY
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models import Model
from floorcast.models.floor.floor_model import FloorModel
from floorcast.models.floor.jobs import Job
from floorcast.models.floor.machines import Machines, MachineTracker
from floorcast.models.floor.snapshot import Snapshot
from floorcast.stream.engine.availability import Availabilities
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.forecasts import CaseForecasts
from floorcast.stream.engine.updates import CaseUpdates

if TYPE_CHECKING:
    from floorcast.models.floor.simulation import Simulation

MAX_REVIEWED = 2000
"""A step looks at so many orders' risk under a new snapshot, so that it holds nothing up."""
PROBABLY = 0.5
SURGE_SHARE = 0.1
"""A surge changes the open orders by this share, and by far more than a usual period does."""
MIN_SURGE, SURGE_PERIODS, MIN_FURTHER_SURGE = 10, 4, 3
LARGE_FLOOR = 2000  # With more open orders, only their doubling or halving is a surge.


class OpenJobs:
    """The jobs of the orders that are open and not on hold."""

    def __init__(self) -> None:
        self._jobs: dict[str, tuple[Job, float]] = {}

    def __len__(self) -> int:
        return len(self._jobs)

    def __iter__(self) -> Iterator[str]:
        return iter(self._jobs)

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._jobs

    def note(self, case: Case) -> None:
        part, times = case.forecast and case.forecast.floor, case.alert_times
        if part and times and not times.held and times.end_probability < PROBABLY:
            self._jobs[case.id] = part.job, min(times.probably_done_at, times.dormant_at)
        else:
            self._jobs.pop(case.id, None)

    def forget(self, case_ids: list[str]) -> None:
        for case_id in case_ids:
            self._jobs.pop(case_id, None)

    def at(self, now: float) -> dict[str, Job]:
        """By case id, those that are neither dormant nor probably done by then."""
        return {case_id: job for case_id, (job, until) in self._jobs.items() if now < until}

    def is_open_at(self, case_id: str, now: float) -> bool:
        return case_id in self._jobs and now < self._jobs[case_id][1]

    def snapshot(
        self,
        simulation: "Simulation",
        now: float,
        machines: Machines,
        availability: Availabilities,
        hours: WorkingTime,
        is_surge: bool = False,
    ) -> Snapshot:
        from floorcast.models.floor.simulation import FloorNow

        jobs = [job for job, until in self._jobs.values() if now < until]
        made = simulation.snapshot(FloorNow(now, jobs, machines, availability.values(), hours))
        return replace(made, leeway=_leeway(simulation.floor, len(self), is_surge))


def _leeway(floor: FloorModel, count: int, is_surge: bool) -> tuple[int, int]:
    """Once a surge has begun it is followed closely, unless the floor is large."""
    if count > LARGE_FLOOR:
        return count // 2, count
    least = max(MIN_FURTHER_SURGE, int(SURGE_SHARE * count))
    if is_surge:
        return least, least
    arrivals = floor.period_with(count) / max(floor.arrival_gap, 1)
    more = max(least, int(MIN_SURGE + SURGE_PERIODS * arrivals))
    # Any step may end an order, so a lower limit for those would split ordinary batches.
    return 3 * more, more


class FloorQueues:
    """It does nothing unless the model's floor is proven."""

    def __init__(self, makes_snapshots: bool) -> None:
        """A worker's engine makes none, and is given them."""
        self._makes_snapshots = makes_snapshots
        self.jobs, self.machines = OpenJobs(), Machines()
        self.snapshot: Snapshot | None = None
        self.simulation: Simulation | None = None
        self.unreviewed: list[str] = []
        """The cases whose risk has not been looked at since the latest snapshot."""
        self._reviews_again = False
        self.due_at = inf
        """A step at or after this time brings the next snapshot."""
        self.growth = 0
        """How many more orders are open than the snapshot has."""
        self._may_open = 0
        """How many of the unanswered messages are of cases with no job."""

    def use(self, model: Model, hours: WorkingTime) -> None:
        floor, self._hours = model.card.floor, hours
        if not (floor and floor.is_proven):
            self.simulation, self.machines = None, {}
        elif not self.simulation or self.simulation.floor is not floor:
            from floorcast.models.floor.simulation import Simulation  # Numba is slow to import.

            self.simulation, self._tracker = Simulation(floor), MachineTracker(floor)
            self.simulation.warm_up(hours)
            self.renew_at_once()
        self.take(self.snapshot)

    def take(self, snapshot: Snapshot | None) -> None:
        """Has forecasts use this snapshot from now on."""
        self.snapshot = snapshot if self.simulation else None
        self.due_at = inf
        if self.simulation and self._makes_snapshots:
            self.due_at = snapshot.renew_at if snapshot else -inf

    def frozen(self) -> Self:
        """One for a scratch engine, which keeps to this snapshot."""
        frozen = copy(self)
        frozen._makes_snapshots, frozen.due_at = False, inf
        frozen.jobs, frozen.machines = OpenJobs(), {}
        frozen.unreviewed, frozen._reviews_again = [], False
        return frozen

    def may_be_due_after(self, message: object, unanswered: int) -> bool:
        """Takes each message in turn. `unanswered` counts this one and those that wait with it."""
        if self.due_at == inf:
            return False
        self._may_open += getattr(message, "case_id", None) not in self.jobs
        is_step_due = isinstance(message, Event) and message.timestamp.timestamp() >= self.due_at
        return is_step_due or self._is_surge(unanswered, self._may_open)

    def _is_surge(self, ended: int = 0, opened: int = 0) -> bool:
        """Whether it is one, or would be if so many further orders had ended or opened."""
        if not (self.snapshot and self._makes_snapshots):
            return False
        return any(map(self.snapshot.is_surge, (self.growth - ended, self.growth + opened)))

    def is_due_before(self, following: object) -> bool:
        """On a large floor a snapshot is slow, so availability messages in a row share one."""
        can_wait = len(self.jobs) > MAX_REVIEWED and isinstance(following, Availability)
        return self.due_at == -inf and not can_wait

    def renew_at_once(self) -> None:
        """The snapshot itself says that it is due, so a restart does not forget that."""
        if self.snapshot and self._makes_snapshots:
            self.take(replace(self.snapshot, renew_at=-inf))

    def note(self, updates: CaseUpdates, forecasts: CaseForecasts) -> None:
        before = len(self.jobs)
        if self.simulation or self.jobs:  # The jobs of an earlier model go as their cases change.
            for case in updates.last_cases:
                self.jobs.note(case)
        if not self.simulation:
            return
        if self._makes_snapshots:
            self.growth += len(self.jobs) - before
        rows = zip(updates.steps, forecasts.previous, updates.is_message.tolist(), strict=True)
        for step, previous, is_message in rows:
            if step and is_message:
                part = previous and previous.floor
                self._tracker.note(self.machines, step, part.job if part else None)

    def renew(self, now: float, availability: Availabilities) -> bool:
        """Makes a snapshot if one is due. `now` is the time of the latest step."""
        is_surge, self._may_open = self._is_surge(), 0
        if not self.simulation or now == -inf or (now < self.due_at and not is_surge):
            return False
        state = now, self.machines, availability, self._hours
        self.take(self.jobs.snapshot(self.simulation, *state, is_surge))
        self.growth = 0
        self.review_all(now)
        return True

    def review_all(self, last_step: float) -> None:
        """Begins to look at every order's risk under the snapshot."""
        # A booking with a mistyped date must not stand as its machine's latest for long.
        self.machines = {n: m for n, m in self.machines.items() if m.done < last_step + DAY}
        # A review that is under way goes on first, or a large floor's last orders would never come.
        self._reviews_again = bool(self.unreviewed)
        self.unreviewed = self.unreviewed or list(self.jobs)

    def resume_review(self) -> None:
        """After a restart. How far a review had come is not stored, if it took several steps."""
        if self.snapshot and len(self.jobs) > MAX_REVIEWED:
            self.review_all(inf)

    def take_unreviewed(self) -> list[str]:
        taken = self.unreviewed[-MAX_REVIEWED:]
        del self.unreviewed[-MAX_REVIEWED:]
        if self._reviews_again and not self.unreviewed:
            self.review_all(inf)
        time = self.snapshot.time if self.snapshot else inf
        return sorted(case_id for case_id in taken if self.jobs.is_open_at(case_id, time))
