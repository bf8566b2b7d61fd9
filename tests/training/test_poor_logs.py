"""Logs with little to learn from."""

from datetime import UTC, datetime, timedelta

import pytest

from floorcast.eventlog import Event, FloorcastError, simulate
from floorcast.models import preset
from floorcast.training import train

START = datetime(2020, 1, 1, tzinfo=UTC)


def trained(routes, hours, cases=30, name="default"):
    events = [
        Event(f"{case}", activity, START + timedelta(days=case, hours=hours * step))
        for case in range(cases)
        for step, activity in enumerate(routes[case % len(routes)])
    ]
    return train(events, config=preset(name, max_rounds=1), device="cpu")


@pytest.mark.parametrize(("routes", "cases"), [(["AB"], 0), (["AB", "AC"], 4), (["A"], 100)])
def test_a_log_that_is_too_small_is_refused(routes, cases):
    with pytest.raises(FloorcastError, match="finished cases of two steps or more"):
        trained(routes, hours=1, cases=cases)


@pytest.mark.parametrize("routes", [["ABC"], ["AA", "AAA"]])
def test_a_log_that_is_too_uniform_is_refused(routes):
    with pytest.raises(FloorcastError, match="too uniform"):
        trained(routes, hours=0)


@pytest.mark.parametrize("name", ["default", "mmote", "cnn-daee", "nesy-multi-encoder"])
@pytest.mark.parametrize(
    ("routes", "hours", "note"), [(["AAA"], 1, "the same steps"), (["ABD", "ACD"], 0, "No time")]
)
def test_a_log_that_teaches_one_thing_is_learned_and_the_rest_is_said(name, routes, hours, note):
    result = trained(routes, hours, name=name)
    assert any(note in each for each in result.notes)
    assert result.scores.remaining_error_seconds <= 3600 * hours * 2 + 0.01


def test_thirty_cases_are_enough_to_beat_the_naive_baseline():
    result = train(simulate(cases=30, seed=2), device="cpu")
    assert result.scores.accuracy > result.naive_scores.accuracy


def test_training_that_diverges_is_refused():
    with pytest.raises(FloorcastError, match="diverged"):
        train(simulate(cases=30, seed=2), config=preset("mmoe", learning_rate=1e30), device="cpu")
