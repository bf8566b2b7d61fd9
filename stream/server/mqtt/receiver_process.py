"""The receiver as a process of its own, so that neither the engine nor the GIL holds it up.

The server writes it `ReceiverSettings`, and then each cursor up to which the inbox is applied. It
answers with a `Bulletin` a line. It stops when its input ends, so also if the server is killed.
"""

import asyncio
import logging
import os
import signal
import sqlite3
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from io import FileIO
from pathlib import Path

import filelock
from msgspec import Struct, json

from floorcast.eventlog import FloorcastError
from floorcast.stream.server.mqtt.inbox import INBOX, InboxWriter
from floorcast.stream.server.mqtt.receiver import Receiver, ReceiverSettings, ReceiverStatus

MAX_BULLETIN_BYTES = 16 * 2**20
LOCK_SECONDS = 30
"""The receiver of a server that was killed may still be finishing."""

logger = logging.getLogger(__name__)


class Bulletin(Struct):
    status: ReceiverStatus | None = None
    log: list[tuple[int, str]] = []
    """The level and the text of each record since the last bulletin."""
    failure: str | None = None


class ReceiverProcess:
    """The server's end."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._input, self._output = process, process.stdin, process.stdout

    def send(self, message: ReceiverSettings | int) -> None:
        self._input.write(json.encode(message) + b"\n")

    async def follow(self, on_status: Callable[[ReceiverStatus], None]) -> None:
        """Passes on what the receiver says, and raises if it stops."""
        async for line in self._output:
            bulletin = _logged(line)
            if bulletin.failure:
                raise FloorcastError(bulletin.failure)
            if bulletin.status:
                on_status(bulletin.status)
        raise FloorcastError(
            f"the process that receives from MQTT ended with status {await self._process.wait()}: "
            "check the machine's memory, and start the server again"
        )

    async def stop(self) -> None:
        self._input.close()
        async for line in self._output:
            _logged(line)
        await self._process.wait()


@asynccontextmanager
async def receiver_process(settings: ReceiverSettings) -> AsyncIterator[ReceiverProcess]:
    pipe = asyncio.subprocess.PIPE
    # -P keeps the working folder off the import path, as it is for the server.
    command = [sys.executable, "-P", "-m", __name__]
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, limit=MAX_BULLETIN_BYTES
    )
    logger.info("process %d receives from MQTT", process.pid)
    receiver = ReceiverProcess(process)
    try:
        receiver.send(settings)
        yield receiver
    finally:
        await receiver.stop()


def _logged(line: bytes) -> Bulletin:
    bulletin = json.decode(line, type=Bulletin)
    for level, text in bulletin.log:
        logger.log(level, "%s", text)
    return bulletin


# The rest runs in the receiver's process.


class _Bulletins(logging.Handler):
    """Keeps only the latest status while the server is too busy to read, so it never waits."""

    def __init__(self) -> None:
        super().__init__()
        self._next, self._due, self._closing = Bulletin(), asyncio.Event(), False

    def emit(self, record: logging.LogRecord) -> None:
        self._next.log.append((record.levelno, record.getMessage()))
        self._due.set()

    def tell(self, status: ReceiverStatus) -> None:
        self._next.status = status
        self._due.set()

    def finish(self, failure: str | None) -> None:
        self._next.failure, self._closing = failure, True
        self._due.set()

    async def send(self) -> None:
        with suppress(OSError), FileIO(sys.stdout.fileno(), "w", closefd=False) as output:
            while not self._closing or self._due.is_set():
                await self._due.wait()
                self._due.clear()
                bulletin, self._next = self._next, Bulletin()
                await asyncio.to_thread(output.write, json.encode(bulletin) + b"\n")


async def _receive(settings: ReceiverSettings, from_server: FileIO) -> None:
    loop, applied = asyncio.get_running_loop(), asyncio.Queue[int | None]()

    def read_cursors() -> None:
        for line in from_server:
            loop.call_soon_threadsafe(applied.put_nowait, int(line))
        loop.call_soon_threadsafe(applied.put_nowait, None)

    threading.Thread(target=read_cursors, daemon=True).start()
    bulletins, folder, failure = _Bulletins(), Path(settings.folder), None
    own_log = logging.getLogger("floorcast")
    own_log.addHandler(bulletins)
    own_log.setLevel(logging.INFO)
    sending = asyncio.create_task(bulletins.send())
    try:
        with (
            filelock.FileLock(folder / "mqtt-lock", timeout=LOCK_SECONDS, mode=0o600),
            closing(InboxWriter(folder)) as inbox,
        ):
            await Receiver(settings, inbox, bulletins.tell).run(applied)
    except* (sqlite3.DatabaseError, OSError) as errors:
        failure = (
            f"cannot use {folder / INBOX}: {errors.exceptions[0]}. Check the folder's permissions "
            "and free space. Removing the file loses only the events that wait in it"
        )
    bulletins.finish(failure)
    await sending


def main() -> None:
    # Ctrl+C and systemd signal the whole group, and the server says when to stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.umask(0o077)  # The inbox holds real orders.
    from_server = FileIO(sys.stdin.fileno(), closefd=False)
    if line := from_server.readline():
        asyncio.run(_receive(json.decode(line, type=ReceiverSettings), from_server))


if __name__ == "__main__":
    main()
