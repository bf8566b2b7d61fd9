"""Reads a planned route: each step a name, or an object with its resource and its hours."""

import re
from contextlib import suppress
from typing import Any

from floorcast.eventlog.errors import MessageError
from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.messages.names import name_key
from floorcast.eventlog.messages.records import parse_json
from floorcast.eventlog.messages.schema import MAX_NAME_LENGTH, MAX_STEP_HOURS, PlannedStep
from floorcast.eventlog.messages.values import (
    BLANKS,
    as_text,
    read_clock,
    read_name,
    read_number,
    shown,
    tidy,
)

_FIELDS = PlannedStep.__struct_fields__


def read_route(route: Any, log_format: LogFormat) -> Any:
    """The steps of a list. Anything else is returned as it is, for the schema to judge."""
    if isinstance(route, str):  # A change stream sends a database's JSON column as text.
        with suppress(MessageError):
            route = parse_json(route)
    if not isinstance(route, list):
        return route
    steps = []
    for place, step in enumerate(route, 1):
        try:
            steps.append(read_step(step, log_format))
        except MessageError as error:
            raise MessageError("route", f"step {place}: {error}") from None
    return steps


def read_step(sent: object, log_format: LogFormat) -> str | PlannedStep:
    """A name stays a name. Raises MessageError for what is no step."""
    fields = _fields(sent, log_format) if isinstance(sent, dict) else {"activity": sent}
    name = _name("activity", fields)
    if not name:
        raise MessageError("activity", "is missing or empty")
    activity, named = log_format.split(name)
    if not isinstance(sent, dict):
        return activity
    hours = _hours(fields.get("hours"), log_format)
    return PlannedStep(activity, _name("resource", fields) or named, hours)


def _fields(sent: dict[str, Any], log_format: LogFormat) -> dict[str, Any]:
    """No unknown field is passed over, since misspelt `hours` would give a wrong date unseen."""
    own = {name_key(column): role for role, column in log_format.columns.items()}
    fields = {}
    for name, value in sent.items():
        key = name_key(name)
        field = key if key in _FIELDS else own.get(key)
        if field not in _FIELDS:
            raise MessageError(None, f"{shown(name)} is not one of {', '.join(_FIELDS)}")
        if value is not None:
            fields[field] = value
    return fields


def _name(field: str, fields: dict[str, Any]) -> str | None:
    name = read_name(field, fields.get(field, ""))
    if name and len(name) > MAX_NAME_LENGTH:
        raise MessageError(field, f"is over the limit of {MAX_NAME_LENGTH} characters")
    return name


def _hours(sent: object, log_format: LogFormat) -> float | None:
    text = tidy(as_text(sent) or "")
    if not text or text.lower() in BLANKS:
        return None
    comma = log_format.decimal_comma if isinstance(sent, str) else False
    if comma is None and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        reason = "may have decimals or thousands; set decimal_comma, or send a number"
        raise MessageError("hours", f"{shown(sent)} {reason}")
    hours = read_clock(text) if ":" in text else read_number(text, bool(comma), or_else=True)
    if hours is None or not 0 <= hours <= MAX_STEP_HOURS:
        raise MessageError("hours", f"{shown(sent)} is not a number from 0 to {MAX_STEP_HOURS:,}")
    return hours
