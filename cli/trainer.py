"""`floorcast trainer`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from floorcast.cli.console import log_to_stderr
from floorcast.cli.options import Broker, Config, Device, Host, ModelOption, TopicPrefix


def trainer(
    model: ModelOption,
    broker: Broker = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="The state folder of a running `serve`.")
    ] = None,
    topic_prefix: TopicPrefix = None,
    host: Host = None,
    # Not the `port` setting, which a server that shares its settings has taken.
    port: Annotated[
        int, Option(envvar="FLOORCAST_TRAINER_PORT", help="For health and metrics; 0 is any.")
    ] = 0,
    device: Device = None,
    config: Config = None,
) -> None:
    """Keep a model right: retrain and recalibrate it on the live cases."""
    import asyncio

    from floorcast import models
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import FloorcastError
    from floorcast.stream.trainer.running import LiveTrainer
    from floorcast.stream.trainer.sources import from_kafka, from_state
    from floorcast.training.retraining.trainer import Trainer

    flags = {"host": host, "port": port, "device": device}
    settings = load_settings(config, broker=broker, topic_prefix=topic_prefix, **flags)
    if (state and broker) or not (state or settings.broker):
        raise FloorcastError("give either --broker HOST:PORT or --state DIR")
    log_to_stderr()
    source = from_state(state) if state else from_kafka(settings)
    store = models.ModelStore(model)
    retraining = Trainer(store, settings, settings.device)
    asyncio.run(LiveTrainer(retraining, store, settings.trainer_poll_seconds).run(source, settings))
