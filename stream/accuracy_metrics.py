"""Live accuracy, for Prometheus. These are sums: divide two rates for a figure."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from floorcast.stream.scorecard import Scorecard

# A metric's name and meaning, then the field of `Totals` for each forecaster.
_COUNTERS = [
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
    ("scored_intervals", "First forecasts whose p90 has passed.", {"model": "promises"}),
    (
        "remaining_covered",
        "Scored intervals in which the case ended; one that is still open is a miss.",
        {"model": "promises_kept"},
    ),
]


def accuracy_metrics(scorecards: Sequence[Scorecard]) -> Iterator[Metric]:
    versions = [pair for scorecard in scorecards for pair in list(scorecard.totals.items())]
    for name, meaning, fields in _COUNTERS:
        sums: Counter[tuple[str, str]] = Counter()
        for version, totals in versions:
            for forecaster, field in fields.items():
                sums[version, forecaster] += getattr(totals, field)
        family = CounterMetricFamily(f"floorcast_{name}", meaning, labels=["version", "forecaster"])
        for labels, total in sums.items():
            family.add_metric(labels, total)
        yield family
    is_raised = any(scorecard.drift.is_raised for scorecard in scorecards)
    yield GaugeMetricFamily("floorcast_drift", "1 while a drift alert is open.", is_raised)
