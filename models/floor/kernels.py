"""The floor's compiled loops. Times are seconds of work, and 0 is the time of the snapshot.

A run starts in the past: each machine is free from its last booking, and each order waits from its
own. So it finds out by itself which orders are probably on a machine now.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from math import erfc, exp, inf, log, sqrt
from statistics import NormalDist
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

Array = np.ndarray[Any, Any]
Heap = list[tuple[float, int]]

STEP = np.dtype(
    [
        ("queue", "i8"),  # It is -1 for a step that never queues.
        ("work", "f8"),
        ("spread", "f8"),
        ("family", "i8"),
        ("rank", "f8"),  # The lowest is served first. See `by_due`.
        ("by_due", "i8"),  # If not, the step's arrival is added to its rank.
        ("seed", "i8"),
        ("arrival", "f8"),  # Of a job's first step. It is NaN for the others.
        ("is_last", "i8"),
    ]
)
MACHINE = np.dtype(
    [
        ("seed", "i8"),
        ("free", "f8"),
        ("family", "i8"),
        ("batch", "i8"),
        ("setup", "f8"),
        ("breakdown", "f8"),
        ("repair", "f8"),
    ]
)
PERIOD = np.dtype([("start", "f8"), ("end", "f8"), ("extra", "f8")])
"""A machine is out of work from start to end or, with `extra`, gains so much work at `start`."""
TURN = np.dtype(
    [
        ("step", "i8"),  # It is -1 for a machine's last turn, in which nothing more comes.
        ("machine", "i8"),  # It is -1 for a step that never queues.
        ("arrived", "f8"),
        ("idle_since", "f8"),
        ("taken", "f8"),
        ("started", "f8"),  # This is later than `taken` by a setup, and by a pause in the work.
        ("ended", "f8"),
        ("rank", "f8"),  # An order with no higher one would have had this turn.
    ]
)
PRIORITY_GAP = 1e10  # No difference in arrival or due date makes up for one in priority.
WORK, DOWN, REPAIR, BREAKDOWN, DRAWS = range(5)

_NORMAL = np.array([NormalDist().inv_cdf((place + 0.5) / 512) for place in range(512)])


Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(loop: Loop) -> Loop:
    """Numba compiles it at its first call, which takes seconds, and keeps the result on disk."""
    return cast(Loop, njit(cache=True, nogil=True)(loop))


@compiled
def _uniform(seed: int, draw: int) -> float:
    """A number that depends on nothing else, so a scenario changes no other order's luck."""
    bits = np.uint64(seed) + np.uint64(draw + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float(bits >> np.uint64(12)) + 0.5) / 2**52


@compiled
def _duration(work: float, spread: float, seed: int, elapsed: float) -> float:
    """A step's time, given that it has not ended after `elapsed`."""
    for attempt in range(16):
        luck = _NORMAL[int(_uniform(seed, WORK + DRAWS * attempt) * len(_NORMAL))]
        duration = work * exp(spread * (luck - spread / 2))
        if duration >= elapsed:
            return duration
    return elapsed * (1 + _uniform(seed, WORK) / 2)


@compiled
def _chance_of_being_down(
    work: float, spread: float, elapsed: float, breakdown: float, repair: float
) -> float:
    """For a machine that has booked nothing in the `elapsed` time since it could have begun."""
    spread = max(spread, 0.1)
    is_slow = erfc((log(elapsed / max(work, 1)) / spread + spread / 2) / sqrt(2)) / 2
    is_down = breakdown / (1 + max(elapsed - work, 0) / repair) ** 2
    return is_down / (is_down + (1 - breakdown) * is_slow)


@compiled
def _end_of_work(periods: Array, time: float, work: float) -> float:
    """When a machine with these periods has done the work. It uses up their extra time."""
    for period in periods:
        if period.end >= time and period.start <= time + work:
            work -= max(period.start - time, 0)
            gained = min(work, period.extra)
            period.extra -= gained
            time, work = period.end, work - gained
    return time + work


@compiled
def _ready_at(machine: Any, periods: Array, step: Any, setup: float, now: float) -> float:
    """When a machine can begin the step: now, unless it is out of work or probably down."""
    ready = now
    for period in periods:
        if period.start <= ready < period.end:
            ready = period.end
    if ready == now < 0:
        work, seed = step.work + setup, step.seed + machine.seed
        down = _chance_of_being_down(work, step.spread, -now, machine.breakdown, machine.repair)
        if _uniform(seed, DOWN) < down:
            ready = -log(_uniform(seed, REPAIR)) * (machine.repair - now / 4)
    return ready


@compiled
def _first_in_line(waiting: list[Heap], queues: Array) -> int:
    """Which of these queues has the order with the lowest rank, or -1 if all are empty."""
    best = -1
    for queue in queues:
        if len(waiting[queue]) and (best < 0 or waiting[queue][0] < waiting[best][0]):
            best = queue
    return best


