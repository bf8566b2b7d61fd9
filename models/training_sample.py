"""What a version was trained on: a bounded sample of the cases, and a hash of every one."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from floorcast.eventlog import Event
from floorcast.eventlog.vocabulary import Trace

MAX_HASHES = 2_000_000


class TrainingSample(Struct):
    """Training cases that are stored beside the weights, for retraining and for explanations."""

    traces: list[list[Event]] = []
    """They are in the order in which they started."""
    unfinished: list[bool] = []
    seen: bytes = b""
    """The 8-byte hash of each case that has shaped the weights, the oldest first."""

    def has_seen(self, hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
        return np.isin(hashes, np.frombuffer(self.seen, "<u8"))

    def seen_with(self, hashes: NDArray[np.uint64]) -> bytes:
        """`seen` with these cases added, and the oldest dropped if there are too many."""
        return (self.seen + hashes[~self.has_seen(hashes)].astype("<u8").tobytes())[
            -8 * MAX_HASHES :
        ]


def case_hash(trace: Trace) -> int:
    return start_hash(trace[0].case_id, trace[0].timestamp.timestamp())


def start_hash(case_id: str, first_step: float) -> int:
    """A hash of a case's id and start, since plants use an order number again."""
    name = f"{case_id}/{first_step:.0f}"
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest())


def case_hashes(traces: Iterable[Trace]) -> NDArray[np.uint64]:
    return np.fromiter(map(case_hash, traces), np.uint64)
