"""Reads one JSON message in a plant's spelling, as the log reader reads a row."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any, TypeVar, get_args
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from floorcast.eventlog.errors import MessageError
from floorcast.eventlog.log_format import REQUIRED_ROLES, ROLES, TIME_ROLES, LogFormat, Role
from floorcast.eventlog.messages.changes import (
    booking_of,
    check_decimals,
    check_delete,
    check_local_times,
    check_lost_numbers,
    check_own_time,
    check_update,
    is_reversed,
)
from floorcast.eventlog.messages.dates import (
    MIDNIGHT,
    SHORT_CLOCK,
    YEARS,
    AmbiguousDate,
    end_of_due_day,
    instants,
    read_date,
)
from floorcast.eventlog.messages.envelopes import (
    DELETE,
    SNAPSHOT,
    UPDATE,
    Envelope,
    RowChange,
    open_envelope,
)
from floorcast.eventlog.messages.field_map import FieldMap, find_fields, map_fields
from floorcast.eventlog.messages.names import JOINED, NO_COMPLETIONS, name_key
from floorcast.eventlog.messages.records import FlatRecord, Scalar, flat_records
from floorcast.eventlog.messages.routes import read_route
from floorcast.eventlog.messages.schema import (
    Acknowledge,
    Attributes,
    Availability,
    Event,
    LogMessage,
    Message,
    Order,
    Status,
    Void,
)
from floorcast.eventlog.messages.values import (
    BLANKS,
    TRUTH,
    as_text,
    read_name,
    read_value,
    shown,
    tidy,
)

MessageT = TypeVar("MessageT")

_KINDS: dict[Scalar | None, type[LogMessage]] = {
    "order": Order,
    "void": Void,
    "availability": Availability,
}
_NAMES = frozenset(ROLES) - {*TIME_ROLES, "final"}
_REQUIRED: dict[type[Message], tuple[Role, ...]] = {
    Event: REQUIRED_ROLES,
    Order: ("case_id", "timestamp"),
    Void: ("case_id", "timestamp", "event_id"),
}
_AVAILABILITY_FIELDS: dict[str, Role] = {
    "timestamp": "timestamp",
    "available": "final",
    "start": "timestamp",
    "end": "timestamp",
    "resource": "resource",
    "event_id": "event_id",
    "withdrawn": "final",
}
"""Each is read as this field of an event is."""
MAX_FIELD_MAPS = 256


class Translator:
    """Turns parsed JSON into a message, by a format's columns, spellings and types."""

    def __init__(self, log_format: LogFormat) -> None:
        self._format = log_format
        self._zone = ZoneInfo(log_format.timezone)
        self._known = set(map(name_key, log_format.attribute_types))
        columns = (part for path in log_format.columns.values() for part in path.split(JOINED))
        self._paths = {*columns, *log_format.attribute_paths.values()}
        self._field_map = lru_cache(MAX_FIELD_MAPS)(partial(map_fields, log_format))
        # A plant may have a field of its own called type, even with "order" among its values.
        self._owns_type = "type" in {*self._paths, *self._known, log_format.lifecycle_column}

    def kind_of(self, record: FlatRecord) -> type[LogMessage]:
        """Which kind of message the record is."""
        kind = _KINDS.get(record.get("type"), Event)
        if (
            kind is not Event
            and self._owns_type
            and "activity" in find_fields(self._format, record)
        ):
            return Event
        return kind

    def translate(self, message: Any) -> LogMessage:
        """The message that the JSON holds. Raises MessageError if it has none."""
        envelope = open_envelope(message)
        record = self.record(envelope)
        kind = self.kind_of(record)
        if issubclass(kind, Availability):
            return self._availability(envelope.content)
        if kind is not Event or record.get("type") == "event":
            del record["type"]
        elif message.get("type") and "activity" in message and not self._owns_type:
            reason = f"{shown(message['type'])} is not event, order, void or availability"
            raise MessageError("type", reason)
        field_map = self._field_map(tuple(record), kind)
        if field_map.reversal_marks and kind is Event and is_reversed(record, field_map):
            kind, field_map = Void, self._field_map(tuple(record), Void)
        fields = self._fields(record, field_map, kind)
        lifecycle = self._format.lifecycle_column
        if lifecycle and str(record.get(lifecycle)).lower() in NO_COMPLETIONS:
            reason = "only a completion is an event: send it alone, with its start_timestamp"
            raise MessageError(lifecycle, reason)
        if "backfill" in record and "backfill" not in self._known:
            fields["backfill"] = self._field("timestamp", "backfill", record["backfill"])
        elif envelope.change and envelope.change.operation == SNAPSHOT:
            fields["backfill"] = self._field("timestamp", "ts_ms", envelope.change.time)
        if kind is Order:
            fields["status"] = _status(record.get("status", ""))
            route = record.get("route", envelope.content.get("route"))
            fields["route"] = read_route(route, self._format)
        elif kind is Event:
            fields["activity"], named = self._format.split(fields["activity"])
            fields.setdefault("resource", named)
        if kind is not Void:
            fields["attributes"] = self._attributes(record, field_map)
            if len(fields["attributes"]) < len(field_map.attributes):
                check_lost_numbers(record, field_map)
        return _validated(fields, kind)

    def retype(self, attributes: Attributes) -> Attributes:
        """Attributes that were read before the format was known, in its names and types."""
        record = self.record(Envelope({"attributes": attributes}))
        return self._attributes(record, self._field_map(tuple(record), Order))

    def acknowledgement(self, message: dict[str, Any]) -> Acknowledge:
        """A planner's answer to an alert, with its id and times read as an event's are."""
        record = self.record(open_envelope(message))
        roles: dict[str, Role] = {
            "case_id": "case_id",
            "timestamp": "timestamp",
            "until": "timestamp",
        }
        read = {n: self._field(role, n, record[n]) for n, role in roles.items() if n in record}
        return _validated(record | read, Acknowledge)

    def record(self, envelope: Envelope) -> FlatRecord:
        """The message's values by dotted path. Those of a deleted row are a void's."""
        record, around = flat_records(envelope, self._paths)
        if envelope.change:
            return self._changed_row(envelope, envelope.change, record, around)
        record |= around
        if (
            envelope.event_id
            and self.kind_of(record) is Event
            and not self._field_map(tuple(record), Event).column("event_id")
        ):
            record["event_id"] = read_name("id", envelope.event_id) or ""
        return record

    def _changed_row(
        self, envelope: Envelope, change: RowChange, row: FlatRecord, around: FlatRecord
    ) -> FlatRecord:
        """An update keeps its booking's id, which makes it a correction. A delete is a void."""
        record = row | around
        kind, field_map = self.kind_of(record), self._field_map(tuple(record), Event)
        if change.operation == DELETE:
            if kind is not Event:
                reason = f"a deleted {record['type']} undoes nothing; send one that replaces it"
                raise MessageError("type", reason)
            return self._void(change, record, field_map)
        if kind is Event:
            if change.operation == UPDATE:
                before, _ = flat_records(
                    replace(envelope, content=change.before or {}), self._paths
                )
                check_update(booking_of(row, field_map), booking_of(before, field_map))
            check_own_time(change, field_map, around)
        elif kind is Availability and change.operation == UPDATE and "event_id" not in row:
            raise MessageError("event_id", "is missing, so this update would replace nothing")
        check_decimals(change, row, field_map, self._format)
        if not change.has_schema:
            check_local_times(row, field_map, self._format)
        return record

    def _void(self, change: RowChange, row: FlatRecord, field_map: FieldMap) -> FlatRecord:
        """It is dated no earlier than its step, so that it follows the step in a log."""
        booking = booking_of(row, field_map)
        check_delete(booking)
        times = [self._field("timestamp", "ts_ms", change.time)]
        with suppress(MessageError):  # The database may have told little more than the row's key.
            times.append(self._fields(row, field_map, Void)["timestamp"])
        if not any(times):
            reason = "is missing in this delete. Map it in `columns`, or add source.ts_ms"
            raise MessageError("timestamp", reason)
        return {"type": "void", "timestamp": max(filter(None, times)).isoformat(), **booking}

    def _availability(self, sent: dict[str, Any]) -> Availability:
        """No unknown field is passed over, since a misspelt `resource` would close the plant."""
        fields = {}
        for name, value in sent.items():
            if value is None or name == "type":
                continue
            if name not in _AVAILABILITY_FIELDS:
                known = ", ".join(_AVAILABILITY_FIELDS)
                raise MessageError(name, f"is no field of an availability message: it has {known}")
            if (read := self._field(_AVAILABILITY_FIELDS[name], name, value)) is not None:
                fields[name] = read
        needed = ["event_id"] if fields.get("withdrawn") else ["available", "start", "end"]
        for name in ["timestamp", *needed]:
            if name not in fields:
                why = ", and must name what is withdrawn" if name == "event_id" else ""
                raise MessageError(name, f"is missing or empty{why}")
        if "start" in fields and "end" in fields and fields["end"] <= fields["start"]:
            raise MessageError("end", f"{fields['end']} is not after the start, {fields['start']}")
        return _validated(fields, Availability)

    def _fields(
        self, record: FlatRecord, field_map: FieldMap, kind: type[Message]
    ) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for role, column, paths in field_map.fields:
            sent = self._joined(*map(record.get, paths)) if paths[1:] else record[column]
            if (value := self._field(role, column, sent)) is not None:
                fields[role] = value
        for role in _REQUIRED[kind]:
            if role not in fields:
                mapped = self._format.columns.get(role, role)
                also = f", and so is {shown(mapped)}" if mapped != role else ""
                raise MessageError(role, f"is missing or empty{also}")
        start, end = fields.get("start_timestamp"), fields["timestamp"]
        if field_map.shares_its_day and start and start > end:
            fields["timestamp"] = end + timedelta(days=1)
        return fields

    def _joined(self, *sent: object) -> str:
        """A date and its time of day, as one text."""
        day, *rest = (tidy(as_text(part) or "") for part in sent)
        clock = " ".join(rest)
        if self._format.clock_seconds and re.match(SHORT_CLOCK, clock):
            clock = clock.zfill(6)
        return f"{re.sub(MIDNIGHT, '', day)} {clock}"

    def _field(self, role: Role, path: str, value: Scalar) -> Any:
        """One field's value in the type of its role, or None if it is blank."""
        if role in _NAMES:
            return read_name(path, value)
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
        """The instant that a text names, or None for a stand-in date such as 9999-12-31."""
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

    def _attributes(self, record: FlatRecord, field_map: FieldMap) -> Attributes:
        return {
            name: value
            for path, name, kind in field_map.attributes
            if (value := read_value(record[path], kind, self._format)) is not None
        }


def _status(value: object) -> str | None:
    status = tidy(str(value)).lower().replace("canceled", "cancelled")
    if status and status not in get_args(Status):
        raise MessageError("status", f"{shown(value)} is not one of {', '.join(get_args(Status))}")
    return status or None


def _validated(fields: dict[str, Any], kind: type[MessageT]) -> MessageT:
    """Builds the message, and turns a breach of the schema's limits into a MessageError."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).rpartition(" - at `$.")
        field = path.partition("[")[0].rstrip("`") if reason else None
        raise MessageError(field, (reason or path)[:200]) from None
