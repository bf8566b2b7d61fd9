"""Sends a log's messages to Kafka or to a server, as fast as it can or paced by their times."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import blake2b
from time import monotonic
from typing import TypeVar

import httpx
from aiokafka.admin import AIOKafkaAdminClient
from msgspec import DecodeError, json
from msgspec.structs import replace
from pydantic import ValidationError

from floorcast.eventlog import (
    Availability,
    Decoder,
    Event,
    FloorcastError,
    Log,
    LogFormat,
    MessageError,
)
from floorcast.eventlog.messages.schema import LogMessage
from floorcast.stream.http_client import client_for
from floorcast.stream.kafka.connection import CONNECT_SECONDS, connect, explaining_errors
from floorcast.stream.kafka.outbox import Outbox, new_producer
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.kafka.tasks import closing_briefly, until_first_ends
from floorcast.stream.kafka.topics import Topic, prepare_events
from floorcast.stream.outputs import Rejection
from floorcast.stream.server.replies import Receipt

PATIENCE_SECONDS = 60
"""How long Kafka or the server may need to take one batch."""
BATCH_MESSAGES = 2000
BATCH_BYTES = 4 * 2**20
_START = "Is `floorcast serve` running?"
_TRUST = "Add a company's authority to the system's, or name its PEM file in SSL_CERT_FILE"

T = TypeVar("T")
Batch = list[tuple[str, bytes]]
"""Keys and JSON. A case's messages have its id as their key."""


@dataclass
class Published:
    accepted: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    """Each `index` counts from the first message."""

    @property
    def total(self) -> int:
        return self.accepted + len(self.rejected)

    def add(self, receipt: Receipt) -> None:
        """Counts the next batch."""
        before = self.total
        self.accepted += receipt.accepted
        self.rejected += [replace(each, index=before + each.index) for each in receipt.rejected]


def outgoing(log: Log, backfill: bool = False) -> Iterator[LogMessage]:
    """The log's messages, with an id for each row that has none, so that exports may overlap.

    The id comes from what names a booking, and from how many such rows came before it. Other
    columns stay out of it: where a later export has changed one, that is a correction.
    """
    times = log.frame["timestamp"] if len(log) else log.timestamps()
    # A backfill that ran to a mistyped year would withhold every alert until then.
    past = times.filter(times <= datetime.now(UTC))
    end = past[-1] if backfill and len(past) else None
    seen, moment = Counter[bytes](), None
    for message in log.messages():
        if isinstance(message, Event) and not message.event_id:
            if message.timestamp != moment:
                seen, moment = Counter(), message.timestamp
            step = message.activity, message.resource, message.start_timestamp, message.timestamp
            seen[content := json.encode((message.case_id, *step))] += 1
            message.event_id = f"{blake2b(content, digest_size=8).hexdigest()}-{seen[content]}"
        if end and not isinstance(message, Availability):
            message = replace(message, backfill=end)
        yield message


def keyed(message: LogMessage) -> tuple[str, bytes]:
    key = "availability" if isinstance(message, Availability) else message.case_id
    return key, json.encode(message)


async def publish_to_kafka(
    messages: Iterable[LogMessage], settings: KafkaSettings, speed: float | None = None
) -> Published:
    return await send_to_kafka(_batches(messages, speed), settings)


async def publish_to_server(
    messages: Iterable[LogMessage], url: str, token: str | None = None, speed: float | None = None
) -> Published:
    return await send_to_server(_batches(messages, speed), url, token)


async def one_batch(batch: Batch) -> AsyncIterator[Batch]:
    yield batch


async def send_to_kafka(batches: AsyncIterator[Batch], settings: KafkaSettings) -> Published:
    """Creates the events topic if it is missing, and keys each message by its case."""
    published = Published()

    async def fill(outbox: Outbox, events: Topic) -> None:
        async for batch in batches:
            outbox.put_by_case(events, batch)
            async with asyncio.timeout(PATIENCE_SECONDS):
                await outbox.flush()
            published.add(_expected_receipt(batch))

    try:
        with explaining_errors(settings):
            options = await connect(settings)
            admin, producer = AIOKafkaAdminClient(**options), new_producer(options)
            async with closing_briefly(admin.close, producer.stop):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await asyncio.gather(admin.start(), producer.start())
                    events = await prepare_events(admin, settings)
                outbox = Outbox(producer)
                await until_first_ends(fill(outbox, events), outbox.send_forever())
    except TimeoutError:
        fault = f"Kafka at {settings.broker} took nothing for {PATIENCE_SECONDS} s"
        raise _stopped(fault, published) from None
    except FloorcastError as error:
        raise _stopped(str(error), published) from None
    return published


