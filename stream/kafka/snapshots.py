"""Makes the whole floor's snapshots, on the worker that holds the first case partition.

They are made from the changelog, and go to every partition through the by-case topic. So that
topic's order says which snapshot a message meets, however often it is read.
"""

import asyncio
import logging
from collections.abc import Container
from math import inf
from time import perf_counter

from aiokafka import AIOKafkaConsumer
from msgspec import msgpack

from floorcast.models.floor.snapshot import Snapshot
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.queues import OpenJobs
from floorcast.stream.engine.step import Engine, Step
from floorcast.stream.kafka.changelog_reader import ChangelogReader
from floorcast.stream.kafka.connection import ClientOptions, through_outage
from floorcast.stream.kafka.outbox import Outbox
from floorcast.stream.kafka.progress import Bundle
from floorcast.stream.kafka.tasks import closing_briefly
from floorcast.stream.kafka.topics import Topics
from floorcast.stream.metrics import Metrics

_LOOK_SECONDS = 0.5
_FETCH_WAIT_MS = 100  # A fetch that finds nothing holds up the next one to that broker.

logger = logging.getLogger(__name__)


class SnapshotMaker:
    def __init__(
        self,
        engine: Engine,
        held: Container[int],
        outbox: Outbox,
        topics: Topics,
        options: ClientOptions,
        metrics: Metrics,
    ) -> None:
        """The engine only lends its simulation. `held` has the worker's case partitions."""
        self._queues, self._held = engine.queues, held
        self._outbox, self._topics, self._options, self._metrics = outbox, topics, options, metrics
        self._jobs = OpenJobs()
        self._latest: Snapshot | None = None
        self._job_count = 0
        """How many orders were open at the latest snapshot."""
        self._basis: object = None
        """What the latest snapshot rests on, apart from the orders and the machines."""

    async def make_forever(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._is_chosen():
                await through_outage(self._follow_changelog)

    def _is_chosen(self) -> bool:
        return 0 in self._held and bool(self._queues.simulation)

    async def _follow_changelog(self) -> None:
        consumer = AIOKafkaConsumer(
            **self._options,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=_FETCH_WAIT_MS,
        )
        reader = ChangelogReader(consumer, self._topics.cases.name)
        try:
            async with closing_briefly(consumer.stop):
                await consumer.start()
                consumer.assign(partitions := self._topics.cases.each_partition())
                ends = await consumer.end_offsets(partitions)
                while self._is_chosen() and not await reader.has_reached(ends):
                    await self.read(reader)
                logger.info("Making the snapshots of the floor")
                while self._is_chosen():
                    await self.renew(reader)
                    await self.read(reader)
        finally:
            # Whoever comes next starts with a snapshot, since the last may not have reached all.
            self._jobs, self._latest = OpenJobs(), None

    async def read(self, reader: ChangelogReader) -> None:
        for case_id, record in await reader.read():
            if record is None:
                self._jobs.forget([case_id])
            else:
                self._jobs.note(Case.load(record))

    async def renew(self, reader: ChangelogReader) -> None:
        """Makes a snapshot and sends it, if one is due."""
        simulation, latest = self._queues.simulation, self._latest
        if not simulation or sum(reader.has_all_jobs.values()) < self._topics.cases.partitions:
            return
        # At any later time, the machines of the slowest partition's steps would seem to be down.
        now, floor = min(each.clock.last_step for each in reader.floors.values()), reader.floor()
        basis = simulation, floor.availability, floor.timetable
        is_current = latest and latest.time <= now < latest.renew_at and basis == self._basis
        is_surge = bool(latest and latest.is_surge(len(self._jobs) - self._job_count))
        if (is_current and not is_surge) or now == -inf:
            return
        started, self._basis, self._job_count = perf_counter(), basis, len(self._jobs)
        state = now, floor.machines, floor.availability, floor.working_time(), is_surge
        self._latest = await asyncio.to_thread(self._jobs.snapshot, simulation, *state)
        self._metrics.record(Step(snapshots=1), perf_counter() - started)
        self._send(self._latest)

    def _send(self, snapshot: Snapshot) -> None:
        by_case, record = self._topics.by_case, msgpack.encode(Bundle.of_snapshot(snapshot))
        # Each partition stores it in one record, beside its waiting alerts and the availability.
        if len(record) > (limit := min(by_case.max_bytes, self._topics.cases.max_bytes) // 4):
            logger.error(
                "A snapshot of %d bytes is over the limit of %d, so forecasts assume the usual "
                "load. Raise max.message.bytes of %s and %s to %d, and restart the workers",
                *(len(record), limit, by_case.name, self._topics.cases.name, 5 * len(record)),
            )
            return
        for partition in range(by_case.partitions):
            self._outbox.put(by_case, partition, (None, record, ()))
