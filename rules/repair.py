"""Best-first search for the smallest change that makes a route comply."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from floorcast.rules.alphabet import Alphabet
from floorcast.rules.lookahead import (
    JointState,
    Node,
    advance,
    alive,
    members,
    usable,
    with_enablers,
)

# The costs of edits. A plant is likelier to meet a rule than to avoid triggering it, so changing
# or deleting the step that triggers one costs most.
REASSIGN, INSERT, AVOID, DELETE = 0.4, 1.0, 2.5, 3.0
SURPRISE_COST = 0.15  # for each nat of surprise at two steps that an edit makes neighbours
TIE_BREAK = 0.005

SurpriseFunction = Callable[[str, str | None], float]
"""The surprise, in nats, at one activity following another. None is the end of the case."""


class RepairedStep(NamedTuple):
    """A step of the repaired route, as a choice in the alphabet."""

    choice: int
    origin: int | None
    """Its place in the original route, or None if it was inserted."""


class _Path(NamedTuple):
    """A partly repaired route."""

    cost: float
    joint: JointState
    place: int  # how many of the route's steps are used up
    last: str  # the latest activity
    edit: str  # "insert" or "delete" just after such an edit, and otherwise empty
    moves: tuple[RepairedStep, ...]


class _Option(NamedTuple):
    """An edit that extends a path.

    With no choice, it deletes the route's next step or, after the last step, ends the case.
    """

    cost: float
    shortfall: float  # an estimate, until the option is taken
    choice: int | None
    consumes: bool  # whether it uses up the route's next step


class RepairSearch:
    """Repairs one route. The answer never depends on what is cached."""

    def __init__(
        self, alphabet: Alphabet, route: Sequence[int], last: str, surprise: SurpriseFunction
    ) -> None:
        self._alphabet, self._route, self._last, self._surprise = alphabet, route, last, surprise
        self.gave_up = False
        """Whether a search found nothing for lack of budget, which proves nothing."""
        self._shortfalls: dict[tuple[Node, int], int] = {}

    def search(
        self, joint: JointState, greed: float, budget: int
    ) -> tuple[RepairedStep, ...] | None:
        """The repaired route, or None if none is found within `budget` expanded states.

        The higher `greed` is, the sooner an answer comes, and the more it may change.
        """
        order = count()
        root = _Path(0, joint, 0, self._last, "", ())
        heap: list[tuple[float, int, _Path, _Option | None]] = [(0, next(order), root, None)]
        seen = set()
        while heap and budget:
            estimate, _, parent, option = heappop(heap)
            path = self._take(parent, option) if option else parent
            if path is None:
                continue
            if option and option.choice is None and not option.consumes:
                return path.moves
            key = (path.joint, path.place, self._route and (path.last, path.edit))
            if key in seen:
                continue
            failing = {node: n for node in path.joint if (n := self._shortfall(node, path.place))}
            total = path.cost + greed * sum(failing.values())
            if option and total > estimate + TIE_BREAK:
                heappush(heap, (total, next(order), path, None))
                continue
            seen.add(key)
            budget -= bool(failing)
            for each in self._options(path, failing):
                estimate = path.cost + each.cost + greed * each.shortfall
                heappush(heap, (estimate, next(order), path, each))
        self.gave_up = bool(heap)
        return None

    def _take(self, path: _Path, option: _Option) -> _Path | None:
        cost, place = path.cost + option.cost, path.place + option.consumes
        if option.choice is None:
            return _Path(cost, path.joint, place, path.last, "delete", path.moves)
        if (joint := advance(path.joint, option.choice)) is None:
            return None
        move = RepairedStep(option.choice, path.place if option.consumes else None)
        activity = self._alphabet.choices[option.choice].activity
        edit = "" if option.consumes else "insert"
        return _Path(cost, joint, place, activity, edit, (*path.moves, move))

    def _options(self, path: _Path, failing: dict[Node, int]) -> Iterator[_Option]:
        joint, place, route = path.joint, path.place, self._route
        everything = self._alphabet.everything
        allowed = usable(joint, everything) if failing else everything
        if allowed is None:
            return
        allowed, shortfall = alive(joint, allowed), sum(failing.values())
        if failing or path.edit == "delete":
            yield from self._insertions(path, failing, allowed)
        if place == len(route):
            if not failing:
                ending = SURPRISE_COST * self._surprise(path.last, None) if path.edit else 0
                yield _Option(ending, 0, None, False)
            return

        def left(choice: int | None) -> int:
            nodes = failing if choice is None else filter(None, (n.row[choice] for n in failing))
            return sum(self._shortfall(node, place + 1) for node in nodes)

        planned = route[place]
        activity = self._alphabet.choices[planned].activity
        cost = SURPRISE_COST * self._surprise(path.last, activity) if path.edit else 0
        cost += 4 * TIE_BREAK * any(node.owed and node.table.automaton.urgent for node in failing)
        if allowed >> planned & 1:
            yield _Option(cost, shortfall, planned, True)
        if failing:
            yield _Option(DELETE, left(None), None, True)
            for rank, variant in enumerate(self._alphabet.variants[activity]):
                if variant != planned and allowed >> variant & 1:
                    change = AVOID if avoids_condition(joint, planned, variant) else REASSIGN
                    yield _Option(cost + change + TIE_BREAK * rank, left(variant), variant, True)

    def _insertions(self, path: _Path, failing: dict[Node, int], allowed: int) -> Iterator[_Option]:
        """New steps to put in. Those that bring a failing rule nearer to holding come first."""
        gains: Counter[int] = Counter()
        wanted = moving = 0
        for node, shortfall in failing.items():
            for following, mask in node.edges:
                if (gain := shortfall - self._shortfall(following, path.place)) > 0:
                    wanted |= mask
                    gains.update(dict.fromkeys(members(mask & allowed), gain))
        wanted = with_enablers(path.joint, wanted)
        for node in path.joint:
            moving |= node.moving
        replaces = path.edit == "delete"
        base = TIE_BREAK * (len(self._route) - path.place) + (0 if replaces else INSERT)
        total = sum(failing.values())
        for choice in members(allowed if replaces else allowed & moving):
            activity = self._alphabet.choices[choice].activity
            cost = base + SURPRISE_COST * self._surprise(path.last, activity)
            cost += TIE_BREAK * (choice - self._alphabet.variants[activity][0])
            is_unwanted = not (replaces or wanted >> choice & 1)
            yield _Option(cost, total - gains[choice] + is_unwanted, choice, False)

    def _shortfall(self, node: Node, place: int) -> int:
        """How many of the route's steps from `place` on the rule refuses, plus those it misses."""
        trail = []
        while (total := self._shortfalls.get((node, place))) is None:
            if place == len(self._route):
                total = node.owed
                break
            following = node.row[self._route[place]]
            trail.append((node, place, following is None))
            node, place = following or node, place + 1
        for node, place, refused in reversed(trail):
            self._shortfalls[node, place] = total = total + refused
        return total


def avoids_condition(joint: JointState, planned: int, variant: int) -> bool:
    """Whether the variant fails a condition that the planned step meets."""
    for node in joint:
        roles, letters = node.table.automaton.roles, node.table.letters
        if any(map(bool.__gt__, roles(letters[planned]), roles(letters[variant]))):
            return True
    return False
