"""The steps that a case has yet to take."""

from msgspec import Struct

from floorcast.eventlog.messages.schema import Value


class RouteStep(Struct, frozen=True, omit_defaults=True, gc=False):
    """A step of a forecast route."""

    activity: str
    """The step."""
    resource: str | None
    """The machine or person that is expected, or null."""
    seconds: float | None = None
    """The time from the prediction's timestamp until the step is completed."""
    attributes: dict[str, Value] | None = None
    """Values that a rule asks of the step."""


Route = tuple[RouteStep, ...]
