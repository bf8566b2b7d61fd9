"""Runs the notifier in one of a cluster's boards, and keeps its cursors in a compacted topic.

The topic has one partition, and the board to which the consumer group gives it is the one that
sends. It reads all partitions of the alerts, so that a flood over many workers is one message.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiokafka import (
    AIOKafkaConsumer,
    AIOKafkaProducer,
    ConsumerRebalanceListener,
    TopicPartition,
)
from aiokafka.admin import AIOKafkaAdminClient
from msgspec import json

from floorcast.stream.kafka.connection import ClientOptions, session_options, through_outage
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.kafka.tasks import TaskCoroutine, closing_briefly
from floorcast.stream.kafka.topics import Topic, prepare_topic, wait_for_topic
from floorcast.stream.notify.notifier import PAGE, AlertPage, NextPage, Notifier, Offsets

PIECE_BYTES = 500_000
_POLL_MS = 500


async def notify_when_chosen(
    notifier: Notifier, producer: AIOKafkaProducer, options: ClientOptions, settings: KafkaSettings
) -> None:
    """Runs until it is cancelled."""
    name, admin = f"{settings.topic_prefix}.notifications", AIOKafkaAdminClient(**options)
    async with closing_briefly(admin.close):
        await through_outage(admin.start)
        await prepare_topic(admin, name, 1, {"cleanup.policy": "compact"})
    alerts = await wait_for_topic(options, f"{settings.topic_prefix}.alerts")
    store = TopicNotifyStore(TopicPartition(name, 0), alerts, producer, options)

    async def send() -> None:
        await store.read_values()
        await notifier.run(store)

    member = AIOKafkaConsumer(
        **options, **session_options(settings), group_id=name, enable_auto_commit=False
    )
    sender = _ChosenSender(send)
    async with closing_briefly(member.stop):
        await through_outage(member.start)
        member.subscribe([name], listener=sender)
        try:
            while True:
                await through_outage(partial(member.getmany, timeout_ms=_POLL_MS))
                sender.raise_failure()
        finally:
            await sender.stop()


class _ChosenSender(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, send: Callable[[], TaskCoroutine]) -> None:
        self._send = send
        self._task: asyncio.Task[None] | None = None

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        if any(each.partition == 0 for each in assigned):
            self._task = asyncio.create_task(self._send())

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self.stop()

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def raise_failure(self) -> None:
        if self._task and self._task.done() and not self._task.cancelled():
            self._task.result()


class TopicNotifyStore:
    """A value may outgrow a record, so it is stored in pieces, and then a record names them.

    The pieces take turns between two sets of keys, so a save that is cut short spoils nothing.
    """

    def __init__(
        self,
        values: TopicPartition,
        alerts: Topic,
        producer: AIOKafkaProducer,
        options: ClientOptions,
    ) -> None:
        self._partition, self._alerts, self._producer = values, alerts, producer
        self._options = options
        self._records: dict[str, bytes] = {}

    async def read_values(self) -> None:
        async with self._reading([self._partition]) as consumer:
            ends = await through_outage(lambda: consumer.end_offsets([self._partition]))
            while await consumer.position(self._partition) < ends[self._partition]:
                fetched = await through_outage(partial(consumer.getmany, timeout_ms=_POLL_MS))
                self._records |= {r.key.decode(): r.value for r in fetched.get(self._partition, [])}

    async def load(self, name: str) -> bytes | None:
        return b"".join(self._records[key] for key in self._piece_keys(name)) or None

    async def save(self, name: str, value: bytes) -> None:
        turn = "b" if f"{name}/a/0" in self._piece_keys(name) else "a"
        starts = range(0, len(value), PIECE_BYTES)
        pieces = {f"{name}/{turn}/{at}": value[at : at + PIECE_BYTES] for at in starts}
        for key, record in [*pieces.items(), (name, json.encode(list(pieces)))]:
            send = partial(self._producer.send_and_wait, self._partition.topic, partition=0)
            await through_outage(partial(send, record, key.encode()))
            self._records[key] = record

    async def alerts_end(self) -> Offsets:
        async with self._reading(partitions := self._alerts.each_partition()) as consumer:
            ends = await through_outage(lambda: consumer.end_offsets(partitions))
        return {each.partition: end for each, end in ends.items()}

    @asynccontextmanager
    async def reading_alerts(self, offsets: Offsets) -> AsyncIterator[NextPage]:
        partitions = self._alerts.each_partition()
        cursors = {each.partition: offsets.get(each.partition, 0) for each in partitions}

        async def next_page() -> AlertPage:
            fetch = partial(consumer.getmany, timeout_ms=_POLL_MS, max_records=PAGE)
            alerts, missed = [], 0
            for each, records in (await through_outage(fetch)).items():
                missed += max(records[0].offset - cursors[each.partition], 0)
                cursors[each.partition] = records[-1].offset + 1
                alerts += [record.value or b"" for record in records]
            return AlertPage(alerts, dict(cursors), missed)

        async with self._reading(partitions) as consumer:
            for each in partitions:
                consumer.seek(each, cursors[each.partition])
            yield next_page

    def _piece_keys(self, name: str) -> list[str]:
        return json.decode(self._records.get(name, b"[]"), type=list[str])

    @asynccontextmanager
    async def _reading(self, partitions: list[TopicPartition]) -> AsyncIterator[AIOKafkaConsumer]:
        consumer = AIOKafkaConsumer(
            **self._options, auto_offset_reset="earliest", enable_auto_commit=False
        )
        async with closing_briefly(consumer.stop):
            await through_outage(consumer.start)
            consumer.assign(partitions)
            yield consumer
