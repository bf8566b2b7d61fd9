"""The automata behind Declare's templates."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from floorcast.eventlog.messages.schema import Value
from floorcast.rules.conditions import ACTIVITY, Condition, Junction, StepFields
from floorcast.rules.rule import Automaton, AutomatonState, Microseconds, TimeWindow

ComparedValues = tuple[Value, ...]
PastEvent = tuple[ComparedValues, Microseconds]
"""What a later event is compared with: an earlier one's values and its time."""
NO_EVENTS: frozenset[PastEvent] = frozenset()


@dataclass(frozen=True)
class EventFilter:
    """Picks the events that play one part in a rule, such as its activation."""

    activity: str
    condition: Condition
    compared: tuple[str, ...] = ()

    def read(self, step: StepFields) -> ComparedValues | None:
        """The step's `compared` values, or None if it does not play this part."""
        if step[ACTIVITY] == self.activity and self.condition.holds(step, step):
            return tuple(step.get(name) for name in self.compared)
        return None


class Occurrences(Automaton):
    """From `least` to `most` events pass one filter, or so many of two filters have an event.

    A state is each filter's count, then the time of the case's start, from which a window runs.
    """

    def __init__(
        self, sides: list[EventFilter], least: int, most: float, window: TimeWindow | None
    ) -> None:
        self._sides, self._least, self._most, self.window = sides, least, most, window
        self._cap = 1 if len(sides) > 1 else least if most == inf else most + 1
        self.start = ((0,) * len(sides), None)

    def read(self, step: StepFields) -> Hashable:
        return tuple(side.read(step) is not None for side in self._sides)

    def after(
        self, state: AutomatonState, letter: Any, time: Microseconds = None
    ) -> AutomatonState:
        counts, began = state
        cap = self._cap
        if self.window and time is None:
            cap = min(cap, self._least) if sum(counts) < self._least else 0
        elif self.window and time is not None:
            if time > self.deadline(state):
                return None
            began = time if began is None else began
            cap = cap if self.window.least <= time - began <= self.window.most else 0
        counts = tuple(n + (hit and n < cap) for n, hit in zip(counts, letter, strict=True))
        return (counts, began) if sum(counts) <= self._most else None

    def owed(self, state: AutomatonState) -> int:
        return int(max(0, self._least - sum(state[0])))

    def is_settled(self, state: AutomatonState) -> bool:
        return self._most == inf and not self.owed(state)

    def roles(self, letter: Any) -> tuple[bool, ...]:
        return tuple(letter)

    def window_starts(self, state: AutomatonState) -> Iterable[int]:
        return () if state[1] is None else state[1:]

    def deadline(self, state: AutomatonState) -> float:
        if self.window and state[1] is not None and self.owed(state):
            return float(state[1] + self.window.most)
        return inf

    def untimed(self, state: AutomatonState, now: int) -> AutomatonState:
        return state[0], None


class FirstOrLast(Automaton):
    """The first or the last event passes a filter. A state says whether that holds so far."""

    start = False

    def __init__(self, side: EventFilter, first: bool) -> None:
        self._side, self._first = side, first

    def read(self, step: StepFields) -> Hashable:
        return self._side.read(step) is not None

    def after(
        self, state: AutomatonState, letter: Any, time: Microseconds = None
    ) -> AutomatonState:
        return (state or letter or None) if self._first else letter

    def owed(self, state: AutomatonState) -> int:
        return int(not state)

    def is_settled(self, state: AutomatonState) -> bool:
        return self._first and bool(state)

    def roles(self, letter: Any) -> tuple[bool, ...]:
        return (letter,)


