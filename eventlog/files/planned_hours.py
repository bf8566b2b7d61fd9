"""Works out each operation's planned hours from a routing's setup, run and total times."""

import re
from collections import defaultdict
from datetime import datetime
from functools import lru_cache
from math import isnan, nan
from typing import NamedTuple

import polars as pl

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.files.columns.numbers import read_numbers
from floorcast.eventlog.files.columns.routing_fields import RoutingColumns, TimeColumn
from floorcast.eventlog.files.columns.times import without_blanks
from floorcast.eventlog.files.columns.work_words import UNITS, Meanings, unit_in, unit_meanings
from floorcast.eventlog.files.log import ColumnUse
from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.messages.schema import MAX_STEP_HOURS
from floorcast.eventlog.messages.values import read_clock, shown

_NUMBER_AND_UNIT = r"^([^\pL]*\d(?:[eE][-+]?\d+)?)\s*(\pL[\pL\s./]*)?$"
_EXCEL_LENGTH = re.compile(r"1900-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?")
_EPICOR_BASES = {"E": "1", "U": "1", "C": "100", "M": "1000", "T": "10000"}
_PREFIXES = {"whole": "", "setup": "setup_", "run": "run_"}


class UnclearTime(NamedTuple):
    """Why a cell gives no hours."""

    column: str
    reason: str


Hours = float | UnclearTime
"""0 is an empty cell, or the zero that an ERP has where no time was entered."""


