"""Writes the board's open orders to the user's file and table, again and again."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from prometheus_client import CollectorRegistry, Gauge

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.location import DatabaseUrl
from floorcast.stream.board.follower import REST, RankingFollower
from floorcast.stream.board.ranking import Ranking
from floorcast.stream.board.records import NotNow
from floorcast.stream.dates.file import DatesFile
from floorcast.stream.dates.settings import DatesSettings
from floorcast.stream.dates.table import DatesTable

LOADING_SECONDS = 0.2

logger = logging.getLogger(__name__)


class DatesKeeper:
    """A file or a database that fails holds up neither the other nor any event."""

    def __init__(
        self,
        settings: DatesSettings,
        follower: RankingFollower,
        zone: str,
        registry: CollectorRegistry,
    ) -> None:
        self._follower, self._seconds = follower, settings.dates_seconds
        self._targets: dict[str, DatesFile | DatesTable] = {}
        if path := settings.dates_file:
            self._targets["file"] = DatesFile(path, zone, bool(settings.decimal_comma))
        if secret := settings.dates_url:
            url, password = DatabaseUrl(secret.get_secret_value()), settings.database_password
            self._targets["table"] = DatesTable(url, password, settings.dates_table, zone)
        written_at = Gauge(
            "floorcast_dates_written_timestamp_seconds",
            "When the open orders were last written to the file or the table, or 0.",
            ["target"],
            registry=registry if self._targets else None,
        )
        self._written_at = {name: written_at.labels(name) for name in self._targets}

    async def run(self, *is_loaded: Callable[[], bool]) -> None:
        """Runs until it is cancelled. It first waits for the cases, or readers would see a part."""
        while not all(each() for each in is_loaded):
            await asyncio.sleep(LOADING_SECONDS)
        await asyncio.gather(asyncio.Event().wait(), *map(self._keep, self._targets))

    async def _keep(self, name: str) -> None:
        target, written_at = self._targets[name], self._written_at[name]
        last_fault: str | None = None
        while True:
            fault, work = "", 0.0
            try:
                ranking, started = await self._ranking(), time.monotonic()
                await _in_daemon_thread(target.write, ranking)
                work = time.monotonic() - started
                written_at.set_to_current_time()
            except (FloorcastError, OSError) as error:
                fault = getattr(error, "strerror", None) or str(error)
            except Exception as error:  # A driver has errors of its own, and none may stop events.
                fault = f"it failed with {type(error).__name__}"
            if fault and fault != last_fault:
                logger.error("cannot write the dates to %s: %s. This is tried again", target, fault)
            elif fault != last_fault:
                logger.info("keeping the dates in %s", target)
            last_fault = fault
            await asyncio.sleep(max(self._seconds, REST * work))

    async def _ranking(self) -> Ranking:
        while True:
            with suppress(NotNow):
                return await self._follower.ranking()
            await asyncio.sleep(LOADING_SECONDS)


async def _in_daemon_thread(write: Callable[[Ranking], None], ranking: Ranking) -> None:
    """A stop need not wait for a table that is locked, or a share that has gone silent."""
    done = Future[None]()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            write(ranking)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, name="dates", daemon=True).start()
    await asyncio.wrap_future(done)
