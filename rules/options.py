"""Which next steps the rules leave open to a case, and how they rate each."""

from functools import cached_property

import numpy as np

from floorcast.eventlog.arrays import Floats
from floorcast.rules.lookahead import JointState, members, with_enablers
from floorcast.rules.repair import avoids_condition
from floorcast.rules.rule import AutomatonState
from floorcast.rules.rulebook import Rulebook
from floorcast.rules.solver import Solver


class RuleOptions:
    """The options of a case in one rule state.

    Arrays have an entry for each of the alphabet's choices, and a last one for ending here.
    """

    def __init__(
        self, rulebook: Rulebook, solver: Solver, states: tuple[AutomatonState, ...]
    ) -> None:
        self.solver, self.states = solver, states
        self._rulebook = rulebook
        self.broken = frozenset(n for n, state in enumerate(states) if state is None)
        self.nodes = {n: solver.node(n, s) for n, s in enumerate(states) if s is not None}
        """By the rule's number. Rules that differ only in their windows may share a node."""

    def breaches(self, route: tuple[int, ...]) -> frozenset[int]:
        """The rules, not broken yet, that would be if the case took this route and ended."""
        failing = {node for node in set(self.nodes.values()) if not node.accepts(route)}
        return frozenset(n for n, node in self.nodes.items() if node in failing)

    def states_after(self, choice: int) -> tuple[AutomatonState, ...]:
        following = {n: node.row[choice] for n, node in self.nodes.items()}
        nodes = map(following.get, range(len(self.states)))
        return tuple(node.state if node else None for node in nodes)

    @cached_property
    def _possible(self) -> list[tuple[float, JointState]]:
        """The scenarios that the case can still meet, each with its probability.

        If there is none, this is as many rules of the last scenario as can be met together.
        """
        solver, rules = self.solver, self._rulebook.rules
        joints = [
            (s.probability, s.joint(solver, self.states, rules)) for s in self._rulebook.scenarios
        ]
        possible = [(p, j) for p, j in joints if j is not None and solver.witness(j) is not None]
        return possible or [(1, solver.attainable(joints[-1][1] or ()))]

    @property
    def goal(self) -> JointState:
        """The joint state that the forecast route has to satisfy."""
        return self._possible[0][1]

    @cached_property
    def chances(self) -> Floats:
        """The chance that the rules can be met after each choice: 0 or 1 but for ProbDeclare."""
        weighted = [pair for pair in self._possible if pair[0]] or [(1, self.goal)]
        chances = np.zeros(len(self.solver.alphabet.choices) + 1)
        for probability, joint in weighted:
            chances[list(members(self.solver.viable(joint)))] += probability
            chances[-1] += probability * (not any(node.owed for node in joint))
        return chances / sum(probability for probability, _ in weighted)

    @cached_property
    def compliance_scores(self) -> Floats:
        """NeSy4PPM's compliance score after each choice, or zero where look-ahead sees no way."""
        rules = self._rulebook.rules
        certain = [node for n, node in self.nodes.items() if rules[n].probability == 1]
        scores = np.zeros_like(self.chances)
        for node in certain:
            for following, mask in node.edges:
                scores[list(members(mask))] += node.table.automaton.compliance_score(
                    following.state
                )
        scores[-1] = len(certain)
        # A rule that had to be given up scores nothing, and must not rule a choice out.
        scores = self.chances * scores.clip(0.1)
        # Scores are relative to the best step's. Else each step costs, and a shortcut always wins.
        relative: Floats = (scores / (scores[:-1].max() or 1)).clip(max=1)
        return relative

    @cached_property
    def substitutes(self) -> list[int]:
        """The choice that is likely to be taken in place of each, which mostly is itself.

        It is the same activity by a resource that the rules ask for, or a step that has to come
        first.
        """
        alphabet, viable = self.solver.alphabet, self.solver.viable(self.goal)
        substitutes, scores = list(range(len(self.chances))), self.compliance_scores.tolist()
        for variants in alphabet.variants.values():
            best = max(variants, key=scores.__getitem__)
            enablers = with_enablers(self.goal, sum(1 << choice for choice in variants)) & viable
            for choice in variants:
                if not scores[best]:
                    substitutes[choice] = next(members(enablers), choice)
                elif scores[choice] < scores[best] and not (
                    scores[choice] and avoids_condition(self.goal, choice, best)
                ):
                    substitutes[choice] = best
        if not self.chances[-1] and (witness := self.solver.witness(self.goal)):
            substitutes[-1] = witness[0]
        return substitutes
