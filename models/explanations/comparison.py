"""What-if: a case's forecast with other attributes or another next machine, beside its own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from statistics import median

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.arrays import Floats
from floorcast.eventlog.durations import HOUR
from floorcast.eventlog.messages.schema import Attributes, Value
from floorcast.eventlog.vocabulary import START, Trace
from floorcast.models.explanations.case_variants import CaseVariants
from floorcast.models.explanations.forecast_summary import CAUTION, ForecastSummary, summaries
from floorcast.models.explanations.given_values import (
    check_attribute,
    checked_values,
    listed,
    numbers_seen,
)
from floorcast.models.explanations.past_cases import (
    MIN_VISITS,
    by_activity,
    training_cases,
    visit_work,
    visits,
)
from floorcast.models.features.featurizer import ReadingColumn
from floorcast.models.inference import Estimates
from floorcast.models.model import Model
from floorcast.models.quantiles import MEDIAN

NEXT_RESOURCE = "resource"  # No attribute of a log can have this name.
MAX_VALUES = 30
SWEPT_QUANTILES = np.linspace(0, 1, 11)
READS_NO_ATTRIBUTES = "This model's preset reads no attributes, so none changes its forecast."


class Scenario(Struct):
    """The forecast after some changes, and how far it is from the case's own."""

    changes: Attributes
    """The next machine is under `resource`."""
    forecast: ForecastSummary
    days: float
    """What the changes add to the remaining time."""
    risk_points: float | None
    machine_hours: float = 0
    """The working hours that the next machine adds, against the usual mix of machines."""


class Comparison(Struct):
    """A case's own forecast, beside those of one or more scenarios."""

    case_id: str
    forecast: ForecastSummary
    """The forecast with no change."""
    scenarios: list[Scenario]
    notes: list[str]
    caution: str = CAUTION


def what_if(
    model: Model,
    events: Trace,
    changes: Mapping[str, Value],
    due: datetime | None = None,
    next_step: str | None = None,
) -> Comparison:
    """One scenario with all of `changes`: attributes, and the next machine as `resource`.

    The machine is for `next_step` if it has done that, and else for its likeliest step.
    """
    case = CaseVariants(model, events, due)
    attributes = {name: value for name, value in changes.items() if name != NEXT_RESOURCE}
    values, notes = checked_values(model, attributes)
    estimates, variants = _with_attributes(case, [values])
    delay = 0.0
    if NEXT_RESOURCE in changes:
        values[NEXT_RESOURCE] = machine = str(changes[NEXT_RESOURCE])
        activity = _next_activity(case, estimates.chances[1], machine, next_step)
        delays = _delays(case, variants[1], estimates.next_seconds[1, MEDIAN], activity)
        delay = delays.get(machine, 0)
        notes.append(f"Supposing that {activity} comes next.")
        if machine not in delays:
            notes.append(f"The log has too little of {machine} to tell it from the others.")
    return _compared(case, [values], estimates, notes, [delay])


def sweep(
    model: Model,
    events: Trace,
    attribute: str,
    due: datetime | None = None,
    next_step: str | None = None,
) -> Comparison:
    """A scenario for each usual value of an attribute, or with `resource` each next machine.

    The machines are those of `next_step`, which unless given is the likeliest.
    """
    case, vocabulary = CaseVariants(model, events, due), model.card.vocabulary
    if attribute == NEXT_RESOURCE:
        return _sweep_machines(case, next_step)
    check_attribute(vocabulary, attribute)
    values: Sequence[Value] = vocabulary.categories.get(attribute, [])
    notes = []
    if len(values) > MAX_VALUES:
        notes.append(f"The {MAX_VALUES} commonest of {len(values):,} values.")
    if not values and (numbers := numbers_seen(model, attribute)):
        values = np.unique(np.quantile(numbers, SWEPT_QUANTILES, method="nearest")).tolist()
    changes: list[Attributes] = [{attribute: value} for value in values[:MAX_VALUES]]
    return _compared(case, changes, _with_attributes(case, changes)[0], notes, [0] * len(changes))


