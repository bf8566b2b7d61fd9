"""Reads the rows of an orders file, and makes one order of the rows that describe it together."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from floorcast.eventlog.files.columns.attributes import attribute_columns, read_attribute
from floorcast.eventlog.files.columns.content import holds_digits, varies
from floorcast.eventlog.files.columns.fields import FieldReader
from floorcast.eventlog.files.columns.layout import flatten_orders, has_digit, is_total
from floorcast.eventlog.files.columns.numbers import suggests_decimal_comma
from floorcast.eventlog.files.columns.order_fields import OrderColumnFinder
from floorcast.eventlog.files.columns.routing_fields import names_a_quantity
from floorcast.eventlog.files.columns.spellings import find_spellings
from floorcast.eventlog.files.columns.statuses import StatusWords, status_of_steps
from floorcast.eventlog.files.columns.times import sample_values
from floorcast.eventlog.files.log import ColumnUse, Log
from floorcast.eventlog.files.planned_hours import PlannedHours
from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.log_format import AttributeType, LogFormat, OrderField, Role
from floorcast.eventlog.messages.schema import (
    MAX_NAME_LENGTH,
    MAX_ROUTE_STEPS,
    Attributes,
    PlannedStep,
    Status,
    activity_of,
)
from floorcast.eventlog.messages.values import NULLS, shown

_AS_ROLES: dict[OrderField, Role] = {"case_id": "case_id", "timestamp": "timestamp", "due": "due"}
_ROWS_DISAGREE = (
    "an earlier row of this order says otherwise. Keep one row for the order, or name the column "
    "that tells its rows apart, with --order-column activity=NAME or timestamp=NAME"
)
_THOUSANDS_MARK = re.compile(r"(?<=\d)[.,](?=\d{3}\b)")
_OVER_LIMITS = (
    f"the route is over the limit of {MAX_ROUTE_STEPS:,} steps of {MAX_NAME_LENGTH} characters"
)

Steps = Sequence[str | PlannedStep]


class OrderFileRow(NamedTuple):
    """What one row says. Without a timestamp, the file does not tell since when it holds."""

    case_id: str
    timestamp: datetime | None = None
    due: datetime | None = None
    status: Status | None = None
    route: Steps | None = None
    sequence: str | None = None
    step_status: Status | None = None
    attributes: Attributes | None = None


class OrderTable:
    """An orders file that has been read beside its log. Errors name a row and a column."""

    def __init__(
        self,
        table: TextTable,
        log: Log,
        chosen: LogFormat,
        types: dict[str, AttributeType],
        now: datetime,
    ) -> None:
        """`chosen` is what the user set, and `types` are the attributes' where they are known."""
        self._table, self._words = table, StatusWords(log.format.order_statuses)
        self._finder = OrderColumnFinder(table, log, self._words)
        self._columns = self._finder.find(chosen)
        self._routing = self._finder.routing(chosen)
        of_steps = [*self._finder.columns_of_steps(), *self._routing.of_steps()]
        flatten_orders(table, self._columns, of_steps, self._is_stated(), log.frame["case_id"])
        free = [name for name in table.cells.columns if name not in self._columns.values()]
        table.notes += [f"Left out {shown(n)}: it holds lists." for n in free if n in table.lists]
        free = [name for name in free if name not in table.lists]
        self._format = self._own_format(log.format, chosen, types, free)
        self._fields = self._read_fields()
        self._ids = self._fields["case_id"]
        times = self._fields.get_column("timestamp", default=None)
        self._is_history = (
            "activity" not in self._columns and times is not None and varies(times, self._ids)
        )
        self._check_rows(now)
        self._has_step_names = self._names_steps(log.frame["activity"])
        self.attribute_types: dict[str, AttributeType] = {}
        self._attributes = self._read_attributes(free)
        has_quantity = any(map(names_a_quantity, [*free, *types]))
        self._planned = PlannedHours(table, self._routing, self._format, has_quantity)
        self._steps = self._planned_steps(log) if self._routing.plans_steps else self._routes()
        if not self._columns.keys() & {"status", "step_status"}:
            self._point_out_statuses(free)

    def orders(self) -> Iterator[list[OrderFileRow]]:
        """For each order its one row or, where the file is a history of changes, all of them."""
        values: dict[str, list[Any]] = self._fields.to_dict(as_series=False)
        values["route"] = self._steps
        if self._attributes:
            given = (row.items() for row in pl.DataFrame(self._attributes).iter_rows(named=True))
            values["attributes"] = [{n: v for n, v in row if v is not None} for row in given]
        rows = defaultdict(list)
        for row in zip(*values.values(), strict=True):
            rows[row[0]].append(OrderFileRow(**dict(zip(values, row, strict=True))))
        for own in rows.values():
            yield own if self._is_history else [self._merged(own)]

    def column_uses(self) -> list[ColumnUse]:
        """How each column was read, and which of the main fields the file lacks."""
        cells, columns = self._table.cells, self._columns
        uses = [ColumnUse.of(name, field, cells[name]) for field, name in columns.items()]
        for place, (field, name) in enumerate(columns.items()):
            if field in ("status", "step_status"):
                uses[place] = uses[place]._replace(about=self._meanings(cells[name]))
            elif field == "activity":
                by = shown(columns["sequence"]) if "sequence" in columns else "the file"
                uses[place] = uses[place]._replace(about=f"a row a step, in the order of {by}")
        if resource := self._routing.resource:
            uses.append(ColumnUse.of(resource, "resource", cells[resource]))
        uses += self._planned.column_uses()
        if "activity" in columns and not self._routing.times:
            uses.append(ColumnUse("no column", "hours", "--order-column hours=NAME names one"))
        for values in self._attributes:
            role = f"attribute ({self.attribute_types[values.name]})"
            uses.append(ColumnUse.of(values.name, role, values))
        others = {"due": "due", "status": "step_status", "route": "activity"}
        return uses + [
            ColumnUse("no column", field, f"--order-column {field}=NAME names one")
            for field, other in others.items()
            if field not in columns and other not in columns
        ]

    def _meanings(self, cells: pl.Series) -> str:
        words = defaultdict(list)
        for text in cells.drop_nulls().unique(maintain_order=True):
            words[self._words.meaning(text) or "not read"].append(shown(text))
        return "; ".join(
            f"{status}: {', '.join(texts[:6])}{', ...' * bool(texts[6:])}"
            for status, texts in words.items()
        )

    def _is_stated(self) -> pl.Series:
        """Which rows have a date, a status or a step, as no total and no row of units has."""
        stated = pl.repeat(False, self._table.cells.height, eager=True)
        for field, name in self._columns.items():
            cells = self._table.cells[name]
            if field in ("timestamp", "due"):
                stated |= has_digit(cells)
            elif field in ("status", "step_status"):
                stated |= self._words.read(cells).is_not_null()
            elif field in ("route", "activity"):
                stated |= cells.is_not_null() & ~is_total(cells)
        return stated

    def _own_format(
        self, of_log: LogFormat, chosen: LogFormat, types: dict[str, AttributeType], free: list[str]
    ) -> LogFormat:
        """Another program wrote this file, so the log's spellings hold only where it shows none."""
        own = of_log.model_copy()
        own.columns = {
            role: self._columns[f] for f, role in _AS_ROLES.items() if f in self._columns
        }
        own.attribute_types, own.skip_bad_rows = types, chosen.skip_bad_rows
        suggests_point = self._table.separator == ","
        if suggests_point if own.decimal_comma else suggests_decimal_comma(self._table):
            own.decimal_comma = chosen.decimal_comma
        find_spellings(self._table, free, LogFormat(), own)
        return own

    def _read_fields(self) -> pl.DataFrame:
        table, columns = self._table, self._columns
        reader = FieldReader(table, self._format)
        fields = {"case_id": reader.names("case_id")}
        fields |= {role: reader.dates(role) for role in self._format.columns if role != "case_id"}
        statuses: list[OrderField] = [f for f in ("status", "step_status") if f in columns]
        if statuses:  # Beside the order's own status, an operation's only says if it is cancelled.
            self._words.check(table, columns[statuses[0]])
        fields |= {field: self._words.read(table.cells[columns[field]]) for field in statuses}
        if "sequence" in columns:
            fields["sequence"] = table.cells[columns["sequence"]]
        table.keep(~reader.bad)
        return pl.DataFrame(fields).filter(~reader.bad)

    def _check_rows(self, now: datetime) -> None:
        """Refuses the rows of one order if they do not fit together."""
        cells, columns, ids = self._table.cells, self._columns, self._ids
        if self._is_history:
            times = self._fields["timestamp"]
            undated = (times.is_null() | (times > now)) & ids.is_duplicated()
            self._refuse(undated, "timestamp", "each change of an order needs a time in the past")
        elif "activity" in columns:
            has_step = cells[columns["activity"]].is_not_null()
            must_have_one = ~ids.is_first_distinct()  # An order's first row may be its heading.
            if "sequence" in columns:
                has_place = has_digit(cells[columns["sequence"]])
                self._refuse(has_step & ~has_place, "sequence", "the operation has no number")
                must_have_one = has_place
            self._refuse(must_have_one & ~has_step, "activity", "the operation is empty")
            self._refuse_changes("status")
        else:
            for field in ("status", "due", "route"):
                self._refuse_changes(field)

    def _refuse_changes(self, field: OrderField) -> None:
        if field in self._columns:
            read = self._fields.get_column(field, default=self._table.cells[self._columns[field]])
            rows, value = pl.DataFrame({"id": self._ids, "value": read}), pl.col("value")
            differs = rows.select(value != value.drop_nulls().first().over("id")).to_series()
            self._refuse(differs.fill_null(False), field, _ROWS_DISAGREE)

    def _refuse(self, rows: pl.Series, field: OrderField, reason: str) -> None:
        if rows.any():
            self._table.refuse(rows, self._columns[field], reason)

    def _names_steps(self, of_log: pl.Series) -> bool:
        """Numbers are no route where the log names its steps: every step would be off the plan."""
        name = self._columns.get("activity")
        if name and holds_digits(self._table.cells[name]) and not holds_digits(of_log):
            self._table.notes.append(f"Read no routes: {shown(name)} has numbers, the log names.")
            return False
        return True

    def _read_attributes(self, free: list[str]) -> list[pl.Series]:
        table, read = self._table, []
        for name, column in attribute_columns(table, free, self._format).items():
            values, kind = read_attribute(table, column, name, self._format)
            if self._is_history or not varies(values, self._ids):
                self.attribute_types[name] = kind
                read.append(values)
            elif column not in self._routing.names():
                table.notes.append(f"Left out {shown(column)}: it differs within an order.")
        return read

    def _point_out_statuses(self, free: list[str]) -> None:
        """An unusual name may as well be that of a payment's status, so it is not taken."""
        for name in free:
            words = sample_values(self._table.cells[name])
            if words and all(map(self._words.meaning, words)):
                self._table.notes.append(
                    f"No status was found. If {shown(name)} is one, name it with --order-column."
                )

    def _routes(self) -> list[Steps | None]:
        """The steps that each row names."""
        field: OrderField = "activity" if "activity" in self._columns else "route"
        if field not in self._columns:
            return [None] * len(self._ids)
        cells = self._table.cells[self._columns[field]].replace(NULLS, None)
        routes: dict[str, Steps | None] = {}
        for text in cells.drop_nulls().unique():
            steps = self._finder.steps_in(text) if field == "route" else [text]
            routes[text] = [
                self._format.split(s)[0] if isinstance(s, str) else s for s in steps
            ] or None
            longest = max((len(step) for step in steps if isinstance(step, str)), default=0)
            if len(steps) > MAX_ROUTE_STEPS or longest > MAX_NAME_LENGTH:
                self._refuse(cells.eq_missing(text), field, _OVER_LIMITS)
        if field == "activity":
            rows = self._ids.to_frame().select(pl.len().over("case_id")).to_series()
            self._refuse(rows > MAX_ROUTE_STEPS, field, _OVER_LIMITS)
        return list(map(routes.get, cells.to_list()))

    def _planned_steps(self, log: Log) -> list[Steps | None]:
        """Each row's operation with its resource and hours. With neither, it stays a name."""
        cells, steps = self._table.cells, self._routes()
        names = pl.Series("activity", [step and step[0] for step in steps], pl.String)
        is_done = pl.select(
            pl.struct(self._ids, names).is_in(
                log.frame.select(pl.struct("case_id", "activity")).to_series().implode()
            )
        ).to_series()
        for field in {"status", "step_status"} & self._columns.keys():
            is_done |= self._fields[field].eq_missing("closed")
        hours = self._planned.read(self._ids, names.is_not_null(), is_done)
        texts = cells[self._columns["activity"]]
        resources = cells.get_column(self._routing.resource or "", default=texts.clear(len(texts)))
        resources = resources.replace(NULLS, None)
        for row, (name, resource, time) in enumerate(zip(names, resources, hours, strict=True)):
            if resource and len(resource) > MAX_NAME_LENGTH:
                resource = None  # No log can name it.
            if name and (resource or time):
                steps[row] = [
                    PlannedStep(name, resource or self._format.split(texts[row])[1], time)
                ]
        return steps

    def _merged(self, rows: list[OrderFileRow]) -> OrderFileRow:
        """The order as a whole. It is released with its first operation and due with its last."""
        status = next((row.status for row in rows if row.status), None)
        route = next((row.route for row in rows if row.route), None)
        if "activity" in self._columns:
            steps = [row for row in rows if row.route]
            if "status" not in self._columns:
                told = [row.step_status for row in rows if row.route or row.step_status]
                status = status_of_steps(told)
            route = _route([row for row in steps if row.step_status != "cancelled"] or steps)
        return OrderFileRow(
            rows[0].case_id,
            min((row.timestamp for row in rows if row.timestamp), default=None),
            max((row.due for row in rows if row.due), default=None),
            status,
            route if self._has_step_names else None,
            attributes={n: v for row in rows for n, v in (row.attributes or {}).items()},
        )


