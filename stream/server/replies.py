"""What the server answers with, beside the engine's own outputs."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

from floorcast.eventlog import Event
from floorcast.eventlog.messages.schema import Timestamp
from floorcast.rules.rule import RuleStatus
from floorcast.stream.outputs import Prediction, Rejection

Feed = Literal["predictions", "alerts", "dead-letters"]
Output = TypeVar("Output")


class Receipt(Struct, omit_defaults=True):
    """The accepted messages, resent ones included, are on disk."""

    accepted: int
    rejected: list[Rejection]
    pending: int = 0
    """So many of the accepted are yet to be judged and applied, when the server starts again."""


class CaseView(Struct, omit_defaults=True):
    events: list[Event]
    prediction: Prediction | None
    rules: dict[str, RuleStatus] = {}
    """Each rule's state, if there are rules."""


class DeadLetter(Struct):
    """An MQTT message that was rejected."""

    topic: str
    """The topic on which it came."""
    received: Timestamp
    """When it came."""
    field: str | None
    """The field at fault, or null."""
    reason: str
    """Why it was rejected."""
    message: str
    """Its first 64 KiB. Bytes that are not UTF-8 appear as backslash escapes."""


class Page(Struct, Generic[Output]):
    """Send `cursor` as `after` for the next page. `missed` counts what retention took first."""

    items: list[Output]
    cursor: int
    missed: int


class Problem(Struct):
    detail: str
