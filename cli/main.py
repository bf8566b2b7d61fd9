"""The `floorcast` command. Commands import what they need when they run, so help is quick."""

import gc
import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from floorcast.cli.backtest import backtest
from floorcast.cli.backup import backup, restore
from floorcast.cli.board import board
from floorcast.cli.console import guard_output
from floorcast.cli.demo import demo
from floorcast.cli.evaluate import evaluate
from floorcast.cli.explain import explain
from floorcast.cli.forecast import forecast
from floorcast.cli.logs import convert, inspect
from floorcast.cli.models import models
from floorcast.cli.publish import publish
from floorcast.cli.replay import replay
from floorcast.cli.routes import routes
from floorcast.cli.rules import rules
from floorcast.cli.schema import schema
from floorcast.cli.serve import serve
from floorcast.cli.shop import shop
from floorcast.cli.simulate import simulate
from floorcast.cli.start import start
from floorcast.cli.train import train
from floorcast.cli.trainer import trainer
from floorcast.cli.worker import worker
from floorcast.eventlog.errors import FloorcastError

app = typer.Typer(
    help="Predicts each work order's next step, finish time and remaining route.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
LOGS, MODELS, LIVE, SHOP = "Your log", "Models", "Live", "Try it on a simulated shop"
for panel, commands in {
    SHOP: (demo, simulate),
    LOGS: (start, inspect, convert),
    MODELS: (backtest, train, evaluate, forecast, replay, explain, routes),
    LIVE: (serve, publish, worker, board, trainer, backup, restore, schema),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(shop, name="shop", rich_help_panel=SHOP)
app.add_typer(rules, name="rules", rich_help_panel=LOGS)
app.add_typer(models, name="models", rich_help_panel=MODELS)


def _show_version(asked: bool) -> None:
    if asked:
        print("floorcast", metadata.version("floorcast"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # The default network gains little from threads, and beside a busy process they only spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # A batch makes thousands of objects, and hardly ever a cycle.
    guard_output()
    try:
        app()
    except FloorcastError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
