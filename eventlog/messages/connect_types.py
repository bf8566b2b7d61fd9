"""Reads the decimals and times that Kafka Connect and Debezium write as bytes and counts."""

from base64 import b64decode
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any

import msgspec

from floorcast.eventlog.errors import MessageError
from floorcast.eventlog.messages.values import shown

_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
_DECIMAL, _TIMESTAMP = _CONNECT + "Decimal", _CONNECT + "Timestamp"
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_MAX_SCALE = 400  # No float is this large or this small.
_EPOCH = datetime(1970, 1, 1)
_DAY, _CLOCK, _BOTH = slice(10), slice(11, None), slice(None)
# For each type, the nanoseconds in one count, and the part of an ISO 8601 text that it gives.
_COUNTS = {
    _CONNECT + "Date": (86_400 * 10**9, _DAY),
    _CONNECT + "Time": (10**6, _CLOCK),
    _TIMESTAMP: (10**6, _BOTH),
    _DEBEZIUM + "Date": (86_400 * 10**9, _DAY),
    _DEBEZIUM + "Time": (10**6, _CLOCK),
    _DEBEZIUM + "MicroTime": (10**3, _CLOCK),
    _DEBEZIUM + "NanoTime": (1, _CLOCK),
    _DEBEZIUM + "Timestamp": (10**6, _BOTH),
    _DEBEZIUM + "MicroTimestamp": (10**3, _BOTH),
    _DEBEZIUM + "NanoTimestamp": (1, _BOTH),
}
# These end in Z, although their columns have no zone.
_ISO_TEXTS = {_DEBEZIUM + name for name in ("IsoDate", "IsoTime", "IsoTimestamp")}
# PostgreSQL does not repeat a long text that an update has left as it was.
_UNAVAILABLE = "__debezium_unavailable_value"


class ConnectSchema(msgspec.Struct, gc=False):
    """The type of a message, or of one of its fields."""

    field: str = ""
    name: str | None = None
    parameters: dict[str, Any] | None = None
    fields: list["ConnectSchema"] = []
    items: "ConnectSchema | None" = None

    def of(self, *names: str) -> "ConnectSchema":
        """The type of the first field that has one of these names."""
        return next((each for each in self.fields if each.field in names), NO_SCHEMA)


NO_SCHEMA = ConnectSchema()


def read_schema(sent: object) -> ConnectSchema:
    """Some producers send only a schema's name, which tells no types."""
    try:
        return msgspec.convert(sent, ConnectSchema) if isinstance(sent, dict) else NO_SCHEMA
    except (msgspec.ValidationError, RecursionError) as error:
        raise MessageError("schema", f"is not Kafka Connect's: {error!s:.200}") from None


def plain_values(row: dict[str, Any], schema: ConnectSchema, is_change: bool) -> dict[str, Any]:
    """The row as an export of its table would have it: numbers, and local times as text."""
    plain = {name: value for name, value in row.items() if value != _UNAVAILABLE}
    for name, value in plain.items():
        # A decimal with no fixed scale carries its own, and so needs no schema.
        has_scale = type(value) is dict and value.keys() == {"scale", "value"}
        if has_scale and (is_change or schema.of(name).name == _VARIABLE_DECIMAL):
            plain[name] = _decimal(name, value["value"], value["scale"])
    for column in schema.fields:
        name, kind = column.field, column.name
        value = plain.get(name)
        if kind == _DECIMAL and type(value) is str:
            plain[name] = _decimal(name, value, (column.parameters or {}).get("scale"))
        elif kind in _ISO_TEXTS and type(value) is str:
            plain[name] = value.removesuffix("Z")
        # Connect means an instant by its Timestamp, but Debezium uses it for a local time.
        elif kind in _COUNTS and type(value) is int and (is_change or kind != _TIMESTAMP):
            plain[name] = _local_time(value, *_COUNTS[kind])
        elif column.fields and type(value) is dict:
            plain[name] = plain_values(value, column, is_change)
        elif column.items and type(value) is list:
            plain[name] = [
                plain_values(item, column.items, is_change) if type(item) is dict else item
                for item in value
            ]
    return plain


def _decimal(name: str, digits: Any, scale: Any) -> int | float:
    """`digits` is a whole number in Base64, and `scale` of them stand after the point."""
    try:
        if digits and abs(places := int(scale)) <= _MAX_SCALE:
            whole = int.from_bytes(b64decode(digits, validate=True), signed=True)
            exact = whole / Fraction(10) ** places
            nearest = float(exact)
            return int(exact) if exact.denominator == 1 else nearest
    except (TypeError, ValueError, OverflowError):
        pass
    reason = f"{shown(digits)} with the scale {shown(scale)} is not a decimal in Base64"
    raise MessageError(name, reason)


def _local_time(count: int, nanoseconds: int, part: slice) -> str | None:
    """None stands for a time past any calendar, such as PostgreSQL's infinity."""
    try:
        return (_EPOCH + timedelta(microseconds=count * nanoseconds // 1000)).isoformat()[part]
    except OverflowError:
        return None
