"""Widens or narrows a model's intervals until a tenth of the outcomes lie on either side."""

import numpy as np

from floorcast.models.calibration import Calibration, Naive, Stretch
from floorcast.models.features import Floats
from floorcast.training.scoring import Guesses, Outcomes

TAIL = 0.1
NARROW_TAIL = 0.07  # narrowing stops here: the cases to come will be less like the past
FACTORS = np.geomspace(1 / 2, 2, 29)  # the middle one is 1
PRIOR_CASES = 15  # as if so many more had borne the network out


def calibrate(raw: Guesses, naive: Guesses, outcomes: Outcomes) -> Calibration:
    """`raw` are the forecasts of a model that has no calibration and has not seen these cases."""
    assert raw.next_seconds is not None and raw.remaining_seconds is not None
    assert naive.next_seconds is not None and naive.remaining_seconds is not None
    pairs = zip(raw.next_activity, outcomes.next_activity, strict=True)
    right = [guess == truth for guess, truth in pairs if truth]
    times = naive.next_seconds[:, 1].tolist(), naive.remaining_seconds[:, 1].tolist()
    return Calibration(
        next_time=_stretch(raw.next_seconds, outcomes.next_seconds, outcomes),
        remaining=_stretch(raw.remaining_seconds, outcomes.remaining_seconds, outcomes),
        accuracy=sum(right) / max(len(right), 1),
        naive=dict(zip(outcomes.activity, map(Naive, naive.next_activity, *times), strict=True)),
    )


def calibrated(raw: Guesses, calibration: Calibration) -> Guesses:
    assert raw.next_seconds is not None and raw.remaining_seconds is not None
    return raw._replace(
        next_seconds=calibration.next_time(raw.next_seconds).round(3),
        remaining_seconds=calibration.remaining(raw.remaining_seconds).round(3),
    )


def _stretch(quantiles: Floats, truth: Floats, outcomes: Outcomes) -> Stretch:
    """A bound is judged once its date has passed, whether the case has finished or not.

    Finished cases alone would be the short ones, and would never show a bound to be too low.
    """
    lows, _, highs = np.stack([Stretch(factor, factor)(quantiles) for factor in FACTORS]).T

    def least_factor(bounds: Floats, is_upper: bool) -> float:  # bounds: [rows, factors]
        judged = bounds[:, len(FACTORS) // 2] < outcomes.watched_seconds
        seen = np.minimum(truth, outcomes.watched_seconds)[judged, None]
        misses = seen > bounds[judged] if is_upper else truth[judged, None] < bounds[judged]
        enough = misses.sum(0) <= np.where(FACTORS < 0.999, NARROW_TAIL, TAIL) * judged.sum()
        best = enough.argmax() if enough.any() else -1
        cases = len(np.unique(outcomes.trace[judged]))
        return float(FACTORS[best] ** (cases / (cases + PRIOR_CASES)))

    return Stretch(least_factor(lows, False), least_factor(highs, True))
