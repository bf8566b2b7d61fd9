"""The one way from a file or a frame to a Log."""

from pathlib import Path
from typing import Any

import polars as pl

from floorcast.eventlog.log_format import ROLES, TIME_ROLES, LogFormat
from floorcast.eventlog.reading.log import Log

_USUAL = {
    "case id": "case_id",
    "activityid": "activity",
    "complete timestamp": "timestamp",
    "completetime": "timestamp",
    "start timestamp": "start_timestamp",
}


def read_log(
    source: Any, log_format: LogFormat | None = None, learned: LogFormat | None = None
) -> Log:
    settings = (log_format or LogFormat()).over(learned or LogFormat())
    cells = pl.read_csv(Path(source), infer_schema=False)
    roles = {name: _USUAL.get(name.lower(), name.lower()) for name in cells.columns}
    columns = {role: name for name, role in roles.items() if role in ROLES}
    fields = [_field(cells[columns[r]], r, settings).alias(r) for r in ROLES if r in columns]
    attributes = [_attribute(column) for column in cells.drop(columns.values())]
    frame = pl.DataFrame(fields + attributes).sort("timestamp", maintain_order=True)
    return Log(frame, settings.model_copy(update={"columns": columns}))


def _field(column: pl.Series, role: str, settings: LogFormat) -> pl.Series:
    if role in TIME_ROLES and column.null_count() < len(column):
        times = column.str.to_datetime(time_zone=settings.timezone, time_unit="us")
        return times.dt.convert_time_zone("UTC")
    return column.str.to_lowercase().eq_missing("true") if role == "final" else column


def _attribute(column: pl.Series) -> pl.Series:
    for number in (pl.Int64, pl.Float64):
        if column.cast(number, strict=False).null_count() == column.null_count():
            return column.cast(number)
    return column
