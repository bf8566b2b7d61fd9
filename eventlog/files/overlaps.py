"""Leaves each booking of overlapping exports once, as the latest of them has it."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from floorcast.eventlog.files.columns.roles import find_roles
from floorcast.eventlog.files.columns.spellings import find_spellings
from floorcast.eventlog.files.columns.times import read_times
from floorcast.eventlog.files.table import LINES_OF_AN_EXPORT, TextTable
from floorcast.eventlog.log_format import LogFormat, Role
from floorcast.eventlog.messages.records import as_json
from floorcast.eventlog.messages.values import NULLS

_NAMES_A_BOOKING: tuple[Role, ...] = ("activity", "resource", "start_timestamp", "timestamp")
_SURE_LEAD = 20
"""So many more repeated than missing rows show an overlap even where no row is quite the same."""
_MICROSECONDS_A_DAY = 86_400 * 10**6
_DATE_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)")


def day_in_name(name: str) -> int:
    """The last date in a file's name, in days since 1970. It is 0 if none can be its export's."""
    for parts in _DATE_IN_NAME.findall(name)[-1:]:
        with suppress(ValueError):
            if (day := date(*map(int, parts))) <= date.today() + timedelta(1):
                return (day - date(1970, 1, 1)).days
    return 0


def are_too_many_gone(gone: int, compared: int) -> bool:
    """Whether so many rows are missing that the read is more likely at fault than they deleted."""
    return gone > 10 and 3 * gone > compared


def identify_rows(table: TextTable, chosen: LogFormat, learned: LogFormat) -> pl.DataFrame:
    """For each row of stacked exports, what tells it from the others.

    `booking` is a hash of its id or else of what names a booking, and `twin` counts the rows of its
    export that have the same. `day` is that of its export's last bookings, or a later one in its
    name. With ids, `in_any_case` is a hash that stays the same when a row is moved to another case.
    """
    log_format, notes = chosen.over(learned), list(table.notes)
    table.clock_seconds = log_format.clock_seconds
    log_format.columns = columns = find_roles(table, chosen.columns, learned)
    find_spellings(table, [], chosen, log_format)
    table.notes = notes  # They are made again when the table is read.
    rows = pl.DataFrame({role: table.cells[name] for role, name in columns.items()})
    rows = rows.with_columns(
        pl.selectors.by_name("resource", "event_id", require_all=False).replace(NULLS, None),
        export=table.lines // LINES_OF_AN_EXPORT,
    )
    for role in {"timestamp", "start_timestamp"} & columns.keys():
        times = read_times(rows[role], log_format.day_first, ZoneInfo(log_format.timezone))
        # What is no date stays as it is written, and is refused later.
        numbers = times["first"].dt.epoch("us")
        rows = rows.with_columns(numbers.cast(pl.String).fill_null(rows[role]).alias(role))
        rows = rows.with_columns(time=numbers) if role == "timestamp" else rows
    booking = pl.struct("case_id", *(role for role in _NAMES_A_BOOKING if role in columns)).hash()
    in_any_case = pl.lit(None, pl.UInt64)
    if "event_id" in columns and ("event_id" in chosen.columns or _has_ids(rows)):
        by_id = pl.struct("case_id", "event_id").hash()
        booking = pl.when(pl.col("event_id").is_null()).then(booking).otherwise(by_id)
        has_id = pl.col("event_id").is_not_null()
        in_any_case = pl.when(has_id).then(pl.struct("event_id", "activity", "time").hash())
    past = pl.col("time").filter(pl.col("time") <= datetime.now(UTC).timestamp() * 10**6)
    # The very last few may be mistyped, which must not put their export behind later ones.
    last = past.sort(descending=True).slice((past.len() // 20).clip(upper_bound=5), 1).first()
    named = {number: day_in_name(table.export_name(number)) for number in table.exports}
    return rows.with_columns(booking=booking, in_any_case=in_any_case).select(
        *("case_id", "time", "export", "booking", "in_any_case"),
        twin=pl.int_range(pl.len(), dtype=pl.Int64).over("export", "booking"),
        day=pl.max_horizontal(
            last.over("export") // _MICROSECONDS_A_DAY,
            pl.col("export").replace_strict(named, default=0, return_dtype=pl.Int64),
        ),
    )


def _has_ids(rows: pl.DataFrame) -> bool:
    """Some systems put a step's code there, which other cases have too."""
    owners = rows.select("case_id", "event_id").drop_nulls().unique()
    return 2 * owners["event_id"].is_duplicated().sum() <= owners.height


