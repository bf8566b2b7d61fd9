"""`floorcast simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo


def simulate(
    out: Annotated[Path, Option(metavar="LOG", help="The file to write, such as shop.csv.")],
    cases: Annotated[int, Option(help="How many work orders.")] = 1000,
    seed: Annotated[int, Option(help="The same seed gives the same log.")] = 0,
    change_at: Annotated[
        float | None, Option(help="Change the process after this fraction of the orders.")
    ] = None,
    swings: Annotated[
        bool, Option("--swings", help="Let demand rise and fall, and machines fail for days.")
    ] = False,
) -> None:
    """Write the log of a simulated machine shop."""
    from floorcast import eventlog

    events = eventlog.simulate(cases, seed, change_at, swings=swings)
    eventlog.write_log(events, out)
    echo(f"Wrote {len(events):,} events of {cases:,} orders to {out}")
