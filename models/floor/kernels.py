"""The floor's compiled loops. Times are seconds of work, and 0 is the time of the snapshot.

A run starts in the past: each machine is free from its last booking, and each order waits from its
own. So it finds out by itself which orders are probably on a machine now.
"""

from collections.abc import Callable
from functools import partial
from math import erfc, exp, inf, isnan, log, sqrt
from statistics import NormalDist
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

Array = np.ndarray[Any, Any]

STEP = np.dtype(
    [
        ("queue", "i8"),  # It is -1 for a step that never queues.
        ("work", "f8"),
        ("spread", "f8"),
        ("overlap", "f8"),  # The order moves on when this share of the work is still to do.
        ("family", "i8"),
        ("rank", "f8"),  # The lowest is served first. See `by_due`.
        ("by_due", "i8"),  # If not, the step's arrival is added to its rank.
        ("seed", "i8"),
        ("arrival", "f8"),  # Of a job's first step. It is NaN for the others.
        ("is_last", "i8"),
        ("surprise", "f8"),  # The chance that a last step is followed by steps nobody expected.
        ("then", "i8"),  # Where those begin.
    ]
)
MACHINE = np.dtype(
    [
        ("seed", "i8"),
        ("free", "f8"),
        ("period", "i8"),  # Its periods before this one are over.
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
NODE = np.dtype([("key", "f8"), ("left", "i4"), ("right", "i4")])
PRIORITY_GAP = 1e10  # No difference in arrival or due date makes up for one in priority.
WORK, DOWN, REPAIR, BREAKDOWN, SURPRISE, DRAWS = range(6)

_NORMAL = np.array([NormalDist().inv_cdf((place + 0.5) / 512) for place in range(512)])


Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(loop: Loop) -> Loop:
    """Numba compiles it at its first call, which takes seconds, and keeps the result on disk."""
    jit = partial(njit, nogil=True, forceinline=True, error_model="numpy")
    try:
        return cast(Loop, jit(cache=True)(loop))
    except RuntimeError:  # Numba found no folder that it may write, so each start compiles.
        return cast(Loop, jit()(loop))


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
def end_of_work(periods: Array, time: float, work: float) -> float:
    """When a machine with these periods has done the work. It uses up their extra time."""
    for period in periods:
        if period.start > time + work:
            break
        if period.end >= time:
            work -= max(period.start - time, 0)
            gained = min(work, period.extra)
            period.extra -= gained
            time, work = period.end, work - gained
    return time + work


@compiled
def _next_open(periods: Array, time: float) -> float:
    for period in periods:
        if period.start > time:
            break
        time = max(time, period.end)
    return time


@compiled
def _open_since(periods: Array, time: float) -> float:
    """How much a machine with these periods could have worked from then until the present."""
    worked = 0.0
    for period in periods:
        worked += max(min(period.start, 0) - time, 0)
        time = max(time, period.end)
        if time >= 0:
            break
    return worked


@compiled
def _ready_at(machine: Any, step: Any, work: float, elapsed: float, now: float) -> float:
    """When a machine that could have worked for `elapsed` can begin: now, unless it is down."""
    if elapsed > 0:
        seed = step.seed + machine.seed
        down = _chance_of_being_down(work, step.spread, elapsed, machine.breakdown, machine.repair)
        if _uniform(seed, DOWN) < down:
            now = -log(_uniform(seed, REPAIR)) * (machine.repair + elapsed / 4)
    return now


@compiled
def _merge(nodes: Array, first: int, second: int) -> int:
    """Joins two skew heaps, each given as its top node or -1, and returns the new top.

    All heaps share one array, so a run allocates nothing as it goes.
    """
    top = last = -1
    while first >= 0 or second >= 0:
        if first < 0 or (second >= 0 and (nodes[second].key, second) < (nodes[first].key, first)):
            first, second = second, first
        if last < 0:
            top = first
        else:
            nodes[last].left = first
        if second < 0:
            break
        node, last = nodes[first], first
        first, node.right = node.right, node.left
    return top


@compiled
def _push(nodes: Array, top: int, node: int, key: float) -> int:
    nodes[node].key, nodes[node].left, nodes[node].right = key, -1, -1
    return _merge(nodes, top, node)


@compiled
def _pop(nodes: Array, top: int) -> int:
    """The new top once this one is gone."""
    return _merge(nodes, nodes[top].left, nodes[top].right)


@compiled
def _first_in_line(nodes: Array, waiting: Array, able: Array, number: int) -> int:
    """Which of a machine's queues has the order with the lowest rank, or -1 if all are empty."""
    best = -1
    for queue in range(len(waiting)):
        has_order = able[queue, number] and waiting[queue] >= 0
        if has_order and (best < 0 or nodes[waiting[queue]].key < nodes[waiting[best]].key):
            best = queue
    return best


@compiled
def run_floor(steps: Array, machines: Array, able: Array, periods: Array) -> Array:
    """The `TURN`s of one run until all work is done, in the order in which they are taken.

    `able` is [queues, machines], and `periods` is `Downtime`'s. The other inputs are used up.
    """
    turns, count = np.empty(len(steps) + len(machines), TURN), 0
    idle_since = np.full(len(machines) + 1, inf)
    # Each machine and each step has a node, which is on the agenda or in a queue, or neither.
    nodes, offset = np.empty(len(turns), NODE), len(machines)
    agenda, waiting = -1, np.full(len(able), -1)
    for number in range(len(machines)):
        agenda = _push(nodes, agenda, number, machines[number].free)
    for index in range(len(steps)):
        if steps[index].arrival < inf:
            agenda = _push(nodes, agenda, offset + index, steps[index].arrival)

    while agenda >= 0:
        now, index, number, room, rank = nodes[agenda].key, agenda - offset, -1, 1, inf
        agenda = _pop(nodes, agenda)
        if index < 0:
            number = offset + index
            idle_since[number] = now
        elif steps[index].queue >= 0:
            queue, rank = steps[index].queue, steps[index].rank
            rank += 0 if steps[index].by_due else steps[index].arrival
            waiting[queue] = _push(nodes, waiting[queue], offset + index, rank)
            for other in range(len(machines)):
                if able[queue, other] and idle_since[other] < idle_since[number]:
                    number = other
            if number < 0:
                continue

        if number < 0:
            work = _duration(steps[index].work, steps[index].spread, steps[index].seed, -now)
            end = now + work
        else:
            queue = _first_in_line(nodes, waiting, able, number)
            if queue < 0:
                continue
            index, rank = waiting[queue] - offset, nodes[waiting[queue]].key
            waiting[queue] = _pop(nodes, waiting[queue])
            machine, step = machines[number], steps[index]
            setup = machine.setup * (step.family != machine.family)
            while periods[number, machine.period].end < now:
                machine.period += 1
            ahead = periods[number, machine.period :]
            elapsed, free = _open_since(ahead, now), _next_open(ahead, now)
            if free == now:
                free = _ready_at(machine, step, setup + step.work, elapsed, now)
            if free > now:  # The order goes back, for any machine to take.
                agenda, room = _push(nodes, agenda, offset + index, now), 0
            else:
                work = _duration(step.work, step.spread, step.seed, elapsed - setup)
                end = end_of_work(ahead, now, setup + work)
                free, room, machine.family = end, machine.batch, step.family
                if _uniform(step.seed, BREAKDOWN) < machine.breakdown:
                    free -= log(_uniform(step.seed, REPAIR)) * machine.repair
            agenda = _push(nodes, agenda, number, free)

        while room:
            turn, count, room = turns[count], count + 1, room - 1
            turn.step, turn.machine, turn.arrived = index, number, steps[index].arrival
            turn.idle_since, turn.taken, turn.rank = idle_since[number], now, rank
            turn.started, turn.ended = end - work, end
            done = steps[index]
            if not done.is_last or _uniform(done.seed, SURPRISE) < done.surprise:
                following = done.then if done.is_last else index + 1
                leaves = max(end - work * done.overlap, min(end, 0))
                steps[following].arrival = leaves
                agenda = _push(nodes, agenda, offset + following, leaves)
            queue = _first_in_line(nodes, waiting, able, number) if room else -1
            if queue >= 0:
                index, rank = waiting[queue] - offset, nodes[waiting[queue]].key
                waiting[queue] = _pop(nodes, waiting[queue])
            elif room:  # The batch is not full, so any further order would have joined it.
                turn.rank, room = inf, 0
        idle_since[number] = inf

    for number in range(len(machines)):
        turn = turns[count + number]
        turn.step, turn.machine, turn.idle_since, turn.taken = -1, number, idle_since[number], inf
        turn.arrived = turn.started = 0
    return turns[: count + len(machines)]


@compiled
def _with_new_orders(
    present: Array, patterns: Array, count: int, gap: float, pauses: Array, run: int
) -> Array:
    """One run's steps: the present ones, and those of so many orders that are yet to come."""
    starts = np.append(np.flatnonzero(patterns["arrival"] == 0), len(patterns))
    drawn = [int(_uniform(run, 2 * order) * (len(starts) - 1)) for order in range(count)]
    size = len(present)
    for pattern in drawn:
        size += starts[pattern + 1] - starts[pattern]
    steps, size, time = np.empty(size, STEP), len(present), 0.0
    for index in range(size):
        steps[index] = present[index]
        steps[index].seed = steps[index].seed * 1024 + run
    for order, pattern in enumerate(drawn):
        time = end_of_work(pauses, time, -log(_uniform(run, 2 * order + 1)) * gap)
        for index in range(starts[pattern], starts[pattern + 1]):
            steps[size] = patterns[index]
            step, size = steps[size], size + 1
            step.arrival, step.rank = step.arrival + time, step.rank + time * step.by_due
            step.seed = (order * 256 + index - starts[pattern]) * 1024 + run
    return steps


@compiled
def run_many(
    present: Array,
    patterns: Array,
    new_orders: int,
    gap: float,
    machines: Array,
    able: Array,
    periods: Array,
    runs: int,
) -> list[Array]:
    """The turns of each run. New orders are drawn from the patterns, and come `gap` apart."""
    turns = []
    for run in range(runs):
        steps = _with_new_orders(present, patterns, new_orders, gap, periods[-1], run)
        turns.append(run_floor(steps, machines.copy(), able, periods.copy()))
    return turns


@compiled
def tabulate_waits(
    turns: Array,
    periods: Array,
    able: Array,
    by_due: Array,
    ranks: Array,
    dues: Array,
    times: Array,
    waits: Array,
) -> None:
    """Fills `waits`, [queues, ranks, dues, times], with what a further order would wait in a run.

    It starts at the first turn in which a machine is idle, or takes an order that is not before it.
    """
    following, first = np.empty(len(turns), np.int64), np.empty(able.shape[1], np.int64)
    for place in range(len(turns) - 1, -1, -1):
        number = turns[place].machine
        if number >= 0:
            following[place], first[number] = first[number], place
    waits[:], soonest = inf, np.full(waits.shape, inf)
    for queue, number in zip(*np.nonzero(able)):  # noqa: B905  # Numba's zip has no `strict`.
        earliest = first[number]
        for column, time in enumerate(times):
            while turns[earliest].taken < time:
                earliest = following[earliest]
            place, dated, taken, start = earliest, -1, inf, inf
            # Ranks only rise here, so each search goes on from where the one before it ended.
            for row, rank in enumerate(ranks):
                for level, due in enumerate(dues):
                    own = rank + (due if by_due[queue] else time)
                    while turns[place].idle_since == turns[place].taken and turns[place].rank < own:
                        place = following[place]
                    if place != dated:  # Most ranks get the same turn.
                        turn, dated = turns[place], place
                        taken, start = turn.taken, turn.started
                        if turn.idle_since < turn.taken:
                            taken = start = _next_open(periods[number], max(turn.idle_since, time))
                    if taken < soonest[queue, row, level, column]:
                        soonest[queue, row, level, column] = taken
                        # It is under zero where an extra shift shortens the work.
                        waits[queue, row, level, column] = start - time


@compiled
def _between(knots: Array, value: float) -> tuple[int, int, float]:
    """The knots on either side of the value, and how far it lies towards the second."""
    above = min(int(np.searchsorted(knots, value)), len(knots) - 1)
    below = max(above - 1, 0)
    span = knots[above] - knots[below]
    return below, above, min(max((value - knots[below]) / span, 0), 1) if span else 0.0


@compiled
def walk_jobs(
    table: Array,
    dues: Array,
    times: Array,
    jobs: Array,
    queues: Array,
    own_waits: Array,
    waits: Array,
    work: Array,
) -> None:
    """Leaves in `waits` and `work` what is left of each for these jobs' steps.

    A job is a row of: its first step, the one after its last, its row of the table, its due date,
    its arrival and the time from which to count. A step's own wait replaces the table's, unless it
    is NaN.
    """
    for job in jobs:
        row, time, now = int(job[2]), job[4], job[5]
        early, late, lateness = _between(dues, job[3])
        for index in range(int(job[0]), int(job[1])):
            start, queue = time, queues[index]
            if not isnan(own_waits[index]):
                start += own_waits[index]
            elif queue >= 0:
                before, after, share = _between(times, time)
                for level, weight in ((early, 1 - lateness), (late, lateness)):
                    line = table[queue, row, level]
                    start += weight * (line[before] * (1 - share) + line[after] * share)
                start += max(times[0] - time, 0)
            # A step that should have ended by now is given a little more, the later it is.
            time = max(start + work[index], now + max(work[index], now - start) / 4)
            waits[index] = max(start - now, 0)
            work[index], now = time - now - waits[index], time
