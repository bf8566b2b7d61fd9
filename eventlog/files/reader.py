"""Reads a file, a folder, a query or a frame as a table of text, and interprets that as a Log."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from floorcast.eventlog.errors import FloorcastError, naming
from floorcast.eventlog.files.columns.activities import date_only_activities, split_activities
from floorcast.eventlog.files.columns.attributes import attribute_columns, read_attribute
from floorcast.eventlog.files.columns.fields import is_an_id, read_fields
from floorcast.eventlog.files.columns.layout import flatten_log
from floorcast.eventlog.files.columns.lifecycle import find_lifecycle, pair_starts
from floorcast.eventlog.files.columns.order_fields import order_fields_named
from floorcast.eventlog.files.columns.reversals import drop_reversals
from floorcast.eventlog.files.columns.roles import find_roles
from floorcast.eventlog.files.columns.spellings import find_spellings
from floorcast.eventlog.files.corrections import drop_overtaken
from floorcast.eventlog.files.folder import list_exports, read_exports
from floorcast.eventlog.files.formats.files import read_file
from floorcast.eventlog.files.formats.frames import read_object
from floorcast.eventlog.files.formats.grid import TableKind
from floorcast.eventlog.files.log import Log
from floorcast.eventlog.files.orders import with_orders
from floorcast.eventlog.files.overlaps import drop_superseded, identify_rows
from floorcast.eventlog.files.table import TextTable, unused_name
from floorcast.eventlog.location import DatabaseUrl, Location, locate
from floorcast.eventlog.log_format import REQUIRED_ROLES, ROLES, LogFormat
from floorcast.eventlog.messages.names import JOINED, name_key, roles_named
from floorcast.eventlog.messages.schema import Order, OtherMessage
from floorcast.eventlog.messages.translator import Translator

Chosen = TypeVar("Chosen", bound=LogFormat)

LOG = TableKind("logs", roles_named, 3, "--sheet")
_ORDERS = TableKind("orders", order_fields_named, 2, "--orders-sheet", keeps_lists=True)


def read_log(
    source: Any, log_format: LogFormat | None = None, learned: LogFormat | None = None
) -> Log:
    """Reads a file, a folder of exports, a database's URL, a frame, a pm4py log or messages.

    What `log_format` sets always holds. `learned`, a model's format, holds where it fits the log.
    With None for a source, the Log has only the orders of the format's orders file.
    """
    location = locate(source) if isinstance(source, str | PathLike | DatabaseUrl) else None
    chosen = with_orders_located(log_format or LogFormat(), location)
    learned = learned or LogFormat()
    merged = chosen.over(learned)
    if location:
        with naming(location):
            log = _read_located(location, chosen, learned)
    elif source is None and chosen.orders:
        log = Log(interpret(read_object([], merged), chosen, learned).frame, merged.to_keep())
    else:
        log = interpret(read_object(source, merged), chosen, learned)
    if not chosen.orders:
        return log
    # The log's encoding says nothing of another file.
    of_orders = chosen if source is None else chosen.model_copy(update={"encoding": None})
    places: Sequence[Location] = [chosen.orders]
    if isinstance(chosen.orders, Path) and chosen.orders.is_dir():
        with naming(chosen.orders):
            places = _exports(chosen.orders, location, log.notes)
    tables = ((place, read_orders(place, of_orders, log.format)) for place in places)
    return with_orders(log, tables, chosen, merged.attribute_types)


def with_orders_located(chosen: Chosen, log: Location | None) -> Chosen:
    """The settings with both `orders` and `orders_query`, where one of them implies the other."""
    is_database = isinstance(log, DatabaseUrl)
    if chosen.orders_query and not chosen.orders:
        if not is_database:
            raise FloorcastError("--orders-query needs a database: give its URL with --orders")
        return chosen.model_copy(update={"orders": log})
    if chosen.orders and not (chosen.orders_query or is_database):
        return chosen.model_copy(update={"orders_query": chosen.query})
    return chosen


def read_orders(place: Location, chosen: LogFormat, of_log: LogFormat) -> TextTable:
    """The table of one orders file, or of the orders' query."""
    with naming(place):
        if isinstance(place, Path):
            own = {"sheet": chosen.orders_sheet, "encoding": chosen.encoding}
            return read_file(place, of_log.model_copy(update=own), _ORDERS)
        from floorcast.eventlog.files.database import changed_column, read_database

        table = read_database(place, chosen.orders_query, chosen.database_password, True)
    if changed := changed_column(table.cells.columns, None):
        table.cells = table.cells.drop({changed} - {*chosen.over(of_log).order_columns.values()})
    return table


