"""What a plant's systems send, and a planner's answer to an alert."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_MESSAGE_BYTES = 64 * 1024
MAX_NAME_LENGTH = 512
MAX_ATTRIBUTES = 500
MAX_DEPTH = 16
MAX_ROUTE_STEPS = 1000
MAX_STEP_HOURS = 100_000

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Timestamp = Annotated[datetime, Meta(tz=True)]
Value = str | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | float | bool | None
Attributes = Annotated[dict[str, Value], Meta(max_length=MAX_ATTRIBUTES)]
Status = Literal["released", "held", "closed", "cancelled"]


class Event(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A case has finished a step."""

    case_id: Name
    """The work order."""
    activity: Name
    """The step."""
    timestamp: Timestamp
    """When the step was completed."""
    event_id: Name | None = None
    """The booking. Sent again, it is ignored if it is the same, and is a correction if not."""
    resource: Name | None = None
    """The machine or person."""
    start_timestamp: Timestamp | None = None
    """When the step was started."""
    due: Timestamp | None = None
    """When the case is due. A date alone means the end of that day."""
    final: bool = False
    """True on a case's last event."""
    attributes: Attributes = {}
    """Names with a text, a number or a boolean each."""
    backfill: Timestamp | None = None
    """Marks history that runs up to this time. No alert is sent before the feed has passed it."""


class PlannedStep(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A step of a planned route. `hours` are its whole work for this order, with the setup."""

    activity: Name
    """The step."""
    resource: Name | None = None
    """The machine that is planned for it."""
    hours: Annotated[float, Meta(ge=0, le=MAX_STEP_HOURS)] | None = None
    """Its whole work for this order, with the setup."""


def activity_of(step: str | PlannedStep) -> str:
    return step if isinstance(step, str) else step.activity


class Order(Struct, tag="order", omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """What the ERP knows of a case, also before any work has started."""

    case_id: Name
    """The work order."""
    timestamp: Timestamp
    """When this became true."""
    due: Timestamp | None = None
    """The due date. A later step moves it again only if its own `due` has changed."""
    status: Status | None = None
    """Puts the case on hold or ends it. `released` undoes both."""
    route: Annotated[Sequence[Name | PlannedStep], Meta(max_length=MAX_ROUTE_STEPS)] | None = None
    """The whole planned route, as names or planned steps. An empty list removes it."""
    attributes: Attributes = {}
    """As in an event."""
    backfill: Timestamp | None = None
    """As in an event."""

    def activities(self) -> list[str]:
        """The name of each step of the route."""
        return list(map(activity_of, self.route or ()))


class Void(Struct, tag="void", omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Undoes the booking that had this `event_id`."""

    case_id: Name
    """The work order."""
    timestamp: Timestamp
    """When the booking was undone."""
    event_id: Name
    """The booking. A copy of it that is sent again stays undone."""
    backfill: Timestamp | None = None
    """As in an event."""


class Acknowledge(
    Struct, tag="acknowledge", omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    """A planner has seen an open alert or, with `until`, puts it off. No log holds these."""

    case_id: Name
    """The work order."""
    timestamp: Timestamp
    """When the alert was seen."""
    alert_id: Annotated[str, Meta(min_length=1, max_length=2 * MAX_NAME_LENGTH)]
    """The alert's `id`. The message is rejected if that alert is not open."""
    until: Timestamp | None = None
    """Snoozes the alert until this event time."""


class Availability(
    Struct, tag="availability", omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    """The plant, or with `resource` one machine, is out of work or works extra for a time.

    Sent again under its `event_id`, it replaces the earlier one, or with `withdrawn` removes it.
    """

    timestamp: Timestamp
    """When this was announced."""
    available: bool | None = None
    """False for a closure or a breakdown, and true for extra work. Needed unless withdrawn."""
    start: Timestamp | None = None
    """The start of the period, which may lie ahead. A date alone means the start of that day."""
    end: Timestamp | None = None
    """The end of the period. Both are needed unless the message is withdrawn."""
    resource: Name | None = None
    """A machine or a work centre. Without one, it is the whole plant."""
    event_id: Name | None = None
    """Of the messages with one id, the one with the latest `timestamp` holds."""
    withdrawn: bool = False
    """True removes the message that has this `event_id`."""


Message = Event | Order | Void
"""What makes up a case."""
LogMessage = Message | Availability
"""What a log may hold."""
OtherMessage = Order | Void | Availability
"""What a log holds apart from its table of events."""
