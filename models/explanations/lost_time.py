"""Where a case has lost time against the usual, which is what the training cases took."""

from collections.abc import Sequence
from datetime import datetime
from itertools import chain, pairwise
from typing import Literal

import numpy as np
from msgspec import Struct

from floorcast.eventlog import Event
from floorcast.eventlog.arrays import Floats
from floorcast.eventlog.durations import HOUR
from floorcast.eventlog.vocabulary import Trace
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.dating import own_step_times
from floorcast.models.explanations.past_cases import (
    MIN_VISITS,
    by_activity,
    start_of,
    training_cases,
    visit_work,
    visits,
)
from floorcast.models.explanations.wording import working_duration
from floorcast.models.model import Model

# A time is clearly longer than usual if it passes all three of these.
TIMES_THE_MEDIAN = 1.5
UPPER_QUARTILE = 0.75
SHARE_OF_LEAD_TIME = 0.03  # This much of a usual case's whole time must have been lost.


class LostTime(Struct):
    """A step, or the wait since the last one, that took clearly longer than usual."""

    kind: Literal["step", "wait"]
    activity: str
    """The step's activity. For the wait, it is the last step's."""
    position: int
    """The place of that step's last booking in the case, counted from 1."""
    done: datetime
    """The time of that booking."""
    hours: float
    """Working hours, from the end of the step before."""
    usual_hours: float
    label: str


def lost_time(
    model: Model, events: Trace, working_time: WorkingTime, now: datetime | None
) -> list[LostTime]:
    """The steps that were slow and, given `now`, the wait until then. The worst comes first."""
    others = [trace for trace in training_cases(model) if trace[0].case_id != events[0].case_id]
    spans = [(start_of(trace).timestamp(), trace[-1].timestamp.timestamp()) for trace in others]
    lead_times = np.diff(working_time.worked(np.array(spans).reshape(-1, 2)))
    least = SHARE_OF_LEAD_TIME * float(np.median(lead_times)) if others else 0
    found = _slow_steps(model, events, others, working_time, least)
    if now:
        found += _long_wait(model, events, others, working_time, least, now)
    return sorted(found, key=lambda lost: lost.usual_hours - lost.hours)


def _slow_steps(
    model: Model, events: Trace, others: Sequence[Trace], working_time: WorkingTime, least: float
) -> list[LostTime]:
    past, found = by_activity(map(visits, others)), []
    for activity, own in by_activity([visits(events)]).items():
        usual = visit_work(model, working_time, past.get(activity, []))
        for visit, work in zip(own, visit_work(model, working_time, own).tolist(), strict=True):
            if _is_clearly_longer(work, usual, least):
                found.append(_described("step", visit.last, visit.position, work, usual))
    return found


def _long_wait(
    model: Model,
    events: Trace,
    others: Sequence[Trace],
    working_time: WorkingTime,
    least: float,
    now: datetime,
) -> list[LostTime]:
    """The usual wait runs from a booking of the same activity to the next booking."""
    last, pairs = events[-1], chain.from_iterable(map(pairwise, others))
    waits = [(a.timestamp, b.timestamp) for a, b in pairs if a.activity == last.activity]
    spans = [(a.timestamp(), b.timestamp()) for a, b in [(last.timestamp, now), *waits]]
    starts, ends = np.array(spans).T
    own_steps = own_step_times(model.card.unattended, [last.activity] * len(starts), starts)
    work = working_time.work_between(starts, ends, own_steps)
    if not _is_clearly_longer(work[0], work[1:], least):
        return []
    return [_described("wait", last, len(events), work.item(0), work[1:])]


def _is_clearly_longer(work: float, usual: Floats, least: float) -> bool:
    if len(usual) < MIN_VISITS:
        return False
    median, upper = np.quantile(usual, [0.5, UPPER_QUARTILE])
    return bool(work > max(TIMES_THE_MEDIAN * median, upper, median + least))


def _described(
    kind: Literal["step", "wait"], last: Event, position: int, work: float, usual: Floats
) -> LostTime:
    activity, median = last.activity, float(np.median(usual))
    what = f"{activity} took" if kind == "step" else f"Since {activity} it has waited"
    label = f"{what} {working_duration(work)}, where {working_duration(median)} is usual"
    hours, usual_hours = round(work / HOUR, 4), round(median / HOUR, 4)
    return LostTime(kind, activity, position, last.timestamp, hours, usual_hours, label)
