"""`floorcast explain`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from floorcast.cli.options import Config, Device, LogPath, ModelOption, Rules, assignments
from floorcast.cli.reading import Reading, reads_log
from floorcast.eventlog.errors import FloorcastError

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from floorcast.models import Comparison, Explanation
    from floorcast.models.explanations.forecast_summary import ForecastSummary

POINTS = "points\nof risk"
FACTORS_SHOWN = 12
TIME_FORMAT = "%a %d %b %Y %H:%M"


@reads_log
def explain(
    log: LogPath,
    model: ModelOption,
    case: Annotated[str, Option(metavar="ID", help="The case to explain.")],
    after: Annotated[
        int | None,
        Option(help="As it stood after so many steps. Unless set: now, or halfway if finished."),
    ] = None,
    what_if: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE",
            help="Compare with another attribute, or with resource=NAME another next machine.",
        ),
    ] = None,
    sweep: Annotated[
        str | None,
        Option(metavar="NAME", help="Compare an attribute's values, or with resource machines."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    rules: Rules = None,
    device: Device = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Show where a case has lost time, what pushes its forecast, and what would change it."""
    from zoneinfo import ZoneInfo

    import msgspec

    from floorcast import models
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import read_log
    from floorcast.stream import Engine
    from floorcast.stream.board.questions import questions_after

    if what_if and sweep:
        raise FloorcastError("give --what-if or --sweep, not both")
    changes = assignments(what_if, "--what-if")
    settings = load_settings(config, rules=rules, device=device, **reading)
    trained = models.load_model(model, settings.device)
    history = read_log(log, settings, trained.log_format)
    for note in history.notes:
        print(note, file=sys.stderr)
    events, _, steps, all_steps, messages = models.case_moment(trained, history, case, after)
    rulebook = settings.rulebook(history.format, trained.card.vocabulary.activities)
    engine = Engine(trained, settings, settings, rulebook)
    questions = questions_after(engine, messages, history)
    answer: Explanation | Comparison
    if changes:
        answer = questions.what_if(changes)
    elif sweep:
        answer = questions.sweep(sweep)
    else:
        answer = questions.explain()
    if as_json:
        print(msgspec.json.encode(answer).decode())
        return

    zone, last = ZoneInfo(history.format.timezone), events[-1]
    place = (
        f"after step {steps:,} of {all_steps:,}, {last.activity}" if steps else "before its start"
    )
    _say(f"{case} {place}, on {last.timestamp.astimezone(zone):{TIME_FORMAT} %Z}")
    _show_forecast(answer.forecast, zone)
    if due := questions.due:
        risk = answer.forecast.late_probability
        _say(f"Due on {due.astimezone(zone):{TIME_FORMAT}}; risk of being late: {risk:.0%}")
    if isinstance(answer, models.Explanation):
        _show_lost_time(answer)
        _show_factors(answer)
    else:
        _show_scenarios(answer, zone)
    _say(answer.caution)


def _show_forecast(forecast: "ForecastSummary", zone: "ZoneInfo") -> None:
    if not forecast.days_p90:
        _say("It has ended there. --after N looks at an earlier step.")
        return
    _say(
        f"Expected to finish on {forecast.finish.astimezone(zone):{TIME_FORMAT}}, "
        f"in {forecast.days:,.1f} days ({forecast.days_p10:,.1f} to {forecast.days_p90:,.1f})"
    )
    if forecast.end_probability > 0.5:
        _say(
            f"That is if it goes on: it has probably ended ({forecast.end_probability:.0%}). "
            "--after N looks at an earlier step."
        )


def _show_lost_time(explanation: "Explanation") -> None:
    rows = [
        [lost.label, f"{lost.hours - lost.usual_hours:,.1f}"]
        for lost in explanation.lost_time[:FACTORS_SHOWN]
    ]
    if rows:
        _table(["where it lost time", "working\nhours lost"], rows)
    else:
        _say("No step so far took clearly longer than usual.")


def _show_factors(explanation: "Explanation") -> None:
    rows = [
        [factor.label, f"{factor.days:+z.2f}", _points(factor.risk_points)]
        for factor in explanation.factors[:FACTORS_SHOWN]
        if round(factor.days, 2) or round(factor.risk_points or 0)
    ]
    usual = f"Other orders at this step have {explanation.usual_days:,.1f} days to go"
    risk = explanation.usual_late_probability
    _say(usual if risk is None else f"{usual}, and a risk of {risk:.0%}")
    if rows:
        _table(["what pushes the time that remains", "days\nto go", POINTS], rows)
    else:
        _say("No attribute or earlier step moves the time that remains.")


def _show_scenarios(comparison: "Comparison", zone: "ZoneInfo") -> None:
    from floorcast.eventlog.vocabulary import as_category

    rows = [
        [
            ", ".join(f"{name} = {as_category(value)}" for name, value in scenario.changes.items()),
            f"{scenario.forecast.finish.astimezone(zone):%d %b %H:%M}",
            f"{scenario.days:+z.2f}",
            _points(scenario.risk_points),
            "{} {:.0%}".format(*next(iter(scenario.forecast.next_activities.items()))),
        ]
        for scenario in comparison.scenarios
    ]
    if rows:
        _table(["what if", "finish", "days", POINTS, "next step"], rows)
    for note in comparison.notes:
        _say(note)


def _points(points: float | None) -> str:
    return "" if points is None else f"{round(points):+}" if round(points) else "0"


def _table(header: list[str], rows: list[list[str]]) -> None:
    """Prints a table, without the columns that are empty."""
    import rich
    from rich.table import Column, Table
    from rich.text import Text

    from floorcast.models.explanations.wording import visible

    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    (first, *others), *body = zip(*columns, strict=True)
    table = Table(Column(first, overflow="fold"), *(Column(n, justify="right") for n in others))
    for row in body:
        table.add_row(*(Text(visible(cell)) for cell in row))
    rich.print(table)


def _say(line: str) -> None:
    from floorcast.models.explanations.wording import visible

    print(visible(line))
