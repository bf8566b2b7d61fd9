"""Finds the table in a sheet or a CSV file, below whatever titles stand over it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.files.columns.times import is_date
from floorcast.eventlog.files.table import TextTable, tidied, with_names

HEADER_ROWS = 1000
"""How far down the header may be."""
USUAL_HEADER_ROWS = 100
"""Searching is slow, so it goes further only if the table has not begun within these rows."""
NO_HEADER = f"the header must be within the first {HEADER_ROWS:,} rows"

GridRows = Sequence[Sequence[str | None]]


class TableKind(NamedTuple):
    """What is looked for in a file: a log, or orders."""

    plural: str
    fields_named: Callable[[Sequence[str | None]], int]
    """How many of its fields a row of names could fill."""
    sheet_fields: int
    """A sheet whose header names this many looks like such a table."""
    sheet_flag: str
    keeps_lists: bool = False
    """Whether a list in JSON or Parquet is kept, since it may be an order's route."""


def has_begun(rows: GridRows, fields: int) -> bool:
    """Whether these rows reach into the table, given how many fields their best header names."""
    last = [cell for cell in rows[-1] if cell] if rows else []
    return fields >= 2 or (len(last) >= 3 and any(is_date(cell, True) for cell in last))


def header_of(grid: pl.DataFrame, kind: TableKind) -> tuple[int, int]:
    """What `find_header` says of the grid's first rows."""
    rows = grid.head(USUAL_HEADER_ROWS).rows()
    top, fields = find_header(rows, kind)
    if grid.height <= len(rows) or has_begun(rows, fields):
        return top, fields
    return find_header(grid.head(HEADER_ROWS).rows(), kind)


def find_header(rows: GridRows, kind: TableKind) -> tuple[int, int]:
    """The header's index, or else that of the first event; and how many roles the header names."""
    filled = [sum(map(bool, row)) for row in rows]
    wide = [index for index, count in enumerate(filled) if count >= min(3, max(filled))]
    roles = {index: kind.fields_named(rows[index]) for index in wide if not _has_date(rows[index])}
    if max(roles.values(), default=0) < 2:
        # With unusual names, the header is the fullest row above the first that has a date.
        events = (index for index in wide if index not in roles and filled[index] > max(filled) / 2)
        first = next(events, len(rows))
        roles = {index: 0 for index in roles if index < first} or {first: 0}
    best = max(roles, key=lambda index: (roles[index], filled[index]))
    return best, roles[best]


def table_in(grid: pl.DataFrame, lines: pl.Series, unit: str, kind: TableKind) -> TextTable:
    """The table below the header of `grid`, which has a row of text for each of the source."""
    table = TextTable(tidied(grid), lines, unit)
    table.keep(table.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
    if table.cells.is_empty():
        return TextTable(pl.DataFrame(), table.lines, unit)
    top, fields = header_of(table.cells, kind)
    if fields < 2 and _begins_too_late(table.cells):
        raise FloorcastError(f"{NO_HEADER}; delete some of what stands above it")
    if top:
        table.notes.append(
            f"Left out what stands above the table, up to {unit} {table.lines[top - 1]}."
        )
    header = table.cells.row(top)
    if _has_date(header):
        header = (None,) * len(header)
    else:
        top += 1
    table.cells, table.lines = table.cells[top:], table.lines[top:]
    if any(header):
        _drop_repeated_headers(table, header)
    table.cells = with_names(table.cells, header)
    table.unnamed = [
        name for name, cell in zip(table.cells.columns, header, strict=True) if not cell
    ]
    return table


def _begins_too_late(grid: pl.DataFrame) -> bool:
    """Whether the rows that may hold the header are too narrow for a log, and a later one wider."""
    filled = grid.select(pl.sum_horizontal(pl.all().is_not_null()).cum_max()).to_series()
    return grid.height > HEADER_ROWS and bool(filled[HEADER_ROWS - 1] < min(3, filled[-1]))


def _has_date(row: Sequence[str | None]) -> bool:
    return any(cell and is_date(cell) for cell in row)


def _drop_repeated_headers(table: TextTable, header: Sequence[str | None]) -> None:
    """Drops ruled lines, and the repeats of the header in paged or joined exports."""
    same = [pl.nth(index).eq_missing(name) for index, name in enumerate(header) if name]
    ruled = pl.all().str.contains(r"^[-=+:]+$").fill_null(True)
    first = pl.first().str.contains(r"^[-=+:]").fill_null(True)
    if not table.cells.select((first | same[0]).any()).item():
        return
    found = table.cells.select(pl.all_horizontal(same) | pl.all_horizontal(ruled)).to_series()
    if found.any():
        table.notes.append(f"Left out {found.sum():,} ruled lines or repeats of the header.")
        table.keep(~found)
