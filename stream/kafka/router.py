"""The first hop: each message goes to its case's partition, whatever key it was sent with.

An availability message goes to every partition, since each worker dates its own cases.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from math import inf

from aiokafka import ConsumerRecord
from msgspec import msgpack

from floorcast.eventlog import Availability, Decoder, Event, MessageError, Void
from floorcast.eventlog.messages.decoder import Decoded
from floorcast.stream.engine.clock import WITNESSES
from floorcast.stream.engine.floor import StepTime
from floorcast.stream.kafka.chunks import stretches
from floorcast.stream.kafka.dead_letters import put_dead_letter
from floorcast.stream.kafka.outbox import Outbox
from floorcast.stream.kafka.progress import Bundle
from floorcast.stream.kafka.topics import Topics
from floorcast.stream.outputs import Rejection
from floorcast.stream.partitioning import partition_of


class Router:
    """Reads partitions of the events topic, which are called sources."""

    def __init__(self, decoder: Decoder, outbox: Outbox, topics: Topics) -> None:
        self._decoder = decoder
        self._outbox = outbox
        self._topics = topics
        self.positions: dict[int, int] = {}
        """For each source, the offset before which everything is in the outbox."""
        self._announced: dict[int, int] = {}
        self._latest_steps: dict[int, list[StepTime]] = {}
        self._oldest: dict[int, int] = {}

    def route(
        self, source: int, records: Sequence[ConsumerRecord], position: int
    ) -> list[Rejection]:
        """Forwards a run of a source's records, which ends before `position`."""
        values = [record.value or b"" for record in records]
        messages = self._decoder.decode_batch(values, datetime.now(UTC))
        shares: dict[int, list[ConsumerRecord]] = defaultdict(list)
        rejections, partitions = [], self._topics.by_case.partitions
        for index, (record, message) in enumerate(zip(records, messages, strict=True)):
            if isinstance(message, MessageError):
                letter = (record.key, record.value, (source, record.offset))
                put_dead_letter(self._outbox, self._topics, *letter, message.field, message.reason)
                rejections.append(Rejection(index, message.field, message.reason))
            elif isinstance(message, Availability):
                for partition in range(partitions):
                    shares[partition].append(record)
            else:
                shares[partition_of(message.case_id.encode(), partitions)].append(record)
        self._latest_steps[source] = _latest_steps(messages, self._latest_steps.get(source, []))
        self.positions[source] = position
        for partition, share in shares.items():
            # Half of a record is left for each message's offset and timestamp.
            for stretch, after in stretches(share, position, self._topics.by_case.max_bytes // 2):
                self._put(source, partition, stretch, after)
        return rejections

    def announce(self) -> None:
        """Tells every case partition how far each source has come, so that its clock can follow."""
        for source, _ in self.positions.items() - self._announced.items():
            for partition in range(self._topics.by_case.partitions):
                self._put(source, partition, [], self.positions[source])
        self._announced = dict(self.positions)

    def latest_step(self) -> float:
        """The time of the latest step that was routed here."""
        return max((steps[0].time for steps in self._latest_steps.values() if steps), default=-inf)

    def note_oldest(self, source: int, offset: int) -> None:
        """Has later bundles say where the source now begins.

        Only the case partitions can tell whether that skips anything. They store how far they have
        come, while Kafka forgets a group's offsets after about as long as it keeps records.
        """
        self.announce()  # Otherwise records that were read would count as skipped.
        self._oldest[source] = offset

    def release(self) -> None:
        self.positions, self._announced, self._latest_steps, self._oldest = {}, {}, {}, {}

    def _put(
        self, source: int, partition: int, records: Sequence[ConsumerRecord], position: int
    ) -> None:
        # Only a source's last bundle carries its latest steps, or the clock would run ahead.
        latest = self._latest_steps[source] if position == self.positions[source] else []
        bundle = Bundle(
            format=1,
            source=source,
            position=position,
            event_time=latest[0].time if latest else None,
            offsets=[record.offset for record in records],
            values=[record.value for record in records],
            sent_ms=[record.timestamp for record in records],
            latest_steps=latest,
            oldest=self._oldest.get(source, 0),
        )
        self._outbox.put(self._topics.by_case, partition, (None, msgpack.encode(bundle), ()))


def _latest_steps(messages: list[Decoded], earlier: list[StepTime]) -> list[StepTime]:
    """The last step of each of the last few cases, the last first: enough to bear out a jump."""
    steps: list[StepTime] = []
    seen: set[str] = set()
    for message in reversed(messages):
        if len(steps) == WITNESSES:
            break
        # A void may have taken its case's last step back, so that case is left out.
        if isinstance(message, Event | Void) and message.case_id not in seen:
            seen.add(message.case_id)
            if isinstance(message, Event):
                steps.append(StepTime(message.timestamp.timestamp(), message.case_id))
    return [*steps, *(step for step in earlier if step.case_id not in seen)][:WITNESSES]
