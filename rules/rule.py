"""The one form that every kind of rule compiles to: a deterministic automaton over steps."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from floorcast.eventlog.messages.schema import Value
from floorcast.rules.conditions import FieldComparison, StepFields

SECOND = 1_000_000  # in microseconds

Microseconds = int | None
"""A time since the epoch. Searches pass None, to ask what holds if times are chosen well."""
AutomatonState = Any  # hashable, and None once the rule is broken for good
RuleStatus = Literal["satisfied", "possibly satisfied", "possibly violated", "violated"]

# These are NeSy4PPM's scores.
_COMPLIANCE_SCORES = {
    "satisfied": 1,
    "possibly satisfied": 0.66,
    "possibly violated": 0.33,
    "violated": 0,
}


@dataclass(frozen=True)
class TimeWindow:
    """The least and the most time between two events, in microseconds."""

    least: int
    most: int


class Automaton(ABC):
    """Reads a case's steps, and tells from its state whether a rule holds."""

    start: AutomatonState
    window: TimeWindow | None = None
    urgent = False
    """Whether the steps that it waits for answer an earlier step, and so should come soon."""

    @abstractmethod
    def read(self, step: StepFields) -> Hashable:
        """The step's letter, which holds all that this automaton can tell of the step."""

    @abstractmethod
    def after(
        self, state: AutomatonState, letter: Any, time: Microseconds = None
    ) -> AutomatonState:
        """The state after a step with this letter, or None if the step breaks the rule."""

    @abstractmethod
    def owed(self, state: AutomatonState) -> int:
        """About how many steps the rule still waits for. At zero the case may end."""

    def is_settled(self, state: AutomatonState) -> bool:
        """Whether no continuation can break it."""
        return False

    def ignores(self, letter: Any) -> bool:
        """Whether such a step leaves every state as it is, unless its deadline has passed."""
        return False

    def roles(self, letter: Any) -> tuple[bool, ...]:
        """Which of the rule's conditions a step meets."""
        return ()

    def remembered(self, state: AutomatonState) -> Iterable[Value]:
        """The values that a later step may be compared with."""
        return ()

    def window_starts(self, state: AutomatonState) -> Iterable[int]:
        """The times from which a time window runs."""
        return ()

    def deadline(self, state: AutomatonState) -> float:
        """The time after which it is broken, unless a step comes first."""
        return inf

    def untimed(self, state: AutomatonState, now: int) -> AutomatonState:
        """The state without its times. It allows whatever some choice of times would."""
        return state

    def status(self, state: AutomatonState) -> RuleStatus:
        if state is None:
            return "violated"
        if self.owed(state):
            return "possibly violated"
        return "satisfied" if self.is_settled(state) else "possibly satisfied"

    def compliance_score(self, state: AutomatonState) -> float:
        """NeSy4PPM's score for a route that has reached this state."""
        return _COMPLIANCE_SCORES[self.status(state)]


@dataclass(frozen=True)
class Rule:
    """A compiled rule, with its name and its wording for a planner."""

    name: str
    """As the file spells it, and unique there."""
    sentence: str
    line: int
    automaton: Automaton
    activities: tuple[str, ...]
    comparisons: tuple[FieldComparison, ...] = ()
    probability: float = 1
    """The share of cases that keep it. Only ProbDeclare gives less than 1."""
    untimed_form: tuple[object, ...] | None = None
    """Timed rules that differ only in their windows share it, and are one rule to a search."""

    @property
    def compares_events(self) -> bool:
        """Whether a condition compares two fields, and not a field with constants."""
        return not all(comparison.constants for comparison in self.comparisons)

    @property
    def fields(self) -> set[str]:
        return {field.name for comparison in self.comparisons for field in comparison.fields}
