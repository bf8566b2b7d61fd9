"""Each case's steps as they finally stood, for a log that also corrects and undoes bookings."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from msgspec.structs import replace

from floorcast.eventlog.messages import Event, Message, Order, Void


def settled_traces(messages: Iterable[Message]) -> list[list[Event]]:
    """In the order in which the cases start. `messages` are in time order."""
    # An event with no id is keyed by its place, so that it is never merged.
    bookings: dict[str, dict[str | int, Event]] = defaultdict(dict)
    orders: dict[str, list[Order]] = defaultdict(list)
    for place, message in enumerate(messages):
        if isinstance(message, Event):
            bookings[message.case_id][message.event_id or place] = message
        elif isinstance(message, Void):
            bookings[message.case_id].pop(message.event_id, None)
        else:
            orders[message.case_id].append(message)
    traces = [
        _with_orders(sorted(events.values(), key=attrgetter("timestamp")), orders.get(case, []))
        for case, events in bookings.items()
        if events
    ]
    return sorted(traces, key=lambda trace: trace[0].timestamp)


def _with_orders(trace: list[Event], orders: list[Order]) -> list[Event]:
    """What an order told goes on the first step that could know it; closing marks the last."""
    for order in reversed(orders):
        later = (i for i, event in enumerate(trace) if event.timestamp >= order.timestamp)
        if (index := next(later, None)) is not None:
            event = trace[index]
            attributes = order.attributes | event.attributes
            trace[index] = replace(event, due=event.due or order.due, attributes=attributes)
    stated = [order for order in orders if order.status and order.timestamp >= trace[-1].timestamp]
    if stated and stated[-1].status in ("closed", "cancelled"):
        trace[-1] = replace(trace[-1], final=True)
    return trace
