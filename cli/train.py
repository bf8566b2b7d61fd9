"""`floorcast train`."""

from functools import partial
from math import isnan
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from floorcast.cli.console import showing_progress
from floorcast.cli.options import SAMPLER_HELP, Config, Device, KeepAttributes, LogPath, assignments
from floorcast.cli.reading import Reading, command_line, reads_log
from floorcast.eventlog.durations import in_words

if TYPE_CHECKING:
    from floorcast.training import Trained

FAR_WORSE = (
    "Do not serve this model: on the held-out cases it is far worse than the naive forecast. "
    "Check which cases count as unfinished, and try the default settings or a longer export."
)
LIST_CENTRES = "To list the work centres:"


@reads_log
def train(
    log: LogPath,
    out: Annotated[str, Option(metavar="MODEL", help="The model store: a folder or a URL.")],
    preset: Annotated[
        str, Option(metavar="NAME", help="A published model, such as mmote, gpt or lstm.")
    ] = "default",
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Change one of the preset's settings."),
    ] = None,
    search: Annotated[
        int, Option(min=0, metavar="N", help="Try N random settings on held-out cases.")
    ] = 0,
    sample: Annotated[
        float, Option(metavar="FRACTION", help="Learn from this share of the cases, such as 0.3.")
    ] = 1,
    sampler: Annotated[str, Option(metavar="NAME", help=SAMPLER_HELP)] = "balanced",
    seed: Annotated[int, Option(min=0, help="The same seed gives the same model.")] = 0,
    keep_attribute: KeepAttributes = None,
    device: Device = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Learn a model from a log."""
    from floorcast import models, training
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import read_log

    settings = load_settings(config, device=device, keep_attributes=keep_attribute, **reading)
    changes = assignments(overrides, "--set", may_be_empty=True)
    model_config = models.preset(preset, **changes)
    store = models.ModelStore(out)  # A URL that cannot be opened is refused before the long part.
    history = read_log(log, settings)
    trained = train_with_progress(
        history,
        config=model_config,
        rivals=training.random_configs(model_config, search, seed, fixed=changes),
        sample=sample,
        sampler=sampler,
        seed=seed,
        **settings.training_options(),
    )
    version = models.save_model(trained.model, out)
    print(*history.notes, *trained.notes, sep="\n")
    show_scores(trained)
    print(f"Saved version {version} in {store.name}")
    if not trained.is_far_worse_than_naive:
        print(f"Next: floorcast serve --model {quote(store.name)} --state state")
    else:
        print(FAR_WORSE)
        if len(store.versions()) > 1:
            rollback = f"floorcast models rollback --model {quote(store.name)}"
            print(f"To go back to the version before: {rollback}")
    if has_work_centres(trained):
        print(LIST_CENTRES, command_line("inspect", log, config, reading))
    print("For a fuller test, with margins:", command_line("evaluate", log, config, reading))


def has_work_centres(trained: "Trained") -> bool:
    return bool((floor := trained.model.card.floor) and floor.centres)


def train_with_progress(log: Any, **options: Any) -> "Trained":
    from floorcast import training

    with showing_progress("Preparing the cases") as progress:
        return training.train(log, progress=progress.update, **options)


def show_scores(trained: "Trained") -> None:
    import rich
    from rich.table import Table

    duration = partial(in_words, decimals=1)
    table = Table(title=f"On the {trained.held_out_cases:,} later cases, held out")
    table.add_column()
    table.add_column("floorcast", justify="right")
    table.add_column("naive", justify="right")
    for label, figure, spell in (
        ("next activity, accuracy", "accuracy", "{:.1%}".format),
        ("next event, mean error", "next_error_seconds", duration),
        ("remaining time, mean error", "remaining_error_seconds", duration),
        ("remaining time, within p10 to p90", "remaining_coverage", "{:.1%}".format),
        ("route, similarity", "suffix_similarity", "{:.3f}".format),
    ):
        values = [getattr(scores, figure) for scores in (trained.scores, trained.naive_scores)]
        table.add_row(label, *("-" if isnan(value) else spell(value) for value in values))
    rich.print(table)
    for question, weights in trained.model.blend.weights.items():
        shares = ", ".join(f"{member} {share:.0%}" for member, share in weights.items())
        print(f"Blend for the {question}: {shares}")