def _read_located(location: Location, chosen: LogFormat, learned: LogFormat) -> Log:
    if isinstance(location, DatabaseUrl):
        # SQLAlchemy takes a third of a second to import, which reading a file need not cost.
        from floorcast.eventlog.files.database import changed_column, read_database

        table = read_database(location, chosen.query, chosen.database_password, False)
        table.changed_column = changed_column(table.cells.columns, chosen.changed_column)
    elif location.is_dir():
        notes: list[str] = []
        paths = dict(enumerate(_exports(location, chosen.orders, notes), start=1))
        table, learned = read_exports(paths, chosen, learned, LOG)
        table.notes = notes + table.notes
        if table.cells.height:
            drop_superseded(table, identify_rows(table, chosen, learned))
    else:
        table = read_file(location, chosen.over(learned), LOG)
    return interpret(table, chosen, learned)


def _exports(folder: Path, excluded: Location | None, notes: list[str]) -> list[Path]:
    paths, left_out = list_exports(folder, excluded)
    if not paths:
        raise FloorcastError(" ".join(["the folder holds no export.", *left_out]))
    notes += left_out
    return paths


def interpret(table: TextTable, chosen: LogFormat, learned: LogFormat) -> Log:
    """Finds each column's role, reads the fields and attributes, and sorts the events.

    `chosen` is what the user set, and `learned` is a model's format.
    """
    if not table.cells.width:
        table.cells = pl.DataFrame(schema=dict.fromkeys(REQUIRED_ROLES, pl.String))
        chosen = chosen.model_copy(update={"columns": {}})
    log_format = chosen.over(learned)

    table.clock_seconds = log_format.clock_seconds
    log_format.columns = columns = find_roles(table, chosen.columns, learned)
    log_format.clock_seconds = table.clock_seconds
    flatten_log(table, columns)
    used = {part for name in columns.values() for part in (name, *name.split(JOINED))}
    free = [name for name in table.cells.columns if name not in {*used, table.changed_column}]
    marks = drop_reversals(table, columns, _untyped(free, chosen))
    free = [name for name in free if name not in marks]
    find_spellings(table, free, chosen, log_format)

    frame = read_fields(table, log_format)
    # A model that learned the lifecycle as an attribute learned each of its rows as a step.
    unknown = _untyped(free, chosen if chosen.lifecycle_column else log_format)
    lifecycle = find_lifecycle(frame, table, unknown, log_format.lifecycle_column)
    log_format.lifecycle_column = lifecycle
    if lifecycle:
        frame = pair_starts(frame, table, lifecycle)
        free.remove(lifecycle)
    guessed_id = (
        "event_id" in columns and "event_id" not in chosen.columns and not table.has_changes
    )
    # A column of that very name which was no id in a longer log is none in a few rows either.
    was_no_id = unused_name("event_id", ROLES) in learned.attribute_types
    if guessed_id and (was_no_id or not is_an_id(frame, table, columns["event_id"])):
        frame = frame.drop("event_id")
        free.append(columns.pop("event_id"))

    frame = drop_overtaken(frame, table)
    frame = split_activities(frame, log_format)
    if "date_only_activities" not in chosen.model_fields_set:
        found = date_only_activities(frame, log_format.timezone)
        log_format.date_only_activities = sorted({*learned.date_only_activities, *found})

    sources = attribute_columns(table, free, log_format)
    read = {
        name: read_attribute(table, column, name, log_format) for name, column in sources.items()
    }
    log_format.attribute_types = {name: kind for name, (_, kind) in read.items()}
    fields = [frame[role] for role in ROLES if role in frame.columns]
    frame = pl.DataFrame(fields + [values for values, _ in read.values()])

    order = frame.select(pl.arg_sort_by("timestamp", maintain_order=True)).to_series()
    if not frame.height:
        table.notes.append("The log holds no events.")
    _retype_orders(table, log_format)
    others = _placed(table, frame["timestamp"].gather(order), table.lines.gather(order))
    frame = frame if order.is_sorted() else frame[order]
    return Log(frame, log_format.to_keep(), table.notes, others)


def _untyped(columns: list[str], log_format: LogFormat) -> list[str]:
    """The columns that the format does not know as attributes."""
    known = set(map(name_key, log_format.attribute_types))
    return [name for name in columns if name_key(name) not in known]


def _retype_orders(table: TextTable, log_format: LogFormat) -> None:
    """Gives orders' attributes the types of the events' columns, and learns their other numbers."""
    translator, held = Translator(log_format), defaultdict(set)
    for _, message in table.other_messages:
        if isinstance(message, Order) and message.attributes:
            message.attributes = translator.retype(message.attributes)
            for name, value in message.attributes.items():
                held[name].add(type(value))
    for name, types in held.items():
        if types <= {int, float}:
            log_format.attribute_types[name] = "number"


def _placed(table: TextTable, times: pl.Series, lines: pl.Series) -> list[tuple[int, OtherMessage]]:
    """Each message that is no event, with the number of events that come before it."""
    if not table.other_messages:
        return []
    events = list(zip(times, lines, strict=True))
    others = sorted(table.other_messages, key=lambda other: other[1].timestamp)
    return [(bisect(events, (message.timestamp, line)), message) for line, message in others]
