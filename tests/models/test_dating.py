from copy import copy
from datetime import UTC, date, datetime, timedelta
from math import nan

import numpy as np
import pytest
from first_release.runners import MODEL
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.eventlog import SHOP_CALENDAR, Calendar
from floorcast.eventlog.durations import DAY, HOUR
from floorcast.eventlog.working_time import Period, WorkingTime
from floorcast.models import load_model
from floorcast.models.calibration import Calibration, Stretch
from floorcast.models.dating import date_forecasts, own_step_times
from floorcast.models.predictor import Predictor
from floorcast.models.quantiles import LEVELS, MEDIAN
from floorcast.models.suffix.timing import RouteTimer
from floorcast.models.suffix.transition_stats import TransitionStats
from floorcast.models.suffix.untimed_route import RouteBuilder

MONDAY = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
PLANT = WorkingTime(Calendar(shifts=["08:00-16:00"]).timetable())
SPREAD = np.array([0, 0.3, 0.5, 0.8, 1, 1.2, 1.5, 2, 5])
SHUTDOWN = [date(2025, 12, day) for day in range(2, 16)]

minutes = st.integers(0, 14 * 24 * 60).map(lambda count: 60.0 * count)
steps = st.lists(
    st.tuples(st.sampled_from(["Mill", "Oven"]), minutes.map(lambda s: s / 20)), max_size=6
)
cases = st.lists(st.tuples(minutes, st.booleans(), steps), min_size=1, max_size=4)


def dated(plant, unattended, given_cases):
    starts = MONDAY + np.array([start for start, _, _ in given_cases])
    own = np.where([is_own for _, is_own, _ in given_cases], starts, nan)
    routes = [tuple(activity for activity, _ in route) for *_, route in given_cases]
    work = [np.cumsum([gap for _, gap in route]) for *_, route in given_cases]
    remaining = np.array([SPREAD * each.max(initial=0) for each in work])
    finish, dates = date_forecasts(
        plant, unattended, starts, own, remaining, routes, np.concatenate(work)
    )
    return zip(
        starts,
        own,
        routes,
        finish,
        np.split(dates, np.cumsum(list(map(len, routes)))),
        strict=False,
    )


@settings(max_examples=200)
@given(
    cases,
    st.sampled_from([(), ("Oven",)]),
    st.lists(st.tuples(minutes, minutes, st.booleans()), max_size=2),
)
def test_steps_run_forwards_through_open_time_to_the_finish(given_cases, unattended, periods):
    plant = WorkingTime(
        PLANT.timetable, [Period(MONDAY + s, MONDAY + s + n / 4, up) for s, n, up in periods]
    )
    for case, (start, own, route, finish, dates) in zip(
        given_cases, dated(plant, unattended, given_cases), strict=True
    ):
        assert (np.diff([start, *dates]) >= 0).all() and (np.diff([start, *finish]) >= 0).all()
        assert not route or dates[-1] == finish[MEDIAN]
        for activity, moment in [
            *zip(route, dates, strict=True),
            *((a, f) for a in route[-1:] for f in finish),
        ]:
            is_open = np.diff(plant.worked([moment, moment + 0.25])) > 0
            may_be_closed = activity in unattended or own <= moment < own + 8 * HOUR
            assert (
                moment == own
                or is_open
                or (may_be_closed and not plant.is_closed_by_declaration(moment))
            )
        [(*_, finish_alone, dates_alone)] = dated(plant, unattended, [case])
        np.testing.assert_allclose(
            [*finish, *dates], [*finish_alone, *dates_alone], rtol=0, atol=1e-4
        )


def test_an_oven_runs_into_the_weekend_and_the_next_step_waits_for_monday():
    friday = 4 * DAY + 14 * HOUR
    route = [("Mill", HOUR), ("Oven", 12 * HOUR), ("Mill", HOUR)]
    [(*_, dates)] = dated(PLANT, ["Oven"], [(friday, True, route)])
    assert ((dates - MONDAY) / HOUR).tolist() == [4 * 24 + 15, 5 * 24 + 3, 7 * 24 + 9]


