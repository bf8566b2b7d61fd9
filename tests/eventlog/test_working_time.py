from datetime import UTC, date, datetime
from math import inf, isnan, nan

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from floorcast.eventlog import Calendar
from floorcast.eventlog.calendar import Timetable
from floorcast.eventlog.durations import DAY, HOUR
from floorcast.eventlog.week import shifts_around
from floorcast.eventlog.working_time import Period, WorkingTime

MONDAY = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
DAYS = Calendar(shifts=["08:00-16:00"], holidays=[date(2027, 1, 13)])  # the second Wednesday
PLANT = WorkingTime(DAYS.timetable())

hours = st.integers(0, 21 * 24)
periods = st.lists(st.tuples(hours, st.integers(0, 100), st.booleans()), max_size=4)


def at(day, hour):
    return MONDAY + day * DAY + hour * HOUR


def date_after(plant, start, work_hours, own_step=nan):
    return plant.date_after(*np.array([[start], [work_hours * HOUR], [own_step]]))[0]


def open_hours(given_periods, own_step):
    """Whether each hour from Monday on is open for a case, worked out hour by hour."""
    is_declared = [hour // 24 == 9 for hour in range(150 * 24)]
    is_open = [
        h // 24 % 7 < 5 and 8 <= h % 24 < 16 and not shut for h, shut in enumerate(is_declared)
    ]
    for start, length, available in given_periods:
        is_open[start : start + length] = [available] * length
        is_declared[start : start + length] = [not available] * length
    # A step at closing time belongs to the shift that has just ended, and opens none.
    if own_step is not None and not (
        is_open[own_step] or is_open[own_step - 1] or is_declared[own_step]
    ):
        for hour in range(own_step, own_step + 8):
            is_open[hour] = not is_declared[hour]
    return is_open, is_declared


@settings(max_examples=150)
@example([], 4 * 24 + 16, 0, [1])
@given(periods, hours, st.none() | st.integers(0, 10), st.lists(st.integers(1, 200), min_size=1))
def test_work_and_dates_agree_with_a_count_hour_by_hour(given_periods, start, silence, halves):
    own_step = None if silence is None else max(start - silence, 0)
    is_open, is_declared = open_hours(given_periods, own_step)
    plant = WorkingTime(
        PLANT.timetable, [Period(at(0, h), at(0, h + n), up) for h, n, up in given_periods]
    )
    starts, own = np.array([[at(0, start)], [nan if own_step is None else at(0, own_step)]])
    work = np.array([halves]) * HOUR / 2

    ahead = [hour for hour in range(start, len(is_open)) if is_open[hour]]
    dates = plant.date_after(starts, work, own)
    assert dates[0].tolist() == [at(0, ahead[half // 2] + half % 2 / 2) for half in halves]
    assert plant.work_between(starts, dates, own).tolist() == work.tolist()
    resumes = start if start == own_step else ahead[0]
    assert plant.date_after(starts, np.zeros(1), own) == at(0, resumes)
    assert plant.is_closed_by_declaration(at(0, np.arange(600))).tolist() == is_declared[:600]


def test_a_job_on_a_saturday_takes_minutes_and_a_long_one_goes_on_on_monday():
    saturday = at(5, 10)
    assert date_after(PLANT, saturday, 0.05, own_step=saturday) == saturday + 180
    assert date_after(PLANT, saturday, 10, own_step=saturday) == at(7, 10)
    assert date_after(PLANT, saturday, 0.05, own_step=at(4, 15)) == at(7, 8) + 180


def test_a_holiday_yields_to_an_available_period_and_not_to_an_own_step():
    holiday = at(9, 10)
    assert date_after(PLANT, holiday, 1, own_step=holiday) == at(10, 9)
    extra = WorkingTime(PLANT.timetable, [Period(at(9, 8), at(9, 12), True)])
    assert date_after(extra, holiday, 1, own_step=holiday) == at(9, 11)


def test_unattended_time_runs_at_night_and_stops_for_a_declared_closure():
    assert date_after(PLANT.around_the_clock, at(4, 15), 12) == at(5, 3)
    assert date_after(PLANT.around_the_clock, at(8, 15), 12) == at(10, 3)


@pytest.mark.parametrize("own_step", [nan, at(5, 10)])
def test_a_time_that_is_unending_or_unknown_stays_so(own_step):
    starts, own, odd = np.array([at(5, 10)]), np.array([own_step]), np.array([[inf, nan]])
    for unending, unknown in (
        *PLANT.date_after(starts, odd, own),
        *PLANT.work_between(starts, odd, own),
    ):
        assert unending == inf and isnan(unknown)


def test_a_closure_of_decades_and_work_of_decades_end_in_open_hours():
    shut = WorkingTime(PLANT.timetable, [Period(at(0, 0), at(7 * 2000, 0), False)])
    assert date_after(shut, at(0, 9), 1) == at(7 * 2000, 9)
    assert date_after(WorkingTime(PLANT.ordinary.timetable), at(0, 9), 40 * 2000) == at(7 * 2000, 9)


def test_many_cases_at_once_get_the_dates_that_they_get_alone():
    random = np.random.default_rng(0)
    starts, work = at(0, random.uniform(0, 500, 600)), random.exponential(5 * HOUR, 600)
    work[0] = nan
    alone = [date_after(PLANT, s, w / HOUR, s) for s, w in zip(starts, work, strict=True)]
    np.testing.assert_allclose(PLANT.date_after(starts, work, starts), alone, rtol=0, atol=1e-5)


def test_learned_hours_follow_summer_time():
    nights = [hour for hour in range(168) if not 8 <= hour % 24 < 16]
    plant = WorkingTime(Timetable(shifts_around(nights), "Europe/Berlin"))
    for month, opening in ((1, 7), (7, 6)):
        midnight = datetime(2027, month, 5, tzinfo=UTC).timestamp()
        assert date_after(plant, midnight, 0) == midnight + opening * HOUR
