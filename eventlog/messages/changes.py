"""Rejects a database's changed row where reading it as a booking would be a guess."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from floorcast.eventlog.errors import MessageError
from floorcast.eventlog.log_format import TIME_ROLES, LogFormat, Role
from floorcast.eventlog.messages.dates import UNKNOWN_ZONE, ZoneNeeded, read_date
from floorcast.eventlog.messages.envelopes import INSERT, SNAPSHOT, UPDATE, RowChange
from floorcast.eventlog.messages.field_map import FieldMap
from floorcast.eventlog.messages.names import REVERSED, REVERSED_COUNTER, field_key
from floorcast.eventlog.messages.records import FlatRecord
from floorcast.eventlog.messages.values import BLANKS, TRUTH, as_text, read_value, shown, tidy

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/][A-Za-z0-9+/=]|==)")
# A decimal is short, and does not start with two empty bytes as SQL Server's rowversion does.
_LIKE_A_DECIMAL = re.compile(r"(?!AAA).{2,15}=")
# Padding or a capital in its midst tells Base64 from a slip such as High or 12kg.
_LIKE_NO_WORD = re.compile(r"=$|^[A-Z](?=.*[a-z]).*[A-Z0-9+/]")
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_SEND_SCHEMAS = "set value.converter.schemas.enable=true"
IN_BASE64 = (
    "looks like a decimal in Base64, whose scale only the schema tells. In Debezium, "
    f"{_SEND_SCHEMAS} or decimal.handling.mode=double. If it is text, say so in attribute_types"
)
_BOOKING: tuple[Role, ...] = ("case_id", "event_id")


def check_decimals(
    change: RowChange, row: FlatRecord, field_map: FieldMap, log_format: LogFormat
) -> None:
    """Rejects a decimal whose point cannot be placed."""
    types = {path: kind for path, _, kind in field_map.attributes}
    for path, value in row.items():
        if type(value) is not str or (kind := types.get(path)) == "text":
            continue
        if kind == "number" and log_format.decimal_comma and _LIKE_THOUSANDS.fullmatch(value):
            reason = "could be a decimal or have thousands; set decimal.handling.mode=double"
            raise MessageError(path, f"{shown(value)} {reason}")
        if not change.has_schema and _BASE64.fullmatch(value):
            is_unreadable = kind == "number" and read_value(value, kind, log_format) is None
            if _LIKE_A_DECIMAL.fullmatch(value) or (is_unreadable and value.lower() not in BLANKS):
                raise MessageError(path, f"{shown(value)} {IN_BASE64}")


def check_lost_numbers(row: FlatRecord, field_map: FieldMap) -> None:
    """Rejects Base64 where a number should be, since a flattened row may have no marks."""
    for path, _, kind in field_map.attributes:
        text = str(row[path]) if kind == "number" else ""
        if _BASE64.fullmatch(text) and _LIKE_NO_WORD.search(text):
            raise MessageError(path, f"{shown(text)} {IN_BASE64}")


def holds_decimals(texts: Collection[str]) -> bool:
    """Whether all these texts are short Base64, and not only by chance as the word Head is."""
    is_base64 = all(len(text) <= 8 and _BASE64.fullmatch(text) for text in texts)
    return is_base64 and any(text.endswith("=") for text in texts)


def check_local_times(row: FlatRecord, field_map: FieldMap, log_format: LogFormat) -> None:
    """Rejects a count since 1970 in a row with no schema, unless the plant keeps UTC.

    Debezium counts a column with no zone as if it were in UTC, and a program counts true UTC.
    """
    if log_format.timezone == "UTC":
        return
    times = [column for role, column, _ in field_map.fields if role in TIME_ROLES]
    # A log's reader may yet take any column for the timestamp.
    for path in times if field_map.column("timestamp") else row:
        if type(count := row.get(path)) is int and _counts_milliseconds_or_less(count):
            if log_format.timezone == UNKNOWN_ZONE:
                raise ZoneNeeded
            raise MessageError(
                path,
                f"{count} could be a time in UTC or in {log_format.timezone}. "
                f"In Debezium, {_SEND_SCHEMAS}, or map a column that has a zone",
            )


def _counts_milliseconds_or_less(count: int) -> bool:
    """Debezium never counts seconds, so those are a program's."""
    with suppress(ValueError):
        return count > 10**11 and read_date(str(count), None).tzinfo is not None
    return False


def check_own_time(change: RowChange, field_map: FieldMap, of_envelope: Collection[str]) -> None:
    """Only an insert happens at the time of its step."""
    column = field_map.column("timestamp")
    if column in of_envelope and change.operation != INSERT:
        harm = {
            SNAPSHOT: "a snapshot would book all history as done now",
            UPDATE: "an update would move the step that has its event_id",
        }.get(change.operation or "", "with no __op, this may be a snapshot or an update")
        reason = f"is the time of the change, so {harm}. Map timestamp to a column of the row"
        raise MessageError(column, reason)


def booking_of(row: FlatRecord, field_map: FieldMap) -> dict[str, str]:
    """The case and the id that the row names, as far as it does."""
    found = {role: tidy(as_text(row.get(field_map.column(role))) or "") for role in _BOOKING}
    # Where PostgreSQL tells only a row's key, Debezium fills the other columns with 0 and "".
    if found["case_id"] == "0" and not row.get(field_map.column("activity")):
        found["case_id"] = ""
    return {role: text for role, text in found.items() if text}


def check_update(now: Mapping[str, str], before: Mapping[str, str]) -> None:
    """An update corrects the booking that it names, which must be the one that it named before."""
    for role in reversed(_BOOKING):
        if role not in now:
            reason = "is missing, so this update would be a second step. Map event_id to the row's "
            raise MessageError(role, reason + "key, and case_id to its order, in `columns`")
        if before.get(role, now[role]) != now[role]:
            raise MessageError(
                role,
                f"an update from {shown(before[role])} to {shown(now[role])} makes another "
                "booking. Send a void for the old one, and the new one as an event",
            )


def is_reversed(row: FlatRecord, field_map: FieldMap) -> bool:
    """Whether SAP marks the booking as taken back, which voids it by its event_id.

    The row that takes it back has an id of its own, and so is rejected.
    """
    for path in field_map.reversal_marks:
        key, text = field_key(path), tidy(as_text(row[path]) or "")
        is_count = key in REVERSED_COUNTER and text.isdecimal()
        is_set = bool(text.strip("0")) if is_count else TRUTH.get(text.lower())
        if is_set and key in REVERSED and "event_id" in booking_of(row, field_map):
            return True
        if is_set:
            raise MessageError(
                path,
                f"{shown(text)} marks a reversed booking or its reversal, which is no step. "
                "To undo a booking, send it again with its event_id and STOKZ, or send a void",
            )
    return False


def check_delete(booking: Mapping[str, str]) -> None:
    for role in reversed(_BOOKING):
        if role not in booking:
            raise MessageError(
                role,
                "is missing, so this delete cannot void a booking. Map event_id to the row's key, "
                "and case_id to its order, in `columns`. PostgreSQL tells a deleted row's other "
                "columns only if the table has REPLICA IDENTITY FULL",
            )
