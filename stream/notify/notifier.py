"""Sends people their alerts and their digest, at least once, on any runner.

Every channel has a cursor into the stored alerts, and another for its digests. A notification is
stored together with its cursor, then sent, and then stored as sent. So a crash loses none, and a
repeat has the same id and the same words. A channel that is down holds up no other.
"""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import date
from math import inf
from typing import NamedTuple, Protocol
from uuid import uuid4
from weakref import WeakValueDictionary
from zoneinfo import ZoneInfo

import httpx
from msgspec import DecodeError, Struct, json, msgpack
from prometheus_client import CollectorRegistry

from floorcast.stream.board.follower import RankingFollower
from floorcast.stream.board.planner_follower import present_capacity
from floorcast.stream.board.ranking import Ranking
from floorcast.stream.board.records import CaseRecords, NotNow
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.notify.alert_summary import AlertSummary
from floorcast.stream.notify.channels import Channel, open_channels
from floorcast.stream.notify.digest import POLL_SECONDS, DigestSchedule, WallClock, digest_of
from floorcast.stream.notify.notification import Notification
from floorcast.stream.notify.settings import DIGEST, NotifySettings
from floorcast.stream.outputs import Alert
from floorcast.stream.planning.answers import Capacity

QUIET_SECONDS = 10
"""Alerts are gathered until none has come for so long."""
FINISH_SECONDS = 5
PAGE = 200

Offsets = dict[int, int]
"""How far each partition of the alerts has been read."""

logger = logging.getLogger(__name__)


class AlertPage(NamedTuple):
    alerts: list[bytes]
    offsets: Offsets
    missed: int
    """How many alerts before these were taken by retention."""

    @property
    def is_full(self) -> bool:
        """More are likely to wait."""
        return len(self.alerts) == PAGE


NextPage = Callable[[], Awaitable[AlertPage]]


class NotifyStore(Protocol):
    """What a runner keeps: the alerts, and a few values by name."""

    async def load(self, name: str) -> bytes | None: ...

    async def save(self, name: str, value: bytes) -> None:
        """Returns once it is durable."""

    async def alerts_end(self) -> Offsets: ...

    def reading_alerts(self, offsets: Offsets) -> AbstractAsyncContextManager[NextPage]:
        """Reads on from the offsets, at most `PAGE` alerts at a time."""


class AlertsCursor(Struct):
    offsets: Offsets
    unsent: Notification | None = None


class DigestCursor(Struct):
    sender: str
    """It keeps the ids of two plants' digests apart."""
    day: date | None = None
    known_late: list[str] | None = None
    """The late orders of the last digest that arrived."""
    unsent: Notification | None = None
    unsent_late: list[str] | None = None


def has_channels(settings: NotifySettings) -> bool:
    return bool(settings.email_to or settings.slack_url or settings.teams_url)


@asynccontextmanager
async def open_notifier(
    settings: NotifySettings,
    board: BoardSettings,
    records: CaseRecords,
    listening_at: str,
    registry: CollectorRegistry,
    wall_clock: WallClock,
) -> AsyncIterator["Notifier"]:
    url = httpx.URL(str(settings.board_url or listening_at))
    if url.host in ("0.0.0.0", "::"):
        url = url.copy_with(host=socket.gethostname())
    link = str(url.copy_with(path=f"{url.path.rstrip('/')}/", query=None, fragment=None))
    async with open_channels(settings, link, registry) as channels:
        yield Notifier(channels, settings, board, records, wall_clock)


