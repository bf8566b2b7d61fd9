"""What a case's silence says about its forecast. Arrays have a row a case, in working seconds.

`gaps` and `remaining` are the forecast's quantiles of the time to the next step and to the end.
"""

import numpy as np

from floorcast.eventlog.arrays import Floats
from floorcast.models.quantiles import P90, SURVIVAL, chance_over, wait_with_chance


def remaining_after(gaps: Floats, remaining: Floats, silence: Floats) -> Floats:
    """The quantiles of what remains after the silence.

    The finishes that have passed are ruled out. And once the next step is later than its p90, the
    case is stuck, and its finish moves on with the clock. Adding the whole expected wait would be
    far too gloomy, since the finish already allows for long waits.
    """
    chances = chance_over(remaining, silence, has_waited=True)[:, None] * SURVIVAL[1:]
    stuck = remaining + (silence - gaps[:, P90])[:, None]
    ends = np.maximum(wait_with_chance(remaining, chances), stuck)
    return (ends - silence[:, None]).clip(0)


def silence_until_risk(gaps: Floats, remaining: Floats, slack: Floats, risk: Floats) -> Floats:
    """After how long a silence the chance that the case outlasts its `slack` reaches `risk`."""
    chances = np.column_stack([chance_over(remaining, slack, has_waited=True) / risk, risk])
    ruled_out, work = wait_with_chance(remaining, chances).T
    silences: Floats = np.minimum(ruled_out, slack - work + gaps[:, P90])
    return silences


def silence_until_ended(gaps: Floats, end: Floats, beliefs: Floats) -> Floats:
    """After how long a silence each of `beliefs` is the chance that the case has ended.

    `end` is the chance, at its last step, that the case ends there.
    """
    odds = end / np.maximum(1 - end, 1e-9)
    return wait_with_chance(gaps, odds[:, None] * (1 - beliefs) / beliefs)
