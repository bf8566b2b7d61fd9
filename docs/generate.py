"""Fills the reference's tables from the code. `make docs` runs it.

A page marks a table as `<!-- KIND ARGUMENT ... -->`, and ends it with `<!-- end -->`.
"""

import ast
import fnmatch
import inspect
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from unittest.mock import Mock

import msgspec
from prometheus_client import CollectorRegistry
from pydantic_core import to_jsonable_python
from typer.main import get_command

from floorcast.cli.main import app
from floorcast.stream.board.api import board_on
from floorcast.stream.board.settings import DEFAULTS
from floorcast.stream.metrics.accuracy import COUNTERS
from floorcast.stream.server.api import case_routes
from floorcast.stream.server.feeds import Feeds
from floorcast.stream.web.guard import BOARD_ROUTES, OPEN_PATHS
from floorcast.stream.web.openapi import Schemas
from floorcast.stream.web.probes import probe_app

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"^<!-- (\w+)([^\n]*) -->\n.*?^<!-- end -->", re.DOTALL | re.MULTILINE)
SHARED_BY = 3  # An option that so many commands have is listed once.
PLACEHOLDERS = {Path: "FILE", int: "N", float: "N"}
METRIC_TYPES = {
    **dict.fromkeys(["Gauge", "gauge", "single", "live_gauge"], "gauge"),
    **dict.fromkeys(["Counter", "counter"], "counter"),
    "Histogram": "histogram",
}


