"""The state folder: case records and output feeds in SQLite, with one writer and any readers."""

import logging
import sqlite3
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, get_args

import filelock
import msgspec

from floorcast.eventlog import FloorcastError
from floorcast.stream.server.replies import Feed, Page

FORMAT = 1
FEEDS: tuple[Feed, ...] = get_args(Feed)
DATABASE = "state.sqlite"
MAX_PAGE_BYTES = 2**20
PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600

# A case gets a new revision whenever it changes, so another process can follow the changes.
_SCHEMA = [
    "CREATE TABLE cases (revision INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, record BLOB)",
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value)",
    "CREATE TABLE probe (id INTEGER PRIMARY KEY, filler BLOB)",
    *(f'CREATE TABLE "{feed}" (cursor INTEGER PRIMARY KEY, json BLOB)' for feed in FEEDS),
]
# This holds the slices of a large request that are yet to be applied. The first release lacked it.
_PENDING = "CREATE TABLE IF NOT EXISTS pending (slice INTEGER PRIMARY KEY, messages BLOB)"

logger = logging.getLogger(__name__)


class StateReader:
    """Sees only what is committed, and never holds up the writer. Any process may open one."""

    def __init__(self, folder: Path) -> None:
        with _explained(folder):
            address = f"{(folder / DATABASE).resolve().as_uri()}?mode=ro"
            self._db = sqlite3.connect(address, uri=True, check_same_thread=False)
            _check_format(self._db, folder)

    def close(self) -> None:
        self._db.close()

    def record(self, case_id: str) -> bytes | None:
        row = self._db.execute("SELECT record FROM cases WHERE id = ?", [case_id]).fetchone()
        return row[0] if row else None

    def floor(self) -> bytes | None:
        """The floor's record. The first release stored none."""
        row = self._db.execute("SELECT value FROM notes WHERE name = 'floor'").fetchone()
        return row[0] if row else None

    def records(self, after: int = 0, limit: int = -1) -> Iterator[tuple[int, bytes]]:
        """(revision, record) of each case that changed after that revision, oldest first."""
        query = "SELECT revision, record FROM cases WHERE revision > ? ORDER BY revision LIMIT ?"
        return self._db.execute(query, [after, limit])

    def changes(self, after: int, size: int) -> Iterator[list[tuple[int, bytes]]]:
        """As `records`, in pages with no read left open between them.

        It gives no more than there are cases, so it ends however fast they change.
        """
        for _ in range(0, self._db.execute("SELECT count(*) FROM cases").fetchone()[0], size):
            if not (page := list(self.records(after, size))):
                return
            yield page
            after = page[-1][0]

    def ids(self, size: int) -> Iterator[list[str]]:
        query, after = "SELECT id FROM cases WHERE id > ? ORDER BY id LIMIT ?", ""
        while page := [case_id for (case_id,) in self._db.execute(query, [after, size])]:
            yield page
            after = page[-1]

    def pending_slices(self) -> list[list[bytes]]:
        """What is yet to be applied of a large request, in order."""
        rows = self._db.execute("SELECT messages FROM pending ORDER BY slice")
        return [msgspec.msgpack.decode(messages) for (messages,) in rows]

    def newest(self, feed: Feed) -> int:
        return _newest(self._db, feed)

    def page(self, feed: Feed, after: int, limit: int) -> Page[msgspec.Raw]:
        query = f'SELECT cursor, json FROM "{feed}" WHERE cursor > ? ORDER BY cursor LIMIT ?'
        items, cursor, size = [], after, 0
        with closing(self._db.execute(query, [after, limit])) as rows:
            while size < MAX_PAGE_BYTES and (row := rows.fetchone()):
                cursor, output = row
                items.append(msgspec.Raw(output))
                size += len(output)
        return Page(items, cursor, missed=cursor - after - len(items))