class Notifier:
    def __init__(
        self,
        channels: list[Channel],
        settings: NotifySettings,
        board: BoardSettings,
        records: CaseRecords,
        wall_clock: WallClock,
    ) -> None:
        self._channels, self._settings = channels, settings
        self._board, self._records, self._zone = board, records, ZoneInfo(board.timezone)
        self._schedule = DigestSchedule(settings, self._zone, wall_clock)
        self._followers = WeakValueDictionary[date, RankingFollower]()

    async def run(self, store: NotifyStore) -> None:
        """Runs until it is cancelled, and then lets a notification that is on its way arrive."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for channel in self._channels:
                    tasks.create_task(self._send_alerts(channel, store))
                    if DIGEST in channel.kinds:
                        tasks.create_task(self._send_digests(channel, store))
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _send_alerts(self, channel: Channel, store: NotifyStore) -> None:
        name, rest_until = f"{channel.name} alerts", -inf

        async def save() -> None:
            await store.save(name, msgpack.encode(cursor))

        async def finish(has_arrived: bool) -> None:
            cursor.unsent = None
            await save()

        if stored := await store.load(name):
            cursor = msgpack.decode(stored, type=AlertsCursor)
        else:  # A new channel is not sent the alerts of the past.
            cursor = AlertsCursor(await store.alerts_end())
            await save()
        async with store.reading_alerts(cursor.offsets) as next_page:
            while True:
                if cursor.unsent:
                    await _send(channel, cursor.unsent, finish)
                    rest_until = time.monotonic() + self._settings.notify_seconds
                cursor = await self._gather(channel, next_page, rest_until)
                await save()

    async def _gather(
        self, channel: Channel, next_page: NextPage, rest_until: float
    ) -> AlertsCursor:
        """Waits for alerts, and reads on until they pause or the first has waited long enough."""
        summary, first, last = AlertSummary(channel.kinds), inf, inf
        while True:
            page, now = await next_page(), time.monotonic()
            if page.missed:
                channel.deliveries.report_dropped(page.missed)
            for alert in page.alerts:
                try:
                    summary.add(json.decode(alert, type=Alert))
                except DecodeError as error:
                    logger.warning("skipped a record among the alerts that is none: %s", error)
            if page.alerts:
                first, last = min(first, now), now
            is_gathered = now >= min(last + QUIET_SECONDS, first + self._settings.notify_seconds)
            if is_gathered and now >= rest_until and not page.is_full:
                return AlertsCursor(page.offsets, summary.notification())
            await asyncio.sleep(0 if page.is_full else POLL_SECONDS)

    async def _send_digests(self, channel: Channel, store: NotifyStore) -> None:
        name, schedule = f"{channel.name} digest", self._schedule
        stored = await store.load(name)
        cursor = msgpack.decode(stored, type=DigestCursor) if stored else DigestCursor(uuid4().hex)

        async def is_latest() -> bool:
            return schedule.due_day() in (None, cursor.day)

        async def finish(has_arrived: bool) -> None:
            if has_arrived:  # Otherwise the next digest tells this one's news too.
                cursor.known_late = cursor.unsent_late
            cursor.unsent = cursor.unsent_late = None
            await store.save(name, msgpack.encode(cursor))

        while True:
            with suppress(NotNow):
                is_settled = schedule.is_settled(self._records.floor().clock.last_step)
                if is_settled and (day := schedule.due_day()) and day != cursor.day:
                    ranking, capacity = await self._board_on(day)
                    cursor.unsent, cursor.unsent_late = digest_of(
                        ranking, cursor.known_late, day, self._zone, cursor.sender, capacity
                    )
                    if trouble := self._records.trouble():
                        cursor.unsent.summary += f" {trouble}"
                    cursor.day = day
                    await store.save(name, msgpack.encode(cursor))
            if cursor.unsent and await is_latest():
                await _send(channel, cursor.unsent, finish, is_latest)
            await asyncio.sleep(POLL_SECONDS)

    async def _board_on(self, day: date) -> tuple[Ranking, Capacity | None]:
        """The channels share a follower, which is new each day so that its ranking is fresh."""
        new = RankingFollower(self._records, self._board.late_threshold)
        follower = self._followers.setdefault(day, new)
        while True:
            with suppress(NotNow):
                return await follower.ranking(), await present_capacity(self._records, follower)
            await asyncio.sleep(POLL_SECONDS)


async def _send(
    channel: Channel,
    notification: Notification,
    finish: Callable[[bool], Awaitable[None]],
    is_still_due: Callable[[], Awaitable[bool]] | None = None,
) -> None:
    """Tries until it arrives, is refused or is outdated. `finish` is told whether it arrived."""
    has_arrived = False

    async def send_and_finish() -> None:
        nonlocal has_arrived
        await channel.send(notification)
        has_arrived = True
        await finish(True)

    async def attempt() -> None:
        sending = asyncio.create_task(send_and_finish())
        try:
            await asyncio.shield(sending)
        except asyncio.CancelledError:  # A plain stop should repeat nothing.
            with suppress(Exception):
                await asyncio.wait_for(sending, FINISH_SECONDS)
            raise

    await channel.deliveries.deliver(attempt, lambda: repr(notification.title), is_still_due)
    if not has_arrived:
        await finish(False)
