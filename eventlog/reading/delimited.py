"""CSV, with any usual separator."""

import csv
import io
from collections import Counter
from itertools import islice

import polars as pl

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.reading.grid import HEADER_ROWS, find_header, table_in
from floorcast.eventlog.reading.table import Columns, Table, check_size

_SEPARATORS = ",;\t|"


def read_delimited(text: str, skip_bad_rows: bool) -> Table:
    sample = text[: 2**18].split("\n")[:HEADER_ROWS]
    separator = max(_SEPARATORS, key=lambda candidate: _fit(sample, candidate))
    grid, lines = _split_quickly(text, separator) or _split(text, separator)
    table = table_in(grid, lines, "line")
    table.separator = separator
    # Text past the header's end means that a stray separator has shifted the row's cells.
    columns = table.cells.columns
    while len(columns) > len(table.unnamed) > 0 and columns[-1] == table.unnamed[-1]:
        filled = table.cells[columns[-1]].is_not_null()
        if filled.all() and len(filled):
            break
        reason = f"the row has more cells than the header; a {separator!r} in a text needs quotes"
        table.keep(~table.check(filled, columns.pop(), reason, skip_bad_rows))
        table.unnamed.pop()
    table.cells = table.cells[:, : len(columns)]
    return table


def _fit(sample: list[str], separator: str) -> tuple[int, int, int]:
    """Best is a header of usual names, and then many rows of one width."""
    try:
        rows = list(islice(csv.reader(sample, delimiter=separator), HEADER_ROWS))
    except csv.Error:
        rows = []
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, 0, 0
    width, count = widths.most_common(1)[0]
    return find_header(rows)[1], count, width


def _split_quickly(text: str, separator: str) -> tuple[pl.DataFrame, pl.Series] | None:
    """For files in which each line is a row and every quote is where the standard puts it."""
    lines = pl.Series([text]).str.split("\n").explode()
    cell = rf'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
    if '"' in text and not lines.str.contains(f"^{cell}(?:[{separator}]{cell})*$").all():
        return None
    bare = lines.str.replace_all('"[^"]*"', "") if '"' in text else lines
    width = bare.str.count_matches(separator, literal=True).sort()[-1] + 1
    check_size(len(lines), width)
    names = separator.join(map(str, range(width)))
    source = f"{names}\n{text}".encode()
    grid = pl.read_csv(source, separator=separator, infer_schema=False)
    return grid, pl.int_range(1, grid.height + 1, eager=True)


def _split(text: str, separator: str) -> tuple[pl.DataFrame, pl.Series]:
    """Also takes line breaks in cells, spaces before quotes, and inch marks in bare text."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    columns, line = Columns(), 1
    try:
        for row in reader:
            columns.add(line, {str(number): cell for number, cell in enumerate(row)})
            line = reader.line_num + 1
    except csv.Error as error:
        raise FloorcastError(
            f"line {line}: a quote opens a cell and does not close it where it ends ({error}). "
            "Mend it; a quote within a quoted cell is written twice"
        ) from None
    table = columns.table()
    return table.cells, table.lines
