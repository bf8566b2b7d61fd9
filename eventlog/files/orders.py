"""An ERP's export of its orders, as order messages placed among a log's events."""

import dataclasses
from bisect import bisect
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import polars as pl
from msgspec.structs import replace

from floorcast.eventlog.errors import naming
from floorcast.eventlog.files.log import Log
from floorcast.eventlog.files.order_rows import OrderFileRow, OrderTable
from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.location import Location
from floorcast.eventlog.log_format import AttributeType, LogFormat
from floorcast.eventlog.messages.schema import Order

_SECOND = timedelta(seconds=1)


def with_orders(
    log: Log,
    tables: Iterable[tuple[Location, TextTable]],
    chosen: LogFormat,
    types: dict[str, AttributeType],
) -> Log:
    """The log with its orders. An order follows the events of its own time, which it may close.

    `tables` are the exports, oldest first, and the last one that has an order holds for it.
    `chosen` is what the user set, and `types` are those that the user set or a model learned.
    """
    times, now = log.frame["timestamp"], datetime.now(UTC)
    # A mistyped year must not put the end of the log, and so each status, into the future.
    end = next((part[-1] for part in (times.filter(times <= now), times) if len(part)), now)
    now = max(now, end)
    orders, rows, notes = list[Order](), dict[str, list[OrderFileRow]](), list[str]()
    for place, table in tables:
        orders += [message for _, message in table.other_messages if isinstance(message, Order)]
        if not table.cells.is_empty():
            with naming(place):
                read = OrderTable(table, log, chosen, types | log.format.attribute_types, now)
                rows |= {own[0].case_id: own for own in read.orders()}
            log.format.attribute_types |= read.attribute_types
            log = dataclasses.replace(log, order_columns=read.column_uses())
        notes += table.notes
    orders += _dated(list(rows.values()), log.frame, end, now, notes)
    notes = [f"Orders file: {note}" for note in dict.fromkeys(notes + _warnings(orders, log.frame))]
    events = log.frame["timestamp"].to_list()
    placed = log.other_messages + [(bisect(events, order.timestamp), order) for order in orders]
    placed.sort(key=lambda other: (other[0], other[1].timestamp))
    return dataclasses.replace(log, notes=log.notes + notes, other_messages=placed)


def _dated(
    orders: list[list[OrderFileRow]],
    events: pl.DataFrame,
    end: datetime,
    now: datetime,
    notes: list[str],
) -> list[Order]:
    """Splits a lone row into a plan before the case's first step and a status after its last.

    `end` is the end of the log. The rows of a history keep their own times.
    """
    times = pl.col("timestamp")
    spans = events.group_by("case_id").agg(first=times.min(), last=times.max())
    span_of = {case: (first, last) for case, first, last in spans.iter_rows()}
    messages, ahead = [], 0
    for rows in orders:
        first, last = span_of.get(rows[0].case_id, (end + _SECOND, end))
        for row in rows:
            # An order that is yet to be released is planned, and so is known already.
            is_ahead = bool(row.timestamp and row.timestamp > now)
            ahead += is_ahead
            since = row.timestamp if row.timestamp and not is_ahead else first - _SECOND
            plan = Order(row.case_id, since, row.due, row.status, row.route, row.attributes or {})
            known = last if row.status in ("closed", "cancelled") else end
            if rows[1:] or not row.status or known <= since:
                messages.append(plan)
            else:
                messages += [
                    replace(plan, status=None),
                    Order(row.case_id, known, row.due, row.status),
                ]
    if ahead:
        notes.append(f"Read {ahead:,} orders whose release is still ahead as planned ones.")
    return messages


def _warnings(orders: list[Order], events: pl.DataFrame) -> list[str]:
    """What suggests that a column was missed, or that the two files do not belong together."""
    if not orders:
        return ["It holds no orders."]
    warnings = []
    if not any(order.due for order in orders):
        warnings.append("No due date was found; --order-column due=NAME names its column.")
    cases, activities = (set(events[role].unique()) for role in ("case_id", "activity"))
    if cases and cases.isdisjoint(order.case_id for order in orders):
        warnings.append("No order is in the log; are the ids spelt alike?")
    planned = {step for order in orders for step in order.activities()}
    if activities and planned and planned.isdisjoint(activities):
        warnings.append("No planned step is in the log; are the operations named alike?")
    return warnings