class PlannedHours:
    """Reads the times of a routing. What is unclear gets a note and no hours, but no refusal."""

    def __init__(
        self, table: TextTable, columns: RoutingColumns, log_format: LogFormat, has_quantity: bool
    ) -> None:
        """`has_quantity` says whether anything in the file or its log is called a quantity."""
        self._table, self._columns, self._format = table, columns, log_format
        self._has_quantity = has_quantity or bool(columns.quantity)
        self._readings: dict[str, dict[str, None]] = defaultdict(dict)
        """By column, the ways in which its cells were read, as an ordered set."""

    def read(self, ids: pl.Series, is_step: pl.Series, is_done: pl.Series) -> list[float | None]:
        """Each row's hours. `is_done` marks the operations that are known to be done."""
        pieces = self._pieces(ids)
        parts: dict[str, list[list[Hours]]] = {part: [] for part in _PREFIXES}
        for time in self._columns.times:
            hours = self._hours(time, pieces)
            if reason := self._reason_to_ignore(time, hours, ids, is_step, is_done):
                hours = [each and UnclearTime(time.name, reason) for each in hours]
                self._readings.pop(time.name, None)
            parts[time.part].append(hours)
        best: list[list[Hours]] = [
            list(map(_first_clear, *columns)) if columns else [0.0] * len(ids)
            for columns in parts.values()
        ]
        runs = [self._cells(t.name).is_not_null() for t in self._columns.times if t.part == "run"]
        has_run = pl.select(pl.any_horizontal(is_step & False, *runs)).to_series()
        totals = list(map(self._total, *best, has_run))
        self._note_unclear(totals, best, is_step)
        return [None if isinstance(t, UnclearTime) else round(t, 6) or None for t in totals]

    def column_uses(self) -> list[ColumnUse]:
        """How `read` took each column of times."""
        uses = []
        for time in self._columns.times:
            about = "; ".join(self._readings[time.name]) or "gave no hours"
            if time.unit_column:
                about += f", with the unit in {shown(time.unit_column)}"
            role = "planned time" if time.part == "whole" else f"{time.part} time"
            uses.append(ColumnUse(shown(time.name), role, about))
        return uses

    def _total(self, whole: Hours, setup: Hours, run: Hours, has_run: bool) -> Hours:
        """The whole time if it is given, or else setup and run. An empty run time is not 0."""
        times = self._columns.times
        if not (setup or run) or (whole and not isinstance(whole, UnclearTime)):
            total = whole
        elif isinstance(run, UnclearTime) or isinstance(setup, UnclearTime):
            total = run if isinstance(run, UnclearTime) else setup
        elif not has_run:
            name = next(time.name for time in times if time.part == "setup")
            reason = "it has no run time. Fill that in, or add --order-column run_hours=NAME"
            total = whole or UnclearTime(name, reason)
        else:
            total = setup + run if run else whole or setup
        if not isinstance(total, UnclearTime) and total > MAX_STEP_HOURS:
            return UnclearTime(times[0].name, f"it is over the limit of {MAX_STEP_HOURS:,} hours")
        return total

    def _note_unclear(
        self, totals: list[Hours], parts: list[list[Hours]], is_step: pl.Series
    ) -> None:
        """Gives every cause for which a step has no hours, so that all can be mended at once."""
        rows = defaultdict(list)
        for row, total in enumerate(totals):
            if isinstance(total, UnclearTime) and is_step[row]:
                for cause in dict.fromkeys([*(part[row] for part in parts), total]):
                    if isinstance(cause, UnclearTime):
                        rows[cause].append(row)
        for cause, own in rows.items():
            place = self._table.place(
                pl.int_range(len(totals), eager=True).is_in(own), cause.column
            )
            self._note(f"Read no planned hours from {place}: {cause.reason}.")

    def _reason_to_ignore(
        self,
        time: TimeColumn,
        hours: list[Hours],
        ids: pl.Series,
        is_step: pl.Series,
        is_done: pl.Series,
    ) -> str | None:
        """Why a column whose name could be right may not be each operation's planned time."""
        if "setting" in time.meanings:
            return None
        remedy = _remedy(_PREFIXES[time.part], time.name, unit_in(time.meanings) or "hours")
        has_time = pl.Series(list(map(bool, hours)), dtype=pl.Boolean)
        done, ahead = (has_time.filter(is_step & rows) for rows in (is_done, ~is_done))
        # The share of those ahead that have a time is less than half that of those that are done.
        if not time.is_planned and 2 * ahead.sum() * len(done) < done.sum() * len(ahead):
            return f"few operations have one until they are done, so it may be booked. {remedy}"
        steps = pl.DataFrame({"id": ids, "time": self._table.cells[time.name]}).filter(is_step)
        is_total = time.part == "whole" or "total" in time.meanings
        if is_total and steps.n_unique() == steps["id"].n_unique() < steps.height:
            return f"all operations of an order have the same, so it may be the order's. {remedy}"
        parts = {each.part for each in self._columns.times}
        may_lack_setup = time.part == "whole" and not time.meanings & {"total", "setup"}
        if may_lack_setup and parts == {"whole", "setup"}:
            return f"it may or may not hold the setup. {remedy}, or as run_hours if it does not"
        return None

    def _pieces(self, ids: pl.Series) -> list[tuple[float, float]]:
        """Each row's quantity and base quantity, or NaN. An order's heading may hold the first."""
        quantity = base = pl.repeat(None, len(ids), dtype=pl.Float64, eager=True)
        if self._columns.quantity:
            rows = pl.DataFrame(
                {"id": ids, "n": self._numbers(self._cells(self._columns.quantity))}
            )
            quantity = rows.select(pl.col("n").forward_fill().over("id")).to_series()
        if self._columns.base_quantity:
            base = self._numbers(self._cells(self._columns.base_quantity).replace(_EPICOR_BASES))
        base = base.replace(0, 1).fill_null(1)
        return list(zip(quantity.fill_null(nan), base, strict=True))

    def _hours(self, time: TimeColumn, pieces: list[tuple[float, float]]) -> list[Hours]:
        cells = self._cells(time.name)
        units = cells.str.extract(_NUMBER_AND_UNIT, 2)
        if time.unit_column:
            units = units.fill_null(self._table.cells[time.unit_column])
        read = lru_cache(None)(self._cell_hours)
        rows = zip(cells, self._numbers(cells), units, pieces, strict=True)
        return [read(time, text, *rest) if text else 0.0 for text, *rest in rows]

    def _cell_hours(
        self,
        time: TimeColumn,
        text: str,
        number: float,
        own_unit: str | None,
        pieces: tuple[float, float],
    ) -> Hours:
        """A unit in the row beats that of the column."""
        meanings = time.meanings
        if own_unit:
            meanings = meanings - UNITS.keys() | unit_meanings(own_unit)
        unit, is_per_piece = unit_in(meanings), "piece" in meanings
        prefix = "piece_" if is_per_piece else _PREFIXES[time.part]
        if (clock := _clock(text)) is not None:
            number, unit = clock, _clock_unit(text, unit, is_per_piece)
        if not number:
            return 0.0
        if not number > 0:
            return UnclearTime(time.name, "it is no length of time")
        if not unit:
            remedy = _remedy(prefix, time.name)
            if prefix == "run_" and "total" not in meanings:
                remedy += ", or as piece_hours or piece_minutes if it is for each piece"
            return UnclearTime(time.name, f"its unit is not known to be hours or minutes. {remedy}")
        if is_per_piece:
            return self._for_pieces(time, number, unit, meanings, *pieces)
        if time.part == "run" and "total" not in meanings and pieces[0] != 1:
            remedy = f"{_remedy('piece_', time.name, unit)}, or as run_{unit} for the order"
            if self._has_quantity:
                return UnclearTime(
                    time.name, f"it may be for each piece or for the order. {remedy}"
                )
            self._note(
                f"Read {shown(time.name)} as the whole order's run time, since nothing gives a "
                f"quantity. Is it for each piece? {remedy}."
            )
        self._readings[time.name][f"{unit} for the whole order"] = None
        return number * UNITS[unit]

    def _for_pieces(
        self,
        time: TimeColumn,
        number: float,
        unit: str,
        meanings: Meanings,
        quantity: float,
        base: float,
    ) -> Hours:
        columns = self._columns
        if not quantity >= 0:
            remedy = (
                "" if columns.quantity else ". Name its column with --order-column quantity=NAME"
            )
            return UnclearTime(time.name, f"it is for each piece, and no quantity is given{remedy}")
        if "rate" in meanings:
            reading, hours = f"pieces per {unit.removesuffix('s')}", quantity / number * UNITS[unit]
        else:
            each = shown(columns.base_quantity) if columns.base_quantity else "piece"
            reading, hours = f"{unit} for each {each}", quantity / base * number * UNITS[unit]
        if isnan(hours) or hours < 0:
            return UnclearTime(columns.base_quantity or time.name, "it is no quantity")
        reading += f", for the quantity in {shown(columns.quantity)}"
        self._readings[time.name][reading] = None
        return hours

    def _note(self, note: str) -> None:
        if note not in self._table.notes:
            self._table.notes.append(note)

    def _cells(self, name: str) -> pl.Series:
        return without_blanks(self._table.cells[name])

    def _numbers(self, cells: pl.Series) -> pl.Series:
        """The number before any unit. It is null in an empty cell, and NaN in an unreadable one."""
        digits = cells.str.extract(_NUMBER_AND_UNIT, 1)
        try:
            numbers = read_numbers(self._table, digits, self._format).cast(pl.Float64)
        except FloorcastError as error:
            self._note(f"Read no planned hours from {error}.")
            numbers = pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
        return pl.select(pl.when(cells.is_not_null()).then(numbers.fill_null(nan))).to_series()


