"""floorcast against the plant's own dates: live once there are enough orders, else the backtest."""

from math import inf
from typing import Literal
from zoneinfo import ZoneInfo

import polars as pl
from msgspec import DecodeError, Struct, json

from floorcast.eventlog.durations import as_datetime, in_words
from floorcast.models import ModelStore
from floorcast.stream.alert_backtest import AlertBacktest, Delivery
from floorcast.stream.backtest import wording
from floorcast.stream.backtest.mornings import FORECAST_COLUMNS, Mornings, median_lead_time
from floorcast.stream.backtest.results import FORMAT, Backtest, DateSource, RivalScore, TrackRecord
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.engine.case import DAILY_FORECAST
from floorcast.training.evaluation.splits import MIN_CASES

ORDERS_SCORED, RECENT_LEAD_TIMES = 1000, 5
COMMAND = "`floorcast backtest LOG --model MODEL`"


class RivalBars(Struct):
    """floorcast's error beside a rival's, as the page draws it."""

    rival: str
    outcome: str
    ours: float
    theirs: float
    unit: str


class Proof(Struct):
    """`source` and `record` are null while there are neither live results nor a backtest."""

    source: Literal["live", "backtest"] | None
    about: str
    """Where the figures come from, or how to get some."""
    record: TrackRecord | None = None
    date_errors: list[RivalBars] = []
    wrong_answers: list[RivalBars] = []


def proof(
    orders: pl.DataFrame, clock: float, settings: BoardSettings, store: ModelStore | None
) -> Proof:
    """`orders` are a ranking's, with a `finish` that is null for an open one."""
    live = live_record(orders, clock, settings)
    if live and live.summary:
        return _shown("live", "Forecasts that were made live, against what then happened.", live)
    waiting = (
        f"Live results need {MIN_CASES} orders that were forecast at least the usual lead time "
        f"ago; so far: {live.orders if live else 0}."
    )
    if not store:
        advice = f"To see a backtest now, run {COMMAND} and start the board with that model."
        return Proof(None, f"{waiting} {advice}")
    try:
        stored = store.backtest()
        backtest = json.decode(stored, type=Backtest) if stored is not None else None
    except (OSError, DecodeError):
        return Proof(None, f"{waiting} The backtest cannot be read; run {COMMAND} again.")
    if not backtest or backtest.format > FORMAT:
        return Proof(None, f"{waiting} To test floorcast on your past orders now, run {COMMAND}.")
    end = backtest.last_event.astimezone(ZoneInfo(settings.timezone))
    about = f"Your past orders up to {end:%d %b %Y}, played again day by day. {waiting}"
    return _shown("backtest", about, backtest)


def live_record(orders: pl.DataFrame, clock: float, settings: BoardSettings) -> TrackRecord | None:
    """The backtest's scores for the daily forecasts. It has no words if the orders are too few."""
    # Between two exports the clock runs on, and nothing is known of what has finished.
    end = orders.select(pl.col("booked").clip(upper_bound=clock).max()).item()
    start, finish = pl.col("start"), pl.col("finish")
    orders = orders.with_columns(finish.fill_null(inf), case="case_id", start="first_step")
    orders = orders.filter(~pl.col("cancelled"), start < finish)
    if orders.is_empty():
        return None
    lasted = orders.select((finish.clip(upper_bound=end) - start).clip(0))
    is_open = orders["finish"].is_infinite()
    lead_time = median_lead_time(lasted.to_series().to_numpy(), is_open.to_numpy())
    # Dates stop at the end, so a forecast that was made just before it could hardly be wrong.
    until, since = end - lead_time, pl.col("live_since")
    # A large plant's very latest orders have only their first day to show, so it gives a sample.
    recency = since.clip(upper_bound=end - RECENT_LEAD_TIMES * lead_time)
    orders = orders.filter(since < until).top_k(ORDERS_SCORED, by=[recency, pl.col("case").hash()])

    rows = [
        (case, at, risk >= settings.late_threshold, due if due < inf else None,
         at + p10, at + p50, at + p90)
        for case, daily, finished in orders.select("case", "daily", finish).iter_rows()
        for at, due, p10, p50, p90, risk in DAILY_FORECAST.iter_unpack(daily)
        if at < min(until, finished)
    ]  # fmt: skip
    forecasts, zone = (
        pl.DataFrame(rows, FORECAST_COLUMNS, orient="row"),
        ZoneInfo(settings.timezone),
    )
    mornings = Mornings(forecasts, orders.select("case", start, finish), lead_time, end, end, zone)
    record = mornings.track_record(_live_warnings(orders))
    if record.verdict != "too few orders":
        record.summary = wording.findings(record)
        record.notes = [
            f"{record.mornings:,} forecasts of {record.orders:,} orders count: at most one a day "
            f"for each, made at a booking up to {as_datetime(until, zone):%d %b %Y}. Later ones "
            "have not yet had the usual lead time in which to go wrong.",
            f"That time is {in_words(lead_time, 1)}, the median of the orders on the board.",
        ]
    return record


def _live_warnings(orders: pl.DataFrame) -> AlertBacktest:
    warnings = AlertBacktest()
    promised = orders.filter(pl.col("due") > pl.col("live_since"))
    for case, due, finish, warned in promised.select("case", "due", "finish", "warned").iter_rows():
        warnings.deliveries[case] = Delivery(due, finish)
        if warned is not None:
            warnings.raised[case] = [warned]
    return warnings


def _shown(source: Literal["live", "backtest"], about: str, record: TrackRecord) -> Proof:
    def bars(
        scores: list[RivalScore], names: dict[DateSource, str], unit: str, size: float
    ) -> list[RivalBars]:
        return [
            RivalBars(
                names[s.rival], wording.outcome(s), s.error / size, s.rival_error / size, unit
            )
            for s in scores
            if s.verdict != "too few orders"
        ]

    unit, size = wording.error_unit(record)
    errors = bars(record.dates, wording.NAMES, f" {unit} off", size)
    wrong = bars(record.warnings, wording.WARNING_NAMES, "% wrong", 0.01)
    return Proof(source, about, record, errors, wrong)