class StateWriter:
    """Holds the folder's lock. What it stages is stored together by `commit`, or not at all."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        with ExitStack() as opened, _explained(folder):
            lock = filelock.FileLock(folder / "lock", 0, mode=PRIVATE_FILE, thread_local=False)
            opened.enter_context(lock)
            _keep_private(folder)
            self._db = sqlite3.connect(folder / DATABASE, timeout=0.5, check_same_thread=False)
            opened.callback(self._db.close)
            self._db.executescript(
                """
                PRAGMA fullfsync = ON;  -- On macOS a plain sync leaves data in the drive's cache.
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA secure_delete = OFF;
                PRAGMA cache_size = -32768;
                PRAGMA wal_autocheckpoint = 4000;
                PRAGMA journal_size_limit = 67108864;
                """
            )
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._create()
            _check_format(self._db, folder)
            self._db.execute(_PENDING)
            self._stored_notes = dict(self._db.execute("SELECT * FROM notes WHERE name != 'floor'"))
            self._opened = opened.pop_all()
        self.notes: dict[str, Any] = dict(self._stored_notes)
        """Small facts to keep, such as how far a feed is published. The next commit saves them."""

    def _create(self) -> None:
        with self._db:
            for statement in ["BEGIN", *_SCHEMA, f"PRAGMA user_version = {FORMAT}"]:
                self._db.execute(statement)
            self._db.execute("INSERT INTO notes VALUES ('identity', ?)", [uuid.uuid4().hex[:8]])

    def close(self) -> None:
        self._opened.close()

    def stage_cases(
        self, records: Iterable[tuple[str, bytes | None]], dropped: Iterable[str]
    ) -> None:
        if gone := [(case_id,) for case_id in dropped]:
            self._db.executemany("DELETE FROM cases WHERE id = ?", gone)
        self._db.executemany("INSERT OR REPLACE INTO cases (id, record) VALUES (?, ?)", records)

    def stage_floor(self, record: bytes) -> None:
        self._db.execute("INSERT OR REPLACE INTO notes VALUES ('floor', ?)", [record])

    def stage_outputs(self, feed: Feed, outputs: Iterable[msgspec.Struct]) -> None:
        rows = zip(map(msgspec.json.Encoder().encode, outputs))
        self._db.executemany(f'INSERT INTO "{feed}" (json) VALUES (?)', rows)

    def stage_pending_slices(self, slices: Iterable[Sequence[bytes]]) -> None:
        rows = zip(map(msgspec.msgpack.encode, slices))
        self._db.executemany("INSERT INTO pending (messages) VALUES (?)", rows)

    def stage_slice_applied(self) -> None:
        self._db.execute("DELETE FROM pending WHERE slice = (SELECT min(slice) FROM pending)")

    def stage_trim(self, feed: Feed, keep: int, unread_after: int | None) -> None:
        """Drops all but the newest `keep`, short of those that a publisher has yet to read."""
        newest = _newest(self._db, feed)
        last = newest - keep if unread_after is None else min(newest - keep, unread_after)
        self._db.execute(f'DELETE FROM "{feed}" WHERE cursor <= ?', [last])

    def stage_probe(self) -> None:
        """Makes the commit need 1 MiB: one that writes little succeeds on a disk that is full."""
        self._db.execute("INSERT OR REPLACE INTO probe VALUES (1, randomblob(1048576))")

    def commit(self, notes: Mapping[str, Any]) -> None:
        """Returns once the disk has it. `notes` is a copy, since this may run in a thread."""
        changed = notes.items() - self._stored_notes.items()
        self._db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", changed)
        self._db.commit()
        self._stored_notes = dict(notes)

    def rollback(self) -> None:
        self._db.rollback()


def _keep_private(folder: Path) -> None:
    """Closes files that anyone may read. Access for a group alone was given on purpose, and stays.

    SQLite gives the files that it adds beside the database the same permissions.
    """
    if not (folder / DATABASE).exists():
        (folder / DATABASE).touch(PRIVATE_FILE)
    for file in folder.glob(f"{DATABASE}*"):
        if file.stat().st_mode & stat.S_IRWXO:
            try:
                file.chmod(PRIVATE_FILE)
            except OSError as error:
                logger.warning("any user may read %s, and it stays so: %s", file, error.strerror)


def _newest(db: sqlite3.Connection, feed: Feed) -> int:
    return db.execute(f'SELECT max(cursor) FROM "{feed}"').fetchone()[0] or 0


def _check_format(db: sqlite3.Connection, folder: Path) -> None:
    if (found := db.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
        raise FloorcastError(
            f"the state in {folder} has format {found}, and this floorcast reads format {FORMAT}: "
            "run the release that wrote it, or choose another folder"
        )


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except filelock.Timeout:
        raise FloorcastError(
            f"another server is using the state in {folder}: stop it, or choose another folder"
        ) from None
    except sqlite3.DatabaseError as error:
        raise FloorcastError(
            f"cannot open {folder / DATABASE}: {error}. Check the folder's permissions and free "
            "space, or restore it from a backup"
        ) from None
