"""ProbDeclare: from each rule's probability to how likely each mix of kept and broken rules is."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from floorcast.eventlog import FloorcastError
from floorcast.rules.lookahead import JointState
from floorcast.rules.rule import AutomatonState, Rule
from floorcast.rules.solver import Solver

MAX_UNCERTAIN = 10
ROUNDING = 0.005  # Files give probabilities to two or three places.


class RuleScenario(NamedTuple):
    """One mix of kept and broken rules, and the share of cases that have it."""

    probability: float
    holds: dict[int, bool]
    """Whether each uncertain rule holds, by its number. One that is left out may do either."""

    def joint(
        self, solver: Solver, states: Sequence[AutomatonState], rules: Sequence[Rule]
    ) -> JointState | None:
        """The joint state to satisfy, or None if the scenario needs a rule that is broken."""
        nodes = []
        for number, (rule, state) in enumerate(zip(rules, states, strict=True)):
            holds = self.holds.get(number, True if rule.probability == 1 else None)
            if holds and state is None:
                if rule.probability < 1:
                    return None
            elif holds and not rule.automaton.is_settled(state):
                nodes.append(solver.node(number, state))
            # A timed rule can be broken by timing alone, so it asks nothing of the route.
            elif holds is False and not rule.automaton.window:
                nodes.append(solver.node(number, state, holds=False))
        return tuple(dict.fromkeys(nodes))


def scenarios_of(rules: Sequence[Rule], solver: Solver) -> list[RuleScenario]:
    """The scenarios, in the order in which a forecast route tries to meet them.

    Those with a probability of 0 are fallbacks.
    """
    uncertain = {n: rule.probability for n, rule in enumerate(rules) if rule.probability < 1}
    if not uncertain:
        return [RuleScenario(1, {})]
    lines = [rules[number].line for number in uncertain]
    if len(uncertain) > MAX_UNCERTAIN:
        limit = f"at most {MAX_UNCERTAIN} rules may have a probability under 1"
        raise FloorcastError(f"line {lines[MAX_UNCERTAIN]}: {limit}")
    starts = [rule.automaton.start for rule in rules]
    possible = []
    for signs in product((True, False), repeat=len(uncertain)):
        scenario = RuleScenario(0, dict(zip(uncertain, signs, strict=True)))
        joint = scenario.joint(solver, starts, rules)
        if joint is not None and solver.witness(joint) is not None:
            possible.append(signs)
    chances = _distribution(possible, list(uncertain.values()))
    if chances is None:
        listed = ", ".join(map(str, lines))
        raise FloorcastError(f"lines {listed}: no set of cases can have all these probabilities")
    likely = {number: True for number, chance in uncertain.items() if chance > 0.5}
    found = [
        RuleScenario(chance, dict(zip(uncertain, signs, strict=True)))
        for chance, signs in sorted(zip(chances, possible, strict=True), reverse=True)
        if chance > 1e-9
    ]
    compliant = [scenario for scenario in found if likely.items() <= scenario.holds.items()]
    others = [scenario for scenario in found if scenario not in compliant]
    return [*compliant, RuleScenario(0, likely), *others, RuleScenario(0, {})]


def _distribution(possible: list[tuple[bool, ...]], wanted: list[float]) -> list[float] | None:
    """A probability for each scenario, such that each rule has its `wanted` probability.

    Many distributions fit. This one gives the most to the scenario that agrees best with the file.
    """
    from scipy.optimize import linprog

    holds, chances = np.array(possible, dtype=float).T, np.array(wanted)
    favourite = np.arange(len(possible)) == ((2 * chances - 1) @ holds).argmax()
    for slack in (0, ROUNDING):
        result = linprog(
            -favourite.astype(float),
            A_ub=np.vstack([holds, -holds]),
            b_ub=np.concatenate([chances + slack, slack - chances]),
            A_eq=np.ones((1, len(possible))),
            b_eq=[1],
        )
        if result.success:
            return list(map(float, result.x))
    return None
