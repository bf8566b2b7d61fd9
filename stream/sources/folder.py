"""Polls a folder of exports. The store keeps their rows, as files are overwritten and removed."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import zip_longest
from math import inf
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

from floorcast.eventlog import Log, LogFormat
from floorcast.eventlog.errors import naming
from floorcast.eventlog.files.folder import read_exports, stacked
from floorcast.eventlog.files.overlaps import drop_superseded, identify_rows
from floorcast.eventlog.files.reader import LOG, interpret
from floorcast.eventlog.files.table import LINES_OF_AN_EXPORT, TextTable
from floorcast.eventlog.log_format import AttributeType
from floorcast.stream.sources.bookings import CasesRead
from floorcast.stream.sources.settings import SourceSettings
from floorcast.stream.sources.store import IN_LIST, SourceStore, listed
from floorcast.stream.sources.watch import ExportWatch

_IDENTITY = ["case_id", "time", "twin", "day"]


class KeptLayout(msgspec.Struct):
    """What is known of the kept rows' table apart from its cells."""

    names: list[str] = []
    separator: str | None = None
    from_messages: bool = True
    quoted: frozenset[str] = frozenset()
    types: dict[str, AttributeType] = {}


class MergedExports(NamedTuple):
    """New exports, together with the kept rows of each case that they may have changed."""

    table: TextTable
    identities: pl.DataFrame
    before: pl.DataFrame
    """The `line` and `case_id` of the kept rows that took part."""
    log: Log


