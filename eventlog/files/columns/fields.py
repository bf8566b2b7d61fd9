"""Reads the columns that have a role as the fields of events, and refuses or skips bad rows."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from floorcast.eventlog.files.columns.times import (
    in_case_order,
    is_real,
    read_times,
    with_whole_days,
    without_blanks,
)
from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.log_format import REQUIRED_ROLES, TIME_ROLES, LogFormat, Role
from floorcast.eventlog.messages.names import shares_its_day
from floorcast.eventlog.messages.schema import MAX_NAME_LENGTH
from floorcast.eventlog.messages.values import NULLS, TRUTH, shown

_YEAR = timedelta(days=365)
_IMPOSSIBLE = "the time is over a year in the future, or decades before the rest of the log"


def read_fields(table: TextTable, log_format: LogFormat) -> pl.DataFrame:
    """A frame with a column for each role. Rows that are skipped are dropped from `table` too."""
    columns, rows = log_format.columns, FieldReader(table, log_format)
    fields = {role: rows.names(role) for role in columns if role not in (*TIME_ROLES, "final")}
    ends = rows.times("timestamp", needed=True)
    fields |= {role: rows.dates(role) for role in TIME_ROLES[1:] if role in columns}
    starts = fields.get("start_timestamp")
    at = in_case_order(ends, fields["case_id"], starts)
    if starts is not None and shares_its_day(columns):
        at = at.zip_with((at >= starts).fill_null(True), at + timedelta(days=1))
    rows.check(_impossible(at), "timestamp", _IMPOSSIBLE)
    fields["timestamp"] = at
    if "final" in columns:
        fields["final"] = rows.finals()
    table.keep(~rows.bad)
    return pl.DataFrame({role: fields[role] for role in columns}).filter(~rows.bad)


class FieldReader:
    """Reads a role's column, and refuses bad rows or, if they may be skipped, marks them."""

    def __init__(self, table: TextTable, log_format: LogFormat) -> None:
        self._table, self._format = table, log_format
        self.bad = pl.repeat(False, table.cells.height, eager=True)

    def check(self, rows: pl.Series, role: Role, reason: str) -> None:
        rows, column = rows.fill_null(False) & ~self.bad, self._format.columns[role]
        self.bad |= self._table.check(rows, column, reason, self._format.skip_bad_rows)

    def names(self, role: Role) -> pl.Series:
        names = self._cells(role)
        if role in REQUIRED_ROLES:
            self.check(names.is_null(), role, f"the {role} is empty")
        elif not self._table.from_messages:
            names = names.replace(NULLS, None)
        reason = f"the {role} is over the limit of {MAX_NAME_LENGTH} characters"
        self.check(names.str.len_chars() > MAX_NAME_LENGTH, role, reason)
        if role == "case_id":
            reason = "a spreadsheet has rounded this id, so that cases would merge"
            self.check(names.str.contains(r"^\d[.,]\d{1,5}E\+\d\d$"), role, reason)
        return names

    def times(self, role: Role, needed: bool = False) -> pl.DataFrame:
        cells = self._cells(role)
        read = read_times(cells, self._format.day_first, ZoneInfo(self._format.timezone))
        if read["first"].has_nulls():
            cells = without_blanks(cells)
        if read["ambiguous"].any():
            reason = "no date in the file shows whether the day or the month comes first"
            self._table.refuse(
                read["ambiguous"], cells.name, f"{reason}. Add --day-first or --month-first"
            )
        if needed:
            self.check(cells.is_null(), role, "the timestamp is empty")
        self.check(cells.is_not_null() & read["first"].is_null(), role, f"the {role} is not a date")
        return read

    def dates(self, role: Role) -> pl.Series:
        """Times that a row may lack. A due date with no time of day is the end of its day."""
        cells, zone = self._cells(role), ZoneInfo(self._format.timezone)
        times = _without_stand_ins(self._table, cells.name, self.times(role)["first"])
        return (
            with_whole_days(times, cells, self._format.day_first, zone) if role == "due" else times
        )

    def finals(self) -> pl.Series:
        cells = self._cells("final")
        words = without_blanks(cells.unique()).drop_nulls().to_list()
        strange = [word for word in words if word.lower() not in TRUTH]
        self.check(cells.is_in(strange), "final", "final must be true or false")
        return cells.is_in([word for word in words if TRUTH.get(word.lower())]).fill_null(False)

    def _cells(self, role: Role) -> pl.Series:
        return self._table.cells[self._format.columns[role]]


def _without_stand_ins(table: TextTable, column: str, times: pl.Series) -> pl.Series:
    real = is_real(times).fill_null(True)
    if not real.all():
        table.notes.append(f"Read {table.place(~real, column)} as no date.")
    return pl.select(pl.when(real).then(times)).to_series()


def _impossible(times: pl.Series) -> pl.Series:
    """Which times are decades before the rest of the log, or years after both it and today."""
    known = is_real(times)
    middle = times.filter(known).median()
    if not isinstance(middle, datetime):
        return ~known
    return ~(
        known
        & times.is_between(middle - 30 * _YEAR, max(middle + _YEAR, datetime.now(UTC)) + _YEAR)
    )


def is_an_id(frame: pl.DataFrame, table: TextTable, column: str) -> bool:
    """Whether `event_id` tells a case's bookings apart. Some systems put the step's code there."""
    if frame["event_id"].drop_nulls().n_unique() == frame["event_id"].count():
        return True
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
