"""Writing to Kafka in batches, in order, and never past a record that failed."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from aiokafka import AIOKafkaProducer, errors
from aiokafka.producer.message_accumulator import BatchBuilder

from floorcast.eventlog import FloorcastError
from floorcast.stream.kafka.connection import ClientOptions
from floorcast.stream.kafka.topics import KAFKA_MAX_BYTES, Topic
from floorcast.stream.partitioning import partition_of

Headers = Sequence[tuple[str, bytes]]
Record = tuple[bytes | None, bytes | None, Headers]
"""Key, value and headers."""

_BATCH_BYTES = 900_000  # A topic with a lower limit gets smaller batches.
_WAITING_BYTES = 16 * 2**20


def new_producer(
    options: ClientOptions, transactional_id: str | None = None, max_bytes: int = KAFKA_MAX_BYTES
) -> AIOKafkaProducer:
    return AIOKafkaProducer(
        **options,
        enable_idempotence=True,
        transactional_id=transactional_id,
        max_batch_size=min(max_bytes, _BATCH_BYTES),
    )


class _Batches:
    """For one partition. Packing a record at once is quicker than keeping it to pack later."""

    def __init__(self, new_batch: Callable[[], BatchBuilder]) -> None:
        self._new_batch = new_batch
        self._batches = [new_batch()]

    def add(self, key: bytes | None, value: bytes | None, headers: Headers = ()) -> None:
        # An empty batch takes a record of any size.
        while not self._batches[-1].append(
            timestamp=None, key=key, value=value, headers=[*headers]
        ):
            self._batches.append(self._new_batch())

    def size(self) -> int:
        return sum(batch.size() for batch in self._batches)

    async def send(self, producer: AIOKafkaProducer, topic: str, partition: int) -> int:
        for batch in self._batches:
            delivery = await producer.send_batch(batch, topic, partition=partition)
            try:
                last: int = (await delivery).offset + batch.record_count() - 1
            except errors.MessageSizeTooLargeError:
                raise FloorcastError(
                    f"{topic} refused {batch.size():,} bytes as too large: "
                    f"set its max.message.bytes to {KAFKA_MAX_BYTES}"
                ) from None
        return last


async def send(
    producer: AIOKafkaProducer, topic: str, partition: int, records: Iterable[Record]
) -> int:
    """Takes one record or more. Returns the last one's offset, once all are acknowledged."""
    batches = _Batches(producer.create_batch)
    for record in records:
        batches.add(*record)
    return await batches.send(producer, topic, partition)


class Outbox:
    """Takes records without waiting. `send_forever` sends whatever has gathered, round by round."""

    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer
        self._waiting: dict[Topic, dict[int, _Batches]] = {}
        self._wanted = asyncio.Event()
        self._next_round_sent = asyncio.Event()

    def put(self, topic: Topic, partition: int, record: Record) -> None:
        self._waiting_for(topic)[partition].add(*record)
        self._wanted.set()

    def put_by_case(self, topic: Topic, messages: Iterable[tuple[str, bytes]]) -> None:
        """Each message is a case id and the bytes to send."""
        waiting, partitions = self._waiting_for(topic), topic.partitions
        for case_id, value in messages:
            key = case_id.encode()
            waiting[partition_of(key, partitions)].add(key, value)
        if waiting:
            self._wanted.set()

    async def flush(self) -> None:
        """Returns once all that was put so far is acknowledged."""
        self._wanted.set()
        await self._next_round_sent.wait()

    async def wait_for_room(self) -> None:
        waiting = (batches for topic in self._waiting.values() for batches in topic.values())
        if sum(batches.size() for batches in waiting) > _WAITING_BYTES:
            await self.flush()

    async def send_forever(self) -> None:
        """Ends at the first failure: a later record must not overtake one that was lost."""
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            sends = [
                batches.send(self._producer, topic.name, partition)
                for topic, waiting in self._waiting.items()
                for partition, batches in waiting.items()
            ]
            self._waiting = {}
            sent, self._next_round_sent = self._next_round_sent, asyncio.Event()
            await asyncio.gather(*sends)
            sent.set()

    def _waiting_for(self, topic: Topic) -> dict[int, _Batches]:
        if topic not in self._waiting:
            size = min(topic.max_bytes, _BATCH_BYTES)
            new_batch = partial(BatchBuilder, size, compression_type=0)
            self._waiting[topic] = defaultdict(partial(_Batches, new_batch))
        return self._waiting[topic]
