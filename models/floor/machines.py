"""What each machine has last booked. With the open orders, that is the state of the floor."""

from math import inf

import numpy as np
from msgspec import Struct

from floorcast.eventlog import Event
from floorcast.models.floor.floor_model import FloorModel
from floorcast.models.floor.jobs import JOB_STEP, Job

WITNESSES = 3
"""An order is passed over once so many later ones in a row were served. One may be rushed."""


class MachineState(Struct, array_like=True, gc=False):
    """Times are epoch seconds."""

    done: float = -inf
    family: int = 0
    """What it is set up for."""
    arrivals: tuple[float, ...] = ()
    """When each of its last few orders began to wait for it."""


Machines = dict[str, MachineState]
"""By name. Where the log names no machines, an activity stands for all of its own."""


class MachineTracker:
    def __init__(self, floor: FloorModel) -> None:
        self._names = {name for centre in floor.centres for name in centre.booked_as}

    def note(self, machines: Machines, step: Event, job: Job | None) -> None:
        """Takes a booking into `machines`. `job` is the order as it was until then."""
        name = step.resource if step.resource in self._names else step.activity
        last, time = machines.get(name) or MachineState(), step.timestamp.timestamp()
        if name not in self._names or time < last.done:
            return
        if job and job.steps:
            family = int(np.frombuffer(job.steps, JOB_STEP, 1)["family"][0])
            machines[name] = MachineState(time, family, (*last.arrivals, job.arrival)[-WITNESSES:])
        else:
            machines[name] = MachineState(time, 0, last.arrivals)


def latest_of(first: Machines, second: Machines) -> Machines:
    """Each worker sees only its own cases' bookings, so the later word on a machine counts."""
    return dict(sorted([*first.items(), *second.items()], key=lambda pair: pair[1].done))