def _clock(text: str) -> float | None:
    """Excel gives a length of a day or more as a date, and takes 1900 for a leap year."""
    if not _EXCEL_LENGTH.fullmatch(text):
        return read_clock(re.sub(r"\s*[a-z]+\.?$", "", text))
    moment = pl.Series([text]).str.to_datetime("%F %T%.f", strict=False).item()
    if moment is None:
        return None
    start = datetime(1899, 12, 31 if moment.month < 3 else 30)
    return float((moment - start).total_seconds() / 3600)


def _clock_unit(text: str, unit: str | None, is_per_piece: bool) -> str | None:
    """The unit of a clock's first part, where the text and its column's `unit` leave no doubt."""
    if text.count(":") > 1:
        # Excel turns a 1:30 that was meant as minutes into 01:30:00.
        is_mistaken = (
            unit != "hours" and text.endswith(":00") and not text.startswith(("0:", "00:"))
        )
        return None if unit and is_mistaken else "hours"
    if unit:
        return None if unit == "seconds" else unit
    return None if is_per_piece else "hours"  # A cycle time of 1:30 is as likely in minutes.


def _first_clear(*times: Hours) -> Hours:
    """Of several columns for one part of the work, the first that has a time in this row."""
    given = [time for time in times if time]
    return next((t for t in given if not isinstance(t, UnclearTime)), given[0] if given else 0.0)


def _remedy(prefix: str, column: str, unit: str | None = None) -> str:
    """The setting that settles what a column holds."""
    other = "" if unit else f" or {prefix}minutes"
    return f"Name it with --order-column {prefix}{unit or 'hours'}={shown(column)}{other}"
