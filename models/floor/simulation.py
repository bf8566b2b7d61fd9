"""Simulates the floor from its present state, and makes a snapshot of the result."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from math import hypot, inf, nan
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

import numpy as np
from msgspec.structs import replace

from floorcast.eventlog import Availability
from floorcast.eventlog.arrays import Bools, Floats
from floorcast.eventlog.durations import HOUR, WEEK
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor import kernels
from floorcast.models.floor.downtime import Downtime
from floorcast.models.floor.floor_model import FloorModel
from floorcast.models.floor.jobs import Job, JobMaker, JobTable, name_code
from floorcast.models.floor.machines import WITNESSES, MachineState
from floorcast.models.floor.snapshot import OWN_WAIT, CentreLoad, Snapshot, find_codes, trimmed_mean

RUNS = 15
MOST_STEPS = 300_000  # In all runs together. A large floor has fewer runs, and needs fewer.
MOST_JOBS = 10_000  # Of more, an even sample is simulated, with work to make up for the rest.
MOST_WAITS, MOST_OWN_WAITS = 30_000, 4000  # These keep a snapshot within 170 kB.
# An order keeps its own waits if the table misses by these shares of the usual and its own time.
MISS_OF_USUAL, MISS_OF_OWN = 0.5, 0.2
MIN_BURST = 8  # So many orders that join a queue at about one time make its wait jump.
DUE_LEVELS = 12
TIME_RATIO, MOST_TIMES = 1.3, 30  # Each time in the table lies so much further off than the last.
MOST_EDGES = 12
MOST_NEW_ORDERS = 4000
FRESH_PERIODS = 16
LEAST_BREAKDOWN_CHANCE = 0.002  # A machine that has never failed may still have stopped.
PLANNED_SPREAD = 0.2  # Of a step that the log has never shown.


class FloorNow(NamedTuple):
    """All that a simulation starts from."""

    time: float
    jobs: Sequence[Job]
    """The orders that are neither held, dormant nor probably done."""
    machines: Mapping[str, MachineState]
    availability: Collection[Availability]
    hours: WorkingTime


class Runs(NamedTuple):
    """What happened in the runs. Times are seconds of work from the present."""

    turns: list[np.ndarray]
    """Each run's `kernels.TURN`s. A step past the end of `steps` is one of a new order."""
    steps: np.ndarray
    """The present orders' steps, as `kernels.STEP`s."""
    jobs: JobTable
    """The present orders that took part."""
    able: Bools
    """[queues, machines]. Machines are numbered as in `Simulation.machines`."""
    queue_of: dict[int, int]
    """By the `name_code` of an activity or of a planned machine."""
    horizon: float
    """New orders came until then."""
    periods: np.ndarray
    """As `Downtime.table` gives them."""
    booked: JobTable
    """The same as `jobs`, with their times in epoch seconds."""

    def waits(self) -> Floats:
        """[runs, steps]: how much longer than its work each of the present orders' steps took."""
        count = len(self.steps)
        table = np.empty((len(self.turns), count + 1))  # The last column takes all other turns.
        for row, turns in zip(table, self.turns, strict=True):
            row[np.minimum(turns["step"], count)] = turns["started"] - turns["arrived"]
        return table[:, :count]


