"""Key routes: a tree of the likeliest steps, as the model forecasts them for sampled cases."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from heapq import nlargest
from itertools import pairwise
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from pydantic import BaseModel, Field

from floorcast.eventlog.arrays import Floats
from floorcast.eventlog.durations import DAY
from floorcast.eventlog.messages.schema import Attributes, Value
from floorcast.models.explanations.footprint import Arc, CaseSteps, Conformance, conformance
from floorcast.models.explanations.given_values import checked_values
from floorcast.models.explanations.sampled_cases import Branch, SampledCases
from floorcast.models.model import Model
from floorcast.models.quantiles import LEVELS, REPORTED

MAX_DEPTH = 60
FEW_ON_KEY_ROUTES = 0.2  # With a smaller share of the cases on them, a note says so.
VARIED_NOTE = "Few orders take the very same route here, so the graph says more than the list."
LEAST_SHARE = 0.001  # of the likeliest route's probability, for a route to be kept

StepChances = dict[str | None, float]


class Growth(BaseModel, frozen=True):
    """How the tree of routes grows."""

    threshold: float = Field(default=0.2, ge=0, le=1)
    """The least probability of a step; where none has it, the least share of the likeliest's."""
    max_depth: int | None = Field(default=None, ge=1, le=MAX_DEPTH)
    """Unless set, the length of the log's longest route."""
    max_branches: int = Field(default=3, ge=1, le=10)
    max_routes: int = Field(default=16, ge=1, le=64)
    sampled_cases: int = Field(default=128, ge=1, le=1024)
    """How many of the log's cases are run along each route."""


class KeyRoute(Struct):
    """One of the likeliest routes from start to end."""

    activities: list[str]
    probability: float
    days: float
    """The sum of its steps' times."""
    ends: bool
    """False for a route that was cut off at the greatest depth."""
    cases: int
    """Those of the log that took exactly this route."""


class Move(Struct):
    """An arc of the directly-follows graph. None is the start, or as a target the end."""

    source: str | None
    target: str | None
    probability: float
    """That a case at the source goes to the target next."""
    traffic: float
    """How often a case is expected to make this move on a key route."""
    seconds: float
    """The mean, from the end of the source to the end of the target."""


class Routes(Struct):
    """A plant's key routes, as a list and as a graph, and how well they fit the log."""

    model: str
    given: Attributes
    routes: list[KeyRoute]
    moves: list[Move]
    repeated: list[str]
    """The activities that the log books several times in a row."""
    lead_days: tuple[float, float, float]
    """The forecast for a case that has yet to start: p10, p50 and p90."""
    conformance: Conformance
    notes: list[str]


class RouteNode(NamedTuple):
    """A node of the tree. Its last step is None once it has ended."""

    steps: CaseSteps
    step_chances: tuple[StepChances, ...]  # at each step, given those before
    seconds: tuple[float, ...]
    probability: float
    branch: Branch | None  # the sampled cases before the last step
    weights: Floats  # how likely each sampled case was to come this way


def key_routes(
    model: Model, given: Mapping[str, Value] | None = None, growth: Growth | None = None
) -> Routes:
    """The routes that the model expects of any case, or of one with the `given` attributes."""
    growth = growth or Growth()
    attributes, notes = checked_values(model, given or {})
    sample = SampledCases(model, attributes, growth.sampled_cases)
    depth = growth.max_depth or min(max(map(len, sample.taken)), MAX_DEPTH)
    start = sample.start()
    leaves = [RouteNode((), (), (), 1, start, np.ones(sample.count))]
    for done in range(depth + 1):
        grown = (child for node in leaves for child in _grow(node, sample, growth, done == depth))
        leaves = nlargest(growth.max_routes, grown, attrgetter("probability"))
        # Where no step is likely, a route can circle on long after it has ceased to matter.
        leaves = [
            node for node in leaves if node.probability >= LEAST_SHARE * leaves[0].probability
        ]

    taken, routes = Counter(steps for steps in sample.taken if steps[-1] is None), []
    for node in leaves:
        activities = [step for step in node.steps if step]
        routes.append(
            KeyRoute(
                activities,
                round(node.probability, 6),
                round(sum(node.seconds) / DAY, 4),
                ends=node.steps[-1] is None,
                cases=taken[node.steps],
            )
        )
    moves = _moves(leaves)
    grid = np.linspace(LEVELS[0], LEVELS[-1])
    pooled = [np.interp(grid, LEVELS, each) for each in start.estimates.remaining_seconds]
    low, middle, high = np.quantile(pooled, LEVELS[REPORTED]).tolist()
    if sum(route.cases for route in routes) < FEW_ON_KEY_ROUTES * len(sample.taken):
        notes.append(VARIED_NOTE)
    return Routes(
        model=model.version,
        given=attributes,
        routes=routes,
        moves=moves,
        repeated=sorted(sample.repeated),
        lead_days=(round(low / DAY, 4), round(middle / DAY, 4), round(high / DAY, 4)),
        conformance=conformance({(move.source, move.target) for move in moves}, sample.taken),
        notes=notes + sample.notes,
    )


def _grow(
    node: RouteNode, sample: SampledCases, growth: Growth, at_depth: bool
) -> Iterator[RouteNode]:
    """A node's children: its likeliest next steps. A route that has ended stays as it is."""
    if node.branch is None:
        yield node
        return
    last = node.steps[-1] if node.steps else None
    branch = sample.follow(node.branch, last, node.weights) if last else node.branch
    weights = node.weights[branch.kept]
    next_steps = sample.next_steps(branch, last)
    step_chances = weights @ next_steps / weights.sum()
    chances = dict(zip(sample.choices, step_chances.tolist(), strict=True))
    least = growth.threshold * (1 if step_chances.max() >= growth.threshold else step_chances.max())
    for rank, choice in enumerate((-step_chances).argsort()[: growth.max_branches].tolist()):
        step, chance = sample.choices[choice], float(step_chances[choice])
        if not chance or chance < least:
            return
        if step and at_depth:
            if not rank:
                yield node._replace(branch=None, probability=node.probability * (1 - chances[None]))
            continue
        after = weights * next_steps[:, choice]
        yield RouteNode(
            (*node.steps, step),
            (*node.step_chances, chances),
            (*node.seconds, sample.seconds(branch, step, after) if step else 0),
            node.probability * chance,
            branch if step else None,
            after / after.max(),
        )


def _moves(leaves: list[RouteNode]) -> list[Move]:
    """Merges the tree's nodes by activity, each counting by the probability of reaching it."""
    reached: dict[str | None, dict[CaseSteps, tuple[float, StepChances]]] = defaultdict(dict)
    made: dict[Arc, list[tuple[float, float]]] = defaultdict(list)
    for node in leaves:
        reach = 1.0
        for done, (source, target) in enumerate(pairwise((None, *node.steps))):
            reached[source][node.steps[:done]] = reach, node.step_chances[done]
            made[source, target].append((node.probability, node.seconds[done]))
            reach *= node.step_chances[done][target]
    moves = []
    for (source, target), times in made.items():
        reaches, step_chances = zip(*reached[source].values(), strict=True)
        chance = fmean([each[target] for each in step_chances], reaches)
        weights, seconds = zip(*times, strict=True)
        took = round(fmean(seconds, weights))
        moves.append(Move(source, target, round(chance, 4), round(sum(weights), 6), took))
    return moves