def test_neither_an_unattended_step_nor_a_bare_order_opens_a_shift():
    own = own_step_times(["Oven"], ["Mill", "Oven", ""], np.ones(3))
    np.testing.assert_array_equal(own, [1, nan, nan])


@pytest.fixture(params=["new", "format 1"])
def any_model(request, model):
    return model if request.param == "new" else load_model(MODEL, "cpu")


def forecasts(model, events, working_time=None):
    predictor = Predictor(model)
    predictor.working_time = working_time or predictor.working_time
    slots = {event.case_id: predictor.open() for event in events}
    return predictor.predict([slots[e.case_id] for e in events], events, list(range(len(events))))


def test_no_step_of_a_two_shift_shop_is_dated_at_night_or_on_a_weekend(any_model, shop_events):
    events = shop_events[:1500]
    for event, route in zip(events, forecasts(any_model, events).suffixes, strict=True):
        for step in route:
            moment = event.timestamp + timedelta(seconds=step.seconds)
            assert moment.weekday() < 5 and 6 <= moment.hour < 22


@pytest.mark.parametrize("told_by", ["calendar", "period"])
def test_a_shutdown_of_two_weeks_moves_dates_by_two_weeks_and_no_work(
    any_model, shop_events, told_by
):
    closes = datetime(2025, 12, 2, tzinfo=UTC)
    events = [event for event in shop_events if event.timestamp < closes]
    if told_by == "calendar":
        plant = any_model.working_time(
            SHOP_CALENDAR.model_copy(update={"holidays": tuple(SHUTDOWN)})
        )
    else:
        period = Period(closes.timestamp(), closes.timestamp() + 14 * DAY, False)
        plant = WorkingTime(any_model.working_time().timetable, [period])
    usual, shut = forecasts(any_model, events), forecasts(any_model, events, plant)
    starts = np.array([[event.timestamp.timestamp()] for event in events])
    is_later = starts + usual.remaining_seconds > closes.timestamp()
    assert is_later[:, MEDIAN].sum() > 40
    np.testing.assert_allclose(
        shut.remaining_seconds, usual.remaining_seconds + 14 * DAY * is_later, rtol=0, atol=1e-3
    )
    np.testing.assert_allclose(shut.remaining_work, usual.remaining_work)


def test_a_calendar_with_other_hours_than_the_log_s_keeps_an_ordinary_week_s_dates(
    any_model, shop_events
):
    events, always = (
        shop_events[:300],
        Calendar(working_days=["mon", "tue", "wed", "thu", "fri", "sat", "sun"]),
    )
    usual, served = (
        forecasts(any_model, events, any_model.working_time(c)) for c in (None, always)
    )
    ratios = served.remaining_seconds[:, MEDIAN] / usual.remaining_seconds[:, MEDIAN]
    assert np.median(ratios) == pytest.approx(1)


def test_no_finish_is_sooner_than_the_route_s_steps_at_their_quickest(model, shop_events):
    hasty, widest = copy(model), Calibration(remaining=Stretch(low=4))
    hasty.card = model.card.model_copy(update={"calibration": widest})
    got, quickest = forecasts(hasty, shop_events[:300]), model.card.habits.quickest
    least = np.array(
        [sum(quickest.get(step, 0) for step in route.activities) for route in got.routes]
    )
    assert (got.remaining_work[:, 0] >= least).all() and (got.remaining_work[:, 0] == least).any()
    long_routes = [len(route.activities) >= 8 for route in got.routes]
    assert got.remaining_seconds[long_routes].min() > 8 * HOUR


def test_a_long_wait_for_the_next_step_leaves_the_later_ones_time():
    stats = TransitionStats(seconds=dict.fromkeys("ABCD", HOUR))
    builder = RouteBuilder([tuple("ABCD"), tuple("D")], stats, with_resources=False)
    routes = [builder.from_shortlist(index, "", None, None) for index in range(2)]
    timer = RouteTimer(PLANT, (), np.zeros(2), np.full(2, nan), work_scale=1)
    remaining = np.full((2, len(LEVELS)), 16.0 * HOUR)
    work = timer.work(routes, 2 * remaining, remaining)
    assert work.steps / HOUR == pytest.approx([13, 14, 15, 16, 16])
