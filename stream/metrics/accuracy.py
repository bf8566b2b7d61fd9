"""Live accuracy. These are sums: divide two rates for a figure."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from prometheus_client.core import Metric

from floorcast.stream.engine.step import Engine, Step
from floorcast.stream.metrics.families import counter, single

KEPT_VERSIONS = 5

# Each has a metric's name and meaning, then the field of `Totals` for each forecaster.
COUNTERS = [
    ("scored_steps", "Steps that had been forecast.", {"model": "steps"}),
    (
        "next_activity_right",
        "Scored steps whose activity was the likeliest one.",
        {"model": "steps_right", "naive": "steps_right_naive"},
    ),
    (
        "next_event_error_seconds",
        "How far the scored steps came from their median.",
        {"model": "steps_error", "naive": "steps_error_naive"},
    ),
    ("next_event_covered", "Scored steps between p10 and p90.", {"model": "steps_inside"}),
    ("scored_finishes", "Cases that ended after a first forecast.", {"model": "finishes"}),
    (
        "remaining_error_seconds",
        "How far the scored finishes were from the first forecast's median.",
        {"model": "finishes_error", "naive": "finishes_error_naive"},
    ),
    ("scored_intervals", "First forecasts whose p90 has passed.", {"model": "intervals"}),
    (
        "remaining_covered",
        "Scored intervals in which the case ended; one that is still open is a miss.",
        {"model": "intervals_kept"},
    ),
]


class AccuracyMetrics:
    def __init__(self) -> None:
        self._totals: dict[str, Counter[str]] = defaultdict(Counter)
        """By version, the sum of each field of `Totals`."""

    def record(self, step: Step) -> None:
        for version, totals in step.scores.totals.items():
            self._totals[version].update(vars(totals))
        for version in list(self._totals)[:-KEPT_VERSIONS]:
            del self._totals[version]

    def collect(self, engine: Engine) -> Iterator[Metric]:
        # The version in use starts at zero, or a rate would lose its first scores.
        versions = {engine.model.version: Counter[str]()} | self._totals
        for name, meaning, fields in COUNTERS:
            counts: dict[tuple[str, ...], float] = {
                (version, forecaster): totals[field]
                for version, totals in versions.items()
                for forecaster, field in fields.items()
            }
            yield counter(name, meaning, ["version", "forecaster"], counts)
        yield single("drift", "1 while a drift alert is open.", bool(engine.floor.drift.alert))
