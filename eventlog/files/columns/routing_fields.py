"""Which columns of a routing hold the planned resource and times: by setting, then by name."""

import re
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from floorcast.eventlog.files.columns.times import sample_values
from floorcast.eventlog.files.columns.work_words import (
    UNITS,
    Meanings,
    erp_key,
    meanings_of,
    unit_in,
    unit_meanings,
)
from floorcast.eventlog.log_format import RoutingField
from floorcast.eventlog.messages.names import name_key

# In the form of `name_key`, the most usual first. An operation's own quantity beats its order's.
_QUANTITY = (
    "inputquantity operationquantity operationqty opqty opplannedtotalquantity mgvrg vorgangsmenge "
    "runqty orderquantity orderqty orderedquantity orderedqty qtyordered quantityordered "
    "workorderquantity workorderqty woqty jobqty jobquantity gamng auftragsmenge prodqty "
    "qtyreleased productqty quantitytoproduce qtytomanufacture plannedquantity plannedqty "
    "targetquantity targetqty totalquantity quantity qty menge stuckzahl quantite cantidad "
    "pieces pcs lotsize losgrosse batchsize"
)
_BASE_QUANTITY = "basequantity baseqty bmsch basismenge processquantity processqty stdbasis"
_CENTRAL = {"prodorderno", "runtimeunitofmeascode", "inputquantity"}
"""Business Central's columns. Its run time is for a Lot Size, which is else the order's size."""
_ODOO = {"realduration", "manufacturingorder", "quantitytoproduce"}
"""Odoo's columns. Its Expected Duration is in minutes."""
_RESOURCE = re.compile(
    "(?:planned|plan|scheduled|soll)?"
    "(?:(?P<machine>machine|machinecent(?:er|re)|maschine|resource|ressource|workstation|maquina)"
    "|workcent(?:er|re)|wrkctr|workctr|wc|resourcegroup|resourcegrp|arbeitsplatz|arbpl"
    "|postedetravail|centrodetrabajo)"
    "(?:name|id|no|nr|number|code|description|desc|operations)?"
)
_LENGTH = re.compile(r"1900-|(?!\d+[-./]\d+[-./]\d)[-.,]?\d")
"""Starts a number that is no date. Excel gives a length of a day or more as a date in 1900."""
_SETTING_MEANS = {"": "total", "setup": "setup", "run": "run total", "piece": "run piece"}


class TimeColumn(NamedTuple):
    """A column of planned times, with what its name or a setting says of them."""

    name: str
    meanings: Meanings
    unit_column: str | None = None

    @property
    def part(self) -> str:
        """Which part of a step's work it holds: the `setup`, the `run` or the `whole`."""
        is_run = self.meanings & {"run", "labour", "piece"}
        if "setup" in self.meanings:
            return "whole" if {"run", "and"} <= self.meanings else "setup"
        # A standard time is as often for one piece as for the order.
        is_standard = "standard" in self.meanings and "total" not in self.meanings
        return "run" if is_run or is_standard else "whole"

    @property
    def is_planned(self) -> bool:
        """Whether it cannot be the time that was booked."""
        return bool(self.meanings & {"planned", "standard", "piece"})


class RoutingColumns(NamedTuple):
    """`times` has first those that count where several hold the same part of the work."""

    resource: str | None = None
    times: tuple[TimeColumn, ...] = ()
    quantity: str | None = None
    base_quantity: str | None = None

    @property
    def plans_steps(self) -> bool:
        return bool(self.resource or self.times)

    def of_steps(self) -> list[str]:
        """The columns that are an operation's own, even where only the first one has a value."""
        return [self.resource or "", *(time.name for time in self.times if time.part != "whole")]

    def names(self) -> set[str]:
        of_times = (name for time in self.times for name in (time.name, time.unit_column))
        return set(filter(None, [self.resource, self.quantity, self.base_quantity, *of_times]))


def names_a_time(name: str) -> bool:
    """A plain Time is one of day, and Min or H may be a least amount or a height."""
    meanings = meanings_of(name)
    if "unit" in meanings or {"setup", "piece"} <= meanings:
        return False
    is_time = bool(meanings & {"time", "setup", *UNITS}) or name_key(name) == "run"
    return is_time and name_key(name) not in ("time", "zeit", "min", "h", "s", "set")


def names_a_quantity(name: str) -> bool:
    return (
        bool(re.search("qty|quantit|menge", name_key(name))) or erp_key(name) in _QUANTITY.split()
    )


