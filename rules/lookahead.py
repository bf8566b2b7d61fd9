"""Each rule's automaton over one alphabet, built only as far as cases and searches reach.

A set of choices is an int with a bit for each. The rules never form one product automaton: a
joint state is a tuple with a node for each rule that still matters.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from floorcast.rules.rule import Automaton, AutomatonState

MAX_EXPLORED = 200  # states of one rule; past that, every choice counts as usable


class TransitionTable:
    """One rule's automaton over an alphabet. Its nodes are made as they are reached."""

    def __init__(
        self, automaton: Automaton, letters: Sequence[Hashable], is_unbounded: bool
    ) -> None:
        """`letters` holds what the automaton reads in each of the alphabet's choices."""
        self.is_unbounded = is_unbounded
        """Whether it remembers values, and so has too many states to explore."""
        self.automaton, self.letters = automaton, letters
        self.masks: dict[Hashable, int] = {}
        for choice, letter in enumerate(letters):
            self.masks[letter] = self.masks.get(letter, 0) | 1 << choice
        self.nodes: dict[AutomatonState, Node] = {}

    def node(self, state: AutomatonState) -> "Node":
        return self.nodes.get(state) or self.nodes.setdefault(state, Node(self, state))


class Node:
    """One state of one rule's automaton, with its transitions."""

    def __init__(self, table: TransitionTable, state: AutomatonState) -> None:
        self.table, self.state = table, state
        self.owed = table.automaton.owed(state)
        self._usable: dict[int, int | None] = {}

    @cached_property
    def row(self) -> list["Node | None"]:
        """Where each choice leads, or None if it breaks the rule."""
        table = self.table
        states = {letter: table.automaton.after(self.state, letter) for letter in table.masks}
        nodes = {letter: table.node(s) for letter, s in states.items() if s is not None}
        return list(map(nodes.get, table.letters))

    @cached_property
    def edges(self) -> list[tuple["Node", int]]:
        """The same, as each next node with the choices that lead to it."""
        edges: dict[Node, int] = {}
        for mask in self.table.masks.values():
            if following := self.row[mask.bit_length() - 1]:
                edges[following] = edges.get(following, 0) | mask
        return list(edges.items())

    @cached_property
    def alive(self) -> int:
        """The choices that do not break the rule."""
        return sum(mask for _, mask in self.edges)

    @cached_property
    def moving(self) -> int:
        """The choices that lead to another state without breaking the rule."""
        return sum(mask for following, mask in self.edges if following is not self)

    def accepts(self, choices: Iterable[int]) -> bool:
        """Whether the rule holds if the case takes these steps and then ends."""
        node = self
        for choice in choices:
            if not (following := node.row[choice]):
                return False
            node = following
        return not node.owed

    def usable(self, allowed: int) -> int | None:
        """The `allowed` choices that lie on a way to satisfy the rule. None if there is none."""
        if self.table.is_unbounded:
            return allowed if not self.owed or allowed & self.moving else None
        if allowed not in self._usable:
            if len(self._usable) > MAX_EXPLORED:
                self._usable.clear()
            self._usable[allowed] = self._explore(allowed)
        return self._usable[allowed]

    def _explore(self, allowed: int) -> int | None:
        """Searches forward from here, then back from the states in which the case may end."""
        nodes: list[Node] = [self]
        entries: dict[Node, list[tuple[Node, int]]] = {self: []}
        for node in nodes:
            for following, mask in node.edges:
                if mask & allowed:
                    if following not in entries:
                        nodes.append(following)
                    entries.setdefault(following, []).append((node, mask))
            if len(nodes) > MAX_EXPLORED:
                return allowed
        good, usable = [node for node in nodes if not node.owed], 0
        for node in good:
            for earlier, mask in entries.pop(node, ()):
                usable |= mask
                good.append(earlier)
        return usable & allowed if good else None


JointState = tuple[Node, ...]
"""A node for each rule that still matters."""


def advance(joint: JointState, choice: int) -> JointState | None:
    """The joint state after a choice, or None if the choice breaks a rule."""
    following = [node.row[choice] for node in joint]
    return tuple(following) if all(following) else None  # type: ignore[arg-type]


def usable(joint: JointState, allowed: int) -> int | None:
    """The `allowed` choices that every rule can still use.

    Striking out a choice for one rule may leave another rule fewer ways, so this repeats until
    nothing changes. None proves that no continuation complies; to prove that one does takes a
    search.
    """
    while True:
        before = allowed
        for node in joint:
            if (mask := node.usable(before)) is None:
                return None
            allowed &= mask
        if allowed == before:
            return allowed


def alive(joint: JointState, allowed: int) -> int:
    """The `allowed` choices that break no rule at once."""
    for node in joint:
        allowed &= node.alive
    return allowed


def with_enablers(joint: JointState, wanted: int) -> int:
    """These choices, and whatever has to come first for the blocked ones among them."""
    new = wanted
    while new:
        enablers = 0
        for node in joint:
            if blocked := new & ~node.alive:
                enablers |= sum(mask for to, mask in node.edges if to.alive & blocked)
        new = enablers & ~wanted
        wanted |= new
    return wanted


def members(mask: int) -> Iterator[int]:
    """The numbers of the choices in a set."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
