"""The event schema, reading logs, calendars and the shop simulator."""

from floorcast.eventlog.decoder import Decoder
from floorcast.eventlog.errors import FloorcastError, MessageError
from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.messages import Event, Message, Order, Void

__all__ = [
    "Decoder",
    "Event",
    "FloorcastError",
    "LogFormat",
    "Message",
    "MessageError",
    "Order",
    "Void",
]
