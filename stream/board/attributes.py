"""The orders' attributes: which of them describe an order, and which orders have a value."""

from itertools import groupby
from operator import attrgetter

import polars as pl
from msgspec import Struct, convert

from floorcast.eventlog import Event
from floorcast.eventlog.history import CaseHistory
from floorcast.eventlog.messages.schema import Attributes
from floorcast.eventlog.vocabulary import as_category

RARE_SHARE = 0.05  # What holds for no more of the orders than this is an exception.
MIN_USUAL = 20  # A value that fewer orders share is not yet the usual one.
MAX_FILTERS, MAX_VALUES_OFFERED, MAX_DETAILS = 20, 200, 1000
LONGEST_OFFERED = 200  # A longer text is a note, which nobody picks from a list.
LARGEST_NUMBER = 10**15  # A spreadsheet rounds a longer one, which is an id anyway.

ATTRIBUTE_VALUES = pl.List(
    pl.Struct(
        {"name": pl.String, "text": pl.String, "is_number": pl.Boolean, "is_of_step": pl.Boolean}
    )
)


class AttributeValue(Struct, gc=False):
    name: str
    text: str
    is_number: bool
    is_of_step: bool | None
    """None if this order's steps do not tell."""

    def __str__(self) -> str:
        """A number, a truth value or a single letter says nothing without its name."""
        needs_name = self.is_number or len(self.text) == 1 or self.text in ("true", "false")
        return f"{self.name} {self.text}" if needs_name else self.text


class AttributeFilter(Struct):
    name: str
    values: list[str]
    """The commonest ones in a group of orders."""
    has_more: bool


def attributes_of(history: CaseHistory) -> Attributes:
    return {name: value for name, value in history.attributes().items() if value not in (None, "")}


def attribute_values(history: CaseHistory) -> list[AttributeValue]:
    steps, ordered = history.steps(), {name for o in history.orders for name in o.attributes}
    return [
        AttributeValue(
            name,
            as_category(value),
            not isinstance(value, str | bool | None) and abs(value) < LARGEST_NUMBER,
            name not in ordered and _is_of_step(name, steps),
        )
        for name, value in attributes_of(history).items()
    ]


def _is_of_step(name: str, steps: list[Event]) -> bool | None:
    """What describes an order is known at its first step, and is seldom changed twice."""
    if steps[0].attributes.get(name) is None:
        return True
    given = [value for step in steps if (value := step.attributes.get(name)) is not None]
    changes = len(list(groupby(given))) - 1
    return None if changes == 1 or len(steps) == 1 else changes > 1


class OrderAttributes:
    """Orders are given by their `row` in the facts.

    There is no column for each name, since a feed may send any number of names.
    """

    def __init__(self, lists: pl.Series, groups: pl.Series) -> None:
        """`lists` has each order's attribute values, and `groups` its tab of the list."""
        self._lists = lists
        values = _flat(lists).with_columns(group=pl.lit(groups).gather(pl.col("place")))
        names = (
            values.group_by("name")
            .agg(pl.len(), pl.col("is_of_step").mean().fill_null(0))
            .with_columns(pl.col("is_of_step") > RARE_SHARE)
        )
        self._names = names.sort("is_of_step", "name")
        describing = self._names.filter(~pl.col("is_of_step"))
        self._describing = set(describing["name"])
        brief = values.filter(pl.col("text").str.len_chars().is_between(1, LONGEST_OFFERED))
        counts = brief.join(describing, "name", "semi").group_by("group", "name", "text").len()
        self._offered = (
            counts.join(describing.top_k(MAX_FILTERS, by=["len", "name"]), "name", "semi")
            .group_by("group", "name")
            .agg(pl.col("text").top_k_by(["len", "text"], MAX_VALUES_OFFERED), pl.len())
        )
        totals = counts.group_by("name", "text").agg(pl.col("len").sum())
        usual = totals.filter(pl.col("len") >= max(MIN_USUAL, (1 - RARE_SHARE) * len(lists)))
        self._usual = set(usual.select("name", "text").iter_rows())

    def filters(self, group: str) -> list[AttributeFilter]:
        offered = self._offered.filter(group=group).select("name", "text", "len").iter_rows()
        found = [AttributeFilter(name, sorted(texts), n > len(texts)) for name, texts, n in offered]
        return sorted(found, key=lambda each: each.name.casefold())

    def rows_with(self, pair: str) -> pl.Series:
        """`pair` is NAME=VALUE, and either of them may hold an equals sign."""
        names = self._names.filter(pl.lit(pair).str.starts_with(pl.col("name") + "="))["name"]
        tests = [pl.col("name").eq(n) & pl.col("text").eq(pair[len(n) + 1 :]) for n in names]
        return _flat(self._lists).filter(pl.any_horizontal(False, *tests))["place"]

    def details(self, rows: pl.Series) -> list[str]:
        """What describes each of these orders, less the values that nearly all orders have."""
        lines = []
        for values in convert(self._lists.gather(rows).to_list(), list[list[AttributeValue]]):
            telling = [
                value
                for value in sorted(values, key=attrgetter("is_number"))
                if value.name in self._describing and (value.name, value.text) not in self._usual
            ]
            lines.append(" · ".join(map(str, telling))[:MAX_DETAILS])
        return lines

    def names(self, rows: pl.Series) -> list[str]:
        """The attributes that any of these orders has. Those that describe an order come first."""
        present = _flat(self._lists.gather(rows)).select(pl.col("name").unique())
        return self._names.join(present, "name", "semi", maintain_order="left")["name"].to_list()

    def columns(self, rows: pl.Series, names: list[str]) -> list[pl.Series]:
        """A column for each name. It holds numbers if all of these orders have a number."""
        columns, by_name = [], _flat(self._lists.gather(rows)).partition_by("name", as_dict=True)
        for name in names:
            values = by_name[name,]
            texts = pl.Series(name, dtype=pl.String).extend_constant(None, len(rows))
            column = texts.scatter(values["place"], values["text"])
            if values["is_number"].all():
                numbers = column.cast(pl.Float64)
                column = numbers.cast(pl.Int64) if (numbers % 1 == 0).all() else numbers
            columns.append(column)
        return columns


def _flat(lists: pl.Series) -> pl.DataFrame:
    """A row for each value, with the `place` of its list."""
    numbered = lists.to_frame("value").with_row_index("place")
    return numbered.explode("value", empty_as_null=False).unnest("value")
