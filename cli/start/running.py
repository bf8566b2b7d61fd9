"""The last stage of `start`: serve, load the log, show the board, and keep training."""

import asyncio
import sys
import threading
import time
import webbrowser
from contextlib import closing, suppress
from functools import partial
from math import inf
from pathlib import Path
from zoneinfo import ZoneInfo

from floorcast.cli.console import note, showing_progress
from floorcast.cli.plant_folder import LOG, MODEL, STATE
from floorcast.cli.settings import Settings
from floorcast.cli.start.preparing import say
from floorcast.cli.start.trainer_process import keep_training
from floorcast.eventlog import FloorcastError
from floorcast.eventlog.durations import DAY, as_datetime
from floorcast.stream import Engine
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.reloading.following import following
from floorcast.stream.server.runner import running_server
from floorcast.stream.server.store import StateReader
from floorcast.stream.sources.follower import SourceFollower
from floorcast.stream.web.serving import DEFAULT_PORT, listen, stop_on_signal

PORTS_TRIED = 20
OLD_DAYS = 7


def free_port(settings: Settings) -> int:
    """A port that was asked for must be free, since links and other programs may lead to it."""
    if settings.port is not None:
        listen(settings.host, settings.port).close()
        return settings.port
    for port in range(DEFAULT_PORT, DEFAULT_PORT + PORTS_TRIED):
        with suppress(FloorcastError):
            listen(settings.host, port).close()
            return port
    return 0


def run(folder: Path, settings: Settings, opens_browser: bool) -> None:
    """Serves until SIGTERM or Ctrl+C."""

    async def go_live(url: str, source: SourceFollower) -> None:
        await _show_loading(source)
        _announce(url, folder, settings, source, board.timezone)
        if opens_browser and sys.stdout.isatty():
            # A browser that runs in the terminal returns only when it is closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        await keep_training(folder)

    async def main() -> None:
        stop, source = stop_on_signal(), asyncio.Future[SourceFollower]()
        new_engine = partial(Engine, in_force.model, settings, settings, in_force.rules)
        server = running_server(
            new_engine, folder / STATE, settings, board, in_force, on_source=source.set_result
        )
        async with server as url, asyncio.TaskGroup() as tasks:
            live = tasks.create_task(go_live(url, await source))
            await stop.wait()
            live.cancel()

    print("4/4 Loading the orders", flush=True)
    with following(folder / MODEL, settings.device, settings.rules, settings) as in_force:
        board = BoardSettings.of(in_force.model, settings, settings)
        asyncio.run(main())
    print("Stopped. The same command goes on from here.")


async def _show_loading(source: SourceFollower) -> None:
    has_waited = False
    with showing_progress("Loading the bookings") as progress:
        while not source.has_polled():
            if source.is_waiting and not has_waited:
                note("  - An export may still be being written, so it is given up to a minute.")
            has_waited |= source.is_waiting
            total = max(progress.total or 0, source.backlog)
            progress.total, progress.done = total or None, total - source.backlog
            await asyncio.sleep(0.1)


def _announce(
    url: str, folder: Path, settings: Settings, source: SourceFollower, zone: str
) -> None:
    with closing(StateReader(folder / STATE)) as reader:
        floor = reader.floor()
    last_step = FloorState.load(floor).clock.last_step if floor else time.time()
    if source.faults:
        say(f"The board may lack bookings until this is mended: {source.faults[0]}")
    elif -inf < last_step < time.time() - OLD_DAYS * DAY:
        day = f"{as_datetime(last_step, ZoneInfo(zone)):%d %b %Y}"
        say(
            f"The last booking is from {day}, so the board shows the plant as it was then, and "
            "its dates run on from that day."
        )
    say(f"New bookings in {settings.source} reach the board by themselves.")
    say(f"What floorcast does from here on is logged in {folder / LOG}")
    print(f"\nThe board is at {url}\nCtrl+C stops it.", flush=True)
