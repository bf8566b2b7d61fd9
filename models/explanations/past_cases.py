"""Finds similar cases, and their visits to activities, in the model's training sample."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain, groupby
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from floorcast.eventlog import Event, FloorcastError
from floorcast.eventlog.arrays import Floats
from floorcast.eventlog.vocabulary import START, Trace
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.dating import own_step_times
from floorcast.models.explanations.case_variants import case_attributes
from floorcast.models.model import Model

MIN_SIMILAR_CASES = 30
MIN_VISITS = 5  # Fewer say nothing of the usual pace.
ROWS_A_CASE = 4  # so that a few long cases do not speak for all


class Visit(NamedTuple):
    """A case's stay at one activity, however many bookings it took."""

    last: Event
    first_index: int
    bookings: int
    seconds: float
    """From the end of the visit before, or else from the start of the case."""
    follows: str
    """The activity of the visit before, or `START`."""

    @property
    def position(self) -> int:
        """The place of its last booking in the case, counted from 1."""
        return self.first_index + self.bookings


class SimilarCase(NamedTuple):
    """Another case, up to the point at which it was where the explained case is."""

    row: Event
    """A whole row of the log, with all that was known of its case."""
    events: Trace


def start_of(trace: Trace) -> datetime:
    """When work on a case began."""
    return min(trace[0].start_timestamp or trace[0].timestamp, trace[0].timestamp)


def visits(trace: Trace) -> list[Visit]:
    """A case's visits in order. Bookings in a row on one activity are one visit."""
    found, done, since = [], 0, start_of(trace)
    for _, group in groupby(trace, lambda event: event.activity):
        last = (bookings := list(group))[-1]
        seconds = (last.timestamp - since).total_seconds()
        follows = trace[done - 1].activity if done else START
        found.append(Visit(last, done, len(bookings), seconds, follows))
        done, since = done + len(bookings), last.timestamp
    return found


def visit_work(model: Model, working_time: WorkingTime, same_activity: Sequence[Visit]) -> Floats:
    """The working seconds that each of some visits to one activity took."""
    unattended = model.card.unattended
    if same_activity and same_activity[0].last.activity in unattended:
        working_time = working_time.around_the_clock
    ends = np.array([visit.last.timestamp.timestamp() for visit in same_activity])
    starts = ends - [visit.seconds for visit in same_activity]
    own_steps = own_step_times(unattended, [visit.follows for visit in same_activity], starts)
    return working_time.work_between(starts, ends, own_steps) if same_activity else ends


def training_cases(model: Model) -> list[list[Event]]:
    if not (cases := model.cases()):
        raise FloorcastError("the model has kept none of its training cases; train it again")
    return cases


def by_activity(case_visits: Iterable[list[Visit]]) -> dict[str, list[Visit]]:
    found = defaultdict(list)
    for visit in chain.from_iterable(case_visits):
        found[visit.last.activity].append(visit)
    return dict(found)


def similar_cases(model: Model, last: Event, count: int) -> list[SimilarCase]:
    """Up to `count` other cases of the log, as they were at the activity of `last`.

    At a rare activity, other cases make up the number. Those give only the attributes that describe
    a case.
    """
    cases = [trace for trace in training_cases(model) if trace[0].case_id != last.case_id]
    draw, places, found = Random(0).sample, [], []
    for trace in cases:
        there = [(trace, n) for n, event in enumerate(trace) if event.activity == last.activity]
        places += there if len(there) <= ROWS_A_CASE else draw(there, ROWS_A_CASE)
    for trace, index in draw(places, min(count, len(places))):
        row, events = trace[index], trace[: index + 1]
        attributes = row.attributes | case_attributes(model, events)
        found.append(SimilarCase(replace(row, attributes=attributes), events))
    if len(found) < MIN_SIMILAR_CASES:
        steady = model.card.vocabulary.steady
        of_step = {name: value for name, value in last.attributes.items() if name not in steady}
        found += [
            SimilarCase(replace(last, attributes=of_step | case_attributes(model, trace)), trace)
            for trace in draw(cases, min(count - len(found), len(cases)))
        ]
    return found
