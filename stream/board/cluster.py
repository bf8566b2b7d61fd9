"""The board as a process of its own, for a cluster."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer
from prometheus_client import CollectorRegistry, ProcessCollector

from floorcast.stream.board.api import board_on
from floorcast.stream.board.changelog import Changelog
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.dates.keeper import DatesKeeper
from floorcast.stream.engine.step import Engine
from floorcast.stream.kafka.connection import connect, explaining_errors
from floorcast.stream.kafka.notify_store import notify_when_chosen
from floorcast.stream.kafka.outbox import new_producer
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.kafka.tasks import closing_briefly, until_first_ends
from floorcast.stream.notify.digest import WallClock
from floorcast.stream.notify.notifier import has_channels, open_notifier
from floorcast.stream.reloading.following import InForce
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.web.openapi import Schemas
from floorcast.stream.web.probes import probe_app
from floorcast.stream.web.serving import DEFAULT_PORT, serving, stop_on_signal

logger = logging.getLogger(__name__)


async def run_board(
    settings: KafkaSettings,
    outputs: ServerSettings,
    view: BoardSettings,
    engine: Engine | None = None,
    in_force: InForce | None = None,
    wall_clock: WallClock = time.time,
) -> None:
    """Serves until SIGTERM or Ctrl+C. The engine holds no case: it lends its model and rules."""
    stop = stop_on_signal()
    with explaining_errors(settings):
        async with AsyncExitStack() as stack:
            options = await connect(settings)
            consumer = AIOKafkaConsumer(
                **options,
                isolation_level="read_committed",
                auto_offset_reset="earliest",
                enable_auto_commit=False,
            )
            producer = new_producer(options)
            await stack.enter_async_context(closing_briefly(consumer.stop, producer.stop))
            await asyncio.gather(consumer.start(), producer.start())
            changelog = Changelog(consumer, producer, settings.topic_prefix, engine)

            registry, schemas = CollectorRegistry(), Schemas()
            ProcessCollector(registry=registry)
            app = probe_app(registry, lambda: True, changelog.is_ready)
            ranked = stack.enter_context(board_on(app, schemas, changelog, view))
            dates = DatesKeeper(outputs, ranked, view.timezone, registry)
            schemas.add_docs(app)
            url = await stack.enter_async_context(serving(app, settings, DEFAULT_PORT))
            logger.info("The board is at %s", url)
            extra_jobs = []
            if has_channels(outputs):
                opening = open_notifier(outputs, view, changelog, url, registry, wall_clock)
                notifier = await stack.enter_async_context(opening)
                notifying = asyncio.create_task(
                    notify_when_chosen(notifier, producer, options, settings)
                )
                stack.push_async_callback(asyncio.wait, [notifying])
                extra_jobs.append(notifying)
            await until_first_ends(
                _until(stop),
                changelog.read_forever(),
                changelog.look_forever(options, in_force),
                dates.run(changelog.is_ready),
                *extra_jobs,
            )


async def _until(stop: asyncio.Event) -> None:
    await stop.wait()
