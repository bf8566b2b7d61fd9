"""A worker's life: connecting, working until a signal or a failure, and leaving."""

import asyncio
import gc
import logging
from contextlib import AsyncExitStack

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from floorcast.eventlog import FloorcastError, LogFormat
from floorcast.models import Model
from floorcast.stream.engine.step import Engine
from floorcast.stream.kafka.connection import connect, explaining_errors, is_passing
from floorcast.stream.kafka.log_format import announce_format
from floorcast.stream.kafka.outbox import Outbox, new_producer
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.kafka.tasks import closing_briefly, until_first_ends
from floorcast.stream.kafka.topics import Topic, prepare_topics
from floorcast.stream.kafka.watchdog import Watchdog
from floorcast.stream.kafka.webhook_feed import posting_alerts
from floorcast.stream.kafka.worker import Worker
from floorcast.stream.reloading.following import InForce
from floorcast.stream.settings import EngineSettings
from floorcast.stream.web.probes import probe_app
from floorcast.stream.web.serving import serving, stop_on_signal

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 15
_CHECKPOINTS_BETWEEN_TRIMS = 30
_ANY_FREE_PORT = 0


async def run_worker(
    in_force: InForce,
    settings: KafkaSettings,
    engine_settings: EngineSettings,
    log_format: LogFormat,
) -> None:
    """Works until SIGTERM or SIGINT, and then stores what it has."""
    # Faust logs a crash with its traceback. Here it is raised, and may be the user's to mend.
    for name in ("faust", "mode"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    model = in_force.model
    _check_partitions(model, settings.partitions)  # This comes before any topic is created.
    watchdog = Watchdog(settings.stall_seconds)
    with explaining_errors(settings), watchdog.watching(settings.broker):
        async with AsyncExitStack() as stack:
            options = await connect(settings)
            admin, producer = AIOKafkaAdminClient(**options), new_producer(options)
            await stack.enter_async_context(closing_briefly(admin.close, producer.stop))
            await asyncio.gather(admin.start(), producer.start())
            topics = await prepare_topics(admin, settings)
            _check_partitions(model, topics.cases.partitions)
            await announce_format(log_format.over(model.log_format), admin, producer, settings)

            outbox = Outbox(producer)
            rules, partitions = in_force.rules, topics.cases.partitions
            engine = Engine(
                model, engine_settings, log_format, rules, partitions, makes_snapshots=False
            )
            worker = Worker(engine, outbox, topics, options, settings, watchdog, in_force)
            extra_jobs = []
            if settings.webhook_url:
                posting = posting_alerts(topics.alerts, options, settings, worker.registry)
                extra_jobs.append(await stack.enter_async_context(posting))
            await stack.enter_async_context(
                closing_briefly(worker.app.stop, worker.table.release_all)
            )
            probes = probe_app(worker.registry, watchdog.healthy, worker.is_ready)
            url = await stack.enter_async_context(serving(probes, settings, _ANY_FREE_PORT))
            logger.info("Reading %s. Health and metrics are at %s", topics.events.name, url)
            gc.freeze()  # Otherwise events wait while each collection walks PyTorch's objects.

            trim_seconds = settings.checkpoint_seconds * _CHECKPOINTS_BETWEEN_TRIMS
            await until_first_ends(
                _drain_on_signal(worker),
                _run_faust(worker),
                worker.app.consumer.deliver_forever(topics.by_case.name, watchdog.feed),
                outbox.send_forever(),
                worker.checkpoint_forever(),
                worker.snapshots.make_forever(),
                _trim_forever(admin, topics.by_case, worker, trim_seconds),
                *extra_jobs,
            )


def _check_partitions(model: Model, partitions: int) -> None:
    if model.card.config.chart_size and partitions > 1:
        raise FloorcastError(
            f"this model charts the whole floor, which {partitions} partitions would divide. Set "
            "partitions to 1 (under a new topic_prefix if the topics exist), or use serve"
        )


async def _run_faust(worker: Worker) -> None:
    await worker.app.start()
    await worker.app.wait_until_stopped()
    raise worker.app.crash_reason or RuntimeError("Faust stopped by itself")


async def _drain_on_signal(worker: Worker) -> None:
    await stop_on_signal().wait()
    try:
        async with asyncio.timeout(DRAIN_SECONDS):
            await worker.drain()
    except TimeoutError:
        raise FloorcastError(
            f"Kafka took no last checkpoint in {DRAIN_SECONDS} s. Nothing is lost: "
            "the next worker goes on from the one before"
        ) from None
    logger.info("Stopped")


async def _trim_forever(
    admin: AIOKafkaAdminClient, by_case: Topic, worker: Worker, seconds: float
) -> None:
    trimmed: dict[int, int] = {}
    while True:
        await asyncio.sleep(seconds)
        if due := dict(worker.applied.items() - trimmed.items()):
            try:
                await admin.delete_records(
                    {TopicPartition(by_case.name, n): RecordsToDelete(at) for n, at in due.items()}
                )
            except errors.KafkaError as error:
                if not is_passing(error):
                    logger.warning("%s grows, since it cannot be trimmed: %s", by_case.name, error)
            else:
                trimmed |= due
