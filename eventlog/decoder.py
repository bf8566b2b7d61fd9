"""Turns what a producer sent into a valid message, or says which field is wrong and why."""

from collections.abc import Mapping
from typing import Any

import msgspec

from floorcast.eventlog.errors import MessageError
from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.messages import MAX_MESSAGE_BYTES, Event, Message, Order, Void

Input = bytes | str | Mapping[str, Any] | Message

_decode_event = msgspec.json.Decoder(Event).decode


class Decoder:
    def __init__(self, log_format: LogFormat) -> None:
        self._format = log_format

    def decode(self, sent: Input) -> Message:
        raw = sent if isinstance(sent, bytes | str) else msgspec.json.encode(sent)
        if len(raw) > MAX_MESSAGE_BYTES:
            raise MessageError(None, f"the message is over the limit of {MAX_MESSAGE_BYTES} bytes")
        try:
            return _decode_event(raw)
        except msgspec.DecodeError as error:
            try:
                message: Message = msgspec.json.decode(raw, type=Order | Void)
            except msgspec.DecodeError:
                raise MessageError(None, str(error)) from None
            return message
