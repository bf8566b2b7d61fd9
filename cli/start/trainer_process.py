"""The trainer beside `start`'s server, in a process of its own so that it holds up no event.

The process ends when its input does, so also if the server is killed.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
from pathlib import Path

from floorcast.cli.console import guard_output, log_to_stderr
from floorcast.cli.plant_folder import LOG, MODEL, SETTINGS, STATE
from floorcast.cli.trainer import trainer
from floorcast.eventlog.errors import FloorcastError

RESTART_SECONDS = 600

logger = logging.getLogger(__name__)


async def keep_training(folder: Path) -> None:
    """Runs until it is cancelled. The model store is whole however the trainer ends."""
    # -P keeps the working folder off the import path, as it is for the server.
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    while True:
        process = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.PIPE)
        assert process.stdin
        try:
            await process.wait()
        finally:
            process.stdin.close()
            await process.wait()
        logger.error(
            "the trainer ended with status %s. The model serves on, and the trainer starts again "
            "in %d minutes",
            process.returncode,
            RESTART_SECONDS // 60,
        )
        await asyncio.sleep(RESTART_SECONDS)


def _train(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches every process of a terminal.
    threading.Thread(target=_end_with_input, daemon=True).start()
    guard_output()
    log_to_stderr(folder / LOG)
    try:
        store, state, config = str(folder / MODEL), folder / STATE, folder / SETTINGS
        trainer(store, state=state, host="127.0.0.1", config=config)
    except (FloorcastError, OSError) as error:
        sys.exit(f"error: {error}")


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    _train(Path(sys.argv[1]))
