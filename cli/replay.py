"""`floorcast replay`."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from floorcast.cli.console import note, show_rejections, showing_progress
from floorcast.cli.options import (
    Config,
    DecoderOption,
    Device,
    LogPath,
    ModelOption,
    Rules,
    check_outputs,
)
from floorcast.cli.reading import Reading, reads_log
from floorcast.eventlog.location import Location

if TYPE_CHECKING:
    from floorcast.cli.settings import Settings
    from floorcast.eventlog import Log
    from floorcast.stream import Engine

REPLAYING = "Replaying the messages"


@reads_log
def replay(
    log: LogPath,
    model: ModelOption,
    output: Annotated[Path, Option(help="Where to write the predictions, as JSON Lines.")],
    alerts: Annotated[Path | None, Option(help="Where to write the alerts.")] = None,
    daily: Annotated[
        Path | None, Option(help="Where to write each open order's forecast at each midnight.")
    ] = None,
    rules: Rules = None,
    decoder: DecoderOption = None,
    retrain: Annotated[
        bool, Option("--retrain", help="Also run the trainer, on a copy of the model store.")
    ] = False,
    device: Device = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Predict after each event of a log, as if it were arriving live."""
    from msgspec.json import Encoder

    from floorcast import stream
    from floorcast.cli.settings import load_settings
    from floorcast.models.features.input_stats import InputTotals
    from floorcast.stream.alert_backtest import AlertBacktest
    from floorcast.stream.open_orders import DailyForecasts

    settings = load_settings(config, rules=rules, decoder=decoder, device=device, **reading)
    check_outputs([output, alerts, daily], [log, config, settings.rules, settings.orders])
    engine, history = engine_and_log(log, model, settings)
    days = DailyForecasts(engine, history) if daily else None
    pauses = days.pauses if days else []

    lines, backtest, inputs = Encoder().encode_lines, AlertBacktest(), InputTotals()
    predicted = alerted = rejected = repeated = 0
    with ExitStack() as stack:
        progress = stack.enter_context(showing_progress(REPLAYING, len(history.timestamps())))
        if retrain:
            from floorcast.stream.trainer.rehearsal import rehearsing, replay_retraining

            trainer = stack.enter_context(rehearsing(model, settings, settings.device))
            steps = replay_retraining(engine, history.json_lines(), trainer, note, pauses)
        else:
            steps = stream.replay(engine, history.json_lines(), pauses=pauses)
        predictions = stack.enter_context(output.open("wb"))
        alert_file = stack.enter_context(Path(alerts or os.devnull).open("wb"))
        daily_file = stack.enter_context(Path(daily or os.devnull).open("wb"))
        for step in steps:
            predictions.write(lines(step.predictions))
            alert_file.write(lines(step.alerts))
            if days:
                daily_file.writelines(map(lines, days.after(step)))
            backtest.add(step.alerts, step.changed)
            inputs.add(step.input_stats)
            show_rejections(step.rejections, progress.done, rejected)
            predicted += len(step.predictions)
            alerted += len(step.alerts)
            rejected += len(step.rejections)
            repeated += step.repeats
            progress.done += len(step.messages)
    summary = f"{predicted:,} predictions and {alerted:,} alerts"
    print(f"{summary}; {repeated:,} repeats ignored, {rejected:,} rejected", file=sys.stderr)
    for field, count in inputs.unseen.items():
        if count:
            print(f"{count:,} events had a rare or new {field}", file=sys.stderr)
    for name in inputs.never_sent(engine.model.card.leans_on):
        print(f"The model leans on {name}, which no event had", file=sys.stderr)
    print(backtest.score(engine.clock), file=sys.stderr)


def engine_and_log(log: Location, model: str, settings: "Settings") -> tuple["Engine", "Log"]:
    """A fresh engine, and the log as its model reads it. Notes on both go to the terminal."""
    from floorcast.eventlog import read_log
    from floorcast.models import load_model
    from floorcast.stream import Engine

    trained = load_model(model, settings.device)
    history = read_log(log, settings, trained.log_format)
    rulebook = settings.rulebook(history.format, trained.card.vocabulary.activities)
    for name in rulebook.unknown_names(trained.card.vocabulary) if rulebook else ():
        note(f"{settings.rules}: {name}")
    for text in history.notes:
        note(text)
    return Engine(trained, settings, settings, rulebook), history