def find_routing(
    cells: pl.DataFrame,
    free: list[str],
    settings: dict[RoutingField, str],
    resources: Collection[str],
) -> RoutingColumns:
    """`settings` has each field's column, or "" for none. `resources` are those of the log."""
    keys = {erp_key(name) for name in cells.columns}
    free = [name for name in free if cells[name].count() and name not in settings.values()]
    is_central = bool(keys & _CENTRAL)
    bases = _BASE_QUANTITY.split() + ["lotsize"] * is_central
    base = settings.get("base_quantity", _first_named(free, bases))
    others = [name for name in free if name != base]
    named = [
        TimeColumn(name, _erp_meanings(name, keys, is_per_piece=is_central or bool(base)))
        for name in free
        if _holds_times(cells[name], keys)
    ]
    times = [_with_unit_column(time, cells) for time in _chosen(named, settings)]
    return RoutingColumns(
        settings.get("resource", _resource(cells, free, resources)) or None,
        tuple(times),
        settings.get("quantity", _first_named(others, _QUANTITY.split())) or None,
        base or None,
    )


def _first_named(names: list[str], usual: list[str]) -> str | None:
    keys = {erp_key(re.sub(r"\s*[(\[].*[)\]]$", "", name)): name for name in reversed(names)}
    return next((keys[key] for key in usual if key in keys), None)


def _resource(cells: pl.DataFrame, free: list[str], resources: Collection[str]) -> str | None:
    """A column that has the log's resources comes first, and a machine before its work centre."""
    ranks = {
        name: (set(cells[name].unique()).isdisjoint(resources), not match["machine"])
        for name in free
        if (match := _RESOURCE.fullmatch(erp_key(name)))
    }
    return min(ranks, key=ranks.__getitem__, default=None)


def _holds_times(cells: pl.Series, keys: set[str]) -> bool:
    """Beside a Planned Date, a Planned Time is the time of day."""
    key, values = erp_key(cells.name), sample_values(cells)
    if not names_a_time(cells.name) or ("time" in key and key.replace("time", "date") in keys):
        return False
    return 2 * sum(bool(_LENGTH.match(value)) for value in values) > len(values)


def _erp_meanings(name: str, keys: set[str], is_per_piece: bool) -> Meanings:
    """What the name means, with what the file's other columns tell of its ERP."""
    meanings = meanings_of(name)
    if erp_key(name) == "expectedduration" and (keys & _ODOO or "/" in name):
        return meanings_of("duration_expected")
    if is_per_piece and TimeColumn(name, meanings).part == "run" and "total" not in meanings:
        return meanings | {"piece"}
    return meanings


def _chosen(named: list[TimeColumn], settings: dict[RoutingField, str]) -> list[TimeColumn]:
    """The columns that settings name, and those of the other parts that names tell."""
    chosen: dict[str, TimeColumn] = {}
    for field, name in settings.items():
        part, _, unit = field.rpartition("_")
        if unit in UNITS:
            meanings = frozenset({"setting", "planned", unit, *_SETTING_MEANS[part].split()})
            chosen.setdefault(name or field, TimeColumn(name, meanings))
    parts = {time.part for time in chosen.values()}
    if "whole" in parts:
        named = []
    named = [t for t in named if t.part not in parts and (t.part == "setup" or "run" not in parts)]
    # Beside a time that is called planned, one that is not may be the booked one.
    planned = {time.part == "setup" for time in named if time.is_planned}
    named = [t for t in named if t.is_planned or (t.part == "setup") not in planned]
    named.sort(key=lambda t: ("labour" in t.meanings, "total" not in t.meanings))
    return [time for time in chosen.values() if time.name] + named


def _with_unit_column(time: TimeColumn, cells: pl.DataFrame) -> TimeColumn:
    """Its units are under the same part's name, next to it, or in the only such column."""
    if unit_in(meanings_of(time.name)):
        return time
    parts = {"setup", "run", "labour"}
    labels = {
        column.name: meanings & parts
        for column in cells
        if (meanings := meanings_of(column.name)) & {"unit", "piece"}
        and any(map(unit_meanings, sample_values(column)))
    }
    own = meanings_of(time.name) & parts
    same = [name for name, label in labels.items() if label and label == own]
    plain = [name for name, label in labels.items() if not label]
    after = cells.columns[cells.get_column_index(time.name) + 1 :][:1]
    found = same + [name for name in after if name in plain] + (plain if len(plain) == 1 else [])
    return time._replace(unit_column=next(iter(found), None))
