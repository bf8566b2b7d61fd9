"""One row for each case record, with all that the list needs and the clock does not change."""

import re
from collections.abc import Sequence
from math import inf

import numpy as np
import polars as pl
from msgspec import json

from floorcast.stream.board.attributes import ATTRIBUTE_VALUES, attribute_values
from floorcast.stream.engine.case import DAILY_FORECAST, PAST_FORECAST, Case
from floorcast.stream.engine.outlook import LATEST
from floorcast.stream.outputs import OpenAlert

MAX_SEARCHED = 1000  # So many characters of a case's attributes can be searched.
_DIGITS = re.compile(r"\d+")

FIRST_FORECAST = ("first_p10", "first_p50", "first_p90", "naive", "steps", "steps_right")
TEXTS = (
    "case_id",
    "natural_id",
    "words",
    "attributes",
    "last_step",
    "resource",
    "next_step",
    "alerts",
)
NUMBERS = (
    *("began", "booked", "due", "quiet_until"),
    *("first_finish", "first_latest", "first_step", "live_since", "warned"),
    *FIRST_FORECAST,
)
SCHEMA = pl.Schema(
    dict.fromkeys(TEXTS, pl.String())
    | dict.fromkeys(NUMBERS, pl.Float64())
    | dict.fromkeys(("cancelled", "is_learned"), pl.Boolean())
    | {"daily": pl.Binary(), "outlook_part": pl.Binary()}
)
"""Times are epoch seconds. `quiet_until` is when one of its alerts next wants a planner.
`live_since` is the time of its first live forecast, and `warned` that of its first live warning.
`natural_id` sorts WO-9 before WO-10. `words` has a line for each thing that can be searched."""


def facts_of(records: list[bytes], late_threshold: float) -> pl.DataFrame:
    facts = frame_of([_row(Case.load(record), late_threshold) for record in records], SCHEMA)
    # Polars reads nested values far quicker from JSON than from Python's objects.
    return facts.with_columns(pl.col("attributes").str.json_decode(ATTRIBUTE_VALUES))


def frame_of(rows: Sequence[tuple[object, ...]], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame(
        dict(zip(schema, zip(*rows, strict=True), strict=True)) if rows else None, schema
    )


def searchable(text: str) -> str:
    return " ".join(text.lower().split())


def first_dates(case: Case) -> list[float]:
    """The p10, p50 and p90 of its very first forecast, even if a backfill made that."""
    first = np.frombuffer(case.forecast_history, PAST_FORECAST, count=1)
    return [first["made"].item() + seconds for seconds in first["left"][0].tolist()]


def next_step(case: Case) -> str | None:
    """Further bookings on the last activity are the next step only if nothing else is left."""
    assert case.prediction  # A case is stored only with its prediction.
    ahead, last = (
        case.prediction.suffix or case.prediction.next_activities,
        case.summary.last_activity,
    )
    return min((step.activity for step in ahead), key=lambda name: name == last, default=None)


def _row(case: Case, late_threshold: float) -> tuple[object, ...]:
    if case.is_empty:
        return case.id, *[None] * (len(SCHEMA) - 1)
    assert case.prediction  # A case is stored only with its prediction.
    history = case.history()
    events, last_activity = history.steps(), case.summary.last_activity
    alerts = [alert for alert in case.alerts.values() if not alert.withheld]
    forecasts = np.frombuffer(case.forecast_history, PAST_FORECAST)
    made, risks = forecasts["made"].tolist(), forecasts["late"].tolist()
    daily = case.first_forecast.daily if case.first_forecast else b""
    live = [(time, risk) for time, *_, risk in DAILY_FORECAST.iter_unpack(daily)]
    began = min(case.opened, events[0].timestamp.timestamp()) if events else case.opened
    # `warned_at` may lie in a backfill, and a record from an earlier release has none.
    warnings = [t for t, risk in [*zip(made, risks, strict=True), *live] if risk >= late_threshold]
    warned = min((t for t in [case.warned_at, *warnings] if t > case.backfilled_until), default=inf)
    values = attribute_values(history)
    told = "\n".join(searchable(str(value)) for value in values)
    steps = last_activity, events[-1].resource if events else None, next_step(case)
    return (
        case.id,
        _DIGITS.sub(lambda number: number[0].zfill(20), case.id.lower()),
        "\n".join(
            [searchable(case.id), told[:MAX_SEARCHED], *map(searchable, filter(None, steps))]
        ),
        json.encode(values).decode(),
        *steps,
        " ".join(dict.fromkeys(alert.kind for alert in alerts)),
        began,
        case.prediction.timestamp.timestamp(),
        min(case.due.timestamp(), LATEST) if case.due else None,
        min(map(_quiet_until, alerts), default=inf),
        *first_dates(case)[1:],
        events[0].timestamp.timestamp() if events else None,
        began if case.backfilled_until == -inf else min((t for t, _ in live), default=None),
        warned if warned < inf else None,
        *_first_forecast(case),
        case.is_cancelled,
        bool(case.first_forecast and case.first_forecast.is_learned),
        daily,
        None if case.has_ended else case.outlook_part().dump(),
    )


def _first_forecast(case: Case) -> tuple[float | None, ...]:
    if not (first := case.first_forecast):
        return (None,) * len(FIRST_FORECAST)
    return first.p10, first.p50, first.p90, first.naive, first.steps, first.steps_right


def _quiet_until(alert: OpenAlert) -> float:
    if alert.snoozed_until:
        return alert.snoozed_until.timestamp()
    return inf if alert.acknowledged else -inf
