"""Finds a case in a log, as it stood at some step."""

from bisect import bisect_left
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from floorcast.eventlog import Event, FloorcastError, Log, MessageError, Order
from floorcast.eventlog.end_rule import EndRule
from floorcast.eventlog.history import CaseHistory
from floorcast.eventlog.messages.schema import Availability, OtherMessage
from floorcast.models.explanations.given_values import listed
from floorcast.models.explanations.past_cases import start_of
from floorcast.models.model import Model


class CasePrefix(NamedTuple):
    """A case's events up to some step, and what was known of the case then."""

    events: list[Event]
    due: datetime | None
    steps: int
    """How many of the case's steps had been taken; with none, `events` holds its start."""
    all_steps: int
    messages: list[Event | Order]
    """The steps and orders until then, which bring an engine to the same point."""


def case_moment(model: Model, log: Log, case_id: str, after: int | None = None) -> CasePrefix:
    """The case after so many steps. By default, as it is now, or halfway if it has finished."""
    whole, end_rule = _history(log, case_id), EndRule(log.format)
    if not whole.entries:
        some = log.frame["case_id"].unique(maintain_order=True).head(3).to_list()
        raise FloorcastError(f"the log has no case {case_id!r}; its first are {listed(some)}")
    count, has_ended = whole.position, whole.summarise(end_rule)[0].ended
    if after is None:
        after = (count + 1) // 2 if has_ended else count
    if not 0 <= after <= count:
        raise FloorcastError(f"{case_id!r} has {count:,} steps, so --after cannot be {after:,}")

    known = CaseHistory(whole.entries if after == count else _until_step(whole, after))
    summary, _ = known.summarise(end_rule)
    events = known.serving_trace(model.card.vocabulary, case_id, known.entries[-1].timestamp)
    return CasePrefix(events, summary.due, after, count, known.entries)


def _history(log: Log, case_id: str) -> CaseHistory:
    """The case's messages are taken in the order in which a replay sends them."""
    rows = (log.frame["case_id"] == case_id).arg_true().to_list()
    others: list[tuple[int, OtherMessage]] = [
        (bisect_left(rows, before), message)
        for before, message in log.other_messages
        if not isinstance(message, Availability) and message.case_id == case_id
    ]
    history = CaseHistory()
    for message in Log(log.frame[rows], log.format, other_messages=others).messages():
        with suppress(MessageError):  # The engine rejects such a message, and goes on.
            if not (isinstance(message, Availability) or history.is_repeat(message)):
                history.add(message)
    return history


def _until_step(history: CaseHistory, steps: int) -> list[Event | Order]:
    """The entries up to that step. A case with no order starts with what its first step says."""
    places = [n for n, entry in enumerate(history.entries) if isinstance(entry, Event)]
    if steps:
        return history.entries[: places[steps - 1] + 1]
    first = history.steps()[0]
    start = Order(first.case_id, start_of([first]), first.due, attributes=first.attributes)
    return history.entries[: places[0]] or [start]
