"""How right the forecasts have been lately.

Quick orders finish first, so a look at finished ones would flatter the model. Orders are chosen
by what was known beforehand, and one that is still open counts against it.
"""

import polars as pl
from msgspec import Struct

from floorcast.eventlog.durations import DAY
from floorcast.models.store import store_of
from floorcast.stream.board.order import inferred_end
from floorcast.stream.board.proof import Proof, proof
from floorcast.stream.board.ranking import Ranking
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.engine.step import Engine

ORDERS_JUDGED = 200
MIN_ORDERS = 20


class DateAccuracy(Struct):
    """The first forecast of the latest orders whose range has passed."""

    orders: int
    early: int
    within: int
    late: int
    median_error_days: float
    naive_median_error_days: float
    """Of the usual remaining time after the same activity."""
    median_lead_days: float
    steps: int
    steps_right: int


class WarningAccuracy(Struct):
    """The latest orders whose due date has passed. A warning is a forecast before that date."""

    orders: int
    late: int
    warned: int
    late_and_warned: int
    median_notice_days: float | None


class Accuracy(Struct):
    """A part is null until there are enough orders to judge."""

    proof: Proof
    dates: DateAccuracy | None
    warnings: WarningAccuracy | None
    drift: str | None
    """The open drift alert's message."""
    learned_orders: int
    """These were sent as live, but do not count, since the model had been trained on them."""


def accuracy(ranking: Ranking, settings: BoardSettings, engine: Engine | None) -> Accuracy:
    store, inferred = (store_of(engine.model), inferred_end(engine)) if engine else (None, None)
    # With no end marks, or a quantity that an order may fall short of, only silence tells an end.
    marks_ends = ranking.orders.select((pl.col("state").eq("ended") & ~pl.col("cancelled")).any())
    done = ["ended", "probably done"]
    if settings.ends_by_quantity or (inferred and inferred.end_quantity) or not marks_ends.item():
        done.append("dormant")
    finish = pl.when(pl.col("state").is_in(done)).then("booked")
    orders = ranking.orders.with_columns(finish=finish, end=finish.otherwise(ranking.clock))
    # A learned order still tells the usual lead time, but none of its forecasts is scored.
    orders = orders.with_columns(
        pl.when(~pl.col("is_learned")).then(pl.col("live_since", "first_p90"))
    )
    counted = orders.filter(~pl.col("cancelled"))
    dated = _latest(counted, "first_p90", ranking.clock)
    due = _latest(counted.filter(pl.col("due") > pl.col("live_since")), "due", ranking.clock)
    return Accuracy(
        proof(orders, ranking.clock, settings, store),
        _dates(dated) if len(dated) >= MIN_ORDERS else None,
        _warnings(due) if len(due) >= MIN_ORDERS else None,
        ranking.drift,
        int(orders["is_learned"].sum()),
    )


def _latest(orders: pl.DataFrame, time: str, clock: float) -> pl.DataFrame:
    return orders.filter(pl.col(time) < clock).top_k(ORDERS_JUDGED, by=[time, "case_id"])


def _dates(orders: pl.DataFrame) -> DateAccuracy:
    end = pl.col("end")
    figures = orders.select(
        orders=pl.len(),
        early=(end < pl.col("first_p10")).sum(),
        within=end.is_between("first_p10", "first_p90").sum(),
        late=(end > pl.col("first_p90")).sum(),
        median_error_days=_median_days((end - pl.col("first_p50")).abs()),
        naive_median_error_days=_median_days((end - pl.col("naive")).abs()),
        median_lead_days=_median_days(end - pl.col("began")),
        steps=pl.col("steps").sum().cast(pl.Int64),
        steps_right=pl.col("steps_right").sum().cast(pl.Int64),
    )
    return DateAccuracy(**figures.row(0, named=True))


def _warnings(orders: pl.DataFrame) -> WarningAccuracy:
    late, notice = pl.col("end") > pl.col("due"), pl.col("due") - pl.col("warned")
    warned = (notice > 0).fill_null(False)
    figures = orders.select(
        orders=pl.len(),
        late=late.sum(),
        warned=warned.sum(),
        late_and_warned=(late & warned).sum(),
        median_notice_days=_median_days(notice.filter(late & warned)),
    )
    return WarningAccuracy(**figures.row(0, named=True))


def _median_days(seconds: pl.Expr) -> pl.Expr:
    return (seconds.median() / DAY).round(3)
