import lightgbm
import numpy as np
import pytest

from floorcast.models.trees import Trees
from floorcast.training.blend_members import TREE_SETTINGS


def inputs_of(random, count, codes, hidden):
    """Two columns of categories, and then four of numbers, of which some are round or missing."""
    numbers = np.hstack([random.normal(size=(count, 2)), random.integers(-3, 4, (count, 2))])
    numbers[random.uniform(size=numbers.shape) < hidden] = np.nan
    return np.hstack([random.integers(0, codes, (count, 2)), numbers]).astype(np.float32)


@pytest.mark.parametrize(("events", "leaves"), [(5, 16), (90, 16), (3000, 16), (3000, 40)])
def test_the_answers_are_those_of_lightgbm_to_the_last_bit(events, leaves):
    random = np.random.default_rng(events)
    seen = inputs_of(random, events, [4, 70], hidden=[0, 0.1, 0, 0.1])
    times = np.sin(seen[:, :2]).sum(1) + np.nan_to_num(seen[:, 2:], nan=1) @ [1, 1, -0.5, -0.5]
    data = lightgbm.Dataset(seen, times, categorical_feature=[0, 1])
    fitted = lightgbm.train(TREE_SETTINGS | {"num_leaves": leaves}, data, 20)
    trees = Trees(fitted.model_to_string())

    # These have new codes, and lack numbers that training always had.
    inputs = np.vstack([seen, inputs_of(random, 2000, [8, 200], hidden=0.2)])
    expected = fitted.predict(inputs, num_threads=1)
    assert trees(inputs).tolist() == expected.tolist()
    assert trees(inputs[:1]).tolist() == expected[:1].tolist()
    assert trees(inputs[:0]).tolist() == []
