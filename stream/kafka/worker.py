"""The Faust agents, and the order in which their work becomes durable.

events ─► route ─► by-case ─► predict ─► predictions, alerts
                      ▲          └─────► cases (the table's changelog)
                      └─ snapshots ◄───────┘
"""

import asyncio
import logging
from collections.abc import AsyncIterable
from contextlib import suppress
from itertools import count
from typing import Any

from faust.types import TP
from prometheus_client import CollectorRegistry

from floorcast.stream.engine.step import Engine, Step
from floorcast.stream.kafka.chunks import Chunk, FetchedRecords, chunked_topic, in_steps
from floorcast.stream.kafka.connection import ClientOptions
from floorcast.stream.kafka.metrics import WorkerMetrics
from floorcast.stream.kafka.outbox import Outbox
from floorcast.stream.kafka.partitions import CasePartitions
from floorcast.stream.kafka.progress import Gap
from floorcast.stream.kafka.router import Router
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.kafka.snapshots import SnapshotMaker
from floorcast.stream.kafka.table import CaseTable
from floorcast.stream.kafka.tasks import let_clients_work
from floorcast.stream.kafka.topics import Topics
from floorcast.stream.kafka.transport import App
from floorcast.stream.kafka.watchdog import Watchdog
from floorcast.stream.metrics import Metrics
from floorcast.stream.reloading.following import InForce

logger = logging.getLogger(__name__)

_SPREAD_SECONDS = 0.1  # Storing all partitions at once would hold predictions up.
_LEAST_PAUSE_SECONDS = 0.1  # This lies between two checkpoints, however soon a snapshot is due.


