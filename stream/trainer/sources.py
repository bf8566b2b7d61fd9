"""Where a live trainer reads case records. It only reads, so killing it harms nothing."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import closing
from pathlib import Path

from aiokafka import AIOKafkaConsumer

from floorcast.stream.engine.floor import FloorState
from floorcast.stream.kafka.changelog_reader import ChangelogReader
from floorcast.stream.kafka.connection import connect, explaining_errors, through_outage
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.kafka.tasks import closing_briefly
from floorcast.stream.kafka.topics import wait_for_topic
from floorcast.stream.server.store import DATABASE, StateReader

BATCH = 2000
WAIT_SECONDS = 1

RecordFeed = AsyncGenerator[list[bytes] | FloorState | None, None]
"""Yields case records, the floor's record, and None each time it has caught up."""

logger = logging.getLogger(__name__)


async def from_state(folder: Path) -> RecordFeed:
    if not (folder / DATABASE).exists():
        logger.info("Waiting for a server to keep its state in %s", folder)
        while not (folder / DATABASE).exists():
            await asyncio.sleep(WAIT_SECONDS)
        await asyncio.sleep(WAIT_SECONDS)  # The server then makes its tables.
    revision = 0
    with closing(StateReader(folder)) as reader:
        while True:
            # A query that stayed open would keep the server from trimming its journal.
            rows = list(reader.records(revision, BATCH))
            if rows:
                revision = rows[-1][0]
                yield [record for _, record in rows]
            if len(rows) < BATCH:
                if floor := reader.floor():
                    yield FloorState.load(floor)
                yield None


async def from_kafka(settings: KafkaSettings) -> RecordFeed:
    """Reads the whole changelog, in no consumer group, so the workers never notice it."""
    with explaining_errors(settings):
        options, topic = await connect(settings), f"{settings.topic_prefix}.cases"
        partitions = (await wait_for_topic(options, topic)).each_partition()
        consumer = AIOKafkaConsumer(
            isolation_level="read_committed", auto_offset_reset="earliest", **options
        )
        async with closing_briefly(consumer.stop):
            await consumer.start()
            consumer.assign(partitions)
            changelog = ChangelogReader(consumer, topic)
            while True:
                ends = await through_outage(lambda: consumer.end_offsets(partitions))
                while not await changelog.has_reached(ends):
                    yield [record for _, record in await changelog.read() if record]
                    # The engine that holds the first partition is the one that judges drift.
                    if floor := changelog.floors.get(0):
                        yield floor
                yield None
