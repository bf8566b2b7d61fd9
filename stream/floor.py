"""The cases that an engine holds: the open ones, and a bounded number that are at rest."""

from collections import OrderedDict
from collections.abc import Iterator

from floorcast.stream.case import Case


class Floor:
    def __init__(self) -> None:
        self.open: OrderedDict[str, Case] = OrderedDict()  # the longest silent first
        self.resting: OrderedDict[str, Case] = OrderedDict()  # ended or dormant, oldest first

    def get(self, case_id: str) -> Case | None:
        return self.open.get(case_id) or self.resting.get(case_id)

    def put(self, case: Case, resting: bool) -> None:
        here, there = (self.resting, self.open) if resting else (self.open, self.resting)
        there.pop(case.id, None)
        here[case.id] = case
        here.move_to_end(case.id)

    def remove(self, case_id: str) -> None:
        self.open.pop(case_id, None)
        self.resting.pop(case_id, None)

    def turn_dormant(self, silent_since: float) -> Iterator[str]:
        while self.open and (case := next(iter(self.open.values()))).heard < silent_since:
            self.put(case, resting=True)
            yield case.id

    def drop_past(self, retained: int) -> list[str]:
        return [self.resting.popitem(last=False)[0] for _ in range(len(self.resting) - retained)]
