"""A cluster's case records: its changelog, read as far as workers have committed it."""

import asyncio
import logging
import time
from collections.abc import Iterator
from itertools import count, takewhile
from math import inf

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from msgspec import json

from floorcast.eventlog import Acknowledge, Availability
from floorcast.stream.board.records import NotNow
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.step import Engine
from floorcast.stream.kafka.changelog_reader import ChangelogReader
from floorcast.stream.kafka.connection import ClientOptions, is_passing
from floorcast.stream.kafka.topics import wait_for_topic
from floorcast.stream.reloading.following import InForce

ANSWER_SECONDS = 10
LOOK_SECONDS = 1

logger = logging.getLogger(__name__)


class Changelog:
    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        producer: AIOKafkaProducer,
        prefix: str,
        engine: Engine | None,
    ) -> None:
        """The consumer is in no group, so a board takes no partition from a worker."""
        self._consumer, self._producer, self._engine = consumer, producer, engine
        self._cases, self._events = f"{prefix}.cases", f"{prefix}.events"
        self._latest: dict[str, tuple[int, bytes]] = {}  # These are in order of revision.
        self._revisions = count(1)
        self._reader = ChangelogReader(consumer, self._cases)
        self._first_release_floor: FloorState | None = None
        self._not_yet: str | None = f"Waiting for a worker to create the topic {self._cases}."
        self._is_cut_off = False

    def is_ready(self) -> bool:
        return not (self._not_yet or self._is_cut_off)

    def record(self, case_id: str) -> bytes | None:
        return found[1] if (found := self._latest.get(case_id)) else None

    def changes(self, after: int, size: int) -> Iterator[list[tuple[int, bytes]]]:
        newer = [*takewhile(lambda each: each[0] > after, reversed(self._latest.values()))][::-1]
        return (newer[start : start + size] for start in range(0, len(newer), size))

    def ids(self, size: int) -> Iterator[list[str]]:
        ids = list(self._latest)
        return (ids[start : start + size] for start in range(0, len(ids), size))

    def clock(self) -> float:
        """As a worker's does, it runs on with the wall clock from where it was last stored."""
        now = self.floor().clock.running(time.time())
        return now if now > -inf else time.time()

    def floor(self) -> FloorState:
        if self._not_yet:
            raise NotNow(self._not_yet)
        if self._reader.floors:
            return self._reader.floor()
        if not self._first_release_floor:
            records = (record for _, record in self._latest.values())
            self._first_release_floor = FloorState.of_first_release(records)
        return self._first_release_floor

    def trouble(self) -> str | None:
        return "Kafka does not answer, so orders may have moved on." if self._is_cut_off else None

    def engine(self) -> Engine | None:
        """The engine holds no case. It gets the floor's record, so a what-if knows the closures."""
        if self._engine and not self._not_yet:
            self._engine.restore([], self.floor().dump())
        return self._engine

    async def send(self, message: Acknowledge | Availability) -> None:
        key = message.case_id if isinstance(message, Acknowledge) else message.event_id or ""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._producer.send_and_wait(self._events, json.encode(message), key.encode())
        except (TimeoutError, errors.KafkaError) as error:
            logger.warning("A message from the board did not reach %s: %r", self._events, error)
            raise NotNow("Kafka did not take it. Try again in a moment.") from None

    async def read_forever(self) -> None:
        while True:
            for case_id, record in await self._reader.read():
                self._latest.pop(case_id, None)
                if record is not None:
                    self._latest[case_id] = next(self._revisions), record

    async def look_forever(self, options: ClientOptions, in_force: InForce | None) -> None:
        """Finds the topic, and learns whether the cluster answers and all has been read."""
        partitions = (await wait_for_topic(options, self._cases)).each_partition()
        self._consumer.assign(partitions)
        ends: dict[TopicPartition, int] = {}
        while True:
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    found = await self._consumer.end_offsets(partitions)
                    ends = ends or found
                    if self._not_yet:
                        is_whole = await self._reader.has_reached(ends)
                        self._not_yet = None if is_whole else "Reading the orders from Kafka."
                self._is_cut_off = False
            except (TimeoutError, errors.KafkaError) as error:
                if isinstance(error, errors.KafkaError) and not is_passing(error):
                    raise
                self._is_cut_off = True
            if self._engine and in_force:
                self._engine.use(in_force.model, in_force.rules)
            await asyncio.sleep(LOOK_SECONDS)
