"""An event log that has been read, and the ways to get its messages."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC
from itertools import chain, groupby, islice, repeat
from typing import Any, NamedTuple, Self, TypeVar

import polars as pl

from floorcast.eventlog.durations import EPOCH
from floorcast.eventlog.end_rule import EndRule, reached_at
from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.history import settled_traces
from floorcast.eventlog.log_format import ROLES, LogFormat
from floorcast.eventlog.messages.records import as_json
from floorcast.eventlog.messages.schema import (
    Attributes,
    Availability,
    Event,
    LogMessage,
    Order,
    OtherMessage,
)
from floorcast.eventlog.messages.values import shown

T = TypeVar("T")

_CHUNK_ROWS = 20_000


class ColumnUse(NamedTuple):
    """How a column was read, in the words of `inspect`."""

    name: str
    role: str
    about: str

    @classmethod
    def of(cls, name: str, role: str, column: pl.Series) -> Self:
        values = column.drop_nulls()
        about = f"{values.n_unique():,} different"
        if column.null_count():
            about += f", {column.null_count():,} empty"
        if len(values):
            about += f", such as {shown(values[0])}"
        return cls(shown(name), role, about)


@dataclass(frozen=True)
class Log:
    """A log's events as a frame, with its other messages and the format that it was read in."""

    frame: pl.DataFrame
    """A row an event, in time order: the fields of an event that the log has, then attributes."""
    format: LogFormat
    """How the log was read. A model keeps it, to read later logs and live messages alike."""
    notes: list[str] = field(default_factory=list)
    """What was left out or changed, and why."""
    other_messages: list[tuple[int, OtherMessage]] = field(default_factory=list)
    """Orders, voids and availability in time order, each with the number of events before it."""
    order_columns: list[ColumnUse] = field(default_factory=list)
    """How the orders file was read, if there is one."""

    def __len__(self) -> int:
        return self.frame.height

    @property
    def attributes(self) -> list[str]:
        return [name for name in self.frame.columns if name not in ROLES]

    def events(self) -> Iterator[Event]:
        return chain.from_iterable(map(self._events, self.frame.iter_slices(_CHUNK_ROWS)))

    def _events(self, rows: pl.DataFrame) -> Iterator[Event]:
        fields = (_values(rows, role) for role in ROLES)
        return map(Event, *fields, _attributes(rows, self.attributes))

    def messages(self) -> Iterator[LogMessage]:
        """Events, orders, voids and availability messages, in time order."""
        return chain.from_iterable(_interleave(self.events(), self.other_messages))

    def availability(self) -> list[Availability]:
        """The availability messages in time order, with those that were replaced or withdrawn."""
        return [each for _, each in self.other_messages if isinstance(each, Availability)]

    def release_times(self) -> dict[str, float]:
        """By case, the time of its first order message, in epoch seconds."""
        orders = [each for _, each in self.other_messages if isinstance(each, Order)]
        return {order.case_id: order.timestamp.timestamp() for order in reversed(orders)}

    def timestamps(self) -> pl.Series:
        """The time of each of `messages`."""
        events = self.frame["timestamp"]
        others = [each.timestamp.astimezone(UTC) for _, each in self.other_messages]
        return pl.concat([events, pl.Series(others, dtype=events.dtype)]).sort()

    def json_lines(self) -> Iterator[bytes]:
        """Each of `messages` as JSON in floorcast's own format, with no line break."""
        chunks = self.frame.iter_slices(_CHUNK_ROWS)
        events = chain.from_iterable(_as_json(rows, self.attributes) for rows in chunks)
        others = ((before, as_json(message)) for before, message in self.other_messages)
        return chain.from_iterable(_interleave(events, others))

    def traces(self) -> list[list[Event]]:
        """Each case's events, with corrections, voids and orders applied: what to learn from."""
        of_cases = (each for each in self.messages() if not isinstance(each, Availability))
        traces = settled_traces(of_cases, EndRule(self.format))
        rule = self.format.end_quantity
        if rule and traces and all(reached_at(rule, trace) is None for trace in traces):
            raise FloorcastError(
                f"no case reaches end_quantity at {rule.activity!r}; spell its activity and "
                "attributes as `floorcast inspect` shows them, or leave it unset"
            )
        return traces


def _interleave(events: Iterator[T], others: Iterable[tuple[int, T]]) -> Iterator[Iterable[T]]:
    """Runs of events, with each other message after the number of events that precede it."""
    given = 0
    for before, message in others:
        yield islice(events, before - given)
        yield [message]
        given = before
    yield events


def _as_json(rows: pl.DataFrame, attributes: list[str]) -> list[bytes]:
    """Each row as the JSON of an event, without what is missing or false by default."""
    fields = rows.drop(attributes).with_columns(
        pl.selectors.datetime().dt.to_string("%FT%T%.fZ"),
        pl.selectors.boolean().replace(False, None),
    )
    parts = [pl.lit("{"), _json_members(fields)]
    if attributes:
        parts += [pl.lit(',"attributes":{'), _json_members(rows.select(attributes)), pl.lit("}")]
    return pl.select(pl.concat_str(*parts, pl.lit("}")).cast(pl.Binary)).to_series().to_list()


def _json_members(rows: pl.DataFrame) -> pl.Expr:
    """Each row as `"name":value` pairs with commas between them, without its nulls."""
    members = []
    # Encoding is quicker for several columns at once, but it would write their nulls.
    for _, run in groupby(rows, lambda column: column.has_nulls() and column.name):
        columns = list(run)
        encoded = pl.DataFrame(columns).to_struct().struct.json_encode()
        inside = encoded.str.strip_prefix("{").str.strip_suffix("}")
        members.append(pl.when(columns[0].is_not_null()).then(inside))
    return pl.concat_str(members, separator=",", ignore_nulls=True)


def _values(rows: pl.DataFrame, role: str) -> Any:
    """One field of each row, as Python objects."""
    if role not in rows.columns:
        return repeat(False if role == "final" else None)
    column = rows[role]
    if column.dtype != pl.Datetime:
        return column.to_list()
    # Adding to the epoch makes datetimes three times as fast as polars or `fromtimestamp` does.
    spans = (column - EPOCH).to_numpy().tolist()
    if column.has_nulls():
        return [None if span is None else EPOCH + span for span in spans]
    return map(EPOCH.__add__, spans)


def _attributes(rows: pl.DataFrame, names: list[str]) -> Iterator[Attributes]:
    """Each row's attributes. Most rows repeat another's, so their dictionaries are copied."""
    if not names:
        return map(dict, repeat(()))
    numbered = rows.select(names).with_row_index("event_id")  # a name that no attribute has
    twins = numbered.select(pl.first("event_id").over(names)).to_series()
    firsts = twins.unique()
    kinds = rows.select(names)[firsts]
    made: Iterator[Attributes] = map(dict, map(zip, repeat(names), kinds.iter_rows()))
    if any(column.has_nulls() for column in kinds):
        made = ({name: v for name, v in each.items() if v is not None} for each in made)
    by_row = dict(zip(firsts.to_list(), made, strict=True))
    return map(dict.copy, map(by_row.__getitem__, twins.to_list()))
