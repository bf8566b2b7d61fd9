import numpy as np
import pytest
from cases import traces_of

from floorcast.eventlog import FloorcastError
from floorcast.models import preset
from floorcast.models.predictor import Predictor
from floorcast.training import train
from floorcast.training.examples import History
from floorcast.training.sampling import SAMPLERS, select_cases


def history_of(routes):
    return History.of(traces_of(routes), [False] * len(routes))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_is_judged_on_the_same_cases_and_is_not_taught_them(sampler):
    routes = [f"a{'b' * (case % 40)}c" for case in range(100)]
    thinned = select_cases(history_of(routes), np.arange(80, 95), 0.5, sampler, seed=0)

    def names(cases):
        return {int(thinned.history.traces[case][0].case_id) for case in cases}

    assert names(thinned.held_out) == set(range(80, 95))
    assert names(thinned.to_learn) == names(thinned.sampled) - set(range(80, 95))


def test_a_sample_too_small_to_learn_from_is_refused():
    with pytest.raises(FloorcastError, match="take a larger sample"):
        select_cases(history_of(["abc"] * 100), np.arange(80, 95), 0.01, "balanced", seed=0)


def test_a_sampler_without_a_sample_size_is_refused(shop_events):
    with pytest.raises(FloorcastError, match="needs a sample size"):
        train(shop_events, sampler="trace-im")


def test_a_model_of_a_sample_knows_rare_routes_and_gives_them_their_true_chance():
    """One case in twenty takes a rare step. They are a third of the sample, but weigh less."""
    rare = iter("defghijklmnopqrstuvw" * 2)
    routes = [f"a{next(rare)}c" if case % 20 == 0 else "abc" for case in range(700)]
    traces = traces_of(routes)
    for trace in traces:
        trace[-1].final = True
    events = [event for trace in traces for event in trace]
    model = train(
        events, config=preset("default", max_rounds=20, floor=False), sample=0.1, device="cpu"
    ).model
    assert set(model.card.vocabulary.activities) == set("".join(routes))

    predictor, firsts = Predictor(model), [trace[0] for trace in traces]
    forecasts = predictor.predict([predictor.open() for _ in firsts], firsts, list(range(700)))
    assert forecasts.next_probabilities[:, 0].mean() == pytest.approx(0.95, abs=0.06)
