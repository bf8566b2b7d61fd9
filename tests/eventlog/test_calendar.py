from datetime import UTC, date, datetime, timedelta
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from floorcast.eventlog import Calendar
from floorcast.eventlog.calendar import Weekday

WEEK = get_args(Weekday)
HOUR = 3600
# Each is shortly before a clock change: both ways, at midnight, by half an hour, by a whole day.
PLACES = [
    ("UTC", "1901-01-01"),
    ("UTC", "1969-12-30"),
    ("Europe/Berlin", "1916-04-29"),
    ("Europe/Berlin", "2026-03-27"),
    ("Europe/Berlin", "2026-10-23"),
    ("America/Sao_Paulo", "2018-02-16"),
    ("America/Sao_Paulo", "2018-11-02"),
    ("Australia/Lord_Howe", "2026-04-03"),
    ("Pacific/Apia", "2011-12-28"),
    ("America/New_York", "2045-03-10"),
]


def at(text, zone="UTC"):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp()


def is_working(calendar, shifts, moment):
    """The plain definition. `shifts` holds each one's first minute and its length."""
    wall = datetime.fromtimestamp(moment, ZoneInfo(calendar.timezone))
    for days_ago in (0, 1):
        day = wall.date() - timedelta(days_ago)
        minute = 1440 * days_ago + 60 * wall.hour + wall.minute
        is_workday = WEEK[day.weekday()] in calendar.working_days and day not in calendar.holidays
        if is_workday and any(start <= minute < start + length for start, length in shifts):
            return True
    return False


def check_minute_by_minute(place, shifts, working_days, holidays):
    zone, first_day = place
    calendar = Calendar(
        shifts=[
            "-".join(f"{minute // 60 % 24}:{minute % 60:02}" for minute in (start, start + length))
            for start, length in shifts
        ],
        working_days=working_days,
        holidays=[date.fromisoformat(first_day) + timedelta(day) for day in holidays],
        timezone=zone,
    )
    minutes = at(first_day) + 60 * np.arange(5 * 1440)
    working = np.array([is_working(calendar, shifts, minute) for minute in minutes.tolist()])
    clock = calendar.clock()

    assert np.array_equal(np.diff(clock.worked(minutes)), 60 * working[:-1])
    assert np.array_equal(clock.worked(minutes + 15) - clock.worked(minutes), 15 * working)
    resumes = np.minimum.accumulate(np.where(working, minutes, np.inf)[::-1])[::-1]
    seen = np.isfinite(resumes)
    assert np.array_equal(clock.until_work(minutes)[seen], (resumes - minutes)[seen])
    assert (minutes + clock.until_work(minutes) > minutes[-1])[~seen].all()


@settings(max_examples=120)
@given(
    st.sampled_from(PLACES),
    st.lists(
        st.tuples(st.integers(0, 200) | st.integers(0, 1439), st.integers(1, 1440)),
        min_size=1,
        max_size=3,
    ),
    st.just(WEEK) | st.lists(st.sampled_from(WEEK), min_size=1),
    st.lists(st.integers(-1, 4), max_size=2),
)
def test_the_clock_agrees_with_the_wall_minute_by_minute(place, shifts, working_days, holidays):
    check_minute_by_minute(place, shifts, working_days, holidays)


@pytest.mark.parametrize("day", ["2026-03-27", "2026-10-23", "2509-12-29", "9999-03-26"])
def test_shifts_that_meet_in_the_skipped_or_repeated_hour_in_any_year(day):
    check_minute_by_minute(("Europe/Berlin", day), [(1320, 270), (165, 300)], WEEK, [])


def test_a_night_shift_belongs_to_the_day_on_which_it_starts():
    clock = Calendar(shifts=["22:00-06:00"]).clock()
    saturday, monday = at("2026-01-10 05:00"), at("2026-01-12 05:00")
    assert clock.until_work([saturday, monday]).tolist() == [0, 17 * HOUR]


def test_the_zone_is_the_calendars_own_or_else_the_one_given():
    early = at("2026-01-12 05:30")
    assert Calendar(shifts=["06:00-14:00"]).clock("Europe/Berlin").until_work(early) == 0
    own = Calendar(shifts=["06:00-14:00"], timezone="UTC")
    assert own.clock("Europe/Berlin").until_work(early) == HOUR / 2


def test_a_countrys_holidays_add_to_the_listed_ones():
    week = [at("2026-01-05"), at("2026-01-12")]  # Epiphany, on Tuesday, is a holiday in Bavaria
    days = [
        np.ptp(Calendar(country=country, holidays=["2026-01-05"]).clock().worked(week)) / 86400
        for country in (None, "DE", "de-by")
    ]
    assert days == [4, 4, 3]


def test_an_answer_does_not_depend_on_the_dates_asked_before():
    clock = Calendar(shifts=["06:00-22:00"], timezone="Europe/Berlin").clock()
    moments = [at("1980-05-05 12:00"), at("2026-05-05 12:00")]
    before = clock.worked(moments)
    extremes = [datetime.min.replace(tzinfo=UTC).timestamp(), at("9999-12-31")]
    assert np.isfinite(clock.until_work(extremes)).all()
    assert np.array_equal(clock.worked([*moments, *extremes])[:2], before)


def test_shapes_are_kept_and_a_missing_moment_stays_missing():
    clock = Calendar().clock()
    for function in (clock.worked, clock.until_work):
        assert function([]).shape == (0,)
        assert np.isnan(function([[np.nan, 0.0]])).tolist() == [[True, False]]


def test_moment_undoes_worked():
    clock = Calendar(shifts=["06:00-14:00"]).clock()
    moments = [at("2026-01-09 07:00"), at("2026-01-09 14:00")]
    assert clock.moment(clock.worked(moments)).tolist() == moments


def test_it_is_saved_and_loaded_as_json():
    calendar = Calendar(working_days=["Monday", "SAT"], holidays=["2026-12-24"], country="US")
    assert calendar.working_days == ("mon", "sat")
    assert Calendar.model_validate_json(calendar.model_dump_json()) == calendar


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"shifts": ["6-14"]}, "like 06:00-14:00"),
        ({"shifts": ["06:00-24:30"]}, "not a shift"),
        ({"shifts": []}, "at least 1"),
        ({"working_days": []}, "at least 1"),
        ({"working_days": ["mon-fri"]}, "'mon', 'tue'"),
        ({"working_days": ["someday"]}, "'mon', 'tue'"),
        ({"holidays": ["24.12.2026"]}, "valid date"),
        ({"country": "Narnia"}, "no holidays are known"),
        ({"country": "DE-XX"}, "no holidays are known"),
        ({"timezone": "Berlin"}, "not a time zone"),
        ({"shift": ["06:00-14:00"]}, "not permitted"),
    ],
)
def test_a_bad_calendar_says_what_is_wrong(fields, words):
    with pytest.raises(ValidationError, match=words):
        Calendar(**fields)
