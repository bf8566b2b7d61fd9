"""What a log shows of its floor. It is stored in the model's card, so its names are a format.

Times are seconds of work on the plant's clock.
"""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from floorcast.eventlog.arrays import Floats
from floorcast.eventlog.messages.schema import Attributes
from floorcast.eventlog.vocabulary import as_category
from floorcast.models.quantiles import LEVELS, MEDIAN

MOST_WIDENING = 1.5

ServedBy = Literal["arrival", "due", "start"]
"""By the order's arrival at the centre, by its due date, or by the time of its first step."""


class WorkTime(BaseModel):
    """How long an activity takes: a line in the quantity, times a factor for the kind of order."""

    seconds: float = 0
    quantity: str | None = None
    """The attribute that holds it."""
    per_piece: float = 0
    usual_quantity: float = 0
    factors: dict[str, dict[str, float]] = {}
    """By an attribute, such as the part, and then by its value."""
    spread: float = 0
    """The standard deviation of the logarithm of a step's time."""

    def of(self, attributes: Attributes) -> float:
        quantity = attributes.get(self.quantity or "")
        pieces = quantity if isinstance(quantity, int | float) else self.usual_quantity
        seconds = self.seconds + self.per_piece * max(0, pieces)  # In this order, NaN gives 0.
        for name, factors in self.factors.items():
            seconds *= factors.get(as_category(attributes.get(name)), 1)
        return seconds


class Operation(BaseModel):
    """An activity as the floor sees it."""

    work: WorkTime = WorkTime()
    machines: list[str] = []
    """Those that can do it. With none it never queues, as in an office or at a subcontractor."""
    usual_wait: float = 0
    overlap: float = 0
    """The share of its work that runs beside the order's step before."""


class WorkCentre(BaseModel):
    """Machines that share their activities."""

    name: str
    activities: list[str]
    machines: list[str]
    has_resources: bool = True
    """False if the log names none, so that the machines' names are made up."""
    served_by: ServedBy = "arrival"
    """Who is served first among orders of one priority."""
    off_hours: dict[str, list[int]] = {}
    """The hours of the week, from Thursday, of each machine that works fewer than the plant."""
    runs_alone: bool = False
    """Whether it goes on while the rest of the floor is silent."""
    batch: int = 1
    """How many orders a machine takes at once."""
    setup_seconds: float = 0
    setup_attribute: str | None = None
    """A machine is set up when this differs from its last order's."""
    breakdown_chance: float = 0
    """After each step."""
    repair_seconds: float = 0
    long_stay: float = 0
    """Few orders stay longer, waiting and at work."""

    @property
    def booked_as(self) -> list[str]:
        """The names under which its bookings are noted."""
        return self.machines if self.has_resources else self.activities


class Priority(BaseModel):
    attribute: str
    ranks: dict[str, int]
    """By value. The lowest is served first."""
    usual_rank: int


class NewOrder(NamedTuple):
    """An order of the log, as a pattern for those that are yet to come."""

    route: list[str]
    attributes: Attributes
    lead_time: float | None
    """The work from its start to its due date."""


class Surprise(NamedTuple):
    """The steps that orders have taken beyond their forecast routes, such as rework."""

    chance: float
    routes: list[list[str]]


class Spread(NamedTuple):
    """How real times have lain around the simulated ones."""

    seconds: tuple[float, ...] = (1,)
    """Simulated times, in rising order."""
    ratios: tuple[tuple[float, ...], ...] = ((0.5, 0.7, 0.8, 0.9, 1, 1.15, 1.35, 1.6, 2.2),)
    """For each of those, the quantiles of the real time over it."""

    def __call__(self, seconds: Floats, waited: Floats | float = 0) -> Floats:
        """[cases, levels]: the quantiles that go with these simulated times.

        A wait is as uncertain as it is long, so the part that is over still widens what is left.
        """
        ratios = np.array(self.ratios).reshape(-1, len(LEVELS))
        place = np.interp(seconds, self.seconds, np.arange(len(ratios)))
        below = place.astype(np.int64)
        above, share = np.minimum(below + 1, len(ratios) - 1), (place - below)[:, None]
        own = (ratios[below] * (1 - share) + ratios[above] * share).clip(1e-9)
        middle = own[:, MEDIAN, None]
        widening = np.sqrt(1 + waited / (seconds + 1)).clip(max=MOST_WIDENING)[:, None]
        quantiles: Floats = seconds[:, None] * middle * (own / middle) ** widening
        return quantiles


class FloorWeight(NamedTuple):
    """How far the floor counts for one of the two times, and the spread of its answer."""

    share: float = 0
    spread: Spread = Spread()


class FloorModel(BaseModel):
    operations: dict[str, Operation]
    centres: list[WorkCentre]
    priority: Priority | None = None
    surprises: dict[str, Surprise] = {}
    """By an order's next step."""
    new_orders: list[NewOrder] = []
    arrival_gap: float = 0
    """The mean work between two new orders."""
    lead_time: float = 0
    """The median work from an order's start to its end."""
    period: float = 0
    """The work between two snapshots."""
    usual_orders: float = 0
    """How many are open on average."""
    next_time: FloorWeight = FloorWeight()
    remaining: FloorWeight = FloorWeight()
    gain: float | None = None
    """The share of the remaining time's held-out error that the queues removed, if tried."""

    @property
    def is_proven(self) -> bool:
        """Whether forecasts use the simulation."""
        return self.remaining.share > 0

    @property
    def serves_by_start(self) -> bool:
        """If so, an order's start takes the place of its due date in every queue."""
        return any(centre.served_by == "start" for centre in self.centres)

    def period_with(self, open_orders: int) -> float:
        """The period doubles as the floor fills up, so that snapshots cost the same an event."""
        fullness = int(open_orders / (4 * self.usual_orders + 500))
        return self.period * (1 << fullness.bit_length())

    @property
    def weights(self) -> tuple[FloorWeight, FloorWeight]:
        return self.next_time, self.remaining

    @property
    def attributes(self) -> list[str]:
        """Those that it reads."""
        works = [operation.work for operation in self.operations.values()]
        names = [
            *(name for work in works for name in (work.quantity, *work.factors)),
            *(centre.setup_attribute for centre in self.centres),
            self.priority and self.priority.attribute,
        ]
        return sorted({name for name in names if isinstance(name, str)})
