"""A model that looks at other cases needs them all in one partition."""

import pytest

from floorcast.eventlog import simulate
from floorcast.models import preset, save_model
from floorcast.training import train


@pytest.fixture(scope="module")
def chart_store(tmp_path_factory):
    config = preset("cnn-daee", chart_size=16, window=2, max_rounds=1)
    store = tmp_path_factory.mktemp("chart")
    save_model(train(simulate(cases=30, seed=2), config=config, device="cpu").model, store)
    return store


def test_it_is_refused_on_several_partitions_and_then_runs_on_one(plant, chart_store, step):
    refused = plant.start_worker(chart_store, partitions=3)
    assert refused.wait() == 1 and "whole floor" in refused.output().splitlines()[-1]

    plant.workers.remove(refused)
    plant.create("events", 1)
    plant.start_worker(chart_store, partitions=1)
    plant.send([step("a", 1), step("b", 2), step("a", 3)])
    plant.settle()
    assert len({prediction["id"] for prediction in plant.outputs()}) == 3


def test_it_is_refused_on_topics_that_already_have_several(plant, chart_store):
    plant.create("by-case", 2)
    refused = plant.start_worker(chart_store, partitions=1)
    assert refused.wait() == 1 and "2 partitions" in refused.output().splitlines()[-1]
