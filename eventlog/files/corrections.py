"""A log is sorted by time, but of the messages about one booking the last that was sent holds."""

from datetime import datetime

import polars as pl

from floorcast.eventlog.files.table import TextTable
from floorcast.eventlog.history import CaseHistory
from floorcast.eventlog.messages.schema import Event, Void

_BOOKING = ["case_id", "event_id"]


def drop_overtaken(frame: pl.DataFrame, table: TextTable) -> pl.DataFrame:
    """Where sorting would swap a booking's messages, leaves only those that hold in the end.

    A correction to an earlier time would otherwise come before the event that it corrects.
    """
    if not table.from_messages or "event_id" not in frame.columns:
        return frame
    voids = {line: each for line, each in table.other_messages if isinstance(each, Void)}
    if not voids and frame["event_id"].n_unique() == frame.height:
        return frame
    # Equal rows have equal versions, by which a resent copy is known.
    version = table.cells.hash_rows().cast(pl.String)
    events = frame.select(*_BOOKING, "timestamp", line=table.lines, version=version)
    rows = [(v.case_id, v.event_id, v.timestamp, line, None) for line, v in voids.items()]
    sent = pl.concat([events, pl.DataFrame(rows, events.schema, orient="row")]).sort("line")
    goes_back = (pl.col("timestamp") < pl.col("timestamp").shift()).any().over(_BOOKING)

    dropped: set[int] = set()
    for booking in sent.drop_nulls("event_id").filter(goes_back).partition_by(_BOOKING):
        if booking["line"][0] not in voids:  # A void cannot undo what is sent after it.
            dropped |= set(booking["line"]) - _lines_that_hold(booking, voids)
    table.other_messages = [each for each in table.other_messages if each[0] not in dropped]
    kept = ~table.lines.is_in(dropped)
    table.keep(kept)
    return frame.filter(kept)


def _lines_that_hold(booking: pl.DataFrame, voids: dict[int, Void]) -> set[int]:
    """The line of the booking's last version, and that of a void after it, which is dated anew."""
    history, lines = CaseHistory(), set()
    booked_at: datetime = booking["timestamp"][0]
    for case_id, event_id, time, line, version in booking.iter_rows():
        message = voids.get(line) or Event(case_id, version, time, event_id)
        if history.is_repeat(message):
            continue
        history.add(message)
        if isinstance(message, Void):
            lines.add(line)
            message.timestamp = max(time, booked_at)
        else:
            lines, booked_at = {line}, time
    return lines
