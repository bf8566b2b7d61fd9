"""A page of the ranked orders, with the counts and the choices that the list shows around it."""

from datetime import datetime
from typing import Any

import polars as pl
from msgspec import Struct
from pydantic import Field

from floorcast.eventlog.durations import as_datetime
from floorcast.stream.board.attributes import MAX_VALUES_OFFERED, AttributeFilter
from floorcast.stream.board.ranking import Group, Level, Ranking
from floorcast.stream.board.selection import (
    FLAGS,
    OrderFilter,
    chosen,
    has_phrase,
    is_named,
    matching,
)
from floorcast.stream.engine.outlook import CaseState, Finish


class PagedOrderFilter(OrderFilter):
    offset: int = Field(default=0, ge=0, le=10**9)
    """How many orders to skip."""
    limit: int = Field(default=50, ge=1, le=500)
    """How many orders to give, up to 500."""


class OrderRow(Struct):
    case_id: str
    details: str
    """The attributes that describe the order."""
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
    work_centre: str | None
    alerts: list[str]
    has_new_alert: bool
    """One of them is neither acknowledged nor snoozed."""


class NamedOrder(Struct):
    case_id: str
    group: Group


class Listing(Struct):
    clock: datetime
    orders: list[OrderRow]
    offset: int
    total: int
    groups: dict[str, int]
    """How many orders each group has that pass the search and the filters."""
    levels: dict[str, int]
    """The same for each value of `only`. All but `cancelled` count the open orders."""
    named: NamedOrder | None
    """The order whose id is the search, even if a filter hides it."""
    with_phrase: int
    """How many of `total` have the words of the search together."""
    next_steps: list[str]
    work_centres: list[str]
    attributes: list[AttributeFilter]
    feed_silent_since: datetime | None


def listing(ranking: Ranking, asked: PagedOrderFilter) -> Listing:
    orders, found = ranking.orders, matching(ranking, asked)
    places = chosen(found, asked)
    offset = min(asked.offset, max(0, len(places) - 1) // asked.limit * asked.limit)
    page = orders[places.slice(offset, asked.limit)]
    details = pl.Series(ranking.attributes.details(page["row"]), dtype=pl.String)
    named, with_phrase = None, len(places)
    if asked.search.strip():
        ids = orders.select("case_id", "group", "words").filter(is_named(asked))
        named = NamedOrder(*ids.row(0)[:2]) if len(ids) else None
        with_phrase = orders.select(has_phrase(asked).gather(places).sum()).item()
    return Listing(
        clock=moment(ranking.clock),
        orders=list(map(_row, page.with_columns(details=details).iter_rows(named=True))),
        offset=offset,
        total=len(places),
        groups=_counts(found["group"]),
        levels=_levels(found),
        named=named,
        with_phrase=with_phrase,
        next_steps=_commonest(orders["next_step"].filter(orders["group"] == "open")),
        work_centres=_commonest(orders["work_centre"].filter(orders["group"] == asked.group)),
        attributes=ranking.attributes.filters(asked.group),
        feed_silent_since=moment(since) if (since := ranking.feed_silent_since) else None,
    )


def moment(seconds: float) -> datetime:
    return as_datetime(round(seconds))


def _levels(orders: pl.DataFrame) -> dict[str, int]:
    is_counted = pl.col("group").eq("open") | pl.col("cancelled")
    flagged = orders.select(**{name: (flag & is_counted).sum() for name, flag in FLAGS.items()})
    return _counts(orders["level"].drop_nulls()) | flagged.row(0, named=True)


def _commonest(names: pl.Series) -> list[str]:
    counts = names.drop_nulls().value_counts(sort=True)
    return counts.head(MAX_VALUES_OFFERED).to_series().sort().to_list()


def _counts(values: pl.Series) -> dict[str, int]:
    return dict(sorted(values.value_counts().iter_rows()))


def _row(row: dict[str, Any]) -> OrderRow:
    ends = [row[name] for name in ("p10", "p50", "p90")]
    row |= {
        "finish": None if None in ends else Finish(*map(moment, ends)),
        "due": None if row["due"] is None else moment(row["due"]),
        "booked": moment(row["booked"]),
        "days_over": round(row["days_over"], 3) or 0.0,  # This is never -0.0.
        "alerts": row["alerts"].split(),
    }
    return OrderRow(*(row[name] for name in OrderRow.__struct_fields__))
