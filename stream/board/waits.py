"""Where an order will wait, in figures that add up to its one forecast."""

from datetime import datetime
from itertools import groupby
from operator import attrgetter

import numpy as np
from msgspec import Struct

from floorcast.eventlog.durations import HOUR
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.outlook import outlooks
from floorcast.stream.planning.answers import StepWait

_figures = attrgetter("wait_hours", "work_hours", "orders_ahead", "hours_ahead")


class OrderWaits(Struct):
    steps: list[StepWait]
    """Bookings in a row are one step. Empty unless the floor is proven and the order is running."""


def order_waits(
    case: Case, simulated: list[StepWait], clock: datetime, floor: FloorState
) -> OrderWaits:
    """The forecast says how long each step takes, and the simulation how much of that is queuing.

    The simulation's own means would not fit the dates beside them, which are medians of a blend.
    """
    [outlook] = outlooks([case], clock, floor)
    if len(simulated) != len(outlook.steps):  # It is not running, or has just been booked.
        return OrderWaits([])
    dates = [clock.timestamp(), *(step.finish.timestamp() for step in outlook.steps)]
    stays = iter(np.diff(floor.working_time().worked(dates)) / HOUR)
    steps = []
    for (activity, centre), bookings in groupby(simulated, attrgetter("activity", "centre")):
        rows = [(next(stays), *_figures(each)) for each in bookings]
        stay, wait, work, orders, ahead = np.sum(rows, 0).tolist()
        scale = stay / (wait + work) if wait else 1
        figures = wait * scale, stay - wait * scale, orders * scale, ahead * scale
        steps.append(StepWait(activity, centre, *(round(each, 2) for each in figures)))
    return OrderWaits(steps)
