"""What a case's silence says about its forecast. Arrays have a row a case, and times are seconds.

`gaps` and `remaining` are the forecast's quantiles of the time to the next step and to the end.
"""

import numpy as np

from floorcast.models.features import Floats
from floorcast.models.quantiles import LEVELS

# Past the last quantile, waits have a power-law tail: one that has lasted long will last longer.
TAIL_POWER = 2

_LONGER = 1 - np.concatenate([[0], LEVELS])


def chance_of_waiting(gaps: Floats, silence: Floats) -> Floats:
    """That a case which goes on is silent for so long."""
    edges = _edges(gaps)
    passed = ((silence[:, None] - edges[:, :-1]) / np.diff(edges)).clip(0, 1)
    tail = np.maximum(silence / edges[:, -1], 1) ** -TAIL_POWER
    chances: Floats = (1 + passed @ np.diff(_LONGER)) * tail
    return chances


def silence_with_chance(gaps: Floats, chances: Floats) -> Floats:
    """The inverse of `chance_of_waiting`, for [cases, any number of] chances."""
    edges, last = _edges(gaps), len(LEVELS)
    place = np.interp(-chances, -_LONGER, np.arange(last + 1))
    rows, below = np.arange(len(gaps))[:, None], np.minimum(place.astype(int), last - 1)
    within = edges[rows, below] + (place - below) * (edges[rows, below + 1] - edges[rows, below])
    tail = np.maximum(_LONGER[-1] / np.maximum(chances, 1e-300), 1) ** (1 / TAIL_POWER)
    silences: Floats = within * tail
    return silences


def remaining_after(gaps: Floats, remaining: Floats, silence: Floats) -> Floats:
    """What remains after the silence: the rest of this wait, then the work that followed it."""
    waits = silence_with_chance(gaps, chance_of_waiting(gaps, silence)[:, None] * _LONGER[1:])
    ends = waits + np.maximum(remaining - gaps, 0)
    return np.maximum.accumulate((ends - silence[:, None]).clip(0), axis=1)


def silence_until_risk(gaps: Floats, remaining: Floats, slack: Floats, risk: Floats) -> Floats:
    """After how long a silence the chance that the case outlasts its `slack` reaches `risk`."""
    level = risk[:, None]
    wait = silence_with_chance(gaps, level)[:, 0]
    rest = np.maximum(silence_with_chance(remaining, level)[:, 0] - wait, 0)
    chance = chance_of_waiting(gaps, slack - rest) / risk
    return silence_with_chance(gaps, chance[:, None])[:, 0]


def silence_until_ended(gaps: Floats, end: Floats, beliefs: Floats) -> Floats:
    """After how long a silence a case that ends here with chance `end` has, with each belief."""
    odds = end / np.maximum(1 - end, 1e-9)
    return silence_with_chance(gaps, odds[:, None] * (1 - beliefs) / beliefs)


def _edges(quantiles: Floats) -> Floats:
    """Strictly increasing from zero, so that no stretch between them is empty."""
    edges = np.zeros((len(quantiles), len(_LONGER)))
    edges[:, 1:] = quantiles + np.arange(1, len(_LONGER)) * 1e-3
    return edges
