"""Runs every leak test on every attribute, on a sample of the log's cases.

A loosely tied column, such as a total cost, passes. So does a route's variant where routes are few
and fixed, or nearly all unique.
"""

from collections.abc import Sequence
from random import Random

import numpy as np

from floorcast.eventlog.ends import unfinished_cases
from floorcast.eventlog.leakage import words
from floorcast.eventlog.leakage.agreement import MIN_EVIDENCE, codes
from floorcast.eventlog.leakage.routes import RouteLeaks
from floorcast.eventlog.leakage.sample import StepSample
from floorcast.eventlog.leakage.times import TimeLeaks
from floorcast.eventlog.vocabulary import Trace

MAX_CASES = 2000
MAX_STATES = 10


def hindsight_attributes(
    traces: Sequence[Trace],
    unfinished: Sequence[bool] | None = None,
    timezone: str = "UTC",
) -> dict[str, str]:
    """The attributes that a live event could not know yet, each with the reason.

    Each trace is one case's events in time order. `unfinished` is inferred unless given.
    """
    if unfinished is None:
        unfinished = unfinished_cases(traces).unfinished
    cases = list(zip(traces, unfinished, strict=True))
    finished = _sample_cases([trace for trace, is_open in cases if not is_open and len(trace) > 1])
    if not finished:
        return {}
    sample = StepSample(finished)
    columns = sample.columns()
    routes, times = RouteLeaks(sample), TimeLeaks(sample, timezone)
    reasons = {}
    for column in columns:
        views = [column, sample.presence(column)] if column.per_case else [column]
        tests = (finder.find(view) for view in views for finder in (routes, times))
        if leak := next(filter(None, tests), None):
            reasons[column.name] = f"it gives away {leak}"

    open_cases = _OpenCaseLeaks(
        finished, _sample_cases([trace for trace, is_open in cases if is_open])
    )
    changing = {column.name for column in columns if not column.per_case}
    for name in open_cases.names:
        if name not in changing and (leak := open_cases.find(name)):
            reasons.setdefault(name, f"it gives away {leak}")

    on_last_steps = (name for trace in finished for name in trace[-1].attributes)
    for name in dict.fromkeys([*(column.name for column in columns), *on_last_steps]):
        # An "end time" that changes from step to step is the step's own, and so no leak.
        if name not in changing and (leak := words.leak_by_name(name)):
            reasons.setdefault(name, f"by its name, it tells of each case {leak}")
    return reasons


class _OpenCaseLeaks:
    """Finds columns that show, on a case's first step, whether it was open at the export."""

    def __init__(self, finished: list[Trace], still_open: list[Trace]) -> None:
        self._firsts = [trace[0] for trace in finished + still_open]
        self.names = dict.fromkeys(name for event in self._firsts for name in event.attributes)
        self._is_open = np.repeat([False, True], [len(finished), len(still_open)])
        # Open cases are the recent ones, so an honest week of release tells them apart somewhat.
        # A column has to do far better than the best "open if started after this day".
        by_start = self._is_open[np.argsort([step.timestamp.timestamp() for step in self._firsts])]
        self._errors_by_start = len(finished) + np.where(by_start, 1, -1).cumsum().min(initial=0)

    def find(self, name: str) -> str | None:
        values = [event.attributes.get(name) for event in self._firsts]
        states = {str(value) for value in values if value is not None}
        state = codes(values if len(states) <= MAX_STATES else (v is None for v in values))
        cases, still_open = np.bincount(state), np.bincount(state, self._is_open)
        errors = np.minimum(still_open, cases - still_open).sum()
        if self._errors_by_start >= MIN_EVIDENCE + 3 * errors and not words.is_planned(name):
            return "whether the case was finished when the log was exported"
        return None


def _sample_cases(traces: list[Trace]) -> list[Trace]:
    return traces if len(traces) <= MAX_CASES else Random(0).sample(traces, MAX_CASES)