@compiled
def run_floor(steps: Array, machines: Array, able: Array, periods: Array, turns: Array) -> None:
    """One run, until all work is done. It fills `turns` in the order in which they are taken.

    `able` is [queues, machines], and `periods` is [machines, any]. The other inputs are used up.
    """
    machines_of = [np.flatnonzero(row) for row in able]
    queues_of = [np.flatnonzero(column) for column in able.T]
    waiting = [[(0.0, 0)][:0] for _ in able]  # The entry only tells Numba the type.
    idle_since, count = np.full(len(machines) + 1, inf), 0
    # An entry is a step that arrives or, as a negative number, a machine that becomes free.
    agenda = [(inf, 0)]
    for number, machine in enumerate(machines):
        heappush(agenda, (machine.free, -1 - number))
    for index, step in enumerate(steps):
        if step.arrival < inf:
            heappush(agenda, (step.arrival, index))

    while agenda[0][0] < inf:
        now, index = heappop(agenda)
        number, room, rank = -1, 1, inf
        if index < 0:
            number = -1 - index
            idle_since[number] = now
        elif steps[index].queue >= 0:
            step = steps[index]
            heappush(waiting[step.queue], (step.rank + step.arrival * (not step.by_due), index))
            for other in machines_of[step.queue]:
                if idle_since[other] < idle_since[number]:
                    number = other
            if number < 0:
                continue

        if number < 0:
            work = _duration(steps[index].work, steps[index].spread, steps[index].seed, -now)
            end = now + work
        else:
            queue = _first_in_line(waiting, queues_of[number])
            if queue < 0:
                continue
            rank, index = heappop(waiting[queue])
            machine, step = machines[number], steps[index]
            setup = machine.setup * (step.family != machine.family)
            free = _ready_at(machine, periods[number], step, setup, now)
            if free > now:
                heappush(agenda, (now, index))  # The order goes back, for any machine to take.
                room = 0
            else:
                work = _duration(step.work, step.spread, step.seed, -now - setup)
                end = _end_of_work(periods[number], now, setup + work)
                free = end
                room, machine.family = machine.batch, step.family
                if _uniform(step.seed, BREAKDOWN) < machine.breakdown:
                    free -= log(_uniform(step.seed, REPAIR)) * machine.repair
            heappush(agenda, (free, -1 - number))

        while room:
            turn, count, room = turns[count], count + 1, room - 1
            turn.step, turn.machine, turn.arrived = index, number, steps[index].arrival
            turn.idle_since, turn.taken, turn.rank = idle_since[number], now, rank
            turn.started, turn.ended = end - work, end
            if not steps[index].is_last:
                steps[index + 1].arrival = end
                heappush(agenda, (end, index + 1))
            queue = _first_in_line(waiting, queues_of[number]) if room else -1
            if queue >= 0:
                rank, index = heappop(waiting[queue])
            elif room:  # The batch is not full, so any further order would have joined it.
                turn.rank, room = inf, 0
        idle_since[number] = inf

    for number in range(len(machines)):
        turn = turns[count + number]
        turn.step, turn.machine, turn.idle_since, turn.taken = -1, number, idle_since[number], inf


@compiled
def tabulate_waits(
    turns: Array, able: Array, by_due: Array, ranks: Array, dues: Array, times: Array, waits: Array
) -> None:
    """Fills `waits`, [queues, ranks, dues, times], with what a further order would wait in a run.

    It starts at the first turn in which a machine is idle, or takes an order that is not before it.
    """
    following, first = np.empty(len(turns), np.int64), np.empty(able.shape[1], np.int64)
    for place in range(len(turns) - 1, -1, -1):
        number = turns[place].machine
        if number >= 0:
            following[place], first[number] = first[number], place
    waits[:] = inf
    for queue, number in zip(*np.nonzero(able)):  # noqa: B905  # Numba's zip has no `strict`.
        earliest = first[number]
        for column, time in enumerate(times):
            while turns[earliest].taken < time:
                earliest = following[earliest]
            place = earliest
            # Ranks only rise here, so each search goes on from where the one before it ended.
            for row, rank in enumerate(ranks):
                for level, due in enumerate(dues):
                    own = rank + (due if by_due[queue] else time)
                    while turns[place].idle_since == turns[place].taken and turns[place].rank < own:
                        place = following[place]
                    turn = turns[place]
                    start = turn.idle_since if turn.idle_since < turn.taken else turn.started
                    wait = min(waits[queue, row, level, column], max(start - time, 0))
                    waits[queue, row, level, column] = wait


@compiled
def _between(knots: Array, value: float) -> tuple[int, int, float]:
    """The knots on either side of the value, and how far it lies towards the second."""
    above = min(int(np.searchsorted(knots, value)), len(knots) - 1)
    below = max(above - 1, 0)
    span = knots[above] - knots[below]
    return below, above, min(max((value - knots[below]) / span, 0), 1) if span else 0.0


@compiled
def walk_jobs(
    table: Array, dues: Array, times: Array, jobs: Array, queues: Array, waits: Array, work: Array
) -> None:
    """Leaves in `waits` and `work` what is left of each for these jobs' steps.

    A job is a row of: its first step, the one after its last, its row of the table, its due date,
    its arrival and the time from which to count.
    """
    for job in jobs:
        row, time, now = int(job[2]), job[4], job[5]
        early, late, lateness = _between(dues, job[3])
        for index in range(int(job[0]), int(job[1])):
            start, queue = time, queues[index]
            if queue >= 0:
                before, after, share = _between(times, time)
                for level, weight in ((early, 1 - lateness), (late, lateness)):
                    line = table[queue, row, level]
                    start += weight * (line[before] * (1 - share) + line[after] * share)
                start += max(times[0] - time, 0)
            # A step that should have ended by now is given a little more, the later it is.
            time = max(start + work[index], now + max(work[index], now - start) / 4)
            waits[index] = max(start - now, 0)
            work[index], now = time - now - waits[index], time
