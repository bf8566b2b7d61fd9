"""What each machine has last booked. With the open orders, that is the state of the floor."""

from collections.abc import Iterable
from math import inf

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from floorcast.eventlog import Event
from floorcast.eventlog.arrays import Ints
from floorcast.eventlog.durations import HOUR
from floorcast.models.floor.floor_model import FloorModel
from floorcast.models.floor.jobs import JOB_STEP, Job

KEPT_HOURS = 8 * 24
WITNESSES = 3
"""An order is passed over once so many later ones in a row were served. One may be rushed."""


class MachineState(Struct, array_like=True, gc=False):
    """Times are epoch seconds."""

    done: float = -inf
    family: int = 0
    """What it is set up for."""
    arrivals: tuple[float, ...] = ()
    """When each of its last few orders began to wait for it."""
    hours: bytes = b""
    """A bit for each recent hour in which it booked. The lowest is for the hour of `done`."""

    def hours_until(self, time: float) -> int:
        """Those bits, with the lowest for the hour of this time."""
        if not self.hours:
            return 0
        bits, passed = int.from_bytes(self.hours), int(time // HOUR - self.done // HOUR)
        moved = bits << min(passed, KEPT_HOURS) if passed >= 0 else bits >> -passed
        return moved % (1 << KEPT_HOURS)


Machines = dict[str, MachineState]
"""By name. Where the log names no machines, an activity stands for all of its own."""


class MachineTracker:
    def __init__(self, floor: FloorModel) -> None:
        self._names = {name for centre in floor.centres for name in centre.booked_as}

    def note(self, machines: Machines, step: Event, job: Job | None) -> None:
        """Takes a booking into `machines`. `job` is the order as it was until then."""
        name = step.resource if step.resource in self._names else step.activity
        last, time = machines.get(name) or MachineState(), step.timestamp.timestamp()
        if name not in self._names:
            return
        family, arrivals = 0, last.arrivals
        if job and job.steps:
            family = int(np.frombuffer(job.steps, JOB_STEP, 1)["family"][0])
            arrivals = (*arrivals, job.arrival)[-WITNESSES:]
        # A worker's partitions take turns, so a booking may come after a later one.
        machines[name] = _joined(last, MachineState(time, family, arrivals, b"\x01"))


def bookings_by_hour(states: Iterable[MachineState], now: float) -> Ints:
    """For each of the last hours, the oldest first, how many machines booked in it."""
    packed = b"".join([state.hours_until(now).to_bytes(KEPT_HOURS // 8) for state in states])
    counts: Ints = np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(-1, KEPT_HOURS).sum(0)
    return counts


def latest_of(first: Machines, second: Machines) -> Machines:
    """Each worker sees only its own cases' bookings, so their words on a machine are joined."""
    both = {name: _joined(first[name], second[name]) for name in first if name in second}
    return first | second | both


def _joined(first: MachineState, second: MachineState) -> MachineState:
    """The later state, with the hours of both."""
    later = first if first.done > second.done else second
    hours = first.hours_until(later.done) | second.hours_until(later.done)
    return replace(later, hours=hours.to_bytes(KEPT_HOURS // 8))
