"""Plays a history through the floor's simulation, just as the engine would have."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from floorcast.eventlog import Event
from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.durations import DAY
from floorcast.eventlog.messages.schema import Attributes
from floorcast.eventlog.vocabulary import Trace
from floorcast.models import Model
from floorcast.models.floor.floor_model import FloorModel
from floorcast.models.floor.jobs import Job, JobMaker, JobTable
from floorcast.models.floor.machines import Machines, MachineTracker
from floorcast.models.floor.snapshot import Snapshot
from floorcast.models.predictor import Predictor
from floorcast.training.long_cases import are_long

BATCH_EVENTS = 2000
DORMANT_SECONDS = 30 * DAY
# Long cases give each simulation many times the steps, and their finishes change only slowly.
MOST_LONG_SNAPSHOTS = 100


class Played(NamedTuple):
    """A row for each event, in time order. Times are in work."""

    case: Ints
    position: Ints
    own: Floats
    """[2, events, levels]: the model's own quantiles, to the next step and to the end."""
    simulated: Floats
    usual: Floats
    """Both are [2, events]. `usual` is the same walk under the usual load, blind to the queues."""


class _Booked(NamedTuple):
    event: Event
    case: int
    position: int


def play_floor(
    model: Model, floor: FloorModel, traces: Sequence[Trace], since: float, until: float
) -> Played:
    """The forecasts after each event from `since` to `until`, with all the cases that ran then."""
    from floorcast.models.floor.simulation import FloorNow, Simulation

    stream = [
        _Booked(event, case, position)
        for case, trace in enumerate(traces)
        if trace[-1].timestamp.timestamp() >= since
        for position, event in enumerate(trace, 1)
        if event.timestamp.timestamp() <= until
    ]
    stream.sort(key=lambda each: each.event.timestamp)
    jobs, own, end_probability = _own_forecasts(model, floor, stream)
    hours, simulation, tracker = model.working_time(), Simulation(floor), MachineTracker(floor)
    times = np.array([job.arrival for job in jobs])
    first = int(times.searchsorted(since))

    open_jobs: dict[int, Job] = {}
    machines: Machines = {}
    snapshot, walked = Snapshot.of_usual_load(floor), first
    simulated = np.zeros((2, len(stream)))
    is_long = are_long(np.array([len(trace) for trace in traces]))
    spacing, next_row = is_long * (len(stream) - first) // MOST_LONG_SNAPSHOTS, first - 1
    for row, ((event, case, _), job) in enumerate(zip(stream, jobs, strict=True)):
        tracker.note(machines, event, open_jobs.pop(case, None))
        if not event.final and end_probability[row] < 0.5:
            open_jobs[case] = job
        if (row >= next_row and job.arrival >= snapshot.renew_at) or row == len(stream) - 1:
            table = JobTable.of(jobs[walked : row + 1])
            simulated[:, walked : row + 1] = snapshot.walk(
                table, table.arrival, hours
            ).next_and_last()
            awake = [j for j in open_jobs.values() if j.arrival > job.arrival - DORMANT_SECONDS]
            snapshot = simulation.snapshot(FloorNow(job.arrival, awake, machines, (), hours))
            walked, next_row = row + 1, row + spacing
    cases, positions = np.array([each[1:] for each in stream]).T
    table = JobTable.of(jobs[first:])
    usual = np.array(
        Snapshot.of_usual_load(floor).walk(table, table.arrival, hours).next_and_last()
    )
    return Played(cases[first:], positions[first:], own[:, first:], simulated[:, first:], usual)


def _own_forecasts(
    model: Model, floor: FloorModel, stream: list[_Booked]
) -> tuple[list[Job], Floats, Floats]:
    """After each event: its order's job, the model's quantiles, and the chance that it ends."""
    predictor, maker, jobs, own, ends = Predictor(model), JobMaker(floor), [], [], []
    slots = {case: predictor.open() for case in sorted({each.case for each in stream})}
    attributes: dict[int, Attributes] = {case: {} for case in slots}
    starts: dict[int, float] = {}
    dues, hours = dict.fromkeys(slots, inf), model.working_time()
    for start in range(0, len(stream), BATCH_EVENTS):
        events, cases, _ = zip(*stream[start : start + BATCH_EVENTS], strict=True)
        forecasts = predictor.predict([slots[c] for c in cases], events, list(range(len(events))))
        # The model counts an unattended step in elapsed time, so its dates are turned into work.
        times = np.array([event.timestamp.timestamp() for event in events])
        dates = times[:, None] + np.stack([forecasts.next_seconds, forecasts.remaining_seconds])
        own.append(hours.worked(dates) - hours.worked(times)[:, None])
        ends.append(forecasts.end_probability)
        for event, case, route in zip(events, cases, forecasts.routes, strict=True):
            attributes[case] |= maker.relevant(event.attributes)
            dues[case] = event.due.timestamp() if event.due else dues[case]
            facts = event.case_id, event.timestamp.timestamp(), dues[case]
            began = starts.setdefault(case, event.timestamp.timestamp())
            jobs.append(maker.job(*facts, route.activities, attributes[case], (), began))
    return jobs, np.concatenate(own, axis=1), np.concatenate(ends)
