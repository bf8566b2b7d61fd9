"""`floorcast evaluate`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from floorcast.cli.console import showing_progress
from floorcast.cli.options import (
    SAMPLER_HELP,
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
    from floorcast.training.evaluation import Evaluation

# The groups of figures in each table, which must fit in 80 columns.
TABLES = (("Next activity", "Training"), ("Next event", "Remaining time"), ("Route", "Rules"))


@reads_log
def evaluate(
    log: LogPath,
    preset: Annotated[
        list[str] | None, Option(metavar="NAME", help="A model to compare; may be repeated.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Change a setting of every preset."),
    ] = None,
    sample: Annotated[
        list[float] | None,
        Option(metavar="FRACTION", help="A sample size to compare, 1 for all; may be repeated."),
    ] = None,
    sampler: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"{SAMPLER_HELP} May be repeated.")
    ] = None,
    split: Annotated[
        Literal["time", "case"] | None,
        Option(help="Unset: forward in time, or by case if the log is too short."),
    ] = None,
    rules: Rules = None,
    by_prefix: Annotated[
        bool, Option("--by-prefix", help="Also print the figures by prefix length.")
    ] = False,
    json: Annotated[Path | None, Option(dir_okay=False, help="Write every figure here.")] = None,
    html: Annotated[Path | None, Option(dir_okay=False, help="Write a report here.")] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same figures.")] = 0,
    keep_attribute: KeepAttributes = None,
    device: Device = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Compare models, samples and baselines on cases that they have not seen."""
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import read_log

    settings = load_settings(
        config, rules=rules, device=device, keep_attributes=keep_attribute, **reading
    )
    check_reports([json, html], [log, config, settings.rules, settings.orders])
    history = read_log(log, settings)
    from floorcast.training.evaluation import evaluate, html_report

    changes = assignments(overrides, "--set", may_be_empty=True)
    rulebook = settings.rulebook(history.format, history.frame["activity"])
    choices: dict[str, Any] = {"presets": preset, "samples": sample, "samplers": sampler}
    with showing_progress("Scoring the baselines") as progress:
        evaluation = evaluate(
            history,
            **{name: given for name, given in choices.items() if given},
            overrides=changes,
            split=split,
            rules=rulebook,
            decoding=settings,
            seed=seed,
            progress=lambda name, done, total: progress.update(f"Training {name}", done, total),
            **settings.training_options(),
        )
    print(*evaluation.notes, sep="\n")
    _show(evaluation, by_prefix)
    write_reports({json: evaluation.json, html: lambda: html_report(evaluation, log.name).encode()})


def write_reports(reports: dict[Path | None, Callable[[], bytes]]) -> None:
    """Makes and writes each report that has a path."""
    for path, make in reports.items():
        if path:
            path.write_bytes(make())
            print(f"Wrote {path}")


def _show(evaluation: "Evaluation", by_prefix: bool) -> None:
    import rich
    from rich import box
    from rich.table import Column, Table

    from floorcast.training.evaluation.figures import Figure, by_group, figures_of, headlines

    def table(figures: list[Figure], *first: str, title: str | None = None) -> Table:
        columns = (
            Column(f"{name * (figure is group[0])}\n{figure.label}\n{figure.unit}", justify="right")
            for name, group in by_group(figures).items()
            for figure in group
        )
        style: dict[str, Any] = {
            "box": box.SIMPLE_HEAD,
            "show_edge": False,
            "padding": (0, 0, 0, 1),
        }
        return Table(*first, *columns, title=title, **style)

    figures = figures_of(evaluation)
    for groups in TABLES:
        shown = [figure for figure in figures.values() if figure.group in groups]
        overall = table(shown, "")
        for result in evaluation.results:
            cells = [figure.text(result) for figure in shown]
            if set(cells) - {"-"}:
                overall.add_row(result.name, *cells, style=None if result.model else "dim")
        rich.print("", overall)
    for result in evaluation.results if by_prefix else ():
        shown = headlines(figures)
        bands = table(shown, "steps", "events", title=result.name)
        for band, scores in result.by_prefix.items():
            bands.add_row(band, f"{scores.events:,}", *(figure.text(scores) for figure in shown))
        rich.print("", bands)
