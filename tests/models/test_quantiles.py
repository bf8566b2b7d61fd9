import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from floorcast.models.quantiles import LEVELS, chance_over

steps = st.lists(st.floats(0, 1e7), min_size=len(LEVELS), max_size=len(LEVELS))


def test_the_chance_of_passing_a_quantile_is_one_less_its_level():
    quantiles = np.tile(np.arange(1.0, len(LEVELS) + 1) ** 2, (len(LEVELS), 1))
    np.testing.assert_allclose(chance_over(quantiles, quantiles[0]), 1 - LEVELS)


@given(steps, st.lists(st.floats(0, 1e12), min_size=2, max_size=20))
def test_a_later_limit_is_never_likelier_to_be_passed(increments, limits):
    quantiles = np.tile(np.cumsum(increments), (len(limits), 1))
    chances = chance_over(quantiles, np.sort(limits))
    assert ((chances >= 0) & (chances <= 1)).all()
    assert (np.diff(chances) <= 1e-12).all()
