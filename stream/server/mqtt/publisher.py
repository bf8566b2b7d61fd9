"""Publishes the stored outputs, and moves its cursor only when the broker has acknowledged them."""

import asyncio

from paho.mqtt.client import topic_matches_sub
from prometheus_client import CollectorRegistry, Counter

from floorcast.eventlog import FloorcastError
from floorcast.stream.metrics.families import live_gauge
from floorcast.stream.server.intake import Intake
from floorcast.stream.server.mqtt import packets
from floorcast.stream.server.mqtt.connection import (
    ANSWER_SECONDS,
    RETRY_SECONDS,
    BrokerLogin,
    Connection,
)
from floorcast.stream.server.mqtt.packets import PacketKind, Terms
from floorcast.stream.server.replies import Feed
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.server.store import FEEDS, StateReader

PAGE = 500


class Publisher:
    """Has its own connection, so that input which has to wait never holds up the output."""

    def __init__(
        self,
        intake: Intake,
        reader: StateReader,
        settings: ServerSettings,
        client_id: str,
        registry: CollectorRegistry,
    ) -> None:
        self._intake, self._reader = intake, reader
        self._topics = {feed: f"{settings.mqtt_publish}/{feed}" for feed in FEEDS}
        for topic in self._topics.values():
            if topic_matches_sub(settings.mqtt_topic, topic):
                raise FloorcastError(
                    f"mqtt_topic {settings.mqtt_topic} would take the server's own {topic} "
                    "for events: change it or mqtt_publish"
                )
        self._connection = Connection(BrokerLogin.of(settings, client_id))
        self._flowing = False
        live_gauge(registry, "mqtt_publishing", "1 while the broker takes the outputs.", self.ready)
        live_gauge(registry, "mqtt_backlog", "Outputs yet to be published.", self.backlog)
        self._oversized = Counter(
            "floorcast_mqtt_oversized",
            "Outputs that were left out, as too large for the broker.",
            registry=registry,
        )

    def ready(self) -> bool:
        return self._flowing

    def backlog(self) -> int:
        return sum(self._reader.newest(feed) - self._intake.published(feed) for feed in FEEDS)

    async def run(self) -> None:
        await self._connection.keep_open(self._publish)

    async def _publish(self, terms: Terms) -> None:
        if not terms.max_qos:
            self._connection.report("the broker takes only QoS 0, so it may lose outputs")
        try:
            while True:
                self._flowing = all([await self._publish_page(feed, terms) for feed in FEEDS])
                if not self._flowing:
                    await asyncio.sleep(RETRY_SECONDS)
                elif not self.backlog():
                    await self._intake.next_commit()
                await self._connection.receive(0)  # This notices a break while there is no work.
        finally:
            self._flowing = False

    async def _publish_page(self, feed: Feed, terms: Terms) -> bool:
        """False if the broker refused an output, which is then the next to be sent."""
        topic, page = (
            self._topics[feed],
            self._reader.page(feed, self._intake.published(feed), PAGE),
        )
        first = page.cursor - len(page.items) + 1
        codes = await self._exchange(topic, list(map(bytes, page.items)), terms)
        for cursor, code in enumerate(codes, first):
            if code == packets.TOO_LARGE:
                # It will never fit, and would hold back every later output.
                self._oversized.inc()
                self._connection.report(
                    f"an output is too large for the broker, and is left out of {topic}: "
                    f"read it at /{feed}?after={cursor - 1}, and raise the broker's packet size"
                )
            elif code >= packets.FIRST_FAILURE:
                self._connection.report(f"the broker refused {topic}: {packets.reason_name(code)}")
                return False
            self._intake.mark_published(feed, cursor)
        return True

    async def _exchange(self, topic: str, outputs: list[bytes], terms: Terms) -> list[int]:
        """Sends them within the broker's limits, and returns its reason code for each."""
        codes, unanswered = [0] * len(outputs), set[int]()

        async def wait_for_all_but(allowed: int) -> None:
            async with asyncio.timeout(ANSWER_SECONDS):
                while len(unanswered) > allowed:
                    for packet in await self._connection.receive(ANSWER_SECONDS):
                        packet_id, code = packets.read_answer(packet)
                        if packet.kind == PacketKind.PUBACK and packet_id in unanswered:
                            unanswered.remove(packet_id)
                            codes[packet_id - 1] = code

        for packet_id, output in enumerate(outputs, 1):
            packet = packets.publish(packet_id if terms.max_qos else 0, topic, output)
            if len(packet) > terms.max_packet_bytes:
                codes[packet_id - 1] = packets.TOO_LARGE
                continue
            if terms.max_qos:
                await wait_for_all_but(terms.max_unacknowledged - 1)
                unanswered.add(packet_id)
            self._connection.send(packet)
        await wait_for_all_but(0)
        if outputs and not terms.max_qos:
            await self._connection.flush()
        return codes
