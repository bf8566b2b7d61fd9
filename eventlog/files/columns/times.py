"""Reads whole columns of dates."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from floorcast.eventlog.durations import EPOCH
from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.messages.dates import (
    DAY_AND_MONTH,
    PAST_THE_HOUR,
    UNKNOWN_ZONE,
    YEARS,
    AmbiguousDate,
    end_of_due_day,
    instants,
    read_date,
)
from floorcast.eventlog.messages.values import BLANKS

_MICROSECOND = timedelta(microseconds=1)
_BLANK = f"(?i)^(?:{'|'.join(map(pl.escape_regex, sorted(BLANKS)))})$"
_DAY, _CLOCK = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "[0-9]{2}:[0-9]{2}:[0-5][0-9]"
# What programs write most, which polars reads by itself and several times as fast.
_ISO = {
    f"{_DAY}T{_CLOCK}Z": "%Y-%m-%dT%H:%M:%SZ",
    f"{_DAY} {_CLOCK}": "%Y-%m-%d %H:%M:%S",
    f"{_DAY}T{_CLOCK}(?:[.][0-9]+)?(?:Z|[-+][0-9:]{{5}})": "%Y-%m-%dT%H:%M:%S%.f%#z",
    f"{_DAY} {_CLOCK}(?:[.][0-9]+)?(?:Z|[-+][0-9:]{{5}})": "%Y-%m-%d %H:%M:%S%.f%#z",
}


def is_date(text: str, numbers_too: bool = False) -> bool:
    if not numbers_too and text.replace(",", "").replace(".", "", 1).isdigit():
        return False
    try:
        read_date(text, None)
    except ValueError as error:
        return isinstance(error, AmbiguousDate)
    return True


def without_blanks(column: pl.Series) -> pl.Series:
    """The column with null in place of texts such as n/a and 0000-00-00."""
    texts = column.unique()
    blanks = texts.filter(texts.str.contains(_BLANK))
    return column.replace(blanks, None) if len(blanks) else column


def sample_values(column: pl.Series) -> list[str]:
    """Up to some fifty values from all over the column."""
    values = column.drop_nulls()
    picked = values.gather_every(len(values) // 50 + 1)
    return [value for value in picked if value.lower() not in BLANKS]


def holds_dates(column: pl.Series, numbers_too: bool = False) -> bool:
    values = sample_values(column)
    return sum(is_date(value, numbers_too) for value in values) > len(values) / 2


def is_real(times: pl.Series) -> pl.Series:
    """Which times are real, and not a stand-in such as 9999-12-31."""
    first, after = (datetime(year, 1, 1, tzinfo=UTC) for year in (YEARS.start, YEARS.stop))
    return times.is_between(first, after, closed="left")


def may_be_midnight(times: pl.Series) -> pl.Series:
    """Which times are on a quarter of an hour, as midnight is in every zone.

    Only those need the slow change of zone.
    """
    return (times.dt.epoch("us") % (900 * 10**6) == 0).fill_null(False)


def polars_zone(timezone: str) -> str:
    """Polars has no name for the unknown zone, whose offset is that of UTC."""
    return "UTC" if timezone == UNKNOWN_ZONE else timezone


def read_times(column: pl.Series, day_first: bool | None, zone: ZoneInfo) -> pl.DataFrame:
    """For each cell: its `first` and `last` possible instant, and if its day is `ambiguous`."""
    example = column.drop_nulls().first()
    for shape, pattern in _ISO.items():
        applies = pattern[-1] in "Zz" or zone.key == "UTC"
        if (
            applies
            and re.fullmatch(shape, str(example))
            and column.str.contains(f"^{shape}$").all()
        ):
            times = column.str.to_datetime(pattern, time_unit="us", time_zone="UTC", strict=False)
            if times.count() == column.count():
                return pl.DataFrame({"first": times, "last": times, "ambiguous": False})
    return _read_by_hour(column, day_first, zone)


def _read_by_hour(column: pl.Series, day_first: bool | None, zone: ZoneInfo) -> pl.DataFrame:
    """Reads each distinct hour once in Python, and adds minutes and seconds in polars."""
    parts = column.str.extract_groups(PAST_THE_HOUR).struct.unnest()
    whole_hour = pl.concat_str("hour", pl.lit(":00"), pl.col("rest").fill_null(""))
    seconds = pl.col("minutes").cast(pl.Int64) * 60 + pl.col("seconds").cast(pl.Int64).fill_null(0)
    fraction = pl.col("fraction").str.head(6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    parts = parts.select(
        text=whole_hour.fill_null(pl.lit(column)), past=(seconds * 10**6 + fraction).fill_null(0)
    )
    hours = pl.DataFrame(
        [(text, *_read(text, day_first, zone)) for text in parts["text"].drop_nulls().unique()],
        {"text": pl.String, "first": pl.Int64, "last": pl.Int64}
        | {"skipped": pl.Boolean, "ambiguous": pl.Boolean},
        orient="row",
    )
    past = pl.when("skipped").then(0).otherwise("past")
    return parts.join(hours, on="text", how="left", maintain_order="left").select(
        (pl.col("first", "last") + past).cast(pl.Datetime("us", "UTC")),
        pl.col("ambiguous").fill_null(False),
    )


def _read(
    text: str, day_first: bool | None, zone: ZoneInfo
) -> tuple[int | None, int | None, bool, bool]:
    """`first` and `last` in epoch microseconds, if clocks skipped it, and if it is ambiguous."""
    with suppress(ValueError, OverflowError):
        try:
            moment = read_date(text, day_first)
        except AmbiguousDate:
            return None, None, False, True
        if not moment.tzinfo and not 1 < moment.year < 9999:  # no zone can shift these
            moment = moment.replace(tzinfo=UTC)
        first, last = instants(moment, zone)
        skipped = not moment.tzinfo and first.astimezone(zone).hour != moment.hour
        return (first - EPOCH) // _MICROSECOND, (last - EPOCH) // _MICROSECOND, skipped, False
    return None, None, False, False


def with_whole_days(
    dues: pl.Series, cells: pl.Series, day_first: bool | None, zone: ZoneInfo
) -> pl.Series:
    """Due dates that name no time of day, moved to the end of theirs."""
    moments = dues.filter(may_be_midnight(dues)).unique()
    local = moments.dt.convert_time_zone(polars_zone(zone.key))
    early = moments.filter(local.dt.hour() <= 1)  # some zones skip a midnight
    texts = cells.filter(dues.is_in(early.implode())).unique()
    ends = [end_of_due_day(text, read_date(text, day_first), zone) for text in texts]
    if not any(ends):
        return dues
    moved = cells.replace_strict(texts, pl.Series(ends, dtype=dues.dtype), default=None)
    return moved.fill_null(dues)


def day_order(table: TextTable, columns: list[str]) -> bool | None:
    """Whether days come before months, or None if no date shows it."""
    found: dict[bool, tuple[pl.Series, str]] = {}
    for name in columns:
        cells = table.cells[name]
        if not cells.str.contains(f"^{DAY_AND_MONTH}").any():
            continue
        parts = cells.str.extract_groups(f"^{DAY_AND_MONTH}").struct.unnest()
        first, second, year = (
            parts[p].cast(pl.Int32, strict=False) for p in ("first", "second", "year")
        )
        short = year.drop_nulls().le(31).all() and second.drop_nulls().le(12).all()
        if short and year.n_unique() > first.n_unique() + 1:
            reason = "the year seems to come first. Export dates with four-digit years"
            table.refuse(year.is_not_null(), name, reason)
        for day_first, day, month in ((True, first, second), (False, second, first)):
            if (rows := (day.is_between(13, 31) & (month <= 12)).fill_null(False)).any():
                found.setdefault(day_first, (rows, name))
    if len(found) == 2:
        table.refuse(
            *found[False],
            f"the month comes first, but the day does in {table.place(*found[True])}. "
            "Mend the dates, or add --day-first or --month-first with --skip-bad-rows",
        )
    return next(iter(found), None)


def in_case_order(times: pl.DataFrame, cases: pl.Series, starts: pl.Series | None) -> pl.Series:
    """Each row's instant. In the hour that repeats, it keeps each case in file order."""
    twice = times["first"] != times["last"]
    if not twice.any():
        return times["first"]
    rows = times.select("first", "last", case=cases, start=pl.lit(starts)).with_row_index()
    step = pl.col("first").diff().over("case").dt.total_microseconds().sign()
    newest_first = rows.select(step.sum()).item() < 0
    rows = rows.filter(twice)
    late, previous = [], dict[str, datetime]()
    for index, first, last, case, start in (rows.reverse() if newest_first else rows).iter_rows():
        goes_back = any(at and first < at <= last for at in (previous.get(case), start))
        previous[case] = last if goes_back else first
        if goes_back:
            late.append(index)
    return times["first"].clone().scatter(sorted(late), times["last"].gather(sorted(late)))
