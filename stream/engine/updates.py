"""The first stage: applies each message to its case, and lists the results as columns."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from math import inf
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from floorcast.eventlog import Acknowledge, Event, LogFormat, Message, MessageError, Order, Void
from floorcast.eventlog.end_rule import EndRule
from floorcast.eventlog.history import NO_SUCH_STEP, CaseHistory
from floorcast.eventlog.messages.values import as_text
from floorcast.stream.engine.case import Case, check_order_size
from floorcast.stream.engine.cases import CaseStore
from floorcast.stream.outputs import Rejection
from floorcast.stream.settings import EngineSettings

LONG_CASE = 100
"""Past so many steps, a case's late messages in one batch share one forecast. Each would
otherwise run the model over the whole case, and a case sent newest first would cost its square."""
NUMBER_COLUMNS = 14
_pack_numbers = struct.Struct(f"{NUMBER_COLUMNS}d").pack


class RowKind(IntEnum):
    MESSAGE = 0
    REDATED = 1
    """No message has come, but the plant's working time has changed."""
    REPLAYED = 2
    """After a void or a correction, a copy of the case goes through the mended history."""


_EACH_KIND = np.array(RowKind)[:, None]


@dataclass
class BatchNotes:
    """What holds for only a few of a batch's rows, and what became of messages that have no row."""

    mended: dict[int, Case] = field(default_factory=dict)
    """By the row of a void or a correction, the replayed copy whose results the case takes over."""
    shared_by: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    """By row, the revision and position of each earlier message that shares its forecast."""
    acknowledgements: list[tuple[int, Acknowledge]] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    repeats: int = 0


class CaseUpdates:
    """A row for each message that changed a case, with the case as it stood just after it.

    A later row may have moved the same case on, so the stages read these columns and not the
    case. Times are epoch seconds.
    """

    def __init__(self, rows: list[tuple[Any, ...]], numbers: bytearray, notes: BatchNotes) -> None:
        objects, self.notes = list(zip(*rows, strict=True)) or [()] * 4, notes
        self.cases: Sequence[Case] = objects[0]
        self.steps: Sequence[Event | None] = objects[1]
        """The message as the model reads it, if it is the case's new last step."""
        self.previous_activities: Sequence[str | None] = objects[2]
        self.timestamps: Sequence[datetime] = objects[3]
        """When the last step was done or, with no step, the latest order was given."""

        table = np.frombuffer(numbers).reshape(-1, NUMBER_COLUMNS).T.copy()
        self.slots, self.revisions, self.positions, kinds = table[:4].astype(np.int64)
        self.times, self.since, self.message_times, self.due, self.backfill_ends = table[4:9]
        """`timestamps` as numbers; when the wait began; the message's own time; the due date, or
        inf; and the end of the backfill that the message is part of, or -inf."""
        self.ended, self.cancelled, self.held, self.is_event, self.continues = table[9:] > 0
        """A row `continues` if it only adds a step, so that the model's state is still right."""
        self.is_message, self.is_redated, self.is_replayed = kinds == _EACH_KIND

        owners = 2 * self.slots + self.is_replayed
        by_case = owners.argsort(kind="stable")
        follows = owners[by_case[1:]] == owners[by_case[:-1]]
        self.previous_rows = np.full(len(rows), -1)
        """The row before of the same case, or -1."""
        self.previous_rows[by_case[1:][follows]] = by_case[:-1][follows]
        is_last = ~self.is_replayed
        is_last[by_case[:-1][follows]] = False
        self.last_rows = is_last.nonzero()[0]
        """Each case's last row, which is what its record keeps."""
        self.last_cases = [self.cases[row] for row in self.last_rows.tolist()]

    def __len__(self) -> int:
        return len(self.cases)


class WaitingMessage(NamedTuple):
    """A message that is in its case's history, and has no row yet."""

    message: Message
    backfill_end: float
    revision: int
    position: int
    undoes: bool
    """Whether it is a void or a correction."""


@dataclass
class UnpackedCase:
    """A case whose history a batch has needed."""

    slot: int
    case: Case
    history: CaseHistory
    waiting: list[WaitingMessage] = field(default_factory=list)


