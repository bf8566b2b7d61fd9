"""Fits the lookup table and the boosted trees that are blended with the network.

Finished cases alone are the quick ones, so both also learn from those that are still open.
"""

from typing import NamedTuple

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.models import Model
from floorcast.models.blend import TIMES, Blend, LookupTable, table_keys, tree_inputs
from floorcast.models.features.featurizer import BLANK
from floorcast.models.quantiles import LEVELS, chance_over, wait_with_chance
from floorcast.models.trees import Trees
from floorcast.training.examples import UNKNOWN, Examples

MAX_EVENTS = 30_000
MIN_SUPPORT = 5  # A path of two steps or more gets a row if so many events share it.
PRIOR_EVENTS = 20  # The row of a path's shorter part weighs as much as this many events.
HALF_LIFE_SHARE = 0.3  # In the table, an event counts half after this share of all events.
LEAST_CHANCE = 1e-6  # A rule may leave only an activity that has never followed.
TREE_ROUNDS = 60
TREE_SETTINGS = {
    "objective": "l1",
    "learning_rate": 0.1,
    "num_leaves": 16,
    "min_data_in_leaf": 30,
    "feature_fraction": 0.7,
    "max_bin": 63,
    "force_col_wise": True,
    "deterministic": True,
    "num_threads": 1,
    "verbose": -1,
}
HIDDEN_SHARE = 0.03  # Inputs are hidden at random, or the trees would take a missing number for 0.


class _Events(NamedTuple):
    """The columns of `Examples` that the members learn from, on the host."""

    paths: Ints
    codes: Ints
    numbers: Floats
    next_activity: Ints
    work: Floats  # [events, times]: infinite if it ran past the horizon.
    watched: Floats
    weight: Floats
    time: Floats


def fit_members(model: Model, examples: Examples, cases: Ints, seed: int) -> Blend:
    """A table and trees from these cases, with no weights yet. A paper's preset gets neither."""
    if not model.card.config.blend:
        return Blend()
    rows = examples.rows_of(examples.sample(cases, MAX_EVENTS))
    rows = rows[(rows != examples.last[rows]) | ~examples.finished[rows]]
    taken = examples.rows.take(rows)
    codes, numbers, next_activity = (
        column.numpy(force=True) for column in (taken.codes, taken.numbers, taken.next_activity)
    )
    work, watched, weight = (
        column.double().numpy(force=True)
        for column in (taken.seconds, taken.watched_seconds, taken.weight)
    )
    paths, time = examples.paths[rows], examples.time[rows]
    events = _Events(paths, codes, numbers, next_activity, work, watched, weight, time)
    table = _fit_table(events, len(model.card.vocabulary.activities))
    usual, random = table.answers(paths), np.random.default_rng(seed)
    trees = {
        question: _fit_trees(events, _completed(times, watched, usual[question], random), random)
        for question, times in zip(TIMES, work.T, strict=True)
    }
    return Blend(table=table, trees=trees)


def _fit_table(events: _Events, activities: int) -> LookupTable:
    """A row for each common path, drawn towards the row of its shorter part."""
    age = 1 - events.time.argsort(kind="stable").argsort() / len(events.time)
    weight = events.weight * 0.5 ** (age / HALF_LIFE_SHARE)
    is_known = events.next_activity != UNKNOWN
    parts: list[LookupTable] = []
    # For each event, these are the answers of the longest part of its path so far.
    chances = np.full((len(weight), activities), 1 / activities)
    work = np.zeros((len(weight), len(TIMES), len(LEVELS)))
    for length, all_keys in enumerate(table_keys(events.paths).T):
        keys, first, group, counts = np.unique(all_keys, True, True, True)
        # No row is drawn towards that of all events, which mixes unlike activities.
        prior, support = (PRIOR_EVENTS, MIN_SUPPORT) if length > 1 else (1e-9, 1)
        # Events of unequal weight are worth fewer equal ones. `worth` is on that scale.
        worth = weight * (np.bincount(group, weight) / np.bincount(group, weight**2))[group]

        followers = prior * chances[first]
        np.add.at(followers, (group[is_known], events.next_activity[is_known]), worth[is_known])
        followers /= followers.sum(1, keepdims=True)

        times, total = work[first], np.bincount(group, worth)[:, None]
        for shorter, seconds in zip(times.swapaxes(0, 1), events.work.T, strict=True):
            own, is_bound = _kaplan_meier(group, seconds, events.watched, weight)
            own = np.where(is_bound, np.maximum(own, shorter), own)
            shorter[:] = (total * own + prior * shorter) / (total + prior)

        chances, work, kept = followers[group], times[group], counts >= support
        parts.append(LookupTable(keys[kept], followers[kept], times[kept]))
    keys, chances, work = map(np.concatenate, zip(*parts, strict=True))
    chances = (chances + LEAST_CHANCE) / (1 + activities * LEAST_CHANCE)
    order = keys.argsort()
    return LookupTable(keys[order], chances[order].astype("f4"), work[order].astype("f4"))


def _kaplan_meier(
    group: Ints, times: Floats, watched: Floats, weight: Floats
) -> tuple[Floats, Bools]:
    """Each group's quantiles, and which are only lower bounds since too few times have ended."""
    seen, has_ended = np.minimum(times, watched), np.isfinite(times)
    order = np.lexsort((~has_ended, seen, group))
    group, seen, has_ended, weight = group[order], seen[order], has_ended[order], weight[order]
    sizes = np.bincount(group)
    last = sizes.cumsum() - 1
    passed = weight.cumsum()
    at_risk = passed[last][group] - passed + weight
    steps = np.log((1 - has_ended * weight / at_risk).clip(1e-9))
    running = steps.cumsum()
    ended_share = 1 - np.exp(running - (running - steps)[last - sizes + 1][group])
    # Each group gets a range of its own, so that one search serves all.
    places = np.searchsorted(2 * group + ended_share, 2 * np.arange(len(sizes))[:, None] + LEVELS)
    return seen[np.minimum(places, last[:, None])], places > last[:, None]


def _completed(
    times: Floats, watched: Floats, usual: Floats, random: np.random.Generator
) -> Floats:
    """The times, where each that has not ended is drawn from the usual ones that are longer."""
    is_open, times = np.isinf(times), times.copy()
    longer = chance_over(usual[is_open], watched[is_open], has_waited=True)
    chances = longer * random.uniform(size=len(longer))
    times[is_open] = wait_with_chance(usual[is_open], chances[:, None])[:, 0]
    return times


def _fit_trees(events: _Events, times: Floats, random: np.random.Generator) -> Trees:
    import lightgbm  # It takes a second to import, and a paper's preset does without.

    codes, numbers = (
        np.where(random.uniform(size=columns.shape) < HIDDEN_SHARE, hidden, columns)
        for columns, hidden in ((events.codes, BLANK), (events.numbers, np.nan))
    )
    codes[:, 0] = events.codes[:, 0]
    inputs = tree_inputs(events.paths, codes, numbers)
    categories = list(range(inputs.shape[1] - numbers.shape[1]))
    data = lightgbm.Dataset(
        inputs, np.sqrt(times), weight=events.weight, categorical_feature=categories
    )
    settings = TREE_SETTINGS | {"seed": int(random.integers(2**31))}
    return Trees(lightgbm.train(settings, data, TREE_ROUNDS).model_to_string())
