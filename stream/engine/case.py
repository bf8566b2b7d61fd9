"""A case record: all that is stored about one work order."""

import struct
from datetime import datetime
from math import inf
from typing import Any, Self
from zlib import crc32

import cramjam
import msgspec
import numpy as np
from msgspec import Struct, field, msgpack
from msgspec.structs import replace

from floorcast.eventlog import Event, FloorcastError, Message, MessageError, Order, Void
from floorcast.eventlog.history import CaseHistory, CaseSummary
from floorcast.eventlog.messages.schema import MAX_MESSAGE_BYTES
from floorcast.models.floor.blending import FloorPart
from floorcast.stream.engine import format_1
from floorcast.stream.outputs import OpenAlert, Prediction

FORMAT = 2
MAX_HISTORY_BYTES = 8_000_000
MAX_COMPRESSED_BYTES = 600_000  # With its forecast, a record stays under Kafka's limit of 1 MiB.
MEASURED_EVERY = 2**16  # The size is checked after so many bytes, since that compresses them all.

KEPT_FORECASTS = 32
PAST_FORECAST = np.dtype(
    [("made", "<f8"), ("position", "<u2"), ("left", "<f4", 3), ("late", "<f4")]
)
"""`left` is p10, p50 and p90 in seconds from `made`. `late` is -1 without a due date."""
DAILY_FORECAST = struct.Struct("<2d4f")
"""The step's time, the due date or inf, the seconds to p10, p50 and p90, and the risk."""

_pack = msgpack.Encoder().encode
_unpack_messages = msgpack.Decoder(list[list[Any] | Order | Void]).decode


class MessageLog(Struct, array_like=True, gc=False):
    """The messages that have changed a case, in their order of arrival.

    They stay packed: that takes a fifth of the memory, and storing a case needs only a copy.
    """

    count: int = 0
    packed: bytearray = field(default_factory=bytearray)
    id_hashes: bytearray = field(default_factory=bytearray)
    """Four bytes for each event id, so that a new id is known without unpacking the messages."""

    def may_have(self, event_id: str | None) -> bool:
        return bool(event_id and self.id_hashes.find(_hash(event_id)) >= 0)

    def append(self, message: Message) -> None:
        """A message that would take the case past its size limit is refused."""
        is_event = isinstance(message, Event)
        # An event is the list of its fields, without the first and the last: case and backfill.
        packed = _pack(msgspec.structs.astuple(message)[1:-1] if is_event else message)
        if len(self.packed) % MEASURED_EVERY + len(packed) >= MEASURED_EVERY:
            _check_size(self.packed + packed)
        self.packed += packed
        self.count += 1
        if isinstance(message, Event) and message.event_id:
            self.id_hashes += _hash(message.event_id)

    def unpack(self, case_id: str) -> list[Message]:
        header = b"\xdd" + self.count.to_bytes(4)  # This begins a MessagePack array.
        items = _unpack_messages(header + self.packed)
        return [Event(case_id, *item) if isinstance(item, list) else item for item in items]


class Forecast(Struct, array_like=True, gc=False):
    """A prediction, with what it takes to let time pass for it without the model."""

    prediction: Prediction
    quantiles: bytes
    """The seconds to the next step and then to the end, at all levels, as float32."""
    opens_shift: bool
    """Whether the last step shows that someone was at work, even outside the usual hours."""
    floor: FloorPart | None = None
    """It is set while the model's floor is proven."""


class FirstForecast(Struct, array_like=True, gc=False):
    """A case's first forecast of its finish, in epoch seconds, and how its forecasts fared."""

    model: str
    p10: float
    p50: float
    p90: float
    naive: float
    """The finish by the usual remaining time after the same activity."""
    steps: int = 0
    """How many steps came after a forecast."""
    steps_right: int = 0
    finished: float | None = None
    daily: bytes = b""
    """The live forecasts that the board scores, at most one a day. See `DAILY_FORECAST`."""
    next_daily: float = -inf
    """The first step from this time on adds its forecast to those."""
    is_learned: bool = False
    """Its model had been trained on the case, as when a training log is sent as live."""


class AlertTimes(Struct, array_like=True, gc=False):
    """What will hold when, if the case stays silent. Times are epoch seconds, or inf for never."""

    since: float
    """When the wait began: at the latest step, or at the end of a later hold."""
    due: float
    risky_at: float
    """When the case becomes likely to be late. It is -inf if the forecast itself says so."""
    stalls_at: float
    probably_done_at: float
    """When the case is more likely to have ended unannounced than to be waiting."""
    surely_done_at: float
    dormant_at: float
    end_probability: float
    held: bool
    not_before: float
    """Silence raises nothing earlier, since more messages may follow a late one."""
    judged_until: float


