"""CSV, with any usual separator."""

import csv
import io
from collections import Counter

import polars as pl

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.reading.formats.grid import HEADER_ROWS, find_header, table_in
from floorcast.eventlog.reading.table import Columns, Table, check_size

FORMULA = r"'*[-+=@]"
_SEPARATORS = ",;\t|"


def read_delimited(text: str, skip_bad_rows: bool) -> Table:
    sample = text[: 2**18].split("\n")[:HEADER_ROWS]
    fits = {separator: _fit(sample, separator) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    grid, lines = _split_quickly(text, separator) or _split(text, separator)
    if grid.width == 1:
        raise FloorcastError("no comma, semicolon, tab or | outside quotes splits the lines")
    # The two ways to make a spreadsheet show a cell as text, and not run or round it.
    if "'" in text or '="' in text:
        grid = grid.select(pl.all().str.replace(f"""^'({FORMULA})|^="(.*)"$""", "$1$2"))
    table = table_in(grid, lines, "line")
    table.separator = separator
    # A cell past the header's end shows that its row has been shifted.
    for name in table.cells.columns[fits[separator][2] :]:
        if name in table.unnamed:
            reason = f"the row has too many cells; a text with {separator!r} in it needs quotes"
            table.keep(~table.check(table.cells[name].is_not_null(), name, reason, skip_bad_rows))
    if table.cells.height > 1 and (cut := _cut_cell(text, separator)) is not None:
        last = table.lines == table.lines[-1]
        reason = "the file seems cut short here"
        table.keep(~table.check(last, table.cells.columns[cut], reason, skip_bad_rows))
    empty = [name for name in table.unnamed if not table.cells[name].count()]
    table.cells = table.cells.drop(empty)
    return table


def _cut_cell(text: str, separator: str) -> int | None:
    """Where a file stops in the middle of a row, half a date could pass for another one."""
    ending = ("\n" + text[-(2**14) :]).split("\n")[-2:]
    above, last = (next(csv.reader([line], delimiter=separator), []) for line in ending)
    is_cut = 3 <= len(last) < len(above) and 0 < len(last[-1]) < len(above[len(last) - 1])
    return len(last) - 1 if is_cut else None


def _fit(sample: list[str], separator: str) -> tuple[int, int, int]:
    """Best is a header of usual names, and then many rows of one width, and the header's width."""
    try:
        rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        rows = []
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, 0, 1
    width, count = widths.most_common(1)[0]
    header, roles = find_header(rows)
    return roles, count, len(rows[header]) if roles else width


def _split_quickly(text: str, separator: str) -> tuple[pl.DataFrame, pl.Series] | None:
    """For files in which each line is a row and every quote is where the standard puts it."""
    cell = rf'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
    source = text.encode()
    lines = pl.read_csv(
        source,
        has_header=False,
        separator="\x1f",
        quote_char=None,
        schema={"line": pl.String},
        truncate_ragged_lines=True,
    ).to_series()
    if '"' in text:
        if not lines.str.contains(f"^{cell}(?:[{separator}]{cell})*$").all():
            return None
        lines = lines.str.replace_all('"[^"]*"', "")
    width = lines.str.count_matches(separator, literal=True).fill_null(0).top_k(1).item() + 1
    check_size(len(lines), width)
    del lines
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    grid = pl.read_csv(
        source, separator=separator, has_header=False, schema=schema, missing_columns="insert"
    )
    return grid, pl.int_range(1, grid.height + 1, eager=True)


def _split(text: str, separator: str) -> tuple[pl.DataFrame, pl.Series]:
    """Also takes line breaks in cells, spaces before quotes, and inch marks in bare text."""
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    columns, done = Columns(), 0
    try:
        for row in reader:
            if reader.line_num > done + 1:  # a stray quote would swallow the rows after it
                next(csv.reader(lines[done : reader.line_num], reader.dialect, strict=True))
            columns.add(done + 1, {str(number): cell for number, cell in enumerate(row)})
            done = reader.line_num
    except csv.Error as error:
        raise FloorcastError(
            f"line {done + 1}: a quote opens a cell and does not close it ({error}). "
            "Mend it; a quote within a quoted cell is written twice"
        ) from None
    table = columns.table()
    return table.cells, table.lines
