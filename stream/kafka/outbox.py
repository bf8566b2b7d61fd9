"""Writing to Kafka in batches, in order, and never past a record that failed."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from time import time
from zlib import crc32

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from floorcast.stream.kafka.connection import ClientOptions
from floorcast.stream.kafka.topics import Topic

Headers = Sequence[tuple[str, bytes]]
Record = tuple[bytes | None, bytes | None, Headers]
"""Key, value and headers."""

_BATCH_BYTES = 900_000  # A broker takes 1 MiB unless set otherwise.
_WAITING_BYTES = 16 * 2**20


def partition_of(key: bytes, partitions: int) -> int:
    """Where librdkafka would put the key."""
    return crc32(key) % partitions


def new_producer(options: ClientOptions, transactional_id: str | None = None) -> AIOKafkaProducer:
    return AIOKafkaProducer(
        **options,
        enable_idempotence=True,
        transactional_id=transactional_id,
        max_batch_size=_BATCH_BYTES,
    )


async def send(
    producer: AIOKafkaProducer, topic: str, partition: int, records: Iterable[Record]
) -> int:
    """Returns the last record's offset, once all are acknowledged."""
    last = -1
    for batch in _batches(producer, records):
        delivery = await producer.send_batch(batch, topic, partition=partition)
        last = (await delivery).offset + batch.record_count() - 1
    return last


def _batches(producer: AIOKafkaProducer, records: Iterable[Record]) -> Iterator[BatchBuilder]:
    batch, now = producer.create_batch(), int(time() * 1000)
    for key, value, headers in records:
        # An empty batch takes a record of any size.
        while batch.append(timestamp=now, key=key, value=value, headers=list(headers)) is None:
            yield batch
            batch = producer.create_batch()
    if batch.record_count():
        yield batch


class Outbox:
    """Takes records without waiting. `send_forever` sends whatever has gathered, round by round."""

    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer
        self._waiting: dict[tuple[str, int], list[Record]] = defaultdict(list)
        self._waiting_bytes = 0
        self._wanted = asyncio.Event()
        self._next_round_sent = asyncio.Event()

    def put(self, topic: Topic, partition: int, record: Record) -> None:
        self._waiting[topic.name, partition].append(record)
        self._waiting_bytes += len(record[1] or b"")
        self._wanted.set()

    def put_by_case(self, topic: Topic, messages: Iterable[tuple[str, bytes]]) -> None:
        """Each message is a case id and the bytes to send."""
        for case_id, value in messages:
            key = case_id.encode()
            self._waiting[topic.name, partition_of(key, topic.partitions)].append((key, value, ()))
            self._waiting_bytes += len(value)
        if self._waiting:
            self._wanted.set()

    async def flush(self) -> None:
        """Returns once all that was put so far is acknowledged."""
        self._wanted.set()
        await self._next_round_sent.wait()

    async def wait_for_room(self) -> None:
        if self._waiting_bytes > _WAITING_BYTES:
            await self.flush()

    async def send_forever(self) -> None:
        """Ends at the first failure: a later record must not overtake one that was lost."""
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            waiting, self._waiting, self._waiting_bytes = self._waiting, defaultdict(list), 0
            sent, self._next_round_sent = self._next_round_sent, asyncio.Event()
            await asyncio.gather(
                *(send(self._producer, *place, records) for place, records in waiting.items())
            )
            sent.set()
