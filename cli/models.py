"""`floorcast models`."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from floorcast.cli.options import ModelOption

if TYPE_CHECKING:
    from msgspec import Raw

models = Typer(help="See a model's versions, and choose the one to serve.", no_args_is_help=True)


@models.command("list")
def list_versions(
    model: ModelOption,
    decisions: Annotated[
        int, Option(min=0, help="How many of the trainer's decisions to show.")
    ] = 10,
) -> None:
    """Show the versions, whether their floor counts, and what the trainer has decided."""
    from floorcast import models
    from floorcast.eventlog import FloorcastError
    from floorcast.training.retraining.decision import decisions_in

    store = models.ModelStore(model)
    served = store.current()
    for version in store.versions():
        try:
            about = store.describe(version)
            summary = f"{about.saved:%Y-%m-%d %H:%M} UTC  {about.origin}{_floor_note(about.card)}"
        except (FloorcastError, ValueError):
            summary = "cannot be read"
        print(f"{'*' if version == served else ' '} {version:>4}  {summary}")
    if store.pinned():
        print(f"Rolled back to {served}. The trainer rests until: floorcast models promote VERSION")
    for decision in decisions_in(store)[-decisions:] if decisions else ():
        print(decision)


def _floor_note(card: "Raw") -> str:
    """It reads the card's floor alone, since the whole card would import PyTorch."""
    from floorcast.models.floor.floor_model import FloorModel

    stored = json.loads(bytes(card)).get("floor")
    if stored and (floor := FloorModel.model_validate(stored)).is_proven:
        return f"; the floor counts for {floor.remaining.share:.0%}"
    return "; the floor does not count"


@models.command()
def promote(
    version: Annotated[str, Argument(help="The version to serve.")], model: ModelOption
) -> None:
    """Serve this version. It ends a rollback, so the trainer goes on from here."""
    from floorcast import models

    models.ModelStore(model).promote(version)
    print(f"Version {version} is served")


@models.command()
def rollback(
    model: ModelOption,
    version: Annotated[
        str | None, Argument(help="The version to serve; the one before unless given.")
    ] = None,
) -> None:
    """Serve an earlier version until the next `promote` or `train`, whatever the trainer finds."""
    from floorcast import models

    version = models.ModelStore(model).roll_back(version)
    print(f"Version {version} is served until: floorcast models promote VERSION")
