"""Scores what floorcast, the due date and the usual lead time said of each order each morning."""

from datetime import date
from itertools import pairwise
from math import ceil, inf
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from floorcast.eventlog.arrays import Bools, Floats
from floorcast.eventlog.durations import DAY, as_datetime
from floorcast.stream.alert_backtest import AlertBacktest, Delivery, score_alerts
from floorcast.stream.backtest.results import (
    RIVALS,
    BacktestVerdict,
    DateSource,
    MissedOrder,
    MorningBand,
    RangeScore,
    RivalScore,
    TrackRecord,
    WarnedOrders,
)
from floorcast.stream.engine.outlook import LATEST
from floorcast.training import scoring
from floorcast.training.evaluation.fold_scores import bands
from floorcast.training.evaluation.splits import MIN_CASES

AGE_BANDS = (0, 1, 2, 3, 5, 7, 14, 21, 30, 60, 120, inf)  # days since the order's first step
DATE_BANDS = 8
LARGEST_MISSES = 10
SOURCES: tuple[DateSource, ...] = ("floorcast", *RIVALS)

FORECAST_COLUMNS = {"case": pl.String, "at": pl.Float64, "warned": pl.Boolean} | dict.fromkeys(
    ("due", "p10", "p50", "p90"), pl.Float64
)
"""What the engine said of an order on a morning. Times are epoch seconds."""

AT, START, FINISH, DUE = map(pl.col, ("at", "start", "finish", "due"))
IS_FIRST = pl.col("case").is_first_distinct()


class Mornings:
    """A row for each scored order on each morning on which it was in progress.

    Leaving out unfinished orders would flatter short forecasts. So where a log has any, every
    date stops at its `horizon`. A range or a due date past the log's `end` is not judged, even if
    its order has finished, since only the quick ones have.
    """

    def __init__(
        self,
        forecasts: pl.DataFrame,
        orders: pl.DataFrame,
        lead_time: float,
        horizon: float,
        end: float,
        zone: ZoneInfo,
    ) -> None:
        self._lead_time, self._end, self._zone = lead_time, end, zone
        self._usual_finish, finish = START + lead_time, FINISH.clip(upper_bound=horizon)
        # A planner who sees that a date has passed expects the order today.
        ours, due, usual = (g.clip(AT, horizon) for g in (pl.col("p50"), DUE, self._usual_finish))
        # A due date with no time is stored as its day's end, but is right all that day.
        is_a_day = _day(DUE + 1, zone) > _day(DUE, zone)

        def error_as_due(guess: pl.Expr) -> pl.Expr:
            in_days = (_day(guess, zone) - _day(finish, zone)) * DAY
            return pl.when(is_a_day).then(in_days).otherwise(guess - finish).abs()

        self._rows = forecasts.join(orders, "case", maintain_order="left").with_columns(
            floorcast=(ours - finish).abs(),
            floorcast_as_due=error_as_due(ours),
            due_date=error_as_due(due),
            lead_time=(usual - finish).abs(),
            within=pl.when(pl.col("p90") < horizon).then(FINISH.is_between("p10", "p90")),
        )
        self._firsts = self._rows.filter(IS_FIRST)

    def track_record(self, alerts: AlertBacktest) -> TrackRecord:
        return TrackRecord(
            verdict=self.verdict(),
            orders=len(self._firsts),
            unfinished_orders=len(self._firsts.filter(FINISH.is_infinite())),
            mornings=len(self._rows),
            usual_lead_seconds=self._lead_time,
            dates=self.dates(),
            range=self.range(),
            warnings=self.warnings(),
            alerts=self.alerts(alerts),
        )

    def verdict(self) -> BacktestVerdict:
        found = {score.verdict for score in self.dates()}
        worst_first: list[BacktestVerdict] = ["worse", "no better", "better"]
        return next((each for each in worst_first if each in found), "too few orders")

    def dates(self) -> list[RivalScore]:
        return _rival_scores(self._rows, {"due_date": "floorcast_as_due", "lead_time": "floorcast"})

    def range(self) -> RangeScore | None:
        if (rows := self._rows.drop_nulls("within")).is_empty():
            return None
        figures = rows.select(
            orders=pl.col("case").n_unique(),
            early=FINISH.lt(pl.col("p10")).mean(),
            within=pl.mean("within"),
            late=FINISH.gt(pl.col("p90")).mean(),
            width_seconds=(pl.col("p90") - pl.col("p10")).mean(),
        )
        return RangeScore(**figures.row(0, named=True))

    def warnings(self) -> list[RivalScore]:
        """Each morning before a due date asks whether the order will miss it.

        floorcast answers by an open `late_risk` alert. The due date itself always says no.
        """
        late = FINISH > DUE
        wrong = self._rows.filter(AT < DUE, self._end > DUE).select(
            "case",
            floorcast=pl.col("warned") != late,
            due_date=late,
            lead_time=(self._usual_finish > DUE) != late,
        )
        return _rival_scores(
            wrong.cast(dict.fromkeys(SOURCES, pl.Float64)), dict.fromkeys(RIVALS, "floorcast")
        )

    def alerts(self, backtest: AlertBacktest) -> dict[DateSource, WarnedOrders]:
        """The warnings by order. The usual lead time warns as soon as it passes the due date."""
        deliveries = {
            case: Delivery(each.due, finish)
            for case, start, finish in self._firsts.select("case", START, FINISH).iter_rows()
            if (each := backtest.deliveries.get(case)) and start < each.due < self._end
        }
        if not deliveries:
            return {}
        beyond = self._rows.with_columns(since=pl.when(IS_FIRST).then(START).otherwise(AT))
        by_lead_time = beyond.filter(self._usual_finish > DUE).group_by("case").agg("since")
        return {
            "floorcast": _warned_orders(backtest.raised, deliveries),
            "lead_time": _warned_orders(dict(by_lead_time.iter_rows()), deliveries),
        }

    def by_age(self) -> list[MorningBand]:
        age, labelled = (AT - START) / DAY, bands(AGE_BANDS).items()
        return self._bands({label: age.is_between(*edges, "right") for label, edges in labelled})

    def by_date(self) -> list[MorningBand]:
        days, zone = self._rows["at"].unique().sort().to_list(), self._zone
        length = ceil(len(days) / DATE_BANDS) or 1
        periods = pairwise([*days[::length], inf])
        return self._bands({str(_date(a, zone)): AT.is_between(a, b, "left") for a, b in periods})

    def largest_misses(self) -> list[MissedOrder]:
        worst, zone = (
            self._firsts.sort("floorcast", descending=True, maintain_order=True),
            self._zone,
        )
        return [
            MissedOrder(
                row["case"],
                _date(row["start"], zone),
                _date(row["p50"], zone),
                None if row["due"] is None else _date(row["due"], zone),
                None if row["finish"] == inf else _date(row["finish"], zone),
            )
            for row in worst.head(LARGEST_MISSES).iter_rows(named=True)
        ]

    def _bands(self, conditions: dict[str, pl.Expr]) -> list[MorningBand]:
        found = []
        for label, condition in conditions.items():
            if len(rows := self._rows.filter(condition)):
                means = rows.select(*SOURCES, "within").mean().row(0, named=True)
                errors = {name: means[name] for name in SOURCES if means[name] is not None}
                ranges = rows["within"].count()
                found.append(MorningBand(label, len(rows), errors, ranges, means["within"]))
        return found


