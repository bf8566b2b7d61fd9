"""How far the floor counts, and what it learns from the model's own mistakes."""

import numpy as np
import pytest

from floorcast.models.floor.floor_model import Spread
from floorcast.training.floor.evidence import _fit_share
from floorcast.training.floor.surprises import _beyond

RANDOM = np.random.default_rng(0)
QUEUES, NOISE = RANDOM.uniform(20, 200, 2000), RANDOM.lognormal(0, 0.1, (2, 2000))
IS_HELD_OUT = np.arange(2000) >= 1500


def share_of(own, simulated, usual, truth):
    quantiles = (Spread()(np.broadcast_to(each, truth.shape)) for each in (own, simulated, usual))
    return _fit_share(*quantiles, truth, IS_HELD_OUT, ~IS_HELD_OUT)[0]


def test_a_floor_that_foresees_the_queues_counts():
    assert share_of(110.0, QUEUES * NOISE[0], 110.0, QUEUES * NOISE[1]) >= 0.8


def test_a_floor_that_is_no_better_than_its_usual_load_does_not_count():
    """The model is far off on these cases, so any plain average beats it."""
    assert share_of(300.0, 100 * NOISE[0] ** 0.1, 100.0, 100 * NOISE[1]) == 0


def test_a_floor_that_is_right_only_on_the_held_out_cases_does_not_count():
    lucky = np.where(IS_HELD_OUT, QUEUES, QUEUES[::-1])
    assert share_of(110.0, lucky, 110.0, QUEUES * NOISE[1]) == 0


@pytest.mark.parametrize(
    ("expected", "taken", "further"),
    [("abc", "abc", ""), ("abc", "abrbc", "rb"), ("abc", "axc", ""), ("ac", "axyz", "xy")],
)
def test_a_surprise_is_the_work_beyond_the_forecast_route(expected, taken, further):
    assert _beyond(expected, list(taken)) == list(further)


def test_a_plant_with_rework_has_it_as_a_surprise(floor_model):
    surprises = floor_model.card.floor.surprises.values()
    assert surprises and all(0 < each.chance < 0.5 and all(each.routes) for each in surprises)


def test_a_wait_that_is_over_widens_the_range_and_leaves_the_median():
    fresh, waited = (Spread()(QUEUES, each) for each in (0, 50))
    assert waited[:, 4] == pytest.approx(fresh[:, 4])
    assert (waited[:, :4] < fresh[:, :4]).all() and (waited[:, 5:] > fresh[:, 5:]).all()
