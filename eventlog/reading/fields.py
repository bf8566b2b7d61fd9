"""The columns that have a role, as the fields of events. Bad rows stop here."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from floorcast.eventlog.log_format import LogFormat, Role
from floorcast.eventlog.messages import MAX_NAME_LENGTH
from floorcast.eventlog.reading.dates import YEARS
from floorcast.eventlog.reading.names import shares_its_day
from floorcast.eventlog.reading.table import Table
from floorcast.eventlog.reading.time_columns import in_case_order, read_times, without_blanks
from floorcast.eventlog.reading.values import NULLS, TRUTH, shown

_YEAR = timedelta(days=365)


def drop_margins(table: Table, columns: dict[Role, str]) -> None:
    """Units under the header, and totals or a count of rows below the data, are no events."""
    cases, activities, times = (
        table.cells[columns[r]] for r in ("case_id", "activity", "timestamp")
    )
    dated = times.str.contains(r"\d").fill_null(False)
    if table.unit == "item" or table.from_messages or dated.all() or not dated.any():
        return
    outside = ~(dated.cum_max() & dated.cum_max(reverse=True))
    strange = [
        ~column.is_in(column.filter(dated).unique().implode()).fill_null(False)
        for column in (cases, activities)
    ]
    wordy = times.is_not_null() & ~dated.cum_max()
    margins = outside & strange[0] & strange[1] & (cases.is_null() | activities.is_null() | wordy)
    if margins.any():
        lines = ", ".join(map(str, table.lines.filter(margins).head(10)))
        table.notes.append(f"Left out {table.unit} {lines}: units, totals or a footer.")
        table.keep(~margins)


def read_fields(table: Table, log_format: LogFormat) -> pl.DataFrame:
    """A column for each role. Rows that may be skipped leave the table too."""
    columns = log_format.columns
    bad = pl.repeat(False, table.cells.height, eager=True)

    def check(rows: pl.Series, role: Role, reason: str) -> None:
        nonlocal bad
        rows = rows.fill_null(False) & ~bad
        bad = bad | table.check(rows, columns[role], reason, log_format.skip_bad_rows)

    def times(role: Role) -> pl.DataFrame:
        cells = without_blanks(table.cells[columns[role]])
        read = read_times(cells, log_format.day_first, ZoneInfo(log_format.timezone))
        if read["ambiguous"].any():
            reason = "no date in the log shows whether the day or the month comes first"
            table.refuse(
                read["ambiguous"], columns[role], f"{reason}. Add --day-first or --month-first"
            )
        if role == "timestamp":
            check(cells.is_null(), role, "the timestamp is empty")
        check(cells.is_not_null() & read["first"].is_null(), role, f"the {role} is not a date")
        return read

    fields: dict[str, pl.Series] = {}
    for role in ("case_id", "activity", "event_id", "resource"):
        if role in columns:
            names = table.cells[columns[role]]
            if role in ("case_id", "activity"):
                check(names.is_null(), role, f"the {role} is empty")
            elif not table.from_messages:
                names = names.replace(NULLS, None)
            reason = f"the {role} is over the limit of {MAX_NAME_LENGTH} characters"
            check(names.str.len_chars() > MAX_NAME_LENGTH, role, reason)
            fields[role] = names
    ends = times("timestamp")
    for role in ("start_timestamp", "due"):
        if role in columns:
            fields[role] = _without_stand_ins(table, columns[role], times(role)["first"])
    starts = fields.get("start_timestamp")
    at = in_case_order(ends, fields["case_id"], starts)
    if starts is not None and shares_its_day(columns):
        at = at.zip_with((at >= starts).fill_null(True), at + timedelta(days=1))
    check(_impossible(at), "timestamp", "the timestamp is impossible for this log")
    fields["timestamp"] = at
    if "final" in columns:
        words = without_blanks(table.cells[columns["final"]]).str.to_lowercase()
        final = words.replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)
        check(words.is_not_null() & final.is_null(), "final", "final must be true or false")
        fields["final"] = final.fill_null(False)
    table.keep(~bad)
    return pl.DataFrame({role: fields[role] for role in columns}).filter(~bad)


def _without_stand_ins(table: Table, column: str, times: pl.Series) -> pl.Series:
    real = times.dt.year().is_between(YEARS[0], YEARS[-1]).fill_null(True)
    if not real.all():
        table.notes.append(f"Read {table.place(~real, column)} as no date.")
    return pl.select(pl.when(real).then(times)).to_series()


def _impossible(times: pl.Series) -> pl.Series:
    """A typo or a stand-in: decades before the rest of the log, or years after it and today."""
    known = times.dt.year().is_between(YEARS[0], YEARS[-1])
    middle = times.filter(known).median()
    if not isinstance(middle, datetime):
        return ~known
    return ~(
        known
        & times.is_between(middle - 30 * _YEAR, max(middle + _YEAR, datetime.now(UTC)) + _YEAR)
    )


def is_an_id(frame: pl.DataFrame, table: Table, column: str) -> bool:
    """Whether `event_id` tells a case's bookings apart. Some systems put the step's code there."""
    ids = frame.select("case_id", "event_id", "activity", "timestamp").drop_nulls().unique()
    if not ids.select("case_id", "event_id").is_duplicated().any():
        return True
    if table.from_messages and column == "event_id":
        # In a stream, an id that comes again corrects its booking. A code is in other cases too.
        owners = ids.select("case_id", "event_id").unique()
        if table.other_messages or not owners["event_id"].is_duplicated().any():
            return True
    table.notes.append(f"{shown(column)} repeats within a case, so it is an attribute and no id.")
    return False
