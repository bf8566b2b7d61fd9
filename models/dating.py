"""Turns forecast work into dates, in epoch seconds. Every date of a forecast is made here."""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.vocabulary import START
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.quantiles import MEDIAN

RouteList = Sequence[tuple[str, ...]]


def own_step_times(unattended: Collection[str], activities: Sequence[str], times: Floats) -> Floats:
    """The `own_steps` of cases whose last steps have these activities and times.

    It is NaN before a case's first step, and after an unattended one: an oven that finishes at
    night does not show that anyone is at work.
    """
    return np.where(_is_among({START, *unattended}, activities), np.nan, times)


def date_forecasts(
    working_time: WorkingTime,
    unattended: Collection[str],
    starts: Floats,
    own_steps: Floats,
    remaining_work: Floats,
    routes: RouteList,
    step_work: Floats,
) -> tuple[Floats, Floats]:
    """Each case's finish, [cases, levels], and the dates of all the routes' steps, end to end.

    `step_work` is the work from the case's start to the end of each step, so it does not fall
    along a route. The last step is dated at the median finish, and none after it. Take `own_steps`
    from `Forecasts.own_steps` or `own_step_times`, since not every last step counts as one.
    """
    lengths = np.fromiter(map(len, routes), np.int64, len(routes))
    cases, goes_on = np.arange(len(routes)).repeat(lengths), lengths > 0
    last, median = (lengths.cumsum() - 1)[goes_on], remaining_work[:, MEDIAN]
    step_work = np.minimum(step_work, median[cases])
    step_work[last] = median[goes_on]

    runs_alone = _is_among(unattended, list(chain.from_iterable(routes))) if unattended else None
    if runs_alone is None or not runs_alone.any():
        # One call dates both, since a call's fixed cost is most of what one event pays.
        owners = np.concatenate([np.arange(len(routes)).repeat(remaining_work.shape[1]), cases])
        work = np.concatenate([remaining_work.ravel(), step_work])
        dates, size = working_time.date_after(starts, work, own_steps, owners), remaining_work.size
        return dates[:size].reshape(remaining_work.shape), dates[size:]

    steps = _date_legs(working_time, starts, own_steps, cases, runs_alone, step_work)
    # The other quantiles keep their proportion to the median, on the clock of the last step.
    finish = working_time.date_after(starts, remaining_work, own_steps)
    mixed = np.unique(cases[runs_alone])
    ends = (lengths.cumsum() - 1)[mixed]
    for clock, is_its in _clocks(working_time, runs_alone[ends]):
        rows, dated = mixed[is_its], steps[ends[is_its]]
        spanned = clock.work_between(starts[rows], dated, own_steps[rows])
        scale = np.divide(spanned, median[rows], out=np.ones(len(rows)), where=median[rows] > 0)
        dates = clock.date_after(
            starts[rows], remaining_work[rows] * scale[:, None], own_steps[rows]
        )
        finish[rows] = around_median(dates, dated)
    return finish, steps


def date_next_steps(
    working_time: WorkingTime,
    unattended: Collection[str],
    starts: Floats,
    own_steps: Floats,
    next_work: Floats,
    routes: RouteList,
) -> Floats:
    """The dates of the next step, [cases, levels], on the clock of each route's first activity."""
    runs_alone = _is_among(unattended, [route[0] if route else START for route in routes])
    dates = np.empty_like(next_work)
    for clock, rows in _clocks(working_time, runs_alone):
        dates[rows] = clock.date_after(starts[rows], next_work[rows], own_steps[rows])
    return dates


def around_median(quantiles: Floats, medians: Floats) -> Floats:
    """The quantiles with these medians. Any that would then be out of order join the median."""
    low, high, middle = quantiles[:, :MEDIAN], quantiles[:, MEDIAN + 1 :], medians[:, None]
    return np.hstack([np.minimum(low, middle), middle, np.maximum(high, middle)])


def _date_legs(
    working_time: WorkingTime,
    starts: Floats,
    own_steps: Floats,
    cases: Ints,
    runs_alone: Bools,
    step_work: Floats,
) -> Floats:
    """The steps' dates. A route's legs are attended and unattended in turn, each on its clock."""
    first = cases.searchsorted(cases)
    turns = np.append(0, runs_alone[1:] != runs_alone[:-1]).cumsum()
    legs = turns - turns[first] + runs_alone[first]  # The odd ones are unattended.
    dates, begun, done = np.empty_like(step_work), starts.copy(), np.zeros(len(starts))
    for leg in range(legs.max() + 1):
        clock = working_time.around_the_clock if leg % 2 else working_time
        steps = np.flatnonzero(legs == leg)
        whose = cases[steps]
        dates[steps] = clock.date_after(begun, step_work[steps] - done[whose], own_steps, whose)
        ends = steps[np.diff(whose, append=-1) != 0]
        begun[cases[ends]], done[cases[ends]] = dates[ends], step_work[ends]
    return dates


def _clocks(working_time: WorkingTime, runs_alone: Bools) -> list[tuple[WorkingTime, Bools]]:
    """The two clocks, each with the steps that run on it."""
    return [(working_time, ~runs_alone), (working_time.around_the_clock, runs_alone)]


def _is_among(names: Collection[str], activities: Sequence[str]) -> Bools:
    return np.fromiter(map(frozenset(names).__contains__, activities), bool, len(activities))