def _route(steps: list[OrderFileRow]) -> Steps | None:
    """The operations by their numbers. A join, as with components, repeats a numbered one."""
    if steps and steps[0].sequence:
        # Only an outline has both 1.9 and 1.10.
        numbers = " ".join(row.sequence or "" for row in steps)
        is_outline = all(re.search(part, numbers) for part in (r"\.9\b", r"\.10\b"))
        steps = sorted(steps, key=lambda row: _sequence_key(row.sequence or "", is_outline))
        placed = [(row.sequence, step) for row in steps for step in row.route or ()]
        repeats = groupby(placed, lambda each: (each[0], activity_of(each[1])))
        return [_agreed([step for _, step in same]) for _, same in repeats]
    return [step for row in steps for step in row.route or ()] or None


def _agreed(repeats: Steps) -> str | PlannedStep:
    """One operation from its rows, without the resource or the hours on which they differ."""
    planned = [step for step in repeats if isinstance(step, PlannedStep)]
    resources = {step.resource for step in planned if step.resource}
    times = {step.hours for step in planned if step.hours}
    resource = resources.pop() if len(resources) == 1 else None
    hours = times.pop() if len(times) == 1 else None
    name = activity_of(repeats[0])
    return PlannedStep(name, resource, hours) if resource or hours else name


def _sequence_key(sequence: str, is_outline: bool) -> tuple[list[float], str]:
    """Sorts 9 before 10, 10 before 10A and 10.5, and 900 before 1.000."""
    sequence = _THOUSANDS_MARK.sub("", sequence).replace(",", ".")
    numbers = re.findall(r"\d+" if is_outline else r"\d+(?:\.\d+)?", sequence)
    return list(map(float, numbers)), re.split(r"\d", sequence)[-1]
