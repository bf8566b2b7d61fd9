"""Which column of an orders file is which: by setting, then by usual name and by the log."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import msgspec
import polars as pl

from floorcast.eventlog.errors import FloorcastError, MessageError
from floorcast.eventlog.files.columns.content import holds_digits, varies
from floorcast.eventlog.files.columns.layout import filled_ids, has_digit, is_total
from floorcast.eventlog.files.columns.roles import column_named, contents
from floorcast.eventlog.files.columns.routing_fields import (
    RoutingColumns,
    find_routing,
    names_a_time,
)
from floorcast.eventlog.files.columns.statuses import StatusWords
from floorcast.eventlog.files.columns.times import holds_dates, sample_values
from floorcast.eventlog.files.log import Log
from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.log_format import (
    ORDER_FIELDS,
    ROUTING_FIELDS,
    LogFormat,
    OrderField,
    OrderSetting,
    Role,
)
from floorcast.eventlog.messages.names import VAGUE_ACTIVITIES, name_key, rank
from floorcast.eventlog.messages.routes import read_step
from floorcast.eventlog.messages.schema import PlannedStep
from floorcast.eventlog.messages.values import shown

OrderColumns = dict[OrderField, str]
Rank = tuple[int, int]
"""Sorts the more usual of two names first."""

# In the form of `name_key`, the most usual first. The names that a log has come before these.
_NAMES: dict[OrderField, str] = {
    "case_id": "mfgorder prodorderno production reference name id no number",
    "timestamp": "timestamp released releasedate releasedat releasedon datereleased "
    "actualreleasedate releasedateactual mfgorderactualreleasedate ftrmi freigabedatum "
    "created createdat createdon createddate createdate datecreated creation creationdate "
    "mfgordercreationdate erdat",
    # What was promised comes first, then SAP's basic date, and last what scheduling has made.
    "due": "deliverydate expecteddeliverydate requesteddeliverydate requireddeliverydate "
    "planneddeliverydate delivery lieferdatum datedeadline deadlinedate commitmentdate "
    "reqdate shipdate datedecheance echeance datedelivraison fechadeentrega fechaentrega "
    "datadiconsegna dataconsegna datadeentrega leverdatum "
    "requesteddate requiredby daterequired needby needdate wantdate reqduedate shipby shipbydate "
    "basicfinishdate basicfindate basicfinish bscfinish basicenddate gltrp eckendtermin eckende "
    "basicfin basfindate orderfinishdate endtermin targetdate targetfinishdate targetenddate "
    "mfgorderplannedenddate plannedenddate plannedend plannedfinishdate plannedfinish "
    "plannedcompletiondate dateplannedfinished scheduledfinishdate scheduledfinish "
    "scheduledenddate scheduledend scheduledcompletiondate mfgorderscheduledenddate gltrs "
    "schedfinish schedfinishdate endingdate",
    "status": "orderstatus workorderstatus productionorderstatus manufacturingorderstatus "
    "wostatus mostatus jobstatus productionstatus prodstatus orderstate auftragsstatus",
    "route": "route routing plannedroute operations arbeitsplan",
    "activity": "operationshorttext oprshorttext mfgorderoperationtext kurztextvorgang "
    "vorgangskurztext workorders workorder",
    "sequence": "operationactivity manufacturingorderoperation operationorder steporder sortorder "
    "position pos idx lineno linenumber line afo afonr agnr nop nr no",
    "step_status": "operationstatus opstatus stepstatus operationstate vorgangsstatus",
}
_USUAL = {field: names.split() for field, names in _NAMES.items()}
_ANY_STATUS = [
    *("status", "systemstatus", "state", "sttxt", "statustext", "statusdescription", "sysstatus"),
    *("currentstatus", "statuscode", "zustand", "statut", "etat", "estado", "stato"),
]
"""Beside operations, these may name the status of the order or of each operation."""
_AS_IN_A_LOG: dict[OrderField, Role] = {"case_id": "case_id", "due": "due", "activity": "activity"}
_SEQUENCE = re.compile("(?<!con)seq|folge")
_DUE = re.compile("(?<!over)due|deadline|promis")
_END = re.compile("^(?:end|finish|completion)(?:date)?$")
_SEQUENCE_NUMBER = re.compile(r"(?i)(?:op\W?)?\d+(?:[.,]\d+)?[a-z]?")
_CODE = re.compile("(?:id|code|key|type)$")
_BETWEEN_STEPS = re.compile(r"->|[>;|\n\u2192]")


def order_fields_named(names: Sequence[str | None]) -> int:
    """How many of an order's fields these names could fill, which tells a header."""
    given = list(filter(None, names))
    named = [field for field in ORDER_FIELDS if any(_rank(field, name) for name in given)]
    return len(named) + any(_rank_among(_ANY_STATUS, name) for name in given)


