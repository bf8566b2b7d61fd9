"""A time for each case, in an array by slot, so that finding the due ones visits no case."""

from math import inf
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from floorcast.eventlog.arrays import Floats, Ints

Item = TypeVar("Item", bound=np.generic)

NO_SLOTS: Ints = np.zeros(0, np.int64)
BLOCK = 256  # A search reads so many slots for each timer that has run out, and not all of them.


def with_room(column: NDArray[Item], slots: int, fill: object) -> NDArray[Item]:
    """The column, or a longer copy of it if it has fewer than so many slots."""
    if slots <= len(column):
        return column
    return np.append(column, np.full(slots * 5 // 4 + 64 - len(column), fill, column.dtype))


class Timers:
    """Times are epoch seconds. A slot with no timer has inf."""

    def __init__(self) -> None:
        self._times: Floats = np.zeros(0)
        self._earliest: Floats = np.zeros(0)  # By block of slots. None of its timers is earlier.

    def reserve(self, slots: int) -> None:
        if slots > len(self._times):
            blocks = slots * 5 // 4 // BLOCK + 1 - len(self._earliest)
            self._earliest = np.append(self._earliest, np.full(blocks, inf))
            self._times = np.append(self._times, np.full(blocks * BLOCK, inf))

    def get(self, slots: Ints) -> Floats:
        return self._times[slots]

    def set(self, slots: ArrayLike, times: ArrayLike) -> None:
        slots = np.asarray(slots, np.int64)
        self._times[slots] = times
        np.fmin.at(self._earliest, slots // BLOCK, times)

    def set_one(self, slot: int, time: float) -> None:
        self._times[slot] = time
        if time < self._earliest[slot // BLOCK]:
            self._earliest[slot // BLOCK] = time

    def pop_before(self, time: float) -> Ints:
        """Clears the timers that have run out, and returns their slots, the earliest first."""
        if not len(blocks := (self._earliest < time).nonzero()[0]):
            return NO_SLOTS
        by_block = self._times.reshape(-1, BLOCK)
        rows, places = (by_block[blocks] < time).nonzero()
        due: Ints = blocks[rows] * BLOCK + places
        due = due[self._times[due].argsort(kind="stable")]
        self._times[due] = inf
        self._earliest[blocks] = np.fmin.reduce(by_block[blocks], axis=1)
        return due
