"""Feeds the engine whatever has arrived, and answers each sender once the result is on disk."""

import asyncio
import logging
import sqlite3
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Histogram

from floorcast.rules.rule import RuleStatus
from floorcast.stream import Case, Engine, Step
from floorcast.stream.engine.clock import Watermark
from floorcast.stream.metrics import Metrics
from floorcast.stream.outputs import Rejection
from floorcast.stream.reloading.following import InForce
from floorcast.stream.server.replies import DeadLetter, Feed, Receipt
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.server.store import FEEDS, StateReader, StateWriter
from floorcast.stream.server.turns import LargeRequest, Submission, Turns, find_cases

TICK_SECONDS = 1
STALL_SECONDS = 120
RETAINED_DEAD_LETTERS = 10_000
_STOPPING = "the server is stopping"

logger = logging.getLogger(__name__)


class Unavailable(Exception):
    """Nothing of the submission was applied, and it may be sent again later."""


class EngineFault(Exception):
    """The engine raised an error. Nothing of the submission was applied."""


class Intake:
    def __init__(
        self,
        new_engine: Callable[[], Engine],
        writer: StateWriter,
        reader: StateReader,
        settings: ServerSettings,
        registry: CollectorRegistry,
        in_force: InForce | None = None,
    ) -> None:
        self._in_force = in_force
        self._new_engine, self._writer, self._reader = new_engine, writer, reader
        self._publishing = bool(settings.mqtt_url and settings.mqtt_publish)
        self._retained = dict.fromkeys(FEEDS, settings.retained_outputs)
        self._retained["dead-letters"] = RETAINED_DEAD_LETTERS
        self.engine: Engine | None = None
        """None while its cases are being read."""
        self._decoder = new_engine().decoder  # Senders need it while there is no engine.
        left_over = reader.pending_slices()
        self._turns = Turns(LargeRequest(left_over) if left_over else None)
        self._arrived, self._committed = asyncio.Event(), asyncio.Event()
        self._closing = self._is_winding_down = self._write_failed = False
        self._progress_at = time.monotonic()
        self._metrics = Metrics(registry)
        self._commit_seconds = Histogram(
            "floorcast_commit_seconds", "Time for a batch to reach the disk.", registry=registry
        )
        self._failed_writes = Counter(
            "floorcast_failed_writes", "Batches that the disk refused.", registry=registry
        )

    def healthy(self) -> bool:
        return self.engine is None or time.monotonic() - self._progress_at < STALL_SECONDS

    def ready(self) -> bool:
        is_loading = self.engine is None or self._is_resuming()
        return not (is_loading or self._write_failed or self._backlogged())

    async def resumed(self) -> bool:
        """Waits while a stop has left a request half applied. False if that must stay so."""
        while self._is_resuming() and not (self._write_failed or self._is_winding_down):
            await self.next_commit()
        return not self._is_resuming()

    def rule_states(self, case: Case) -> dict[str, RuleStatus]:
        return self.engine.rule_states(case) if self.engine and self.engine.rules else {}

    async def submit(
        self, messages: Sequence[bytes], dead_letters: Sequence[DeadLetter] = ()
    ) -> Receipt:
        """Applies and stores all of the valid messages, or raises and applies none."""
        if messages and self._backlogged():
            raise Unavailable("too many outputs are waiting for the MQTT broker")
        if self._closing:
            raise Unavailable(_STOPPING)
        submission = Submission(messages, dead_letters, asyncio.get_running_loop().create_future())
        await self._turns.join(submission, self._decoder)
        self._arrived.set()
        return await submission.receipt

    async def next_commit(self) -> None:
        """Returns after the next batch or tick, so within about a second."""
        await self._committed.wait()

    def published(self, feed: Feed) -> int:
        return int(self._writer.notes.get(f"published {feed}", 0))

    def mark_published(self, feed: Feed, cursor: int) -> None:
        self._writer.notes[f"published {feed}"] = cursor

    def wind_down(self) -> None:
        """Leaves the rest of a large request to the next start, and lets no one wait for it."""
        self._is_winding_down = True
        self._arrived.set()

    def close(self) -> None:
        """`run` returns once those waiting have been answered."""
        self._closing = True
        self.wind_down()

    async def run(self) -> None:
        """Takes turns between a batch of the senders who wait and a slice of a large request."""
        turns, batch, last = self._turns, list[Submission](), False
        try:
            await self._recover()
            if turns.large:
                logger.info("applying the rest of a large request from before the restart")
                turns.large.cases = await find_cases(turns.large.unapplied(), self._decoder)
            while not last:
                await self._wait_for_work()
                batch, last = turns.next_batch(), self._closing
                if batch or not self._has_slices():
                    await self._apply_batch(batch)
                if self._has_slices():
                    await asyncio.sleep(0)  # The batch's answers leave first.
                    await self._apply_slice()
                elif self._is_winding_down:
                    self._answer_the_rest()
                self._committed.set()
                self._committed.clear()
        finally:
            self._closing = True
            turns.refuse_waiting(Unavailable(_STOPPING))
            # These were cut short, so whether they were stored is not known.
            for submission in filter(None, [*batch, turns.large.sender if turns.large else None]):
                submission.receipt.cancel()

    def _is_resuming(self) -> bool:
        return bool(self._turns.large and not self._turns.large.sender)

    def _has_slices(self) -> bool:
        return bool(self._turns.large) and not self._is_winding_down

    async def _wait_for_work(self) -> None:
        if not self._turns.is_anyone_ready() and (self._write_failed or not self._has_slices()):
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    await self._arrived.wait()
        self._arrived.clear()

    async def _apply_batch(self, batch: list[Submission]) -> None:
        """Applies its small submissions. One that is large is only stored, for `_apply_slice`."""
        small = [submission for submission in batch if not submission.is_large]
        large = self._turns.large if len(small) < len(batch) else None

        def stage_beside() -> None:
            for submission in batch:
                self._writer.stage_outputs("dead-letters", submission.dead_letters)
            if large:
                self._writer.stage_pending_slices(large.slices)

        # Those who overtake a large request must not move the clock past its remaining steps.
        assert self.engine is not None
        watermark = Watermark(self.engine.floor.clock.last_step) if self._turns.large else None
        try:
            messages = [message for submission in small for message in submission.messages]
            rejections = await self._store(messages, stage_beside, watermark)
        except (Unavailable, EngineFault) as refusal:
            for submission in batch:
                submission.refuse(refusal)
            if large:
                self._turns.large = None
        else:
            _answer(small, rejections)
            if small:
                self._metrics.answered_after(time.monotonic() - small[0].arrived)

    async def _apply_slice(self) -> None:
        """The request can no longer be refused, so a slice that the disk refuses is tried again."""
        large = self._turns.large
        assert large
        messages, stage_beside = large.slices[0], self._writer.stage_slice_applied
        try:
            try:
                rejections = await self._store(messages, stage_beside)
            except EngineFault as fault:
                rejections = [Rejection(index, None, str(fault)) for index in range(len(messages))]
                await self._store([], stage_beside)
        except Unavailable as refusal:
            self._turns.refuse_waiting(refusal)
            return
        large.finish_slice(rejections)
        if large.slices:
            return
        self._turns.large = None
        if large.sender:
            large.sender.answer(large.rejected)
            self._metrics.answered_after(time.monotonic() - large.sender.arrived)
        elif large.rejected:
            count, reason = len(large.rejected), large.rejected[0].reason
            logger.warning("%d of its messages were rejected; the first: %r", count, reason)

    def _answer_the_rest(self) -> None:
        if large := self._turns.large:
            self._turns.refuse_waiting(Unavailable(_STOPPING))
            if large.sender:
                large.sender.answer(large.rejected, pending=len(large.unapplied()))
                large.sender = None

    async def _recover(self) -> None:
        # No one else holds the engine until it is whole, so the thread may have it.
        self.engine, engine = None, self._new_engine()
        self._take_up_changes(engine)
        records = (record for _, record in self._reader.records())
        await asyncio.to_thread(engine.restore, records, self._reader.floor())
        self.engine = self._metrics.engine = engine
        self._progress_at = time.monotonic()

    def _take_up_changes(self, engine: Engine) -> None:
        if self._in_force:
            engine.use(self._in_force.model, self._in_force.rules)

    async def _store(
        self,
        messages: Sequence[bytes],
        stage_beside: Callable[[], None],
        watermark: Watermark | None = None,
    ) -> list[Rejection]:
        """The one place that says what is durable when.

        1. The engine steps. Its cases, the floor's record and the outputs go into one transaction,
           with whatever `stage_beside` adds.
        2. The commit syncs it to disk. Only then do readers see it, and senders get an answer.
        3. If either fails, the engine is put back to what the store holds.
        """
        assert self.engine is not None
        self._take_up_changes(self.engine)  # A failed write does not undo this.
        engine, floor, step = self.engine, self.engine.floor.dump(), Step()
        try:
            started = time.perf_counter()
            step = engine.step(messages, datetime.now(UTC), watermark)
            seconds, self._progress_at = time.perf_counter() - started, time.monotonic()
            self._stage(engine, step)
            stage_beside()
            with self._commit_seconds.time() if messages else nullcontext():
                await self._commit()
        except sqlite3.OperationalError as error:
            self._writer.rollback()
            self._undo(engine, step, floor)
            raise self._after_failed_write(error) from None
        except Exception as error:
            if not messages or isinstance(error, sqlite3.Error):
                raise
            logger.exception("the engine failed on a batch, and is read again from the store")
            self._writer.rollback()
            await self._recover()
            raise EngineFault("the server failed on these messages; its log says why") from error
        self._metrics.record(step, seconds)
        return step.rejections

    def _stage(self, engine: Engine, step: Step) -> None:
        records = ((case.id, engine.cases.record(case.id)) for case in step.changed)
        self._writer.stage_cases(records, step.dropped)
        # The clock's running on follows from the stored record, so an idle tick writes nothing.
        if step.touched or step.changes_floor:
            self._writer.stage_floor(engine.floor.dump())
        self._writer.stage_outputs("predictions", step.predictions)
        self._writer.stage_outputs("alerts", step.alerts)

    def _undo(self, engine: Engine, step: Step, floor: bytes) -> None:
        """Puts the engine back to before the step. `floor` is the floor's record from then."""
        touched = list(dict.fromkeys(step.touched))
        engine.forget(touched)
        engine.restore(filter(None, map(self._reader.record, touched)), floor)

    async def _commit(self) -> None:
        for feed, keep in self._retained.items():
            self._writer.stage_trim(feed, keep, self.published(feed) if self._publishing else None)
        if self._write_failed:
            self._writer.stage_probe()
        await asyncio.to_thread(self._writer.commit, dict(self._writer.notes))
        if self._write_failed:
            logger.warning("the state can be written again")
            self._write_failed = False

    def _after_failed_write(self, error: sqlite3.OperationalError) -> Unavailable:
        self._failed_writes.inc()
        if not self._write_failed:
            logger.error("cannot write the state (%s): input is refused until there is room", error)
        self._write_failed = True
        return Unavailable(f"cannot write the state: {error}")

    def _backlogged(self) -> bool:
        return self._publishing and any(
            self._reader.newest(feed) - self.published(feed) >= keep
            for feed, keep in self._retained.items()
        )


def _answer(batch: list[Submission], rejections: list[Rejection]) -> None:
    places, start = [rejection.index for rejection in rejections], 0
    for submission in batch:
        end = start + len(submission.messages)
        own = rejections[bisect_left(places, start) : bisect_left(places, end)]
        submission.answer([Rejection(r.index - start, r.field, r.reason) for r in own])
        start = end