def _expected_receipt(batch: Batch) -> Receipt:
    """Workers send no answer, but the limits of a message are the same here as there."""
    decoded = Decoder(LogFormat()).decode_batch([raw for _, raw in batch], datetime.now(UTC))
    rejected = [
        Rejection(index, each.field, each.reason)
        for index, each in enumerate(decoded)
        if isinstance(each, MessageError)
    ]
    return Receipt(len(batch) - len(rejected), rejected)


async def send_to_server(batches: AsyncIterator[Batch], url: str, token: str | None) -> Published:
    published, address = Published(), _address(url, "/events")
    async with _client(address, token) as client:
        async for batch in batches:
            body = b"".join(raw + b"\n" for _, raw in batch)
            try:
                receipt = _receipt(await _ask(client, "POST", address, body))
            except FloorcastError as error:
                raise _stopped(f"{address.copy_with(userinfo=b'')} {error}", published) from None
            published.add(receipt)
    return published


async def server_format(url: str, token: str | None = None) -> LogFormat:
    """How the server reads messages: what its model remembers, under its own settings."""
    return await fetch(url, "/log-format", token, LogFormat.model_validate_json, ValidationError)


async def fetch(
    url: str, path: str, token: str | None, read: Callable[[bytes], T], unreadable: type[Exception]
) -> T:
    """What `read` makes of a server's answer. It raises `unreadable` for one that is not ours."""
    server = _address(url, "").copy_with(userinfo=b"")
    async with _client(server, token) as client:
        try:
            response = await _ask(client, "GET", _address(url, path))
            if response.is_success:
                with suppress(unreadable):
                    return read(response.content)
            raise _unexpected(response)
        except FloorcastError as error:
            raise FloorcastError(f"{server} {error}") from None


def _client(address: httpx.URL, token: str | None) -> httpx.AsyncClient:
    headers = {b"Content-Type": b"application/x-ndjson"}
    if token:
        headers[b"Authorization"] = f"Bearer {token.strip()}".encode()
    timeout = httpx.Timeout(PATIENCE_SECONDS, connect=CONNECT_SECONDS)
    return client_for(address, headers=headers, timeout=timeout)


async def _batches(messages: Iterable[LogMessage], speed: float | None) -> AsyncIterator[Batch]:
    """A batch ends when it is full, or where the next message is not due yet."""
    batch: Batch = []
    size, origin = 0, None
    for message in messages:
        due = 0.0
        if speed:
            log_time = message.timestamp.timestamp() / speed
            origin = monotonic() - log_time if origin is None else origin
            due = origin + log_time
        if batch and (due > monotonic() or len(batch) >= BATCH_MESSAGES or size >= BATCH_BYTES):
            yield batch
            batch, size = [], 0
        if due > monotonic():
            await asyncio.sleep(due - monotonic())
        batch.append(keyed(message))
        size += len(batch[-1][1])
    if batch:
        yield batch


async def _ask(
    client: httpx.AsyncClient, method: str, address: httpx.URL, body: bytes | None = None
) -> httpx.Response:
    """Sends again only what the server says that it did not take."""
    deadline = monotonic() + PATIENCE_SECONDS
    while True:
        try:
            response = await client.request(method, address, content=body)
        except httpx.LocalProtocolError:  # Its text would show the token.
            raise FloorcastError("cannot be sent this token: it must be one line") from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            advice = _TRUST if "CERTIFICATE_VERIFY_FAILED" in str(error) else _START
            raise FloorcastError(
                f"cannot be reached ({str(error) or 'no answer'}). {advice}"
            ) from None
        except httpx.HTTPError as error:
            raise FloorcastError(f"gave no whole answer ({type(error).__name__})") from None
        asked = response.headers.get("Retry-After", "")
        pause = int(asked) if asked.isdecimal() else 1
        if response.status_code not in (429, 503) or monotonic() + pause > deadline:
            return response
        await asyncio.sleep(pause)


def _receipt(response: httpx.Response) -> Receipt:
    try:
        return json.decode(response.content, type=Receipt)
    except (DecodeError, UnicodeDecodeError):
        raise _unexpected(response) from None


def _unexpected(response: httpx.Response) -> FloorcastError:
    if response.status_code == 401:
        return FloorcastError("asks for its token: set FLOORCAST_TOKEN to it")
    return FloorcastError(f"answered {response.status_code}: {response.text[:200]!r}")


def _address(url: str, path: str) -> httpx.URL:
    try:
        address = httpx.URL(url.rstrip("/").removesuffix("/events") + path)
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    except httpx.InvalidURL:
        pass
    raise FloorcastError("--url must be like http://HOST:PORT")


def _stopped(fault: str, published: Published) -> FloorcastError:
    if done := published.total:
        fault += f"\nThe first {done:,} messages were sent, and some of the next may have been."
    return FloorcastError(fault)
