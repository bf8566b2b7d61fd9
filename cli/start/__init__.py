"""`floorcast start`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from floorcast.cli.console import log_to_stderr
from floorcast.cli.options import Host, LogPath, check_outputs
from floorcast.cli.plant_folder import DEFAULT_FOLDER, LOG, SETUP, Folder
from floorcast.cli.reading import Reading, reads_log
from floorcast.eventlog.errors import FloorcastError


@reads_log
def start(
    log: LogPath,
    folder: Folder = DEFAULT_FOLDER,
    port: Annotated[
        int | None, Option(help="The board's port. Unless set, the first free one from 8000 on.")
    ] = None,
    host: Host = None,
    browser: Annotated[bool, Option(help="From a terminal, open the board.")] = True,
    *,
    reading: Reading,
) -> None:
    """From an export to a live board: read, learn, test, serve, follow the log and keep learning.

    Run it again, and it goes on where it was.
    """
    import filelock

    check_outputs([folder / SETUP], [log])
    if isinstance(log, Path) and not folder.exists():
        log.stat()  # A mistyped name leaves no folder behind.
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / "lock", timeout=0).acquire()
    except filelock.Timeout:
        raise FloorcastError(
            f"floorcast is running in {folder} already: stop it, or choose another --dir"
        ) from None

    with held:
        from floorcast.cli.start.preparing import prepare, settings_in
        from floorcast.cli.start.running import free_port, run

        log_to_stderr(folder / LOG)
        flags = {"source": log, "port": port, "host": host, **reading}
        settings = settings_in(folder, **flags)
        check_outputs([settings.dates_file], [log, settings.orders])
        free_port(settings)  # One that is taken is refused before the long part.
        prepare(log, folder, reading)
        settings = settings_in(folder, **flags)
        settings.port = free_port(settings)
        run(folder, settings, browser)
