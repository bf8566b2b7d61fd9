"""The simulated shop as a producer on Kafka, for a deployment that has no plant yet."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from aiokafka.admin import AIOKafkaAdminClient
from msgspec import json

from floorcast.eventlog import Event, FloorcastError, simulate
from floorcast.eventlog.shop.simulation import CASES_A_HALL
from floorcast.stream.kafka.connection import connect, explaining_errors
from floorcast.stream.kafka.outbox import new_producer
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.kafka.tasks import closing_briefly
from floorcast.stream.kafka.topics import prepare_events

PAST_EVENTS = 8000
HEAD_START = 2000  # sent with no pause, so that the board opens on a full floor

logger = logging.getLogger(__name__)


def past_and_future() -> tuple[list[Event], list[Event]]:
    """The second has only orders that the first lacks, so that live accuracy is on unseen ones."""
    events = simulate(cases=CASES_A_HALL, swings=True)
    begun = {event.case_id for event in events[:PAST_EVENTS]}
    return events[:PAST_EVENTS], [event for event in events if event.case_id not in begun]


async def book(
    events: Sequence[Event], settings: KafkaSettings, rate: float, bookmark: Path
) -> None:
    """Goes on from the bookmark. What is sent again after a crash is known by its `event_id`."""
    sent = _read(bookmark)
    with explaining_errors(settings):
        options = await connect(settings)
        admin, producer = AIOKafkaAdminClient(**options), new_producer(options)
        async with closing_briefly(admin.close, producer.stop):
            await asyncio.gather(admin.start(), producer.start())
            topic = (await prepare_events(admin, settings)).name
            logger.info("Booking on %s, after %d of %d events", topic, sent, len(events))
            for number, event in enumerate(events[sent:], sent + 1):
                # One by one, so that no partition runs weeks ahead of the others.
                await producer.send_and_wait(topic, json.encode(event), event.case_id.encode())
                _write(bookmark, number)
                if number >= HEAD_START:
                    await asyncio.sleep(1 / rate)
    logger.info("The shop has finished its last order")
    await asyncio.Event().wait()  # a supervisor would only start it again


def _read(bookmark: Path) -> int:
    text = bookmark.read_bytes().strip() if bookmark.exists() else b"0"
    if not text.isdigit():
        raise FloorcastError(f"{bookmark} holds no number; remove it to start from the beginning")
    return int(text)


def _write(bookmark: Path, sent: int) -> None:
    draft = bookmark.with_name(f"{bookmark.name}.new")
    draft.write_text(f"{sent}\n")
    draft.replace(bookmark)
