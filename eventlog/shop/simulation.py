"""Runs the simulated shop and writes its bookings as events."""

from datetime import UTC, datetime
from itertools import islice
from math import ceil
from operator import attrgetter
from random import Random

import numpy as np

from floorcast.eventlog.durations import as_datetime
from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.messages.schema import Event
from floorcast.eventlog.shop import plant
from floorcast.eventlog.shop.hall import Hall, SimulatedStep
from floorcast.eventlog.shop.work_orders import draw_order, releases

# A fixed date, so that a seed gives the same log on any day. It is a Saturday.
LAST_DAY = datetime(2025, 12, 20, tzinfo=UTC)
# This is eight years of work. More cases get more halls, so a log never reaches far back.
CASES_A_HALL = 25_000
MAX_CASES = 1_000_000


def simulate(
    cases: int = 1000, seed: int = 0, change_at: float | None = None, *, swings: bool = False
) -> list[Event]:
    """The log of a machine shop, in time order, with every order finished.

    Orders released after the fraction `change_at` of them are also washed and coated. With
    `swings`, demand rises and falls and machines break down for days, so queues come and go.
    """
    return _as_events(_bookings(cases, seed, change_at, swings))


def planned_routes(cases: int = 1000, seed: int = 0) -> dict[str, list[str]]:
    """What the ERP planned for each order of the same log: no rework and no scrapping."""
    bookings = _bookings(cases, seed, change_at=None, swings=False)
    return {booking.order.id: booking.order.route for booking in bookings}


def _bookings(cases: int, seed: int, change_at: float | None, swings: bool) -> list[SimulatedStep]:
    if not 1 <= cases <= MAX_CASES:
        raise FloorcastError(f"cannot simulate {cases:,} cases; ask for 1 to {MAX_CASES:,}")
    if change_at is not None and not 0 <= change_at <= 1:
        raise FloorcastError(f"a change at {change_at} is outside the log; give 0 to 1, like 0.6")
    random = Random(str(seed))  # as a number, -1 would be the same seed as 1
    halls = ceil(cases / CASES_A_HALL)
    orders = []
    for number, (released, demand) in enumerate(islice(releases(random, halls, swings), cases)):
        changed = change_at is not None and number >= change_at * cases
        orders.append(draw_order(random, f"WO-{1001 + number}", released, demand, changed, swings))
    random_halls = [random.randrange(halls) for _ in orders]
    bookings = []
    for hall in range(halls):
        own = (order for order, at in zip(orders, random_halls, strict=True) if at == hall)
        bookings += Hall(random, hall, long_failures=swings).run(own)
    return sorted(bookings, key=attrgetter("end"))


def _as_events(bookings: list[SimulatedStep]) -> list[Event]:
    clock = plant.SHOP_CALENDAR.clock()
    days = ceil(bookings[-1].end / plant.HOURS_A_DAY)
    origin = clock.worked(LAST_DAY.timestamp()) - days * plant.HOURS_A_DAY * 3600
    hours = np.array([(booking.start, booking.end, booking.order.due) for booking in bookings])
    moments = clock.moment(origin + np.ceil(hours * 3600))
    starts, ends, dues = (
        (as_datetime(moment) for moment in column.tolist()) for column in moments.T
    )
    return [
        Event(
            case_id=booking.order.id,
            activity=booking.activity,
            timestamp=next(ends),
            event_id=f"mes-{number}",
            resource=booking.resource,
            start_timestamp=next(starts),
            due=next(dues),
            final=booking.final,
            attributes=booking.order.attributes() | {"rejected": booking.rejected},
        )
        for number, booking in enumerate(bookings, 1)
    ]
