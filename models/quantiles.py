"""A time is forecast as quantiles at these levels."""

import numpy as np
from numpy.typing import NDArray

LEVELS = np.array([0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98])
MEDIAN = 4
REPORTED = [1, MEDIAN, 7]  # p10, p50, p90

_SURVIVAL = 1 - np.concatenate([[0], LEVELS])
_LAST_DECAY = _SURVIVAL[-1] / _SURVIVAL[-2]


def chance_over(quantiles: NDArray[np.float64], limits: NDArray[np.float64]) -> NDArray[np.float64]:
    """P(time > limit) for each row: linear between quantiles, exponential past the last."""
    edges = np.column_stack([np.zeros(len(quantiles)), quantiles])
    passed = (limits[:, None] - edges[:, :-1]) / np.maximum(np.diff(edges), 1e-9)
    within = 1 + passed.clip(0, 1) @ np.diff(_SURVIVAL)
    chances: NDArray[np.float64] = within * _LAST_DECAY ** np.maximum(passed[:, -1] - 1, 0)
    return chances
