"""`floorcast forecast`."""

import codecs
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Option

from floorcast.cli.console import show_rejections, showing_progress
from floorcast.cli.options import (
    Config,
    DecoderOption,
    Device,
    LogPath,
    ModelOption,
    Rules,
    assignments,
    check_reports,
)
from floorcast.cli.reading import Reading, reads_log
from floorcast.cli.replay import REPLAYING, engine_and_log
from floorcast.eventlog.errors import FloorcastError, naming

if TYPE_CHECKING:
    from floorcast.eventlog import Log
    from floorcast.stream import Engine
    from floorcast.stream.open_orders import LatestForecast

PANEL = "Planning"


@reads_log
def forecast(
    log: LogPath,
    model: ModelOption,
    output: Annotated[
        Path | None, Option(help="Where to write a line for each order, as JSON Lines.")
    ] = None,
    centres: Annotated[
        Path | None,
        Option(help="Where to write each work centre's queue and load.", rich_help_panel=PANEL),
    ] = None,
    scenario: Annotated[
        Path | None,
        Option(help="Messages that have not happened, as JSON Lines.", rich_help_panel=PANEL),
    ] = None,
    quote: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE", help="Quote an order with this attribute.", rich_help_panel=PANEL
        ),
    ] = None,
    step: Annotated[
        list[str] | None,
        Option(metavar="ACTIVITY", help="The quoted order's next step.", rich_help_panel=PANEL),
    ] = None,
    due: Annotated[
        str | None,
        Option(metavar="DATE", help="The date that its customer asks for.", rich_help_panel=PANEL),
    ] = None,
    suggest: Annotated[
        bool, Option("--suggest", help="List moves that save days late.", rich_help_panel=PANEL)
    ] = False,
    suggest_for: Annotated[
        str | None, Option(metavar="ID", help="The same for one order.", rich_help_panel=PANEL)
    ] = None,
    rules: Rules = None,
    decoder: DecoderOption = None,
    device: Device = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Forecast each order that has not ended, as of the log's last message."""
    from msgspec.json import Encoder

    from floorcast.cli.settings import load_settings
    from floorcast.stream.open_orders import open_orders
    from floorcast.stream.planning import wording

    attributes = assignments(quote, "--quote")
    quotes, suggests = bool(quote or step or due), bool(suggest or suggest_for)
    if not (output or centres or scenario or quotes or suggests):
        raise FloorcastError("give --output, --centres, --scenario, --quote or --suggest")
    if scenario and (quotes or suggests):
        raise FloorcastError("quotes and suggestions are for the floor as it is; drop --scenario")
    settings = load_settings(config, rules=rules, decoder=decoder, device=device, **reading)
    check_reports([output, centres], [log, config, settings.rules, settings.orders, scenario])
    settings.retained_cases = sys.maxsize  # A dormant order must keep its history.
    engine, history = engine_and_log(log, model, settings)
    messages = _read_scenario(scenario, engine) if scenario else []

    latest, rejected = _replayed(engine, history)
    planner, zone = latest.planner(), ZoneInfo(engine.model.log_format.timezone)
    with showing_progress("Forecasting the open orders"):
        as_it_is = planner.outlooks()
    late = sum((order.late_probability or 0) >= settings.late_threshold for order in as_it_is)
    as_of = f" as of {clock:%Y-%m-%d %H:%M} UTC" if (clock := latest.as_of()) else ""
    summary = f"{len(as_it_is):,} orders have not ended{as_of}, and {late:,} are likely to be late"
    print(f"{summary}; {rejected:,} messages rejected", file=sys.stderr)

    lines, encode = [], Encoder().encode_lines
    with showing_progress("Planning"):
        if scenario:
            with naming(scenario):
                lines += wording.of_scenario(planner.scenario(messages), zone)
        if quotes:
            lines += wording.of_quote(planner.quote(attributes, step, due), zone)
        if suggests:
            lines += wording.of_suggestions(planner.suggestions(suggest_for), bool(suggest_for))
        if centres:
            centres.write_bytes(encode((capacity := planner.capacity(messages)).centres))
            lines += wording.of_capacity(capacity)
        if output:
            orders = planner.outlooks(messages) if messages else as_it_is
            output.write_bytes(encode(open_orders(orders, planner.clock, with_steps=True)))
    for line in lines:
        print(line)


def _read_scenario(path: Path, engine: "Engine") -> list[bytes]:
    """The file's messages. They are read once now, so that a typing error costs no replay."""
    from floorcast.stream.planning.messages import read_scenario

    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    messages = [line for line in text.splitlines() if line.strip()]
    with naming(path):
        read_scenario(messages, engine.decoder, datetime.now(UTC))
    return messages


def _replayed(engine: "Engine", history: "Log") -> tuple["LatestForecast", int]:
    """The open orders at the log's end, and how many messages were rejected."""
    from floorcast import stream
    from floorcast.stream.open_orders import LatestForecast

    latest, rejected = LatestForecast(engine), 0
    with showing_progress(REPLAYING, len(history.timestamps())) as progress:
        for step in stream.replay(engine, history.json_lines()):
            latest.add(step)
            show_rejections(step.rejections, progress.done, rejected)
            progress.done += len(step.messages)
            rejected += len(step.rejections)
    return latest, rejected
