"""Logs that have one row for a step's start and another for its completion."""

from collections import defaultdict, deque
from collections.abc import Collection

import polars as pl

from floorcast.eventlog.reading.names import COMPLETES, LIFECYCLE, STARTS, key
from floorcast.eventlog.reading.table import Table
from floorcast.eventlog.reading.values import shown

_MAX_PARALLEL = 50


def find_lifecycle(table: Table, free: Collection[str]) -> str | None:
    """The column that says start or complete, and nothing else."""
    for name in free:
        if key(name) in LIFECYCLE:
            words = set(table.cells[name].drop_nulls().unique().str.to_lowercase())
            if words <= STARTS | COMPLETES and words & COMPLETES:
                return name
    return None


def pair(frame: pl.DataFrame, table: Table, lifecycle: str) -> pl.DataFrame:
    """Keeps the completions, each with its start's time and whatever only the start says."""
    is_start = table.cells[lifecycle].str.to_lowercase().is_in(STARTS).fill_null(False)
    if not is_start.any():
        return frame
    instance = table.cells.get_column(
        "concept:instance", default=frame.get_column("resource", default=None)
    )
    rows = frame.select("case_id", "activity", "timestamp", starts=is_start, who=pl.lit(instance))
    rows = rows.with_row_index().sort("timestamp", ~pl.col("starts"), maintain_order=True)
    running: dict[tuple[str, str], deque[tuple[int, str | None]]] = defaultdict(deque)
    start_of: list[int | None] = [None] * frame.height
    for row, case, activity, starts, who in rows.drop("timestamp").iter_rows():
        begun = running[case, activity]
        if starts:
            begun.append((row, who))
        elif begun:
            # The oldest start on the same resource, since a step may run on two machines at once.
            oldest = range(min(len(begun), _MAX_PARALLEL))
            place = next((place for place in oldest if begun[place][1] == who), 0)
            start_of[row] = begun[place][0]
            del begun[place]

    starts_at = pl.Series(start_of, dtype=pl.UInt32)

    def completed(column: pl.Series) -> pl.Series:
        return column.zip_with(column.is_not_null(), column.gather(starts_at))

    began = frame["timestamp"].gather(starts_at).alias("start_timestamp")
    frame = pl.DataFrame([completed(column) for column in frame])
    if "start_timestamp" in frame.columns:
        began = began.zip_with(began.is_not_null(), frame["start_timestamp"])
    table.cells = pl.DataFrame([completed(column) for column in table.cells])
    table.keep(~is_start)
    table.notes.append(
        f"Paired {starts_at.count():,} starts with completions, by {shown(lifecycle)}."
    )
    if unfinished := int(is_start.sum()) - starts_at.count():
        table.notes.append(f"Left out {unfinished:,} starts that have no completion yet.")
    return frame.with_columns(began).filter(~is_start)
