"""Where a case has lost time, and by LIME what pushes the time that remains."""

from datetime import datetime
from typing import Literal

import numpy as np
from msgspec import Struct

from floorcast.eventlog.arrays import Floats
from floorcast.eventlog.messages.schema import Value
from floorcast.eventlog.vocabulary import Trace, as_category
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.explanations import surrogate
from floorcast.models.explanations.case_variants import CaseVariants
from floorcast.models.explanations.forecast_summary import CAUTION, ForecastSummary, summaries
from floorcast.models.explanations.lost_time import LostTime, lost_time
from floorcast.models.explanations.past_cases import similar_cases
from floorcast.models.explanations.step_variants import StepVariants
from floorcast.models.features.featurizer import ReadingColumn
from floorcast.models.model import Model

SIMILAR_CASES = 256


class Factor(Struct, omit_defaults=True):
    """One thing about a case, and how it pushes the time that remains."""

    kind: Literal["attribute", "resource", "step", "queues"]
    """Only the board and `floorcast explain` know the queues."""
    name: str
    """The attribute, or the activity of the step."""
    value: Value
    """The attribute's value, or the step's resource."""
    label: str
    """In words, for a table."""
    days: float
    """What it adds to the remaining time, against what similar cases have in its place."""
    risk_points: float | None
    """What it adds to the chance of being late, in percentage points."""
    position: int | None = None
    """For a step, the place of its last booking in the case, counted from 1."""
    done: datetime | None = None
    """For a step, the time of that booking."""


class Explanation(Struct):
    """A case's forecast, where it has lost time, and what pushes the time that remains."""

    case_id: str
    timestamp: datetime
    due: datetime | None
    forecast: ForecastSummary
    lost_time: list[LostTime]
    """The worst first."""
    usual_days: float
    """The mean forecast for this case's steps with other cases' attributes."""
    usual_late_probability: float | None
    factors: list[Factor]
    """The strongest first. They interact, so they need not add up to anything."""
    samples: int
    caution: str = CAUTION


def explain(
    model: Model,
    events: Trace,
    due: datetime | None = None,
    working_time: WorkingTime | None = None,
    now: datetime | None = None,
) -> Explanation:
    """Explains the forecast after the last of `events`. Unless given, `due` is their latest.

    Lost time is counted on `working_time`, or else the model's. It includes the wait until `now`.
    """
    case = CaseVariants(model, events, due)
    others = similar_cases(model, case.last, SIMILAR_CASES)
    with_rows = case.with_rows([case.last, *(other.row for other in others)])
    step_variants = StepVariants(case, events, others)
    estimates = case.run(
        np.concatenate([with_rows, step_variants.variants]),
        np.concatenate([np.ones(with_rows.shape[:2], dtype=bool), step_variants.kept]),
    )

    targets = np.column_stack([estimates.days, 100 * np.nan_to_num(case.risks(estimates))])
    of_rows, of_steps = np.split(targets, [len(with_rows)])
    factors = _row_factors(case, with_rows[:, -1], of_rows)
    factors += _step_factors(case, step_variants, of_steps)
    usual_days, usual_points = of_rows[1:].mean(0).tolist()
    return Explanation(
        case_id=case.last.case_id,
        timestamp=case.last.timestamp,
        due=case.due,
        forecast=summaries(case, estimates.take([0]))[0],
        lost_time=lost_time(model, events, working_time or model.working_time(), now),
        usual_days=round(usual_days, 4),
        usual_late_probability=round(usual_points / 100, 4) if case.due else None,
        factors=sorted(factors, key=lambda factor: -abs(factor.days)),
        samples=len(targets),
    )


def _row_factors(case: CaseVariants, rows: Floats, targets: Floats) -> list[Factor]:
    last, featurizer = case.last, case.model.featurizer
    coded = len(featurizer.coded) - 1  # the resource, then the categories
    columns = rows[:, ReadingColumn.RESOURCE :].T
    terms = [*map(surrogate.category, columns[:coded]), *map(surrogate.number, columns[coded:])]
    of_resource, *of_attributes = surrogate.row_effects(terms, targets)
    factors = []
    for name, effect in zip(featurizer.attributes, of_attributes, strict=True):
        value = last.attributes.get(name)
        label = f"no {name}" if value is None else f"{name} = {as_category(value)}"
        factors.append(Factor("attribute", name, value, label, *_in_units(case, effect)))
    if last.resource:
        label, units = f"{last.activity} on {last.resource}", _in_units(case, of_resource)
        factors.append(Factor("resource", last.activity, last.resource, label, *units))
    return factors


def _step_factors(case: CaseVariants, step_variants: StepVariants, targets: Floats) -> list[Factor]:
    if not step_variants.steps:
        return []
    factors, effects = [], surrogate.step_effects(step_variants.swapped, targets)
    for step, effect in zip(step_variants.steps, effects, strict=True):
        last, units = step.last, _in_units(case, effect)
        label = f"what step {step.position}, {last.activity}, foretells"
        factors.append(
            Factor(
                "step", last.activity, last.resource, label, *units, step.position, last.timestamp
            )
        )
    return factors


def _in_units(case: CaseVariants, effect: Floats) -> tuple[float, float | None]:
    """An effect in days, and in points of risk if the case has a due date."""
    days, points = effect.tolist()
    return round(days, 4), round(points, 2) if case.due else None
