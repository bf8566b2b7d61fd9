"""Decides whose messages the engine takes next, so that no sender holds up the others.

Senders go in their order of arrival. One may overtake another only if they share no case.
"""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, count, takewhile

from floorcast.eventlog import Availability, Decoder, MessageError
from floorcast.stream.outputs import Rejection
from floorcast.stream.server.replies import DeadLetter, Receipt

BATCH_MESSAGES = 4096
"""The senders in one batch share about so many. A request with more is large."""
FEW_MESSAGES = 64
"""A sender of no more than these need not wait for room in a batch."""
SLICE_MESSAGES = 1024
"""Other senders wait for so many messages of a large request at a time."""
THE_FLOOR = ""
"""Availability messages keep their order as if they were of one case, with this id."""


@dataclass(eq=False)
class Submission:
    messages: Sequence[bytes]
    dead_letters: Sequence[DeadLetter]
    receipt: asyncio.Future[Receipt]
    arrived: float = field(default_factory=time.monotonic)
    cases: dict[str, int] = field(default_factory=dict)
    """By case, the index of its last message. It is filled in only if someone may have to wait."""
    is_decoding: bool = False
    """Until its cases are known, no one behind it may go."""

    @property
    def is_large(self) -> bool:
        return len(self.messages) > BATCH_MESSAGES

    def answer(self, rejected: list[Rejection], pending: int = 0) -> None:
        if not self.receipt.cancelled():
            accepted = len(self.messages) - len(rejected)
            self.receipt.set_result(Receipt(accepted, rejected, pending))

    def refuse(self, refusal: Exception) -> None:
        if not self.receipt.cancelled():
            self.receipt.set_exception(refusal)


class LargeRequest:
    """A request that is stored whole and applied in slices. A restart loses its sender."""

    def __init__(self, slices: Sequence[Sequence[bytes]], sender: Submission | None = None) -> None:
        self.slices, self.sender = deque(slices), sender
        self.cases = sender.cases if sender else {}
        self.applied = 0
        self.rejected: list[Rejection] = []

    @classmethod
    def of(cls, sender: Submission) -> "LargeRequest":
        return cls(_slices(sender.messages), sender)

    def unapplied(self) -> list[bytes]:
        return list(chain.from_iterable(self.slices))

    def has_messages_for(self, case_id: str) -> bool:
        return self.cases.get(case_id, -1) >= self.applied

    def finish_slice(self, rejected: list[Rejection]) -> None:
        self.rejected += [Rejection(self.applied + r.index, r.field, r.reason) for r in rejected]
        self.applied += len(self.slices.popleft())


class Turns:
    def __init__(self, large: LargeRequest | None) -> None:
        self.waiting: list[Submission] = []
        self.large = large
        """At most one is applied at a time."""

    async def join(self, submission: Submission, decoder: Decoder) -> None:
        ahead = sum(len(each.messages) for each in self.waiting)
        self.waiting.append(submission)
        # A submission that is sure to be in the next batch need not be decoded to find its cases.
        if self.large or ahead + len(submission.messages) > BATCH_MESSAGES:
            submission.is_decoding = True
            try:
                submission.cases = await find_cases(submission.messages, decoder)
            except BaseException:
                self.waiting = [each for each in self.waiting if each is not submission]
                raise
            submission.is_decoding = False

    def is_anyone_ready(self) -> bool:
        return bool(self.waiting) and not self.waiting[0].is_decoding

    def next_batch(self) -> list[Submission]:
        """Takes out those whose turn it is. One that is large becomes `large`."""
        batch, skipped = list[Submission](), list[Submission]()
        room, held = BATCH_MESSAGES, set[str]()
        ready = list(takewhile(lambda each: not each.is_decoding, self.waiting))
        for each in ready:
            if not self._may_go(each, room) or not held.isdisjoint(each.cases):
                skipped.append(each)
                held.update(each.cases)
                continue
            batch.append(each)
            if each.is_large:
                self.large = LargeRequest.of(each)
            else:
                room -= len(each.messages)
        self.waiting = skipped + self.waiting[len(ready) :]
        return batch

    def refuse_waiting(self, refusal: Exception) -> None:
        while self.waiting:
            self.waiting.pop().refuse(refusal)

    def _may_go(self, submission: Submission, room: int) -> bool:
        if submission.is_large:
            return not self.large
        if self.large and any(map(self.large.has_messages_for, submission.cases)):
            return False
        return len(submission.messages) <= max(room, FEW_MESSAGES)


async def find_cases(messages: Sequence[bytes], decoder: Decoder) -> dict[str, int]:
    """By case, the index of its last message. Other tasks run between two slices."""
    cases, indices = {}, count()
    for part in _slices(messages):
        for message, index in zip(decoder.decode_batch(part), indices, strict=False):
            if not isinstance(message, MessageError):
                cases[THE_FLOOR if isinstance(message, Availability) else message.case_id] = index
        await asyncio.sleep(0)
    return cases


def _slices(messages: Sequence[bytes]) -> list[Sequence[bytes]]:
    starts = range(0, len(messages), SLICE_MESSAGES)
    return [messages[start : start + SLICE_MESSAGES] for start in starts]
