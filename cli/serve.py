"""`floorcast serve`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from floorcast.cli.console import log_to_stderr
from floorcast.cli.options import (
    Config,
    Device,
    Host,
    ModelOption,
    PollSeconds,
    Port,
    Rules,
    WindowDays,
    check_outputs,
)
from floorcast.cli.reading import Reading, reads_log


@reads_log
def serve(
    model_store: ModelOption,
    state: Annotated[
        Path, Option(metavar="DIR", envvar="FLOORCAST_STATE", help="The folder that keeps cases.")
    ],
    rules: Rules = None,
    port: Port = None,
    host: Host = None,
    mqtt_url: Annotated[
        str | None, Option(help="Also take events from this broker, such as mqtt://localhost.")
    ] = None,
    source: Annotated[
        str | None,
        Option(metavar="LOG", help="Also follow this file, folder of exports or database URL."),
    ] = None,
    poll_seconds: PollSeconds = None,
    window_days: WindowDays = None,
    device: Device = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Monitor live events on this machine, with no broker: HTTP, MQTT, a folder or a database."""
    from floorcast.cli.settings import load_settings
    from floorcast.stream import Engine
    from floorcast.stream.board.settings import BoardSettings
    from floorcast.stream.reloading.following import following
    from floorcast.stream.server.runner import run_server

    log_to_stderr()
    settings = load_settings(
        config,
        rules=rules,
        port=port,
        host=host,
        mqtt_url=mqtt_url,
        source=source,
        poll_seconds=poll_seconds,
        window_days=window_days,
        device=device,
        **reading,
    )
    check_outputs([settings.dates_file], [settings.source, settings.orders])
    with following(model_store, settings.device, settings.rules, settings) as in_force:
        board = BoardSettings.of(in_force.model, settings, settings)
        new_engine = partial(Engine, in_force.model, settings, settings, in_force.rules)
        run_server(new_engine, state, settings, board, in_force)
