"""Checks the attribute values that a user asks about, and adds those that follow from them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import permutations
from math import isfinite

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.messages.schema import Attributes, Value
from floorcast.eventlog.vocabulary import Vocabulary, as_category
from floorcast.models.explanations.case_variants import case_attributes
from floorcast.models.explanations.past_cases import training_cases
from floorcast.models.model import Model

MAX_NAMED = 20
# One value implies another if so large a share of at least so many past orders had both.
IMPLIED_SHARE, MIN_ORDERS = 0.9, 5


def checked_values(model: Model, given: Mapping[str, Value]) -> tuple[Attributes, list[str]]:
    """The values as the model reads them, and notes on those that it has not learned."""
    values: Attributes = {}
    vocabulary, notes = model.card.vocabulary, []
    for name, value in given.items():
        check_attribute(vocabulary, name)
        if value is None:
            values[name] = None
        elif name in vocabulary.numbers:
            values[name] = number = _number(name, value)
            notes += _check_range(name, number, numbers_seen(model, name))
        else:
            values[name] = text = as_category(value)
            if text not in (known := vocabulary.categories[name]):
                notes.append(
                    f"The model has not learned the {name} {text!r}, so it counts as unknown. "
                    f"It knows {listed(known)}."
                )
    return values, notes


def with_implied(model: Model, given: Attributes) -> Attributes:
    """Adds what goes without saying, such as a part's family, on which its route may depend."""
    implications, implied = _implications(model), Attributes()
    for name, value in given.items():
        if value is not None:
            implied = implications.get((name, as_category(value)), {}) | implied
    return implied | given


@lru_cache(1)
def _implications(model: Model) -> dict[tuple[str, str], Attributes]:
    orders, pairs = Counter[tuple[str, str]](), Counter[tuple[tuple[str, str], ...]]()
    for trace in model.cases():
        attributes, names = case_attributes(model, trace), model.card.vocabulary.categories
        values = [(name, as_category(value)) for name, value in attributes.items() if name in names]
        orders.update(values)
        pairs.update(permutations(values, 2))
    found = defaultdict[tuple[str, str], Attributes](dict)
    for (known, (name, value)), count in pairs.items():
        if orders[known] >= MIN_ORDERS and count >= IMPLIED_SHARE * orders[known]:
            found[known][name] = value
    return dict(found)


def numbers_seen(model: Model, name: str) -> list[float]:
    values = (event.attributes.get(name) for trace in training_cases(model) for event in trace)
    return [value for value in values if isinstance(value, int | float)]


def check_attribute(vocabulary: Vocabulary, name: str) -> None:
    if name not in vocabulary.attributes:
        raise FloorcastError(
            f"the model has no attribute {name!r}; it has {listed(vocabulary.attributes)}"
        )


def listed(names: list[str]) -> str:
    """Names for an error message: the first few, and how many more there are."""
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return ", ".join(map(repr, names[:MAX_NAMED])) + more or "none"


def _number(name: str, value: Value) -> float:
    try:
        if isfinite(number := float(str(value))):
            return number
    except ValueError:
        pass
    raise FloorcastError(f"{name} takes a number such as 12.5, not {value!r}")


def _check_range(name: str, number: float, seen: list[float]) -> list[str]:
    """Refuses a negative number where the log has none, and notes any other beyond its range."""
    low, high = min(seen, default=number), max(seen, default=number)
    if number < 0 <= low:
        raise FloorcastError(
            f"{name} cannot be {number:,g}; in past orders it ran from {low:,g} to {high:,g}"
        )
    if low <= number <= high:
        return []
    return [
        f"The {name} of past orders ran from {low:,g} to {high:,g}; "
        "beyond that, the model only guesses."
    ]
