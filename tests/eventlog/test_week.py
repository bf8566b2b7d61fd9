import numpy as np
import pytest

from floorcast.eventlog.durations import DAY, HOUR, WEEK
from floorcast.eventlog.week import Week, weekly_pace

FIVE_DAYS = np.arange(0.0, 5 * DAY, HOUR)
PACE = weekly_pace(FIVE_DAYS, span_seconds=10 * WEEK)


@pytest.fixture
def week():
    """Of a plant that works through the first five days of the week."""
    return Week(PACE)


def working_seconds(starts, seconds):
    """The pace, added up hour by hour over so many seconds on the wall."""
    pace = np.tile(PACE / PACE.mean(), 200)
    hours, worked = np.arange(len(pace) + 1) * HOUR, np.append(0, pace.cumsum()) * HOUR
    return np.interp(starts + seconds, hours, worked) - np.interp(starts, hours, worked)


def test_work_that_runs_into_the_weekend_ends_after_it(week):
    first_day, last_day = np.array([[0.5], [4.5]]) * DAY
    day_of_work = working_seconds(first_day, np.array([1.0 * DAY]))
    assert 2.5 < week.wall_seconds(last_day, day_of_work) / DAY < 3


def test_the_working_clock_and_the_wall_clock_undo_each_other(week):
    now = np.linspace(0, WEEK - 1, 50)[:, None]
    seconds = np.tile(np.logspace(-2, 8, 30), (50, 1))
    again = week.wall_seconds(now, working_seconds(now, seconds))
    np.testing.assert_allclose(again, seconds, rtol=1e-7, atol=1e-7)


def test_a_short_log_teaches_no_rhythm():
    assert (weekly_pace(FIVE_DAYS, span_seconds=5 * DAY) == 1).all()
