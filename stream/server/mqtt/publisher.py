"""Publishes the stored outputs, and moves its cursor only when the broker has acknowledged them."""

import asyncio
from typing import Any

from paho.mqtt.client import Client, topic_matches_sub
from paho.mqtt.reasoncodes import ReasonCode

from floorcast.eventlog import FloorcastError
from floorcast.stream.server.intake import Intake
from floorcast.stream.server.mqtt.connection import RETRY_SECONDS, Connection
from floorcast.stream.server.replies import Feed
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.server.store import FEEDS, StateReader

PAGE = 500


class Publisher:
    """Has its own connection, so that input which has to wait never holds up the output."""

    def __init__(
        self, intake: Intake, reader: StateReader, settings: ServerSettings, client_id: str
    ) -> None:
        self._intake, self._reader = intake, reader
        self._topics = {feed: f"{settings.mqtt_publish}/{feed}" for feed in FEEDS}
        for topic in self._topics.values():
            if topic_matches_sub(settings.mqtt_topic, topic):
                raise FloorcastError(
                    f"mqtt_topic {settings.mqtt_topic} would take the server's own {topic} "
                    "for events: change it or mqtt_publish"
                )
        self._loop = asyncio.get_running_loop()
        self._acknowledgements: asyncio.Queue[ReasonCode] = asyncio.Queue()
        self._connection = Connection(settings, client_id)
        self._connection.client.on_publish = self._acknowledged

    def backlog(self) -> int:
        return sum(self._reader.newest(feed) - self._intake.published(feed) for feed in FEEDS)

    async def run(self) -> None:
        async with self._connection.kept_open():
            while True:
                for feed in FEEDS:
                    await self._publish_page(feed)
                if not self.backlog():
                    await self._intake.next_commit()

    async def _publish_page(self, feed: Feed) -> None:
        page = self._reader.page(feed, self._intake.published(feed), PAGE)
        # paho keeps what is unacknowledged, and sends it again when the connection is back.
        for output in page.items:
            self._connection.client.publish(self._topics[feed], bytes(output), qos=1)
        reasons = [await self._acknowledgements.get() for _ in page.items]
        if refusals := [reason for reason in reasons if reason.is_failure]:
            self._connection.report(f"the broker refused {self._topics[feed]}: {refusals[0]}")
            await asyncio.sleep(RETRY_SECONDS)
        else:
            self._intake.mark_published(feed, page.cursor)

    def _acknowledged(self, _: Client, __: Any, ___: int, reason: ReasonCode, ____: Any) -> None:
        self._loop.call_soon_threadsafe(self._acknowledgements.put_nowait, reason)
