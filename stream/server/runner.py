"""The embedded runner: wires the parts together, and stops them in an order that loses nothing."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector

from floorcast.stream import Engine
from floorcast.stream.board.api import board_on
from floorcast.stream.board.settings import DEFAULTS, BoardSettings
from floorcast.stream.dates.keeper import DatesKeeper
from floorcast.stream.metrics.families import live_gauge
from floorcast.stream.notify.digest import WallClock
from floorcast.stream.notify.notifier import has_channels, open_notifier
from floorcast.stream.notify.webhook import Webhook
from floorcast.stream.reloading.following import InForce
from floorcast.stream.server.api import case_routes
from floorcast.stream.server.feeds import Feeds
from floorcast.stream.server.intake import Intake
from floorcast.stream.server.mqtt.publisher import Publisher
from floorcast.stream.server.mqtt.subscriber import Subscriber
from floorcast.stream.server.notify_store import FolderNotifyStore
from floorcast.stream.server.records import StoredCases
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.server.source import following_source
from floorcast.stream.server.store import StateReader, StateWriter
from floorcast.stream.server.webhook_feed import WebhookFeed, forget_webhook
from floorcast.stream.sources.follower import SourceFollower
from floorcast.stream.web.openapi import Schemas
from floorcast.stream.web.probes import probe_app
from floorcast.stream.web.serving import DEFAULT_PORT, serving, stop_on_signal

PUBLISH_DRAIN_SECONDS = 5
LARGE_REQUEST_DRAIN_SECONDS = 5
"""This ends before the web server's own wait does, so that the sender gets an answer."""

logger = logging.getLogger(__name__)


def run_server(
    new_engine: Callable[[], Engine],
    folder: Path,
    settings: ServerSettings,
    board: BoardSettings,
    in_force: InForce,
) -> None:
    """Serves until SIGTERM or Ctrl+C."""

    async def main() -> None:
        stop = stop_on_signal()
        async with running_server(new_engine, folder, settings, board, in_force) as url:
            logger.info("listening on %s with the board; the API is described at %s/docs", url, url)
            await stop.wait()
            logger.info("stopping")

    asyncio.run(main())


@asynccontextmanager
async def running_server(
    new_engine: Callable[[], Engine],
    folder: Path,
    settings: ServerSettings,
    board: BoardSettings = DEFAULTS,
    in_force: InForce | None = None,
    wall_clock: WallClock = time.time,
    on_source: Callable[[SourceFollower], object] = lambda follower: None,
) -> AsyncIterator[str]:
    """Yields the server's URL. Leaving stops the input, then the output, then the store.

    `wall_clock` says when the morning digest is due.
    """
    try:
        with closing(StateWriter(folder)) as writer, closing(StateReader(folder)) as reader:
            async with asyncio.TaskGroup() as tasks, AsyncExitStack() as parts:
                registry, stopping = CollectorRegistry(), asyncio.Event()
                ProcessCollector(registry=registry)
                intake = Intake(new_engine, writer, reader, settings, registry, in_force)
                tasks.create_task(intake.run())
                parts.callback(intake.close)
                if settings.webhook_url:
                    webhook = await parts.enter_async_context(Webhook(settings, registry))
                    alerts = WebhookFeed(webhook, intake, reader, writer.notes)
                    parts.callback(tasks.create_task(alerts.run()).cancel)
                    parts.push_async_callback(_drain, alerts)
                else:
                    forget_webhook(reader, writer.notes)
                readiness, follower = [intake.ready], None
                if settings.source:
                    source = following_source(intake, folder, writer.notes, settings, registry)
                    on_source(follower := await parts.enter_async_context(source))
                    readiness.append(follower.has_polled)
                loading = tuple(readiness)
                if settings.mqtt_url:
                    mqtt = _running_mqtt(intake, folder, writer, reader, settings, registry)
                    readiness.append(await parts.enter_async_context(mqtt))

                app = probe_app(registry, intake.healthy, lambda: all(r() for r in readiness))
                schemas, feeds = Schemas(), Feeds(intake, reader, stopping)
                app.include_router(case_routes(intake, reader, schemas))
                app.include_router(feeds.routes(schemas))
                cases = StoredCases(intake, reader, lambda: bool(follower and follower.faults))
                ranked = parts.enter_context(board_on(app, schemas, cases, board))
                dates = DatesKeeper(settings, ranked, board.timezone, registry)
                parts.callback(tasks.create_task(dates.run(*loading)).cancel)
                schemas.add_docs(app)
                live_gauge(registry, "followers", "Open event streams.", lambda: feeds.followers)
                url = await parts.enter_async_context(serving(app, settings, DEFAULT_PORT))
                if has_channels(settings):
                    opening = open_notifier(settings, board, cases, url, registry, wall_clock)
                    notifier = await parts.enter_async_context(opening)
                    store = FolderNotifyStore(intake, reader, writer.notes)
                    notifying = tasks.create_task(notifier.run(store))
                    parts.push_async_callback(asyncio.wait, [notifying])
                    parts.callback(notifying.cancel)
                parts.callback(stopping.set)
                later = asyncio.get_running_loop().call_later
                parts.callback(later, LARGE_REQUEST_DRAIN_SECONDS, intake.wind_down)
                yield url
    except ExceptionGroup as group:
        # A part that fails stops the rest, and its error is the one to show.
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


@asynccontextmanager
async def _running_mqtt(
    intake: Intake,
    folder: Path,
    writer: StateWriter,
    reader: StateReader,
    settings: ServerSettings,
    registry: CollectorRegistry,
) -> AsyncIterator[Callable[[], bool]]:
    client_id = settings.mqtt_client_id or f"floorcast-{writer.notes['identity']}"
    subscriber = Subscriber(intake, folder, settings, client_id, writer.notes, registry)
    readiness = [subscriber.ready]
    async with asyncio.TaskGroup() as tasks, AsyncExitStack() as parts:
        if settings.mqtt_publish:
            publisher = Publisher(intake, reader, settings, f"{client_id}-out", registry)
            readiness.append(publisher.ready)
            parts.callback(tasks.create_task(publisher.run()).cancel)
            parts.push_async_callback(_drain, publisher)
        parts.push_async_callback(asyncio.wait, [tasks.create_task(subscriber.run())])
        parts.callback(subscriber.close)
        yield lambda: all(ready() for ready in readiness)


async def _drain(publisher: Publisher | WebhookFeed) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(PUBLISH_DRAIN_SECONDS):
            while publisher.backlog():
                await asyncio.sleep(0.05)
