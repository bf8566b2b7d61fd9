"""What the planner answers. Hours are working hours, and days are calendar days."""

from datetime import date, datetime

from msgspec import Struct

from floorcast.eventlog import Availability
from floorcast.stream.planning.messages import Rush


class CentreDay(Struct, gc=False):
    date: date
    """The day, in the plant's zone."""
    busy: float
    """The load over the capacity, or 0 on a day with no capacity."""
    wait_hours: float
    """What a usual order would wait if it came on that day."""
    load_hours: float
    """The work that its machines are expected to do."""
    capacity_hours: float
    """The hours of all its machines together. Of the first day, only what is left counts."""


class QueuedOrder(Struct, gc=False):
    case_id: str
    activity: str
    since: datetime
    due: datetime | None
    work_hours: float | None
    """None if the model has no floor."""
    wait_hours: float | None
    """From now until its turn. None if that is not simulated."""


class CentreCapacity(Struct):
    centre: str
    """Its name."""
    resources: list[str]
    """Its machines."""
    waiting: int
    """The orders whose next step is here, with those that are on a machine."""
    work_hours: float | None
    """The work of those steps."""
    waited_hours: float
    """How long those orders have been here, in all."""
    total_wait_hours: float | None
    """How long all open orders will wait here. It is null unless the floor is proven."""
    days: list[CentreDay]
    """Today and the next 13 days. It is empty unless the floor is proven."""
    queue: list[QueuedOrder]
    """The orders that wait here, the first in line first."""


class Capacity(Struct):
    timestamp: datetime
    is_proven: bool
    notes: list[str]
    centres: list[CentreCapacity]
    """The bottleneck comes first."""


class StepWait(Struct, gc=False):
    """What an order will meet at one of its steps, as a mean over the runs."""

    activity: str
    centre: str | None
    """None for a step that never queues."""
    wait_hours: float
    work_hours: float
    orders_ahead: float
    hours_ahead: float
    """The work that the centre's machines do for those orders while this one waits."""


class Lateness(Struct, gc=False):
    """Of the orders that are open or on hold."""

    orders: int
    late_orders: int
    """Those whose risk is at `late_threshold` or over it."""
    days_late: float
    """The expected days past their due dates, in all."""


class OrderChange(Struct, gc=False):
    """Finishes are medians. What was before is None for a new order."""

    case_id: str
    due: datetime | None
    finish_before: datetime | None
    finish: datetime
    days: float
    """How much later it finishes. A gain is negative."""
    late_probability_before: float | None
    late_probability: float | None


class ScenarioResult(Struct):
    timestamp: datetime
    is_proven: bool
    notes: list[str]
    as_it_is: Lateness
    scenario: Lateness
    """With its new orders."""
    gains: list[OrderChange]
    losses: list[OrderChange]
    """Both lists have the largest change first."""
    new_orders: list[OrderChange]


class Quote(Struct):
    timestamp: datetime
    is_proven: bool
    notes: list[str]
    """Warnings, such as of a value that lies outside the log."""
    p50: datetime
    p80: datetime
    p95: datetime
    route: list[str]
    late_probability: float | None
    """If a due date was asked for."""
    made_late: list[OrderChange]
    """The other orders that it would make likely to be late."""
    days_lost: float
    """The days late that it would add to the other orders, in all."""


class Suggestion(Struct):
    title: str
    messages: list[Rush | Availability]
    """The move as a scenario."""
    days_saved: float
    """The days late that it saves the order that was asked about, or else the whole floor."""
    days_lost: float
    """The days late that it adds to the other orders that lose by it."""
    made_late: list[OrderChange]
    scenario: Lateness
    order: OrderChange | None
    """The order that was asked about, or else the rushed one."""


class Suggestions(Struct):
    timestamp: datetime
    is_proven: bool
    notes: list[str]
    as_it_is: Lateness
    suggestions: list[Suggestion]
    """The one that saves most comes first. A move that saves nothing is left out."""
