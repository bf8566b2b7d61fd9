"""A scenario's messages: the ordinary ones, and two that only a scenario has."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from floorcast.eventlog import Acknowledge, Decoder, FloorcastError, MessageError
from floorcast.eventlog.errors import naming
from floorcast.eventlog.messages.decoder import RawMessage
from floorcast.eventlog.messages.records import as_json, parse_json
from floorcast.eventlog.messages.schema import Event, LogMessage, Name

MAX_MESSAGES = 1000
MAX_EXTRA_MACHINES = 20


class Rush(Struct, tag="rush", forbid_unknown_fields=True, gc=False):
    """The order goes first in every queue."""

    case_id: Name


class ExtraMachine(Struct, tag="machine", forbid_unknown_fields=True, gc=False):
    """There is one more machine like this one, or one more for all that this work centre does."""

    like: Name
    count: Annotated[int, Meta(ge=1, le=MAX_EXTRA_MACHINES)] = 1


ScenarioMessage = LogMessage | Rush | ExtraMachine
RawScenario = Sequence[RawMessage | Rush | ExtraMachine]


def read_scenario(scenario: RawScenario, decoder: Decoder, now: datetime) -> list[ScenarioMessage]:
    """None of the messages has happened, so each is dated `now` unless it gives a later time."""
    if len(scenario) > MAX_MESSAGES:
        raise FloorcastError(
            f"the scenario has {len(scenario):,} messages, and the limit is {MAX_MESSAGES:,}"
        )
    messages = []
    for number, sent in enumerate(scenario, 1):
        with naming(f"message {number}"):
            messages.append(read_message(sent, decoder, now))
    return messages


def read_message(sent: Any, decoder: Decoder, now: datetime) -> ScenarioMessage:
    raw, fields = sent if isinstance(sent, bytes | str) else as_json(sent), None
    if raw.lstrip()[:1] in ("[", b"["):
        raise MessageError(None, "this is an array; give each message on a line of its own")
    with suppress(MessageError):  # The decoder says better what is wrong.
        fields = parse_json(raw)
    kind = fields.get("type") if isinstance(fields, Mapping) else None
    if kind in ("rush", "machine"):
        try:
            own: Rush | ExtraMachine = msgspec.convert(fields, Rush | ExtraMachine)
        except msgspec.ValidationError as error:
            raise MessageError(None, str(error)) from None
        return own
    try:
        message = decoder.decode({"timestamp": now} | fields if fields and kind else raw)
    except MessageError as error:
        # The decoder takes any other type for an event's attribute, and then misses its activity.
        if kind and kind != "event" and error.field == "activity":
            reason = f"{kind!r} is not availability, order, rush, machine, event or void"
            raise MessageError("type", reason) from None
        raise
    if isinstance(message, Acknowledge):
        raise MessageError("type", "an acknowledgement changes no forecast; leave it out")
    if isinstance(message, Event):  # A booking that is yet to be sent may tell of the past.
        return message
    return replace(message, timestamp=max(message.timestamp, now))
