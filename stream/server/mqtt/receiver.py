"""Moves messages from the broker into the inbox, and acknowledges each once it is on disk."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable

from msgspec import Struct

from floorcast.stream.server.mqtt import packets
from floorcast.stream.server.mqtt.connection import RETRY_SECONDS, BrokerLogin, Connection
from floorcast.stream.server.mqtt.inbox import InboxWriter
from floorcast.stream.server.mqtt.losses import MAX_UNACKNOWLEDGED, VERSION_TOPIC, LossCounter
from floorcast.stream.server.mqtt.packets import IncomingPayload, PacketKind, Terms

NEVER_EXPIRES = 0xFFFFFFFF
CHECK_SECONDS = 1
SUBSCRIBE_SECONDS = 10
VERSION_TRIES = 3  # One lost connection may be a restart of the broker, and no refusal.
_SUBSCRIBE_ID, _UNSUBSCRIBE_ID, _VERSION_ID = 1, 2, 3

logger = logging.getLogger(__name__)


class ReceiverSettings(Struct):
    folder: str
    login: BrokerLogin
    topic: str
    earlier_topic: str | None
    """What the session is subscribed to, if there has been one."""
    max_inbox_bytes: int


class ReceiverStatus(Struct):
    subscribed: bool = False
    has_room: bool = True
    waiting: int = 0
    dropped: int = 0
    sessions_lost: int = 0
    loss_noticed_at: float = 0


class Receiver:
    def __init__(
        self, settings: ReceiverSettings, inbox: InboxWriter, tell: Callable[[ReceiverStatus], None]
    ) -> None:
        self._topic, self._session_topic = settings.topic, settings.earlier_topic
        self._inbox, self._max_bytes, self._tell = inbox, settings.max_inbox_bytes, tell
        self._losses = LossCounter(inbox.losses())
        session = {"SessionExpiryInterval": NEVER_EXPIRES, "ReceiveMaximum": MAX_UNACKNOWLEDGED}
        self._connection = Connection(settings.login, session)
        self._writing = asyncio.Lock()
        self._subscribed, self._has_room, self._version_tries = False, True, VERSION_TRIES
        self._unanswered: set[int] = set()
        self._asked_at = 0.0

    async def run(self, applied: asyncio.Queue[int | None]) -> None:
        """Empties the inbox up to each cursor in `applied`, and stops at None."""
        self._tell_status()
        async with asyncio.TaskGroup() as tasks:
            receiving = tasks.create_task(self._connection.keep_open(self._use))
            while cursor := await applied.get():
                while not await self._remove(cursor) and applied.empty():
                    await asyncio.sleep(RETRY_SECONDS)
            async with self._writing:  # What has been written must also be acknowledged.
                receiving.cancel()

    async def _use(self, terms: Terms) -> None:
        self._unanswered.clear()
        self._resume_session(terms)
        self._ask(_SUBSCRIBE_ID, self._topic)
        if self._version_tries:
            self._ask(_VERSION_ID, VERSION_TOPIC)
        try:
            await self._receive()
        except OSError:
            # Some brokers close the connection of a client that asks for a forbidden topic.
            if _VERSION_ID in self._unanswered and not self._losses.visible:
                self._version_tries -= 1
                if not self._version_tries:
                    logger.warning("%s cannot be read, so drops go unnoticed", VERSION_TOPIC)
            raise
        finally:
            self._subscribed = False
            self._tell_status()

    def _resume_session(self, terms: Terms) -> None:
        if not terms.has_session:
            self._losses.start_session(had_one=self._session_topic is not None)
            self._session_topic = None
        elif self._session_topic and self._session_topic != self._topic:
            # The session outlives a change of the setting, and would go on with the old topic.
            self._connection.send(packets.unsubscribe(_UNSUBSCRIBE_ID, self._session_topic))
        if terms.session_seconds not in (None, NEVER_EXPIRES):
            logger.warning(
                "the broker forgets the session, with its events, after %d s without a connection",
                terms.session_seconds,
            )

    async def _receive(self) -> None:
        """Returns when it needs a new connection."""
        while True:
            arrived = await self._connection.receive(CHECK_SECONDS)
            for packet in arrived:
                if packet.kind == PacketKind.SUBACK:
                    self._answered(*packets.read_answer(packet))
            deliveries = [packets.read_delivery(p) for p in arrived if p.kind == PacketKind.PUBLISH]
            events = self._losses.count(deliveries)
            if deliveries or self._losses.unsaved:
                await self._store(events, acknowledge=deliveries)
            if self._losses.take_suspicion():
                return
            waited = time.monotonic() - self._asked_at
            if self._unanswered:
                # mosquitto also leaves out an answer that does not fit into the socket.
                if not arrived and waited > SUBSCRIBE_SECONDS:
                    return
            elif self._losses.needs_version and waited > CHECK_SECONDS:
                self._ask(_VERSION_ID, VERSION_TOPIC)

    def _ask(self, packet_id: int, topic: str) -> None:
        self._unanswered.add(packet_id)
        self._asked_at = time.monotonic()
        # A retained event must not come again with each reconnection, but the version must.
        again = topic == VERSION_TOPIC
        self._connection.send(packets.subscribe(packet_id, topic, retained_again=again))

    def _answered(self, packet_id: int, code: int) -> None:
        self._unanswered.discard(packet_id)
        if packet_id == _VERSION_ID:
            self._version_tries = VERSION_TRIES
        if packet_id != _SUBSCRIBE_ID:
            return
        self._subscribed = code < packets.FIRST_FAILURE
        if self._subscribed:
            self._session_topic = self._topic
        else:
            reason = packets.reason_name(code)
            self._connection.report(f"the broker refused {self._topic}: {reason}")
        if code == 0:
            self._connection.report("the broker grants only QoS 0, so it keeps no events")
        self._tell_status()

    async def _store(
        self, events: list[IncomingPayload], acknowledge: list[IncomingPayload]
    ) -> None:
        acknowledgements = b"".join(packets.acknowledge(d.id) for d in acknowledge if d.id)
        while True:
            async with self._writing:
                if not (obstacle := await self._add(events)):
                    self._connection.send(acknowledgements)
            self._has_room = not obstacle
            self._tell_status()
            if not obstacle:
                return
            self._connection.report(f"{obstacle}, so events wait at the broker")
            await asyncio.sleep(RETRY_SECONDS)

    async def _add(self, events: list[IncomingPayload]) -> str | None:
        """Stores the events in the inbox, or returns why it cannot."""
        if self._inbox.waiting and self._inbox.used_bytes >= self._max_bytes:
            return "the inbox is full"
        try:
            await asyncio.to_thread(self._inbox.add, events, self._losses.record)
        except sqlite3.OperationalError as error:
            return f"cannot write the inbox ({error})"
        self._losses.unsaved = False
        return None

    async def _remove(self, up_to: int) -> bool:
        async with self._writing:
            try:
                await asyncio.to_thread(self._inbox.remove, up_to)
            except sqlite3.OperationalError:
                return False
        self._tell_status()
        return True

    def _tell_status(self) -> None:
        losses = self._losses
        self._tell(
            ReceiverStatus(
                self._subscribed,
                self._has_room,
                self._inbox.waiting,
                losses.dropped,
                losses.sessions_lost,
                losses.record.noticed_at,
            )
        )
