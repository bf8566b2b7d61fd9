"""Polls a database: finds the cases that have a new or recent row, and reads those again."""

import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from math import inf
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import polars as pl
import sqlalchemy as sql

from floorcast.eventlog import Log, LogFormat
from floorcast.eventlog.errors import naming
from floorcast.eventlog.files.columns.times import read_times, without_blanks
from floorcast.eventlog.files.database import Query, cell_text, changed_column, opened, table_of
from floorcast.eventlog.files.reader import interpret
from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.location import DatabaseUrl
from floorcast.eventlog.log_format import Role
from floorcast.eventlog.messages.names import JOINED
from floorcast.eventlog.messages.values import shown, tidy
from floorcast.stream.sources.bookings import CasesRead
from floorcast.stream.sources.settings import SourceSettings
from floorcast.stream.sources.store import IN_LIST, SourceStore, listed

POLLS_A_WINDOW = 20
"""With a changed-at column, the window is still read once in so many polls, for deleted rows."""
SLOWEST_COMMIT_SECONDS = 300
"""A row may appear so long after its changed-at time was taken, behind rows with later ones."""
_CASES_A_STATEMENT = 900  # Oracle takes lists of up to 1,000, and old SQLite 999 parameters.
_FIRST_REAL_DAY = datetime(1971, 1, 1)

# The spellings of a time that sort as times do: their type, their text, and a day's first value.
_SORTABLE: dict[str, tuple[tuple[type, ...], str, Callable[[datetime], object]]] = {
    "datetime": ((datetime,), "", lambda day: day),
    "date": ((date,), "", datetime.date),
    "iso": ((str,), r"^\d{4}-\d\d-\d\d", lambda day: f"{day:%Y-%m-%d}"),
    "digits": ((str,), r"^(?:19|20)\d{6}(?:\d{4}|\d{6})?$", lambda day: f"{day:%Y%m%d}"),
    "number": ((int, Decimal), r"^(?:19|20)\d{6}$", lambda day: int(f"{day:%Y%m%d}")),
    "seconds": ((int, float, Decimal), r"^\d{9,10}(?:\.|$)", lambda day: int(day.timestamp())),
    "milliseconds": ((int, Decimal), r"^\d{12,13}$", lambda day: int(day.timestamp()) * 1000),
}
_MARK_TYPES = {kind.__name__: kind for kind in (datetime, date, int, float, Decimal, bytes, str)}


class ChangedMark(msgspec.Struct):
    """The greatest changed-at value that the database had at some time on the wall clock."""

    seen_at: float
    kind: str
    stored: Any

    def value(self) -> Any:
        return msgspec.convert(self.stored, _MARK_TYPES[self.kind])


class DatabaseCursor(msgspec.Struct):
    spelling: str | None = None
    """Of the time column, as a key of `_SORTABLE`. With None, each poll must read everything."""
    marks: list[ChangedMark] = []
    """Rows are read from the first. The others take its place once no commit can be behind them."""


class DatabaseSource:
    faults: Sequence[str] = ()

    def __init__(self, url: DatabaseUrl, settings: SourceSettings, store: SourceStore) -> None:
        self._url, self._settings, self._store = url, settings, store
        self._polls = 0

    def is_waiting(self) -> bool:
        return False

    def read(
        self, chosen: LogFormat, learned: LogFormat, window_start: float, is_whole: bool
    ) -> CasesRead | None:
        settings, stored = self._settings, self._store.note("cursor", DatabaseCursor)
        cursor = stored if stored and not is_whole else DatabaseCursor()
        # A row cannot be made to wait like a file, and one bad row must not hold up the others.
        chosen = chosen.model_copy(update={"skip_bad_rows": True})
        with naming(self._url), opened(self._url, settings.query, settings.database_password) as q:
            poll = _Poll(q, self._store, chosen, learned)
            marks = poll.marks(cursor.marks)  # A row that comes after this is read next time.
            is_window_due = not cursor.marks or self._polls % POLLS_A_WINDOW == 0
            if is_whole or (is_window_due and not cursor.spelling):
                read, cursor.spelling = poll.everything(window_start)
            else:
                cases = poll.changed_after(cursor.marks[0]) if cursor.marks else set()
                if cursor.spelling:
                    cases |= poll.in_window(window_start, cursor.spelling, is_window_due)
                read = poll.cases(cases, cursor.spelling)
        self._store.set_note("cursor", DatabaseCursor(cursor.spelling, marks))
        self._polls += 1
        return read


