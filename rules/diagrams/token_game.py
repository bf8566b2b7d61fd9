"""BPMN's token game, played on the few kinds of node that every element is compiled to.

Tasks and caught events wait. All else happens at once, so a marking has tokens only at what
waits, and at joins that lack some.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from math import inf
from typing import Literal, NamedTuple

from floorcast.rules.nets import MAX_MARKINGS, Net, TooManyMarkings, explore, reached

MAX_COUNTED = 2
"""Where tokens can pile up without end, any more than these count as many."""
MAX_PASSING_MARKINGS = 10 * MAX_MARKINGS


@dataclass
class FlowNode:
    """A place where a token can be. Nodes refer to each other by their numbers."""

    kind: Literal["pass", "wait", "scope", "inlet", "parallel join", "inclusive join"] = "pass"
    ways: list[tuple[int, ...]] = field(default_factory=lambda: [()])
    """A token that leaves takes one of these, and so puts a token on each of its nodes."""
    activity: str | None = None
    """The step that ends a wait. An event has none."""
    throws: list[int] = field(default_factory=list)
    """A token that passes sets off one of these handlers."""
    start: int = 0
    """Where a scope's first token goes."""
    handlers: list[int] = field(default_factory=list)
    """A scope's boundary events, event subprocesses and termination."""
    inlets: set[int] = field(default_factory=set)
    """Where tokens wait for a join: one node for each flow into it."""

    def following(self) -> set[int]:
        """The nodes that its flows lead to."""
        return {to for way in self.ways for to in way}

    def onward(self, handlers: "dict[int, EventHandler]") -> set[int]:
        """Those, and its boundary events."""
        return self.following() | {n for n in self.handlers if not handlers[n].inside}


@dataclass
class EventHandler:
    """When and how a running scope puts a token on a node, apart from its flow."""

    inside: bool
    """Whether the node lies in the scope, and not beside it as a boundary event does."""
    interrupts: bool = True
    repeats: bool = True
    is_thrown: bool = False
    """Whether a node sets it off. Any other may go off at any time."""


class Token(NamedTuple):
    """A token at a node. At a scope it is one run of that scope."""

    node: int
    inside: "Tokens" = ()
    spent: tuple[int, ...] = ()
    """The handlers that can no longer go off in this run."""


Tokens = tuple[tuple[Token, float], ...]
"""Sorted tokens, each with its count. Infinity stands for many."""


class TokenMove(NamedTuple):
    activity: str | None
    tokens: Tokens
    thrown: int | None = None
    """A handler that is set off, and belongs to a scope further out."""