def _keys(name: str) -> list[str]:
    """The name's key, then that without the table which an ERP puts before or after it."""
    return [name_key(name), name_key(re.sub(r"^.*[/.](?=\w)|\s*[(\[].*[)\]]$", "", name))]


def _rank_among(usual: list[str], name: str, role: Role | None = None) -> Rank | None:
    """How usual the name is. A log's names for the `role` come before the others."""
    for form, key in enumerate(_keys(name)):
        if role and (place := rank(role, key)) is not None:
            return 2 * form, place
        if key in usual:
            return 2 * form + 1, usual.index(key)
    return None


def _rank(field: OrderField, name: str) -> Rank | None:
    return _rank_among(_USUAL[field], name, _AS_IN_A_LOG.get(field))


class OrderColumnFinder:
    """Finds the fields of an orders file. The log's cases and steps settle what names do not."""

    def __init__(self, table: TextTable, log: Log, words: StatusWords) -> None:
        self._table, self._format, self._words = table, log.format, words
        self._cases = log.frame["case_id"].unique()
        self._activities = set(log.frame["activity"].unique())
        self._resources = set(
            log.frame.get_column("resource", default=pl.Series()).drop_nulls().unique()
        )
        self._found: dict[OrderSetting, str] = {}

    def find(self, chosen: LogFormat) -> OrderColumns:
        """The column of each field that the file has. `chosen` is what the user set."""
        self._take_settings(chosen.order_columns)
        cases = self._cases.implode()
        # To Odoo, a Work Order is an operation's name, which has no digits.
        named = sorted(self._named("case_id"), key=lambda ids: not has_digit(ids).any())
        self._take("case_id", [*(ids for ids in named if ids.is_in(cases).any()), *named])
        self._take("case_id", filter(self._holds_cases, self._free()))
        if not self._found.get("case_id"):
            raise FloorcastError(
                "no column names the order. Name it with --order-column case_id=NAME. "
                + contents(self._table)
            )
        ids = filled_ids(self._table.cells[self._found["case_id"]])
        times = self._named("timestamp")
        self._take("timestamp", [c for c in times if _holds_days(c) or c.name == "timestamp"])
        self._take("due", filter(_holds_days, self._named("due")))
        self._take("due", filter(holds_dates, self._matching(_DUE)))
        self._take("due", self._named("due"))  # What is no date is refused later, by its line.
        if not self._found.get("activity"):
            self._take("route", filter(self._holds_routes, self._named("route")))
        if not self._found.get("route"):
            self._take("activity", self._step_columns(ids))
        if "route" not in self._found and not self._found.get("activity"):
            self._table.notes += [
                f"No cell of {shown(cells.name)} is known to list steps, so it is no route; "
                "--order-column route=NAME makes it one."
                for cells in self._named("route")
            ]
        if self._found.get("activity"):
            self._take("sequence", self._sequences(ids))
            self._take_statuses(ids)
        else:
            self._take("status", self._statuses(self._named("status") + self._any_statuses()))
            self._take("due", self._planned_ends())
        return {field: self._found[field] for field in ORDER_FIELDS if self._found.get(field)}

    def routing(self, chosen: LogFormat) -> RoutingColumns:
        """After `find`, the columns that plan each operation. They may be attributes as well."""
        fields = [field for field in ROUTING_FIELDS if field in self._found]
        if not self._found.get("activity"):
            if given := [field for field in fields if chosen.order_columns.get(field)]:
                raise FloorcastError(
                    f"{given[0]} needs a row for each operation. Name the operations' column "
                    f"with --order-column activity=NAME. {contents(self._table)}"
                )
            return RoutingColumns()
        # What the user sets now comes before what a model remembers.
        fields.sort(key=lambda field: field not in chosen.order_columns)
        settings = {field: self._found[field] for field in fields}
        free = [cells.name for cells in self._free()]
        return find_routing(self._table.cells, free, settings, self._resources)

    def columns_of_steps(self) -> list[str]:
        """The columns that are surely each operation's own. A plain Status may be its order's."""
        columns = [self._found.get("activity", ""), self._found.get("sequence", "")]
        return columns + [name for name in self._table.cells.columns if _rank("step_status", name)]

    def steps_in(self, route: str) -> Sequence[str | PlannedStep]:
        """The steps of a route that is written in one cell.

        A name may hold a comma. So commas separate steps only where the log has such a step or,
        with no log, where a setting names the column.
        """
        with suppress(msgspec.DecodeError, RecursionError):
            return list(map(self._listed_step, msgspec.json.decode(route, type=list)))
        steps, pieces = _BETWEEN_STEPS.split(route), route.split(",")
        by_setting = not self._activities and "route" in self._format.order_columns
        if not (steps[1:] or self._is_step(route)) and (
            by_setting or any(map(self._is_step, pieces))
        ):
            steps = pieces
        return [step.strip() for step in steps if step.strip()]

    def _listed_step(self, item: object) -> str | PlannedStep:
        """An item of a JSON list, which is a step as an order message has it."""
        try:
            return read_step(item, self._format)
        except MessageError as error:
            raise FloorcastError(
                f"a route lists {shown(item)}, which is no step ({error}). Mend it, give each "
                "operation a row, or read no routes with --order-column route="
            ) from None

    def _take_settings(self, chosen: Mapping[OrderSetting, str]) -> None:
        """An empty name says that the file has no such field."""
        for field, wanted in self._format.order_columns.items():
            if name := column_named(self._table, wanted):
                self._found[field] = name
            elif not wanted:
                self._found[field] = ""
            elif field in chosen:
                raise FloorcastError(
                    f"no column {shown(wanted)} gives {field}. {contents(self._table)}"
                )

    def _take(self, field: OrderField, columns: Iterable[pl.Series]) -> None:
        if field not in self._found and (best := next(iter(columns), None)) is not None:
            self._found[field] = best.name

    def _free(self) -> list[pl.Series]:
        taken = self._found.values()
        return [cells for cells in self._table.cells if cells.name not in taken and cells.count()]

    def _named(self, field: OrderField) -> list[pl.Series]:
        """The free columns that have a name of the field, the most usual first."""
        ranks = {cells.name: _rank(field, cells.name) for cells in self._free()}
        in_log = self._format.columns.get(_AS_IN_A_LOG[field]) if field in _AS_IN_A_LOG else None
        own = [name_key(name) for name in (field, in_log) if name and name not in _ANY_STATUS]
        ranks |= {name: (-1, own.index(name_key(name))) for name in ranks if name_key(name) in own}
        return self._by_rank(ranks)

    def _matching(self, words: re.Pattern[str]) -> list[pl.Series]:
        return [cells for cells in self._free() if words.search(name_key(cells.name))]

    def _any_statuses(self) -> list[pl.Series]:
        return self._by_rank({c.name: _rank_among(_ANY_STATUS, c.name) for c in self._free()})

    def _by_rank(self, ranks: Mapping[str, Rank | None]) -> list[pl.Series]:
        ranked = {name: place for name, place in ranks.items() if place}
        return [self._table.cells[name] for name in sorted(ranked, key=ranked.__getitem__)]

    def _statuses(self, columns: list[pl.Series]) -> list[pl.Series]:
        """Puts first the columns that hold a known status, since a State may be Texas."""
        return sorted(columns, key=lambda cells: not self._words.read(cells).count())

    def _planned_ends(self) -> list[pl.Series]:
        """A plain End Date may be the actual one, unless the open orders all have it."""
        if not self._found.get("status"):
            return []
        is_open = self._words.read(self._table.cells[self._found["status"]]).eq_missing("released")
        ends = (cells.filter(is_open) for cells in self._matching(_END))
        return [cells for cells in ends if not cells.has_nulls() and _holds_days(cells)]

    def _holds_cases(self, cells: pl.Series) -> bool:
        """Whether most are the log's ids. Short numbers may be so by chance, as quantities are."""
        ids = cells.drop_nulls().unique()
        is_case = ids.is_in(self._cases.implode()) & ~ids.str.contains(r"^\d{1,4}$")
        return is_case.sum() > len(ids) / 2

    def _is_step(self, name: str) -> bool:
        return self._format.split(name.strip())[0] in self._activities

    def _holds_steps(self, cells: pl.Series) -> bool:
        return any(map(self._is_step, cells.drop_nulls().unique()))

    def _holds_routes(self, cells: pl.Series) -> bool:
        """Whether some cell lists steps. Else it names a routing, or each row has one step."""
        texts = cells.drop_nulls().unique()
        is_sure = cells.name == "route" or cells.name in self._table.lists
        return is_sure or any(self.steps_in(text)[1:] for text in texts)

    def _step_columns(self, ids: pl.Series) -> list[pl.Series]:
        """The columns that could give an operation a row: the log's own steps first, then words.

        Where each order has one row, such a column only says where the order now is.
        """
        named = [c for c in self._named("activity") + self._named("route") if varies(c, ids)]
        is_history = any(
            varies(c, ids) for c in self._table.cells if c.name == self._found.get("timestamp")
        )
        others = [
            cells
            for cells in self._free()
            if (named or not is_history)
            and varies(cells, ids)
            and not holds_digits(cells)
            and (self._holds_steps(cells) or (named and name_key(cells.name) in VAGUE_ACTIVITIES))
        ]
        columns = sorted(named + others, key=lambda c: (not self._holds_steps(c), holds_digits(c)))
        return columns or list(filter(self._holds_steps, self._named("route")))

    def _sequences(self, ids: pl.Series) -> list[pl.Series]:
        """The columns that number an order's operations, first those that tell most of them apart.

        A code for an operation is no place in a routing. Places are known by going up in tens.
        """
        steps = self._table.cells[self._found["activity"]]
        is_step = steps.is_not_null() & ~is_total(steps)
        numbered = [
            cells
            for cells in self._named("activity")
            if _holds_sequence_numbers(cells) and not _CODE.search(name_key(cells.name))
        ]
        named = self._matching(_SEQUENCE) + self._named("sequence")
        named = [cells for cells in named if _holds_sequence_numbers(cells)]
        others = [
            cells
            for cells in self._free()
            if not names_a_time(cells.name) and has_digit(cells).filter(is_step).all()
        ]
        named += [cells for by in (10, 1) for cells in others if _counts_rows(cells, ids, by)]
        in_tens = holds_digits(steps) and steps.str.ends_with("0").sum() > steps.count() / 2
        columns = [c for c in [*numbered, *named, *[steps] * in_tens] if varies(c, ids)]
        return sorted(columns, key=lambda c: -pl.DataFrame({"id": ids, "place": c}).n_unique())

    def _take_statuses(self, ids: pl.Series) -> None:
        """Beside operations, a plain Status is the order's only if they have another."""
        self._take("status", self._statuses(self._named("status")))
        self._take("step_status", self._named("step_status"))
        plain = self._statuses(self._any_statuses())
        if plain[1:] or "step_status" in self._found:
            self._take("status", (cells for cells in plain if not varies(cells, ids)))
        self._take("step_status", self._statuses(self._any_statuses()))


def _holds_days(cells: pl.Series) -> bool:
    return holds_dates(cells, numbers_too=True)


def _holds_sequence_numbers(cells: pl.Series) -> bool:
    """Whether these could be places in a routing, such as 0020, 20A or OP20."""
    return all(map(_SEQUENCE_NUMBER.fullmatch, sample_values(cells)))


def _counts_rows(cells: pl.Series, ids: pl.Series, by: int) -> bool:
    """Whether each order's rows have `by`, twice that and so on, in any order."""
    rows = pl.DataFrame({"id": ids, "number": cells.cast(pl.Float64, strict=False)}).drop_nulls()
    counted = pl.col("number") == by * pl.col("number").rank("ordinal").over("id")
    return rows.height == cells.count() and bool(rows.select(counted.all()).item())
