"""The orders that the simulated shop receives, as its ERP would plan them."""

from collections.abc import Iterator
from math import ceil, fsum, inf
from random import Random
from typing import NamedTuple

from floorcast.eventlog.messages.schema import Attributes
from floorcast.eventlog.shop import plant

# The hours that sales allows for each queue.
QUEUE_ALLOWANCE = {"rush": 1.8, "normal": 2.2, "low": 3.6}
DUE_HOUR = 10  # The tenth hour of the working day ends at 16:00.


class WorkOrder(NamedTuple):
    """An order of the simulated shop. Times are working hours since the simulation began."""

    id: str
    released: float
    due: float
    route: list[str]
    family: str
    part: str
    material: str
    quantity: int
    priority: str
    customer: str

    def attributes(self) -> Attributes:
        return {name: getattr(self, name) for name in self._fields[self._fields.index("family") :]}

    def hours(self, activity: str) -> float:
        """What a step should take, with no queue and no mishap."""
        centre = plant.CENTRES[activity]
        hardness = plant.CUTTING_TIME[self.material] if centre.cuts_metal else 1
        return centre.setup + centre.per_piece * self.quantity * hardness


def releases(random: Random, halls: int, swings: bool) -> Iterator[tuple[float, dict[str, float]]]:
    """The hour of each order to come, and each family's demand at that hour."""
    usual = {name: family.share for name, family in plant.FAMILIES.items()}
    hour, demand, holds_until = 0.0, usual, 0.0 if swings else inf
    while True:
        if hour >= holds_until:
            level = random.uniform(*plant.DEMAND_LEVELS)
            demand = {
                name: share * level * random.uniform(*plant.FAMILY_LEVELS)
                for name, share in usual.items()
            }
            holds_until = hour + random.uniform(*plant.SWING_HOURS)
        orders_a_day = halls * plant.ORDERS_A_DAY * fsum(demand.values())
        hour += random.expovariate(orders_a_day / plant.HOURS_A_DAY)
        yield hour, demand


def draw_order(
    random: Random,
    case_id: str,
    released: float,
    demand: dict[str, float],
    changed: bool,
    swings: bool,
) -> WorkOrder:
    """A random order. A `changed` one takes the new process, but is quoted for the old one."""
    name = _pick(random, demand)
    family = plant.FAMILIES[name]
    part = random.choice(list(family.parts))
    material = _pick(random, family.materials)
    quantity = ceil(family.parts[part] * random.lognormvariate(-0.1, 0.5))
    priority = _pick(random, plant.PRIORITIES)
    customer = random.choice(plant.CUSTOMERS)

    shares = plant.OPTIONAL_STEPS | {
        "Heat Treatment": material == "Steel",
        "Laser Marking": customer in ("Aerospace", "Medical")
        or plant.OPTIONAL_STEPS["Laser Marking"],
    }
    steps = ("Order Release", "Material Issue", *family.routing, "Laser Marking")
    route = [step for step in steps if random.random() < shares.get(step, 1)]
    route += ["Final Inspection", "Packing"]
    order = WorkOrder(
        case_id, released, 0, route, name, part, material, quantity, priority, customer
    )

    allowance = QUEUE_ALLOWANCE[priority] * (plant.SWING_ALLOWANCE if swings else 1)
    planned = sum(order.hours(step) + allowance for step in route)
    day = round((released + planned * random.uniform(0.8, 1.3) - DUE_HOUR) / plant.HOURS_A_DAY)
    if changed:
        route = [*route[:-2], "Washing", "Coating", *route[-2:]]
    return order._replace(due=day * plant.HOURS_A_DAY + DUE_HOUR, route=route)


def _pick(random: Random, shares: dict[str, float]) -> str:
    return random.choices(list(shares), list(shares.values()))[0]
