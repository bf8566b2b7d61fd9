"""The trainer as a process of its own."""

import asyncio
import logging
from contextlib import aclosing, suppress
from time import perf_counter

from prometheus_client import CollectorRegistry

from floorcast.eventlog import FloorcastError
from floorcast.models import ModelStore
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.trainer.gathering import Gatherer
from floorcast.stream.trainer.metrics import TrainerMetrics
from floorcast.stream.trainer.sources import RecordFeed
from floorcast.stream.web.probes import probe_app
from floorcast.stream.web.serving import serving, stop_on_signal
from floorcast.stream.web.settings import WebSettings
from floorcast.training.retraining.trainer import Trainer

logger = logging.getLogger(__name__)


class LiveTrainer:
    def __init__(self, trainer: Trainer, store: ModelStore, poll_seconds: float) -> None:
        self._trainer, self._store, self._poll_seconds = trainer, store, poll_seconds
        self._registry = CollectorRegistry()
        self._metrics = TrainerMetrics(self._registry)
        self._has_caught_up = False

    async def run(self, source: RecordFeed, web: WebSettings) -> None:
        """Works until SIGTERM or Ctrl+C. A review that has begun is finished first."""
        probes = probe_app(self._registry, lambda: True, lambda: self._has_caught_up)
        async with serving(probes, web, default_port=0) as url:
            work = asyncio.create_task(self._work(source))
            stopped = asyncio.create_task(stop_on_signal().wait())
            stopped.add_done_callback(lambda _: work.cancel())
            version = self._trainer.champion.version
            logger.info("Watching over version %s. Health and metrics are at %s", version, url)
            with suppress(asyncio.CancelledError):
                await work
        logger.info("Stopping")

    async def _work(self, source: RecordFeed) -> None:
        gatherer = Gatherer(self._trainer)
        async with aclosing(source):
            async for records in source:
                if records is None:  # A review waits for this, or unread cases would seem silent.
                    self._has_caught_up = True
                    await asyncio.to_thread(self._review)
                    await asyncio.sleep(self._poll_seconds)
                elif isinstance(records, FloorState):
                    gatherer.take_floor(records)
                else:
                    gatherer.take(map(Case.load, records))
                    await asyncio.sleep(0)

    def _review(self) -> None:
        metrics, started = self._metrics, perf_counter()
        try:
            if decision := self._trainer.review():
                logger.info("%s", decision)
                metrics.ran(decision.outcome, perf_counter() - started)
                metrics.verdict = decision.verdict or metrics.verdict
            metrics.look_at(self._store)
        except (FloorcastError, OSError) as error:  # A full disk or a bad version may be mended.
            logger.error("This review is given up: %s", error)
            metrics.ran("failed", perf_counter() - started)
