"""`floorcast board`."""

from typing import Annotated

from typer import Option

from floorcast.cli.console import log_to_stderr
from floorcast.cli.options import Broker, Config, Device, Host, Port, Rules, TopicPrefix

BoardModel = Annotated[
    str | None,
    Option(
        envvar="FLOORCAST_MODEL", help="The workers' model: adds planning, explanations and routes."
    ),
]


def board(
    broker: Broker = None,
    model: BoardModel = None,
    rules: Rules = None,
    topic_prefix: TopicPrefix = None,
    host: Host = None,
    port: Port = None,
    timezone: Annotated[
        str | None, Option(help="The plant's zone; the model's unless set.")
    ] = None,
    device: Device = None,
    config: Config = None,
) -> None:
    """Serve the planner's board for a Kafka cluster, on port 8000."""
    import asyncio

    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import FloorcastError
    from floorcast.stream import Engine
    from floorcast.stream.board.cluster import run_board
    from floorcast.stream.board.settings import BoardSettings
    from floorcast.stream.reloading.following import following

    flags = {"rules": rules, "host": host, "port": port, "timezone": timezone, "device": device}
    settings = load_settings(config, broker=broker, topic_prefix=topic_prefix, **flags)
    log_to_stderr()
    if not model:
        if rules:
            raise FloorcastError("--rules needs --model")
        asyncio.run(run_board(settings, settings, BoardSettings.of(None, settings, settings)))
        return
    with following(model, settings.device, settings.rules, settings) as in_force:
        engine = Engine(in_force.model, settings, settings, in_force.rules)
        view = BoardSettings.of(in_force.model, settings, settings)
        asyncio.run(run_board(settings, settings, view, engine, in_force))
