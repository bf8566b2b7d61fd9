"""Reads case records of format 1, which the first release wrote.

A record of that format held a case's steps, orders and voided steps apart, and also carried the
state of the feed and the drift alert. Those now belong to the floor's record.
"""

from datetime import datetime
from math import inf, nextafter
from operator import attrgetter
from typing import Any

import cramjam
from msgspec import DecodeError, Raw, Struct, field, msgpack, structs

from floorcast.eventlog import Event, FloorcastError, Message, Order, Void
from floorcast.eventlog.history import NO_END_RULE, CaseHistory
from floorcast.stream.outputs import DRIFT, OpenAlert

NOTHING = Raw(msgpack.encode(None))


class CaseFormat1(Struct, array_like=True):
    id: str
    opened: int
    revision: int = 0
    heard: float = 0
    position: int = 0
    last_time: datetime | None = None
    last_activity: str | None = None
    last_is_final: bool = False
    told_due: datetime | None = None
    step_due: datetime | None = None
    target: datetime | None = None
    ended_until: float = -inf
    steps: bytes = b""
    id_hashes: bytes = b""
    orders: tuple[Order, ...] = ()
    voided: tuple[Event, ...] = ()
    prediction: Raw = NOTHING
    promise: Raw = NOTHING
    watch: list[Any] | None = None
    """Nine of the fields of `AlertTimes`, then the quantiles, then `not_before`."""
    trail: bytes = b""
    alerts: dict[str, OpenAlert] = field(default_factory=dict)
    wakes: float = inf
    backfilled: float = -inf
    feed_heard: float = -inf
    feed_lost: float = 0
    """The sum of all outages of the feed before the case's wait began."""
    feed_silent_since: float | None = None
    rulebook: str = ""
    reviews: int = 0
    deadlines: tuple[tuple[float, str], ...] = ()


def read(record: bytes) -> CaseFormat1:
    # A `Raw` that points into cramjam's own buffer crashes Python, so this makes a copy.
    try:
        return msgpack.decode(bytes(cramjam.lz4.decompress_block(record[1:])), type=CaseFormat1)
    except (cramjam.DecompressionError, DecodeError) as error:
        raise FloorcastError(f"a stored case is damaged: {error}") from None


def upgrade(record: bytes) -> bytes:
    """The record's fields in the order of format 2, as MessagePack."""
    old = read(record)
    messages = _messages(old)
    summary, _ = CaseHistory(messages).summarise(NO_END_RULE)
    summary.due, summary.booked_due = old.told_due, old.step_due
    summary.ended, summary.ended_until = old.watch is None, old.ended_until
    packed = (structs.astuple(m)[1:-1] if isinstance(m, Event) else m for m in messages)
    log = [len(messages), b"".join(map(msgpack.encode, packed)), old.id_hashes]
    quantiles, alert_times = b"", None
    if old.watch:
        *times, quantiles, not_before = old.watch
        alert_times = [*times, not_before, nextafter(old.wakes, -inf)]
    forecast = [old.prediction, quantiles, old.position > 0]
    alerts = {key: alert for key, alert in old.alerts.items() if key != DRIFT}
    return msgpack.encode(
        [
            *(old.id, old.opened, old.revision, log, summary, old.target, old.heard),
            *(forecast, None, 0, old.trail, inf, old.promise),
            *(alerts, alert_times, old.backfilled, old.backfilled),
            *(old.rulebook, old.reviews, old.deadlines),
        ]
    )


def _messages(old: CaseFormat1) -> list[Message]:
    """Messages that give the same history. Voids come first, since a step may reuse an id."""
    messages: list[Message] = []
    for step in old.voided:
        messages += [step, Void(old.id, step.timestamp, step.event_id or "")]
    header = b"\xdd" + old.position.to_bytes(4)
    steps = [Event(old.id, *fields) for fields in msgpack.decode(header + old.steps)]
    entries: list[Message] = [*steps, *old.orders]
    return messages + sorted(entries, key=attrgetter("timestamp"))
