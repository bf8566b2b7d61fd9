"""What has been read of a source and what is yet to be sent, in one SQLite file.

A poll stores its cursor, the bookings that it found and their messages in one transaction. The
messages leave the outbox only once they have been taken, so a kill can at most have one batch sent
again, which the engine ignores.
"""

import sqlite3
import time
from bisect import bisect
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import filelock
from msgspec import json

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.messages.schema import LogMessage
from floorcast.stream.publish import BATCH_BYTES, BATCH_MESSAGES, Batch, keyed
from floorcast.stream.server.store import PRIVATE_FILE, PRIVATE_FOLDER

T = TypeVar("T")

FORMAT = 1
DATABASE = "source.sqlite"
_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE outbox (number INTEGER PRIMARY KEY, time REAL, key TEXT, message BLOB);
CREATE INDEX outbox_by_time ON outbox (time);
CREATE TABLE bookings (
    case_id TEXT, key TEXT, activity TEXT, time REAL, digest BLOB, voids INTEGER,
    PRIMARY KEY (case_id, key)
) WITHOUT ROWID;
CREATE INDEX bookings_by_time ON bookings (time);
CREATE INDEX bookings_by_key ON bookings (key);
CREATE TABLE orders (case_id TEXT PRIMARY KEY, digest BLOB, time REAL, status TEXT);
CREATE TABLE spellings (case_id TEXT, value, PRIMARY KEY (case_id, value)) WITHOUT ROWID;
CREATE TABLE files (kind, name, size, modified, digest, PRIMARY KEY (kind, name));
CREATE TABLE exports (number INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE rows (line INTEGER PRIMARY KEY, case_id TEXT, time, twin, day, cells BLOB);
CREATE INDEX rows_by_case ON rows (case_id);
CREATE INDEX rows_by_time ON rows (time);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
IN_LIST = "IN (SELECT value FROM json_each(?))"
"""Ends a condition whose parameter comes from `listed`."""


class SentBooking(NamedTuple):
    """A row of the source, as it was last sent. Its time is in epoch seconds."""

    case_id: str
    key: str
    """The row's own id, or the one that `publish` would give it."""
    activity: str
    time: float
    digest: bytes | None
    """Of the whole event, or None while it is voided."""
    voids: int

    def event_id(self, voids: int) -> str:
        """A voided event stays undone, so a row that has come back needs another id."""
        return f"{self.key}~{voids}" if voids else self.key


def listed(values: Iterable[str | int]) -> str:
    return json.encode(list(values)).decode()


class SourceStore:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        path = folder / DATABASE
        with ExitStack() as opened:
            try:
                lock = filelock.FileLock(
                    folder / "source.lock", 0, PRIVATE_FILE, thread_local=False
                )
                opened.enter_context(lock)
                path.touch(PRIVATE_FILE)
                self.db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
                opened.callback(self.db.close)
                self.db.executescript(
                    "PRAGMA fullfsync = ON; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                    "PRAGMA cache_size = -65536; PRAGMA journal_size_limit = 67108864"
                )
                if not self.value("SELECT count(*) FROM sqlite_master"):
                    self.db.executescript(_SCHEMA)
            except filelock.Timeout:
                raise FloorcastError(f"another process follows a source with {folder}") from None
            except sqlite3.DatabaseError as error:
                raise FloorcastError(f"cannot open {path}: {error}") from None
            if (found := self.value("PRAGMA user_version")) != FORMAT:
                raise FloorcastError(f"{path} has format {found}; run the release that wrote it")
            self.close = opened.pop_all().close

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.db:
            self.db.execute("BEGIN")
            yield

    def value(self, query: str, *parameters: object) -> Any:
        """The first value that the query gives, or None."""
        return (self.db.execute(query, parameters).fetchone() or [None])[0]

    def values(self, query: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self.db.execute(query, parameters)]

    def note(self, name: str, kind: type[T]) -> T | None:
        stored = self.value("SELECT value FROM notes WHERE name = ?", name)
        return None if stored in (None, b"null") else json.decode(stored, type=kind)

    def set_note(self, name: str, value: object) -> None:
        """A poll that changes nothing writes nothing."""
        row = name, json.encode(value)
        if not self.value("SELECT 1 FROM notes WHERE name = ? AND value = ?", *row):
            self.db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", row)

    def bookings(self, cases: Iterable[str]) -> dict[tuple[str, str], SentBooking]:
        rows = self.db.execute(f"SELECT * FROM bookings WHERE case_id {IN_LIST}", [listed(cases)])
        return {row[:2]: SentBooking(*row) for row in rows}

    def store_bookings(self, bookings: Iterable[SentBooking]) -> None:
        self.db.executemany("INSERT OR REPLACE INTO bookings VALUES (?, ?, ?, ?, ?, ?)", bookings)

    def newest(self) -> float | None:
        """The time of the newest booking that is not in the future."""
        query = "SELECT time FROM bookings WHERE time <= ? AND digest NOT NULL ORDER BY time DESC"
        newest: float | None = self.value(query, time.time())
        return newest

    def cases_since(self, since: float) -> list[str]:
        """The case of each booking from that time on."""
        return self.values(
            "SELECT case_id FROM bookings WHERE time >= ? AND digest NOT NULL", since
        )

    def queue(self, messages: Iterable[LogMessage], at_front: bool = False) -> None:
        """Messages leave in the order of their times, after those that were put at the front."""
        rows = ((None if at_front else m.timestamp.timestamp(), *keyed(m)) for m in messages)
        self.db.executemany("INSERT INTO outbox (time, key, message) VALUES (?, ?, ?)", rows)

    def backlog(self) -> int:
        return int(self.value("SELECT count(*) FROM outbox"))

    def next_batch(self) -> tuple[list[int], Batch]:
        query = "SELECT number, key, message FROM outbox ORDER BY time, number LIMIT ?"
        rows = self.db.execute(query, [BATCH_MESSAGES]).fetchall()
        rows = rows[: bisect(list(accumulate(len(row[2]) for row in rows)), BATCH_BYTES) + 1]
        return [row[0] for row in rows], [row[1:] for row in rows]

    def remove_from_outbox(self, numbers: list[int]) -> None:
        self.db.execute(f"DELETE FROM outbox WHERE number {IN_LIST}", [listed(numbers)])
