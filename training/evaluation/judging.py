"""From a contender's forecasts on each fold to its result, overall and by prefix length."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf

import numpy as np
import polars as pl

from floorcast.models.rules import Rulebook
from floorcast.training import scoring
from floorcast.training.evaluation.results import Result
from floorcast.training.suffix_measures import conformance, continued

PREFIX_BANDS = (*range(11), 15, 20, 30, 50, 100, inf)  # where each ends
RULE_FIGURES = ["compliance", "fitness"]


@dataclass(frozen=True)
class Judge:
    folds: list[scoring.Outcomes]
    rules: Rulebook | None
    steady: Sequence[str]
    """The attributes that hold for a case's forecast steps too."""

    def result(self, name: str, guesses: list[scoring.Guesses]) -> Result:
        marks = pl.concat(map(self._mark, guesses, self.folds), how="diagonal")
        by_prefix = {}
        for before, last in pairwise(PREFIX_BANDS):
            first = before + 1
            label = f"{first}+" if last == inf else f"{first}-{last}" if last > first else f"{last}"
            if len(band := marks.filter(pl.col("position").is_between(first, last))):
                by_prefix[label] = scoring.summarise(band)
        margins = scoring.margins(marks.drop(RULE_FIGURES, strict=False))
        return Result(name, scoring.summarise(marks), margins, by_prefix)

    def _mark(self, guesses: scoring.Guesses, outcomes: scoring.Outcomes) -> pl.DataFrame:
        marks = scoring.mark(guesses, outcomes)
        if not self.rules or not guesses.routes:
            return marks
        # Conformance is a figure of many cases, so each row has that of its prefix length.
        figures = np.zeros((len(outcomes), len(RULE_FIGURES)))
        for position in np.unique(outcomes.position).tolist():
            rows = np.flatnonzero(outcomes.position == position).tolist()
            wholes = [
                continued(outcomes.traces[outcomes.trace[row]][:position], guesses.routes[row])
                for row in rows
            ]
            figures[rows] = conformance(wholes, self.rules, self.steady)
        return marks.hstack(pl.DataFrame(figures, RULE_FIGURES, orient="row"))
