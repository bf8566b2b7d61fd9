from math import inf
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from scipy.stats import CensoredData, ecdf

from floorcast.eventlog.durations import DAY
from floorcast.stream.alert_backtest import AlertBacktest, Delivery
from floorcast.stream.backtest.mornings import FORECAST_COLUMNS, Mornings, median_lead_time
from floorcast.stream.backtest.results import WarnedOrders


def order(finish, forecast, due=None, warned=False, days=(1,)):
    """An order that starts on day 0. Its range is a day either side of the forecast."""
    dates = [(forecast + offset) * DAY for offset in (-1, 0, 1)]
    return finish * DAY, [(day * DAY, warned, due and due * DAY, *dates) for day in days]


def mornings(*orders, lead_days=5, horizon=inf, end=100, zone="UTC"):
    said = [(f"{n}", *row) for n, (_, rows) in enumerate(orders) for row in rows]
    spans = [(f"{n}", 0.0, float(finish)) for n, (finish, _) in enumerate(orders)]
    return Mornings(
        pl.DataFrame(said, FORECAST_COLUMNS, orient="row"),
        pl.DataFrame(spans, ["case", "start", "finish"], orient="row"),
        lead_days * DAY,
        horizon * DAY,
        end * DAY,
        ZoneInfo(zone),
    )


def errors_in_days(scores):
    return {s.rival: (s.orders, s.error / DAY, s.rival_error / DAY) for s in scores}


def test_a_date_that_has_passed_counts_as_today():
    scores = mornings(order(10, forecast=9, due=3, days=(1, 8))).dates()
    assert errors_in_days(scores) == {"due_date": (1, 1, 4.5), "lead_time": (1, 1, 3.5)}


def test_the_due_dates_are_compared_only_on_the_orders_that_have_one():
    scores = mornings(order(10, forecast=9, due=12), order(10, forecast=3)).dates()
    assert errors_in_days(scores) == {"due_date": (1, 1, 2), "lead_time": (2, 4, 5)}


@pytest.mark.parametrize(("zone", "midnight"), [("UTC", 10), ("Asia/Tokyo", 10 - 9 / 24)])
def test_a_due_date_with_no_time_is_right_all_day_and_so_is_floorcast(zone, midnight):
    due, morning = midnight - 1 / DAY, midnight - 0.75
    punctual = mornings(*[order(morning, morning + 0.25, due)] * 20, zone=zone)
    assert errors_in_days(punctual.dates())["due_date"] == (20, 0, 0)
    assert punctual.verdict() == "no better"
    late = mornings(order(morning + 2, morning + 0.8, due), zone=zone)
    assert errors_in_days(late.dates())["due_date"] == (1, 1, 2)


@pytest.mark.parametrize("seed", range(20))
def test_the_median_lead_time_is_kaplan_and_meier_s(seed):
    random = np.random.default_rng(seed)
    seconds, is_open = random.integers(1, 20, 41).astype(float), random.random(41) < seed / 20
    survival = ecdf(CensoredData.right_censored(seconds, is_open)).sf
    reached = survival.quantiles[survival.probabilities <= 0.5 + 1e-9]
    assert median_lead_time(seconds, is_open) == reached.min(initial=seconds.max())


def test_an_unfinished_order_counts_against_a_short_forecast_up_to_the_end():
    orders = order(inf, forecast=6), order(inf, forecast=30), order(4, forecast=30)
    scored = mornings(*orders, horizon=10, end=10)
    assert errors_in_days(scored.dates()) == {"lead_time": (3, 10 / 3, 11 / 3)}
    assert (scored.range().orders, scored.range().late) == (1, 1)


def test_the_range_tells_early_from_late():
    score = mornings(*(order(finish, forecast=5) for finish in (3, 4, 6, 7, 8))).range()
    assert (score.early, score.within, score.late, score.width_seconds) == (0.2, 0.4, 0.4, 2 * DAY)


@pytest.mark.parametrize(
    ("orders", "verdict"),
    [
        ([order(8, forecast=7)] * 20, "better"),
        ([order(8, forecast=7)] * 19, "too few orders"),
        ([order(8, forecast=7, days=range(1, 5))] * 19, "too few orders"),
        ([order(8, forecast=12)] * 20, "worse"),
        ([order(8, forecast=5)] * 20, "no better"),
        ([order(8, forecast=8)] * 11 + [order(8, forecast=14)] * 9, "no better"),
        ([order(8, forecast=7, due=8)] * 20, "worse"),
        ([order(8, forecast=7, due=8)] * 2 + [order(8, forecast=7)] * 20, "better"),
    ],
)
def test_the_verdict_needs_enough_orders_and_a_clear_lead_over_every_rival(orders, verdict):
    assert mornings(*orders).verdict() == verdict


def test_warnings_are_judged_before_due_dates_that_the_log_reaches():
    scores = mornings(
        order(8, forecast=8, due=6, warned=True, days=(1, 7)),
        order(inf, forecast=3, due=4),
        order(3, forecast=3, due=4),
        order(3, forecast=3, due=6),
        order(3, forecast=3, due=200, warned=True),
    ).warnings()
    found = {s.rival: (s.orders, s.error, s.rival_error) for s in scores}
    assert found == {"due_date": (4, 0.25, 0.5), "lead_time": (4, 0.25, 0.5)}


def test_an_unfinished_order_past_its_due_date_is_late_whatever_its_last_step():
    alerts = AlertBacktest()
    alerts.raised = {"0": [3 * DAY]}
    alerts.deliveries = dict.fromkeys("01", Delivery(due=4 * DAY, finish=2 * DAY))
    scored = mornings(order(inf, forecast=9, due=4), order(2, forecast=2, due=4))
    assert scored.alerts(alerts) == {
        "floorcast": WarnedOrders(1, 1, 1, 0, DAY),
        "lead_time": WarnedOrders(1, 1, 1, 1, 4 * DAY),
    }
