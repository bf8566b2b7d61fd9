"""Compares the cases that a poll has read with what was sent, and queues the difference.

A poll reads whole cases. So a completion finds its start and a reversal its booking, identical
rows can be counted, and a row whose time was moved out of the window is not taken for deleted.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from math import inf

import polars as pl
from msgspec import json, structs

from floorcast.eventlog import Event, Log, Void
from floorcast.eventlog.files.overlaps import are_too_many_gone
from floorcast.eventlog.messages.schema import LogMessage
from floorcast.stream.publish import outgoing
from floorcast.stream.sources.store import SentBooking, SourceStore

# The engine rejects what is over a day ahead, and what it has rejected would not be sent again.
_FURTHEST_AHEAD = timedelta(hours=23)


@dataclass
class CasesRead:
    log: Log
    cases: set[str]
    """The cases that were looked for. The log has all of their rows, and may have other cases."""
    earliest: float
    """The time of the source's oldest row, or inf if it is empty. Older ones were cleared out."""


def digest_of(value: object) -> bytes:
    return blake2b(json.encode(value, order="deterministic"), digest_size=8).digest()


def comparable(attributes: Mapping[str, object]) -> dict[str, object]:
    """A number is read as 5 or as 5.0, depending on the rows that are read with it."""
    return {
        n: int(v) if isinstance(v, float) and v.is_integer() else v for n, v in attributes.items()
    }


class BookingChanges:
    """One poll's new, edited and deleted rows."""

    def __init__(self, store: SourceStore, read: CasesRead, notes: list[str]) -> None:
        self._store, self._read, self._notes = store, read, notes
        self._unseen = store.bookings(read.cases | set(read.log.frame["case_id"].unique()))
        self._compared = sum(bool(each.digest) for each in self._unseen.values())
        self.sent: list[SentBooking] = []

    def queue(self, backfill: bool, window_start: float) -> None:
        self._store.queue(self._new_and_edited(backfill))
        gone = self._gone(window_start)
        self._store.store_bookings(sorted(self.sent))
        self._store.store_bookings(b._replace(digest=None, voids=b.voids + 1) for b in gone)
        # They go first, so that a row whose time was edited is never in its case twice.
        newest = self._store.newest() or -inf
        voids = (void_of(each, each.voids, max(newest, each.time)) for each in gone)
        self._store.queue(voids, at_front=True)

    def _new_and_edited(self, backfill: bool) -> Iterator[LogMessage]:
        limit, ahead = datetime.now(UTC) + _FURTHEST_AHEAD, 0
        for message in outgoing(_last_versions(self._read.log), backfill):
            if not isinstance(message, Event):
                yield message
                continue
            known = self._unseen.pop((message.case_id, key := message.event_id or ""), None)
            if message.timestamp > limit:
                ahead += 1
                continue
            end, message.backfill = message.backfill, None
            digest = digest_of(structs.replace(message, attributes=comparable(message.attributes)))
            time = message.timestamp.timestamp()
            if not known or known.digest != digest:
                voids = known.voids if known else 0
                self.sent.append(
                    SentBooking(message.case_id, key, message.activity, time, digest, voids)
                )
                message.event_id, message.backfill = self.sent[-1].event_id(voids), end
                yield message
        if ahead:
            self._notes.append(f"Left out {ahead:,} rows that are dated in the future.")

    def _gone(self, window_start: float) -> list[SentBooking]:
        """The missing rows that were edited or deleted, rather than cleared out or badly read."""
        missing, earliest = [b for b in self._unseen.values() if b.digest], self._read.earliest
        if not missing or earliest == inf:
            return []
        new = {(b.case_id, part) for b in self.sent for part in (b.activity, b.time)}
        edited = {b for b in missing if {(b.case_id, b.activity), (b.case_id, b.time)} & new}
        # Where the oldest row itself was moved, nothing else is older than the source.
        query = "SELECT 1 FROM bookings WHERE time < ? AND digest NOT NULL LIMIT 2"
        if len(self._store.values(query, earliest)) > 1:
            edited = {each for each in edited if each.time >= earliest}
        deleted = [each for each in missing if each not in edited and each.time >= earliest]
        compared = max(self._compared, len(self._store.cases_since(window_start)))
        if are_too_many_gone(len(deleted), compared):
            self._notes.append(
                f"{len(deleted):,} of {compared:,} recent rows have gone at once, so none of them "
                "is voided. Is the table being loaded, or does the query leave out closed orders?"
            )
            deleted = []
        return sorted([*edited, *deleted])


def void_of(booking: SentBooking, voids: int, time: float) -> Void:
    """Undoes the event that the booking was after so many voids."""
    return Void(booking.case_id, datetime.fromtimestamp(time, UTC), booking.event_id(voids))


def _last_versions(log: Log) -> Log:
    """A file of messages may correct its own, and only the result is compared."""
    if "event_id" not in log.frame.columns:
        return log
    is_last = pl.struct("case_id", "event_id").is_last_distinct() | pl.col("event_id").is_null()
    return replace(log, frame=log.frame.filter(is_last))
