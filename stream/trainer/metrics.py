"""The trainer's figures, for Prometheus."""

from collections.abc import Iterator
from time import time
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from floorcast.models import ModelStore
from floorcast.stream.metrics.families import gauge, single
from floorcast.stream.metrics.model import gpu_memory
from floorcast.training.retraining.decision import Outcome, Verdict


class TrainerMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self.verdict: Verdict | None = None
        self._looked_at, self._versions, self._is_pinned = time(), dict[str, int](), False
        self._runs = Counter(
            "floorcast_trainer_runs",
            "Reviews by outcome: promoted, recalibrated, kept (a challenger lost) or failed.",
            ["outcome"],
            registry=registry,
        )
        for outcome in (*get_args(Outcome), "failed"):
            self._runs.labels(outcome)
        self._seconds = Histogram(
            "floorcast_trainer_run_seconds",
            "Time that such a review took.",
            buckets=[1, 4, 16, 64, 256, 1024],
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def look_at(self, store: ModelStore) -> None:
        """The store is read here and not at a scrape, which a remote store could hold up."""
        self._versions, self._is_pinned = {store.current(): 1}, bool(store.pinned())
        self._looked_at = time()

    def ran(self, outcome: Outcome | Literal["failed"], seconds: float) -> None:
        self._runs.labels(outcome).inc()
        self._seconds.observe(seconds)

    def collect(self) -> Iterator[Metric]:
        yield gauge("store_info", "The version that is to be served.", "version", self._versions)
        yield single("store_pinned", "1 while a rollback is in force.", self._is_pinned)
        yield single(
            "trainer_caught_up_timestamp_seconds",
            "When the trainer last had read every case and the store, or else when it started.",
            self._looked_at,
        )
        yield single(
            "trainer_challenger_gain_ratio",
            "The share by which the latest challenger lowered the errors.",
            self.verdict.gain if self.verdict else None,
        )
        yield gpu_memory()
