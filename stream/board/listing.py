"""The ranked orders, searched and filtered: a page of them, or all of them as CSV."""

from datetime import datetime
from io import BytesIO
from typing import Any, Literal

import polars as pl
from msgspec import Struct
from pydantic import BaseModel, Field

from floorcast.eventlog.durations import DAY, as_datetime
from floorcast.stream.board.ranking import Group, Level, Ranking
from floorcast.stream.engine.outlook import CaseState, Finish

MAX_STEPS_OFFERED = 200
# A spreadsheet runs a cell that starts so, and in some locales it starts a cell after a semicolon.
_FORMULA = r"(^|[;\t\r\n])([\s\x22]*[=+\-@\uff1d\uff0b\uff0d\uff20])"


class OrderFilter(BaseModel, extra="forbid"):
    group: Group = "open"
    only: Level | Literal["new alerts"] | None = None
    search: str = Field(default="", max_length=600)
    """Each word must occur in the id, an attribute, the last step, its resource or the next."""
    next_step: str | None = None
    due_within_days: int | None = Field(default=None, ge=0, le=36_500)


class PagedOrderFilter(OrderFilter):
    offset: int = Field(default=0, ge=0, le=10**9)
    limit: int = Field(default=50, ge=1, le=500)


class OrderRow(Struct):
    case_id: str
    details: str
    state: CaseState
    cancelled: bool
    level: Level | None
    late_probability: float | None
    finish: Finish | None
    due: datetime | None
    days_over: float
    """From the due date, or else from the first forecast, to the finish.

    An order that has ended or is probably done counts its last booking as the finish.
    """
    last_step: str | None
    resource: str | None
    booked: datetime
    next_step: str | None
    alerts: list[str]
    has_new_alert: bool
    """One of them is neither acknowledged nor snoozed."""


class Listing(Struct):
    clock: datetime
    orders: list[OrderRow]
    offset: int
    total: int
    groups: dict[str, int]
    """How many orders each group has that pass the search and the filters."""
    levels: dict[str, int]
    """The same for each value of `only`, among the open orders."""
    next_steps: list[str]
    usual_lead_days: float | None
    feed_silent_since: datetime | None


def listing(ranking: Ranking, asked: PagedOrderFilter) -> Listing:
    matching = _matching(ranking, asked)
    chosen, open_ones = _chosen(matching, asked), matching.filter(pl.col("group") == "open")
    offset = min(asked.offset, max(0, len(chosen) - 1) // asked.limit * asked.limit)
    steps = ranking.orders.filter(pl.col("group") == "open")["next_step"].drop_nulls()
    common = steps.value_counts(sort=True).head(MAX_STEPS_OFFERED)["next_step"]
    usual = ranking.usual_lead_seconds
    return Listing(
        clock=moment(ranking.clock),
        orders=[_row(row) for row in chosen.slice(offset, asked.limit).iter_rows(named=True)],
        offset=offset,
        total=len(chosen),
        groups=_counts(matching["group"]),
        levels=_counts(open_ones["level"]) | {"new alerts": int(open_ones["has_new_alert"].sum())},
        next_steps=common.sort().to_list(),
        usual_lead_days=usual and round(usual / DAY, 2),
        feed_silent_since=moment(since) if (since := ranking.feed_silent_since) else None,
    )


def as_csv(ranking: Ranking, asked: OrderFilter, zone: str) -> bytes:
    def local(seconds: pl.Expr) -> pl.Expr:
        in_utc = pl.from_epoch(seconds.cast(pl.Int64)).dt.replace_time_zone("UTC")
        return in_utc.dt.convert_time_zone(zone).dt.replace_time_zone(None)

    state = pl.when("cancelled").then(pl.lit("cancelled")).otherwise("state")
    columns = {
        "order": pl.col("case_id"),
        "state": state,
        "status": pl.col("level").cast(pl.String),
        "chance of being late": pl.col("late_probability").round(2),
        f"expected finish ({zone})": local(pl.col("p50")),
        "earliest (p10)": local(pl.col("p10")),
        "latest (p90)": local(pl.col("p90")),
        "due": local(pl.col("due")),
        "days over": pl.col("days_over").round(1),
        "last step": pl.col("last_step"),
        "resource": pl.col("resource"),
        "booked": local(pl.col("booked")),
        "next step": pl.col("next_step"),
        "alerts": pl.col("alerts"),
        "details": pl.col("details"),
    }
    table = _chosen(_matching(ranking, asked), asked).select(**columns)
    table = table.with_columns(pl.col(pl.String).str.replace_all(_FORMULA, "${1}'${2}"))
    table.write_csv(file := BytesIO(), include_bom=True, datetime_format="%Y-%m-%d %H:%M")
    return file.getvalue()


def moment(seconds: float) -> datetime:
    return as_datetime(round(seconds))


def _matching(ranking: Ranking, asked: OrderFilter) -> pl.DataFrame:
    words = dict.fromkeys(asked.search.lower().split())
    tests = [pl.col("words").str.contains(word, literal=True) for word in words]
    if asked.next_step:
        tests.append(pl.col("next_step") == asked.next_step)
    if asked.due_within_days is not None:
        tests.append(pl.col("due") <= ranking.clock + asked.due_within_days * DAY)
    return ranking.orders.filter(tests) if tests else ranking.orders


def _chosen(orders: pl.DataFrame, asked: OrderFilter) -> pl.DataFrame:
    tests = [pl.col("group") == asked.group]
    if asked.only:
        only = asked.only
        tests.append(pl.col("has_new_alert") if only == "new alerts" else pl.col("level") == only)
    return orders.filter(tests)


def _counts(values: pl.Series) -> dict[str, int]:
    return dict(sorted(values.value_counts().iter_rows()))


def _row(row: dict[str, Any]) -> OrderRow:
    ends = [row[name] for name in ("p10", "p50", "p90")]
    row |= {
        "finish": None if None in ends else Finish(*map(moment, ends)),
        "due": None if row["due"] is None else moment(row["due"]),
        "booked": moment(row["booked"]),
        "days_over": round(row["days_over"], 3),
        "alerts": row["alerts"].split(),
    }
    return OrderRow(*(row[name] for name in OrderRow.__struct_fields__))
