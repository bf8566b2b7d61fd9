"""The columns that have no role: what each is called, and whether it holds numbers or text."""

from collections.abc import Iterable
from zoneinfo import ZoneInfo

import polars as pl

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.log_format import ROLES, AttributeType, LogFormat
from floorcast.eventlog.messages import MAX_ATTRIBUTES
from floorcast.eventlog.reading.names import attribute_name, key, names_an_id
from floorcast.eventlog.reading.records import ATTRIBUTES
from floorcast.eventlog.reading.table import Table, unused
from floorcast.eventlog.reading.time_columns import holds_dates, read_times, sample, without_blanks
from floorcast.eventlog.reading.values import NULLS, TRUTH, read_number, shown

_PLAIN_NUMBER = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?$"
_BOOLEANS = ("true", "false", "wahr", "falsch", "vrai", "faux")
_SHARE_THAT_DECIDES = 0.95
"""A few slips of the hand do not turn a column of numbers into text."""


def attribute_columns(table: Table, free: Iterable[str], log_format: LogFormat) -> dict[str, str]:
    """Each attribute's name, with its column."""
    fields = [table.cells[name] for name in log_format.columns.values()]
    mapped = {path: name for name, path in log_format.attribute_paths.items()}
    known = {key(name): name for name in log_format.attribute_types}
    found: dict[str, str] = {}
    for column in free:
        cells = table.cells[column]
        name = mapped.get(column) or attribute_name(column.removeprefix(ATTRIBUTES))
        if (
            name not in log_format.attribute_types
            and known.get(key(name)) not in table.cells.columns
        ):
            name = known.get(key(name), name)
        if column in mapped or column.startswith(ATTRIBUTES):
            pass
        elif cells.null_count() == len(cells):
            if column not in table.unnamed and len(cells):
                table.notes.append(f"Left out {shown(column)}: it is empty.")
            continue
        elif column.startswith(("Unnamed: ", "@@", "__index_level")) or (
            column in table.unnamed
            and cells.is_unique().all()
            and cells.str.contains(r"^\d+$").all()
        ):
            table.notes.append(f"Left out {shown(column)}: it numbers the rows.")
            continue
        elif twin := next(
            (field for field in fields if cells.equals(field)), None
        ) is not None and next(field.name for field in fields if cells.equals(field)):
            table.notes.append(f"Left out {shown(column)}: it repeats {shown(twin)}.")
            continue
        found[unused(name, [*ROLES, *found])] = column
    if len(found) > MAX_ATTRIBUTES:
        raise FloorcastError(
            f"{len(found)} attributes is over the limit of {MAX_ATTRIBUTES}; export fewer columns"
        )
    return found


def decimal_mark(table: Table, columns: Iterable[str]) -> bool | None:
    """Whether the log's numbers have decimal commas, where some number shows it."""
    marks = {_mark(sample(table.cells[name])) for name in columns} - {None}
    return marks.pop() if len(marks) == 1 else None


def _mark(values: Iterable[str]) -> bool | None:
    commas = points = 0
    for value in values:
        if "," in value or "." in value:
            with_comma, with_point = (
                read_number(value, mark) is not None for mark in (True, False)
            )
            commas += with_comma and not with_point
            points += with_point and not with_comma
    return None if commas == points else commas > points


def read_attribute(
    table: Table, column: str, name: str, log_format: LogFormat
) -> tuple[pl.Series, AttributeType]:
    """The values, and the type that was set, learned or declared, or else fits them."""
    cells = table.cells[column]
    given = log_format.attribute_types.get(name) or table.types.get(column)
    kind = given or _likely_type(cells, name)
    if kind != "text":
        written = without_blanks(cells)
        values = _READERS[kind](table, written, log_format)
        lost = written.is_not_null() & values.is_null()
        if given or lost.sum() <= (1 - _SHARE_THAT_DECIDES) * written.count():
            if lost.any():
                table.notes.append(f"Read {table.place(lost, column)} as missing: it is no {kind}.")
            return values.alias(name), kind
        if kind == "number":
            table.notes.append(
                f"Read {shown(name)} as text, because of {table.place(lost, column)}."
            )
    return (cells if table.from_messages else cells.replace(NULLS, None)).alias(name), "text"


def _likely_type(cells: pl.Series, name: str) -> AttributeType:
    values = sample(cells)
    if not values or names_an_id(name):
        return "text"
    if all(value.lower() in _BOOLEANS for value in values):
        return "boolean"
    numbers = sum(
        read_number(v, False) is not None or read_number(v, True) is not None for v in values
    )
    if numbers > len(values) / 2:
        return "text" if cells.str.contains(r"^(?:0\d+|\d{16,})$").any() else "number"
    return "date" if holds_dates(cells) else "text"


def _numbers(table: Table, cells: pl.Series, log_format: LogFormat) -> pl.Series:
    plain = cells.str.contains(_PLAIN_NUMBER).all()
    grouped = cells.str.contains(r"^[^.,]*\b[1-9]\d{0,2}[.,]\d{3}\D*$").fill_null(False)
    marked = cells.str.contains("[.,]").fill_null(False)
    if plain and (not marked.any() or (marked & ~grouped).any()):
        numbers = cells.cast(pl.Float64)
    else:
        texts = cells.drop_nulls().unique().to_list()
        comma = _mark(texts)
        if comma is None and grouped.any():
            comma = _settled_mark(table, cells, grouped, log_format.decimal_comma)
        read = [_either(text, bool(comma)) for text in texts]
        numbers = cells.replace_strict(texts, read, default=None, return_dtype=pl.Float64)
    whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
    return numbers.cast(pl.Int64) if whole else numbers


def _either(text: str, decimal_comma: bool) -> float | None:
    number = read_number(text, decimal_comma)
    return read_number(text, not decimal_comma) if number is None else number


def _settled_mark(table: Table, cells: pl.Series, rows: pl.Series, comma: bool | None) -> bool:
    """For a column in which each mark could as well separate thousands."""
    has_commas = cells.str.contains(",", literal=True).any()
    if table.separator is None and not has_commas:
        return False
    if comma is not None:
        return comma
    # Where decimals have a comma, programs separate cells with a semicolon.
    if table.separator == "," or (table.separator != ";" and not has_commas):
        return False
    reason = "the mark may separate decimals or thousands. Add --decimal-comma or --decimal-point"
    table.refuse(rows, cells.name, reason)


def _booleans(table: Table, cells: pl.Series, log_format: LogFormat) -> pl.Series:
    return cells.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)


def _dates(table: Table, cells: pl.Series, log_format: LogFormat) -> pl.Series:
    times = read_times(cells, log_format.day_first, ZoneInfo(log_format.timezone))["first"]
    return times.dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ").str.replace(".000000", "", literal=True)


_READERS = {"number": _numbers, "boolean": _booleans, "date": _dates}
