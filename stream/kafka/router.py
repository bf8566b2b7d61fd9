"""The first hop: each message goes to its case's partition, whatever key it was sent with."""

from collections import defaultdict
from collections.abc import Sequence

from aiokafka import ConsumerRecord
from msgspec import msgpack

from floorcast.eventlog import Decoder, Event, MessageError
from floorcast.stream.kafka.chunks import stretches
from floorcast.stream.kafka.dead_letters import put_dead_letter
from floorcast.stream.kafka.outbox import Outbox, partition_of
from floorcast.stream.kafka.progress import Bundle
from floorcast.stream.kafka.topics import Topics
from floorcast.stream.outputs import Rejection


class Router:
    def __init__(self, decoder: Decoder, outbox: Outbox, topics: Topics) -> None:
        self._decoder = decoder
        self._outbox = outbox
        self._topics = topics
        self.positions: dict[int, int] = {}
        """For each source partition, the offset before which everything is in the outbox."""
        self._announced: dict[int, int] = {}
        self._event_times: dict[int, float] = {}

    def route(
        self, source: int, records: Sequence[ConsumerRecord], position: int
    ) -> list[Rejection]:
        decode, partitions = self._decoder.decode, self._topics.by_case.partitions
        shares: dict[int, list[ConsumerRecord]] = defaultdict(list)
        latest, rejections = None, []
        for index, record in enumerate(records):
            try:
                message = decode(record.value or b"")
            except MessageError as error:
                letter = (record.key, record.value, (source, record.offset))
                put_dead_letter(self._outbox, self._topics, *letter, error.field, error.reason)
                rejections.append(Rejection(index, error.field, error.reason))
            else:
                shares[partition_of(message.case_id.encode(), partitions)].append(record)
                latest = message if isinstance(message, Event) else latest
        if latest:
            self._event_times[source] = latest.timestamp.timestamp()
        self.positions[source] = position
        for partition, share in shares.items():
            for stretch, after in stretches(share, position):
                self._put(source, partition, stretch, after)
        return rejections

    def announce(self) -> None:
        """Tells every case partition how far each source has come, so that its clock can follow."""
        for source, _ in self.positions.items() - self._announced.items():
            for partition in range(self._topics.by_case.partitions):
                self._put(source, partition, [], self.positions[source])
        self._announced = dict(self.positions)

    def release(self) -> None:
        self.positions, self._announced, self._event_times = {}, {}, {}

    def _put(
        self, source: int, partition: int, records: Sequence[ConsumerRecord], position: int
    ) -> None:
        # The source's event time is true only once all of the stretch has been sent.
        whole = position == self.positions[source]
        bundle = Bundle(
            format=1,
            source=source,
            position=position,
            event_time=self._event_times.get(source) if whole else None,
            offsets=[record.offset for record in records],
            values=[record.value for record in records],
            sent_ms=[record.timestamp for record in records],
        )
        self._outbox.put(self._topics.by_case, partition, (None, msgpack.encode(bundle), ()))
