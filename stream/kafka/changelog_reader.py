"""Reads all partitions of the changelog, as far as workers have committed them."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import attrgetter

from aiokafka import AIOKafkaConsumer, TopicPartition
from msgspec.structs import replace

from floorcast.models.floor.machines import latest_of
from floorcast.models.floor.snapshot import Snapshot
from floorcast.stream.engine.availability import merged
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.kafka.progress import PROGRESS_KEY, PartitionProgress, read

RECORDS_AT_ONCE = 500  # These take a few milliseconds, and then the event loop has its turn.
_WAIT_MS = 1000


class ChangelogReader:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        """The consumer reads only committed records. Its owner assigns it the partitions."""
        self._consumer, self._topic = consumer, topic
        self.floors: dict[int, FloorState] = {}
        """Each partition's copy of the floor's record."""
        self.has_all_jobs: dict[int, bool] = {}

    async def read(self) -> list[tuple[str, bytes | None]]:
        """The next cases' ids and records, or none within a second. A dropped case has None."""
        await asyncio.sleep(0)  # The consumer does not yield while it has records.
        fetched = await self._consumer.getmany(timeout_ms=_WAIT_MS, max_records=RECORDS_AT_ONCE)
        cases = []
        for record in (record for records in fetched.values() for record in records):
            if record.key != PROGRESS_KEY:
                cases.append((record.key.decode(), record.value))
            elif (progress := read(PartitionProgress, record.value, self._topic)).floor:
                self.floors[record.partition] = FloorState.load(progress.floor)
                self.has_all_jobs[record.partition] = progress.has_all_jobs
        return cases

    async def has_reached(self, ends: Mapping[TopicPartition, int]) -> bool:
        return all([await self._consumer.position(each) >= end for each, end in ends.items()])

    def floor(self) -> FloorState:
        """The whole plant's: the newest of each fact, with the first partition's drift."""
        floors = self.floors.values()
        return replace(
            max(floors, key=attrgetter("clock.last_step", "clock.now")),
            drift=self.floors.get(0, FloorState()).drift,
            availability=reduce(merged, (floor.availability for floor in floors)),
            machines=reduce(latest_of, (floor.machines for floor in floors)),
            snapshot=newest_snapshot(floor.snapshot for floor in floors),
        )


def newest_snapshot(snapshots: Iterable[Snapshot | None]) -> Snapshot | None:
    return max(filter(None, snapshots), key=attrgetter("time"), default=None)