def drop_superseded(table: TextTable, rows: pl.DataFrame) -> pl.DataFrame:
    """Drops the rows that a later export has again, or shows to be deleted. Returns the others.

    `rows` are from `identify_rows`. Exports go by their `day`, and within a day by their number.
    """
    rows = rows.with_row_index().with_columns(rank=pl.struct("day", "export").rank("dense"))
    rows = rows.with_columns(content=table.cells.hash_rows()).sort("rank", maintain_order=True)
    later_one = pl.col("rank", "export", "content").shift(-1).over("booking", "twin")
    rows = rows.with_columns(later_one.name.prefix("next_"))
    _note_outranked(table, rows)
    exports = {rank: part for (rank,), part in rows.partition_by("rank", as_dict=True).items()}
    ranked = {rank: part["export"][0] for rank, part in exports.items()}
    gone: list[int] = []
    pairs = rows.select("next_rank", "rank").drop_nulls().unique().sort("next_rank", "rank")
    for later, earlier in pairs.iter_rows():
        old, new = (table.export_name(ranked[rank]) for rank in (earlier, later))
        if day_in_name(old) > day_in_name(new) > 0:
            continue  # Mistyped dates have put it ahead, and it cannot know what was booked since.
        still_there = exports[earlier].filter(pl.col("next_rank").fill_null(later) >= later)
        missing, compared = _missing(still_there, exports[later])
        if are_too_many_gone(len(missing), compared):
            table.notes.append(f"Kept {len(missing):,} rows of {old} that {new} lacks: too many.")
        elif len(missing):
            gone += missing.to_list()
            exports[earlier] = still_there.filter(~pl.col("index").is_in(missing.implode()))
    kept = rows.filter(pl.col("next_rank").is_null() & ~pl.col("index").is_in(gone))
    table.cells, table.lines = table.cells[kept["index"]], table.lines.gather(kept["index"])
    if repeats := rows["next_rank"].count():
        table.notes.append(f"Read {repeats:,} rows once that a later export has again.")
    if deleted := rows.height - repeats - kept.height:
        table.notes.append(f"Left out {deleted:,} rows that a later export no longer has.")
    last_of_each = {as_json(each): (line, each) for line, each in table.other_messages}
    table.other_messages = list(last_of_each.values())
    return kept


def _note_outranked(table: TextTable, rows: pl.DataFrame) -> None:
    """A file that came last but ends earlier may be an old export, or may hold corrections."""
    lost = rows.filter(
        pl.col("export") > pl.col("next_export"), pl.col("content") != pl.col("next_content")
    )
    if lost.height:
        first = lost.row(0, named=True)
        count = (lost["export"] == first["export"]).sum()
        name, holding = map(table.export_name, (first["export"], first["next_export"]))
        table.notes.append(
            f"{count:,} rows of {name} differ from {holding}, which holds since it is of a later "
            "day. If they are corrections, put the day on which they were made in the file's name."
        )


def _missing(earlier: pl.DataFrame, later: pl.DataFrame) -> tuple[pl.Series, int]:
    """The rows that the later export lacks where the two overlap, and how many rows lie there.

    Its first row does not show where the overlap begins, since a late booking may be weeks older
    than the rest. It begins at the repeated row from which on repeats most outnumber missing rows.
    """
    is_repeat = pl.col("next_rank").eq_missing(later["rank"][0])
    in_reach = is_repeat | (pl.col("time") <= pl.lit(later["time"]).max())
    rows = earlier.filter(in_reach).drop_nulls("time").sort("time", maintain_order=True)
    lead = (2 * is_repeat.cast(pl.Int64) - 1).cum_sum(reverse=True)
    rows = rows.with_columns(lead=lead).filter((lead == lead.max()).cum_max())
    # An export of what has changed repeats rows too, but each of those is different.
    has_same = rows.select((is_repeat & (pl.col("content") == pl.col("next_content"))).any()).item()
    if rows.is_empty() or rows["lead"][0] < (0 if has_same else _SURE_LEAD):
        rows = rows.clear()
    # An export of open orders lacks all rows of one that has been finished since.
    case_is_there = pl.col("case_id").is_in(later["case_id"].implode())
    deleted = rows.filter(~is_repeat & (case_is_there | pl.col("case_id").is_unique()))
    key = pl.col("in_any_case")
    moved = earlier.filter(~is_repeat, key.is_unique(), key.is_in(later["in_any_case"].implode()))
    return pl.concat([deleted["index"], moved["index"]]).unique(), rows.height
