"""What passes from the router to a case partition, and how that knows what it has applied."""

from bisect import bisect_left
from math import inf
from typing import Literal, NamedTuple, Self, TypeVar

from msgspec import DecodeError, Struct, msgpack

from floorcast.eventlog import FloorcastError
from floorcast.models.floor.snapshot import Snapshot
from floorcast.stream.engine.floor import StepTime

PROGRESS_KEY = b"\xffprogress"  # This is not UTF-8, so no case has it.


class Bundle(Struct):
    """The messages of one stretch of a source partition that belong to one case partition."""

    format: Literal[1]
    source: int
    position: int
    """The source offset before which the case partition has now been sent everything."""
    event_time: float | None
    """How far the source has come, in epoch seconds, if this router has seen an event of it."""
    offsets: list[int] = []
    values: list[bytes] = []
    sent_ms: list[int] = []
    """Kafka's timestamp of each message."""
    latest_steps: list[StepTime] = []
    """The source's last few steps, whichever partition they went to."""
    oldest: int = 0
    """The source's records before this offset were gone when the router came to them."""
    snapshot: Snapshot | None = None
    """The partition's later messages meet this. Such a bundle says nothing of any source."""

    @classmethod
    def of_snapshot(cls, snapshot: Snapshot) -> Self:
        return cls(format=1, source=0, position=0, event_time=None, snapshot=snapshot)


class Gap(NamedTuple):
    """Records that were deleted before they were read."""

    topic: str
    partition: int
    offsets: range


class SourceMark(Struct):
    """How far one source partition has come, as the latest of its bundles says."""

    position: int = 0
    event_time: float = -inf
    newest_sent_ms: int = -1
    latest_steps: list[StepTime] = []


class PartitionProgress(Struct):
    """How much of the input a partition's cases hold. Stored with them, in one transaction."""

    format: Literal[1]
    partitions: int
    """With another number of case partitions, each case would be looked for elsewhere."""
    position: int = 0
    """In the by-case topic."""
    sources: dict[int, SourceMark] = {}
    floor: bytes | None = None
    """The floor's record. The first release stored none."""
    unsent: list[tuple[str, bytes]] = []
    """The case id and JSON of each alert that was to be sent once this had been stored."""
    has_all_jobs: bool = False
    """Whether each open case is stored with its job, so that the floor can be simulated."""

    def missed(self, bundle: Bundle) -> range:
        """The source offsets that expired between what was applied and this bundle."""
        mark = self.sources.get(bundle.source)
        return range(mark.position, bundle.oldest) if mark else range(0)

    def take(self, bundle: Bundle) -> int:
        """Notes the bundle. Returns how many of its first messages were applied before."""
        mark = self.sources.setdefault(bundle.source, SourceMark())
        if bundle.offsets:
            # A record with an old offset and a newer timestamp than any before is no repeat:
            # the events topic was deleted and made again.
            if bundle.sent_ms[0] > mark.newest_sent_ms:
                mark.position = min(mark.position, bundle.offsets[0])
            mark.newest_sent_ms = max(mark.newest_sent_ms, *bundle.sent_ms)
        repeats = bisect_left(bundle.offsets, mark.position)
        if bundle.position >= mark.position:
            mark.position = bundle.position
            mark.event_time = bundle.event_time or mark.event_time
            mark.latest_steps = bundle.latest_steps or mark.latest_steps
        return repeats


Stored = TypeVar("Stored", Bundle, PartitionProgress)


def read(kind: type[Stored], raw: bytes | None, topic: str) -> Stored:
    try:
        return msgpack.decode(raw or b"", type=kind)
    except DecodeError as error:
        raise FloorcastError(
            f"{topic} holds a record that this floorcast cannot read ({error}). "
            "Run the version that wrote it, or start afresh under another topic_prefix"
        ) from None
