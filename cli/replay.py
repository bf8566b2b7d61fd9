"""`floorcast replay`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from floorcast.cli.options import Config, Device, LogPath, ModelStore, Rules
from floorcast.cli.reading import Reading, reads_log

MAX_REJECTIONS_SHOWN = 20


@reads_log
def replay(
    log: LogPath,
    model: ModelStore,
    output: Annotated[Path, Option(help="Where to write the predictions, as JSON Lines.")],
    alerts: Annotated[Path | None, Option(help="Where to write the alerts.")] = None,
    rules: Rules = None,
    decoder: Annotated[
        Literal["shortlist", "greedy", "beam"] | None, Option(help="How suffixes are chosen.")
    ] = None,
    device: Device = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Predict after each event of a log, as if it were arriving live."""
    from msgspec.json import Encoder

    from floorcast import stream
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import FloorcastError, read_log
    from floorcast.models import load_model
    from floorcast.models.rules import load_rules

    settings = load_settings(config, rules=rules, decoder=decoder, device=device, **reading)
    paths = [path.resolve() for path in (log, settings.rules, output, alerts) if path]
    if len(set(paths)) < len(paths):
        raise FloorcastError("the log, --rules, --output and --alerts must be different files")
    trained = load_model(model, settings.device)
    history = read_log(log, settings, trained.log_format)
    rulebook = load_rules(settings.rules, history.format) if settings.rules else None
    engine = stream.Engine(trained, settings, settings, rulebook)
    for note in rulebook.strangers(trained.card.vocabulary) if rulebook else ():
        print(f"{settings.rules}: {note}", file=sys.stderr)
    for note in history.notes:
        print(note, file=sys.stderr)

    lines = Encoder().encode_lines
    taken = predicted = alerted = rejected = repeated = 0
    with output.open("wb") as predictions, Path(alerts or os.devnull).open("wb") as alert_file:
        for step in stream.replay(engine, history.messages()):
            predictions.write(lines(step.predictions))
            alert_file.write(lines(step.alerts))
            for rejection in step.rejections[: max(0, MAX_REJECTIONS_SHOWN - rejected)]:
                fault = ": ".join(filter(None, [rejection.field, rejection.reason]))
                print(f"rejected event {taken + rejection.index + 1}: {fault}", file=sys.stderr)
            predicted += len(step.predictions)
            alerted += len(step.alerts)
            rejected += len(step.rejections)
            repeated += step.repeats
            taken = predicted + rejected + repeated
    summary = f"{predicted:,} predictions and {alerted:,} alerts"
    print(f"{summary}; {repeated:,} repeats ignored, {rejected:,} rejected", file=sys.stderr)
    for field, count in engine.tally.unseen.items():
        if count:
            print(f"{count:,} events had a rare or new {field}", file=sys.stderr)
    for name in engine.never_sent():
        print(f"The model leans on {name}, which no event had", file=sys.stderr)
