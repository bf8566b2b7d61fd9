"""The second hop: feeds the engine this worker's case partitions, and sends its output."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from operator import itemgetter
from time import perf_counter, time

from msgspec import json, msgpack
from msgspec.structs import replace

from floorcast.eventlog import Availability, FloorcastError, MessageError
from floorcast.models.floor.snapshot import Snapshot
from floorcast.stream.engine.clock import Watermark
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.step import Engine, Step
from floorcast.stream.kafka.changelog_reader import newest_snapshot
from floorcast.stream.kafka.chunks import Chunk
from floorcast.stream.kafka.dead_letters import put_dead_letter
from floorcast.stream.kafka.outbox import Outbox, Record
from floorcast.stream.kafka.progress import PROGRESS_KEY, Bundle, Gap, PartitionProgress, read
from floorcast.stream.kafka.topics import Topics
from floorcast.stream.kafka.watermark import SourceBacklog
from floorcast.stream.metrics import Metrics
from floorcast.stream.outputs import FLOOR_ALERTS, Alert
from floorcast.stream.reloading.following import InForce

MAX_UNSENT_BYTES = 500_000
"""A partition's waiting alerts share its progress record with the availability and a snapshot."""

_encode = json.Encoder().encode


@dataclass
class CasePartition:
    progress: PartitionProgress
    backlog: SourceBacklog
    snapshot: Snapshot | None
    """The last one that came in its part of the by-case topic."""
    unsaved: dict[str, None] = field(default_factory=dict)
    """The ids of the cases that have changed since the last checkpoint."""
    unsent: list[tuple[str, bytes]] = field(default_factory=list)
    """The case id and JSON of each alert that waits for the next checkpoint."""
    has_changes: bool = False

    def unsent_bytes(self) -> int:
        return sum(len(case_id) + len(alert) for case_id, alert in self.unsent)


@dataclass
class NewMessages:
    """The messages of some chunks that were not applied before, as a column for each fact."""

    snapshot: Snapshot | None
    """They all meet this one."""
    values: list[bytes] = field(default_factory=list)
    partitions: list[int] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    sent_ms: list[int] = field(default_factory=list)

    def add(self, partition: int, bundle: Bundle, repeats: int) -> None:
        count = len(bundle.values) - repeats
        self.values += bundle.values[repeats:]
        self.partitions += [partition] * count
        self.sources += [bundle.source] * count
        self.offsets += bundle.offsets[repeats:]
        self.sent_ms += bundle.sent_ms[repeats:]


@dataclass
class Arrivals:
    """What some chunks have brought. One step of the engine knows only one snapshot."""

    gaps: list[Gap] = field(default_factory=list)
    snapshots: Counter[int] = field(default_factory=Counter)
    """How many have come so far, by partition."""
    _batches: dict[tuple[int, int | None], NewMessages] = field(default_factory=dict)

    def batch_for(self, partition: int, snapshot: Snapshot | None) -> NewMessages:
        key = self.snapshots[partition], snapshot.id if snapshot else None
        if key not in self._batches:
            self._batches[key] = NewMessages(snapshot)
        return self._batches[key]

    def in_order(self) -> list[NewMessages]:
        """Each partition's messages keep their order."""
        batches = (self._batches[key] for key in sorted(self._batches, key=itemgetter(0)))
        return [batch for batch in batches if batch.values]


