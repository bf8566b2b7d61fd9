"""What a backtest found. As JSON, this is a stored format."""

from datetime import date, datetime
from typing import Literal

import msgspec
from msgspec import Struct

FORMAT = 1

BacktestVerdict = Literal["better", "no better", "worse", "too few orders"]
DateSource = Literal["floorcast", "due_date", "lead_time"]
"""Who says when an order will finish. `lead_time` is its start plus the usual lead time."""
RIVALS: tuple[DateSource, ...] = ("due_date", "lead_time")


class RivalScore(Struct):
    """floorcast beside one thing that the plant has now, on the mornings that have both."""

    rival: DateSource
    orders: int
    error: float
    rival_error: float
    margin: float
    """Half the 95% confidence interval of the gap between the two."""
    verdict: BacktestVerdict


class RangeScore(Struct):
    """The shares of the finishes that came before p10, from p10 to p90, and after p90."""

    orders: int
    early: float
    within: float
    late: float
    width_seconds: float


class WarnedOrders(Struct):
    """Late warnings by order. A late one is caught if its warning came before its due date."""

    late: int
    caught: int
    on_time: int
    false_alarms: int
    notice_seconds: float | None
    """The mean time from the warning to the due date, of those that were caught."""


class MorningBand(Struct):
    """The mornings of some days."""

    label: str
    forecasts: int
    error_seconds: dict[DateSource, float]
    ranges: int
    """How many of the forecasts' ranges could be judged."""
    within: float | None


class MissedOrder(Struct):
    """An order as it was forecast on its first morning, and how it turned out."""

    case_id: str
    started: date
    forecast: date
    due: date | None
    finished: date | None
    """None if it was unfinished at the log's end."""


class TrackRecord(Struct, kw_only=True):
    """How floorcast has fared against the plant's own dates, in a backtest or live."""

    verdict: BacktestVerdict
    """On the finish dates, against the rival that floorcast fares worst with."""
    summary: list[str] = []
    """The findings in plain words: the verdict, and then the dates, the range and the warnings."""
    notes: list[str] = []
    orders: int
    unfinished_orders: int
    mornings: int
    """How many forecasts were scored. An order has at most one a day."""
    usual_lead_seconds: float
    dates: list[RivalScore]
    """The errors are in seconds."""
    range: RangeScore | None
    warnings: list[RivalScore]
    """The errors are the shares of the mornings before a due date with the wrong answer."""
    alerts: dict[DateSource, WarnedOrders]


class Backtest(TrackRecord, kw_only=True):
    """A morning is an order that is in progress at a midnight. A `date` is in the log's zone."""

    format: int = FORMAT
    seed: int
    cut: datetime
    last_event: datetime
    is_short: bool
    """Whether the log was too short to give the slow orders time to finish."""
    training_orders: int
    by_age: list[MorningBand]
    by_date: list[MorningBand]
    largest_misses: list[MissedOrder]

    def json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"
