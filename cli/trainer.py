"""`floorcast trainer`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from floorcast.cli.console import log_to_stderr
from floorcast.cli.kafka import Broker, TopicPrefix
from floorcast.cli.options import Config, Device, ModelStore


def trainer(
    model: ModelStore,
    broker: Broker = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="The state folder of a running `serve`.")
    ] = None,
    topic_prefix: TopicPrefix = None,
    device: Device = None,
    config: Config = None,
) -> None:
    """Keep a model right: retrain and recalibrate it on the live cases."""

    from floorcast import models
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import FloorcastError
    from floorcast.stream.trainer.running import run_trainer
    from floorcast.stream.trainer.sources import from_kafka, from_state
    from floorcast.training.retraining.trainer import Trainer

    settings = load_settings(config, broker=broker, topic_prefix=topic_prefix, device=device)
    if (state and broker) or not (state or settings.broker):
        raise FloorcastError("give either --broker HOST:PORT or --state DIR")
    log_to_stderr()
    source = from_state(state) if state else from_kafka(settings)
    judge = Trainer(models.ModelStore(model), settings, settings.device)
    run_trainer(judge, source, settings.trainer_poll_seconds)
