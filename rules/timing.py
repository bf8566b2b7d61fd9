"""Gives a route's steps times that keep the rules' time conditions."""

from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count
from math import ceil

from floorcast.rules.lookahead import JointState, advance, members
from floorcast.rules.rule import SECOND, AutomatonState, Rule
from floorcast.rules.solver import Solver

BUDGET = 10_000  # steps tried, for one route or one search
FEW_RULES = 10  # So many are searched together from the start.

AutomatonStates = tuple[AutomatonState, ...]
TimedRoute = tuple[Sequence[int], list[int]]
"""Choices, and a time for each."""


class StepTimer:
    """Times steps by the timed rules that one case has not broken, in epoch microseconds."""

    def __init__(
        self, solver: Solver, rules: Sequence[Rule], states: dict[int, AutomatonState], now: int
    ) -> None:
        self._solver, self._rules, self._states, self._now = solver, rules, states, now
        self._breaches: dict[tuple[int, ...], set[int]] = {}

    def breaches(self, route: Sequence[int], times: Sequence[int]) -> set[int]:
        """The rules that the route does not keep at these times."""
        if (key := (*route, *times)) not in self._breaches:
            rules, states = self._rules, self._states.copy()
            for choice, time in zip(route, times, strict=True):
                for number, automaton, letter in self._solver.timed_readers(choice):
                    if (state := states.get(number)) is not None:
                        states[number] = automaton.after(state, letter, time)
            self._breaches[key] = {
                n for n, state in states.items() if state is None or rules[n].automaton.owed(state)
            }
        return self._breaches[key]

    def schedule(
        self, aimed: set[int], route: Sequence[int], usual: Sequence[int]
    ) -> list[int] | None:
        """A time for each step that keeps the `aimed` rules, or None if none is found.

        Each step comes at its usual time, or the nearest that will do. A wait holds up the steps
        after it, but a deadline hurries only its own step.
        """
        found = self._with_few_rules(aimed, lambda search: search.schedule(route, usual))
        return found[1] if found else None

    def witness(self, aimed: set[int], untimed: JointState) -> TimedRoute | None:
        """Some steps, with their times, that keep the `aimed` rules and those in `untimed`."""
        return self._with_few_rules(aimed, lambda search: search.witness(untimed))

    def _with_few_rules(
        self, aimed: set[int], find: Callable[["_TimeSearch"], TimedRoute | None]
    ) -> TimedRoute | None:
        """Searches again with some of the rules that the last answer broke, until it breaks none.

        A search costs the square of its rules or more, and of many rules only a few bind.
        """
        states = {n: self._states[n] for n in sorted(aimed)} if len(aimed) <= FEW_RULES else {}
        while found := find(_TimeSearch(self._solver, self._rules, states, self._now)):
            if not (broken := sorted((self.breaches(*found) & aimed) - states.keys())):
                break
            spread = broken[:: ceil(len(broken) / max(FEW_RULES, len(states)))]
            states |= {number: self._states[number] for number in spread}
        return found


class _TimeSearch:
    """Does the searches of a `StepTimer` under some of its rules."""

    def __init__(
        self, solver: Solver, rules: Sequence[Rule], states: dict[int, AutomatonState], now: int
    ) -> None:
        self._solver, self._now = solver, now
        self._automata = [(number, rules[number].automaton) for number in states]
        self._start = tuple(states.values())

    def schedule(self, route: Sequence[int], usual: Sequence[int]) -> TimedRoute | None:
        gaps = [b - a for a, b in zip([self._now, *usual], usual, strict=False)]
        stack: list[Iterator[tuple[AutomatonStates, list[int]]]] = [iter([(self._start, [])])]
        tries = BUDGET + len(route)
        while stack and tries:
            if not (way := next(stack[-1], None)):
                stack.pop()
                continue
            states, times = way
            done, now, tries = len(times), times[-1] if times else self._now, tries - 1
            if self._may_take(route[done:], states, now):
                if done == len(route):
                    return route, times
                preferred = max(usual[done], now + gaps[done])
                stack.append(self._timed_steps(states, times, route[done], preferred))
        return None

    def witness(self, untimed: JointState) -> TimedRoute | None:
        order = count()
        heap: list[tuple[int, int, JointState, AutomatonStates, list[int], list[int]]]
        heap, seen, tried = [(0, 0, untimed, self._start, [], [])], set(), 0
        while heap and tried < BUDGET:
            _, _, joint, states, route, times = heappop(heap)
            now = times[-1] if times else self._now
            if route and not self._owed(joint, states):
                return route, times
            candidates = sorted(set(self._candidate_times(states, now)))
            choices = self._solver.alphabet.choices
            viable = reversed(list(members(self._solver.viable(joint))))
            # Choices with the same letters act alike, so one of each will do.
            for choice in sorted({choices[c].letters: c for c in viable}.values()):
                following = advance(joint, choice) or ()
                for time in candidates:
                    tried += 1
                    then = self._after(states, choice, time)
                    if None not in then and (following, then, time) not in seen:
                        seen.add((following, then, time))
                        rank = 3 * self._owed(following, then) + len(route)
                        path = [*route, choice], [*times, time]
                        heappush(heap, (rank, next(order), following, then, *path))
        return None

    def _timed_steps(
        self, states: AutomatonStates, times: list[int], choice: int, preferred: int
    ) -> Iterator[tuple[AutomatonStates, list[int]]]:
        """The states and times after one more step, the nearest to its preferred time first."""
        pairs = zip(self._automata, states, strict=True)
        latest = min(
            [automaton.deadline(state) for (_, automaton), state in pairs], default=preferred
        )
        if preferred <= latest:
            yield self._after(states, choice, preferred), [*times, preferred]
        candidates = self._candidate_times(states, times[-1] if times else self._now)
        others = {time for time in candidates if time <= latest and time != preferred}
        for time in sorted(others, key=lambda time: (abs(time - preferred), -time)):
            yield self._after(states, choice, time), [*times, time]

    def _after(self, states: AutomatonStates, choice: int, time: int) -> AutomatonStates:
        """The states after a step, or a lone None if it breaks a rule."""
        letters = self._solver.alphabet.choices[choice].letters
        following = []
        for (number, automaton), state in zip(self._automata, states, strict=True):
            if (after := automaton.after(state, letters[number], time)) is None:
                return (None,)
            following.append(after)
        return tuple(following)

    def _may_take(self, route: Sequence[int], states: AutomatonStates, now: int) -> bool:
        """Whether some choice of times might let these steps keep the rules."""
        if None in states:
            return False
        for (number, automaton), state in zip(self._automata, states, strict=True):
            if not self._solver.node(number, automaton.untimed(state, now)).accepts(route):
                return False
        return True

    def _owed(self, joint: JointState, states: AutomatonStates) -> int:
        timed = sum(a.owed(state) for (_, a), state in zip(self._automata, states, strict=True))
        return timed + sum(node.owed for node in joint)

    def _candidate_times(self, states: AutomatonStates, now: int) -> Iterator[int]:
        """The times worth trying for a step.

        These are where a window opens or closes, and how early a step may come for its own window
        to reach that opening.
        """
        yield now
        windows = [automaton.window for _, automaton in self._automata if automaton.window]
        for (_, automaton), window, state in zip(self._automata, windows, states, strict=True):
            for window_start in automaton.window_starts(state):
                opens, closes = window_start + window.least, window_start + window.most
                early = (opens - other.most for other in windows) if opens > now else ()
                yield from (t for t in (opens, closes, closes + SECOND, *early) if t > now)
