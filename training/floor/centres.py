"""Learns a floor from a log: its work centres, their machines, their times and their rules."""

from collections.abc import Collection, Mapping, Sequence
from heapq import heapreplace
from typing import TypeVar

import numpy as np

from floorcast.eventlog.arrays import Ints
from floorcast.eventlog.vocabulary import Trace, Vocabulary
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.floor_model import FloorModel, NewOrder, Operation, WorkCentre
from floorcast.models.floor.settings import FloorSettings
from floorcast.training.floor.bookings import Bookings, MachineTurns
from floorcast.training.floor.service import Contests, contests, learn_service
from floorcast.training.floor.work_times import MIN_STEPS, find_setup, fit_work_time

MOST_STEPS = 50_000  # The floor is learned from the latest cases, with so many steps in all.
MOST_MACHINES = 50  # More that share an activity are a crowd, at which nobody queues.
# A machine does an activity if it has done this part of an even share, in the log's last third.
MIN_MACHINE_SHARE = 0.15
# Each order that is already at a machine must hold up the next by this part of a turn.
MIN_HOLD_UP = 0.35
# Turns shorten with the number of orders to this power: 0 at a machine, and 1 at an office.
MOST_SPEED_UP = 0.4  # Taking a subcontractor for a machine is the worse mistake.
MOST_OVERLAPPING = 0.1  # Sloppy bookings make up to this share of a machine's steps overlap.
MIN_BATCHED_SHARE = 0.3
NEW_ORDERS = 300
PERIOD_SHARE = 0.25  # Snapshots lie at least this part of a usual step apart.

Setting = TypeVar("Setting")


def learn_floor(
    traces: Sequence[Trace],
    unfinished: Sequence[bool],
    released: Mapping[str, float],
    vocabulary: Vocabulary,
    hours: WorkingTime,
    settings: FloorSettings | None = None,
    since: float = -np.inf,
    queueing: Collection[str] = (),
) -> FloorModel:
    """The traces are in order of their start. `released` is as `Bookings` takes it.

    Before `since` some orders are missing, so the steps until then show nothing of the machines.
    `queueing` are activities whose queue a longer log has shown.
    """
    settings = settings or FloorSettings()
    first = -1 - int(np.cumsum([len(each) for each in traces[::-1]]).searchsorted(MOST_STEPS))
    traces, unfinished = traces[first:], unfinished[first:]
    bookings = Bookings(traces, released, vocabulary, hours)
    bookings.arrival[bookings.moment < since] = np.nan
    machines = {
        name: _machines(bookings, name, settings, name in queueing) for name in bookings.activities
    }
    operations, centres, pairs = dict[str, Operation](), [], []
    for name in (name for name, own in machines.items() if not own):
        rows = bookings.rows_of([name])
        stays = (bookings.end - bookings.arrival)[rows]
        operations[name] = Operation(work=fit_work_time(bookings, rows, stays, False).work)
    for activities in _sharing_machines(machines):
        own = {name: machines[name] for name in activities}
        centre, learned, contested = _learn_centre(bookings, own, settings)
        centres.append(centre)
        operations |= learned
        pairs.append(contested)

    for name, operation in operations.items():
        operation.overlap = _overlap(bookings, bookings.rows_of([name]))
    names = [name for name in bookings.categories if settings.priority in (None, name)]
    priority, rules = learn_service(bookings, pairs, names)
    # A floor ranks orders by one date, so the one that the settings name replaces a learned one.
    date = next((each for each in settings.served_by.values() if each != "arrival"), None)
    for centre, rule in zip(centres, rules, strict=True):
        learned_rule = rule if rule == "arrival" else date or rule
        centre.served_by = _setting_for(settings.served_by, centre.activities) or learned_rule
    floor = FloorModel(operations=operations, centres=centres, priority=priority)
    _learn_arrivals(floor, bookings, traces, ~np.array(unfinished))
    return FloorModel(**dict(floor))  # This turns NumPy's numbers into ones that a record can hold.


def _machines(
    bookings: Bookings, activity: str, settings: FloorSettings, is_queue: bool
) -> list[str]:
    """The machines at which an activity queues, if it does."""
    rows, given = bookings.rows_of([activity]), settings.machines.get(activity)
    if not len(rows):
        return []  # A first step with no start and no order before it shows no time at all.
    if isinstance(given, list):
        return given
    if given:
        return _unnamed(activity, given)
    if len(rows) < MIN_STEPS or not np.median((bookings.end - bookings.arrival)[rows]):
        return []
    recent = bookings.resource[rows[bookings.end[rows] >= np.quantile(bookings.end[rows], 2 / 3)]]
    shares = np.bincount(recent) / len(recent)
    common = np.flatnonzero(shares >= MIN_MACHINE_SHARE * np.square(shares).sum())
    names = [bookings.resources[code] for code in common]
    # Other activities hold this one up too, where they share its machines.
    shared = np.flatnonzero(np.isin(bookings.resource, common) & ~np.isnan(bookings.arrival))
    machine = bookings.resource
    if "" in names:
        names, shared, machine = (
            _unnamed(activity, _steps_at_once(bookings, rows)),
            rows,
            0 * machine,
        )
    queues = len(names) <= MOST_MACHINES and (
        is_queue
        or _holds_up(bookings, shared, machine[shared], rows)
        or _keeps_its_pace(bookings, rows, machine[rows])
    )
    return names if queues else []


