"""One hall of machines, on SimPy. Its clock counts working hours, so nights cost nothing."""

from collections import deque
from collections.abc import Generator, Iterable
from random import Random
from typing import NamedTuple

import simpy

from floorcast.eventlog.shop import plant
from floorcast.eventlog.shop.work_orders import WorkOrder

SimpyProcess = Generator[simpy.Event, object, None]


class SimulatedStep(NamedTuple):
    """One finished step of an order. Times are working hours since the simulation began."""

    end: float
    start: float
    order: WorkOrder
    activity: str
    resource: str
    rejected: int
    final: bool


class Hall:
    """One set of the plant's work centres, with a queue by priority in front of each."""

    def __init__(self, random: Random, hall: int, long_failures: bool) -> None:
        self._random = random
        self._long_failures = long_failures
        self._env = simpy.Environment()
        self._bookings: list[SimulatedStep] = []
        self._queues: dict[str, simpy.PriorityResource] = {}
        self._idle: dict[str, deque[str]] = {}
        for activity, centre in plant.CENTRES.items():
            if count := centre.machines:
                self._queues[activity] = simpy.PriorityResource(self._env, count)
                numbers = range(hall * count + 1, (hall + 1) * count + 1)
                self._idle[activity] = deque(f"{centre.resource} {n}" for n in numbers)

    def run(self, orders: Iterable[WorkOrder]) -> list[SimulatedStep]:
        """Works until every order is done. The bookings are in time order."""
        self._env.process(self._release(orders))
        self._env.run()
        return self._bookings

    def _release(self, orders: Iterable[WorkOrder]) -> SimpyProcess:
        for order in orders:
            yield self._env.timeout(max(order.released - self._env.now, 0))
            self._env.process(self._make(order))

    def _make(self, order: WorkOrder) -> SimpyProcess:
        rank = list(plant.PRIORITIES).index(order.priority)
        ahead = deque(order.route)
        while ahead:
            activity = ahead.popleft()
            queue, resource = self._queues.get(activity), plant.CENTRES[activity].resource
            if queue:
                turn = queue.request(rank)
                yield turn
                resource = self._idle[activity].popleft()
            start = self._env.now
            yield self._env.timeout(self._hours(order, activity))
            if queue:
                self._idle[activity].append(resource)
                queue.release(turn)

            rejected = self._rejected(order) if activity == "Final Inspection" else 0
            if rejected == order.quantity:
                ahead = deque(["Scrapping"])
            elif rejected:
                ahead.extendleft([activity, "Rework"])
            self._bookings.append(
                SimulatedStep(self._env.now, start, order, activity, resource, rejected, not ahead)
            )

    def _hours(self, order: WorkOrder, activity: str) -> float:
        centre, random = plant.CENTRES[activity], self._random
        hours = order.hours(activity) * random.lognormvariate(0, centre.spread)
        return hours + self._repair_hours(hours) if centre.cuts_metal else hours

    def _repair_hours(self, running_hours: float) -> float:
        random = self._random
        if random.expovariate(1 / plant.HOURS_BETWEEN_FAILURES) < running_hours:
            return random.expovariate(1 / plant.REPAIR_HOURS)
        if self._long_failures and (
            random.expovariate(1 / plant.HOURS_BETWEEN_LONG_FAILURES) < running_hours
        ):
            return random.uniform(*plant.LONG_REPAIR_HOURS)
        return 0

    def _rejected(self, order: WorkOrder) -> int:
        """How many pieces fail the inspection. A lot in which all do is scrapped."""
        if self._random.random() >= plant.REJECT_RATE[order.material]:
            return 0
        if self._random.random() < plant.SCRAP_RATE:
            return order.quantity
        return self._random.randint(1, max(order.quantity // 3, 1))