class Worker:
    def __init__(
        self,
        engine: Engine,
        outbox: Outbox,
        topics: Topics,
        options: ClientOptions,
        settings: KafkaSettings,
        watchdog: Watchdog,
        in_force: InForce,
    ) -> None:
        self.registry = CollectorRegistry()
        self.app = app = App(f"{settings.topic_prefix}.workers", options, settings)
        self._metrics = WorkerMetrics(self.registry, topics.cases.partitions)
        self._engine_metrics = Metrics(self.registry, engine)
        self.partitions = CasePartitions(engine, outbox, topics, self._engine_metrics, in_force)
        self._held = self.partitions.held
        self.table = CaseTable(app, topics.cases, options, self.partitions, self._metrics, watchdog)
        self.snapshots = SnapshotMaker(
            engine, self._held, outbox, topics, options, self._engine_metrics
        )
        self.applied: dict[int, int] = {}
        """For each by-case partition, the offset before which a checkpoint holds everything."""
        self._outbox = outbox
        self._watchdog = watchdog
        self._topics = topics
        self._checkpoint_seconds = settings.checkpoint_seconds
        self._router = Router(engine.decoder, outbox, topics)
        self._checkpointing = asyncio.Lock()
        self._has_moved = False
        self._snapshot_due = asyncio.Event()
        self._metrics.partitions.set_function(lambda: len(self._held))

        app.tables.add(self.table)
        app.agent(chunked_topic(app, topics.events.name), name="route")(self._route)
        app.agent(chunked_topic(app, topics.by_case.name), name="predict")(self._predict)
        app.on_partitions_revoked.connect(self._on_revoked)
        app.on_rebalance_complete.connect(self._on_recovered)

    def is_ready(self) -> bool:
        return self.app.rebalancing_count > 0 and not self.app.rebalancing

    async def _route(self, deliveries: AsyncIterable[FetchedRecords]) -> None:
        async for delivery in deliveries:
            with delivery.handling():
                for chunk in delivery.chunks:
                    await self._check_for_expiry(chunk)
                    rejections = self._router.route(chunk.partition, chunk.records, chunk.position)
                    if rejections:
                        self._engine_metrics.record(Step(rejections=rejections), 0)
                    self._has_moved = True
                    self._hurry_for_snapshot()
                    await self._outbox.wait_for_room()

    async def _predict(self, deliveries: AsyncIterable[FetchedRecords]) -> None:
        async for delivery in deliveries:
            with delivery.handling():
                for chunk in delivery.chunks:
                    await self._check_for_gap(chunk)
                for chunks in in_steps(delivery.chunks):
                    await let_clients_work()
                    self._apply(chunks)
                    if self.partitions.needs_checkpoint():
                        await self.checkpoint()
                    await self._outbox.wait_for_room()

    def _apply(self, chunks: list[Chunk]) -> None:
        try:
            gaps = self.partitions.apply(chunks)
        except Exception:
            self._held.clear()  # The worker ends now, and must not store half a step.
            raise
        self._has_moved |= any(chunk.partition in self._held for chunk in chunks)
        self._hurry_for_snapshot()
        for gap in gaps:
            self._report(gap)

    def _hurry_for_snapshot(self) -> None:
        """A snapshot starts from the slowest stored clock, so all hear the time and store early."""
        if self.partitions.awaits_snapshot(self._router.latest_step()):
            self._router.announce()
            self._snapshot_due.set()

    async def _check_for_expiry(self, chunk: Chunk) -> None:
        """Asks where a source begins, unless the chunk directly follows the one before."""
        first = chunk.records[0].offset if chunk.records else chunk.position
        if first != self._router.positions.get(chunk.partition):
            source = TP(chunk.topic, chunk.partition)
            oldest = (await self.app.consumer.earliest_offsets(source))[source]
            self._router.note_oldest(chunk.partition, min(oldest, first))

    async def _check_for_gap(self, chunk: Chunk) -> None:
        """Finds out why a chunk starts after the records that its partition has applied.

        Usually another worker took the partition and applied them. Storing it then fails, and this
        worker gives it up. If storing succeeds, the records were deleted unread.
        """
        partition = self._held.get(chunk.partition)
        first = chunk.position - len(chunk.records)
        if partition and first > partition.progress.position:
            async with self._checkpointing:
                if await self._store(chunk.partition):
                    missed = range(partition.progress.position, first)
                    self._report(Gap(chunk.topic, chunk.partition, missed))

    def _report(self, gap: Gap) -> None:
        self._metrics.skipped_records.inc(len(gap.offsets))
        logger.error(
            "Records %d to %d of %s partition %d were deleted before they were read, so orders "
            "may lack steps. Publish that time's events again, and check the topic's retention",
            *(gap.offsets[0], gap.offsets[-1], gap.topic, gap.partition),
        )

    async def checkpoint(self, spread_seconds: float = _SPREAD_SECONDS) -> None:
        """Each step waits for the one before, so a crash at any point loses nothing.

        1. Predictions are acknowledged. After a crash here they are made again, with the same ids.
        2. Cases are stored in one transaction, with their new alerts and their source offsets.
        3. The alerts are sent. After a crash here the next owner finds them, and sends them again.
        4. Input offsets are committed. Without this, input is read again and known as a repeat.
        """
        async with self._checkpointing:
            with self._metrics.checkpoint_seconds.time():
                self._router.announce()
                routed = dict(self._router.positions)
                await self._outbox.flush()
                changed = [n for n, each in self._held.items() if each.has_changes]
                pauses = (spread_seconds * place / len(changed) for place in count())
                await asyncio.gather(*map(self._store, changed, pauses))
                await self._outbox.flush()
                await self.app.consumer.commit_positions(
                    {TP(self._topics.events.name, n): at for n, at in routed.items()}
                    | {TP(self._topics.by_case.name, n): at for n, at in self.applied.items()}
                )

    async def drain(self) -> None:
        if self.is_ready():  # In a rebalance, the checkpoint has been taken.
            await self.app.consumer.stop_delivering()
        await self._last_checkpoint()

    async def _last_checkpoint(self) -> None:
        """The second checkpoint stores that the first one's alerts were sent."""
        await self.checkpoint()
        await self.checkpoint()

    async def _store(self, number: int, pause: float = 0) -> bool:
        await asyncio.sleep(pause)
        if not (partition := self._held.get(number)):
            return False
        changes, position = self.partitions.take_changes(number), partition.progress.position
        await self._outbox.flush()
        if not await self.table.write(number, changes):
            self.applied.pop(number, None)
            self.app.consumer.rejoin()
            return False
        self.applied[number] = position
        return True

    async def checkpoint_forever(self) -> None:
        topics = [self._topics.events.name, self._topics.by_case.name]
        while True:
            is_early = await self._pause()
            sources, bundles = await asyncio.gather(*map(self.app.consumer.end_offsets, topics))
            if not self.is_ready():
                continue
            self.partitions.pass_time(sources)
            is_stuck = self._lag(sources, bundles) and not self._has_moved
            self._has_moved = False
            await self.checkpoint(0 if is_early else _SPREAD_SECONDS)
            if not is_stuck:
                self._watchdog.feed()

    async def _pause(self) -> bool:
        """Waits for `checkpoint_seconds`. True if a snapshot that is due has cut that short."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._checkpoint_seconds):
                await asyncio.sleep(_LEAST_PAUSE_SECONDS)
                await self._snapshot_due.wait()
                self._snapshot_due.clear()
                return True
        return False

    def _lag(self, source_ends: dict[int, int], bundle_ends: dict[int, int]) -> int:
        taken = {n: partition.progress.position for n, partition in self._held.items()}
        total = 0
        for topic, ends, positions in (
            (self._topics.events, source_ends, self._router.positions),
            (self._topics.by_case, bundle_ends, taken),
        ):
            lag = sum(max(ends.get(n, 0) - position, 0) for n, position in positions.items())
            self._metrics.lag.labels(topic.name).set(lag)
            total += lag
        return total

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        await self._last_checkpoint()
        self._router.release()
        self.applied = {}

    async def _on_recovered(self, *_: Any, **__: Any) -> None:
        if not await self.table.open_recovered():
            self.app.consumer.rejoin()
        source_ends = await self.app.consumer.end_offsets(self._topics.events.name)
        self.partitions.pass_time(source_ends)
        self._watchdog.feed()
        logger.info("Ready, with case partitions %s", sorted(self._held))
