"""Polls a source and its orders until it is stopped, and hands on what has changed."""

import logging
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path

from floorcast.eventlog import FloorcastError, LogFormat
from floorcast.eventlog.durations import DAY
from floorcast.eventlog.files.reader import with_orders_located
from floorcast.eventlog.location import DatabaseUrl
from floorcast.stream.outputs import Rejection
from floorcast.stream.publish import Batch
from floorcast.stream.sources.bookings import BookingChanges, digest_of, void_of
from floorcast.stream.sources.database import DatabaseSource
from floorcast.stream.sources.folder import FolderSource
from floorcast.stream.sources.ledger import Booking, Ledger
from floorcast.stream.sources.orders import OrderSource
from floorcast.stream.sources.settings import SourceSettings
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
        self._deliver, self._ledger = deliver, Ledger(folder)
        self._log: DatabaseSource | FolderSource | None = None
        if isinstance(settings.source, DatabaseUrl):
            self._log = DatabaseSource(settings.source, settings, self._ledger)
        elif settings.source:
            self._log = FolderSource(settings.source, settings, self._ledger)
        self._orders = settings.orders and OrderSource(settings.orders, settings, self._ledger)
        self._said: dict[str, float] = {}
        self._is_waiting, self._started = False, time.monotonic()
        self.stopping = threading.Event()
        self.faults: list[str] = []
        """Why the last poll could not read or send everything."""
        self.read_at = 0.0
        """When a poll last had all its messages taken, in epoch seconds."""
        self.backlog = 0
        with self._ledger.transaction():
            self._notice_new_settings()
            if received is not None and received < self._batches():
                self._send_everything_again(received)

    def close(self) -> None:
        self._ledger.close()

    def run(self, learned: LogFormat) -> None:
        """Polls until `stopping` is set. `learned` is how the model reads a log."""
        logger.info("following %s", self._settings.source or self._settings.orders)
        while not self.stopping.is_set():
            self.poll(learned)
            pause = self._settings.poll_seconds
            self.stopping.wait(min(pause, SETTLE_SECONDS) if self._is_waiting else pause)

    def poll(self, learned: LogFormat) -> None:
        """Whatever fails is in `faults` and in the log, and is tried again by the next poll."""
        faults: list[str] = []
        try:
            self._send()
            with self._ledger.transaction():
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
            self._said.clear()
        self.faults = faults

    def _read(self, learned: LogFormat, faults: list[str]) -> bool:
        """Puts what has changed in the outbox. False if the history waits for a file."""
        ledger, newest = self._ledger, self._ledger.newest()
        is_history = bool(self._log and (newest is None or ledger.note("backfill", bool)))
        self._is_waiting = bool(self._log and self._log.is_waiting())
        try:
            self._is_waiting |= bool(self._orders and self._orders.is_waiting())
        except OSError as error:
            if is_history:
                raise
            faults.append(str(error))
        if is_history and self._is_waiting and time.monotonic() - self._started < STALLED_SECONDS:
            return False

        window_start = (newest or 0) - self._settings.window_days * DAY
        chosen, found = self._settings, ledger.note("format", dict)
        if found:
            learned = LogFormat.model_validate(found)
            chosen = _held_to(chosen, learned)
        sent, notes = list[Booking](), list[str]()
        is_whole = is_history or not found
        if self._log and (
            read := self._log.read(chosen, learned, None if is_whole else window_start)
        ):
            changes = BookingChanges(ledger, read, notes := read.log.notes)
            changes.queue(is_history, window_start)
            sent = changes.sent
            if len(read.log):
                learned = read.log.format
                ledger.set_note("format", learned.model_dump(mode="json"))
        if self._orders and not faults:
            try:
                notes += self._orders.queue_changes(self._settings.over(learned), is_history)
            except (FloorcastError, OSError) as error:
                if is_history:  # Without their orders, closed cases would raise alerts.
                    raise
                faults.append(str(error))
        if self._orders:
            self._orders.keep_ended(sent)
        ledger.set_note("backfill", False)
        if is_history and sent:
            logger.info("read %d bookings, which are sent as history", len(sent))
        for note in filter(self._is_news, notes):
            logger.info("%s", note)
        return True

    def _send(self) -> None:
        self.backlog = self._ledger.backlog()
        while self.backlog and not self.stopping.is_set():
            numbers, batch = self._ledger.next_batch()
            rejections = self._deliver(batch, number := self._batches() + 1)
            with self._ledger.transaction():
                self._ledger.remove_from_outbox(numbers)
                self._ledger.set_note("batches", number)
            self.backlog -= len(batch)
            if rejections:
                first = f"{batch[rejections[0].index][0]}: {rejections[0].reason}"
                logger.warning("%d messages were rejected; the first: %r", len(rejections), first)

    def _batches(self) -> int:
        return self._ledger.note("batches", int) or 0

    def _is_news(self, text: str) -> bool:
        """The same thing about another line or count is said once an hour."""
        gist, now = re.sub(r"(?<![\w-])\d[\d,]*(?= |,)", "", text), time.monotonic()
        self._said = {
            said: at for said, at in self._said.items() if at > now - REPEAT_FAULT_SECONDS
        }
        return self._said.setdefault(gist, now) == now

    def _notice_new_settings(self) -> None:
        """With another source or another way to read it, everything is read and compared anew."""
        settings = self._settings
        reading = settings.model_dump(mode="json", include={"source", *LogFormat.model_fields})
        content = digest_of([reading, settings.query, settings.changed_column]).hex()
        if content != self._ledger.note("settings", str):
            self._ledger.set_note("settings", content)
            self._ledger.db.execute("DELETE FROM notes WHERE name IN ('format', 'orders')")
            self._ledger.db.execute("DELETE FROM files WHERE kind = 'orders'")

    def _send_everything_again(self, received: int) -> None:
        logger.warning("the cases are older than what was read of the source, so all is sent again")
        db, newest = self._ledger.db, self._ledger.newest() or -inf
        for booking in map(Booking._make, db.execute("SELECT * FROM bookings WHERE voids")):
            at = max(newest, booking.time)
            self._ledger.queue((void_of(booking, n, at) for n in range(booking.voids)), True)
        for table in ("bookings", "orders"):
            db.execute(f"UPDATE {table} SET digest = x'00' WHERE digest NOT NULL")
        db.execute("DELETE FROM notes WHERE name = 'orders'")
        db.execute("DELETE FROM files WHERE kind = 'orders'")
        self._ledger.set_note("backfill", True)
        self._ledger.set_note("batches", received)


def _held_to(chosen: SourceSettings, found: LogFormat) -> SourceSettings:
    """The settings with what the source has shown so far, which a few rows must not overturn."""
    names = ("columns", "attribute_types", "day_first", "decimal_comma", "date_only_activities")
    shown = {name: getattr(found, name) for name in (*names, "lifecycle_column", "timezone")}
    return chosen.model_copy(update=shown)
