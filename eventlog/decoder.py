"""Turns what a producer sent into a valid message, or says which field is wrong and why."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from floorcast.eventlog.errors import MessageError
from floorcast.eventlog.log_format import REQUIRED_ROLES, ROLES, TIME_ROLES, LogFormat, Role
from floorcast.eventlog.messages import MAX_MESSAGE_BYTES, Event, Message, Order, Void
from floorcast.eventlog.reading import names
from floorcast.eventlog.reading.dates import YEARS, AmbiguousDate, instants, read_date
from floorcast.eventlog.reading.records import (
    ATTRIBUTES,
    Record,
    Scalar,
    as_json,
    flat_record,
    parsed,
)
from floorcast.eventlog.reading.values import BLANKS, TRUTH, as_text, read_number, shown, tidy

Input = bytes | str | Mapping[str, Any] | Message

_decode_event = msgspec.json.Decoder(Event).decode
_KINDS: dict[Scalar | None, type[Message]] = {"order": Order, "void": Void}
_PYTHON_TYPES = {"number": (int, float), "boolean": (bool,), "text": (str,), "date": (str,)}


class Decoder:
    def __init__(self, log_format: LogFormat) -> None:
        self._format = log_format
        self._zone = ZoneInfo(log_format.timezone)
        self._columns = {
            role: path.split(names.JOINED) for role, path in log_format.columns.items()
        }
        self._mapped = {path: name for name, path in log_format.attribute_paths.items()}
        self._known = {names.key(name): name for name in log_format.attribute_types}
        self._types = {
            name: _PYTHON_TYPES[kind] for name, kind in log_format.attribute_types.items()
        }
        self._dates = [name for name, kind in log_format.attribute_types.items() if kind == "date"]
        self.paths = {path for parts in self._columns.values() for path in parts} | {*self._mapped}

    def decode(self, sent: Input) -> Message:
        """Raises MessageError and nothing else, whatever was sent."""
        raw = sent if type(sent) is bytes else _as_bytes(sent)
        if len(raw) > MAX_MESSAGE_BYTES:
            raise MessageError(None, f"the message is over the limit of {MAX_MESSAGE_BYTES} bytes")
        try:
            event = _decode_event(raw)
        except (msgspec.DecodeError, UnicodeError):
            return self._translate(raw)
        return event if self._is_as_in_logs(event) else self._translate(raw)

    def kind_of(self, record: Record) -> type[Message]:
        kind = _KINDS.get(record.get("type"), Event)
        # A plant may have a field of its own called type, and "order" among its values.
        if kind is not Event and self._has_own_type() and self._find(record, "activity"):
            return Event
        return kind

    def _has_own_type(self) -> bool:
        return "type" in self.paths or "type" in self._known

    def _is_as_in_logs(self, event: Event) -> bool:
        """Whether the log reader would have changed nothing. Runs for every event."""
        texts = [event.case_id, event.activity, event.resource or "-", event.event_id or "-"]
        for name, value in event.attributes.items():
            if type(value) is str:
                texts.append(value)
            if type(value) not in self._types.get(name, ()) and (
                value is None or names.key(name) in self._known
            ):
                return False
        for text in texts:
            if text != text.strip() or not text or not (text.isascii() or text == tidy(text)):
                return False
        for name in self._dates:
            if not str(event.attributes.get(name, "Z")).endswith("Z"):
                return False
        due, start = event.due, event.start_timestamp
        return (not due or due.year in YEARS) and (not start or start.year in YEARS)

    def _translate(self, raw: bytes) -> Message:
        _refuse_other_formats(raw)
        message = parsed(raw.removeprefix(b"\xef\xbb\xbf"))
        record = flat_record(message, self.paths)
        kind = self.kind_of(record)
        if kind is not Event or record.get("type") == "event":
            del record["type"]
        elif (
            "type" in message
            and "activity" in message
            and message["type"]
            and not self._has_own_type()
        ):
            raise MessageError("type", f"{shown(message['type'])} is not event, order or void")

        found = {role: paths for role in ROLES if (paths := self._find(record, role))}
        fields: dict[str, Any] = {}
        for role in ROLES:
            if role not in kind.__struct_fields__:
                continue
            field = names.JOINED.join(found.get(role) or self._columns.get(role) or [role])
            if role in found:
                values = [record[path] for path in found[role]]
                value = values[0] if len(values) == 1 else " ".join(map(str, values))
                fields[role] = self._field(role, field, value)
            if fields.get(role) is None:
                fields.pop(role, None)
                if role in REQUIRED_ROLES or (kind is Void and role == "event_id"):
                    raise MessageError(
                        role, "is missing or empty" + (f" at {field}" * (field != role))
                    )
        start = fields.get("start_timestamp")
        joined = {role: names.JOINED.join(paths) for role, paths in found.items()}
        if start and start > fields["timestamp"] and names.shares_its_day(joined):
            fields["timestamp"] = min(
                fields["timestamp"], datetime.max.replace(tzinfo=UTC) - timedelta(days=2)
            ) + timedelta(days=1)

        for path in {path for paths in found.values() for path in paths}:
            del record[path]
        if kind is Order:
            status, route = record.pop("status", None), message.get("route")
            fields["status"] = tidy(str(status or "")).lower() or None
            fields["route"] = (
                [_name("route", step) for step in route] if isinstance(route, list) else route
            )
            record.pop("route", None)
        if kind is not Void:
            fields["attributes"] = self._attributes(record)
        return _validated(fields, kind)

    def _find(self, record: Record, role: Role) -> list[str] | None:
        """The paths that hold a field. Floorcast's own name wins in floorcast's own message."""
        paths = self._columns.get(role, [role])
        is_own = "case_id" in record and "timestamp" in record
        if role in record and (is_own or paths[0] not in record):
            return [role]
        if all(path in record for path in paths):
            return None if is_own and paths[0] in ROLES else paths
        by_key = {names.key(path): path for path in record} if role in self._columns else {}
        loose = [by_key.get(names.key(path), "") for path in paths]
        return loose if all(loose) else None

    def _field(self, role: Role, field: str, value: Scalar) -> Any:
        if role not in (*TIME_ROLES, "final"):
            return _name(field, value)
        text = tidy(as_text(value) or "")
        if not text or text.lower() in BLANKS:
            return None
        if role == "final":
            if text.lower() not in TRUTH:
                raise MessageError(field, f"{shown(value)} is not true or false")
            return TRUTH[text.lower()]
        moment = self._moment(field, text)
        return moment if role == "timestamp" or moment.year in YEARS else None

    def _moment(self, field: str, text: str) -> datetime:
        try:
            moment = read_date(text, self._format.day_first)
            return (
                instants(moment, self._zone)[0]
                if moment.year in YEARS
                else moment.replace(tzinfo=UTC)
            )
        except AmbiguousDate:
            reason = "could have the day or the month first; set day_first, or send ISO 8601"
        except ValueError:
            reason = "is not a date; send one like 2027-01-04T09:30:00Z"
        raise MessageError(field, f"{shown(text)} {reason}")

    def _attributes(self, record: Record) -> dict[str, Scalar]:
        attributes = {}
        for path, sent in record.items():
            name = self._mapped.get(path) or names.attribute_name(path.removeprefix(ATTRIBUTES))
            name = name if name in self._types else self._known.get(names.key(name), name)
            if (value := self._attribute(name, sent)) is None:
                continue
            if (
                name not in self._types
                and path in record.keys() - {ATTRIBUTES + name}
                and names.key(name).startswith("lifecycle")
            ):
                if str(value).lower() in names.STARTS:
                    raise MessageError(
                        path, "a start is no event: send the completion, with start_timestamp"
                    )
            attributes[name] = value
        return attributes

    def _attribute(self, name: str, value: Scalar) -> Scalar | None:
        """In the type that it had in training, where it can be read so."""
        kind = self._format.attribute_types.get(name)
        text = tidy(as_text(value) or "")
        if not text or (kind not in (None, "text") and text.lower() in BLANKS):
            return None
        if kind == "text":
            return text
        if kind == "boolean":
            return TRUTH.get(text.lower(), value)
        if kind == "date":
            with suppress(MessageError):
                return self._moment(name, text).astimezone(UTC).isoformat().replace("+00:00", "Z")
        if kind == "number" and isinstance(value, str):
            comma = bool(self._format.decimal_comma)
            for mark in (comma, not comma):
                if (number := read_number(text, mark)) is not None:
                    return int(number) if number.is_integer() and abs(number) < 2**53 else number
        if type(value) is int and abs(value) >= 2**63:
            return text
        return text if isinstance(value, str) else value


def _as_bytes(sent: object) -> bytes:
    if isinstance(sent, str):
        return sent.encode(errors="surrogatepass")
    return bytes(sent) if isinstance(sent, bytes | bytearray | memoryview) else as_json(sent)


def _refuse_other_formats(raw: bytes) -> None:
    if raw.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b'{"', b"[")) and b"\0" not in raw[:4]:
        return
    if raw.startswith((b"\xff\xfe", b"\xfe\xff", b"{\0", b"\0{\0")):
        looks = "UTF-16"
    elif raw.startswith((b"Obj\1", b"\xc3\1")):
        looks = "Avro"
    elif raw.startswith(b"\0") and len(raw) > 5:
        looks = "Avro or Protobuf with a schema registry's header"
    elif raw.startswith(b"\x1f\x8b"):
        looks = "gzip"
    elif re.search(rb"[\0-\x08\x0b\x0c\x0e-\x1f]", raw):
        looks = "Avro, Protobuf or another binary format"
    else:
        return
    raise MessageError(None, f"the message looks like {looks}; floorcast reads JSON in UTF-8")


def _name(field: str, value: object) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise MessageError(field, f"{shown(value)} is not a text or a whole number")
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**53):
        raise MessageError(field, f"{shown(value)} is not a text or a whole number")
    return tidy(as_text(value) or "") or None


def _validated(fields: dict[str, Any], kind: type[Message]) -> Message:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).partition(" - at `$.")
        raise MessageError(path.partition("[")[0].rstrip("`") or None, reason[:200]) from None
