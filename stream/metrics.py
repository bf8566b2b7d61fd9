"""The engine's figures, for Prometheus. No label holds a case id or a value from an event."""

import logging
from collections import Counter as Totals
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from floorcast.stream.accuracy_metrics import accuracy_metrics
from floorcast.stream.engine import Engine, Step

logger = logging.getLogger(__name__)


class Metrics(Collector):
    def __init__(
        self, registry: CollectorRegistry, engines: Callable[[], Iterable[Engine]]
    ) -> None:
        self._engines = engines
        self._reported: set[str] = set()
        self._events = Counter(
            "floorcast_events", "Messages taken in, by outcome.", ["outcome"], registry=registry
        )
        self._alerts = Counter(
            "floorcast_alerts", "Alerts sent.", ["kind", "status"], registry=registry
        )
        self._batch_size = Histogram(
            "floorcast_batch_size",
            "Messages in one engine step.",
            buckets=[1, 4, 16, 64, 256, 1024, 4096],
            registry=registry,
        )
        self._batch_seconds = Histogram(
            "floorcast_batch_seconds",
            "Time that one engine step took.",
            buckets=[0.001, 0.004, 0.016, 0.064, 0.256, 1, 4],
            registry=registry,
        )
        self.record(Step(), 0)  # each outcome starts at zero, rather than absent
        registry.register(self)

    def record(self, step: Step, seconds: float) -> None:
        outcomes = {
            "accepted": len(step.predictions) + step.acknowledgements,
            "repeated": step.repeats,
            "rejected": len(step.rejections),
        }
        for outcome, count in outcomes.items():
            self._events.labels(outcome).inc(count)
        for alert in step.alerts:
            self._alerts.labels(alert.kind, alert.status).inc()
        if size := sum(outcomes.values()):
            self._batch_size.observe(size)
            self._batch_seconds.observe(seconds)
            for name in self._never_sent() - self._reported:
                self._reported.add(name)
                logger.warning("The model leans on the attribute %r, which no event has sent", name)

    def _never_sent(self) -> set[str]:
        return {name for engine in list(self._engines()) for name in engine.never_sent()}

    def describe(self) -> list[Metric]:
        return []  # the runner has no engine yet when it registers this

    def collect(self) -> Iterator[Metric]:
        engines = list(self._engines())
        cases = GaugeMetricFamily("floorcast_cases", "Cases held, by state.", labels=["state"])
        cases.add_metric(["open"], sum(len(engine.floor.open) for engine in engines))
        cases.add_metric(["resting"], sum(len(engine.floor.resting) for engine in engines))
        yield cases
        yield from accuracy_metrics([engine.scorecard for engine in engines])
        yield _flags(
            "floorcast_model_info",
            "The model version in use.",
            "version",
            {engine.model.version for engine in engines},
        )
        yield _flags(
            "floorcast_rules_info",
            "The rules in force, by the start of their file's SHA-256.",
            "digest",
            {engine.rules.digest for engine in engines if engine.rules},
        )
        yield _flags(
            "floorcast_attribute_never_sent",
            "An attribute that the model leans on and no event has sent.",
            "attribute",
            self._never_sent(),
        )
        yield _totals(
            "floorcast_unseen_values",
            "Events with a value that the model does not know.",
            [engine.tally.unseen for engine in engines],
        )
        yield _totals(
            "floorcast_missing_attributes",
            "Events whose case lacks an attribute that the model uses.",
            [engine.tally.missing for engine in engines],
        )


def _flags(name: str, meaning: str, label: str, values: set[str]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for value in sorted(values):
        family.add_metric([value], 1)
    return family


def _totals(name: str, meaning: str, tallies: list[dict[str, int]]) -> Metric:
    totals: Totals[str] = Totals()
    for tally in tallies:
        totals.update(tally)
    family = CounterMetricFamily(name, meaning, labels=["field"])
    for field, count in totals.items():
        family.add_metric([field], count)
    return family
