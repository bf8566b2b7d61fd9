"""`floorcast demo`."""

import sys
from typing import Annotated

from typer import Option, launch

from floorcast.cli.options import Device
from floorcast.cli.train import show_scores, train_with_progress


def demo(
    cases: Annotated[int, Option(min=100, help="How many orders to simulate.")] = 1500,
    seconds: Annotated[
        float | None, Option(min=0, help="Stop after so long. Unless set, Ctrl+C stops it.")
    ] = None,
    port: Annotated[
        int, Option(min=0, max=65535, help="The board's port; any other if it is taken.")
    ] = 8000,
    browser: Annotated[bool, Option(help="From a terminal, open the board.")] = True,
    device: Device = "auto",
) -> None:
    """Simulate a machine shop, learn from its past, and watch it live on the board."""
    import asyncio
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from floorcast.eventlog import SHOP_CALENDAR
    from floorcast.models import load_model, save_model
    from floorcast.stream.board.demo import Shop, run_shop

    def announce(url: str) -> None:
        print(f"\nThe shop is running. Its board is at {url}\nCtrl+C stops it.", flush=True)
        if browser and sys.stdout.isatty():
            launch(url)

    shop = Shop.simulated(cases)
    print(f"Simulated {cases:,} orders. Learning from their first {len(shop.history):,} events.")
    trained = train_with_progress(shop.history, device=device, calendar=SHOP_CALENDAR)
    show_scores(trained)
    with TemporaryDirectory(prefix="floorcast-") as name:
        save_model(trained.model, store := Path(name, "model"))
        model = load_model(store, device or "auto")
        asyncio.run(run_shop(shop, model, Path(name), port, seconds, announce))
    print("\nNext, with a log of your own: floorcast start LOG")
