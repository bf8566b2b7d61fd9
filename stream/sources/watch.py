"""Watches a folder, or a single file, for exports that are new and written to their end."""

import hashlib
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.files.folder import list_exports
from floorcast.eventlog.location import Location
from floorcast.stream.sources.store import SourceStore

T = TypeVar("T")

SETTLE_SECONDS = 5
"""A file is read once it has not changed for so long, or for one poll if that is shorter."""
STALLED_SECONDS = 60
"""A text file with no line break at its end waits this long, since its writer may have stalled."""
_OF_LINES = re.compile(r"(?i)\.(?:[ct]sv|txt|dat|jsonl|ndjson)")


class FileVersion(NamedTuple):
    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> "FileVersion":
        stat = path.stat()
        return cls(stat.st_size, stat.st_mtime_ns)


class ExportWatch:
    def __init__(
        self,
        kind: str,
        place: Path,
        excluded: Location | None,
        store: SourceStore,
        poll_seconds: float,
    ) -> None:
        """`kind` tells the store's files of the log from those of the orders."""
        self._kind, self._place, self._excluded, self._store = kind, place, excluded, store
        self._settle_seconds = min(poll_seconds, SETTLE_SECONDS)
        self._unread: dict[Path, tuple[FileVersion, float]] = {}
        """Each unread file's version, and the time since which it has not changed."""
        self._refused: dict[tuple[Path, FileVersion], str] = {}
        self._has_looked = False

    @property
    def faults(self) -> list[str]:
        return list(self._refused.values())

    def is_waiting(self) -> bool:
        """Looks at the files, and says whether one may still be being written."""
        query = "SELECT name, size, modified FROM files WHERE kind = ?"
        read = set(self._store.db.execute(query, [self._kind]))
        paths = (
            list_exports(self._place, self._excluded)[0] if self._place.is_dir() else [self._place]
        )
        unread, now = {}, time.time()
        for path in paths:
            if (path.name, *(version := FileVersion.of(path))) in read:
                continue
            # Another machine's clock may have dated the file, so that counts only at the start.
            written = now if self._has_looked else min(version.modified / 1e9, now)
            known, since = self._unread.get(path, (None, now))
            unread[path] = version, since if known == version else written
        self._unread, self._has_looked = unread, True
        present = {(path, version) for path, (version, _) in unread.items()}
        self._refused = {file: why for file, why in self._refused.items() if file in present}
        return not all(map(self._has_settled, unread))

    def take(self, read: Callable[[list[Path]], T]) -> T | None:
        """What `read` makes of the files that are ready, which it is given oldest first.

        A refused file is tried again when it changes, or when another file has been read, since
        that may have shown its format.
        """
        digests = {}
        for path, (version, _) in self._unread.items():
            if (path, version) not in self._refused and self._has_settled(path):
                with path.open("rb") as file:
                    digests[path] = hashlib.file_digest(file, "blake2b").digest()
        paths = [path for path, digest in digests.items() if self._is_new(path, digest)]
        earlier = set(self._refused)
        try:
            result = read(paths) if paths else None
        except FloorcastError:
            paths = [path for path in paths if self._is_readable(path, read)]
            result = read(paths) if paths else None
        for path, digest in digests.items():
            version, _ = self._unread[path]
            if FileVersion.of(path) != version:
                raise FloorcastError(f"{path} was changed while it was read")
            if (path, version) not in self._refused:
                row = self._kind, path.name, *version, digest
                self._store.db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", row)
        if paths:
            self._refused = {f: why for f, why in self._refused.items() if f not in earlier}
        return result

    def _has_settled(self, path: Path) -> bool:
        (size, _), since = self._unread[path]
        waited = time.time() - since
        if not size or waited < self._settle_seconds:
            return False
        if waited >= STALLED_SECONDS or not _OF_LINES.fullmatch(path.suffix):
            return True
        with path.open("rb") as file:
            file.seek(max(size - 2, 0))
            return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))  # UTF-16 ends in a zero.

    def _is_new(self, path: Path, digest: bytes) -> bool:
        """A file that was only touched or renamed must not undo what later ones have said."""
        query = "SELECT digest FROM files WHERE kind = ? AND name = ?"
        if last := self._store.value(query, self._kind, path.name):
            return bool(last != digest)
        query = "SELECT 1 FROM files WHERE kind = ? AND digest = ?"
        return not self._store.value(query, self._kind, digest)

    def _is_readable(self, path: Path, read: Callable[[list[Path]], object]) -> bool:
        try:
            read([path])
        except FloorcastError as error:
            reason = str(error) if path.name in str(error) else f"{path.name}: {error}"
            self._refused[path, self._unread[path][0]] = reason
            return False
        return True
