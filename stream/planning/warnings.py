"""Warns of what a scenario asks that the log has not shown, or that looks mistyped."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from floorcast.eventlog import Availability, Order, PlannedStep
from floorcast.models import Model
from floorcast.models.explanations.given_values import checked_values, listed
from floorcast.stream.planning.messages import ScenarioMessage


def warnings_about(messages: Sequence[ScenarioMessage], model: Model, now: datetime) -> list[str]:
    orders = [each for each in messages if isinstance(each, Order)]
    return [*_of_values(orders, model), *_of_steps(orders, model), *_of_dates(messages, now)]


def _of_values(orders: list[Order], model: Model) -> Iterator[str]:
    """One warning at most for each attribute, however many orders there are."""
    vocabulary = model.card.vocabulary
    for name in vocabulary.attributes:
        values = [each.attributes[name] for each in orders if name in each.attributes]
        if name in vocabulary.numbers:
            numbers = [each for each in values if isinstance(each, int | float)]
            values = [min(numbers), max(numbers)] if numbers else []
        for value in dict.fromkeys(values):
            if notes := checked_values(model, {name: value})[1]:
                yield from notes
                break
    given = dict.fromkeys(name for each in orders for name in each.attributes)
    if unread := [name for name in given if name not in vocabulary.attributes]:
        yield f"The model does not read {listed(unread)}; it reads {listed(vocabulary.attributes)}."


def _of_steps(orders: list[Order], model: Model) -> Iterator[str]:
    given = dict.fromkeys(name for each in orders for name in each.activities())
    if unknown := [name for name in given if name not in model.card.vocabulary.activities]:
        yield f"The log has no step {listed(unknown)}, so its time is only a guess."
    steps = (step for each in orders for step in each.route or ())
    named = {step.resource for step in steps if isinstance(step, PlannedStep) and step.resource}
    if unknown := sorted(named - {*model.card.vocabulary.resources}):
        yield f"The log has no machine {listed(unknown)}, so its queue is not known."


def _of_dates(messages: Sequence[ScenarioMessage], now: datetime) -> Iterator[str]:
    for number, each in enumerate(messages, 1):
        if isinstance(each, Availability) and each.end and each.end <= now and not each.withdrawn:
            yield f"Message {number} lies in the past, as it is now {now:%Y-%m-%d %H:%M %Z}."
