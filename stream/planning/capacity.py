"""Each work centre's queue and its coming days, and where one order will wait."""

from collections import defaultdict
from datetime import datetime, time, timedelta
from math import inf
from zoneinfo import ZoneInfo

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.durations import HOUR, as_datetime
from floorcast.models.floor.jobs import JOB_STEP, JobMaker
from floorcast.stream.planning.answers import CentreCapacity, CentreDay, QueuedOrder, StepWait
from floorcast.stream.planning.situation import DAYS_AHEAD, Situation

SLOT = HOUR / 4  # Each machine is looked at once in so long.


def centres_of(situation: Situation, zone: ZoneInfo) -> list[CentreCapacity]:
    """The bottleneck first. Unless the floor is proven, that is where orders have waited most."""
    floor, queues = situation.simulation.floor, _queues(situation)
    resources = {c.name: c.machines * c.has_resources for c in floor.centres}
    centres, now = [], situation.clock.timestamp()
    for name in resources or sorted(queues):
        queue = queues[name]
        since = situation.hours.worked([each.since.timestamp() for each in queue])
        waited = _hours((situation.hours.worked(now) - since).clip(0).sum())
        work = round(sum(each.work_hours or 0 for each in queue), 2) if resources else None
        machines = resources.get(name, [])
        centres.append(CentreCapacity(name, machines, len(queue), work, waited, None, [], queue))
    if floor.is_proven:
        for centre, wait, days in zip(
            centres, total_waits(situation), _days(situation, zone), strict=True
        ):
            centre.total_wait_hours, centre.days = _hours(wait), days
    return sorted(centres, key=lambda each: (-(each.total_wait_hours or 0), -each.waited_hours))


def total_waits(situation: Situation) -> Floats:
    """For each centre, the seconds that the open orders will wait there."""
    centre_of, waits = _centres_of_steps(situation), situation.waits
    count = len(situation.simulation.floor.centres)
    return np.bincount(centre_of + 1, waits, count + 1)[1:].astype(np.float64)


def waits_of(situation: Situation, row: int) -> list[StepWait]:
    """What an order meets at each step. One that takes no part in the runs meets nothing."""
    forecast, first = situation.cases[row].forecast, situation.first_steps[row]
    if not forecast or first < 0:
        return []
    runs, simulation, route = situation.runs, situation.simulation, forecast.prediction.suffix
    now, sums = situation.worked(situation.clock.timestamp()), np.zeros((len(route), 2))
    steps = slice(first, first + len(route))
    for turns, own_turns in zip(runs.turns, situation.turns[:, steps], strict=True):
        turns = turns[turns["step"] >= 0]
        for own in own_turns:
            if own["machine"] >= 0:
                here = np.append(runs.able[runs.steps[own["step"]]["queue"]], False)
                came = max(own["arrived"], now)
                is_ahead = (turns["taken"] < own["taken"]) & (turns["ended"] > came)
                ahead = turns[is_ahead & here[turns["machine"]] & (came < own["taken"])]
                batches = np.unique(ahead[["machine", "started", "ended"]])
                work = np.minimum(batches["ended"], own["taken"]) - batches["started"].clip(came)
                sums[own["step"] - first] += len(ahead), work.clip(0).sum()
    names = [*(centre.name for centre in simulation.floor.centres), None]
    columns = _centres_of_steps(situation)[steps], situation.waits[steps], runs.steps[steps]
    return [
        StepWait(
            step.activity, names[centre], _hours(wait), _hours(own["work"]),
            round(float(orders), 1), _hours(work),
        )
        for step, centre, wait, own, (orders, work) in zip(
            route, *columns, sums / len(runs.turns), strict=False
        )
    ]  # fmt: skip


def _queues(situation: Situation) -> dict[str, list[QueuedOrder]]:
    """By work centre or, where the model has none, by the next activity."""
    floor, now = situation.simulation.floor, situation.clock.timestamp()
    centre_of = {name: centre.name for centre in floor.centres for name in centre.activities}
    waits = situation.first_waits if floor.is_proven else np.full(len(situation.cases), inf)
    queues = defaultdict(list)
    arrivals = np.array([job.arrival for job in situation.jobs])
    for row in np.lexsort((arrivals, waits)).tolist():
        case, job = situation.cases[row], situation.jobs[row]
        if situation.is_running[row] and job.arrival <= now and case.forecast:
            activity = case.forecast.prediction.suffix[0].activity
            work = _hours(np.frombuffer(job.steps, JOB_STEP)["work"][0]) if centre_of else None
            wait = _hours(waits[row]) if waits[row] < inf else None
            order = QueuedOrder(case.id, activity, as_datetime(job.arrival), case.due, work, wait)
            queues[centre_of.get(activity, "") if centre_of else activity].append(order)
    return queues


