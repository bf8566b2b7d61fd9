"""The floor at one moment, as it is or under a scenario, and its simulation."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import compress
from math import inf
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.durations import DAY, WEEK
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.jobs import Job, JobMaker, JobTable
from floorcast.models.floor.machines import MachineState
from floorcast.models.floor.snapshot import Snapshot, Walk, find_codes
from floorcast.stream.engine.case import AlertTimes, Case
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.outlook import state_of
from floorcast.stream.engine.queues import PROBABLY

if TYPE_CHECKING:
    from floorcast.models.floor.simulation import FloorNow, Runs, Simulation

DAYS_AHEAD = 14
# Urgent new orders keep passing the others in an outage's backlog, so they come for longer than
# in a forecast. Much longer would make too much of the demand that the model happened to learn.
BACKLOG = WEEK
RUNS = 30  # A difference needs more runs than a forecast does.


@dataclass(frozen=True)
class Situation:
    """It is simulated when that is first needed. Arrays have a row for each case."""

    clock: datetime
    floor: FloorState
    simulation: "Simulation"
    cases: list[Case]
    """Those that have not ended, by id."""
    jobs: list[Job]
    plain: "Situation | None" = None
    """Under a scenario, the floor as it is."""

    @cached_property
    def hours(self) -> WorkingTime:
        return self.floor.working_time()

    @cached_property
    def rows(self) -> dict[str, int]:
        return {case.id: row for row, case in enumerate(self.cases)}

    def rows_of(self, cases: list[Case]) -> Ints:
        """The row of each of these cases, found by its id, or -1."""
        return np.array([self.rows.get(case.id, -1) for case in cases], np.int64)

    @cached_property
    def times(self) -> list[AlertTimes]:
        return [case.alert_times for case in self.cases if case.alert_times]

    @cached_property
    def states(self) -> np.ndarray:
        now = self.clock.timestamp()
        return np.array([state_of(times, now) for times in self.times], str)

    @cached_property
    def is_running(self) -> Bools:
        """The orders that need the machines."""
        goes_on = np.array([times.end_probability < PROBABLY for times in self.times], bool)
        has_steps = np.array([bool(job.steps) for job in self.jobs], bool)
        return np.asarray((self.states == "open") & goes_on & has_steps)

    @cached_property
    def start(self) -> "FloorNow":
        """Runs start at the latest booking, as in the engine: later ones may be on their way."""
        from floorcast.models.floor.simulation import FloorNow

        now, last_step = self.clock.timestamp(), self.floor.clock.last_step
        time = last_step if -inf < last_step < now else now
        # The engine keeps no machine's state unless the floor is proven.
        names = (name for centre in self.simulation.floor.centres for name in centre.booked_as)
        machines = self.floor.machines or dict.fromkeys(names, MachineState(time))
        jobs = list(compress(self.jobs, self.is_running))
        return FloorNow(time, jobs, machines, self.floor.availability.values(), self.hours)

    def worked(self, moments: Floats | float) -> Floats:
        """These moments on the clock of the runs."""
        return self.hours.worked(moments) - self.hours.worked(self.start.time)

    @cached_property
    def horizon(self) -> float:
        """For how long new orders come. That delays some orders, so a scenario has the same."""
        if self.plain:
            return self.plain.horizon
        last_day = float(self.worked(self.clock.timestamp() + (DAYS_AHEAD + 1) * DAY))
        backlog = BACKLOG * self.hours.timetable.open_share
        return max(last_day, self.simulation.run(self.start, 1).horizon) + backlog

    @cached_property
    def runs(self) -> "Runs":
        return self.simulation.run(self.start, RUNS, self.horizon)

    @cached_property
    def first_steps(self) -> Ints:
        """Each order's next step among those of the runs, or -1 if it took no part."""
        jobs = self.runs.jobs
        places = find_codes(jobs.seed, np.array([job.seed for job in self.jobs], np.int64))
        return np.where(self.is_running, np.append(jobs.firsts, -1)[places], -1)

    @cached_property
    def turns(self) -> np.ndarray:
        """[runs, steps]: the turns of the orders that take part."""
        count = len(self.runs.steps)
        table = np.empty((len(self.runs.turns), count), self.runs.turns[0].dtype)
        for row, turns in zip(table, self.runs.turns, strict=True):
            own = turns[(turns["step"] >= 0) & (turns["step"] < count)]
            row[own["step"]] = own
        return table

    @cached_property
    def waits(self) -> Floats:
        """For each of those steps, the mean of the seconds that it has yet to wait."""
        came = self.turns["arrived"].clip(self.worked(self.clock.timestamp()))
        return np.asarray((self.turns["taken"] - came).clip(0).mean(0))

    def ends(self, rows: Ints, starts: Floats) -> Floats:
        """[runs, rows]: the work from `starts` to the ends of orders that have taken part."""
        lasts = np.flatnonzero(self.runs.steps["is_last"])
        ended = self.turns["ended"][:, lasts[lasts.searchsorted(self.first_steps[rows])]]
        return np.asarray((ended - self.worked(starts)).clip(0))

    @property
    def first_waits(self) -> Floats:
        """Each order's wait for its next step, or inf if it took no part."""
        return np.append(self.waits, inf).take(self.first_steps)

    @cached_property
    def snapshot(self) -> Snapshot:
        return replace(self.simulation.snapshot(self.start, self.runs), fresh_seconds=inf)

    @cached_property
    def unseen_work(self) -> float:
        """How long an order is on the floor before the log shows it, if no releases are sent.

        The orders that were released in that time are ahead of a new one, but are in no run.
        """
        floor, later = self.simulation.floor, self.clock.timestamp() + WEEK
        if not floor.new_orders or any(case.summary.order_time for case in self.cases):
            return 0
        maker = JobMaker(floor)
        jobs = [maker.job("", later, inf, o.route[:1], o.attributes) for o in floor.new_orders]
        walk = self.walk(jobs, np.full(len(jobs), later), np.zeros(len(jobs), bool))
        return float(walk.ends().mean())

    def walk(self, jobs: list[Job], starts: Floats, is_held: Bools) -> Walk:
        """An order that is on hold walks as if it were released at its start."""
        table = JobTable.of(jobs)
        table = table._replace(arrival=np.where(is_held, starts, table.arrival))
        return self.snapshot.walk(table, starts, self.hours)


def job_of(case: Case, maker: JobMaker) -> Job:
    """The case's own job or, since it has none unless the floor is proven, one from its record."""
    assert case.forecast and case.alert_times
    if case.forecast.floor:
        return case.forecast.floor.job
    history, times = case.history(), case.alert_times
    planned = history.planned_steps() or []
    for step in history.steps() if planned else ():
        if done := next((each for each in planned if each.activity == step.activity), None):
            planned.remove(done)
    route = [step.activity for step in case.forecast.prediction.suffix]
    began = min((step.timestamp.timestamp() for step in history.steps()), default=inf)
    return maker.job(case.id, times.since, times.due, route, history.attributes(), planned, began)
