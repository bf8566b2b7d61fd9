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
    activity: Name
    timestamp: Timestamp
    event_id: Name | None = None
    resource: Name | None = None
    start_timestamp: Timestamp | None = None
    due: Timestamp | None = None
    final: bool = False
    attributes: Attributes = {}
    backfill: Timestamp | None = None
    """Marks history that runs up to this time. No alert is sent before the feed has passed it."""


class PlannedStep(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A step of a planned route. `hours` are its whole work for this order, with the setup."""

    activity: Name
    resource: Name | None = None
    hours: Annotated[float, Meta(ge=0, le=MAX_STEP_HOURS)] | None = None


def activity_of(step: str | PlannedStep) -> str:
    return step if isinstance(step, str) else step.activity


class Order(Struct, tag="order", omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """What the ERP knows of a case, also before any work has started."""

    case_id: Name
    timestamp: Timestamp
    due: Timestamp | None = None
    status: Status | None = None
    route: Annotated[Sequence[Name | PlannedStep], Meta(max_length=MAX_ROUTE_STEPS)] | None = None
    attributes: Attributes = {}
    backfill: Timestamp | None = None

    def activities(self) -> list[str]:
        """The name of each step of the route."""
        return list(map(activity_of, self.route or ()))


class Void(Struct, tag="void", omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Undoes the booking that had this `event_id`."""

    case_id: Name
    timestamp: Timestamp
    event_id: Name
    backfill: Timestamp | None = None


class Acknowledge(
    Struct, tag="acknowledge", omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    """A planner has seen an open alert or, with `until`, puts it off. No log holds these."""

    case_id: Name
    timestamp: Timestamp
    alert_id: Annotated[str, Meta(min_length=1, max_length=2 * MAX_NAME_LENGTH)]
    until: Timestamp | None = None


class Availability(
    Struct, tag="availability", omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    """The plant, or with `resource` one machine, is out of work or works extra for a time.

    Sent again under its `event_id`, it replaces the earlier one, or with `withdrawn` removes it.
    """

    timestamp: Timestamp
    available: bool | None = None
    start: Timestamp | None = None
    end: Timestamp | None = None
    resource: Name | None = None
    event_id: Name | None = None
    withdrawn: bool = False


Message = Event | Order | Void
"""What makes up a case."""
LogMessage = Message | Availability
"""What a log may hold."""
OtherMessage = Order | Void | Availability
"""What a log holds apart from its table of events."""