def _overlap(bookings: Bookings, rows: Ints) -> float:
    spans = (bookings.end - bookings.start)[rows]
    shares = bookings.beside[rows][spans > 0] / spans[spans > 0]
    return float(shares.mean()) if len(shares) else 0


def _setting_for(table: Mapping[str, Setting], activities: list[str]) -> Setting | None:
    """What the settings say of any of a centre's activities."""
    return next((table[name] for name in activities if name in table), None)


def _unnamed(activity: str, count: int) -> list[str]:
    return [f"{activity} #{number + 1}" for number in range(count)]


def _steps_at_once(bookings: Bookings, rows: Ints) -> int:
    """How many run side by side at the busiest. Without start times, one machine stands for all."""
    timed = rows[~np.isnan(bookings.start[rows])]
    if len(timed) <= len(rows) / 2:
        return 1
    starts, ends = np.unique(np.stack([bookings.start[timed], bookings.end[timed]]), axis=1)
    running = np.arange(1, len(starts) + 1) - np.sort(ends).searchsorted(starts, "right")
    return max(int(np.quantile(running, 0.98)), 1)


def _holds_up(bookings: Bookings, rows: Ints, machine: Ints, judged: Ints) -> bool:
    """Whether the `judged` steps wait for others on their machines. At an office they do not."""
    turns = MachineTurns(bookings, rows, machine)
    counts = np.isin(turns.rows, judged)
    started, free = bookings.start[turns.rows], bookings.end[turns.rows[turns.before]]
    if not np.isnan(started[counts]).any():
        overlaps = (turns.before >= 0) & (free - started > (bookings.end[turns.rows] - started) / 4)
        if overlaps[counts].mean() < MOST_OVERLAPPING:
            return True
    # An order at a machine stays longer for each one that it finds there.
    came, left, found = bookings.came[turns.rows], bookings.moment[turns.rows], np.zeros(len(rows))
    for own in (turns.machine == each for each in np.unique(machine)):
        found[own] = np.sort(came[own]).searchsorted(came[own])
        found[own] -= left[own].searchsorted(came[own], "right")
    found, stays = found.clip(0)[counts], bookings.machine_seconds(turns.rows, came)[counts]
    if np.count_nonzero(found) < MIN_STEPS or not found.var():
        return True  # Nothing shows that it takes more than one at a time.
    hold_up = np.cov(found, np.minimum(stays, np.quantile(stays, 0.99)))[0, 1] / found.var()
    return bool(hold_up > MIN_HOLD_UP * (turns.seconds / turns.batch).mean())


def _keeps_its_pace(bookings: Bookings, rows: Ints, machine: Ints) -> bool:
    """Whether turns end no faster when more orders are there. At an office they do.

    This shows a queue in which an order is not held up by just those that it finds: where a machine
    takes batches, has other activities too, or serves by due date.
    """
    turns, present = MachineTurns(bookings, rows, machine), np.zeros(len(rows))
    for own in (turns.machine == each for each in np.unique(machine)):
        came, left = (np.sort(each[turns.rows[own]]) for each in (bookings.came, bookings.moment))
        began = turns.began[own]
        present[own] = came.searchsorted(began, "right") - left.searchsorted(began, "right")
    weights = 1 / turns.batch
    both = np.stack([present.clip(1) * weights, np.log1p(turns.seconds.clip(0))])
    is_full = both[0] > np.average(both[0], weights=weights)
    if min(is_full.sum(), (~is_full).sum()) < MIN_STEPS:
        return False
    calm, full = (np.average(both[:, each], 1, weights[each]) for each in (~is_full, is_full))
    return bool(calm[1] - full[1] < MOST_SPEED_UP * np.log(full[0] / calm[0]))


def _sharing_machines(machines: dict[str, list[str]]) -> list[list[str]]:
    """The activities that queue, in groups that have no machine in common."""
    groups: list[tuple[list[str], set[str]]] = []
    for activity, own in machines.items():
        linked = [group for group in groups if group[1] & set(own)]
        joined = [*(name for names, _ in linked for name in names), activity]
        groups = [group for group in groups if group not in linked]
        groups.append((joined, set(own).union(*(theirs for _, theirs in linked))))
    return sorted(sorted(activities) for activities, own in groups if own)


