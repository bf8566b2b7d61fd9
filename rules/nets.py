"""The automaton of a Petri net or a BPMN diagram, built from the markings that it can reach."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from floorcast.eventlog import FloorcastError
from floorcast.rules.conditions import ACTIVITY, StepFields
from floorcast.rules.rule import Automaton, AutomatonState, Microseconds

MAX_MARKINGS = 20_000

NetMoves = list[list[tuple[str | None, int]]]
"""For each marking, its moves: the activity, or None if silent, and the next marking."""
Marking = TypeVar("Marking", bound=Hashable)


class TooManyMarkings(FloorcastError):
    """The net is past the limit, or has no bound at all."""

    def __init__(
        self, advice: str = "look for a loop that adds tokens, or many parallel branches"
    ) -> None:
        super().__init__(
            f"the diagram has over {MAX_MARKINGS:,} markings, the limit; {advice}, "
            "or write that part as Declare rules"
        )


class Net(Automaton):
    """A net as an automaton. Marking 0 is the initial one.

    A state is the set of markings that the case may be in and from which it can still finish.
    """

    def __init__(self, moves: NetMoves, final: int) -> None:
        backwards: NetMoves = [[] for _ in moves]
        for marking, ways in enumerate(moves):
            for activity, following in ways:
                backwards[following].append((activity, marking))
        self._distance = _distances(backwards, final)
        self._moves = [[way for way in ways if way[1] in self._distance] for ways in moves]
        self._final = final
        self.activities = dict.fromkeys(sorted({a for ways in self._moves for a, _ in ways if a}))
        self._after = lru_cache(20_000)(self._fire)
        self.start = self._with_silent_moves([0])

    def read(self, step: StepFields) -> Hashable:
        return step[ACTIVITY] if step[ACTIVITY] in self.activities else ""

    def after(
        self, state: AutomatonState, letter: Any, time: Microseconds = None
    ) -> AutomatonState:
        return self._after(state, letter)

    def owed(self, state: AutomatonState) -> int:
        return min(self._distance[marking] for marking in state)

    def compliance_score(self, state: AutomatonState) -> float:
        return float(state is not None)  # A run that has not strayed has a fitness of 1.

    def mean_fitness(self, routes: Iterable[Sequence[str]]) -> float:
        counts = Counter(map(tuple, routes))
        return sum(self.fitness(route) * n for route, n in counts.items()) / counts.total()

    def fitness(self, activities: Sequence[str]) -> float:
        """One less the moves that an optimal alignment skips, as a share of the worst case."""
        queue, seen = deque([(0, 0, 0)]), set()
        while True:
            cost, done, marking = queue.popleft()
            if (done, marking) == (len(activities), self._final):
                return 1 - cost / max(1, len(activities) + self._distance[0])
            if (done, marking) in seen:
                continue
            seen.add((done, marking))
            if done < len(activities):
                queue.append((cost + 1, done + 1, marking))
            for activity, following in self._moves[marking]:
                if activity is None:
                    queue.appendleft((cost, done, following))
                    continue
                queue.append((cost + 1, done, following))
                if done < len(activities) and activity == activities[done]:
                    queue.appendleft((cost, done + 1, following))

    def _fire(self, markings: frozenset[int], activity: str) -> frozenset[int] | None:
        following = (to for m in markings for label, to in self._moves[m] if label == activity)
        return self._with_silent_moves(following) or None

    def _with_silent_moves(self, markings: Iterable[int]) -> frozenset[int]:
        return frozenset(reached(self._silent_moves, markings))

    def _silent_moves(self, marking: int) -> set[int]:
        return {to for label, to in self._moves[marking] if label is None}


def explore(
    initial: Marking,
    moves_of: Callable[[Marking], Iterable[tuple[str | None, Marking]]],
    is_final: Callable[[Marking], bool],
) -> Net | None:
    """The automaton of all that can follow `initial`, or None if no run comes to an end."""
    markings, numbers = [initial], {initial: 0}
    moves: NetMoves = []
    for marking in markings:
        moves.append([])
        for activity, following in dict.fromkeys(moves_of(marking)):
            if numbers.setdefault(following, len(markings)) == len(markings):
                markings.append(following)
            moves[-1].append((activity, numbers[following]))
        if len(markings) > MAX_MARKINGS:
            raise TooManyMarkings
    finals = [number for number, marking in enumerate(markings) if is_final(marking)]
    for number in finals:  # A silent move leads from each of them to one common end.
        moves[number].append((None, len(markings)))
    return Net([*moves, []], len(markings)) if finals else None


def reached(arcs_of: Callable[[int], set[int]], origins: Iterable[int]) -> set[int]:
    """The origins, and the nodes that arcs lead to from them."""
    found = set(origins)
    waiting = list(found)
    while waiting:
        new = arcs_of(waiting.pop()) - found
        found |= new
        waiting += new
    return found


def _distances(moves: NetMoves, origin: int) -> dict[int, int]:
    """The fewest activities from `origin` to each marking that it reaches."""
    distance: dict[int, int] = {}
    queue = deque([(origin, 0)])
    while queue:
        marking, steps = queue.popleft()
        if marking not in distance:
            distance[marking] = steps
            for activity, following in moves[marking]:
                if activity is None:
                    queue.appendleft((following, steps))
                else:
                    queue.append((following, steps + 1))
    return distance
