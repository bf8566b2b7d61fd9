"""A selection of orders as a file for a spreadsheet: CSV, or an Excel workbook."""

from datetime import datetime
from io import BytesIO
from typing import Any

import polars as pl
from xlsxwriter import Workbook

from floorcast.eventlog import FloorcastError
from floorcast.stream.board.ranking import Ranking
from floorcast.stream.board.selection import OrderFilter, chosen, matching

MAX_COLUMNS = 1000  # Some spreadsheets open no more than 1,024.
MAX_CSV_CELLS = 20_000_000
MAX_WORKBOOK_CELLS = 500_000  # Python writes each of them, beside the stream.
WIDEST_COLUMN = 40
# A spreadsheet runs a cell that starts so. In another locale, the other separator starts a cell.
_FORMULA = r"(^|[%s\t\r\n])([\s\x22]*[=+\-@\uff1d\uff0b\uff0d\uff20])"


class CsvOptions(OrderFilter):
    decimal_comma: bool = False
    """Writes 0,5 and puts semicolons between the columns, as spreadsheets in many locales need."""


def as_csv(ranking: Ranking, asked: CsvOptions, zone: str) -> bytes:
    columns, file = export_columns(ranking, asked, zone, MAX_CSV_CELLS), BytesIO()
    separator, other = (";", ",") if asked.decimal_comma else (",", ";")
    guarded = pl.col(pl.String).str.replace_all(_FORMULA % other, "${1}'${2}")
    # The titles are written as a row, since users name the attributes.
    for part in ([pl.Series([column.name]) for column in columns], columns):
        table = pl.DataFrame({str(place): column for place, column in enumerate(part)})
        table.with_columns(guarded).write_csv(
            file,
            include_bom=not file.tell(),
            include_header=False,
            separator=separator,
            decimal_comma=asked.decimal_comma,
            datetime_format="%Y-%m-%d %H:%M",
        )
    return file.getvalue()


def as_workbook(ranking: Ranking, asked: OrderFilter, zone: str) -> bytes:
    columns, file = export_columns(ranking, asked, zone, MAX_WORKBOOK_CELLS), BytesIO()
    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm"}
    with Workbook(file, options) as workbook:
        sheet, bold = workbook.add_worksheet("Orders"), workbook.add_format({"bold": True})
        sheet.set_row(0, None, bold)
        for place, column in enumerate(columns):
            cells = [column.name, *column.to_list()]
            for row, value in enumerate(cells):
                _write(sheet, row, place, value)
            sheet.set_column(place, place, min(max(len(str(c)) for c in cells) + 3, WIDEST_COLUMN))
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(columns[0]), len(columns) - 1)
    return file.getvalue()


def _write(sheet: Any, row: int, column: int, value: str | float | datetime | None) -> None:
    if not isinstance(value, str):
        sheet.write(row, column, value)
    elif value.startswith("<r>"):  # XlsxWriter would take this for its own markup.
        sheet.write_rich_string(row, column, "<", "r", value[2:])
    else:
        sheet.write_string(row, column, value)


def export_columns(
    ranking: Ranking, asked: OrderFilter, zone: str, max_cells: int
) -> list[pl.Series]:
    orders = ranking.orders[chosen(matching(ranking, asked), asked)]
    own, names = orders.select(**own_columns(zone)), ranking.attributes.names(orders["row"])
    width = own.width + len(names)
    if width > MAX_COLUMNS or width * len(orders) > max_cells:
        raise FloorcastError(
            f"These {len(orders):,} orders have {width:,} columns, and such a file may hold "
            f"{MAX_COLUMNS:,} columns and {max_cells:,} cells. Narrow the list with a filter"
            + (", or export it as CSV." if max_cells < MAX_CSV_CELLS else ".")
        )
    return own.get_columns() + [
        column.alias(f"{column.name} (attribute)") if column.name in own else column
        for column in ranking.attributes.columns(orders["row"], names)
    ]


def own_columns(zone: str) -> dict[str, pl.Expr]:
    def local(name: str) -> pl.Expr:
        in_utc = pl.from_epoch(pl.col(name).cast(pl.Int64)).dt.replace_time_zone("UTC")
        return in_utc.dt.convert_time_zone(zone).dt.replace_time_zone(None)

    days = pl.col("days_over").round(1)
    return {
        "order": pl.col("case_id"),
        "state": pl.when("cancelled").then(pl.lit("cancelled")).otherwise("state"),
        "status": pl.col("level").cast(pl.String),
        "chance of being late": pl.col("late_probability").round(2),
        f"expected finish ({zone})": local("p50"),
        "earliest (p10)": local("p10"),
        "latest (p90)": local("p90"),
        "due": local("due"),
        # Rounding can leave -0.0, and a cancelled order is neither early nor late.
        "days over": pl.when(~pl.col("cancelled")).then(days.replace(0, 0)),
        "last step": pl.col("last_step"),
        "resource": pl.col("resource"),
        "booked": local("booked"),
        "next step": pl.col("next_step"),
        "work centre": pl.col("work_centre"),
        "alerts": pl.col("alerts").replace("", None),
    }
