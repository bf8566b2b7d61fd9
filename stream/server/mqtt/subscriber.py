"""Gives the engine the events in the inbox, which the receiver fills from the broker."""

import asyncio
import codecs
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter

from floorcast.eventlog import MessageError
from floorcast.eventlog.durations import as_datetime
from floorcast.eventlog.messages.schema import MAX_MESSAGE_BYTES
from floorcast.stream.metrics.families import live_gauge
from floorcast.stream.server.body import MAX_BODY_BYTES, split_body
from floorcast.stream.server.intake import EngineFault, Intake, Unavailable
from floorcast.stream.server.mqtt.connection import RETRY_SECONDS, BrokerLogin
from floorcast.stream.server.mqtt.inbox import Arrival, InboxReader
from floorcast.stream.server.mqtt.receiver import ReceiverSettings, ReceiverStatus
from floorcast.stream.server.mqtt.receiver_process import ReceiverProcess, receiver_process
from floorcast.stream.server.replies import DeadLetter, Receipt
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.server.turns import SLICE_MESSAGES

MAX_INBOX_BYTES = 256 * 2**20


class _Payload(NamedTuple):
    arrival: Arrival
    messages: list[bytes]
    fault: str | None = None
    """Why it has no messages."""


class Subscriber:
    def __init__(
        self,
        intake: Intake,
        folder: Path,
        settings: ServerSettings,
        client_id: str,
        notes: dict[str, Any],
        registry: CollectorRegistry,
    ) -> None:
        self._intake, self._folder, self._notes = intake, folder, notes
        login, earlier_topic = BrokerLogin.of(settings, client_id), notes.get("mqtt topic")
        self._receiver_settings = ReceiverSettings(
            str(folder), login, settings.mqtt_topic, earlier_topic, MAX_INBOX_BYTES
        )
        self._status, self._changed, self._closing = ReceiverStatus(), asyncio.Event(), False
        live_gauge(registry, "mqtt_subscribed", "1 while events can arrive by MQTT.", self.ready)
        live_gauge(
            registry,
            "mqtt_inbox",
            "Payloads on disk, yet to be applied.",
            lambda: self._status.waiting,
        )
        live_gauge(
            registry,
            "mqtt_loss_timestamp_seconds",
            "When the broker was last found to have lost events, or 0. It outlasts a restart.",
            lambda: self._status.loss_noticed_at,
        )
        self._dropped = Counter(
            "floorcast_mqtt_dropped",
            "Messages that the broker dropped, where that can be told.",
            registry=registry,
        )
        self._sessions_lost = Counter(
            "floorcast_mqtt_sessions_lost", "Sessions that the broker lost.", registry=registry
        )

    def ready(self) -> bool:
        return self._status.subscribed and self._status.has_room

    def close(self) -> None:
        """`run` returns after the batch under way. The inbox keeps the rest for next time."""
        self._closing = True
        self._changed.set()

    async def run(self) -> None:
        async with (
            receiver_process(self._receiver_settings) as receiver,
            asyncio.TaskGroup() as tasks,
        ):
            following = tasks.create_task(receiver.follow(self._take_status))
            await self._changed.wait()  # The first status says that the inbox is open.
            if not self._closing:
                with closing(InboxReader(self._folder)) as inbox, suppress(Unavailable):
                    await self._apply_inbox(inbox, receiver)
            following.cancel()

    def _take_status(self, status: ReceiverStatus) -> None:
        self._dropped.inc(status.dropped - self._status.dropped)
        self._sessions_lost.inc(status.sessions_lost - self._status.sessions_lost)
        if status.subscribed:
            self._notes["mqtt topic"] = self._receiver_settings.topic
        self._status = status
        self._changed.set()

    async def _apply_inbox(self, inbox: InboxReader, receiver: ReceiverProcess) -> None:
        applied = 0
        while not self._closing:
            self._changed.clear()
            if payloads := _next_batch(inbox, after=applied):
                await self._take(payloads, receiver)
                applied = payloads[-1].arrival.cursor
            else:
                await self._changed.wait()

    async def _take(self, payloads: list[_Payload], receiver: ReceiverProcess) -> None:
        last = payloads[-1].arrival
        try:
            dead_letters = await self._apply(payloads)
        except EngineFault as fault:
            if half := len(payloads) // 2:  # Find the one at fault, or it would block the rest.
                await self._take(payloads[:half], receiver)
                await self._take(payloads[half:], receiver)
                return
            dead_letters = [_dead_letter(last, last.payload, None, str(fault))]
        if dead_letters:
            await self._submit_until_taken([], dead_letters)
        receiver.send(last.cursor)

    async def _apply(self, payloads: list[_Payload]) -> list[DeadLetter]:
        messages, sources, dead_letters = list[bytes](), list[Arrival](), []
        for arrival, found, fault in payloads:
            messages += found
            sources += [arrival] * len(found)
            if fault:
                dead_letters.append(_dead_letter(arrival, arrival.payload, None, fault))
        rejected = (await self._submit_until_taken(messages)).rejected
        return dead_letters + [
            _dead_letter(sources[r.index], messages[r.index], r.field, r.reason) for r in rejected
        ]

    async def _submit_until_taken(
        self, messages: Sequence[bytes], dead_letters: Sequence[DeadLetter] = ()
    ) -> Receipt:
        while True:
            try:
                return await self._intake.submit(messages, dead_letters)
            except Unavailable:
                if self._closing:
                    raise
                await asyncio.sleep(RETRY_SECONDS)


def _next_batch(inbox: InboxReader, after: int) -> list[_Payload]:
    """A batch stays small enough for one commit, so that a crash cannot leave it half applied."""
    payloads, total = list[_Payload](), 0
    for arrival in inbox.page(after, SLICE_MESSAGES):
        try:
            payload = _Payload(arrival, _split(arrival.payload))
        except MessageError as error:
            payload = _Payload(arrival, [], error.reason)
        total += len(payload.messages)
        if payloads and total > SLICE_MESSAGES:
            break
        payloads.append(payload)
    return payloads


def _split(payload: bytes) -> list[bytes]:
    # A binary payload has no lines, and an oversized one should be rejected for its size.
    is_json = payload.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"["))
    return split_body(payload) if is_json and len(payload) <= MAX_BODY_BYTES else [payload]


def _dead_letter(arrival: Arrival, message: bytes, field: str | None, reason: str) -> DeadLetter:
    text = message[:MAX_MESSAGE_BYTES].decode(errors="backslashreplace")
    received = as_datetime(arrival.received)
    return DeadLetter(arrival.topic, received, field, reason, text)