def median_lead_time(seconds: Floats, is_open: Bools) -> float:
    """Kaplan and Meier's median, or the longest time if fewer than half would have finished.

    The finished orders alone are the quick ones, and would make a rival that is too easy to beat.
    """
    order = np.lexsort((is_open, seconds))
    lasting = np.cumprod(1 - ~is_open[order] / np.arange(len(order), 0, -1))
    return float(seconds[order][lasting.round(9) <= 0.5].min(initial=seconds.max()))


def _rival_scores(errors: pl.DataFrame, our_columns: dict[DateSource, str]) -> list[RivalScore]:
    """`errors` has the `case`, and a column for each rival that is null where it said nothing."""
    scores = []
    for rival, column in our_columns.items():
        if (both := errors.drop_nulls(rival)).is_empty():
            continue
        ours, theirs = both.select(column, rival).mean().row(0)
        margin = scoring.margins(both.select("case", gap=pl.col(column) - pl.col(rival)))["gap"]
        verdict: BacktestVerdict = "better" if ours < theirs else "worse"
        if (orders := both["case"].n_unique()) < MIN_CASES:
            verdict = "too few orders"
        elif abs(ours - theirs) <= margin:
            verdict = "no better"
        scores.append(RivalScore(rival, orders, ours, theirs, margin, verdict))
    return scores


def _warned_orders(raised: dict[str, list[float]], deliveries: dict[str, Delivery]) -> WarnedOrders:
    score = score_alerts(raised, deliveries)
    on_time, notice = score.finished - score.late, score.warning if score.caught else None
    return WarnedOrders(score.late, score.caught, on_time, score.false_alarms, notice)


def _date(seconds: float, zone: ZoneInfo) -> date:
    return as_datetime(min(seconds, LATEST), zone).date()


def _day(seconds: pl.Expr, zone: ZoneInfo) -> pl.Expr:
    """The number of the local day."""
    moment = (seconds.clip(upper_bound=LATEST) * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    return moment.dt.convert_time_zone(zone.key).dt.date().cast(pl.Int64)
