"""Learns how long an activity takes, and what its machines lose to setups and breakdowns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.models.floor.floor_model import WorkTime
from floorcast.training.floor.bookings import Bookings, MachineTurns

MIN_STEPS = 20
MIN_GAIN = 0.03  # An attribute must explain this share of what is still unexplained.
MOST_ATTRIBUTES = 3
ROUNDS = 24  # Each part has its usual quantity, so the line and the factors settle only slowly.
PRIOR_STEPS = 2  # A value's factor is drawn towards 1, as if by so many more steps.
BREAKDOWN_RATIO = 4  # A turn that takes so many times too long has held a breakdown.
MIN_SETUP_SHARE, MIN_SETUP_CERTAINTY = 0.08, 5  # Of the work, and in standard errors.


class FittedWork(NamedTuple):
    work: WorkTime
    expected: Floats
    """The seconds that `work` expects of each step."""
    is_overlong: Bools


def fit_work_time(bookings: Bookings, rows: Ints, seconds: Floats, on_machine: bool) -> FittedWork:
    """Takes up the attributes that explain most, one at a time, and fits them again together."""
    if not len(rows) or not seconds.any():
        return FittedWork(WorkTime(), np.zeros(len(rows)), np.zeros(len(rows), bool))
    fit = _Fit(bookings, rows, seconds, None, [])
    while len(rows) >= MIN_STEPS and len(fit.kinds) + bool(fit.quantity) < MOST_ATTRIBUTES:
        best = min(fit.extensions(), key=lambda each: each.error, default=fit)
        if best.error >= (1 - MIN_GAIN) * fit.error:
            break
        fit = best
    ratios = (seconds + fit.small) / (fit.expected + fit.small)
    spread = 1.48 * np.median(np.abs(np.log(ratios / np.median(ratios))))
    is_overlong = ratios > max(BREAKDOWN_RATIO, np.exp(4 * spread))
    kept = ~(is_overlong & on_machine)
    # A machine's load is its mean work. A step that never queues is as long as it usually is.
    scale = seconds[kept].mean() / fit.expected[kept].mean() if on_machine else np.median(ratios)
    work = WorkTime(
        seconds=fit.line[0] * scale,
        quantity=fit.quantity,
        per_piece=fit.line[1] * scale,
        usual_quantity=fit.usual_quantity,
        factors=fit.factors,
        spread=min(float(np.log(ratios[kept]).std()), 1),
    )
    return FittedWork(work, fit.expected * scale, ~kept)


def find_setup(
    bookings: Bookings, turns: MachineTurns, misses: Floats
) -> tuple[str | None, Floats]:
    """The attribute whose change makes a turn longer, and the setup in each of the turns.

    `misses` is how much longer each turn took than expected, or NaN.
    """
    best, setups, most = None, np.zeros(len(misses)), float(MIN_SETUP_CERTAINTY)
    is_known = ~np.isnan(misses) & (turns.before >= 0)
    for name, (_, codes) in bookings.categories.items():
        changes = codes[turns.rows] != codes[turns.rows[turns.before]]
        changed, same = misses[is_known & changes], misses[is_known & ~changes]
        if min(len(changed), len(same)) < MIN_STEPS:
            continue
        seconds = changed.mean() - same.mean()
        certainty = seconds / np.sqrt(changed.var() / len(changed) + same.var() / len(same) + 1)
        if certainty > most and seconds > MIN_SETUP_SHARE * turns.seconds.mean():
            best, setups, most = name, seconds * changes, certainty
    return best, setups


class _Fit:
    """A line in one number, times a factor for each of some categories."""

    def __init__(
        self,
        bookings: Bookings,
        rows: Ints,
        seconds: Floats,
        quantity: str | None,
        kinds: list[str],
    ) -> None:
        self._given, self.quantity, self.kinds = (bookings, rows, seconds), quantity, kinds
        self.small = 0.05 * seconds.mean()  # This keeps a step of no time from ruling the fit.
        pieces = bookings.numbers[quantity][rows].clip(0) if quantity else np.zeros(len(rows))
        self.usual_quantity = float(np.nanmedian(pieces))
        pieces = np.nan_to_num(pieces, nan=self.usual_quantity)
        self.line, self.factors = (float(np.median(seconds)) + self.small, 0.0), {}
        logs, penalty = np.zeros((len(kinds), len(rows))), 0.0
        for _ in range(ROUNDS if quantity and kinds else 3):
            line = self.line[0] + self.line[1] * pieces
            penalty = 0
            for own, name in zip(logs, kinds, strict=True):
                values, codes = bookings.categories[name][0], bookings.categories[name][1][rows]
                misses = self._misses(seconds, line * np.exp(logs.sum(0) - own))
                counts = np.bincount(codes, minlength=len(values))
                effects = np.bincount(codes, misses, len(values)) / (counts + PRIOR_STEPS)
                own[:], penalty = effects[codes], penalty + (counts / (counts + PRIOR_STEPS)).sum()
                pairs = zip(values, np.exp(effects).round(4).tolist(), counts, strict=True)
                self.factors[name] = {value: factor for value, factor, count in pairs if count}
            plain = np.minimum(seconds / np.exp(logs.sum(0)), BREAKDOWN_RATIO * (line + self.small))
            self.line = _line(pieces, plain, 1 / (line + self.small))
        self.expected = (self.line[0] + self.line[1] * pieces) * np.exp(logs.sum(0))
        # Each factor would explain some of even pure noise, which Akaike's penalty takes back.
        self.error = self._misses(seconds, self.expected).var() * np.exp(2 * penalty / len(rows))

    def extensions(self) -> Iterator["_Fit"]:
        """The fits with one attribute more."""
        bookings, rows, _ = self._given
        for name in bookings.categories:
            if name in bookings.numbers and not self.quantity:
                if (~np.isnan(bookings.numbers[name][rows])).sum() >= MIN_STEPS:
                    yield _Fit(*self._given, name, self.kinds)
            elif name not in (*self.kinds, *bookings.numbers):
                yield _Fit(*self._given, self.quantity, [*self.kinds, name])

    def _misses(self, seconds: Floats, expected: Floats) -> Floats:
        ratios = (seconds + self.small) / (expected + self.small)
        misses: Floats = np.log(ratios.clip(1 / BREAKDOWN_RATIO**2, BREAKDOWN_RATIO))
        return misses


def _line(x: Floats, y: Floats, weights: Floats) -> tuple[float, float]:
    """Weighted least squares, with neither the intercept nor the slope under zero."""
    from scipy.optimize import nnls

    (intercept, slope), _ = nnls(np.column_stack([weights, x * weights]), y * weights)
    return float(intercept), float(slope)
