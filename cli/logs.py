"""`convert` and `inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, echo

from floorcast.cli.options import Config, LogPath, check_outputs
from floorcast.cli.reading import Reading, reads_log


@reads_log
def convert(
    log: LogPath,
    out: Annotated[Path, Argument(help="A .jsonl or .csv file, packed if .gz follows.")],
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Write a log's events as floorcast's own messages, in time order."""
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import read_log, write_log

    settings = load_settings(config, **reading)
    check_outputs([out], [log, config, settings.orders])
    history = read_log(log, settings)
    write_log(history.messages(), out)
    for note in history.notes:
        echo(note, err=True)
    echo(f"Wrote {len(history):,} events to {out}.", err=True)


@reads_log
def inspect(log: LogPath, config: Config = None, *, reading: Reading) -> None:
    """Show how a log is understood: its columns, cases, routes and floor, and what is left out."""
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import read_log
    from floorcast.eventlog.files.summary import describe
    from floorcast.training.floor import inspecting, wording

    settings = load_settings(config, **reading)
    history = read_log(log, settings)
    options = settings.calendar, settings.keep_attributes
    *sections, next_command = describe(history, *options).split("\n\n")
    if len(history):
        floor = inspecting.floor_of(history, *options, settings.floor)
        sections.append("\n  ".join(["Floor", *wording.details(floor)]))
    echo("\n\n".join([*sections, next_command]))
