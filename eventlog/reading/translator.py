"""Reads one JSON message in a plant's spelling, as the log reader reads a row."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar, get_args
from zoneinfo import ZoneInfo

import msgspec

from floorcast.eventlog.errors import MessageError
from floorcast.eventlog.log_format import REQUIRED_ROLES, ROLES, TIME_ROLES, LogFormat, Role
from floorcast.eventlog.messages import Acknowledge, Event, Message, Order, Status, Void
from floorcast.eventlog.reading.dates import (
    YEARS,
    AmbiguousDate,
    end_of_due_day,
    instants,
    read_date,
)
from floorcast.eventlog.reading.names import JOINED, STARTS, attribute_name, key, shares_its_day
from floorcast.eventlog.reading.records import ATTRIBUTES, Record, Scalar, flat_record
from floorcast.eventlog.reading.values import BLANKS, TRUTH, as_text, read_number, shown, tidy

Valid = TypeVar("Valid")

_KINDS: dict[Scalar | None, type[Message]] = {"order": Order, "void": Void}


class Translator:
    def __init__(self, log_format: LogFormat) -> None:
        self._format = log_format
        self._zone = ZoneInfo(log_format.timezone)
        self._columns = {role: path.split(JOINED) for role, path in log_format.columns.items()}
        self._mapped = {path: name for name, path in log_format.attribute_paths.items()}
        self._known = {key(name): name for name in log_format.attribute_types}
        self._paths = {path for paths in self._columns.values() for path in paths} | {*self._mapped}
        # A plant may have a field of its own called type, even with "order" among its values.
        self._owns_type = "type" in {*self._paths, *self._known, log_format.lifecycle_column}

    def record(self, message: Any) -> Record:
        return flat_record(message, self._paths)

    def kind_of(self, record: Record) -> type[Message]:
        kind = _KINDS.get(record.get("type"), Event)
        if kind is not Event and self._owns_type and "activity" in self._find(record):
            return Event
        return kind

    def translate(self, message: Any) -> Message:
        record = self.record(message)
        kind = self.kind_of(record)
        if kind is not Event or record.get("type") == "event":
            del record["type"]
        elif message.get("type") and "activity" in message and not self._owns_type:
            raise MessageError("type", f"{shown(message['type'])} is not event, order or void")
        found = self._find(record)
        fields = self._fields(record, found, kind)
        for paths in found.values():
            for path in paths:
                record.pop(path, None)
        lifecycle = self._format.lifecycle_column
        if lifecycle and str(record.pop(lifecycle, "")).lower() in STARTS:
            reason = "a start is no event: send the completion alone, with its start_timestamp"
            raise MessageError(lifecycle, reason)
        if "backfill" not in self._known and "backfill" in record:
            fields["backfill"] = self._field("timestamp", "backfill", record.pop("backfill"))
        if kind is Order:
            fields["status"] = _status(record.pop("status", ""))
            route = record.pop("route", message.get("route"))
            fields["route"] = list(map(self._planned, route)) if type(route) is list else route
        elif kind is Event:
            fields["activity"], named = self._format.split(fields["activity"])
            fields.setdefault("resource", named)
        if kind is not Void:
            fields["attributes"] = self._attributes(record)
        return _validated(fields, kind)

    def acknowledgement(self, message: dict[str, Any]) -> Acknowledge:
        record = self.record(message)
        roles: dict[str, Role] = {
            "case_id": "case_id",
            "timestamp": "timestamp",
            "until": "timestamp",
        }
        read = {n: self._field(role, n, record[n]) for n, role in roles.items() if n in record}
        return _validated(record | read, Acknowledge)

    def _planned(self, step: object) -> str:
        return self._format.split(_name("route", step) or "")[0]

    def _find(self, record: Record) -> dict[Role, list[str]]:
        """The paths that hold each field: the mapped ones, or else floorcast's own name."""
        found = {}
        for role, mapped in self._columns.items():
            paths = [path if path in record else _alike(record, path) for path in mapped]
            if all(paths):
                found[role] = paths
        taken = {path for paths in found.values() for path in paths}
        if taken <= set(ROLES) and all(role in record for role in ("case_id", "timestamp")):
            found, taken = {}, set()  # floorcast's own message, in which no mapping swaps names
        own: dict[Role, list[str]] = {r: [r] for r in ROLES if r in record and r not in taken}
        return own | found

    def _fields(
        self, record: Record, found: dict[Role, list[str]], kind: type[Message]
    ) -> dict[str, Any]:
        columns = {role: JOINED.join(paths) for role, paths in found.items()}
        fields: dict[str, Any] = {}
        for role, paths in found.items():
            if role in kind.__struct_fields__:
                sent = " ".join(str(record[p]) for p in paths) if paths[1:] else record[paths[0]]
                if (value := self._field(role, columns[role], sent)) is not None:
                    fields[role] = value
        for role in (*REQUIRED_ROLES, "event_id") if kind is Void else REQUIRED_ROLES:
            if role in kind.__struct_fields__ and role not in fields:
                mapped = self._format.columns.get(role, role)
                also = f", and so is {shown(mapped)}" if mapped != role else ""
                raise MessageError(role, f"is missing or empty{also}")
        start, end = fields.get("start_timestamp"), fields["timestamp"]
        if start and start > end and shares_its_day(columns):
            fields["timestamp"] = end + timedelta(days=1)
        return fields

    def _field(self, role: Role, path: str, value: Scalar) -> Any:
        if role not in (*TIME_ROLES, "final"):
            return _name(path, value)
        text = tidy(as_text(value) or "")
        if not text or text.lower() in BLANKS:
            return None
        if role == "final":
            if text.lower() not in TRUTH:
                raise MessageError(path, f"{shown(value)} is not true or false")
            return TRUTH[text.lower()]
        moment = self._moment(path, text, is_due=role == "due")
        if role == "timestamp" and not moment:
            raise MessageError(
                path, f"{shown(text)} is outside the years {YEARS[0]} to {YEARS[-1]}"
            )
        return moment

    def _moment(self, path: str, text: str, is_due: bool = False) -> datetime | None:
        """None for a database's stand-in date."""
        try:
            moment = read_date(text, self._format.day_first)
        except AmbiguousDate:
            reason = "could have the day or the month first; set day_first, or send ISO 8601"
        except ValueError:
            reason = "is not a date; send one like 2027-01-04T09:30:00Z"
        else:
            if is_due and (end := end_of_due_day(text, moment, self._zone)):
                return end
            return instants(moment, self._zone)[0] if moment.year in YEARS else None
        raise MessageError(path, f"{shown(text)} {reason}")

    def _attributes(self, record: Record) -> dict[str, Scalar]:
        attributes = {}
        for path, sent in record.items():
            name = self._mapped.get(path) or attribute_name(path.removeprefix(ATTRIBUTES))
            if name not in self._format.attribute_types:
                name = self._known.get(key(name), name)
            if (value := self._attribute(name, sent)) is not None:
                attributes[name] = value
        return attributes

    def _attribute(self, name: str, value: Scalar) -> Scalar | None:
        """In the type that it had in training, where it can be read so."""
        kind = self._format.attribute_types.get(name)
        text = tidy(as_text(value) or "")
        if not text or (kind not in (None, "text") and text.lower() in BLANKS):
            return None
        if kind == "boolean" and text.lower() in TRUTH:
            return TRUTH[text.lower()]
        if kind == "date":
            with suppress(MessageError):
                moment = self._moment(name, text)
                return moment.astimezone(UTC).isoformat()[:-6] + "Z" if moment else None
        if kind == "number" and isinstance(value, str):
            number = read_number(text, bool(self._format.decimal_comma), or_else=True)
            if number is not None:
                return int(number) if number.is_integer() and abs(number) < 2**53 else number
        is_long_id = type(value) is int and not -(2**63) <= value < 2**63
        return text if kind == "text" or isinstance(value, str) or is_long_id else value


def _alike(record: Record, wanted: str) -> str:
    """The path that differs only in case and spaces, if there is one."""
    wanted = key(wanted)
    return next((path for path in record if key(path) == wanted and path not in ROLES), "")


def _name(path: str, value: object) -> str | None:
    if isinstance(value, str):
        return tidy(value) or None
    is_whole = type(value) is int or (
        type(value) is float and value % 1 == 0 and abs(value) < 2**53
    )
    if not is_whole:
        raise MessageError(path, f"{shown(value)} is not a text or a whole number")
    return as_text(value)


def _status(value: object) -> str | None:
    status = tidy(str(value)).lower().replace("canceled", "cancelled")
    if status and status not in get_args(Status):
        raise MessageError("status", f"{shown(value)} is not one of {', '.join(get_args(Status))}")
    return status or None


def _validated(fields: dict[str, Any], kind: type[Valid]) -> Valid:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).rpartition(" - at `$.")
        field = path.partition("[")[0].rstrip("`") if reason else None
        raise MessageError(field, (reason or path)[:200]) from None
