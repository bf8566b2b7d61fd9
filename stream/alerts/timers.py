"""When each case next needs a look, so that no clock tick has to scan the cases."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from math import inf


class Timers:
    def __init__(self) -> None:
        self._times: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # also holds times that have been replaced

    def set(self, case_id: str, time: float) -> None:
        if time == inf:
            self._times.pop(case_id, None)
        elif self._times.get(case_id) != time:
            self._times[case_id] = time
            heappush(self._heap, (time, case_id))
            if len(self._heap) > 2 * len(self._times) + 1000:
                self._heap[:] = [(time, name) for name, time in self._times.items()]
                heapify(self._heap)

    def get(self, case_id: str) -> float:
        return self._times.get(case_id, inf)

    def any_before(self, clock: float) -> bool:
        return bool(self._heap) and self._heap[0][0] < clock

    def before(self, clock: float) -> Iterator[tuple[float, str]]:
        """Takes out those that are due, the earliest first, with any that are set meanwhile."""
        while self.any_before(clock):
            time, case_id = heappop(self._heap)
            if self._times.get(case_id) == time:
                del self._times[case_id]
                yield time, case_id
