"""Forecasts for held-out cases that owe nothing to those cases.

The held-out cases give the blend's weights and the calibration, and are too few to be shared out.
So each third of them is forecast with what the other two gave.
"""

from copy import copy
from itertools import chain
from typing import Any

import numpy as np

from floorcast.models import Model
from floorcast.models.blend import Weights
from floorcast.training.calibrating import first_stretches
from floorcast.training.scoring import ForecastTable, Outcomes, served
from floorcast.training.weighing import Evidence

PARTS = 3


class HeldOutForecasts:
    """The forecasts of a model that has all the members of its blend, and no calibration."""

    def __init__(self, model: Model, evidence: Evidence, outcomes: Outcomes) -> None:
        self._model, self._outcomes = model, outcomes
        places = np.arange(len(outcomes.cases))
        self._parts = np.array_split(places, min(PARTS, len(places)))
        self._weights = [evidence.weights(np.delete(places, part)) for part in self._parts]
        self._raw_parts: dict[tuple[int, str], ForecastTable] = {}

    def raw(self) -> ForecastTable:
        """The forecasts before calibration, to which the model's own is fitted."""
        return _joined([self._raw(part, weights) for part, weights in enumerate(self._weights)])

    def calibrated(self) -> ForecastTable:
        """The forecasts to report. No interval was fitted to the outcome that judges it."""
        tables = []
        for part, weights in enumerate(self._weights):
            model = self._weighted(weights)
            if others := [other for other in range(len(self._parts)) if other != part]:
                raw = _joined([self._raw(other, weights) for other in others])
                calibration = first_stretches(model, raw, self._outcomes_of(others))
                model.card = model.card.model_copy(update={"calibration": calibration})
            tables.append(served(model, self._outcomes_of([part])))
        return _joined(tables)

    def _raw(self, part: int, weights: Weights) -> ForecastTable:
        if (key := (part, str(weights))) not in self._raw_parts:
            self._raw_parts[key] = served(self._weighted(weights), self._outcomes_of([part]))
        return self._raw_parts[key]

    def _weighted(self, weights: Weights) -> Model:
        model = copy(self._model)
        model.blend = model.blend.weighted(weights)
        return model

    def _outcomes_of(self, parts: list[int]) -> Outcomes:
        places = np.concatenate([self._parts[part] for part in parts])
        whole = self._outcomes
        return Outcomes(whole.history, whole.cases[places], whole.share)


def _joined(tables: list[ForecastTable]) -> ForecastTable:
    columns: list[Any] = [
        list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
        for parts in zip(*tables, strict=True)
    ]
    return ForecastTable(*columns)
