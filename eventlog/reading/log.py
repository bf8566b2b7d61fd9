"""A log as it was understood."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice, repeat
from typing import Any

import polars as pl
from msgspec.structs import replace

from floorcast.eventlog.end_rule import reached_at
from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.log_format import ROLES, EndQuantity, LogFormat
from floorcast.eventlog.messages import Event, Message, Order, Void
from floorcast.eventlog.reading.traces import settled_traces

_CHUNK_ROWS = 20_000


@dataclass(frozen=True)
class Log:
    frame: pl.DataFrame
    """A row an event, in time order: the fields of an event that the log has, then attributes."""
    format: LogFormat
    """How the log was read. A model keeps it, to read later logs and live messages alike."""
    notes: list[str] = field(default_factory=list)
    """What was left out or changed, and why."""
    other_messages: list[tuple[int, Order | Void]] = field(default_factory=list)
    """Orders and voids in time order, each with the number of events that come before it."""

    def __len__(self) -> int:
        return self.frame.height

    @property
    def attributes(self) -> list[str]:
        return [name for name in self.frame.columns if name not in ROLES]

    def events(self) -> Iterator[Event]:
        names = self.attributes
        for chunk in self.frame.iter_slices(_CHUNK_ROWS):
            fields = [_values(chunk, role) for role in ROLES]
            rows = chunk.select(names).iter_rows() if names else repeat(())
            attributes = (
                {name: value for name, value in zip(names, row, strict=True) if value is not None}
                for row in rows
            )
            yield from map(Event, *fields, attributes)

    def messages(self) -> Iterator[Message]:
        """Events, orders and voids, in time order."""
        events, given = self.events(), 0
        for before, message in self.other_messages:
            yield from islice(events, before - given)
            yield message
            given = before
        yield from events

    def traces(self) -> list[list[Event]]:
        """Each case's events, with corrections, voids and orders applied: what to learn from."""
        traces = settled_traces(self.messages())
        if rule := self.format.end_quantity:
            _mark_ends(traces, rule)
        return traces


def _mark_ends(traces: list[list[Event]], rule: EndQuantity) -> None:
    complete = [trace for trace in traces if reached_at(rule, trace, {}) is not None]
    if traces and not complete:
        raise FloorcastError(
            f"no case reaches end_quantity at {rule.activity!r}; spell its activity and "
            "attributes as `floorcast inspect` shows them, or leave it unset"
        )
    for trace in complete:
        trace[-1] = replace(trace[-1], final=True)


def _values(chunk: pl.DataFrame, role: str) -> Any:
    if role not in chunk.columns:
        return repeat(False if role == "final" else None)
    if chunk[role].dtype == pl.Datetime:
        return [
            None if at is None else datetime.fromtimestamp(at / 1e6, UTC)
            for at in chunk[role].dt.epoch("us").to_list()
        ]
    return chunk[role].to_list()
