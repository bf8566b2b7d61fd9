"""`floorcast shop`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from floorcast.cli.console import log_to_stderr
from floorcast.cli.options import Broker, Config, Device, ModelOption, TopicPrefix
from floorcast.cli.train import show_scores, train_with_progress

shop = Typer(help="Run the simulated shop on Kafka, in place of a plant.", no_args_is_help=True)


@shop.command()
def train(model: ModelOption, device: Device = None, config: Config = None) -> None:
    """Learn a first model from the shop's past. A store that has a model is left as it is."""
    from floorcast import models
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import SHOP_CALENDAR, FloorcastError
    from floorcast.stream.live_shop import past_and_future

    settings, store = load_settings(config, device=device), models.ModelStore(model)
    with suppress(FloorcastError):
        print(f"{model} has version {store.current()} already")
        return
    past, _ = past_and_future()
    trained = train_with_progress(past, device=settings.device, calendar=SHOP_CALENDAR)
    show_scores(trained)
    print(f"Saved version {models.save_model(trained.model, model)} in {model}")


@shop.command()
def run(
    bookmark: Annotated[
        Path, Option(metavar="FILE", help="Keeps how far it has come, for the next start.")
    ],
    broker: Broker = None,
    rate: Annotated[float, Option(min=0.001, help="Bookings a second, at most.")] = 0.5,
    topic_prefix: TopicPrefix = None,
    config: Config = None,
) -> None:
    """Book on Kafka the steps that follow the shop's past, one after the other."""
    import asyncio

    from floorcast.cli.settings import load_settings
    from floorcast.stream.live_shop import book, past_and_future

    settings = load_settings(config, broker=broker, topic_prefix=topic_prefix)
    log_to_stderr()
    _, future = past_and_future()
    asyncio.run(book(future, settings, rate, bookmark))