class CasePartitions:
    """One engine holds them all, so one model call answers for them all.

    Predictions leave at once, since a crash would only make the same ones again. A timer may fire
    in one run and not in the next, so alerts are first stored with their cases, and then sent.
    """

    def __init__(
        self,
        engine: Engine,
        outbox: Outbox,
        topics: Topics,
        metrics: Metrics,
        in_force: InForce | None = None,
    ) -> None:
        self.held: dict[int, CasePartition] = {}
        """The partitions that are claimed and recovered."""
        self._engine, self._outbox, self._topics = engine, outbox, topics
        self._metrics, self._in_force = metrics, in_force
        self._max_unsent = min(MAX_UNSENT_BYTES, topics.cases.max_bytes // 2)

    def open(self, number: int, stored: dict[bytes, bytes]) -> None:
        """`stored` is the partition's changelog, with the latest record for each key."""
        name, count = self._topics.cases.name, self._topics.cases.partitions
        progress = PartitionProgress(format=1, partitions=count, floor=FloorState().dump())
        if stored:
            progress = read(PartitionProgress, stored.pop(PROGRESS_KEY, None), name)
        if progress.partitions != count:
            raise FloorcastError(
                f"{name} was written with {progress.partitions} partitions and now has {count}, "
                "so its cases would not be found. Start afresh under another topic_prefix"
            )
        self._engine.restore(stored.values(), progress.floor, number)
        snapshot = FloorState.load(progress.floor).snapshot if progress.floor else None
        self.held[number] = CasePartition(
            progress, SourceBacklog(progress.sources), snapshot, {}, progress.unsent
        )

    def close(self, number: int) -> None:
        if self.held.pop(number, None):
            self._engine.release(number)

    def apply(self, chunks: Iterable[Chunk]) -> list[Gap]:
        """Applies runs of the by-case topic, and returns the gaps that they show in the input."""
        arrivals = Arrivals()
        for chunk in chunks:
            if partition := self.held.get(chunk.partition):
                self._unpack(chunk, partition, arrivals)
        batches = arrivals.in_order()
        for new in batches:
            limits = [each.backlog.between_looks() for each in self.held.values()]
            if new is not batches[-1]:  # The clock must not pass the steps of the later batches.
                limits.append(self._engine.floor.clock.last_step)
            step = self._step(new, limits)
            self._metrics.answered_after(time() - min(new.sent_ms) / 1000)
            self._send_dead_letters(new, step)
        if arrivals.snapshots:
            self._engine.queues.review_all(self._latest_step())
            self._step_idle([each.backlog.between_looks() for each in self.held.values()])
        return arrivals.gaps

    def _unpack(self, chunk: Chunk, partition: CasePartition, arrivals: Arrivals) -> None:
        for record in chunk.records:
            bundle = read(Bundle, record.value, record.topic)
            if bundle.snapshot:
                partition.snapshot = bundle.snapshot
                arrivals.snapshots[chunk.partition] += 1
                continue
            # Every partition sees a gap, and the first one reports it.
            if chunk.partition == 0 and (missed := partition.progress.missed(bundle)):
                arrivals.gaps.append(Gap(self._topics.events.name, bundle.source, missed))
            batch = arrivals.batch_for(chunk.partition, partition.snapshot)
            batch.add(chunk.partition, bundle, partition.progress.take(bundle))
        partition.has_changes |= partition.progress.position != chunk.position
        partition.progress.position = chunk.position

    def awaits_snapshot(self, routed_step: float) -> bool:
        """Whether a step has brought the next snapshot due: one routed here, or one elsewhere."""
        if not self._engine.queues.simulation:
            return False
        snapshot = self._newest_snapshot()
        return not snapshot or max(routed_step, self._latest_step()) >= snapshot.renew_at

    def pass_time(self, source_ends: dict[int, int]) -> None:
        """`source_ends` are fresh end offsets of the events topic, which tell if input waits."""
        if self.held:
            self._step_idle([each.backlog.look(source_ends) for each in self.held.values()])
        else:  # A spare worker must not seem to refuse a new model.
            self._use_in_force()

    def take_changes(self, number: int) -> list[Record]:
        """Changelog records for all that has changed in a partition since the last call."""
        partition, stored = self.held[number], self._engine.cases.record
        records: list[Record] = [(each.encode(), stored(each), ()) for each in partition.unsaved]
        snapshot = partition.snapshot if self._engine.queues.simulation else None
        partition.progress.floor = replace(self._engine.floor, snapshot=snapshot).dump()
        partition.progress.has_all_jobs = self._engine.has_all_jobs
        partition.progress.unsent, partition.unsent = partition.unsent, []
        records.append((PROGRESS_KEY, msgpack.encode(partition.progress), ()))
        partition.unsaved, partition.has_changes = {}, False
        return records

    def send_stored_alerts(self, number: int) -> None:
        """Sends the alerts that the partition's last changes held. The next changes drop them."""
        if (partition := self.held.get(number)) and partition.progress.unsent:
            self._outbox.put_by_case(self._topics.alerts, partition.progress.unsent)
            partition.has_changes = True

    def needs_checkpoint(self) -> bool:
        return any(each.unsent_bytes() > self._max_unsent / 2 for each in self.held.values())

    def _send_dead_letters(self, new: NewMessages, step: Step) -> None:
        for rejection in step.rejections:
            index, message = rejection.index, step.messages[rejection.index]
            if isinstance(message, Availability) and new.partitions[index] != 0:
                continue  # Every partition has a copy, and the first one answers for them all.
            key = (
                None
                if isinstance(message, MessageError | Availability)
                else message.case_id.encode()
            )
            letter = key, new.values[index], (new.sources[index], new.offsets[index])
            put_dead_letter(self._outbox, self._topics, *letter, rejection.field, rejection.reason)

    def _keep_alerts(self, alerts: list[Alert]) -> None:
        """The floor's alerts wait with the first partition, which is the one that keeps drift."""
        for alert in alerts:
            is_about_floor = alert.kind in FLOOR_ALERTS
            number = (
                min(self.held) if is_about_floor else self._engine.cases.partition_of(alert.case_id)
            )
            self.held[number].unsent.append((alert.case_id, _encode(alert)))
        for partition in self.held.values() if alerts else ():
            if partition.unsent_bytes() > self._max_unsent:  # They are too many to store.
                waiting = [*partition.progress.unsent, *partition.unsent]
                self._outbox.put_by_case(self._topics.alerts, waiting)
                partition.unsent = []

    def _newest_snapshot(self) -> Snapshot | None:
        return newest_snapshot(each.snapshot for each in self.held.values())

    def _latest_step(self) -> float:
        """The time of the feed's latest step. The clock may wait for a slower source."""
        steps = (step for each in self.held.values() for step in each.backlog.latest_steps())
        return max((step.time for step in steps), default=-inf)

    def _use_in_force(self) -> None:
        if self._in_force:
            self._engine.use(self._in_force.model, self._in_force.rules)

    def _step_idle(self, limits: list[float]) -> None:
        self._step(NewMessages(self._newest_snapshot()), limits)

    def _step(self, new: NewMessages, limits: list[float]) -> Step:
        engine, started = self._engine, perf_counter()
        self._use_in_force()
        engine.queues.take(new.snapshot)
        last_step = engine.floor.clock.last_step
        latest = {step for each in self.held.values() for step in each.backlog.latest_steps()}
        watermark = Watermark(min(limits), list(latest))
        step = engine.step(new.values, datetime.now(UTC), watermark, new.partitions)
        self._metrics.record(step, perf_counter() - started)

        predictions = ((each.case_id, _encode(each)) for each in step.predictions)
        self._outbox.put_by_case(self._topics.predictions, predictions)
        self._keep_alerts(step.alerts)
        for case_id in [case.id for case in step.changed] + step.dropped:
            self.held[engine.cases.partition_of(case_id)].unsaved[case_id] = None
        # Each partition keeps a copy of the floor's record, so each goes on from its own.
        has_moved = step.changes_floor or engine.floor.clock.last_step != last_step
        for partition in self.held.values():
            partition.has_changes |= bool(has_moved or partition.unsaved)
            partition.has_changes |= partition.progress.has_all_jobs != engine.has_all_jobs
        return step
