"""Which of the ranked orders a planner has asked for, and in what order."""

import re
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import BaseModel, Field, model_validator

from floorcast.eventlog.durations import DAY
from floorcast.stream.board.facts import searchable
from floorcast.stream.board.ranking import Group, Level, Ranking

SortKey = Literal["status", "urgency", "order", "finish", "due", "days_over", "next_step", "booked"]
SORT_COLUMNS = {"status": "place", "order": "natural_id", "finish": "p50"}
"""Any other key is the name of its column."""
FLAGS = {
    "new alerts": pl.col("has_new_alert"),
    "held": pl.col("state") == "held",
    "cancelled": pl.col("cancelled"),
}
# A phone may curl the quotes. One inside a word, as in 1/2", is a sign for inches.
_TERM = re.compile(r'["“”„](.+?)(?:["“”](?= |$)|$)|(\S+)')


class OrderFilter(BaseModel, extra="forbid"):
    group: Group = "open"
    """The tab of the list."""
    only: Level | Literal["new alerts", "held", "cancelled"] | None = None
    """Keeps one status, or the orders that are on hold, are cancelled or have a new alert."""
    search: str = Field(default="", max_length=600)
    """Each word or "quoted phrase" must occur in the id, an attribute, a step or a resource."""
    next_step: str | None = None
    """Keeps the orders with this next step."""
    work_centre: str | None = None
    """Keeps the orders whose next step is at this work centre."""
    attribute: list[Annotated[str, Field(pattern="=")]] = Field(default=[], max_length=20)
    """Keeps the orders with a value, written NAME=VALUE. It may be repeated."""
    due_within_days: int | None = Field(default=None, ge=0, le=36_500)
    """Keeps the orders that are due by then. A date that has passed counts only while the order is
    open."""
    sort: SortKey = "status"
    """The column to sort by. The page itself asks for `urgency`."""
    descending: bool = False
    """Reverses the sort."""
    pause: str | None = Field(default=None, max_length=64)
    """Any name. Requests with the same one see the orders as the first of them did."""

    @model_validator(mode="after")
    def _look_for_cancelled_among_finished(self) -> Self:
        if self.only == "cancelled":
            self.group = "finished"
        return self


def matching(ranking: Ranking, asked: OrderFilter) -> pl.DataFrame:
    """The orders of all groups that pass the search and the filters."""
    tests = [
        pl.col("row").is_in(ranking.attributes.rows_with(p).implode()) for p in asked.attribute
    ]
    tests += [pl.col(n) == v for n in ("next_step", "work_centre") if (v := getattr(asked, n))]
    if asked.due_within_days is not None:
        due = pl.col("due")
        tests.append(due <= ranking.clock + asked.due_within_days * DAY)
        # A date that has passed is still to be met only while the order is open.
        tests.append((due >= ranking.clock) | (pl.col("group") == "open"))
    if terms := dict.fromkeys(map("".join, _TERM.findall(searchable(asked.search)))):
        tests.append(pl.all_horizontal(map(_holds, terms)) | is_named(asked))
    return ranking.orders.filter(tests) if tests else ranking.orders


def chosen(orders: pl.DataFrame, asked: OrderFilter) -> pl.Series:
    """The places in the ranking of those matching orders that are to be shown, sorted."""
    tests = [pl.col("group") == asked.group]
    if asked.only:
        tests.append(FLAGS.get(asked.only, pl.col("level") == asked.only))
    keys = [(pl.col(SORT_COLUMNS.get(asked.sort, asked.sort)), asked.descending)]
    if searchable(asked.search):
        # A column that the planner has sorted by outranks a phrase, but never an exact id.
        is_ranked = asked.sort in ("status", "urgency")
        keys = [(is_named(asked), True), *[(has_phrase(asked), True)] * is_ranked, *keys]
    by, descending = zip(*keys, strict=True)
    shown = orders.lazy().filter(tests)
    shown = shown.sort(by, descending=descending, nulls_last=True, maintain_order=True)
    return shown.select("place").collect().to_series()


def is_named(asked: OrderFilter) -> pl.Expr:
    """Whether the search is the order's id, which is the first line of its words."""
    text = searchable(asked.search)
    names = {text, text.strip('"“”„')}
    return pl.any_horizontal(pl.col("words").str.starts_with(f"{name}\n") for name in names)


def has_phrase(asked: OrderFilter) -> pl.Expr:
    """Whether the words of the search stand together."""
    return _holds(searchable(asked.search))


def _holds(text: str) -> pl.Expr:
    return pl.col("words").str.contains(text, literal=True)
