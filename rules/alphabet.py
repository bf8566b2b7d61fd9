"""The steps that a route may take, with one for each kind that the rules can tell apart."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from floorcast.eventlog.messages.schema import Value
from floorcast.rules.conditions import ACTIVITY, RESOURCE, FieldComparison, representative_values
from floorcast.rules.monitor import AttributeValues
from floorcast.rules.rule import Rule

MAX_COMBINATIONS = 2000  # of resources and attribute values, for one activity

ResourcesByActivity = Mapping[str, Sequence[str | None]]
"""Each activity's possible resources, the likeliest first."""


class StepChoice(NamedTuple):
    """A step that a route may take, and the letter that each rule's automaton reads in it."""

    activity: str
    resource: str | None
    attributes: AttributeValues
    """Values that a rule asks of the step. Its case's own attributes hold as well."""
    letters: tuple[Hashable, ...]  # one for each rule


class Alphabet:
    """The numbered choices that stand for every possible step of a case.

    Steps of one activity that every rule reads alike share a choice, so searches stay small.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        resources_of: ResourcesByActivity,
        facts: AttributeValues = (),
        remembered: Sequence[Value] = (),
    ) -> None:
        """Lists the choices for a case whose own attributes are `facts`.

        `remembered` holds values of earlier steps, which a later one may have to match.
        """
        self._rules, self._facts, self._remembered = rules, dict(facts), remembered
        self._all_resources = list(
            dict.fromkeys(r for rs in resources_of.values() for r in rs if r)
        )
        self._shared = shared_resources(rules, resources_of)
        self.choices: list[StepChoice] = []
        self.variants: dict[str, list[int]] = {}
        """Each activity's choices, the likeliest first."""
        self._numbers: dict[tuple[str, tuple[Hashable, ...]], int] = {}
        for activity, resources in resources_of.items():
            self.variants[activity] = []
            for resource, attributes in self._candidates(activity, resources):
                letters = self._read(activity, resource, attributes)
                if (activity, letters) not in self._numbers:
                    self._numbers[activity, letters] = len(self.choices)
                    self.variants[activity].append(len(self.choices))
                    self.choices.append(StepChoice(activity, resource, attributes, letters))
        self.everything = (1 << len(self.choices)) - 1
        """The set of all choices, with a bit for each."""
        self.find = lru_cache(10_000)(self._find)

    def _find(
        self, activity: str, resource: str | None, attributes: AttributeValues = ()
    ) -> int | None:
        """The number of the choice that the rules cannot tell from this step, if there is one."""
        return self._numbers.get((activity, self._read(activity, resource, attributes)))

    def _read(
        self, activity: str, resource: str | None, attributes: AttributeValues
    ) -> tuple[Hashable, ...]:
        step = self._facts | dict(attributes) | {ACTIVITY: activity, RESOURCE: resource}
        return tuple(rule.automaton.read(step) for rule in self._rules)

    def _candidates(
        self, activity: str, resources: Sequence[str | None]
    ) -> Iterator[tuple[str | None, AttributeValues]]:
        """Resources and attribute values for the activity that the rules may tell apart."""
        rules = [rule for rule in self._rules if activity in rule.activities]
        comparisons = [comparison for rule in rules for comparison in rule.comparisons]
        fields = {field for rule in rules for field in rule.fields}
        places = resources[:1]
        if RESOURCE in fields:
            named = _named_resources(rules)
            held = [value for value in self._remembered if isinstance(value, str)]
            spare = [name for name in self._all_resources if name not in named][:2]
            shared = self._shared if any(map(_compares_resources, rules)) else []
            places = list(dict.fromkeys([*resources, *named, *shared, *held, *spare, None]))
        free = sorted(fields - {ACTIVITY, RESOURCE, *self._facts})
        reading = [comparison for rule in self._rules for comparison in rule.comparisons]
        known = [*self._remembered, *self._facts.values()]
        values = {name: [None, *representative_values(name, reading, known)] for name in free}
        if prod(map(len, values.values())) * len(places) <= MAX_COMBINATIONS:
            settings = [dict(zip(free, row, strict=True)) for row in product(*values.values())]
        else:  # There are too many to try, so each condition gets the values that best meet it.
            sides = [[c for c in r.comparisons if c.left.side == s] for r in rules for s in "AT"]
            settings = [_best_values(wanted, values) for wanted in [[], *sides, comparisons]]
        for setting, resource in product(settings, places):
            yield resource, tuple(pair for pair in setting.items() if pair[1] is not None)


def shared_resources(rules: Sequence[Rule], resources_of: ResourcesByActivity) -> list[str | None]:
    """The resources that any step may take if a rule compares two steps' resources."""
    activities = (name for rule in filter(_compares_resources, rules) for name in rule.activities)
    usual = [resource for name in activities for resource in resources_of[name]]
    return list(dict.fromkeys([*usual, *_named_resources(rules)])) if usual else []


def _named_resources(rules: Sequence[Rule]) -> list[str]:
    comparisons = (c for rule in rules for c in rule.comparisons if c.left.name == RESOURCE)
    return [name for comparison in comparisons for name in comparison.constants]


def _compares_resources(rule: Rule) -> bool:
    return RESOURCE in rule.fields and rule.compares_events


def _best_values(wanted: list[FieldComparison], values: dict[str, list[Value]]) -> dict[str, Value]:
    """For each field, the value that meets most of the wanted comparisons."""

    def met(name: str, value: Value) -> int:
        return sum(comparison.holds({name: value}, {name: value}) for comparison in wanted)

    return {name: max(row, key=lambda value: met(name, value)) for name, row in values.items()}
