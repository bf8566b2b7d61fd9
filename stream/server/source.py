"""Runs a source's follower beside the server, in a thread that a stop need not wait for."""

import asyncio
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry

from floorcast.eventlog import FloorcastError, LogFormat
from floorcast.stream.metrics.families import live_gauge
from floorcast.stream.outputs import Rejection
from floorcast.stream.publish import Batch
from floorcast.stream.server.intake import EngineFault, Intake, Unavailable
from floorcast.stream.sources.follower import SourceFollower
from floorcast.stream.sources.settings import SourceSettings

STOP_SECONDS = 3
"""A poll that takes longer is left behind, as if it had been killed."""


@asynccontextmanager
async def following_source(
    intake: Intake,
    folder: Path,
    notes: dict[str, Any],
    settings: SourceSettings,
    registry: CollectorRegistry,
) -> AsyncIterator[SourceFollower]:
    """`notes` are the store's. They count the batches, which shows if the store was set back."""
    loop = asyncio.get_running_loop()

    async def submit(batch: Batch, number: int) -> Sequence[Rejection]:
        notes["source batches"] = number
        return (await intake.submit([raw for _, raw in batch])).rejected

    def deliver(batch: Batch, number: int) -> Sequence[Rejection]:
        try:
            return asyncio.run_coroutine_threadsafe(submit(batch, number), loop).result()
        except (Unavailable, EngineFault, CancelledError) as error:
            raise FloorcastError(str(error) or "the server is stopping") from None

    async def model_format() -> LogFormat:
        while not intake.engine:
            await intake.next_commit()
        return intake.engine.log_format.to_keep()

    def follow() -> None:
        with closing(follower), suppress(CancelledError):
            follower.run(learned.result())

    follower = SourceFollower(settings, folder, deliver, notes.get("source batches", 0))
    live_gauge(
        registry,
        "source_up",
        "1 if the last poll read and sent everything.",
        lambda: not follower.faults,
    )
    live_gauge(
        registry,
        "source_read_timestamp_seconds",
        "When a poll last had all its messages applied, or 0.",
        lambda: follower.read_at,
    )
    live_gauge(
        registry,
        "source_backlog",
        "Messages that are read and yet to be applied.",
        lambda: follower.backlog,
    )
    learned = asyncio.run_coroutine_threadsafe(model_format(), loop)
    thread = threading.Thread(target=follow, name="source", daemon=True)
    thread.start()
    try:
        yield follower
    finally:
        follower.stopping.set()
        learned.cancel()
        await asyncio.to_thread(thread.join, STOP_SECONDS)
