"""A rejected message: its own bytes, with where it came from and why in the headers."""

from floorcast.stream.kafka.outbox import Outbox
from floorcast.stream.kafka.topics import KAFKA_MAX_BYTES, Topics
from floorcast.stream.partitioning import partition_of

MAX_VALUE_BYTES = 1_040_000
_ENVELOPE_BYTES = KAFKA_MAX_BYTES - MAX_VALUE_BYTES  # This is left for the key and the headers.
_MAX_TEXT_BYTES = 2048


def put_dead_letter(
    outbox: Outbox,
    topics: Topics,
    key: bytes | None,
    value: bytes | None,
    source: tuple[int, int],
    field: str | None,
    reason: str,
) -> None:
    """`source` is the partition and the offset in the events topic."""
    room = min(MAX_VALUE_BYTES, max(topics.dead_letters.max_bytes - _ENVELOPE_BYTES, 0))
    facts = {
        "reason": reason,
        "field": field,
        "source_topic": topics.events.name,
        "source_partition": source[0],
        "source_offset": source[1],
        "cut_from_bytes": len(value) if value and len(value) > room else None,
    }
    headers = [
        (name, str(fact).encode("utf-8", "replace")[:_MAX_TEXT_BYTES])
        for name, fact in facts.items()
        if fact is not None
    ]
    key, value = key and key[:_MAX_TEXT_BYTES], value and value[:room]
    partition = partition_of(key or b"", topics.dead_letters.partitions)
    outbox.put(topics.dead_letters, partition, (key, value, headers))