def table(header: str, rows: Iterable[Iterable[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [f"| {header} |", "|---" * len(header.split(" | ")) + "|"]
    return "\n".join(lines + [f"| {' | '.join(row)} |" for row in cells])


def listed(names: Iterable[str], last: str = ", ") -> str:
    *first, final = [f"`{name}`" for name in names] or [""]
    return ", ".join(first) + last + final if first else final


def alternatives(annotation: Any) -> list[Any]:
    """The types of a union and the values of a Literal, also within an Annotated."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Literal, Union, UnionType):
        return [each for part in get_args(annotation) for each in alternatives(part)]
    return [annotation]


def meaning(text: str, annotation: Any) -> str:
    values = [each for each in alternatives(annotation) if isinstance(each, str)]
    return f"{text} The values are {listed(values, ' and ')}." if values else text


def shown(default: Any) -> str:
    value = to_jsonable_python(default)
    if value in (None, "", [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def described_fields(name: str) -> Iterator[tuple[str, str, bool, Any]]:
    """Each field that a class itself declares: name, meaning, whether it is needed, default."""
    owner = resolve_name(f"floorcast.{name}")
    if issubclass(owner, msgspec.Struct):
        known = {f.name: (f.type, f.required, None) for f in msgspec.structs.fields(owner)}
    else:
        known = {
            n: (f.annotation, f.is_required(), f.default) for n, f in owner.model_fields.items()
        }
    [definition] = ast.parse(inspect.getsource(owner)).body
    for field, after in pairwise([*definition.body, None]):
        if isinstance(field, ast.AnnAssign):
            if not isinstance(after, ast.Expr):
                raise ValueError(f"give {name}.{field.target.id} a docstring")
            annotation, is_needed, default = known[field.target.id]
            yield field.target.id, meaning(after.value.value, annotation), is_needed, default


def settings(*classes: str) -> str:
    rows = [
        (f"`{name}`", "needed" if is_needed else shown(default), text)
        for each in classes
        for name, text, is_needed, default in described_fields(each)
    ]
    return table("name | default | meaning", rows)


def inputs(name: str) -> str:
    rows = [(f"`{n}`", "yes" * needed, text) for n, text, needed, _ in described_fields(name)]
    return table("field | needed | meaning", rows)


def outputs(name: str) -> str:
    return table("field | meaning", [(f"`{n}`", text) for n, text, *_ in described_fields(name)])


def leaf_commands(group: Any, *path: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from leaf_commands(command, *path, name)
        else:
            yield " ".join([*path, name]), command


def annotation_of(command: Any, parameter: Any) -> Any:
    return command.callback.__wrapped__.__annotations__[parameter.name]


def spelling(command: Any, parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return (parameter.metavar or parameter.name.upper()).strip("[]")
    flags = " / ".join(parameter.opts + parameter.secondary_opts)
    kind = alternatives(annotation_of(command, parameter))[0]
    value = parameter.metavar or PLACEHOLDERS.get(kind) or flags.rpartition("-")[2].upper()
    return flags if parameter.is_flag else f"{flags} {value}"


def option_row(command: Any, parameter: Any) -> tuple[str, str]:
    text = meaning(parameter.help, annotation_of(command, parameter))
    if parameter.multiple and "repeated" not in text:
        text += " It may be repeated."
    if parameter.default is not None and not isinstance(parameter.default, bool):
        text += f" The default is {shown(parameter.default)}."
    if parameter.envvar:
        text += f" `{parameter.envvar}` sets it too."
    return f"`{spelling(command, parameter)}`", text


def commands() -> str:
    found = dict(sorted(leaf_commands(get_command(app))))
    rows = {name: {option_row(c, p): p for p in c.params} for name, c in found.items()}
    uses = Counter(row for each in rows.values() for row in each)
    shared = {row: p for each in rows.values() for row, p in each.items() if uses[row] >= SHARED_BY}
    reading = [row for row, parameter in shared.items() if parameter.rich_help_panel]
    parts = []
    for name, command in found.items():
        needed = [spelling(command, each) for each in command.params if each.required]
        parts += [f"## {name}", f"`{' '.join(['floorcast', name, *needed])}`"]
        parts.append(" ".join(command.help.split()))
        if own := [row for row in rows[name] if row not in shared]:
            parts.append(table("option | meaning", own))
        others = [
            p.opts[0]
            for r, p in rows[name].items()
            if r in shared and r not in reading and not p.required
        ]
        also = [listed(others, " and ")] if others else []
        if set(reading) <= rows[name].keys():
            also.append("the options for [reading the log](#reading-the-log)")
        if also:
            parts.append(f"It {'also ' * bool(own)}takes {', and '.join(also)}.")
    general = sorted(row for row in shared if row not in reading)
    parts += ["## Shared options", table("option | meaning", general)]
    parts += ["## Reading the log", table("option | meaning", reading)]
    return "\n\n".join(parts)


@cache
def openapi() -> dict[str, Any]:
    """The document of a server whose parts do nothing."""
    server, schemas, part = probe_app(CollectorRegistry(), bool, bool), Schemas(), Mock()
    server.include_router(case_routes(part, part, schemas))
    server.include_router(Feeds(part, part, part).routes(schemas))
    with board_on(server, schemas, part, DEFAULTS):
        return server.openapi()


def routes(*tags: str) -> str:
    rows = []
    for path, operations in openapi()["paths"].items():
        for method, operation in operations.items():
            if operation["tags"][0] in tags:
                route = f"{method.upper()} {path}"
                names = [p["name"] for p in operation.get("parameters", []) if p["in"] == "query"]
                body = operation.get("requestBody", {}).get("content", {}).get("application/json")
                if form := body and body["schema"].get("$ref", "").rpartition("/")[2]:
                    names += openapi()["components"]["schemas"][form]["properties"]
                takes = "[filters](#filters)" if "search" in names else listed(names)
                is_boards = any(fnmatch.fnmatchcase(route, pattern) for pattern in BOARD_ROUTES)
                token = "none" if path in OPEN_PATHS else "either" if is_boards else "`token`"
                rows.append((f"`{route}`", takes, token, operation["description"]))
    return table("route | takes | token | what it does or gives", rows)


def literals(nodes: Iterable[ast.expr]) -> list[str]:
    return [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]


@cache
def all_metrics() -> dict[str, tuple[list[str], str, str]]:
    """By name: labels, type and meaning. They are read from the source, so no runner starts."""
    found = {name: (["version", "forecaster"], "counter", text) for name, text, _ in COUNTERS}
    for path in sorted((ROOT / "stream").rglob("*.py")):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            kind = isinstance(call, ast.Call) and METRIC_TYPES.get(ast.unparse(call.func))
            if kind and len(literals(call.args)) > 1:
                name, text, *labels = literals(call.args)
                labels += literals(e for a in call.args if isinstance(a, ast.List) for e in a.elts)
                found[name.removeprefix("floorcast_")] = labels, kind, text
    return found


def metrics(*patterns: str) -> str:
    rows = []
    for pattern in patterns:
        for name in fnmatch.filter(all_metrics(), pattern):
            labels, kind, text = all_metrics()[name]
            name += "_total" * (kind == "counter") + f"{{{','.join(labels)}}}" * bool(labels)
            rows.append((f"`{name}`", kind, text))
    return table("metric | type | meaning", rows)


TABLES = {each.__name__: each for each in (settings, inputs, outputs, commands, routes, metrics)}


def filled(page: Path) -> str:
    def fill(found: re.Match[str]) -> str:
        content = TABLES[found[1]](*found[2].split())
        return f"<!-- {found[1]}{found[2]} -->\n\n{content}\n\n<!-- end -->"

    return MARKED.sub(fill, page.read_text("utf-8"))


if __name__ == "__main__":
    for page in (ROOT / "docs" / "reference").glob("*.md"):
        page.write_text(filled(page), "utf-8")