def _learn_centre(
    bookings: Bookings, machines: dict[str, list[str]], settings: FloorSettings
) -> tuple[WorkCentre, dict[str, Operation], Contests]:
    """`machines` has those of each of the centre's activities."""
    activities, rows = list(machines), bookings.rows_of(list(machines))
    names = sorted({name for own in machines.values() for name in own})
    has_resources = not set(names).isdisjoint(bookings.resources)
    on = bookings.resource[rows] if has_resources else _in_turn(bookings, rows, len(names))
    turns = MachineTurns(bookings, rows, on)
    own_turns = {name: np.isin(turns.rows, bookings.rows_of([name])) for name in activities}
    operations: dict[str, Operation] = {}

    def fit(seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much longer each turn took than its work, and which of them held a breakdown."""
        misses, is_overlong = np.zeros(len(rows)), np.zeros(len(rows), bool)
        for name, own in own_turns.items():
            work, expected, is_overlong[own] = fit_work_time(
                bookings, turns.rows[own], seconds[own], True
            )
            misses[own] = seconds[own] - expected
            wait = float(np.mean(turns.stay[own] - expected)) if own.any() else 0
            operations[name] = Operation(
                work=work, machines=machines[name], usual_wait=max(wait, 0)
            )
        return misses, is_overlong

    misses, is_overlong = fit(turns.seconds)
    attribute, setups = find_setup(bookings, turns, np.where(is_overlong, np.nan, misses))
    if attribute:
        misses, is_overlong = fit((turns.seconds - setups).clip(0))
    pairs, is_batched = contests(bookings, turns), np.mean(turns.batch > 1) > MIN_BATCHED_SHARE
    batch = _setting_for(settings.batch, activities)
    commonest = sorted(activities, key=lambda name: -own_turns[name].sum())
    centre = WorkCentre(
        name=" / ".join(commonest[:2]) + (f" and {len(commonest) - 2} more" * (len(commonest) > 2)),
        activities=activities,
        machines=names,
        has_resources=has_resources,
        runs_alone=bool(bookings.runs_alone[bookings.activity[rows]].mean() > 0.5),
        off_hours={
            bookings.resources[n]: off
            for n, off in bookings.off_hours.items()
            if bookings.resources[n] in names
        },
        batch=batch or (int(np.quantile(turns.batch, 0.97)) if is_batched else 1),
        setup_seconds=setups.max(initial=0),
        setup_attribute=attribute,
        breakdown_chance=is_overlong.mean(),
        repair_seconds=misses[is_overlong].mean() if is_overlong.any() else 0,
        long_stay=np.quantile(turns.stay, 0.95),
    )
    return centre, operations, pairs


def _in_turn(bookings: Bookings, rows: Ints, count: int) -> Ints:
    """A machine for each step, where the log names none: the one that has been free for longest."""
    began = np.where(np.isnan(bookings.start[rows]), bookings.end[rows], bookings.start[rows])
    free, machines, last = [(-np.inf, number) for number in range(count)], 0 * rows, None
    for place in np.lexsort((bookings.end[rows], began)).tolist():
        if (times := (began[place], bookings.end[rows[place]])) != last:  # If not, it is a batch.
            number, last = heapreplace(free, (times[1], free[0][1]))[1], times
        machines[place] = number
    return machines


def _learn_arrivals(
    floor: FloorModel, bookings: Bookings, traces: Sequence[Trace], finished: np.ndarray
) -> None:
    """Gives the floor its stream of new orders, and the pace of its snapshots."""
    firsts, lasts = bookings.firsts, np.append(bookings.firsts[1:], len(bookings.end)) - 1
    began = np.fmin(bookings.arrival[firsts], bookings.end[firsts])
    span, lead_times = bookings.span, bookings.end[lasts] - began
    later = bookings.while_active(began[len(began) // 2 :])
    floor.arrival_gap = max(np.ptp(later), 1) / len(later)
    floor.lead_time = float(np.median(lead_times[finished])) if finished.any() else span
    floor.usual_orders = lead_times.sum() / span
    floor.period = max(bookings.least_period, PERIOD_SHARE * lead_times.sum() / len(bookings.end))
    allowed, read = bookings.due[firsts] - began, floor.attributes
    recent = np.flatnonzero(finished)[-4 * NEW_ORDERS :]
    for case in recent[:: max(len(recent) // NEW_ORDERS, 1)].tolist():
        attributes = {n: v for n, v in bookings.attributes[case].items() if n in read}
        route = [event.activity for event in traces[case]]
        lead_time = None if np.isnan(allowed[case]) else float(allowed[case])
        floor.new_orders.append(NewOrder(route, attributes, lead_time))