class FolderSource:
    def __init__(self, place: Path, settings: SourceSettings, store: SourceStore) -> None:
        self._place, self._settings, self._store = place, settings, store
        self._watch = ExportWatch("log", place, settings.orders, store, settings.poll_seconds)
        self.is_waiting = self._watch.is_waiting

    @property
    def faults(self) -> Sequence[str]:
        return self._watch.faults

    def read(
        self, chosen: LogFormat, learned: LogFormat, window_start: float, is_whole: bool
    ) -> CasesRead | None:
        """`is_whole` has all kept rows read again. A folder's window is where exports overlap."""

        def merge(paths: list[Path]) -> MergedExports:
            return self._merge(paths, chosen, learned, is_whole)

        with naming(self._place):
            merged = self._watch.take(merge)
            if not merged and is_whole and self._store.value("SELECT 1 FROM rows"):
                merged = merge([])
        if not merged:
            return None
        times = [self._store.value("SELECT min(time) FROM rows"), merged.identities["time"].min()]
        self._keep(merged, is_whole)
        earliest = min((time / 1e6 for time in times if isinstance(time, int)), default=inf)
        return CasesRead(merged.log, set(merged.before["case_id"].drop_nulls()), earliest)

    def _merge(
        self, paths: list[Path], chosen: LogFormat, learned: LogFormat, is_whole: bool
    ) -> MergedExports:
        layout = self._store.note("layout", KeptLayout) or KeptLayout()
        first = (self._store.value("SELECT max(number) FROM exports") or 0) + 1
        # A new export may name its columns otherwise, so it is held only to what the user set.
        numbered = dict(enumerate(paths, first))
        new, learned = read_exports(numbered, self._settings, learned, LOG, layout.names)
        condition, parameters = "", list[object]()
        if not is_whole:
            condition = f"WHERE case_id {IN_LIST}"
            parameters = [listed(self._cases_in_reach(new, layout, chosen, learned))]
        kept, stored = self._kept(layout, condition, parameters)
        table = _with_columns(stacked([kept, new]), layout.names)
        table.notes, table.clock_seconds = new.notes, learned.clock_seconds
        identities = stored.drop("line")
        if table.cells.height:
            # Each kept row's place in its export is stored, since the rest of that may be gone.
            found = identify_rows(table, chosen, learned)
            days = {number: self._last_day_of(name) for number, name in new.exports.items()}
            replaced = pl.col("export").replace_strict(days, default=0, return_dtype=pl.Int64)
            fresh = found[stored.height :].select("twin", day=pl.max_horizontal("day", replaced))
            ours = pl.concat([stored.select("twin", "day"), fresh])
            identities = drop_superseded(table, found.with_columns(ours))
        return MergedExports(table, identities, stored, interpret(deepcopy(table), chosen, learned))

    def _last_day_of(self, name: str) -> int:
        """An overwritten file is no older than it was, even if its bookings now end sooner."""
        number = self._store.value("SELECT max(number) FROM exports WHERE name = ?", name) or 0
        lines = number * LINES_OF_AN_EXPORT, (number + 1) * LINES_OF_AN_EXPORT - 1
        return self._store.value("SELECT day FROM rows WHERE line BETWEEN ? AND ?", *lines) or 0

    def _cases_in_reach(
        self, new: TextTable, layout: KeptLayout, chosen: LogFormat, learned: LogFormat
    ) -> set[str]:
        """The cases of the new rows, and those that had a row in their span of time."""
        if new.cells.is_empty():
            return set()
        rows = identify_rows(_with_columns(deepcopy(new), layout.names), chosen, learned)
        query = "SELECT case_id FROM rows WHERE time BETWEEN ? AND ?"
        in_span = self._store.values(query, rows["time"].min(), rows["time"].max())
        return {*rows["case_id"], *in_span} - {None}

    def _kept(
        self, layout: KeptLayout, condition: str, parameters: list[object]
    ) -> tuple[TextTable, pl.DataFrame]:
        query = f"SELECT * FROM rows {condition} ORDER BY line"
        rows = self._store.db.execute(query, parameters).fetchall()
        schema = {"line": pl.Int64, "case_id": pl.String} | dict.fromkeys(_IDENTITY[1:], pl.Int64)
        stored = pl.DataFrame([row[:-1] for row in rows], schema, orient="row")
        # Older rows lack the columns that later exports have added.
        columns = zip_longest(*(msgspec.msgpack.decode(row[-1]) for row in rows))
        named = zip(layout.names, columns, strict=False)
        cells = pl.DataFrame([pl.Series(name, values, pl.String) for name, values in named])
        table = TextTable(cells, stored["line"], separator=layout.separator)
        table.from_messages, table.types = layout.from_messages, dict(layout.types)
        table.quoted = set(layout.quoted)
        numbers = listed((stored["line"] // LINES_OF_AN_EXPORT).unique())
        query = f"SELECT * FROM exports WHERE number {IN_LIST}"
        table.exports = dict(self._store.db.execute(query, [numbers]))
        return table, stored

    def _keep(self, merged: MergedExports, is_whole: bool) -> None:
        db, table, before = self._store.db, merged.table, merged.before["line"]
        db.executemany("INSERT OR IGNORE INTO exports VALUES (?, ?)", table.exports.items())
        if table.cells.is_empty():
            return
        dropped = before.filter(~before.is_in(table.lines.implode()))
        db.execute(f"DELETE FROM rows WHERE line {IN_LIST}", [listed(dropped)])
        is_new = ~table.lines.is_in(before.implode()) | is_whole
        rows = merged.identities.select(pl.lit(table.lines), *_IDENTITY).filter(is_new).iter_rows()
        cells = map(msgspec.msgpack.encode, table.cells.filter(is_new).iter_rows())
        db.executemany(
            "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?)",
            ((*row, packed) for row, packed in zip(rows, cells, strict=True)),
        )
        names, quoted = table.cells.columns, frozenset(table.quoted)
        layout = KeptLayout(names, table.separator, table.from_messages, quoted, table.types)
        self._store.set_note("layout", layout)


def _with_columns(table: TextTable, names: list[str]) -> TextTable:
    """The table with these columns first, which are empty where it has none."""
    if cells := table.cells.to_dict():
        empty = pl.repeat(None, table.cells.height, dtype=pl.String, eager=True)
        table.cells = pl.DataFrame(dict.fromkeys(names, empty) | cells)
    return table
