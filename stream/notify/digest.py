"""The morning digest: when it is due, and what it says.

Its facts are the board's, at the board's clock, which is event time. When it is due is a matter
of the wall clock alone, so a backfill of years or three days down bring one digest, today's.
A digest waits for `SETTLE_SECONDS` on that clock after a start, and after old steps have arrived.
"""

from collections.abc import Callable, Iterator
from datetime import date
from math import inf
from typing import Any, NamedTuple, get_args
from zoneinfo import ZoneInfo

import polars as pl

from floorcast.eventlog.calendar import Weekday
from floorcast.eventlog.durations import DAY, HOUR, as_datetime
from floorcast.stream.board.ranking import Ranking
from floorcast.stream.engine.alerts.log import local_time
from floorcast.stream.notify.notification import (
    Line,
    LineGroup,
    Notification,
    capacity_page,
    order_page,
)
from floorcast.stream.notify.settings import NotifySettings
from floorcast.stream.planning.answers import Capacity

WallClock = Callable[[], float]
"""Gives epoch seconds, as `time.time` does."""

POLL_SECONDS = 0.1
SETTLE_SECONDS = 300
DUE_SOON_DAYS = 3


class DigestSchedule:
    def __init__(self, settings: NotifySettings, zone: ZoneInfo, wall_clock: WallClock) -> None:
        self._settings, self._zone, self._wall_clock = settings, zone, wall_clock
        self._looked_at = self._caught_up_at = wall_clock()
        self._longest_lag = -inf

    def due_day(self) -> date | None:
        """Today, if it has a digest and the time for it has come."""
        now = as_datetime(self._wall_clock(), self._zone)
        has_digest = get_args(Weekday)[now.weekday()] in self._settings.digest_days
        return now.date() if has_digest and now.time() >= self._settings.digest_time else None

    def is_settled(self, last_step: float) -> bool:
        """False while the input catches up, when a digest would call finished orders late.

        Call it at each poll. The input catches up if the latest step gains on the wall clock.
        """
        now = self._wall_clock()
        lag = now - last_step
        if lag < self._longest_lag - HOUR:
            self._caught_up_at, self._longest_lag = self._looked_at, lag
        self._looked_at, self._longest_lag = now, max(self._longest_lag, lag)
        return lag < inf and abs(now - self._caught_up_at) >= SETTLE_SECONDS


class Digest(NamedTuple):
    notification: Notification
    late: list[str]
    """The orders that its readers then take for late."""


def digest_of(
    ranking: Ranking,
    known_late: list[str] | None,
    day: date,
    zone: ZoneInfo,
    sender: str,
    capacity: Capacity | None = None,
) -> Digest:
    """`known_late` is from the last digest that these readers got, if they have had one."""
    orders, level = ranking.orders, pl.col("level")
    was_late = pl.col("case_id").is_in(known_late or [])
    is_late = level.is_in(["overdue", "likely late"])
    # An order that only just falls under the threshold has not recovered, or it would come and go.
    is_on_track, has_ended = level.eq_missing("on track"), pl.col("group") == "finished"
    stays_late = is_late | (was_late & ~is_on_track & ~has_ended)
    was_in_time = has_ended & ~pl.col("cancelled") & (pl.col("days_over") <= 0)
    is_due_soon = pl.col("due") <= ranking.clock + DUE_SOON_DAYS * DAY
    chosen = {
        "Late" if known_late is None else "Newly late": orders.filter(is_late, ~was_late),
        "Recovered": orders.filter(was_late, is_on_track | was_in_time),
        f"Due within {DUE_SOON_DAYS} days and at risk": orders.filter(
            is_due_soon, level.is_in(["likely late", "could slip"])
        ).sort("due", maintain_order=True),
    }
    groups = [
        LineGroup.of(name, len(rows), _lines(rows, zone))
        for name, rows in chosen.items()
        if len(rows)
    ]
    if capacity and (line := bottleneck(capacity)):
        groups.append(LineGroup("Bottleneck", [line]))
    title = f"Morning digest for {day:%a %d %b %Y}"
    notification = Notification(f"digest.{day}.{sender}", title, _summary(ranking, zone), groups)
    return Digest(notification, orders.filter(stays_late)["case_id"].to_list())


def bottleneck(capacity: Capacity) -> Line | None:
    """The work centre that the Capacity page names first."""
    first = next(iter(capacity.centres), None)
    if not first or not (first.waiting or first.total_wait_hours):
        return None
    if first.total_wait_hours is None:
        news = f"has kept the open orders waiting longest: {first.waited_hours:,.0f}"
    else:
        news = f"is where the open orders will wait longest: {first.total_wait_hours:,.0f}"
    text = f" {news} working hours in all. Orders there now: {first.waiting:,}."
    return Line(first.centre, text, capacity_page(first.centre))


def _summary(ranking: Ranking, zone: ZoneInfo) -> str:
    levels = ranking.orders["level"].drop_nulls()
    overdue, likely_late = ((levels == level).sum() for level in ("overdue", "likely late"))
    summary = (
        f"Open orders as of {local_time(ranking.clock, zone)}: {len(levels):,}, "
        f"with {overdue:,} overdue and {likely_late:,} likely late."
    )
    if since := ranking.feed_silent_since:
        summary += f" No event has come since {local_time(since, zone)}, so they may have moved on."
    return summary


def _lines(orders: pl.DataFrame, zone: ZoneInfo) -> Iterator[Line]:
    for order in orders.iter_rows(named=True):
        yield Line(order["case_id"], _status_text(order, zone), order_page(order["case_id"]))


def _status_text(order: dict[str, Any], zone: ZoneInfo) -> str:
    if order["group"] == "finished":
        return f" finished on {local_time(order['booked'], zone)}, in time."
    due, finish = local_time(order["due"], zone), local_time(order["p50"], zone)
    if order["level"] == "overdue":
        return f" is overdue: due {due}, expected {finish}."
    return f" is {order['late_probability']:.0%} likely to be late: due {due}, expected {finish}."