def _centres_of_steps(situation: Situation) -> Ints:
    """For each step of the open orders, its centre's number or -1."""
    runs, centre_of = situation.runs, situation.simulation.centre_of
    return np.asarray(np.append(centre_of[runs.able.argmax(1)], -1)[runs.steps["queue"]])


def _days(situation: Situation, zone: ZoneInfo) -> list[list[CentreDay]]:
    """For each centre, today and the days after it."""
    today, now = situation.clock.astimezone(zone).date(), situation.clock.timestamp()
    dates = [today + timedelta(number) for number in range(DAYS_AHEAD + 1)]
    edges = np.array([datetime.combine(date, time(), zone).timestamp() for date in dates])
    slots = np.arange(edges[0] + SLOT / 2, edges[-1], SLOT)
    slots = slots[slots > now]
    in_day = edges.searchsorted(slots)[:, None] == np.arange(1, len(edges))
    centre_of, centres = situation.simulation.centre_of, situation.simulation.floor.centres
    in_centre = (np.arange(len(centres))[:, None] == centre_of) * SLOT
    is_manned = _is_manned(situation, slots)
    capacity = in_centre @ is_manned @ in_day
    load = in_centre @ (is_manned * _chance_of_work(situation, slots)) @ in_day
    busy = (load / np.maximum(capacity, 1)).round(3)
    tables = (
        busy,
        *((each / HOUR).round(2) for each in (_day_waits(situation, edges), load, capacity)),
    )
    return [
        [CentreDay(date, *figures) for date, figures in zip(dates, days, strict=False)]
        for days in np.stack(tables, axis=-1).tolist()
    ]


def _is_manned(situation: Situation, slots: Floats) -> Bools:
    """[machines, slots]: whether it has a shift, and is not out of work."""
    simulation, moments = situation.simulation, situation.worked(slots)
    is_manned = np.tile(situation.worked(slots + 1) > moments, (len(simulation.machines), 1))
    for own, periods in zip(is_manned, situation.runs.periods, strict=False):
        for start, end, _ in periods.tolist():
            own[slice(*moments.searchsorted([start, end]))] = False
    # The runs' clock stands still while the plant is closed, so those hours need the messages.
    messages = situation.floor.availability.values()
    for each in sorted(messages, key=lambda each: not each.available):  # An outage wins.
        if each.resource and each.start and each.end and not each.withdrawn:
            during = slice(*slots.searchsorted([each.start.timestamp(), each.end.timestamp()]))
            is_manned[simulation.machines_named(each.resource), during] = each.available
    return is_manned


def _chance_of_work(situation: Situation, slots: Floats) -> Floats:
    """[machines, slots]: the share of the runs in which it has an order."""
    moments, runs = situation.worked(slots), situation.runs.turns
    count = np.zeros((len(situation.simulation.machines), len(slots)))
    for turns in runs:
        turns = turns[(turns["step"] >= 0) & (turns["machine"] >= 0)]
        changes = np.zeros((len(count), len(slots) + 1))
        for name, change in (("taken", 1), ("ended", -1)):
            np.add.at(
                changes, (turns["machine"], moments.searchsorted(turns[name], "right")), change
            )
        count += changes.cumsum(1)[:, :-1] > 0
    return count / len(runs)


def _day_waits(situation: Situation, edges: Floats) -> Floats:
    """[centres, days]: the wait of a usual order that comes halfway through each day's work."""
    floor, hours, now = situation.simulation.floor, situation.hours, situation.clock.timestamp()
    starts, no_step = edges[:-1].clip(now), np.full(len(edges) - 1, np.nan)
    arrivals = hours.date_after(starts, hours.work_between(starts, edges[1:], no_step) / 2, no_step)
    maker, waits = JobMaker(floor), []
    for centre in floor.centres:
        jobs = [maker.job("", at, inf, [name], {}) for name in centre.activities for at in arrivals]
        moments = np.tile(arrivals, len(centre.activities))
        walk = situation.walk(jobs, moments, np.zeros(len(jobs), bool))
        waits.append(walk.waits.reshape(-1, len(arrivals)).mean(0))
    return np.array(waits)


def _hours(seconds: float) -> float:
    return round(float(seconds) / HOUR, 2)
