"""Polls a source of orders, and queues a message for each order that is new or has changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from floorcast.eventlog import Log, LogFormat, Order
from floorcast.eventlog.files.orders import with_orders
from floorcast.eventlog.files.reader import read_orders
from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.location import Location
from floorcast.stream.sources.bookings import comparable, digest_of
from floorcast.stream.sources.settings import SourceSettings
from floorcast.stream.sources.store import IN_LIST, SentBooking, SourceStore, listed
from floorcast.stream.sources.watch import ExportWatch

# Orders are dated by their cases' first and last steps, and routes are checked against activities.
_OUTLINE = " UNION ".join(
    f"SELECT case_id, activity, {end}(time) FROM bookings WHERE digest NOT NULL GROUP BY {group}"
    for end, group in (("min", "case_id"), ("max", "case_id"), ("max", "activity"))
)


class OrderSource:
    def __init__(self, place: Location, settings: SourceSettings, store: SourceStore) -> None:
        self._place, self._store = place, store
        # The log's encoding says nothing of another file.
        self._chosen = settings.model_copy(update={"encoding": None} if settings.source else {})
        self._watch = None
        if isinstance(place, Path):
            self._watch = ExportWatch(
                "orders", place, settings.source, store, settings.poll_seconds
            )

    @property
    def faults(self) -> Sequence[str]:
        return self._watch.faults if self._watch else ()

    def is_waiting(self) -> bool:
        return bool(self._watch and self._watch.is_waiting())

    def queue_changes(self, of_log: LogFormat, backfill: bool) -> list[str]:
        """Returns the notes on what was read. An order that has left the source stays as it was."""

        def read(tables: Iterable[tuple[Location, TextTable]]) -> Log:
            types = self._chosen.over(of_log).attribute_types
            return with_orders(self._outline(of_log), tables, self._chosen, types)

        if self._watch:
            log = self._watch.take(
                lambda paths: read(
                    (path, read_orders(path, self._chosen, of_log)) for path in paths
                )
            )
        else:
            table = read_orders(self._place, self._chosen, of_log)
            content = f"{table.cells.columns} {table.cells.hash_rows().sum()}"
            is_new = content != self._store.note("orders", str)
            log = read([(self._place, table)]) if is_new else None
            self._store.set_note("orders", content)
        if log is None:
            return []
        self._queue([each for _, each in log.other_messages if isinstance(each, Order)], backfill)
        return log.notes

    def keep_ended(self, bookings: Sequence[SentBooking]) -> None:
        """A later step would reopen an order that the source has closed, so it is closed again."""
        last: dict[str, float] = {}
        for each in bookings:
            last[each.case_id] = max(each.time, last.get(each.case_id, each.time))
        query = (
            f"SELECT * FROM orders WHERE status IN ('closed', 'cancelled') AND case_id {IN_LIST}"
        )
        for case_id, _, time, status in self._store.db.execute(query, [listed(last)]).fetchall():
            if last[case_id] > time:
                at = datetime.fromtimestamp(last[case_id], UTC)
                self._store.queue([Order(case_id, at, status=status)])
                update = "UPDATE orders SET time = ? WHERE case_id = ?"
                self._store.db.execute(update, [last[case_id], case_id])

    def _queue(self, orders: list[Order], backfill: bool) -> None:
        """A new order is dated as in a log. A change holds from the newest booking on."""
        by_case, newest = defaultdict(list), self._store.newest()
        for order in orders:
            by_case[order.case_id].append(order)
        end = datetime.fromtimestamp(newest, UTC) if backfill and newest else None
        query = f"SELECT case_id, digest, time FROM orders WHERE case_id {IN_LIST}"
        sent = {row[0]: row[1:] for row in self._store.db.execute(query, [listed(by_case)])}
        for case_id, messages in by_case.items():
            whole = _as_one(messages)
            digest = digest_of((whole.due, whole.status, whole.route, comparable(whole.attributes)))
            if case_id in sent:
                last_digest, last_time = sent[case_id]
                if last_digest == digest:
                    continue
                time = max(last_time, newest or 0, whole.timestamp.timestamp())
                messages = [replace(whole, timestamp=datetime.fromtimestamp(time, UTC))]
            self._store.queue(replace(message, backfill=end) for message in messages)
            row = case_id, digest, messages[-1].timestamp.timestamp(), whole.status
            self._store.db.execute("INSERT OR REPLACE INTO orders VALUES (?, ?, ?, ?)", row)

    def _outline(self, of_log: LogFormat) -> Log:
        schema = {"case_id": pl.String, "activity": pl.String, "timestamp": pl.Float64}
        steps = pl.DataFrame(self._store.db.execute(_OUTLINE).fetchall(), schema, orient="row")
        times = (pl.col("timestamp") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
        return Log(steps.with_columns(times).sort("timestamp"), of_log.model_copy(deep=True))


def _as_one(messages: list[Order]) -> Order:
    """What an order's messages come to in the end."""
    whole = messages[0]
    for each in messages[1:]:
        route = whole.route if each.route is None else each.route
        due, status = each.due or whole.due, each.status or whole.status
        attributes = whole.attributes | each.attributes
        whole = Order(each.case_id, each.timestamp, due, status, route, attributes)
    return whole
