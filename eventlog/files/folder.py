"""Finds the exports in a folder, and stacks those of a log into one table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from floorcast.eventlog.errors import naming
from floorcast.eventlog.files.columns.layout import flatten_log
from floorcast.eventlog.files.columns.roles import find_roles
from floorcast.eventlog.files.formats.files import read_file
from floorcast.eventlog.files.formats.grid import TableKind
from floorcast.eventlog.files.overlaps import day_in_name
from floorcast.eventlog.files.table import LINES_OF_AN_EXPORT, TextTable, check_size
from floorcast.eventlog.location import Location
from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.messages.names import name_key
from floorcast.eventlog.messages.values import shown

_EXPORT = re.compile(
    r"(?i)(?!readme).*\.(?:[ct]sv|txt|dat|xls[xmb]?|ods|parquet|xes|xml|(?:nd)?jsonl?|gz|zip|xz|bz2)"
)
_HIDDEN = re.compile(r"(?i)[.~].*|thumbs\.db|desktop\.ini")
_MOST_NOTES = 20


def list_exports(folder: Path, excluded: Location | None) -> tuple[list[Path], list[str]]:
    """The folder's exports that hold anything, oldest first, and a note on its other files.

    `excluded` is for an orders file that lies among a log's exports, or the reverse.
    """
    paths = [p for p in sorted(folder.iterdir()) if not _HIDDEN.fullmatch(p.name)]
    if isinstance(excluded, Path):
        paths = [path for path in paths if path.resolve() != excluded.resolve()]
    exports = {
        path: path.stat() for path in paths if _EXPORT.fullmatch(path.name) and path.is_file()
    }
    others = [shown(path.name) for path in paths if path not in exports]
    note = f"Left out {_first_few(others)}: only exports in the folder itself are read."
    notes = [note] if others else []
    # A copy of a folder has new times, so dates in the names count first.
    dates = {path: day_in_name(path.name) for path in exports}
    dates = dates if all(dates.values()) else {}
    filled = (path for path, stat in exports.items() if stat.st_size)
    return sorted(filled, key=lambda path: (dates.get(path, 0), exports[path].st_mtime_ns)), notes


def read_exports(
    paths: Mapping[int, Path],
    chosen: LogFormat,
    learned: LogFormat,
    kind: TableKind,
    names: Iterable[str] = (),
) -> tuple[TextTable, LogFormat]:
    """The rows of the numbered exports as one table, and `learned` with the columns they have.

    Each file loses its own titles and totals. Dates and numbers are left to be read all together,
    since one night's rows may not show how they are spelled. `names` are the columns of earlier
    exports, whose roles `learned` has.
    """
    learned, tables = learned.model_copy(), {}
    named = {name_key(name) or name: name for name in names}
    # The largest file shows best which column is which.
    for number, path in sorted(paths.items(), key=lambda each: -each[1].stat().st_size):
        with naming(path.name):
            tables[number] = table = read_file(path, chosen.over(learned), kind)
            table.exports = {number: f"{path.name}, {table.unit}"}
            if table.cells.is_empty():
                continue
            table.clock_seconds = chosen.over(learned).clock_seconds
            columns = find_roles(table, chosen.columns, learned)
            flatten_log(table, columns)
        learned.clock_seconds = table.clock_seconds
        if not named:
            learned.columns = columns
        usual = {name: learned.columns.get(role, name) for role, name in columns.items()}
        for name in table.cells.columns:
            wanted = usual.get(name) or named.get(name_key(name) or name, name)
            if wanted not in table.cells.columns:
                table.cells = table.cells.rename({name: wanted})
        named = {name_key(name) or name: name for name in table.cells.columns} | named
    for number, table in tables.items():
        first = number * LINES_OF_AN_EXPORT
        table.lines = table.lines.cast(pl.Int64) + first
        table.other_messages = [(first + line, each) for line, each in table.other_messages]
    whole = stacked([tables[number] for number in paths])
    whole.notes = _merged_notes((paths[number].name, tables[number].notes) for number in paths)
    return whole, learned


def stacked(tables: list[TextTable]) -> TextTable:
    """The rows of all tables, one below the other. A column that a table lacks is empty there."""
    filled = [table for table in tables if table.cells.height]
    names = {name for table in filled for name in table.cells.columns}
    check_size(sum(table.cells.height for table in filled), len(names))
    whole = TextTable(pl.DataFrame(), pl.Series(dtype=pl.Int64))
    if filled:
        whole.cells = pl.concat([table.cells for table in filled], how="diagonal", rechunk=True)
        whole.lines = pl.concat([table.lines for table in filled], rechunk=True)
        whole.separator = next((table.separator for table in filled if table.separator), None)
        whole.from_messages = all(table.from_messages for table in filled)
    for table in tables:
        whole.exports |= table.exports
        whole.types |= table.types
        whole.quoted |= table.quoted
        whole.unnamed += table.unnamed
        whole.has_changes |= table.has_changes
        whole.other_messages += table.other_messages
    return whole


def _merged_notes(notes: Iterable[tuple[str, list[str]]]) -> list[str]:
    """Each note once, with the files that have it."""
    files = defaultdict(list)
    for name, own in notes:
        for note in own:
            files[note].append(name)
    said = [f"{_first_few(names)}: {note}" for note, names in files.items()]
    more = len(said) - _MOST_NOTES
    return said[:_MOST_NOTES] + [f"There are {more:,} more notes on single files."] * (more > 0)


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")
