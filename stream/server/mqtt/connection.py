"""An MQTT 5 connection that comes back by itself."""

import asyncio
import logging
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from msgspec import Struct

from floorcast.stream.server.mqtt import packets
from floorcast.stream.server.mqtt.packets import Packet, PacketKind, Terms

if TYPE_CHECKING:  # The receiver's process starts sooner without pydantic.
    from floorcast.stream.server.settings import ServerSettings

RETRY_SECONDS = 1
MAX_RECONNECT_SECONDS = 8
KEEPALIVE_SECONDS = 60
ANSWER_SECONDS = 60
FLUSH_SECONDS = 5
READ_AHEAD_BYTES = 32 * 2**20
"""The socket is drained this far while the disk is busy, since mosquitto skips a full one."""
BATCH_BYTES = 2**20

logger = logging.getLogger(__name__)


class BrokerLogin(Struct):
    host: str
    port: int
    tls: bool
    ca_file: str | None
    client_id: str
    credentials: list[str]

    @classmethod
    def of(cls, settings: "ServerSettings", client_id: str) -> Self:
        assert settings.mqtt_url
        url, credentials = settings.mqtt_url, []
        if settings.mqtt_username:
            credentials.append(settings.mqtt_username)
            if settings.mqtt_password:
                credentials.append(settings.mqtt_password.get_secret_value())
        tls = url.scheme == "mqtts"
        host, port = str(url.host).strip("[]"), url.port or (8883 if tls else 1883)
        ca_file = str(settings.mqtt_ca_file) if settings.mqtt_ca_file else None
        return cls(host, port, tls, ca_file, client_id, credentials)


class Connection:
    def __init__(self, login: BrokerLogin, session: dict[str, int] | None = None) -> None:
        """`session` has the properties of a lasting session. Without it, each start is clean."""
        self._login, self._session = login, session or {}
        self._name = f"{login.client_id} at {login.host} port {login.port}"
        self._trouble: str | None = None
        self._socket: _Socket | None = None

    async def keep_open(self, use: Callable[[Terms], Awaitable[None]]) -> None:
        """Calls `use` with each new connection, until cancelled.

        If `use` returns, the next connection takes over before this one closes, so that the broker
        never sees the client as away.
        """
        delay = RETRY_SECONDS
        try:
            while True:
                try:
                    terms = await self._open()
                    delay = RETRY_SECONDS
                    await use(terms)
                    await self.flush()
                except OSError as error:
                    self._drop()
                    self.report(f"{str(error) or 'the broker does not answer'}; trying again")
                    await asyncio.sleep(delay)
                    delay = min(2 * delay, MAX_RECONNECT_SECONDS)
        finally:
            if self._socket:
                # Closing a socket that has unread input resets it, and the broker may then miss
                # the last acknowledgements.
                with suppress(OSError):
                    await self.flush()
                    self.send(packets.GOODBYE)
                self._drop()

    def send(self, data: bytes) -> None:
        assert self._socket
        self._socket.send(data)

    async def receive(self, wait_seconds: float) -> list[Packet]:
        """The packets that have arrived, which may be none. Raises OSError if the link broke."""
        assert self._socket
        return await self._socket.receive(wait_seconds)

    async def flush(self) -> None:
        """Returns once the broker has read all that was sent. What arrives meanwhile is ignored."""
        assert self._socket
        self._socket.ping()
        async with asyncio.timeout(FLUSH_SECONDS):
            while self._socket.unanswered_pings:
                await self.receive(FLUSH_SECONDS)

    def report(self, trouble: str) -> None:
        """Logs it once, however often it recurs."""
        if trouble != self._trouble:
            logger.warning("%s: %s", self._name, trouble)
        self._trouble = trouble

    async def _open(self) -> Terms:
        socket, terms = await _Socket.connect(self._login, self._session)
        if not self._socket:
            logger.info("%s is connected", self._name)
            self._trouble = None
        self._drop()
        self._socket = socket
        return terms

    def _drop(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None


class _Socket:
    """One TCP connection, which keeps itself alive."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._unread = reader, writer, bytearray()
        self._early: list[Packet] = []
        self._heard_at = time.monotonic()
        self._pinging: asyncio.Task[None] | None = None
        self.unanswered_pings = 0

    @classmethod
    async def connect(cls, login: BrokerLogin, session: dict[str, int]) -> tuple[Self, Terms]:
        tls = ssl.create_default_context(cafile=login.ca_file) if login.tls else None
        async with asyncio.timeout(ANSWER_SECONDS):
            streams = await asyncio.open_connection(
                login.host, login.port, ssl=tls, limit=READ_AHEAD_BYTES // 2
            )
        socket = cls(*streams)
        try:
            socket.send(
                packets.connect(login.client_id, login.credentials, KEEPALIVE_SECONDS, session)
            )
            while not (answers := await socket.receive(ANSWER_SECONDS)):
                pass
            terms = packets.read_terms(answers[0])
        except BaseException:
            socket.close()
            raise
        socket._early = answers[1:]
        keepalive = min(terms.keepalive_seconds or KEEPALIVE_SECONDS, KEEPALIVE_SECONDS)
        socket._pinging = asyncio.create_task(socket._ping_every(keepalive / 2))
        return socket, terms

    def send(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    def ping(self) -> None:
        self.unanswered_pings += 1
        self.send(packets.PING)

    async def receive(self, wait_seconds: float) -> list[Packet]:
        arrived, self._early = self._early or await self._read(wait_seconds), []
        for packet in arrived:
            if packet.kind == PacketKind.PINGRESP:
                self.unanswered_pings -= 1
            elif packet.kind == PacketKind.DISCONNECT:
                reason = packets.reason_name(int.from_bytes(packet.body[:1]))
                raise ConnectionError(f"the broker closed the connection: {reason}")
        return arrived

    def close(self) -> None:
        if self._pinging:
            self._pinging.cancel()
        self._writer.transport.abort()

    async def _read(self, wait_seconds: float) -> list[Packet]:
        try:
            async with asyncio.timeout(wait_seconds) as waiting:
                data = await self._reader.read(BATCH_BYTES)
        except TimeoutError:
            if waiting.expired() and time.monotonic() - self._heard_at < ANSWER_SECONDS:
                return []
            raise
        if not data:
            raise ConnectionError("the connection was lost")
        self._heard_at = time.monotonic()
        self._unread += data
        return packets.take_packets(self._unread)

    async def _ping_every(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            self.ping()
