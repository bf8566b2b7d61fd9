"""Chooses a model's shortlist of routes, and fits the head that picks among them."""

from collections import Counter

import numpy as np
import torch
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist
from torch import Tensor

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.models import Model
from floorcast.models.suffix.shortlist import Shortlist
from floorcast.training.examples import Examples
from floorcast.training.fitting import forward
from floorcast.training.long_cases import are_long
from floorcast.training.transition_stats import count_transitions

MAX_EVENTS = 40_000
MAX_LONG_EVENTS = 8000  # of long cases, since an edit distance costs the product of two lengths
RIDGE = 30.0
# Routes drift, so a case counts half as much as one that started this many cases later.
HALF_LIFE_SHARE, MIN_HALF_LIFE = 0.05, 50


@torch.no_grad()
def fit_shortlist(model: Model, examples: Examples, cases: Ints, seed: int) -> None:
    """Gives the model its transition statistics and its shortlist, both from these cases."""
    finished = cases[examples.finished[examples.starts[cases]]]
    rows, contexts = forward(model.network, examples, examples.sample(finished, MAX_EVENTS))
    outputs, vocabulary = model.network.answer(contexts), model.card.vocabulary
    resources = [None, *vocabulary.resources]
    expected = [resources[number] for number in outputs.resource_logits.argmax(1).tolist()]
    weights = _case_weights(examples, cases)[np.searchsorted(cases, examples.case[rows])]
    weights /= weights.mean()
    model.card.habits = count_transitions(examples, rows.tolist(), expected, weights.tolist())

    goes_on = rows != examples.last[rows]
    if are_long(examples.lengths):
        drawn = np.random.default_rng(seed).permutation(np.flatnonzero(goes_on))
        goes_on[drawn[MAX_LONG_EVENTS:]] = False
    inputs = Shortlist.inputs(
        contexts, outputs.next_logits.softmax(1), examples.rows.codes[rows, 0]
    )
    rows, inputs = rows[goes_on], inputs[torch.as_tensor(goes_on)]
    suffixes = list(map(examples.suffix, rows.tolist()))
    chosen = _choose(Counter(suffixes), model.card.config.shortlist, np.random.default_rng(seed))
    # OSA is Damerau-Levenshtein but for edits inside a swap, and many times faster.
    similarity = cdist(suffixes, chosen, scorer=OSA.normalized_similarity, dtype=np.float32)

    targets, row_weights = inputs.new_tensor(similarity), inputs.new_tensor(weights[goes_on, None])
    slopes, bias = _ridge(inputs, targets, row_weights)
    # Routes that are never the best are dropped, since each costs serving time. The longest stays,
    # because it sets how far a search may go.
    winners = torch.addmm(bias, inputs, slopes).argmax(1).tolist()
    kept = sorted({*winners, chosen.index(max(chosen, key=len))})

    chosen = [chosen[index] for index in kept]
    following = dict(zip(suffixes, (rows + 1).tolist(), strict=True))
    steps = (examples.events[following[s] : following[s] + len(s)] for s in chosen)
    routes = [tuple(event.activity for event in route) for route in steps]
    shortlist = Shortlist(routes, contexts.shape[1], len(vocabulary.activities))
    model.shortlist = shortlist.to(inputs.device)
    shortlist.similarity.weight.copy_(slopes.T[kept])
    shortlist.similarity.bias.copy_(bias[kept])


def _case_weights(examples: Examples, cases: Ints) -> Floats:
    """A weight for each case. Later ones count for more, as routes drift.

    So do long ones, since few of the late cases have had time to finish if they are as long.
    """
    starts = examples.starts[cases]
    first, last = examples.time[starts + 1], examples.time[examples.last[starts]]
    age = np.arange(len(cases))[::-1]
    recency = 0.5 ** (age / max(MIN_HALF_LIFE, HALF_LIFE_SHARE * len(cases)))
    latest_start = np.maximum(examples.time.max() - (last - first), first)
    had_time = recency.cumsum()[np.searchsorted(first, latest_start, "right") - 1] / recency.sum()
    weights: Floats = np.minimum(recency / had_time, 1)  # The cap keeps the longest case in check.
    weights *= examples.rows.weight.numpy(force=True)[starts]
    return weights


def _choose(counts: Counter[str], size: int, random: np.random.Generator) -> list[str]:
    """The common suffixes, then a random draw of the rest."""
    suffixes = list(counts)
    shuffled = [suffixes[index] for index in random.permutation(len(suffixes))]
    common = sorted(shuffled, key=lambda suffix: -counts[suffix])[: size // 2]
    return list(dict.fromkeys(common + shuffled))[:size]


def _ridge(inputs: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The slopes and the bias of a weighted ridge regression."""
    mean = (weights * inputs).sum(0) / weights.sum()
    weighted = weights * (inputs - mean)
    gram = (weighted.T @ (inputs - mean)).double()
    gram.diagonal().add_(RIDGE)
    slopes = torch.linalg.solve(gram, (weighted.T @ targets).double()).float()
    return slopes, (weights.T @ targets)[0] / weights.sum() - mean @ slopes
