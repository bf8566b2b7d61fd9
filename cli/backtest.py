"""`floorcast backtest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from floorcast.cli.console import showing_progress
from floorcast.cli.evaluate import write_reports
from floorcast.cli.options import (
    Config,
    Device,
    KeepAttributes,
    LogPath,
    Rules,
    assignments,
    check_reports,
)
from floorcast.cli.reading import Reading, reads_log

if TYPE_CHECKING:
    from floorcast.cli.settings import Settings
    from floorcast.eventlog import Log
    from floorcast.stream.backtest.results import Backtest


@reads_log
def backtest(
    log: LogPath,
    json: Annotated[Path | None, Option(dir_okay=False, help="Write the figures here.")] = None,
    html: Annotated[
        Path | None, Option(dir_okay=False, help="Write a report with plots here.")
    ] = None,
    model: Annotated[
        str | None, Option(help="Test this model's settings, and show the result on its board.")
    ] = None,
    rules: Rules = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="Test this preset.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a model setting.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same verdict.")] = 0,
    keep_attribute: KeepAttributes = None,
    device: Device = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Find out whether floorcast would have beaten your due dates and usual lead time."""
    from floorcast import eventlog, models
    from floorcast.cli.settings import load_settings
    from floorcast.stream.backtest.report import html_report

    settings = load_settings(
        config, rules=rules, device=device, keep_attributes=keep_attribute, **reading
    )
    if model and (preset or overrides):
        raise eventlog.FloorcastError(
            "--model brings its own settings; leave out --preset and --set"
        )
    changes = assignments(overrides, "--set", may_be_empty=True)
    model_config = models.preset(preset or "default", **changes)
    check_reports([json, html], [log, config, settings.rules, settings.orders])
    card = models.load_model(model, "cpu").card if model else None
    if card:
        settings.floor = settings.floor or card.floor_settings
        model_config, settings.calendar = card.config, settings.calendar or card.calendar
    history = eventlog.read_log(log, settings, card.log_format if card else None)
    result = backtest_with_progress(history, settings, config=model_config, seed=seed)
    print(*result.summary, "\n".join(result.notes), sep="\n\n")
    write_reports({json: result.json, html: lambda: html_report(result, log.name).encode()})
    if model:
        models.ModelStore(model).keep_backtest(result.json())
        print("\nThe board's Accuracy page shows this until there are enough live results.")


def backtest_with_progress(log: "Log", settings: "Settings", **options: Any) -> "Backtest":
    from floorcast.stream.backtest import playing

    rulebook = settings.rulebook(log.format, log.frame["activity"])
    with showing_progress("Splitting the log") as progress:
        return playing.backtest(
            log,
            settings,
            rules=rulebook,
            device=settings.device,
            floor_settings=settings.floor,
            keep_attributes=settings.keep_attributes,
            progress=progress.update,
            **options,
        )