class CaseUpdater:
    """Applies messages. A next step needs only the case's summary, and all else its history."""

    def __init__(self, cases: CaseStore, settings: EngineSettings, log_format: LogFormat) -> None:
        self._cases, self._settings = cases, settings
        self._end_rule = EndRule(log_format)
        self._has_targets = bool(settings.target_days or settings.target_days_by)
        self._start_batch()

    def _start_batch(self) -> None:
        self._rows: list[tuple[Any, ...]] = []
        self._numbers, self._notes, self._kind = bytearray(), BatchNotes(), RowKind.MESSAGE
        self._unpacked: dict[str, UnpackedCase] = {}

    def apply(
        self,
        messages: Iterable[tuple[int, Message | Acknowledge | MessageError]],
        redated: Iterable[Case] = (),
    ) -> CaseUpdates:
        """Each message has its index in the batch. One that is rejected changes nothing."""
        self._start_batch()
        notes, self._kind = self._notes, RowKind.REDATED
        for case in redated:
            self._add_row(self._cases.slots[case.id], case, None, -inf, None, None, False)
        self._kind = RowKind.MESSAGE
        for index, message in messages:
            try:
                if isinstance(message, MessageError):
                    notes.rejections.append(Rejection(index, message.field, message.reason))
                elif isinstance(message, Acknowledge):
                    notes.acknowledgements.append((index, message))
                else:
                    backfill_end = message.backfill.timestamp() if message.backfill else -inf
                    if message.backfill:  # How a message was sent is no part of its case.
                        message = replace(message, backfill=None)
                    slot = self._cases.slots.get(message.case_id)
                    slot = self._open_case(message) if slot is None else slot
                    self._apply_message(slot, self._cases.at(slot), message, backfill_end)
            except MessageError as error:
                notes.rejections.append(Rejection(index, error.field, error.reason))
        for unpacked in list(self._unpacked.values()):
            self._summarise(unpacked, is_next_step=False)
        return CaseUpdates(self._rows, self._numbers, notes)

    def adopt(self, case_id: str, history: CaseHistory) -> Case:
        """A new case with this history, which has no forecast until it is dated."""
        case = Case(case_id, 0, revision=len(history.entries))
        for entry in history.entries:
            case.messages.append(entry)
        case.summary, _ = history.summarise(self._end_rule)
        case.target = self._target(history) if self._has_targets else None
        self._cases.add(case_id, case)
        return case

    def _open_case(self, message: Message) -> int:
        if isinstance(message, Void):
            raise MessageError("event_id", NO_SUCH_STEP)
        most = self._cases.share_of(self._settings.max_open_cases)
        if self._cases.open_count >= most:
            raise MessageError("case_id", f"{most} cases are open, the limit (max_open_cases)")
        case = Case(message.case_id, int(message.timestamp.timestamp()))
        return self._cases.add(case.id, case)

    def _apply_message(self, slot: int, case: Case, message: Message, backfill_end: float) -> None:
        summary, unpacked = case.summary, self._unpacked.get(case.id)
        if not (
            isinstance(message, Event)
            and summary.is_before(message)
            and summary.position < self._settings.max_case_events
            and message.activity not in self._end_rule.outlasting
            and (summary.position or not self._has_targets)
            and not case.messages.may_have(message.event_id)
            and not (unpacked and unpacked.waiting)
        ):
            unpacked = self._unpacked[case.id] = unpacked or UnpackedCase(
                slot, case, case.history()
            )
            self._put_in_history(unpacked, message, backfill_end)
            return
        case.messages.append(message)
        case.revision += 1
        if unpacked:
            unpacked.history.add(message)
        previous = summary.last_activity
        continues = previous is not None and not summary.new_attributes
        step = summary.add_step(message, self._end_rule)
        self._add_row(slot, case, message, backfill_end, step, previous, continues)

    def _put_in_history(
        self, unpacked: UnpackedCase, message: Message, backfill_end: float
    ) -> None:
        """The slow path, for a repeat, an order, a late step, a correction or a void."""
        case, history = unpacked.case, unpacked.history
        if history.is_repeat(message):
            self._notes.repeats += 1
            return
        undoes = not isinstance(message, Order) and history.has_step(message.event_id)
        is_new_step = isinstance(message, Event) and not undoes
        if is_new_step and history.position >= self._settings.max_case_events:
            limit = f"the case has {history.position} events, the limit (max_case_events)"
            raise MessageError("case_id", limit)
        if isinstance(message, Order):
            check_order_size([*history.orders, message])
        if is_next_step := is_new_step and not history.has_step_after(message.timestamp):
            self._summarise(unpacked, is_next_step=False)
        case.messages.append(message)
        case.revision += 1
        history.add(message)
        waiting = WaitingMessage(message, backfill_end, case.revision, history.position, undoes)
        unpacked.waiting.append(waiting)
        if is_next_step or history.position <= LONG_CASE:
            self._summarise(unpacked, is_next_step)

    def _summarise(self, unpacked: UnpackedCase, is_next_step: bool) -> None:
        """Works the case's summary out again, and adds one row for the messages that wait."""
        if not unpacked.waiting:
            return
        case, waiting, unpacked.waiting = unpacked.case, unpacked.waiting, []
        before, (*earlier, last), notes = case.summary, waiting, self._notes
        case.summary, trace = unpacked.history.summarise(self._end_rule)
        if self._has_targets:
            case.target = self._target(unpacked.history)
        if any(each.undoes for each in waiting):
            copy = self._replay(unpacked, max(case.backfilled_until, last.backfill_end))
            notes.mended[len(self._rows)] = copy
        if earlier:
            notes.shared_by[len(self._rows)] = [(each.revision, each.position) for each in earlier]
        step, previous = trace[-1] if is_next_step else None, before.last_activity
        attributes_unchanged = not (before.new_attributes or case.summary.new_attributes)
        continues = is_next_step and previous is not None and attributes_unchanged
        self._add_row(
            unpacked.slot, case, last.message, last.backfill_end, step, previous, continues
        )

    def _replay(self, unpacked: UnpackedCase, backfill_end: float) -> Case:
        """Adds the rows that the case would have had if it had been booked right from the start."""
        copy, self._kind = Case(unpacked.case.id, unpacked.case.opened), RowKind.REPLAYED
        replayed = self._unpacked[copy.id] = UnpackedCase(unpacked.slot, copy, CaseHistory())
        for entry in unpacked.history.entries:
            end = backfill_end if entry.timestamp.timestamp() <= backfill_end else -inf
            self._apply_message(unpacked.slot, copy, entry, end)
            self._summarise(replayed, is_next_step=False)
        self._unpacked[copy.id], self._kind = unpacked, RowKind.MESSAGE
        return copy

    def _target(self, history: CaseHistory) -> datetime | None:
        """The target lead time runs from the case's start. Its orders and first step choose it."""
        first = history.steps()[:1]
        told = [entry for entry in history.entries if isinstance(entry, Order) or entry in first]
        attributes = {name: value for entry in told for name, value in entry.attributes.items()}
        tables = self._settings.target_days_by.items()
        found = (days.get(as_text(attributes.get(name)) or "") for name, days in tables)
        days = next(filter(None, found), self._settings.target_days)
        starts = [step.start_timestamp or step.timestamp for step in first]
        start = min(starts + [order.timestamp for order in history.orders], default=None)
        return start + timedelta(days) if days and start else None

    def _add_row(
        self,
        slot: int,
        case: Case,
        message: Message | None,
        backfill_end: float,
        step: Event | None,
        previous_activity: str | None,
        continues: bool,
    ) -> None:
        summary, due, kind = case.summary, case.due, self._kind
        if kind is RowKind.MESSAGE:
            if summary.ended:
                self._cases.rest(slot)
            elif case.id in self._cases.resting:
                del self._cases.resting[case.id]
        timestamp = summary.last_time or summary.order_time or (message and message.timestamp)
        assert timestamp  # Only an empty case has no time, and that is never dated again.
        time = timestamp.timestamp()
        self._rows.append((case, step, previous_activity, timestamp.astimezone(UTC)))
        self._numbers += _pack_numbers(
            slot,
            case.revision,
            summary.position,
            kind,
            time,
            time if time > summary.resumed else summary.resumed,
            time if step or not message else message.timestamp.timestamp(),
            due.timestamp() if due else inf,
            backfill_end,
            summary.ended,
            summary.ended and summary.is_cancelled,
            summary.status == "held",
            isinstance(message, Event),
            continues,
        )
