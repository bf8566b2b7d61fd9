"""Chooses a model's shortlist of routes, and fits the head that picks among them."""

from collections import Counter, defaultdict

import numpy as np
import torch
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from floorcast.models import Model
from floorcast.models.route import Route, RouteStep
from floorcast.models.shortlist import Shortlist
from floorcast.models.waves import Indices
from floorcast.training.examples import Examples
from floorcast.training.fitting import forward

MAX_EVENTS = 40_000
RIDGE = 3.0


@torch.no_grad()
def fit_shortlist(model: Model, examples: Examples, cases: Indices, seed: int) -> dict[str, Route]:
    """Returns the routes by their spelling in `Examples.suffix`."""
    finished = cases[examples.finished[examples.starts[cases]]]
    rows, contexts = forward(model.network, examples, examples.sample(finished, MAX_EVENTS))
    goes_on = rows != examples.last[rows]
    rows, contexts = rows[goes_on], contexts[torch.as_tensor(goes_on)]
    rows_by_suffix = defaultdict(list)
    for row in rows.tolist():
        rows_by_suffix[examples.suffix(row)].append(row)

    chosen = _choose(rows_by_suffix, model.card.config.shortlist, np.random.default_rng(seed))
    routes = {suffix: _route(examples, rows_by_suffix[suffix], len(suffix)) for suffix in chosen}
    # OSA is Damerau-Levenshtein but for edits inside a swap, and many times faster.
    suffixes = list(map(examples.suffix, rows.tolist()))
    similarity = cdist(suffixes, chosen, scorer=OSA.normalized_similarity, dtype=np.float32)
    clues = Shortlist.clues(contexts, model.network.answer(contexts), examples.rows.codes[rows, 0])

    width, activities = contexts.shape[1] // 2, len(model.card.vocabulary.activities)
    model.shortlist = Shortlist(list(routes.values()), width, activities).to(clues.device)
    _fit_ridge(model.shortlist.similarity, clues, torch.as_tensor(similarity, device=clues.device))
    return routes


def _choose(rows: dict[str, list[int]], size: int, random: np.random.Generator) -> list[str]:
    """The common suffixes, then a random draw of the rest."""
    suffixes = list(rows)
    shuffled = [suffixes[index] for index in random.permutation(len(suffixes))]
    common = sorted(shuffled, key=lambda suffix: -len(rows[suffix]))[: size // 2]
    return list(dict.fromkeys(common + shuffled))[:size]


def _route(examples: Examples, rows: list[int], length: int) -> Route:
    """The suffix that follows these rows, with the usual resource for each step."""
    steps = []
    for ahead in range(1, length + 1):
        events = [examples.events[row + ahead] for row in rows]
        [(resource, _)] = Counter(event.resource for event in events).most_common(1)
        steps.append(RouteStep(events[0].activity, resource))
    return tuple(steps)


def _fit_ridge(layer: torch.nn.Linear, inputs: torch.Tensor, targets: torch.Tensor) -> None:
    centre = inputs.mean(0)
    centred = inputs - centre
    gram = (centred.T @ centred).double()
    gram.diagonal().add_(RIDGE)
    weight = torch.linalg.solve(gram, (centred.T @ targets).double()).float()
    layer.weight.copy_(weight.T)
    layer.bias.copy_(targets.mean(0) - centre @ weight)
