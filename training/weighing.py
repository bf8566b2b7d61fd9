"""Weighs the members of a blend by their errors on cases that none of them has seen."""

from copy import deepcopy
from itertools import product

import numpy as np
import torch

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.models import Model
from floorcast.models.blend import (
    NETWORK,
    NEXT_ACTIVITY,
    TABLE,
    TIMES,
    TREES,
    Answers,
    Weights,
)
from floorcast.models.quantiles import MEDIAN
from floorcast.training.examples import UNKNOWN, Examples
from floorcast.training.fitting import forward

PRIOR_WEIGHTS: Weights = {
    NEXT_ACTIVITY: {NETWORK: 0.7, TABLE: 0.3},
    **{time: {NETWORK: 0.5, TREES: 0.3, TABLE: 0.2} for time in TIMES},
}
STEPS = 10  # Weights are whole tenths.
# Weights that lie a squared distance of 1 from the prior must lower the error by this share,
# and by PRIOR_CASES over the number of cases. The first allows for drift, and the second for luck.
LEAST_PULL, PRIOR_CASES = 0.03, 5
MEMBER_COST = 0.002  # A member beside the network must lower the error by this share to be served.
LEAST_STEP_ERROR = 0.01  # Without it, a certain answer would seem far better than one of 99.9%.


class Evidence:
    """Each case's errors under every possible set of weights, for each question."""

    def __init__(
        self, model: Model, examples: Examples, cases: Ints, settled: Weights | None = None
    ) -> None:
        """`cases` are numbers in `examples`. `weights` names them by their places in `cases`.

        The `settled` weights stay as they are.
        """
        self._settled = settled or {}
        self._errors: dict[str, Floats] = {}
        if not model.blend.table:
            return
        network = deepcopy(model.network).float()
        origin, contexts = forward(network, examples, cases)
        with torch.no_grad():
            outputs = network.answer(contexts)
        chances, work = outputs.next_logits.softmax(1), outputs.working_seconds.double()
        own = dict(zip((NEXT_ACTIVITY, *TIMES), (chances, *work.unbind(1)), strict=True))
        codes, numbers, following, seconds, watched, is_step = (
            getattr(examples.rows, name).numpy(force=True)[origin]
            for name in (
                "codes",
                "numbers",
                "next_activity",
                "seconds",
                "watched_seconds",
                "is_step",
            )
        )
        host: Answers = {question: answer.numpy(force=True) for question, answer in own.items()}
        answers = model.blend.members(host, examples.paths[origin], codes, numbers)
        truths = {NEXT_ACTIVITY: following, **dict(zip(TIMES, seconds.T, strict=True))}
        for question, prior in PRIOR_WEIGHTS.items():
            theirs = np.stack([answers[member][question] for member in prior], axis=-1)
            truth, candidates = truths[question], _candidates(len(prior))
            if question == NEXT_ACTIVITY:
                errors, counts = _step_errors(theirs, candidates, truth), truth != UNKNOWN
            else:
                errors, counts = _time_errors(theirs, candidates, truth, watched), ~np.isnan(truth)
            rows, by_case = counts & is_step, np.zeros((len(cases), len(candidates)))
            np.add.at(by_case, cases.searchsorted(examples.case[origin[rows]]), errors[rows])
            self._errors[question] = by_case

    def weights(self, places: Ints | slice = slice(None)) -> Weights:
        """The weights that these cases speak for. The fewer they are, the nearer to the prior."""
        weights = {}
        for question, errors in self._errors.items():
            prior, totals = PRIOR_WEIGHTS[question], errors[places].sum(0)
            candidates = _candidates(len(prior))
            distance = np.square(candidates - list(prior.values())).sum(1)
            pull = LEAST_PULL + PRIOR_CASES / max(len(errors[places]), 1)
            cost = pull * distance + MEMBER_COST * (candidates[:, 1:] > 0).sum(1)
            best = candidates[(totals / max(totals.min(), 1e-9) + cost).argmin()].tolist()
            weights[question] = {m: share for m, share in zip(prior, best, strict=True) if share}
        return {**weights, **self._settled}


def _candidates(members: int) -> Floats:
    """[candidates, members]: every way to share out the weight."""
    tenths = np.array(list(product(range(STEPS + 1), repeat=members)))
    shares: Floats = tenths[tenths.sum(1) == STEPS] / STEPS
    return shares


def _step_errors(chances: Floats, candidates: Floats, truth: Ints) -> Floats:
    """[events, candidates]: Brier's score. `chances` is [events, activities, members]."""
    misses = chances - (np.arange(chances.shape[1]) == truth[:, None])[..., None]
    products = misses.swapaxes(1, 2) @ misses
    errors: Floats = np.einsum("emn,cm,cn->ec", products, candidates, candidates)
    return errors + LEAST_STEP_ERROR


def _time_errors(quantiles: Floats, candidates: Floats, truth: Floats, watched: Floats) -> Floats:
    """[events, candidates]: the median's miss, where it and the truth both stop at the horizon."""
    medians = np.minimum(quantiles[:, MEDIAN] @ candidates.T, watched[:, None])
    errors: Floats = np.abs(medians - np.minimum(truth, watched)[:, None])
    return errors
