"""Errors on held-out cases, of a model and of a naive baseline."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from rapidfuzz.distance import DamerauLevenshtein

from floorcast.models import Model
from floorcast.models.quantiles import LEVELS, MEDIAN, REPORTED
from floorcast.models.waves import Indices
from floorcast.training.examples import UNKNOWN, Examples
from floorcast.training.fitting import forward

MAX_EVENTS = 20_000


@dataclass(frozen=True)
class Scores:
    """Means over events. A figure is NaN if no held-out event can tell it."""

    accuracy: float
    next_error_seconds: float
    remaining_error_seconds: float
    coverage: float
    """Of the interval from p10 to p90 of the remaining time."""
    suffix_similarity: float


class Guesses(NamedTuple):
    rows: Indices
    next_activity: NDArray[Any]
    next_seconds: NDArray[Any]  # [rows, levels]
    remaining_seconds: NDArray[Any]
    suffixes: Sequence[str]


@torch.no_grad()
def model_guesses(model: Model, suffixes: list[str], examples: Examples, cases: Indices) -> Guesses:
    rows, contexts = forward(model.network, examples, cases)
    answers = model.network.answer(contexts)
    routes = model.shortlist(contexts, answers, examples.rows.codes[rows, 0])
    return Guesses(
        rows,
        answers.next_logits.argmax(1).numpy(force=True),
        answers.next_seconds.numpy(force=True),
        answers.remaining_seconds.numpy(force=True),
        [suffixes[route] for route in routes.tolist()],
    )


def naive_guesses(examples: Examples, taught: Indices, cases: Indices) -> Guesses:
    """What most often followed the same last activity, in the finished cases."""
    activity = examples.rows.codes[:, 0].numpy(force=True)
    taught = taught[examples.finished[examples.starts[taught]]]
    known = examples.rows_of(examples.sample(taught, 5 * MAX_EVENTS))
    known = known[known != examples.last[known]]
    rows = examples.rows_of(cases)
    alike = defaultdict(list)
    for row in known.tolist():
        alike[activity[row]].append(row)

    def by_activity(summary: Callable[[list[int]], Any]) -> list[Any]:
        table = {last: summary(alike[last] or known.tolist()) for last in set(activity[rows])}
        return [table[last] for last in activity[rows]]

    def quantiles(seconds: torch.Tensor) -> NDArray[Any]:
        times = seconds.numpy(force=True)
        return np.array(by_activity(lambda rows: np.quantile(times[rows], LEVELS)))

    return Guesses(
        rows,
        np.array(by_activity(lambda rows: _mode(examples.next_activity[rows].tolist()))),
        quantiles(examples.rows.next_seconds),
        quantiles(examples.rows.remaining_seconds),
        by_activity(lambda rows: _mode(list(map(examples.suffix, rows)))),
    )


def score(guesses: Guesses, examples: Examples) -> Scores:
    """Leaving out unfinished cases would flatter short forecasts, so times stop at the horizon."""
    truth = examples.rows.take(guesses.rows)
    is_step, watched = truth.is_step.numpy(force=True), truth.watched_seconds.numpy(force=True)

    def until_horizon(seconds: Any) -> NDArray[Any]:
        return np.asarray(np.where(is_step, np.minimum(seconds, watched), nan))

    next_time = until_horizon(truth.next_seconds.numpy(force=True))
    remaining = until_horizon(truth.remaining_seconds.numpy(force=True))
    low, median, high = map(until_horizon, guesses.remaining_seconds[:, REPORTED].T)
    decided = (high < watched) & ~np.isnan(remaining)
    next_activity = examples.next_activity[guesses.rows]
    goes_on = is_step & (next_activity != UNKNOWN)
    similarities = [
        DamerauLevenshtein.normalized_similarity(guesses.suffixes[i], examples.suffix(row))
        for i, row in enumerate(guesses.rows.tolist())
        if goes_on[i] and examples.finished[row]
    ]
    return Scores(
        _mean((guesses.next_activity == next_activity)[goes_on]),
        _mean(abs(until_horizon(guesses.next_seconds[:, MEDIAN]) - next_time)),
        _mean(abs(median - remaining)),
        _mean(((low <= remaining) & (remaining <= high))[decided]),
        _mean(np.array(similarities)),
    )


def _mode(values: list[Any]) -> Any:
    return Counter(values).most_common(1)[0][0]


def _mean(values: NDArray[Any]) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else nan
