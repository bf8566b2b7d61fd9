"""`floorcast rules check` and `floorcast rules mine`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from floorcast.cli.console import escaped
from floorcast.cli.options import Config, LogPath
from floorcast.cli.reading import Reading, reads_log
from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.location import Location

if TYPE_CHECKING:
    from floorcast.eventlog import Log
    from floorcast.eventlog.vocabulary import Trace
    from floorcast.training.rule_checking import RuleCheck

EXAMPLES = 3

OptionalModel = Annotated[
    str | None,
    Option(envvar="FLOORCAST_MODEL", help="Read the log as this model does, with its step names."),
]

rules = Typer(help="Check a log against the plant's rules, or mine them.", no_args_is_help=True)


@rules.command()
@reads_log
def check(
    log: LogPath,
    file: Annotated[Path, Argument(metavar="FILE", help="Declare, PNML or BPMN.")],
    model: OptionalModel = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Show how many of a log's cases keep each rule."""
    from floorcast.rules import load_rules
    from floorcast.training.rule_checking import check_rules

    history, traces, unfinished = _read(log, model, config, reading)
    if not traces:
        raise FloorcastError(f"{log} holds no case to check; export some steps")
    steps = (event.activity for trace in traces for event in trace)
    rulebook = load_rules(file, history.format, steps)
    _show(check_rules(traces, unfinished, rulebook, history.format))


@rules.command()
@reads_log
def mine(
    log: LogPath,
    out: Annotated[Path | None, Option(help="A new .decl file; printed unless set.")] = None,
    confidence: Annotated[
        float, Option(min=0.5, max=1, help="The share of cases that must keep a rule.")
    ] = 0.98,
    model: OptionalModel = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Write the rules that a log's finished cases keep, as a first file to edit."""
    from floorcast.training.rule_mining import mine_rules

    if out and out.exists():
        raise FloorcastError(f"{out} exists already, and may hold your edits; name a new file")
    _, traces, unfinished = _read(log, model, config, reading)
    finished = [trace for trace, is_open in zip(traces, unfinished, strict=True) if not is_open]
    text = mine_rules(finished, confidence)
    if out:
        out.write_text(text, "utf-8")
    else:
        print(text, end="")


def _read(
    log: Location, store: str | None, config: Path | None, reading: Reading
) -> tuple["Log", list["Trace"], list[bool]]:
    """The log, its cases, and whether each is unfinished."""
    from floorcast import models
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import read_log, unfinished_cases

    settings = load_settings(config, **reading)
    card = models.load_model(store, "cpu").card if store else None
    history = read_log(log, settings, card.log_format if card else None)
    traces: list[Trace] = list(history.traces())
    calendar = settings.calendar or (card.calendar if card else None)
    ends = unfinished_cases(
        traces, history.format.end_activities, calendar, history.format.timezone
    )
    print(*history.notes, f"{ends}.", sep="\n", file=sys.stderr)
    return history, traces, list(ends.unfinished)


def _show(checked: "RuleCheck") -> None:
    import rich
    from rich.table import Table
    from rich.text import Text

    table = Table("line", "rule", "kept", "pending", "broken", "for example")
    for record in checked.records:
        broken = len(record.broken_by)
        counts = (checked.cases - broken - record.pending, record.pending, broken)
        cells = (
            str(record.rule.line),
            record.rule.sentence,
            *(f"{count:,}" for count in counts),
            ", ".join(record.broken_by[:EXAMPLES]),
        )
        table.add_row(*(Text(escaped(cell)) for cell in cells))  # so that the widths are right
    rich.print(table)
    share = checked.compliant / checked.cases
    print(f"{checked.compliant:,} of {checked.cases:,} cases ({share:.1%}) break no rule.")
    if checked.fitness is not None:
        print(f"The finished cases' mean fitness is {checked.fitness:.3f}.")
    for note in checked.notes:
        print(note, file=sys.stderr)
