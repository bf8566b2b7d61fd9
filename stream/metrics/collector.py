"""What a runner counts for each step, and reads from its engine at a scrape."""

import logging
from collections.abc import Iterator
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from floorcast.stream.engine.step import Engine, Step
from floorcast.stream.metrics.accuracy import AccuracyMetrics
from floorcast.stream.metrics.floor import FloorMetrics
from floorcast.stream.metrics.model import ModelMetrics, gpu_memory
from floorcast.stream.metrics.snapshot import snapshot_metrics
from floorcast.stream.outputs import CASE_ALERTS, FLOOR_ALERTS

logger = logging.getLogger(__name__)


class Metrics(Collector):
    """A runner records a step only once it is safe, so one that is undone is never counted."""

    def __init__(self, registry: CollectorRegistry, engine: Engine | None = None) -> None:
        self.engine = engine
        self._model = ModelMetrics()
        self._parts = FloorMetrics(), self._model, AccuracyMetrics()
        self._reported: set[str] = set()
        self._events = Counter(
            "floorcast_events",
            "Messages that were accepted, repeated or rejected.",
            ["outcome"],
            registry=registry,
        )
        self._alerts = Counter(
            "floorcast_alerts",
            "Alerts that were sent, by kind and by raised or resolved.",
            ["kind", "status"],
            registry=registry,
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
            buckets=[0.001, 0.002, 0.004, 0.008, 0.016, 0.064, 0.256, 1, 4],
            registry=registry,
        )
        self._latency = Histogram(
            "floorcast_latency_seconds",
            "Time from the arrival of a batch's oldest message to its answer.",
            buckets=[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600],
            registry=registry,
        )
        self._snapshot_seconds = Histogram(
            "floorcast_snapshot_seconds",
            "Time that a snapshot of the floor took.",
            buckets=[0.004, 0.016, 0.064, 0.256, 1, 4],
            registry=registry,
        )
        # Each series starts at zero: a rate misses the first count of one that was absent.
        self.record(Step(), 0)
        for labels in product(CASE_ALERTS + FLOOR_ALERTS, ("raised", "resolved")):
            self._alerts.labels(*labels)
        registry.register(self)

    def record(self, step: Step, seconds: float) -> None:
        outcomes = {
            "accepted": len(step.predictions) + step.acknowledgements + step.availabilities,
            "repeated": step.repeats,
            "rejected": len(step.rejections),
        }
        for outcome, count in outcomes.items():
            self._events.labels(outcome).inc(count)
        for alert in step.alerts:
            self._alerts.labels(alert.kind, alert.status).inc()
        for part in self._parts:
            part.record(step)
        for _ in range(step.snapshots):
            self._snapshot_seconds.observe(seconds / step.snapshots)
        if size := sum(outcomes.values()):
            self._batch_size.observe(size)
            self._batch_seconds.observe(seconds)
            never_sent = self._model.never_sent(self.engine) if self.engine else []
            for name in set(never_sent) - self._reported:
                self._reported.add(name)
                logger.warning("The model leans on the attribute %r, which no event has sent", name)

    def answered_after(self, seconds: float) -> None:
        self._latency.observe(max(seconds, 0))  # A producer's clock may be ahead.

    def describe(self) -> list[Metric]:
        return []  # The runner may have no engine yet when it registers this.

    def collect(self) -> Iterator[Metric]:
        if self.engine:
            for part in self._parts:
                yield from part.collect(self.engine)
            yield from snapshot_metrics(self.engine)
        yield gpu_memory()