class _Poll:
    """The statements of one poll."""

    def __init__(
        self, query: Query, store: SourceStore, chosen: LogFormat, learned: LogFormat
    ) -> None:
        self._query, self._store, self._chosen, self._learned = query, store, chosen, learned
        self._names, self._format = query.column_names(), chosen.over(learned)
        self._changed = changed_column(self._names, chosen.changed_column)

    def marks(self, earlier: list[ChangedMark]) -> list[ChangedMark]:
        """The earlier marks that are still needed, and the present one."""
        if not self._changed:
            return []
        column, now = self._named(self._changed), time.time()
        greatest = self._value(sql.func.max(column))
        # A mistyped year would hide every change before it.
        if not isinstance(greatest, int) and (spelling := _spelling(greatest)):
            greatest = self._value(sql.func.max(column), column < _bound(spelling, now, days=2))
        marks = [mark for mark in earlier if mark.seen_at < now - SLOWEST_COMMIT_SECONDS][-1:]
        marks += [mark for mark in earlier if mark.seen_at >= now - SLOWEST_COMMIT_SECONDS]
        kind = type(greatest).__name__
        if kind in _MARK_TYPES and not (marks and marks[-1].value() == greatest):
            marks.append(ChangedMark(now, kind, msgspec.to_builtins(greatest)))
        return marks

    def changed_after(self, mark: ChangedMark) -> set[str]:
        column, value = self._named(self._changed or ""), mark.value()
        has_days_only = re.fullmatch(r"(19|20)\d\d-?\d\d-?\d\d( 00:00:00)?", str(value))
        return self._cases_where(column >= _bind(value) if has_days_only else column > _bind(value))

    def in_window(self, start: float, spelling: str, is_due: bool) -> set[str]:
        """The cases that have or had a row in the window.

        Until the window is due, only rows that lack a changed-at value count, as new ones may.
        """
        # A day more allows for any time zone.
        is_recent = self._column("timestamp") >= _bound(spelling, start, days=-1)
        if not is_due:
            return self._cases_where(is_recent, self._named(self._changed or "").is_(None))
        return self._cases_where(is_recent) | set(self._store.cases_since(start))

    def everything(self, window_start: float) -> tuple[CasesRead | None, str | None]:
        """All rows, and how the time column is spelled."""
        table = table_of(self._names, self._query.chunks())
        if not (cells := table.cells).height:
            return None, None
        log = self._interpret(table)
        self._format, times = log.format, log.frame["timestamp"]
        self._cases_where()  # This notes how each id is stored, which later polls need.
        column = self._column("timestamp")
        example = self._value(sql.func.max(column))
        spelling = _spelling(example, cells[tidy(column.name)])
        if not spelling and len(log):
            log.notes.append(
                f"{shown(column.name)} does not sort as times do, so the window costs a read of "
                "every row. Let the query give it as a timestamp."
            )
        # An older case that has gone was archived.
        cases = self._store.cases_since(window_start)
        return CasesRead(log, set(cases), times[0].timestamp() if len(log) else inf), spelling

    def cases(self, cases: set[str], spelling: str | None) -> CasesRead | None:
        if not cases:
            return None
        log = self._read(cases)
        if former := self._former_cases(log) - cases:
            log = self._read(cases := cases | former)
        return CasesRead(log, cases, self._earliest(spelling) if len(log) else inf)

    def _read(self, cases: set[str]) -> Log:
        query = f"SELECT case_id, value FROM spellings WHERE case_id {IN_LIST}"
        known = self._store.db.execute(query, [listed(cases)]).fetchall()
        values = [value for _, value in known] + sorted(cases - {case for case, _ in known})
        starts = range(0, len(values), _CASES_A_STATEMENT)
        lists = (_bind(values[start : start + _CASES_A_STATEMENT]) for start in starts)
        chunks = (self._query.chunks(self._column("case_id").in_(each)) for each in lists)
        return self._interpret(table_of(self._names, chain.from_iterable(chunks)))

    def _interpret(self, table: TextTable) -> Log:
        table.changed_column = self._changed and tidy(self._changed)
        return interpret(table, self._chosen, self._learned)

    def _former_cases(self, log: Log) -> set[str]:
        """Where a row with an id was moved to another case, the case that it has left."""
        query = "SELECT case_id FROM bookings WHERE key = ? AND digest NOT NULL LIMIT 2"
        ids = log.frame.get_column("event_id", default=pl.Series()).drop_nulls().unique()
        owners = (self._store.values(query, event_id) for event_id in ids)
        return {cases[0] for cases in owners if len(cases) == 1}

    def _earliest(self, spelling: str | None) -> float:
        """The time of the oldest row, or inf if that is not known."""
        if not spelling:
            return inf
        column = self._column("timestamp")
        is_real = column >= _bind(_SORTABLE[spelling][2](_FIRST_REAL_DAY))
        text = pl.Series([cell_text(self._value(sql.func.min(column), is_real))], dtype=pl.String)
        oldest = read_times(text, None, ZoneInfo(self._format.timezone))["first"][0]
        return oldest.timestamp() if oldest else inf

    def _cases_where(self, *conditions: sql.ColumnElement[bool]) -> set[str]:
        """Notes how each id is stored, since it may be a number or be padded with spaces."""
        statement = self._query.select(self._column("case_id")).where(*conditions)
        # For DISTINCT, SQLite would walk the whole index of cases and not that of the condition.
        rows = self._query.run(statement if conditions else statement.distinct())
        values = list({value for (value,) in rows})
        ids = table_of(["id"], iter([[values]])).cells["id"]
        plain = (v if isinstance(v, int | float | str | bytes) else str(v) for v in values)
        pairs = [(case, value) for case, value in zip(ids, plain, strict=True) if case]
        self._store.db.executemany("INSERT OR IGNORE INTO spellings VALUES (?, ?)", pairs)
        return {case for case, _ in pairs}

    def _column(self, role: Role) -> sql.ColumnClause[Any]:
        return self._named(self._format.columns[role])

    def _named(self, name: str) -> sql.ColumnClause[Any]:
        """Where the date and the time of day are two columns, that of the date."""
        names = {tidy(each): each for each in self._names}
        return sql.column(names.get(name) or names.get(name.partition(JOINED)[0], name))

    def _value(self, aggregate: Any, *conditions: sql.ColumnElement[bool]) -> Any:
        return self._query.run(self._query.select(aggregate).where(*conditions))[0][0]


def _spelling(example: object, texts: pl.Series | None = None) -> str | None:
    """The key in `_SORTABLE` that fits a value of a column and all of its texts."""
    texts = pl.Series([cell_text(example)], dtype=pl.String) if texts is None else texts
    for name, (types, pattern, _) in _SORTABLE.items():
        if type(example) in types:
            others = texts.filter(~texts.str.contains(pattern))
            if not without_blanks(others).count():
                return name
    return None


def _bound(spelling: str, seconds: float, days: int) -> sql.BindParameter[Any]:
    """The start of the day that is so many days from a time, as the column would spell it."""
    day = datetime.fromtimestamp(max(seconds, 0), UTC).date() + timedelta(days)
    return _bind(_SORTABLE[spelling][2](max(datetime(*day.timetuple()[:3]), _FIRST_REAL_DAY)))


def _bind(value: object) -> sql.BindParameter[Any]:
    """With no type of its own, a value takes that of the column."""
    return sql.bindparam(None, value, sql.types.NullType(), expanding=isinstance(value, list))
