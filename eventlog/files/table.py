"""What every format becomes before anything is interpreted: named columns of text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from types import NoneType
from typing import Any, NoReturn

import polars as pl

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.log_format import AttributeType
from floorcast.eventlog.messages.schema import OtherMessage
from floorcast.eventlog.messages.values import PADDING, as_text, shown, tidy

MAX_COLUMNS = 2000
MAX_CELLS = 500_000_000
CHUNK_ROWS = 2000
LINES_OF_AN_EXPORT = 2**32
"""Where exports are stacked, the lines of the one with number n count from n times this."""
OCEL = (
    "this is an object-centric log (OCEL), whose events belong to no one case. Flatten it on the "
    "object type of your orders, as pm4py's ocel_flattening does, and save that as CSV or XES"
)


@dataclass
class TextTable:
    """A source's rows as columns of text, with what is needed to name a row in an error."""

    cells: pl.DataFrame
    """Tidied text; an empty cell is null."""
    lines: pl.Series
    """Where each row stands in its source."""
    unit: str = "line"
    """What `lines` counts, such as lines, rows or items."""
    notes: list[str] = field(default_factory=list)
    types: dict[str, AttributeType] = field(default_factory=dict)
    """What the source itself says that a column holds."""
    quoted: set[str] = field(default_factory=set)
    """The columns in which JSON had only strings."""
    lists: set[str] = field(default_factory=set)
    """The columns that held lists, which are now JSON text."""
    merged: dict[str, dict[int, str]] = field(default_factory=dict)
    """By column and line, the value of the merged cell that covers an empty one."""
    unnamed: list[str] = field(default_factory=list)
    """Columns that had nothing in the header."""
    separator: str | None = None
    """What separates the cells of a CSV file. Other formats have None."""
    clock_seconds: bool = False
    """Whether times of day are numbers that end in seconds, such as 70500."""
    from_messages: bool = False
    """Whether the rows were JSON messages, which have no margins and a null of their own."""
    has_changes: bool = False
    """Whether rows were updated, so that an id which comes again is a correction and no code."""
    other_messages: list[tuple[int, OtherMessage]] = field(default_factory=list)
    """The messages among the rows that are no events, each with its line."""
    exports: dict[int, str] = field(default_factory=dict)
    """By its number, the file and unit of each stacked export, such as `monday.csv, line`."""
    changed_column: str | None = None
    """The column in which a database notes when it wrote a row. It is no attribute."""

    def keep(self, rows: pl.Series) -> None:
        """Drops all but these rows."""
        if not rows.all():
            self.cells, self.lines = self.cells.filter(rows), self.lines.filter(rows)

    def place(self, rows: pl.Series, column: str) -> str:
        """Where the first of these rows is, and what it holds."""
        row = rows.arg_true()[0]
        value = self.cells[column][row]
        held = "" if value is None else f", value {shown(value)}"
        more = f" (and {rows.sum() - 1:,} more)" if rows.sum() > 1 else ""
        export, line = divmod(self.lines[row], LINES_OF_AN_EXPORT)
        return f"{self.exports.get(export, self.unit)} {line}, column {shown(column)}{held}{more}"

    def export_name(self, number: int) -> str:
        return self.exports[number].rpartition(",")[0]

    def refuse(self, rows: pl.Series, column: str, reason: str) -> NoReturn:
        raise FloorcastError(f"{self.place(rows, column)}: {reason}")

    def check(self, rows: pl.Series, column: str, reason: str, skip: bool) -> pl.Series:
        """Refuses these bad rows or, if they may be skipped, adds a note. Returns the rows."""
        if rows.any():
            if not skip:
                self.refuse(rows, column, f"{reason}. Mend it, or add --skip-bad-rows")
            self.notes.append(f"Left out {self.place(rows, column)}: {reason}.")
        return rows


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise FloorcastError(
            f"{rows:,} rows by {columns:,} columns is over the limit of {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells. Export less, or clear stray cells far from the table"
        )


def tidied(cells: pl.DataFrame) -> pl.DataFrame:
    """Applies `values.tidy` to whole columns, and makes empty texts null."""
    return pl.DataFrame([_tidy(column) for column in cells])


def _tidy(column: pl.Series) -> pl.Series:
    """Looks at each value once, since most columns repeat a few."""
    texts = column.unique().drop_nulls()
    tidier = texts.str.strip_chars(PADDING)
    if not tidier.str.len_bytes().equals(tidier.str.len_chars()):
        tidier = tidier.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    changed = (tidier != texts) | (texts == "")
    if not changed.any():
        return column
    return column.replace(texts.filter(changed), tidier.filter(changed).replace("", None))


def with_names(columns: Iterable[pl.Series], names: Sequence[str | None]) -> pl.DataFrame:
    """The columns under tidied names, none of which is empty or used twice."""
    taken: dict[str, pl.Series] = {}
    for number, (column, name) in enumerate(zip(columns, names, strict=True), start=1):
        taken[unused_name(tidy(name or "") or f"column {number}", taken.keys())] = column
    return pl.DataFrame(taken)


def unused_name(name: str, taken: Iterable[str]) -> str:
    """The name, with a number after it if it is taken."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        name = f"({name})"  # polars would take it for a pattern
    taken, free, number = set(taken), name, 1
    while free in taken:
        number += 1
        free = f"{name} ({number})"
    return free


class TableBuilder:
    """Gathers rows that each have their own set of fields, as JSON gives them."""

    def __init__(self) -> None:
        self.types: dict[str, set[type]] = {}
        """The types of each column's values, as of the last `flush`."""
        self._rows: dict[int, Mapping[str, object]] = {}
        self._chunks: list[pl.DataFrame] = []
        self._height = 0

    def add(self, line: int, row: Mapping[str, object]) -> None:
        self._rows[line] = row
        if len(self._rows) == CHUNK_ROWS:
            self.flush()

    def add_columns(self, lines: list[int], columns: Mapping[str, list[Any]]) -> None:
        """Adds many rows at once. `types` must already know their names and types."""
        self._height += len(lines)
        check_size(self._height, len(self.types))
        empty = [None] * len(lines)
        # The columns are numbered, since polars would take a name such as ^a$ for a pattern.
        texts = [
            pl.Series(str(number), _as_texts(columns.get(name, empty), types), pl.String)
            for number, (name, types) in enumerate(self.types.items())
        ]
        self._chunks.append(pl.DataFrame([pl.Series("line", lines, pl.Int64), *texts]))

    def flush(self) -> None:
        """Turns the rows that were added one by one into columns."""
        rows = self._rows.values()
        for name in dict.fromkeys(chain.from_iterable(rows)):
            self.types.setdefault(name, set())
        check_size(self._height + len(rows), len(self.types))
        columns = {name: [row.get(name) for row in rows] for name in self.types}
        for name, values in columns.items():
            self.types[name] |= set(map(type, values)) - {NoneType}
        self.add_columns(list(self._rows), columns)
        self._rows = {}

    def table(self, unit: str = "line") -> TextTable:
        self.flush()
        cells = pl.concat(self._chunks, how="diagonal", rechunk=True)
        cells = cells if cells["line"].is_sorted() else cells.sort("line")
        lines = cells.drop_in_place("line")
        return TextTable(with_names(tidied(cells), list(self.types)), lines, unit)


def _as_texts(values: list[Any], types: set[type]) -> list[str | None]:
    if types <= {str}:
        return values
    if types in ({int}, {bool}):  # Equal values of other types may be spelled differently.
        texts = {value: as_text(value) for value in set(values)}
        return list(map(texts.__getitem__, values))
    return list(map(as_text, values))
