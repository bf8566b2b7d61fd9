"""Exports that give the date in one column and the time of day in another."""

import re

import polars as pl

from floorcast.eventlog.files.columns.times import holds_dates, sample_values
from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.log_format import Role
from floorcast.eventlog.messages.dates import MIDNIGHT, SHORT_CLOCK
from floorcast.eventlog.messages.names import JOINED, TIME_WORDS, name_key, rank

_CLOCK = re.compile(r"(?i)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?|[012]\d[0-5]\d[0-5]\d")
# 07.05, 0705 or 70500 could be any number, so the name and all the values must agree.
_BARE_CLOCK = re.compile(r"(?:[01]\d|2[0-3])\.?[0-5]\d|(?:[01]?\d|2[0-3])?(?:\.?[0-5]\d){2}")
_FRACTION = re.compile(r"0([.,]\d+)?")
# SAP tells a date from its time by the last letter: IEDD and IEDZ.
_TIME_WORD = re.compile("|".join([*(w for w in TIME_WORDS if len(w) > 3), "(?<=^i[se]d)[dz]"]))


def holds_clocks(column: pl.Series) -> bool:
    """Whether the column holds times of day with no date."""
    values = sample_values(column)
    is_named = name_key(column.name) != _stem(column.name)
    if is_named and all(map(_BARE_CLOCK.fullmatch, values)) and any(map(_is_early, values)):
        return True
    if is_named and all(map(_FRACTION.fullmatch, values)) and any(len(v) > 7 for v in values):
        return True  # These are fractions of a day. Hours worked would have fewer decimals.
    return sum(bool(_CLOCK.fullmatch(value)) for value in values) > len(values) / 2


def join_dates_and_clocks(table: TextTable, found: dict[Role, str]) -> None:
    """Joins each time field in `found` with the column that holds its other half.

    `End Date` goes with `End Time`, and a lone `Date` with both `Start Time` and `End Time`.
    """
    taken = set(found.values())
    clocks = [column.name for column in table.cells if holds_clocks(column)]
    days = [c.name for c in table.cells if clocks and _holds_days(c) and c.name != found.get("due")]
    roles: tuple[Role, ...] = ("timestamp", "start_timestamp")
    for role in roles:
        name = found.get(role, "")
        if name in clocks:
            near = [day for day in days if _stem(day) == _stem(name)]
            near = near or [day for day in days if rank("timestamp", day) is not None] or days
            if len(near) == 1:
                found[role] = join(table, near[0], name)
            elif role == "start_timestamp":
                del found[role]
        elif name in days:
            near = [clock for clock in clocks if _stem(clock) == _stem(name) and clock not in taken]
            if not near and role == "timestamp":
                near = [clock for clock in clocks if name_key(clock) and not _stem(clock)]
            if len(near) == 1:
                found[role] = join(table, name, near[0])


def join(table: TextTable, day: str, clock: str) -> str:
    """Adds a date and a time of day to the table as one column, and returns its name."""
    days = table.cells[day].str.replace(MIDNIGHT, "")
    clocks = table.cells[clock]
    table.clock_seconds |= clocks.str.contains(r"^\d{5,6}$").any()
    if table.clock_seconds:
        clocks = clocks.zip_with(~clocks.str.contains(SHORT_CLOCK), clocks.str.zfill(6))
    joined = (days + " " + clocks).alias(day + JOINED + clock)
    table.cells = table.cells.with_columns(joined)
    return joined.name


def _is_early(clock: str) -> bool:
    return clock.startswith("0") or (len(clock) == 5 and clock.isdigit())


def _stem(name: str) -> str:
    """A name without its word for a time, such as "end" for both End Date and End Time."""
    return _TIME_WORD.sub("", name_key(name))


def _holds_days(column: pl.Series) -> bool:
    times = (re.sub(r"00:00(:00)?", "", value) for value in sample_values(column))
    if any(re.search(r"\d:\d", time) for time in times):
        return False
    name = column.name
    names_a_time = rank("timestamp", name) is not None or _stem(name) != name_key(name)
    return holds_dates(column, numbers_too=names_a_time)