class TokenGame:
    """The markings that a compiled process can reach."""

    def __init__(self, nodes: Sequence[FlowNode], handlers: dict[int, EventHandler]) -> None:
        self._nodes, self._handlers = nodes, handlers
        self._unbounded = reached(self._onward, self._token_sources())
        self._passed = 0
        self._moves_of = cache(self._token_moves)
        self._rests = cache(self._come_to_rest)
        self._awaited = cache(self._is_awaited)

    def automaton(self, process: int) -> Net | None:
        """The automaton of a scope's runs, or None if none comes to an end."""
        initial = self._put((), [process])

        def moves(marking: Tokens) -> Iterator[tuple[str | None, Tokens]]:
            is_initial = marking == initial
            for move in [TokenMove(None, initial)] if is_initial else self._moves(marking, False):
                yield from ((move.activity, rest) for rest in self._rests(move.tokens))

        return explore(initial, moves, lambda marking: not marking)

    def _onward(self, number: int) -> set[int]:
        return self._nodes[number].onward(self._handlers)

    def _token_sources(self) -> Iterator[int]:
        """The nodes that can add tokens again and again: side paths, and splits on a loop."""
        yield from (node for node, handler in self._handlers.items() if not handler.interrupts)
        for number, node in enumerate(self._nodes):
            splits = any(len(way) > 1 for way in node.ways)
            if splits and number in reached(self._onward, self._onward(number)):
                yield number

    def _come_to_rest(self, marking: Tokens) -> list[Tokens]:
        """The markings that are left once all that happens at once has happened."""
        markings, seen, resting = [marking], {marking}, []
        for current in markings:
            following = [move.tokens for move in self._moves(current, True)]
            if not following:
                resting.append(current)
            markings += [tokens for tokens in dict.fromkeys(following) if tokens not in seen]
            seen.update(following)
            self._passed += len(following)
            if self._passed > MAX_PASSING_MARKINGS:
                raise TooManyMarkings
        return resting

    def _moves(self, tokens: Tokens, at_once: bool) -> Iterator[TokenMove]:
        """The moves in one scope: of all tokens that wait, or of the first that does not."""
        for token, _ in tokens:
            if moves := self._moves_of(token, at_once):
                for (activity, added, thrown), rest in product(moves, _without(tokens, [token])):
                    yield TokenMove(activity, self._add(rest, added), thrown)
                if at_once:
                    return
        if at_once:
            yield from self._join(tokens)

    def _token_moves(self, token: Token, at_once: bool) -> list[TokenMove]:
        """A token's moves, each with the tokens that take its place."""
        node = self._nodes[token.node]
        if node.kind == "scope":
            return list(self._scope_moves(token, at_once))
        if node.kind != ("pass" if at_once else "wait"):
            return []
        thrown: Sequence[int | None] = node.throws or [None]
        return [TokenMove(node.activity, self._put((), w), t) for w in node.ways for t in thrown]

    def _scope_moves(self, run: Token, at_once: bool) -> Iterator[TokenMove]:
        scope = self._nodes[run.node]
        for activity, inside, thrown in self._moves(run.inside, at_once):
            moved = Token(run.node, inside, run.spent)
            if thrown is not None and thrown in scope.handlers:
                yield TokenMove(activity, self._set_off(thrown, moved))
            else:
                yield TokenMove(activity, ((moved, 1),), thrown)
        is_done = not run.inside
        if is_done:
            yield from (TokenMove(None, self._put((), way)) for way in scope.ways)
        for number in scope.handlers:
            handler = self._handlers[number]
            # A step that fails is often booked all the same, so even the last can be interrupted.
            can_go_off = handler.interrupts if is_done else not at_once
            if can_go_off and not handler.is_thrown and number not in run.spent:
                yield TokenMove(None, self._set_off(number, run))

    def _set_off(self, number: int, run: Token) -> Tokens:
        """What takes the place of a scope's run when one of its handlers goes off."""
        handler = self._handlers[number]
        if handler.interrupts:
            if not handler.inside:
                return self._put((), [number])
            run = Token(run.node, (), tuple(self._nodes[run.node].handlers))
        elif not handler.repeats:
            run = run._replace(spent=tuple(sorted([*run.spent, number])))
        if handler.inside:
            return ((run._replace(inside=self._put(run.inside, [number])), 1),)
        return self._put(((run, 1),), [number])

    def _join(self, tokens: Tokens) -> Iterator[TokenMove]:
        """The moves of the first join that has what it waits for."""
        held = {token.node for token, _ in tokens}
        inlets = (self._nodes[number] for number in held if self._nodes[number].kind == "inlet")
        joins = {join for inlet in inlets for join in inlet.following()}
        for join in sorted(joins):
            if self._is_ready(join, held):
                arrived = map(Token, self._nodes[join].inlets & held)
                for rest, way in product(_without(tokens, arrived), self._nodes[join].ways):
                    yield TokenMove(None, self._put(rest, way))
                return

    def _is_ready(self, join: int, held: set[int]) -> bool:
        inlets = self._nodes[join].inlets
        if self._nodes[join].kind == "parallel join":
            return inlets <= held
        full = frozenset(inlets & held)
        return not any(self._awaited(number, join, full) for number in held)

    def _is_awaited(self, number: int, join: int, full: frozenset[int]) -> bool:
        """An inclusive join waits for a token that can reach an empty inlet and no full one.

        Only flows count as a way to a full one, so that a side path waits for its own task.
        """
        empty = self._nodes[join].inlets - full
        by_flows = reached(lambda at: self._nodes[at].following() - {join}, [number])
        by_any_way = reached(lambda at: self._onward(at) - {join}, [number])
        return bool(by_any_way & empty) and not by_flows & full

    def _put(self, tokens: Tokens, nodes: Iterable[int]) -> Tokens:
        return self._add(tokens, [(self._new_token(node), 1) for node in nodes])

    def _new_token(self, number: int) -> Token:
        node = self._nodes[number]
        return Token(number, self._put((), [node.start]) if node.kind == "scope" else ())

    def _add(self, tokens: Tokens, added: Iterable[tuple[Token, float]]) -> Tokens:
        counts = dict(tokens)
        for token, count in added:
            count += counts.get(token, 0)
            counts[token] = inf if count > MAX_COUNTED and token.node in self._unbounded else count
        return tuple(sorted(counts.items()))


def _without(tokens: Tokens, taken: Iterable[Token]) -> Iterator[Tokens]:
    """What may be left with one less of each token taken. One less than many may be many."""
    counts = dict(tokens)
    lessened = {t: (inf, MAX_COUNTED) if counts[t] == inf else (counts[t] - 1,) for t in taken}
    for left in product(*lessened.values()):
        counts.update(zip(lessened, left, strict=True))
        yield tuple([pair for pair in counts.items() if pair[1]])