@dataclass(kw_only=True)
class Relation(Automaton):
    """Each activation has a matching target, or if `negative`, none has.

    A state is the activations that wait for a target, and the targets that may serve a later
    activation.
    """

    activation: EventFilter
    target: EventFilter
    correlation: Junction
    """The conditions that compare the two events, joined by `and`. Mostly there are none."""
    window: TimeWindow | None
    looks: Literal["ahead", "back", "around"]
    reach: Literal["any", "alternate", "chain"]
    negative: bool
    swapped: bool
    """Whether the correlation calls the activation T, and the target A."""

    start = (NO_EVENTS, NO_EVENTS)
    urgent = True

    def read(self, step: StepFields) -> Hashable:
        return self.activation.read(step), self.target.read(step)

    def after(
        self, state: AutomatonState, letter: Any, time: Microseconds = None
    ) -> AutomatonState:
        waiting, seen = state
        activation, target = letter
        if not self.window:
            time = None
        elif time is None:
            if self.negative:
                return state
        elif time > self.deadline(state):
            return None
        elif letter == (None, None) and self.reach != "chain":
            return state
        else:
            waiting, seen = self._recent(waiting, time), self._recent(seen, time)

        if target is not None and waiting:
            met = {event for event in waiting if self._matches(event, (target, time))}
            if met and self.negative:
                return None
            waiting -= met
        is_met = False
        if activation is not None:
            for earlier in seen:
                if is_met := self._matches((activation, time), earlier):
                    break
        if self.reach == "chain" or (self.reach == "alternate" and activation is not None):
            if waiting and not self.negative:
                return None
            waiting = seen = NO_EVENTS
        if is_met and self.negative:
            return None
        if activation is not None and not is_met:
            if self.looks != "back":
                waiting |= {(activation, time)}
            elif not self.negative:
                return None
        if target is not None and self.looks != "ahead":
            seen |= {(target, time)}
        return waiting, seen

    def _matches(self, activation: PastEvent, target: PastEvent) -> bool:
        (values, time), (target_values, target_time) = activation, target
        gap = None if time is None or target_time is None else abs(time - target_time)
        if self.window and gap is not None and not self.window.least <= gap <= self.window.most:
            return False
        if not self.correlation.parts:
            return True
        one = dict(zip(self.activation.compared, values, strict=True))
        other = dict(zip(self.target.compared, target_values, strict=True))
        return self.correlation.holds(*((other, one) if self.swapped else (one, other)))

    def _recent(self, events: frozenset[PastEvent], now: int) -> frozenset[PastEvent]:
        """Leaves out the events whose time window has closed by `now`."""
        if not events or not self.window:
            return events
        since = now - self.window.most
        for _, time in events:  # Mostly none has closed, and then no new set is made.
            if time is not None and time < since:
                return frozenset([each for each in events if each[1] is None or each[1] >= since])
        return events

    def owed(self, state: AutomatonState) -> int:
        return 0 if self.negative else len(state[0])

    def is_settled(self, state: AutomatonState) -> bool:
        conditional = self.negative or self.window or self.target.compared
        return bool(state[1]) and not state[0] and self.reach == "any" and not conditional

    def ignores(self, letter: Any) -> bool:
        return letter == (None, None) and self.reach != "chain"

    def roles(self, letter: Any) -> tuple[bool, ...]:
        return letter[0] is not None, letter[1] is not None

    def remembered(self, state: AutomatonState) -> Iterable[Value]:
        return (value for events in state for values, _ in events for value in values)

    def window_starts(self, state: AutomatonState) -> Iterable[int]:
        return (time for events in state for _, time in events if time is not None)

    def deadline(self, state: AutomatonState) -> float:
        if not state[0] or not self.window or self.negative:
            return inf
        first = inf
        for _, time in state[0]:  # There is mostly one, and `min` is four times slower.
            if time is not None and time < first:
                first = time
        return first + self.window.most

    def untimed(self, state: AutomatonState, now: int) -> AutomatonState:
        if self.negative:
            return self.start
        waiting, seen = state
        return waiting and self._timeless(waiting, now), seen and self._timeless(seen, now)

    def _timeless(self, events: frozenset[PastEvent], now: int) -> frozenset[PastEvent]:
        return frozenset([(values, None) for values, _ in self._recent(events, now)])


class Both(Automaton):
    """Two automata that must both hold, as in Succession. A state is the pair of their states."""

    urgent = True

    def __init__(self, one: Automaton, other: Automaton) -> None:
        self._one, self._other = one, other
        self.start, self.window = (one.start, other.start), one.window

    def read(self, step: StepFields) -> Hashable:
        return self._one.read(step), self._other.read(step)

    def after(
        self, state: AutomatonState, letter: Any, time: Microseconds = None
    ) -> AutomatonState:
        one = self._one.after(state[0], letter[0], time)
        other = self._other.after(state[1], letter[1], time)
        return None if one is None or other is None else (one, other)

    def owed(self, state: AutomatonState) -> int:
        return self._one.owed(state[0]) + self._other.owed(state[1])

    def is_settled(self, state: AutomatonState) -> bool:
        return self._one.is_settled(state[0]) and self._other.is_settled(state[1])

    def ignores(self, letter: Any) -> bool:
        return self._one.ignores(letter[0]) and self._other.ignores(letter[1])

    def roles(self, letter: Any) -> tuple[bool, ...]:
        return self._one.roles(letter[0])

    def remembered(self, state: AutomatonState) -> Iterable[Value]:
        return [*self._one.remembered(state[0]), *self._other.remembered(state[1])]

    def window_starts(self, state: AutomatonState) -> Iterable[int]:
        return [*self._one.window_starts(state[0]), *self._other.window_starts(state[1])]

    def deadline(self, state: AutomatonState) -> float:
        return min(self._one.deadline(state[0]), self._other.deadline(state[1]))

    def untimed(self, state: AutomatonState, now: int) -> AutomatonState:
        return self._one.untimed(state[0], now), self._other.untimed(state[1], now)


class Negation(Automaton):
    """Holds where another does not, for ProbDeclare's scenarios. Its state wraps the other's."""

    def __init__(self, negated: Automaton) -> None:
        self._negated = negated
        self.start = (negated.start,)

    def read(self, step: StepFields) -> Hashable:
        return self._negated.read(step)

    def after(
        self, state: AutomatonState, letter: Any, time: Microseconds = None
    ) -> AutomatonState:
        return state if state[0] is None else (self._negated.after(state[0], letter),)

    def owed(self, state: AutomatonState) -> int:
        return int(state[0] is not None and not self._negated.owed(state[0]))

    def is_settled(self, state: AutomatonState) -> bool:
        return state[0] is None
