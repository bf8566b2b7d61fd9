"""Selects the cases that training learns from, holds out and stores with the model."""

from math import ceil
from typing import NamedTuple

import numpy as np

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.arrays import Floats, Ints
from floorcast.models.training_sample import TrainingSample, case_hashes
from floorcast.training.examples import History
from floorcast.training.sampling.samplers import draw

MIN_FINISHED_CASES = 3
MAX_HELD_OUT_EVENTS = 20_000
MAX_KEPT_EVENTS = 60_000


class SelectedCases(NamedTuple):
    """The cases of one training run. The numbers are places in `history`."""

    history: History  # the cases that training reads
    sampled: Ints
    to_learn: Ints  # the sample without the held-out period
    held_out: Ints
    weights: Floats  # one for each case


def select_cases(
    history: History,
    period: Ints,
    fraction: float,
    sampler: str,
    seed: int,
    whole_floor: bool = False,
) -> SelectedCases:
    """Draws the sample, and the held-out cases apart from it, so that no sampler chooses those.

    `period` lists the cases to hold out. A model that sees the `whole_floor` reads every case.
    """
    sampled, weights = draw(history.traces, history.unfinished, fraction, sampler, seed)
    to_learn = np.setdiff1d(sampled, period)
    finished = sum(len(history.traces[c]) > 1 and not history.unfinished[c] for c in to_learn)
    if fraction < 1 and finished < MIN_FINISHED_CASES:
        raise FloorcastError(
            f"a {fraction:g} sample by {sampler} leaves {finished} finished cases of two steps or "
            f"more to learn from, and it takes at least {MIN_FINISHED_CASES}; take a larger sample"
        )
    held_out = spread(history, period, MAX_HELD_OUT_EVENTS)
    cases = np.arange(len(history.traces)) if whole_floor else np.union1d(sampled, held_out)
    sampled, to_learn, held_out = (
        cases.searchsorted(some) for some in (sampled, to_learn, held_out)
    )
    weight_of_case = np.ones(len(cases))
    weight_of_case[sampled] = weights
    return SelectedCases(history.only(cases), sampled, to_learn, held_out, weight_of_case)


def spread(history: History, cases: Ints, events: int) -> Ints:
    """Cases spread evenly over these, with about so many events at most."""
    return cases[:: ceil(history.event_count(cases) / events)]


def sample_to_keep(history: History, seed: int) -> TrainingSample:
    """The cases that a model is stored with, for explanations and retraining.

    A small log is kept whole. Of a large one, its rare routes and an even draw of the rest are.
    """
    share = min(1, MAX_KEPT_EVENTS / sum(map(len, history.traces)))
    kept = history.only(draw(history.traces, history.unfinished, share, seed=seed).cases)
    seen = TrainingSample().seen_with(case_hashes(history.traces))
    return TrainingSample(list(map(list, kept.traces)), list(map(bool, kept.unfinished)), seen)
