"""Where each order stands at the clock, and the order in which a planner should see them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

import polars as pl

from floorcast.eventlog.durations import DAY, as_datetime
from floorcast.models.floor.floor_model import FloorModel
from floorcast.stream.board.attributes import OrderAttributes
from floorcast.stream.board.facts import frame_of
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.outlook import Outlook, outlooks

Level = Literal[
    "overdue", "likely late", "on hold", "running long", "could slip", "on track", "usual pace"
]
Group = Literal["open", "quiet", "finished"]
LEVELS: tuple[Level, ...] = get_args(Level)
BY_URGENCY: tuple[Level, ...] = (
    "likely late",
    "could slip",
    "overdue",
    "running long",
    "on hold",
    "on track",
    "usual pace",
)
"""Orders whose due date can still be met come before those that have missed it."""
COULD_SLIP = 0.3

_FIGURES = dict.fromkeys(("p10", "p50", "p90", "late_probability"), pl.Float64())
_OUTLOOKS = pl.Schema(dict.fromkeys(("case_id", "state", "level"), pl.String()) | _FIGURES)


@dataclass(frozen=True)
class Ranking:
    orders: pl.DataFrame
    """Every case's facts and outlook, by status. `place` numbers them so, and `urgency` as the
    page first shows them."""
    attributes: OrderAttributes
    clock: float
    feed_silent_since: float | None
    drift: str | None
    """The open drift alert's message."""


def level_of(
    outlook: Outlook, first_latest: float, clock: datetime, late_threshold: float
) -> Level | None:
    """An open order's status. `first_latest` is the p90 of its first forecast.

    An overdue order stays overdue when it has gone dormant, since it is the worst of them. One
    with no due date is set against its own first forecast, since large orders are always slow.
    """
    if not outlook.finish or outlook.state == "probably done":
        return None
    if outlook.due and outlook.due < clock:
        return "overdue"
    if outlook.state == "held":
        return "on hold"
    if outlook.state == "dormant":
        return None
    if (risk := outlook.late_probability) is None:
        return "running long" if outlook.finish.p50.timestamp() > first_latest else "usual pace"
    if risk >= late_threshold:
        return "likely late"
    return "could slip" if risk >= COULD_SLIP else "on track"


def work_centre(floor: FloorModel | None) -> pl.Expr:
    """Where an order waits now: the centre of its next step, or the step if it is at none."""
    centres = floor.centres if floor else []
    return pl.col("next_step").replace({a: each.name for each in centres for a in each.activities})


def outlook_table(
    facts: pl.DataFrame, clock: float, late_threshold: float, floor: FloorState
) -> pl.DataFrame:
    """The outlook and the status of each of these cases, which have not ended."""
    now, rows = as_datetime(clock), []
    cases = list(map(Case.load, facts["outlook_part"].to_list()))
    found = outlooks(cases, now, floor)
    for outlook, first_latest in zip(found, facts["first_latest"].to_list(), strict=True):
        finish = outlook.finish
        assert finish
        ends = finish.p10.timestamp(), finish.p50.timestamp(), finish.p90.timestamp()
        level = level_of(outlook, first_latest, now, late_threshold)
        rows.append((outlook.case_id, outlook.state, level, *ends, outlook.late_probability))
    return frame_of(rows, _OUTLOOKS)


def rank(
    facts: pl.DataFrame,
    tables: list[pl.DataFrame],
    clock: float,
    floor: FloorState,
    floor_model: FloorModel | None = None,
) -> Ranking:
    due, risk = pl.col("due"), pl.col("late_probability")
    state, is_open = pl.col("state"), pl.col("group") == "open"
    finish = pl.when(state.is_in(["ended", "probably done"])).then("booked").otherwise("p50")
    group = (
        pl.when(pl.col("level").is_not_null())
        .then(pl.lit("open"))
        .when(state == "ended")
        .then(pl.lit("finished"))
        .otherwise(pl.lit("quiet"))
    )
    orders = (
        facts.lazy()
        .drop("outlook_part", "attributes")
        .with_row_index("row")
        .join(pl.concat([_OUTLOOKS.to_frame(), *tables]).lazy(), "case_id", "left")
        .with_columns(state.fill_null("ended"))
        .with_columns(group=group)
        .with_columns(
            level=pl.col("level").cast(pl.Enum(LEVELS)),
            # Polars divides some rows in another way, whose last digit would reorder equal orders.
            days_over=(finish - due.fill_null(pl.col("first_finish"))) * (1 / DAY),
            has_new_alert=pl.col("quiet_until") <= clock,
            work_centre=pl.when(state != "ended").then(work_centre(floor_model)),
        )
        .sort(
            "level",
            pl.when(is_open).then(-risk.round(2)),
            pl.when(is_open).then(-pl.col("days_over")).otherwise(-pl.col("booked")),
            "case_id",
            nulls_last=True,
        )
        .with_row_index("place")
        .with_columns(urgency=_urgency())
        .collect()
    )
    groups = orders.select("row", "group").sort("row")["group"]
    drift = floor.drift.alert.message if floor.drift.alert else None
    attributes = OrderAttributes(facts["attributes"], groups)
    return Ranking(orders, attributes, clock, floor.clock.silent_since, drift)


def _urgency() -> pl.Expr:
    """Among orders that are at risk or overdue, the due date nearest to now comes first."""
    level, due = pl.col("level").cast(pl.String), pl.col("due")
    nearness = pl.when(level == "overdue").then(-due).when(level.is_in(BY_URGENCY[:2])).then(due)
    keys = level.cast(pl.Enum(BY_URGENCY)), nearness, pl.col("place")
    return pl.arg_sort_by(keys, nulls_last=True).arg_sort()
