"""Learns which steps orders take beyond the routes that the model expects of them.

The likeliest route leaves out rework and every branch that is taken less than half of the time.
A floor that ran those routes alone would have too little to do.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from floorcast.eventlog import Event
from floorcast.eventlog.vocabulary import Trace
from floorcast.models import Model
from floorcast.models.floor.floor_model import Surprise
from floorcast.models.predictor import Predictor

MOST_EVENTS = 6000
MIN_CASES = 10
KEPT_ROUTES = 8


def learn_surprises(model: Model, finished: Sequence[Trace]) -> dict[str, Surprise]:
    """By the step that the model expects next, from the latest of these cases."""
    predictor, slots, events, truths = Predictor(model), list[int](), list[Event](), []
    for trace in reversed(finished):
        if len(events) + len(trace) > MOST_EVENTS:
            break
        slots += [predictor.open()] * len(trace)
        events += trace
        activities = [event.activity for event in trace]
        truths += [activities[position:] for position in range(1, len(trace) + 1)]
    if not events:
        return {}
    routes = predictor.predict(slots, events, list(range(len(events)))).routes
    seen: dict[str, list[list[str]]] = defaultdict(list)
    for route, truth in zip(routes, truths, strict=True):
        if route.activities and truth:
            seen[route.activities[0]].append(_beyond(route.activities, truth))
    surprises = {}
    for activity, each in seen.items():
        if len(further := [steps for steps in each if steps]) >= MIN_CASES:
            kept = further[:: len(further) // KEPT_ROUTES][:KEPT_ROUTES]
            surprises[activity] = Surprise(round(len(further) / len(each), 3), kept)
    return surprises


def _beyond(expected: Sequence[str], taken: list[str]) -> list[str]:
    """The steps that were not expected, less as many as were expected in vain."""
    left, further = Counter(expected), []
    for activity in taken:
        left[activity] -= 1
        if left[activity] < 0:
            further.append(activity)
    return further[: max(len(taken) - len(expected), 0)]
