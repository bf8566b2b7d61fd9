"""Answers, for one alphabet, what the rules still allow and how a route can be made to comply."""

from collections.abc import Hashable, Sequence
from functools import cache, lru_cache

from floorcast.rules.alphabet import Alphabet
from floorcast.rules.automata import Negation
from floorcast.rules.lookahead import (
    JointState,
    Node,
    TransitionTable,
    advance,
    alive,
    members,
    usable,
)
from floorcast.rules.monitor import cache_size
from floorcast.rules.repair import RepairedStep, RepairSearch, SurpriseFunction
from floorcast.rules.rule import Automaton, AutomatonState, Rule

# A repair tries these (greed, budget) pairs in turn. The first finds the smallest change.
# A budget is the number of joint states that a search may expand.
ATTEMPTS = ((0.4, 150), (6.0, 600))
WITNESS_GREED, WITNESS_BUDGET, BUDGET_PER_RULE = 6.0, 200, 10
PROOF_BUDGET = 5000


class Solver:
    """Searches the rules' automata over one alphabet.

    A witness is a continuation of a case, perhaps an empty one, that satisfies every rule.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        alphabet: Alphabet,
        surprise: SurpriseFunction = lambda _, __: 0,
    ) -> None:
        self.alphabet, self._surprise = alphabet, surprise
        self._rules = rules
        self._tables: dict[tuple[int, bool], TransitionTable] = {}
        by_form: dict[Hashable, TransitionTable] = {}
        for number, rule in enumerate(rules):
            if (form := rule.untimed_form or number) not in by_form:
                letters = [choice.letters[number] for choice in alphabet.choices]
                by_form[form] = TransitionTable(rule.automaton, letters, rule.compares_events)
            self._tables[number, True] = table = by_form[form]
            if rule.probability < 1:
                self._tables[number, False] = TransitionTable(
                    Negation(rule.automaton), table.letters, table.is_unbounded
                )
        self._distinct_tables = set(self._tables.values())
        self.witness = lru_cache(cache_size(rules))(self._witness)
        self.viable = lru_cache(cache_size(rules))(self._viable)
        self.timed_readers = cache(self._timed_readers)

    @property
    def size(self) -> int:
        """How many nodes have been made so far."""
        return sum(len(table.nodes) for table in self._distinct_tables)

    def node(self, rule: int, state: AutomatonState, holds: bool = True) -> Node:
        return self._tables[rule, holds].node(state if holds else (state,))

    def _timed_readers(self, choice: int) -> list[tuple[int, Automaton, Hashable]]:
        """The timed rules that do not ignore a choice: each one's number, automaton and letter."""
        pairs = enumerate(zip(self._rules, self.alphabet.choices[choice].letters, strict=True))
        return [
            (number, rule.automaton, letter)
            for number, (rule, letter) in pairs
            if rule.automaton.window and not rule.automaton.ignores(letter)
        ]

    def _witness(self, joint: JointState) -> tuple[int, ...] | None:
        """A witness, or None if none is found within a budget that grows with the rules."""
        if not any(node.owed for node in joint):
            return ()
        budget = WITNESS_BUDGET + BUDGET_PER_RULE * sum(1 + node.owed for node in joint)
        return self.quick_witness(joint, budget)

    def quick_witness(
        self, joint: JointState, budget: int = WITNESS_BUDGET
    ) -> tuple[int, ...] | None:
        """A witness, if a short search finds one. Use it to try many sets of rules."""
        repair = RepairSearch(self.alphabet, (), "", self._surprise)
        moves = repair.search(joint, WITNESS_GREED, budget)
        return None if moves is None else tuple(move.choice for move in moves)

    def _viable(self, joint: JointState) -> int:
        """The choices after which the case can still comply."""
        if (witness := self.witness(joint)) is None:
            return 0
        viable, spoils_witness = alive(joint, usable(joint, self.alphabet.everything) or 0), 0
        for node in joint:
            spoils_witness |= sum(mask for to, mask in node.edges if not to.accepts(witness))
        for choice in members(viable & spoils_witness):
            following = advance(joint, choice) or ()
            rest = list(witness)
            if choice in rest:
                rest.remove(choice)
            if all(node.accepts(rest) for node in following):
                continue
            if self.quick_witness(following, WITNESS_BUDGET + 2 * len(witness)) is None:
                viable ^= 1 << choice
        return viable

    def is_impossible(self, joint: JointState) -> bool:
        """Whether it is proven that no continuation complies."""
        repair = RepairSearch(self.alphabet, (), "", self._surprise)
        return repair.search(joint, WITNESS_GREED, PROOF_BUDGET) is None and not repair.gave_up

    def attainable(self, joint: JointState) -> JointState:
        """As many of the rules as can be met together. Those that are met already come first."""
        if self.witness(joint) is not None:
            return joint
        kept: JointState = ()
        witness: tuple[int, ...] = ()
        for node in sorted(joint, key=lambda node: node.owed > 0):
            found = witness if node.accepts(witness) else self.quick_witness((*kept, node))
            if found is not None:
                kept, witness = (*kept, node), found
        return kept

    def repair(
        self, joint: JointState, route: tuple[int, ...], last: str
    ) -> tuple[RepairedStep, ...]:
        """The route, changed until it complies. Empty only if no step can follow `last`."""
        if route and all(node.accepts(route) for node in joint):
            return tuple(map(RepairedStep, route, range(len(route))))
        repair = RepairSearch(self.alphabet, route, last, self._surprise)
        for greed, budget in ATTEMPTS:
            if moves := repair.search(joint, greed, budget):
                return moves
        return self._follow(joint, route, last)

    def _follow(
        self, joint: JointState, route: tuple[int, ...], last: str
    ) -> tuple[RepairedStep, ...]:
        """Keeps the steps that leave a way to comply, and then takes that way."""
        moves = []
        for place, choice in enumerate(route):
            following = advance(joint, choice)
            if following is not None and self.quick_witness(following) is not None:
                joint = following
                moves.append(RepairedStep(choice, place))
        ending = self.witness(joint) or ()
        if not moves and not ending and (viable := self.viable(joint)):
            choices = self.alphabet.choices
            first = min(members(viable), key=lambda c: self._surprise(last, choices[c].activity))
            ending = (first, *(self.witness(advance(joint, first) or ()) or ()))
        return (*moves, *(RepairedStep(choice, None) for choice in ending))