class Simulation:
    """The same floor in the same state always gives the same result."""

    def __init__(self, floor: FloorModel) -> None:
        self.floor = floor
        self.machines = [name for centre in floor.centres for name in centre.machines]
        self.centre_of = np.array([n for n, c in enumerate(floor.centres) for _ in c.machines], int)
        """For each machine."""
        centres = self._centres = [floor.centres[number] for number in self.centre_of]
        self._by_due = np.array([centre.served_by != "arrival" for centre in centres], bool)
        self._machine_of = {name_code(name): number for number, name in enumerate(self.machines)}
        operations = sorted((name_code(name), each) for name, each in floor.operations.items())
        self._codes = np.array([code for code, _ in operations], np.int64)
        self._spreads = np.array([*(each.work.spread for _, each in operations), PLANNED_SPREAD])
        self._overlaps = np.array([*(each.overlap for _, each in operations), 0])
        self._groups = {
            code: tuple(sorted(self._machine_of[name_code(name)] for name in each.machines))
            for code, each in operations
            if each.machines
        }
        stays = {name_code(a): centre.long_stay for centre in centres for a in centre.activities}
        self._long_stays = np.array([*(stays.get(code, inf) for code, _ in operations), inf])
        maker = JobMaker(floor)
        usual = [
            maker.job("", 0, floor.lead_time if allowed is None else allowed, route, attributes)
            for route, attributes, allowed in floor.new_orders
        ]
        self._patterns = self._steps(JobTable.of(usual), *self._queues(set()))
        self._surprises = {
            name_code(name): (chance, [maker.job("", 0, 0, route, {}).steps for route in routes])
            for name, (chance, routes) in floor.surprises.items()
        }

    def snapshot(self, now: FloorNow, runs: Runs | None = None) -> Snapshot:
        runs, floor = runs or self.run(now), self.floor
        able, by_due = runs.able, (runs.able & self._by_due).any(1)
        known = floor.priority.ranks.values() if floor.priority else [0]
        priorities = sorted({*known, *runs.jobs.priority.tolist()})
        ranks, times = np.array(priorities) * kernels.PRIORITY_GAP, self._times(runs)
        bursts = _ends_of_bursts(runs, times)
        times = np.union1d(times, bursts)
        levels = min(DUE_LEVELS, MOST_WAITS // (len(able) * len(ranks) * len(times) + 1))
        dues = self._due_levels(runs, levels) if by_due.any() else np.zeros(1)
        waits = np.empty((len(runs.turns), len(able), len(ranks), len(dues), len(times)))
        # An order goes before those with just its arrival or due date, but not before a burst.
        behind = dues + 1e-3 * bool(len(bursts)), times + 1e-3 * np.isin(times, bursts)
        for turns, table in zip(runs.turns, waits, strict=True):
            kernels.tabulate_waits(turns, runs.periods, able, by_due, ranks, *behind, table)
        packed = trimmed_mean(waits).astype(np.float32).tobytes()
        period, moment = floor.period_with(len(now.jobs)), np.array([now.time])
        to_boundary = period - now.hours.worked(moment) % period
        snapshot = Snapshot.of_usual_load(
            floor,
            runs.queue_of,
            time=now.time,
            renew_at=float(now.hours.date_after(moment, to_boundary, np.nan * moment)[0]),
            fresh_seconds=FRESH_PERIODS * period,
            priorities=priorities,
            dues=dues.tolist(),
            times=times.tolist(),
            waits=packed,
            centres=self._loads(runs, now.hours),
        )
        own = self._own_waits(snapshot, runs, now.hours).tobytes()
        return replace(snapshot, id=crc32(repr(now.time).encode() + packed + own), own_waits=own)

    def _own_waits(self, snapshot: Snapshot, runs: Runs, hours: WorkingTime) -> np.ndarray:
        """The `OWN_WAIT`s of the orders that the table misses most.

        It cannot tell apart the orders of a burst, and has a very large order wait behind itself.
        """
        jobs, waits = runs.booked, trimmed_mean(runs.waits())
        walk = snapshot.walk(jobs, jobs.arrival, hours)
        job_of = np.arange(len(jobs.seed)).repeat(jobs.lengths)
        own, walked, work = (np.bincount(job_of, each) for each in (waits, walk.waits, walk.work))
        usual = self.floor.lead_time
        allowed = np.maximum(MISS_OF_USUAL * usual, MISS_OF_OWN * (own + work))
        # The table may not show what an outage or an extra shift does in the middle of a long step.
        allowed[job_of[(runs.steps["queue"] >= 0) & (jobs.steps["work"] > usual)]] = HOUR
        excess = (abs(own - walked) - allowed)[job_of]
        kept = np.argsort(-excess, kind="stable")[: min((excess > 0).sum(), MOST_OWN_WAITS)]
        table = np.empty(len(kept), OWN_WAIT)
        table["key"], table["wait"] = jobs.step_keys()[kept], waits[kept]
        return np.sort(table)

    def warm_up(self, hours: WorkingTime) -> None:
        """Has Numba load its loops now, or compile them, so that no event waits for that."""
        no_job = JobTable.of([Job(0, 0, 0, 0, b"")])
        self.snapshot(FloorNow(0, [], {}, (), hours)).walk(no_job, no_job.arrival, hours)

    def run(self, now: FloorNow, count: int = RUNS, fixed_horizon: float = 0) -> Runs:
        """Runs the floor on so many times, or fewer if it is very full."""
        origin = float(now.hours.worked(now.time))
        booked, weight = self._taking_part(now)
        # The next order may be planned for a machine that is down, so that has a queue too.
        named = {name_code(each.resource) for each in now.availability}
        queue_of, able = self._queues(named.union(booked.steps["machine"].tolist()))
        arrival, due = now.hours.worked(np.stack([booked.arrival, booked.due])) - origin
        due = np.where(due < inf, due, arrival + self.floor.lead_time)
        jobs = booked._replace(arrival=arrival, due=due)
        present = self._steps(jobs, queue_of, able)
        steps = self._with_surprises(present, jobs, queue_of, able)
        steps["work"] *= np.where(steps["queue"] < 0, 1, weight)
        present = steps[: len(present)]
        machines, horizon = self._machine_table(now, origin), self._horizon(present, able)
        periods, horizon = self._downtime(now, horizon, fixed_horizon)
        patterns, gap = self._patterns, self.floor.arrival_gap
        new_count = min(int(horizon / gap), MOST_NEW_ORDERS) if len(patterns) else 0
        size = len(present) + new_count * len(patterns) / max(patterns["is_last"].sum(), 1)
        count = int(np.clip(count * MOST_STEPS / RUNS / (size + 1), min(count, 3), count))
        all_turns = kernels.run_many(
            steps, patterns, new_count, gap, machines, able, periods, count
        )
        return Runs(all_turns, present, jobs, able, queue_of, horizon, periods, booked)

    def _taking_part(self, now: FloorNow) -> tuple[JobTable, int]:
        """The jobs to simulate, and how many each stands for.

        One that many later orders have passed is set aside or finished, though nobody has said so.
        """
        weight = len(now.jobs) // MOST_JOBS + 1
        sample = [job for job in now.jobs if job.steps and job.seed % weight == 0]
        sample.sort(key=attrgetter("seed", "arrival"))
        jobs, served_until = JobTable.of(sample), np.full(len(self._codes) + 1, -inf)
        for centre in self.floor.centres:
            states = map(now.machines.get, centre.booked_as)
            arrivals = [min(s.arrivals) for s in states if s and len(s.arrivals) == WITNESSES]
            if arrivals and centre.served_by == "arrival":
                places = self._codes.searchsorted([*map(name_code, centre.activities)])
                served_until[places] = max(arrivals)
        next_steps = find_codes(self._codes, jobs.steps["activity"][jobs.firsts])
        own, served = now.hours.worked(np.stack([jobs.arrival, served_until[next_steps]]))
        is_passed = served - own > self._long_stays[next_steps]
        return JobTable.of(list(compress(sample, ~is_passed))) if is_passed.any() else jobs, weight

    def _queues(self, planned: set[int]) -> tuple[dict[int, int], Bools]:
        """A queue for each group of machines that an activity or a plan asks for."""
        named = sorted(planned & self._machine_of.keys() - self._groups.keys())
        groups = self._groups | {code: (self._machine_of[code],) for code in named}
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups.values()))}
        able = np.zeros((len(numbers), len(self.machines)), bool)
        for group, number in numbers.items():
            able[number, group] = True
        return {code: numbers[group] for code, group in groups.items()}, able

    def _steps(self, jobs: JobTable, queue_of: dict[int, int], able: Bools) -> np.ndarray:
        """The jobs' steps as the kernel takes them. The jobs' times must be in work."""
        codes, lengths, firsts = np.array(sorted(queue_of), np.int64), jobs.lengths, jobs.firsts
        queues = np.array([*(queue_of[code] for code in codes.tolist()), -1])
        planned, known = (find_codes(codes, jobs.steps[name]) for name in ("machine", "activity"))
        steps = np.zeros(len(jobs.steps), kernels.STEP)
        steps["queue"] = queues[np.where(planned < 0, known, planned)]
        steps["work"], steps["family"] = jobs.steps["work"], jobs.steps["family"]
        operations = find_codes(self._codes, jobs.steps["activity"])
        steps["spread"], steps["overlap"] = self._spreads[operations], self._overlaps[operations]
        steps["by_due"] = np.append((able & self._by_due).any(1), False)[steps["queue"]]
        steps["rank"] = (jobs.priority * kernels.PRIORITY_GAP).repeat(lengths)
        steps["rank"] += jobs.due.repeat(lengths) * steps["by_due"]
        # Counted from its route's end, a step keeps its luck while the order moves on.
        to_go = jobs.steps_after
        steps["seed"], steps["is_last"] = jobs.seed.repeat(lengths) * 256 + to_go, to_go == 0
        steps["arrival"] = np.nan
        steps["arrival"][firsts] = jobs.arrival
        return steps

    def _with_surprises(
        self, steps: np.ndarray, jobs: JobTable, queue_of: dict[int, int], able: Bools
    ) -> np.ndarray:
        """The jobs' steps, and then those that they may take besides.

        These come after a job's last step, so they load the machines and leave its own dates alone.
        """
        nothing = 0.0, [b""]
        next_steps = jobs.steps["activity"][jobs.firsts].tolist()
        known = [self._surprises.get(code, nothing) for code in next_steps]
        columns = known, jobs.seed.tolist(), jobs.due.tolist(), jobs.priority.tolist()
        further = JobTable.of(
            [
                Job(seed + (1 << 32), nan, due, priority, routes[seed % len(routes)])
                for (chance, routes), seed, due, priority in zip(*columns, strict=True)
                if chance
            ]
        )
        chances = np.array([chance for chance, _ in known])
        lasts = np.flatnonzero(steps["is_last"])[chances > 0]
        steps["surprise"][lasts] = chances[chances > 0]
        steps["then"][lasts] = len(steps) + further.firsts
        return np.concatenate([steps, self._steps(further, queue_of, able)])

    def _machine_table(self, now: FloorNow, origin: float) -> np.ndarray:
        rows, done = [], []
        for number, (name, centre) in enumerate(zip(self.machines, self._centres, strict=True)):
            state = now.machines.get(name if centre.has_resources else centre.activities[0])
            breakdown = max(centre.breakdown_chance, LEAST_BREAKDOWN_CHANCE)
            repair = max(centre.repair_seconds or centre.long_stay, 1)
            family = state.family if state else 0
            seed = number << 50
            rows.append((seed, 0, 0, family, centre.batch, centre.setup_seconds, breakdown, repair))
            done.append(state.done if state else -inf)
        machines = np.array(rows, kernels.MACHINE)
        machines["free"] = (now.hours.worked(done) - origin).clip(-1e9, self.floor.period)
        return machines

    def machines_named(self, name: str) -> list[int]:
        """The machine of this name, or else the machines of the work centre."""
        if name_code(name) in self._machine_of:
            return [self._machine_of[name_code(name)]]
        return [number for number, centre in enumerate(self._centres) if centre.name == name]

    def _downtime(self, now: FloorNow, horizon: float, fixed: float) -> tuple[np.ndarray, float]:
        """The machines' periods, and the horizon that they call for."""
        downtime = Downtime(len(self.machines), now.time, now.hours)
        declared = defaultdict(list)
        for each in now.availability:
            for machine in self.machines_named(each.resource) if each.resource else ():
                declared[machine].append(each)
        for machine, messages in declared.items():
            downtime.declare(machine, messages)
        horizon = fixed or downtime.outages_end(horizon)
        downtime.add_idle_hours(
            self.floor.centres, now.machines.values(), self.floor.period, horizon
        )
        periods = downtime.table()
        return periods, kernels.end_of_work(periods[-1], 0.0, horizon)

    def _horizon(self, steps: np.ndarray, able: Bools) -> float:
        """About how long the present orders will be on the floor."""
        work = np.bincount(steps["queue"] + 1, steps["work"], len(able) + 1)[1:]
        capacity = able @ np.array([centre.batch for centre in self._centres])
        return max(hypot(self.floor.lead_time, (work / capacity).max(initial=0)), self.floor.period)

    def _times(self, runs: Runs) -> Floats:
        """The arrivals that the table has a column for. They lie closest around the present."""
        longest = -runs.jobs.arrival.min(initial=0), runs.horizon
        unit = max(self.floor.period / 2, max(longest) / TIME_RATIO**MOST_TIMES)
        ladder = unit * (TIME_RATIO ** np.arange(MOST_TIMES + 2) - 1)
        past, future = (ladder[: ladder.searchsorted(each) + 1] for each in longest)
        # A wait jumps where machines stop, so the first of those times have columns too.
        edges = np.unique([runs.periods["start"], runs.periods["end"]])
        edges = edges[(edges > 0) & (edges < future[-1])][:MOST_EDGES]
        return np.unique(np.concatenate([-past, future, edges]))

    def _due_levels(self, runs: Runs, count: int) -> Floats:
        """The due dates that the table has a row for. Most lie among the present orders'."""
        dues, last = runs.jobs.due, runs.horizon + 2 * self.floor.lead_time
        known = np.quantile(np.append(dues, 0), np.linspace(0, 1, max(count - 1, 1)))
        return np.append(known, max(last, known[-1] + 1))

    def _loads(self, runs: Runs, hours: WorkingTime) -> list[CentreLoad]:
        if not self.machines:
            return []
        count, week = len(self.floor.centres), min(WEEK * hours.timetable.open_share, runs.horizon)
        next_steps = runs.steps[runs.jobs.firsts]
        here = np.append(self.centre_of[runs.able.argmax(1)], count)[next_steps["queue"]]
        waiting, work = (np.bincount(here, each, count + 1) for each in (None, next_steps["work"]))
        turns = runs.turns[0][runs.turns[0]["machine"] >= 0]
        idle = turns["taken"].clip(0, week) - turns["idle_since"].clip(0, week)
        idle = np.bincount(self.centre_of[turns["machine"]], idle, count)
        busy = 1 - idle / week / np.bincount(self.centre_of, minlength=count)
        names = [centre.name for centre in self.floor.centres]
        return list(map(CentreLoad, names, waiting.tolist(), (work / HOUR).tolist(), busy.tolist()))


def _ends_of_bursts(runs: Runs, times: Floats) -> Floats:
    """The last arrival of each burst that comes between two of these times, from the present on."""
    steps = runs.steps[runs.jobs.firsts]
    steps = steps[(steps["arrival"] >= 0) & (steps["queue"] >= 0)]
    steps = steps[np.argsort(-steps["arrival"])]
    groups = times.searchsorted(steps["arrival"], "right") * len(runs.able) + steps["queue"]
    _, lasts, counts = np.unique(groups, return_index=True, return_counts=True)
    return np.asarray(steps["arrival"][lasts[counts >= MIN_BURST]][:MOST_EDGES])