class Case(Struct, array_like=True, gc=False):
    """A work order as it is stored. Each group of fields is written by one stage of the engine.

    A record lists the fields in this order, so a new one goes last.
    """

    id: str
    opened: int
    """The first message's time in epoch seconds. It tells this case from an earlier namesake."""
    revision: int = 0
    """How many messages have changed the case."""
    messages: MessageLog = field(default_factory=MessageLog)
    summary: CaseSummary = field(default_factory=CaseSummary)
    target: datetime | None = None
    """When the target lead time runs out."""

    last_seen: float = 0
    """The clock at the latest message."""

    forecast: Forecast | None = None
    sent: Prediction | None = None
    """The prediction as it was sent, if the forecast has been dated again since."""
    hours_digest: int = 0
    """Names the calendar and the availability that dated the forecast."""
    forecast_history: bytearray = field(default_factory=bytearray)
    """The first forecast and the latest ones, each packed as a `PAST_FORECAST`."""
    warned_at: float = inf
    """When a forecast first gave a risk at or over `late_threshold`."""

    first_forecast: FirstForecast | None = None

    alerts: dict[str, OpenAlert] = field(default_factory=dict)
    """The open alerts by kind, and a rule's by `kind:rule`."""
    alert_times: AlertTimes | None = None
    """None once the case has ended."""
    backfilled_until: float = -inf
    """The end of the backfill that loaded the case."""
    withheld_until: float = -inf
    """Alerts up to this time wait for the rest of a backfill or a backlog."""
    rules_digest: str = ""
    """Names the rules that the alerts and the deadlines follow."""
    rule_changes: int = 0
    """How often the rules have changed between two messages. It keeps alert ids apart."""
    deadlines: tuple[tuple[float, str], ...] = ()
    """When each rule will be broken, in epoch seconds, unless a step comes first."""
    alert_ids: tuple[str, ...] = ()
    """The ids that alerts have had since the latest message, so that none is used twice."""

    def dump(self) -> bytes:
        return b"".join([FORMAT.to_bytes(), cramjam.lz4.compress_block(_pack(self))])

    @classmethod
    def load(cls, record: bytes) -> Self:
        if (found := int.from_bytes(record[:1])) not in (1, FORMAT):
            raise FloorcastError(
                f"a stored case has format {found}, and this floorcast reads formats up to "
                f"{FORMAT}; upgrade floorcast"
            )
        try:
            if found == 1:
                return msgpack.decode(format_1.upgrade(record), type=cls)
            return msgpack.decode(cramjam.lz4.decompress_block(record[1:]), type=cls)
        except (cramjam.DecompressionError, msgspec.DecodeError) as error:
            raise FloorcastError(f"a stored case is damaged: {error}") from None

    def history(self, revision: int | None = None) -> CaseHistory:
        """The case's steps and orders as they are now, or as they were at an earlier revision."""
        later = self.revision - (revision or self.revision)
        return CaseHistory(self.messages.unpack(self.id)[: self.messages.count - later])

    def events(self) -> list[Event]:
        """The steps in time order, with corrections and voids applied."""
        return self.history().steps()

    def outlook_part(self) -> "Case":
        """As much of the record as its finish and its risk need."""
        assert self.forecast
        prediction = replace(self.forecast.prediction, next_activities=(), suffix=())
        forecast, summary = replace(self.forecast, prediction=prediction), CaseSummary(due=self.due)
        return Case(self.id, 0, summary=summary, forecast=forecast, alert_times=self.alert_times)

    @property
    def prediction(self) -> Prediction | None:
        """The latest one that was sent."""
        return self.sent or (self.forecast.prediction if self.forecast else None)

    @property
    def position(self) -> int:
        return self.summary.position

    @property
    def due(self) -> datetime | None:
        return self.summary.due or self.target

    @property
    def has_ended(self) -> bool:
        return self.summary.ended

    @property
    def is_cancelled(self) -> bool:
        return self.summary.is_cancelled

    @property
    def is_empty(self) -> bool:
        return self.summary.is_empty


def check_order_size(orders: list[Order]) -> None:
    """The summary repeats what the orders say, so that must fit into one message."""
    attributes = {name: value for order in orders for name, value in order.attributes.items()}
    if len(_pack(attributes)) > MAX_MESSAGE_BYTES:
        limit = f"{MAX_MESSAGE_BYTES} bytes"
        raise MessageError("attributes", f"the case's orders would hold over {limit} of these")


def _check_size(packed: bytearray) -> None:
    """An export repeats its case's attributes on every row, and those compress to little."""
    if len(packed) > MAX_COMPRESSED_BYTES and (
        len(packed) > MAX_HISTORY_BYTES
        or len(cramjam.lz4.compress_block(packed)) > MAX_COMPRESSED_BYTES
    ):
        limit = f"{MAX_HISTORY_BYTES} bytes, or {MAX_COMPRESSED_BYTES} compressed"
        raise MessageError("case_id", f"the case is at its limit of {limit}")


def _hash(event_id: str) -> bytes:
    """A match only sends an event the slow way, where the ids themselves are compared."""
    return crc32(event_id.encode()).to_bytes(4)
