"""The flags of every command that reads a log.

A command takes `@reads_log` and a `reading` parameter, and passes `**reading` to `load_settings`.
"""

import inspect
import shlex
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from floorcast.cli.options import assignments
from floorcast.eventlog.location import Location, locate

Reading = dict[str, Any]
"""The reading flags that were given, as settings."""

_PANEL = "Reading the log"
_COLUMNS = {
    "case_id": ("--case-column", "names the case"),
    "activity": ("--activity-column", "names the step"),
    "timestamp": ("--timestamp-column", "says when the step was completed"),
    "start_timestamp": ("--start-column", "says when the step was started"),
    "resource": ("--resource-column", "names the machine or person"),
    "event_id": ("--event-id-column", "identifies the booking"),
    "due": ("--due-column", "says when the case is due"),
    "final": ("--final-column", "marks a case's last event"),
}
_FLAGS: dict[str, tuple[Any, str, str]] = {
    "timezone": (str, "--timezone", "The zone of timestamps that have no offset."),
    "day_first": (bool, "--day-first/--month-first", "How to read a date such as 04/03/2024."),
    "decimal_comma": (bool, "--decimal-comma/--decimal-point", "How to read 1,250."),
    "skip_bad_rows": (bool, "--skip-bad-rows", "Leave out rows that are no valid event."),
    "query": (str, "--query", "The SELECT that gives the rows, where LOG is a database's URL."),
    "changed_column": (str, "--changed-column", "The column that says when a row was written."),
    "orders": (str, "--orders", "Due dates, routes and statuses: a file, a folder or a URL."),
    "orders_query": (str, "--orders-query", "The SELECT that gives the orders."),
    "orders_sheet": (str, "--orders-sheet", "The workbook's sheet that holds the orders."),
    "order_columns": (list[str], "--order-column", "A field's column in the orders, as due=NAME."),
    "order_statuses": (list[str], "--order-status", "What a status means, as WORD=held."),
    "encoding": (str, "--encoding", "Of a text file, should it be detected wrongly."),
    "sheet": (str, "--sheet", "The workbook's sheet that holds the log."),
} | {role: (str, flag, f"The column that {job}.") for role, (flag, job) in _COLUMNS.items()}
_METAVARS = {"query": "SQL", "orders_query": "SQL", "orders": "PATH"}


def reads_log(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the reading flags in place of the command's `reading` parameter."""

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        flags = {name: arguments.pop(f"reading_{name}", None) for name in _FLAGS}
        given = {name: value for name, value in flags.items() if value is not None}
        if columns := {role: given.pop(role) for role in _COLUMNS if role in given}:
            given["columns"] = columns
        for name in given.keys() & {"order_columns", "order_statuses"}:
            given[name] = assignments(given[name], _FLAGS[name][1], may_be_empty=True)
        command(**arguments, reading=given)

    signature = inspect.signature(command)
    parameters = [each for each in signature.parameters.values() if each.name != "reading"]
    for name, (kind, flag, text) in _FLAGS.items():
        metavar = _METAVARS.get(name) or {str: "NAME", list[str]: "NAME=VALUE"}.get(kind)
        option = Option(flag, help=text, metavar=metavar, rich_help_panel=_PANEL)
        parameters.append(
            inspect.Parameter(
                f"reading_{name}",
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, option],
            )
        )
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags


def command_line(command: str, log: Location, config: Path | None, reading: Reading) -> str:
    """Another command that reads the log in the same way, to print. It holds no password."""
    words: list[object] = ["floorcast", command, log, *(["--config", config] if config else [])]
    for name, value in {**reading, **reading.get("columns", {})}.items():
        if name == "columns":
            continue
        flag = _FLAGS[name][1]
        if isinstance(value, bool):
            words.append(flag.split("/")[0 if value else -1])
        elif isinstance(value, dict):
            words += [word for key in value for word in (flag, f"{key}={value[key]}")]
        else:
            words += [flag, locate(value) if name == "orders" else value]
    return shlex.join(map(str, words))
