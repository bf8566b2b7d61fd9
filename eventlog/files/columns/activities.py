"""What the activity column says besides the operation."""

from datetime import time

import polars as pl

from floorcast.eventlog.files.columns.times import may_be_midnight, polars_zone
from floorcast.eventlog.log_format import LogFormat

# A machine that runs through the night also begins a booking at midnight, but only now and then.
_MIDNIGHT_SHARE = 0.5
_MIN_DAYS = 3


def split_activities(frame: pl.DataFrame, log_format: LogFormat) -> pl.DataFrame:
    """Takes the resource out of each activity's name, for the rows that have no other."""
    if not log_format.activity_separator or frame.is_empty():
        return frame
    names = frame["activity"].unique()
    operations, resources = (
        pl.col("activity").replace_strict(names, pl.Series(part, dtype=pl.String))
        for part in zip(*map(log_format.split, names), strict=True)
    )
    own = ["resource"] if "resource" in frame.columns else []
    return frame.with_columns(activity=operations, resource=pl.coalesce(*own, resources))


def date_only_activities(frame: pl.DataFrame, timezone: str) -> list[str]:
    """The activities whose bookings mostly begin at midnight."""
    times = [name for name in ("start_timestamp", "timestamp") if name in frame.columns]
    rows = frame.select("activity", begins=pl.coalesce(times))
    begins = pl.col("begins")
    midnights = (
        rows.filter(may_be_midnight(rows["begins"]))
        .filter(begins.dt.convert_time_zone(polars_zone(timezone)).dt.time() == time())
        .group_by("activity")
        .agg(bookings=pl.len(), days=begins.n_unique())
        .filter(pl.col("days") >= _MIN_DAYS)
    )
    if midnights.is_empty():
        return []
    counted = midnights.join(rows.group_by("activity").len(), "activity")
    mostly = counted.filter(pl.col("bookings") > _MIDNIGHT_SHARE * pl.col("len"))
    return mostly["activity"].to_list()