def _sweep_machines(case: CaseVariants, next_step: str | None) -> Comparison:
    estimates, variants = _with_attributes(case, [])
    activity = _next_activity(case, estimates.chances[0], None, next_step)
    delays = _delays(case, variants[0], estimates.next_seconds[0, MEDIAN], activity)
    repeated = estimates.take([0] * (1 + len(delays)))
    notes = [f"Supposing that {activity} comes next."]
    if len(delays) < 2:
        notes.append("The log shows no choice of machines for that step.")
    changes: list[Attributes] = [{NEXT_RESOURCE: machine} for machine in delays]
    return _compared(case, changes, repeated, notes, list(delays.values()))


def _with_attributes(case: CaseVariants, changes: Sequence[Attributes]) -> tuple[Estimates, Floats]:
    """The estimates and readings of the case as it is, and then with each of the changes."""
    last = case.last
    rows = [replace(last, attributes=last.attributes | each) for each in [{}, *changes]]
    variants = case.with_rows(rows)
    return case.run(variants), variants


def _next_activity(
    case: CaseVariants, chances: Floats, machine: str | None, expected: str | None
) -> str:
    """The expected or likeliest step that the machine has done. A repeat is the last resort."""
    vocabulary, resources_of = case.model.card.vocabulary, case.model.card.habits.resources
    likeliest = [vocabulary.activities[number] for number in (-chances).argsort()]
    likeliest.sort(key=lambda name: name == case.last.activity)
    for activity in [expected, *likeliest] if expected else likeliest:
        if machine is None or machine in resources_of.get(activity, ()):
            return str(activity)
    raise FloorcastError(
        f"the model knows no resource {machine!r}; it knows {listed(vocabulary.resources)}"
    )


def _delays(case: CaseVariants, readings: Floats, wait: float, activity: str) -> dict[str, float]:
    """By machine, the work that it adds in seconds, against the usual mix of machines.

    The model is told of a machine only once its step is done. So the step's own time is the
    log's median for that machine, and the model says how the case would go on from there.
    """
    model, took, working_time = case.model, defaultdict(list), case.model.working_time()
    past = by_activity(map(visits, training_cases(model))).get(activity, [])
    for visit, work in zip(past, visit_work(model, working_time, past).tolist(), strict=True):
        if visit.last.resource:
            took[visit.last.resource].append(work)
    busiest = sorted(took, key=lambda machine: -len(took[machine]))[:MAX_VALUES]
    if not (machines := sorted(name for name in busiest if len(took[name]) >= MIN_VISITS)):
        return {}

    known = model.card.vocabulary
    numbers = [known.resources.index(m) + 1 if m in known.resources else 0 for m in machines]
    variants = np.tile(readings, (len(machines), 1, 1))
    steps = model.featurizer.imagine(
        variants[:, -1], *map(np.array, (known.activities.index(activity), numbers, wait))
    )
    if case.last.activity == START:  # A first step takes the place of the start.
        steps, variants = np.where(np.isnan(steps), variants[:, 0], steps), variants[:, :0]
    after = case.run(np.concatenate([variants, steps[:, None]], axis=1))
    done = steps[:, ReadingColumn.TIME]
    left = working_time.work_between(done, done + after.remaining_seconds[:, MEDIAN], done)
    seconds = (1 - after.end_probability) * left
    seconds += [median(took[machine]) for machine in machines]
    seconds -= np.average(seconds, weights=[len(took[machine]) for machine in machines])
    return dict(zip(machines, seconds.tolist(), strict=True))


def _compared(
    case: CaseVariants,
    changes: list[Attributes],
    estimates: Estimates,
    notes: list[str],
    delays: Sequence[float],
) -> Comparison:
    """The first row of the estimates is the case's own. `delays` are the next machines'."""
    clock = case.clock
    ends = clock.moved(clock.start + estimates.remaining_seconds, np.array([0, *delays])[:, None])
    estimates = estimates._replace(remaining_seconds=ends - clock.start)
    own, *others = summaries(case, estimates)
    risks = case.risks(estimates)
    points = (100 * (risks[1:] - risks[0])).round(2).tolist()
    scenarios = [
        Scenario(
            change,
            other,
            round(other.days - own.days, 4),
            added if case.due else None,
            round(delay / HOUR, 4),
        )
        for change, other, added, delay in zip(changes, others, points, delays, strict=True)
    ]
    asks_attributes = any(name != NEXT_RESOURCE for change in changes for name in change)
    if asks_attributes and not case.model.card.config.reads_attributes:
        notes = [*notes, READS_NO_ATTRIBUTES]
    return Comparison(case.last.case_id, own, scenarios, notes)
