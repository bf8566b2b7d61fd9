"""Polls a source and its orders until it is stopped, and hands on what has changed."""

import logging
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from pathlib import Path

from floorcast.eventlog import FloorcastError, LogFormat
from floorcast.eventlog.durations import DAY
from floorcast.eventlog.files.database import needed_query
from floorcast.eventlog.files.reader import with_orders_located
from floorcast.eventlog.location import DatabaseUrl
from floorcast.stream.outputs import Rejection
from floorcast.stream.publish import Batch
from floorcast.stream.sources.bookings import BookingChanges, digest_of, void_of
from floorcast.stream.sources.database import DatabaseSource
from floorcast.stream.sources.folder import FolderSource
from floorcast.stream.sources.orders import OrderSource
from floorcast.stream.sources.settings import SourceSettings
from floorcast.stream.sources.store import SentBooking, SourceStore
from floorcast.stream.sources.watch import SETTLE_SECONDS, STALLED_SECONDS

REPEAT_FAULT_SECONDS = 3600

Deliver = Callable[[Batch, int], Sequence[Rejection]]
"""Takes a batch and its number, and returns once that is stored. Else it raises FloorcastError."""

logger = logging.getLogger(__name__)


class SourceFollower:
    """Its calls block, so a server runs it in a thread."""

    def __init__(
        self, settings: SourceSettings, folder: Path, deliver: Deliver, received: int | None = None
    ) -> None:
        """`received` is the number of the last batch that the other end has, if it can tell."""
        self._settings = settings = with_orders_located(settings, settings.source)
        if isinstance(settings.source, DatabaseUrl):
            needed_query(settings.query)
        self._deliver, self._store = deliver, SourceStore(folder)
        self._log: DatabaseSource | FolderSource | None = None
        if isinstance(settings.source, DatabaseUrl):
            self._log = DatabaseSource(settings.source, settings, self._store)
        elif settings.source:
            self._log = FolderSource(settings.source, settings, self._store)
        self._orders = settings.orders and OrderSource(settings.orders, settings, self._store)
        self._logged_at: dict[str, float] = {}
        self.is_waiting, self._started = False, time.monotonic()
        self.stopping = threading.Event()
        self.faults: list[str] = []
        """Why the last poll could not read or send everything."""
        self.read_at = 0.0
        """When a poll last had all its messages taken, in epoch seconds."""
        self.backlog = 0
        with self._store.transaction():
            self._notice_new_settings()
            if received is not None and received < self._batches():
                self._send_everything_again(received)

    def close(self) -> None:
        self._store.close()

    def has_polled(self) -> bool:
        """Whether what the source held at the start has been taken, or has failed to be read."""
        return bool(self.read_at or self.faults)

    def run(self, learned: LogFormat) -> None:
        """Polls until `stopping` is set. `learned` is how the model reads a log."""
        logger.info("following %s", self._settings.source or self._settings.orders)
        while not self.stopping.is_set():
            self.poll(learned)
            pause = self._settings.poll_seconds
            self.stopping.wait(min(pause, SETTLE_SECONDS) if self.is_waiting else pause)

    def poll(self, learned: LogFormat) -> None:
        """Whatever fails is in `faults` and in the log, and is tried again by the next poll."""
        faults: list[str] = []
        try:
            self._send()
            with self._store.transaction():
                has_read = self._read(learned, faults)
            self._send()
            if has_read and not self.backlog:
                self.read_at = time.time()
        except (FloorcastError, OSError) as error:
            faults.append(str(error))
        except sqlite3.OperationalError as error:
            faults.append(f"cannot write the state: {error}")
        except Exception as error:  # A thread that died here would leave the board silently stale.
            faults.append(f"the poll failed with {type(error).__name__}")
            if faults[-1] not in self.faults:
                logger.exception("the poll failed")
        faults += [fault for each in (self._log, self._orders) if each for fault in each.faults]
        for fault in faults:
            if self._is_news(fault):
                logger.error("%s. This is tried again", fault.rstrip("."))
        if self.faults and not faults:
            logger.warning("the source is followed again")
            self._logged_at.clear()
        self.faults = faults

    def _read(self, learned: LogFormat, faults: list[str]) -> bool:
        """Puts what has changed in the outbox. False if the history waits for a file."""
        store = self._store
        is_history = bool(self._log and (store.newest() is None or store.note("backfill", bool)))
        self.is_waiting = bool(self._log and self._log.is_waiting())
        with _going_on_without_orders(faults, is_history):
            self.is_waiting |= bool(self._orders and self._orders.is_waiting())
        if is_history and self.is_waiting and time.monotonic() - self._started < STALLED_SECONDS:
            return False

        notes: list[str] = []
        sent = self._read_bookings(learned, is_history, notes)
        if self._orders and not faults:
            of_log = self._settings.over(self._found_format() or learned)
            with _going_on_without_orders(faults, is_history):
                notes += self._orders.queue_changes(of_log, is_history)
        if self._orders:
            self._orders.keep_ended(sent)
        store.set_note("backfill", False)
        for note in filter(self._is_news, notes):
            logger.info("%s", note)
        return True

    def _read_bookings(
        self, learned: LogFormat, is_history: bool, notes: list[str]
    ) -> list[SentBooking]:
        store, found = self._store, self._found_format()
        chosen = _with_found_format(self._settings, found) if found else self._settings
        window_start = (store.newest() or 0) - self._settings.window_days * DAY
        is_whole = is_history or not found
        read = self._log and self._log.read(chosen, found or learned, window_start, is_whole)
        if not read:
            return []
        notes += read.log.notes
        changes = BookingChanges(store, read, notes)
        changes.queue(is_history, window_start)
        if len(read.log):
            store.set_note("format", read.log.format.model_dump(mode="json"))
        if is_history and changes.sent:
            logger.info("read %d bookings, which are sent as history", len(changes.sent))
        return changes.sent

    def _found_format(self) -> LogFormat | None:
        stored = self._store.note("format", dict)
        return LogFormat.model_validate(stored) if stored else None

    def _send(self) -> None:
        self.backlog = self._store.backlog()
        while self.backlog and not self.stopping.is_set():
            numbers, batch = self._store.next_batch()
            rejections = self._deliver(batch, number := self._batches() + 1)
            with self._store.transaction():
                self._store.remove_from_outbox(numbers)
                self._store.set_note("batches", number)
            self.backlog -= len(batch)
            if rejections:
                first = f"{batch[rejections[0].index][0]}: {rejections[0].reason}"
                logger.warning("%d messages were rejected; the first: %r", len(rejections), first)

    def _batches(self) -> int:
        return self._store.note("batches", int) or 0

    def _is_news(self, text: str) -> bool:
        """The same thing about another line or count is said once an hour."""
        gist, now = re.sub(r"(?<![\w-])\d[\d,]*(?= |,)", "", text), time.monotonic()
        self._logged_at = {
            said: at for said, at in self._logged_at.items() if at > now - REPEAT_FAULT_SECONDS
        }
        return self._logged_at.setdefault(gist, now) == now

    def _notice_new_settings(self) -> None:
        """With another source or another way to read it, everything is read and compared anew."""
        settings = self._settings
        reading = settings.model_dump(mode="json", include={"source", *LogFormat.model_fields})
        content = digest_of([reading, settings.query, settings.changed_column]).hex()
        if content != self._store.note("settings", str):
            self._store.set_note("settings", content)
            self._store.db.execute("DELETE FROM notes WHERE name IN ('format', 'orders')")
            self._store.db.execute("DELETE FROM files WHERE kind = 'orders'")

    def _send_everything_again(self, received: int) -> None:
        logger.warning("the cases are older than what was read of the source, so all is sent again")
        db, newest = self._store.db, self._store.newest() or -inf
        for booking in map(SentBooking._make, db.execute("SELECT * FROM bookings WHERE voids")):
            at = max(newest, booking.time)
            voids = (void_of(booking, n, at) for n in range(booking.voids))
            self._store.queue(voids, at_front=True)
        for table in ("bookings", "orders"):
            db.execute(f"UPDATE {table} SET digest = x'00' WHERE digest NOT NULL")
        db.execute("DELETE FROM notes WHERE name = 'orders'")
        db.execute("DELETE FROM files WHERE kind = 'orders'")
        self._store.set_note("backfill", True)
        self._store.set_note("batches", received)


@contextmanager
def _going_on_without_orders(faults: list[str], is_history: bool) -> Iterator[None]:
    """Only the history must wait for its orders, since closed cases would raise alerts."""
    try:
        yield
    except (FloorcastError, OSError) as error:
        if is_history:
            raise
        faults.append(str(error))


def _with_found_format(chosen: SourceSettings, found: LogFormat) -> SourceSettings:
    """The settings with what the source has shown so far, which a few rows must not overturn."""
    names = ("columns", "attribute_types", "day_first", "decimal_comma", "date_only_activities")
    shown = {name: getattr(found, name) for name in (*names, "lifecycle_column", "timezone")}
    return chosen.model_copy(update=shown)
