"""Gives a route's steps times that keep the rules' time conditions."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import count

from floorcast.models.rules.lookahead import Joint, advance, members
from floorcast.models.rules.rule import SECOND, Rule, State
from floorcast.models.rules.solver import Solver

BUDGET = 10_000  # steps tried, for one route or one search

States = tuple[State, ...]


class Timing:
    """For the timed rules that one case has not broken. Times are epoch microseconds."""

    def __init__(
        self, solver: Solver, rules: Sequence[Rule], states: dict[int, State], now: int
    ) -> None:
        self._solver, self._numbers, self._now = solver, list(states), now
        self._automata = [rules[number].automaton for number in states]
        self._start = tuple(states.values())
        self._windows = [automaton.window for automaton in self._automata if automaton.window]

    def breaches(self, route: Sequence[int], times: Sequence[int]) -> set[int]:
        """The rules that the route does not keep at these times."""
        states = self._start
        for choice, time in zip(route, times, strict=True):
            states = self._after(states, choice, time)
        ends = zip(self._numbers, self._automata, states, strict=True)
        return {n for n, automaton, state in ends if state is None or automaton.owed(state)}

    def schedule(self, route: Sequence[int], usual: Sequence[int]) -> list[int] | None:
        """Each step takes its usual time after the one before, or the nearest that will do."""
        gaps = [b - a for a, b in zip([self._now, *usual], usual, strict=False)]
        stack: list[tuple[States, list[int]]] = [(self._start, [])]
        for _ in range(BUDGET + len(route)):
            if not stack:
                break
            states, times = stack.pop()
            done, now = len(times), times[-1] if times else self._now
            joint = self._untimed(states, now)
            if joint is None or not all(node.accepts(route[done:]) for node in joint):
                continue
            if done == len(route):
                return times
            wish = now + gaps[done]
            for time in sorted(
                {wish, *self._instants(states, now)}, key=lambda t: (-abs(t - wish), t)
            ):
                stack.append((self._after(states, route[done], time), [*times, time]))
        return None

    def witness(self, untimed: Joint) -> tuple[list[int], list[int]] | None:
        """Some steps, with their times, that keep the timed rules and those in `untimed`."""
        order = count()
        heap: list[tuple[int, int, Joint, States, list[int], list[int]]]
        heap, seen, tried = [(0, 0, untimed, self._start, [], [])], set(), 0
        while heap and tried < BUDGET:
            _, _, joint, states, route, times = heappop(heap)
            now = times[-1] if times else self._now
            if route and not self._owed(joint, states):
                return route, times
            instants = sorted(set(self._instants(states, now)))
            choices = self._solver.alphabet.choices
            viable = reversed(list(members(self._solver.viable(joint))))
            for choice in sorted({choices[c].letters: c for c in viable}.values()):  # one of a kind
                following = advance(joint, choice) or ()
                for time in instants:
                    tried += 1
                    then = self._after(states, choice, time)
                    if None not in then and (following, then, time) not in seen:
                        seen.add((following, then, time))
                        rank = 3 * self._owed(following, then) + len(route)
                        path = [*route, choice], [*times, time]
                        heappush(heap, (rank, next(order), following, then, *path))
        return None

    def _after(self, states: States, choice: int, time: int) -> States:
        letters = self._solver.alphabet.choices[choice].letters
        return tuple(
            None if state is None else automaton.after(state, letters[number], time)
            for number, automaton, state in zip(self._numbers, self._automata, states, strict=True)
        )

    def _untimed(self, states: States, now: int) -> Joint | None:
        if None in states:
            return None
        triples = zip(self._numbers, self._automata, states, strict=True)
        return tuple(self._solver.node(n, a.untimed(state, now)) for n, a, state in triples)

    def _owed(self, joint: Joint, states: States) -> int:
        timed = sum(a.owed(state) for a, state in zip(self._automata, states, strict=True))
        return timed + sum(node.owed for node in joint)

    def _instants(self, states: States, now: int) -> Iterator[int]:
        """Where a window opens or closes, and where a step must be to reach that with its own."""
        yield now
        for automaton, window, state in zip(self._automata, self._windows, states, strict=True):
            for anchor in automaton.anchors(state):
                opens, closes = anchor + window.least, anchor + window.most
                early = (opens - other.most for other in self._windows)
                yield from (t for t in (opens, closes, closes + SECOND, *early) if t > now)
