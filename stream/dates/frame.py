"""The board's open orders as a data frame, under names that a program can rely on."""

from io import BytesIO
from zoneinfo import ZoneInfo

import polars as pl

from floorcast.eventlog.durations import as_datetime
from floorcast.stream.board.export import MAX_CSV_CELLS, export_columns, own_columns
from floorcast.stream.board.ranking import Ranking
from floorcast.stream.board.selection import OrderFilter, chosen, matching

OPEN = OrderFilter(group="open")


def dates_columns(ranking: Ranking, zone: str) -> pl.DataFrame:
    """The export's own columns, and the board's clock. Times are the plant's, with no zone."""
    orders = ranking.orders[chosen(matching(ranking, OPEN), OPEN)].select(**own_columns(zone))
    names = {
        "order": "case_id",
        "chance of being late": "late_probability",
        f"expected finish ({zone})": "finish_p50",
        "earliest (p10)": "finish_p10",
        "latest (p90)": "finish_p90",
    }
    clock = as_datetime(int(ranking.clock), ZoneInfo(zone)).replace(tzinfo=None)
    orders = orders.rename(lambda title: names.get(title, title.replace(" ", "_")))
    return orders.with_columns(as_of=clock)


def as_parquet(ranking: Ranking, zone: str) -> bytes:
    """Those columns, and then the export's column for each attribute."""
    frame, file = dates_columns(ranking, zone), BytesIO()
    attributes = export_columns(ranking, OPEN, zone, MAX_CSV_CELLS)[len(own_columns(zone)) :]
    frame.with_columns(
        column.alias(f"{column.name} (attribute)") if column.name in frame else column
        for column in attributes
    ).write_parquet(file)
    return file.getvalue()
