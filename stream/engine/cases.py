"""The cases that an engine holds: the open ones, and a bounded number that are at rest.

Each case has a slot, which is its index in the arrays that the engine's stages keep.
"""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from math import ceil, inf

import numpy as np

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.durations import DAY
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.timers import Timers
from floorcast.stream.partitioning import partition_of
from floorcast.stream.settings import EngineSettings

UNPACKED_CASES = 5000
"""The rest wait as records, which take a quarter of the memory and microseconds to open."""


class CaseStore:
    """Holds the cases of some of a plant's partitions, and a matching share of its limits."""

    def __init__(self, settings: EngineSettings, partition_count: int) -> None:
        self._settings, self.partition_count = settings, partition_count
        self.partitions = {0} if partition_count == 1 else set[int]()
        self.slots: dict[str, int] = {}
        self.ids: list[str] = []
        """By slot. A free slot has an empty id."""
        self.resting: OrderedDict[str, None] = OrderedDict()
        """The ended and the dormant cases, the oldest first."""
        self._held: list[Case | bytes] = []
        self._free: list[int] = []
        self._unpacked: OrderedDict[int, None] = OrderedDict()
        self._to_pack: list[int] = []
        self._dormancy = Timers()

    def __iter__(self) -> Iterator[str]:
        return iter(self.slots)

    @property
    def open_count(self) -> int:
        return len(self.slots) - len(self.resting)

    def share_of(self, limit: int) -> int:
        return ceil(limit * len(self.partitions) / self.partition_count)

    def partition_of(self, case_id: str) -> int:
        return partition_of(case_id.encode(), self.partition_count)

    def get(self, case_id: str) -> Case | None:
        return self.at(self.slots[case_id]) if case_id in self.slots else None

    def peek(self, case_id: str) -> Case:
        """The case for reading only. One that waits as a record stays one."""
        case = self._held[self.slots[case_id]]
        return Case.load(case) if isinstance(case, bytes) else case

    def at(self, slot: int) -> Case:
        """Changes to the case count until the next `pack`."""
        case = self._held[slot]
        if isinstance(case, bytes):
            case = self._held[slot] = Case.load(case)
            self._unpacked[slot] = None
            if case.id in self.resting:
                self._to_pack.append(slot)
        return case

    def keep(self, case: Case) -> None:
        """Makes changes count that were made to a case from `peek`."""
        slot = self.slots[case.id]
        self._held[slot], self._unpacked[slot] = case, None

    def record(self, case_id: str) -> bytes | None:
        """The case as it is to be stored."""
        if case_id not in self.slots:
            return None
        case = self._held[self.slots[case_id]]
        return case if isinstance(case, bytes) else case.dump()

    def add(self, case_id: str, case: Case | bytes) -> int:
        """Takes a new case or a stored record, and returns its slot."""
        if not self._free:
            self._free.append(len(self.ids))
            self.ids.append("")
            self._held.append(b"")
            self._dormancy.reserve(len(self.ids))
        slot = self.slots[case_id] = self._free.pop()
        self.ids[slot], self._held[slot] = case_id, case
        if isinstance(case, Case):
            self._unpacked[slot] = None
        return slot

    def remove(self, case_ids: Iterable[str]) -> list[int]:
        """Returns the slots that are now free."""
        slots = [self.slots.pop(case_id) for case_id in case_ids if case_id in self.slots]
        for slot in slots:
            self.resting.pop(self.ids[slot], None)
            self._unpacked.pop(slot, None)
            self.ids[slot], self._held[slot] = "", b""
        self._dormancy.set(slots, inf)
        self._free += slots
        return slots

    def rest(self, slot: int) -> None:
        self.resting[self.ids[slot]] = None
        self.resting.move_to_end(self.ids[slot])
        self._to_pack.append(slot)

    def mark_seen(self, slots: Ints, times: Floats) -> None:
        """These cases have had a message at these times, so their silence starts again."""
        for slot, time in zip(slots.tolist(), times.tolist(), strict=True):
            self.at(slot).last_seen = time
        self._dormancy.set(slots, times + self._settings.dormant_days * DAY)

    def restore_rest(self, slots: Ints, last_seen: Floats, ended: Floats, now: float) -> None:
        """Puts stored cases back to rest in their old order, or starts their timers."""
        rests_at = last_seen + self._settings.dormant_days * DAY * (1 - ended)
        is_resting = (ended > 0) | (rests_at < now)
        for slot in slots[is_resting][rests_at[is_resting].argsort(kind="stable")].tolist():
            self.resting[self.ids[slot]] = None
        self._dormancy.set(slots, np.where(is_resting, inf, rests_at))

    def turn_dormant(self, now: float) -> list[str]:
        """Puts the cases to rest that have been silent for too long, and returns their ids."""
        silent = self._dormancy.pop_before(now).tolist()
        dormant = [slot for slot in silent if self.ids[slot] not in self.resting]
        for slot in dormant:
            self.rest(slot)
        return [self.ids[slot] for slot in dormant]

    def past_retention(self) -> list[str]:
        surplus = len(self.resting) - self.share_of(self._settings.retained_cases)
        return [case_id for _, case_id in zip(range(surplus), self.resting, strict=False)]

    def pack(self) -> None:
        """Turns cases back into records: those at rest at once, and the others when many."""
        slots = [slot for slot in self._to_pack if self.ids[slot] in self.resting]
        self._to_pack.clear()
        for slot in slots:
            self._unpacked.pop(slot, None)
        while len(self._unpacked) > UNPACKED_CASES:
            slots.append(self._unpacked.popitem(last=False)[0])
        for slot in slots:
            if isinstance(case := self._held[slot], Case):
                self._held[slot] = case.dump()
