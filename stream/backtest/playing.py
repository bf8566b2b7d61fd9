"""Trains on the earlier part of a log, and plays the rest through the engine day by day."""

import sys
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from math import inf
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from msgspec.structs import asdict

from floorcast.eventlog import Calendar, FloorcastError, Log
from floorcast.models import ModelConfig
from floorcast.models.floor.settings import FloorSettings
from floorcast.rules import Rulebook
from floorcast.stream.alert_backtest import AlertBacktest
from floorcast.stream.backtest import wording
from floorcast.stream.backtest.mornings import FORECAST_COLUMNS, Mornings, median_lead_time
from floorcast.stream.backtest.results import Backtest
from floorcast.stream.engine.outlook import Outlook
from floorcast.stream.engine.step import Engine
from floorcast.stream.open_orders import midnights
from floorcast.stream.outputs import LATE_RISK
from floorcast.stream.replay import replay
from floorcast.stream.settings import EngineSettings
from floorcast.training import train
from floorcast.training.evaluation.splits import TRAINING_PART, cut_in_time, history_of, log_before
from floorcast.training.examples import History, first_and_last_times
from floorcast.training.pipeline import ProgressCallback

MAX_GAP_DAYS = 183
"""After so long with no event, the next is taken for a mistyped year."""


def backtest(
    log: Log,
    settings: EngineSettings | None = None,
    *,
    rules: Rulebook | None = None,
    config: ModelConfig | None = None,
    seed: int = 0,
    device: str = "auto",
    keep_attributes: Collection[str] = (),
    floor_settings: FloorSettings | None = None,
    progress: ProgressCallback = lambda stage, done, total: None,
) -> Backtest:
    """Compares the forecasts of each morning with the due dates and the usual lead time."""
    # However long an order rests, it must keep its history.
    settings = (settings or EngineSettings()).model_copy(update={"retained_cases": sys.maxsize})
    zone, whole = ZoneInfo(log.format.timezone), log
    log = log_before(whole, datetime.now(UTC))
    if len(whole) and not len(log):
        raise FloorcastError("every event of the log is dated in the future; check the years")
    history = history_of(log, settings.calendar)
    cut, last_event = cut_in_time(history), log.frame["timestamp"][-1]
    _refuse_a_gap(log, cut.moment)
    known = log_before(log, cut.moment)
    lead_time = usual_lead_time(known, cut.moment, settings.calendar)
    if floor_settings:
        floor_settings.check_activities(set(log.frame["activity"]))
        floor_settings = floor_settings.only_for(set(known.frame["activity"]))
    trained = train(
        known,
        config=config,
        seed=seed,
        device=device,
        calendar=settings.calendar,
        keep_attributes=keep_attributes,
        floor_settings=floor_settings,
        progress=progress,
    )

    player = Player(Engine(trained.model, settings, rules=rules), log)
    orders = _starts_and_finishes(history.only(cut.scored))
    # In a short log many orders outlast the end, and on its last mornings no date could be wrong.
    unplayed = timedelta(seconds=cut.allowed_seconds if cut.obstacle else 0)
    days = midnights(cut.moment, last_event - unplayed, zone)
    forecasts = pl.DataFrame(player.play(days, orders, progress), FORECAST_COLUMNS, orient="row")
    orders = orders.filter(pl.col("case").is_in(player.not_cancelled(orders["case"])))
    mornings = Mornings(forecasts, orders, lead_time, history.horizon, last_event.timestamp(), zone)

    result = Backtest(
        **asdict(mornings.track_record(player.alerts)),
        seed=seed,
        cut=cut.moment,
        last_event=last_event,
        is_short=bool(cut.obstacle),
        training_orders=known.frame["case_id"].n_unique(),
        by_age=mornings.by_age(),
        by_date=mornings.by_date(),
        largest_misses=mornings.largest_misses(),
    )
    result.summary = wording.summary(result)
    result.notes = wording.method(result, cut.allowed_seconds, zone) + log.notes
    result.notes += wording.notes_on_messages(len(whole) - len(log), player.rejected)
    return result


def usual_lead_time(known: Log, now: datetime, calendar: Calendar | None) -> float:
    """The median seconds from first step to last, of the orders that were open overnight."""
    history, zone = history_of(known, calendar, TRAINING_PART), ZoneInfo(known.format.timezone)
    spans = [
        (trace[0].timestamp, now if is_open else trace[-1].timestamp)
        for trace, is_open in zip(history.traces, history.unfinished, strict=True)
    ]
    seconds = np.array([(end - start).total_seconds() for start, end in spans])
    overnight = np.array([a.astimezone(zone).date() < b.astimezone(zone).date() for a, b in spans])
    counted = overnight if overnight.any() else ~overnight
    return median_lead_time(seconds[counted], np.array(history.unfinished)[counted])


class Player:
    """Feeds an engine a whole log, and asks it at each midnight about the orders in progress."""

    def __init__(self, engine: Engine, log: Log) -> None:
        self._engine, self._times, self._lines = engine, log.timestamps(), log.json_lines()
        self.alerts, self.rejected = AlertBacktest(), 0

    def play(
        self, days: Sequence[datetime], orders: pl.DataFrame, progress: ProgressCallback
    ) -> Iterator[tuple[object, ...]]:
        """Yields rows of `FORECAST_COLUMNS`, each from the messages before its midnight."""
        fed = 0
        for done, midnight in enumerate(days, 1):
            before, at = self._times.search_sorted(midnight, "left"), midnight.timestamp()
            self._feed(before - fed)
            fed = before
            in_progress = orders.filter(pl.col("start") < at, pl.col("finish") >= at)["case"]
            if cases := list(filter(None, map(self._engine.case, in_progress))):
                yield from (
                    _forecast_row(each, at) for each in self._engine.outlooks(cases, midnight)
                )
            progress("Playing the days", done, len(days))
        self._feed(len(self._times) - fed)

    def not_cancelled(self, case_ids: pl.Series) -> list[str]:
        return [c.id for c in map(self._engine.case, case_ids) if c and not c.is_cancelled]

    def _feed(self, count: int) -> None:
        for step in replay(self._engine, islice(self._lines, count)):
            self.alerts.add(step.alerts, step.changed)
            self.rejected += len(step.rejections)


def _forecast_row(outlook: Outlook, at: float) -> tuple[object, ...]:
    """An order that the engine takes for ended, although it goes on, is forecast as done now."""
    finish, due = outlook.finish, outlook.due
    dates = [each.timestamp() for each in (finish.p10, finish.p50, finish.p90)] if finish else None
    warned = any(alert.kind == LATE_RISK for alert in outlook.alerts)
    return outlook.case_id, at, warned, due and due.timestamp(), *(dates or [at] * 3)


def _starts_and_finishes(history: History) -> pl.DataFrame:
    """The finish of an unfinished order is infinite."""
    ids, (start, last) = (
        [t[0].case_id for t in history.traces],
        first_and_last_times(history.traces),
    )
    finish = np.where(history.unfinished, inf, last)
    return pl.DataFrame({"case": ids, "start": start, "finish": finish})


def _refuse_a_gap(log: Log, cut: datetime) -> None:
    """A mistyped year would pass for the log's end, and keep unfinished orders open for years."""
    times = log.frame["timestamp"]
    after_gaps = times.filter((times.diff() > timedelta(MAX_GAP_DAYS)) & (times > cut))
    if len(after_gaps):
        raise FloorcastError(
            f"the log has no event for over {MAX_GAP_DAYS} days before {after_gaps[0]:%Y-%m-%d}; "
            "mend a mistyped year, or test each period on its own"
        )
