from collections import Counter
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pytest
from cases import traces_of
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.eventlog import FloorcastError
from floorcast.training.sampling import SAMPLERS, draw, rankings
from floorcast.training.sampling.variants import Variants

any_routes = st.lists(st.text("abcd", min_size=1, max_size=6), min_size=1, max_size=25)


def sampled(routes, fraction, sampler, seed=0):
    sample = draw(traces_of(routes), [False] * len(routes), fraction, sampler, seed)
    return [routes[case] for case in sample.cases]


def by_case(ranking, routes):
    variants = Variants(traces_of(routes))
    return ranking(variants)[variants.of_case]


def profiles(routes):
    held = [{*route, *pairwise(route)} for route in routes]
    columns = set().union(*held)
    return np.array([[column in each for column in columns] for each in held], dtype=float)


@pytest.mark.parametrize("sampler", SAMPLERS)
@settings(max_examples=25)
@given(routes=any_routes, fraction=st.floats(0.01, 1))
def test_a_sample_is_distinct_cases_of_the_size_asked_for(sampler, routes, fraction):
    arguments = (traces_of(routes), [len(route) < 2 for route in routes], fraction, sampler, 3)
    cases, weights = draw(*arguments)
    assert cases.tolist() == sorted(set(cases)) == draw(*arguments).cases.tolist()
    assert len(weights) == len(cases)
    assert weights.mean() == pytest.approx(1)
    if sampler == "variant-last":
        assert len({routes[case] for case in cases}) == np.ceil(fraction * len(set(routes)))
    else:
        assert len(cases) == max(round(fraction * len(routes)), 1)


def test_trace_im_scores_as_its_formula_does():
    # abb: activities (1 + 2/3 + 2/3) / 3, pairs (2/3 + 1/3) / 2
    expected = [1 - (7 / 9 + 1 / 2) / 2, 1 - (5 / 6 + 2 / 3) / 2, 1 - (2 / 3 + 1 / 3) / 2]
    assert by_case(rankings.importance, ["abb", "ab", "ac"]) == pytest.approx(expected)


@settings(max_examples=40)
@given(any_routes)
def test_logrank_is_pagerank_on_the_full_graph_of_cases(routes):
    units = profiles(routes) / np.linalg.norm(profiles(routes), axis=1, keepdims=True)
    graph = units @ units.T
    np.fill_diagonal(graph, 0)
    walk = graph / graph.sum(0).clip(1e-12)
    exact = np.linalg.solve(np.eye(len(routes)) - 0.85 * walk, np.full(len(routes), 0.15))
    assert by_case(rankings.page_rank, routes) == pytest.approx(exact, abs=1e-3)


@settings(max_examples=40)
@given(any_routes)
def test_logrank_plus_is_the_cosine_with_the_rest_of_the_log(routes):
    own = profiles(routes)
    rest = own.sum(0) - own
    norms = np.linalg.norm(own, axis=1) * np.linalg.norm(rest, axis=1)
    exact = (own * rest).sum(1) / norms.clip(1e-12)
    assert by_case(rankings.likeness_to_rest, routes) == pytest.approx(exact)


def test_trace_im_keeps_the_rare_and_the_logranks_the_typical():
    routes = ["abc"] * 16 + ["axc"] * 4
    assert set(sampled(routes, 0.2, "trace-im")) == {"axc"}
    assert set(sampled(routes, 0.2, "logrank") + sampled(routes, 0.2, "logrank+")) == {"abc"}


@pytest.mark.parametrize("seed", range(5))
def test_the_default_keeps_every_route_where_there_is_room(seed):
    routes = ["abc"] * 300 + ["abbc", "abbbc", "axc"]
    assert set(sampled(routes, 0.05, "balanced", seed)) == set(routes)


def test_the_default_keeps_every_pair_of_steps_when_nearly_all_routes_are_unique():
    random = np.random.default_rng(0)
    routes = ["".join(random.choice(list("abcd"), 9)) for _ in range(500)] + ["axa", "bycz"]

    def pairs(some):
        return {pair for route in some for pair in pairwise(route)}

    assert pairs(sampled(routes, 0.05, "balanced")) == pairs(routes)
    assert pairs(sampled(routes, 0.05, "trace-last")) < pairs(routes)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_skews_neither_routes_nor_times_nor_open_cases_where_trace_im_does(seed):
    random = np.random.default_rng(seed)
    routes = ["abc"] * 1400 + ["adc"] * 400 + ["ab"] * 150 + [f"a{'r' * n}c" for n in range(50)]
    routes = random.permutation(routes).tolist()
    traces = traces_of(routes, random.lognormal(0, 0.5, len(routes)).tolist())
    unfinished = [route == "ab" for route in routes]
    hours = [(trace[-1].timestamp - trace[0].timestamp) / timedelta(hours=1) for trace in traces]
    facts = np.column_stack([hours, unfinished, [route == "adc" for route in routes]])

    def skew(sampler):
        cases, weights = draw(traces, unfinished, 0.2, sampler, seed)
        return abs(np.average(facts[cases], 0, weights) / facts.mean(0) - 1)

    assert skew("balanced").max() < 0.08
    assert skew("trace-im").min() > 0.5


@pytest.mark.parametrize("seed", range(5))
def test_one_very_long_case_counts_once_in_every_sample(seed):
    hours = [1] * 150 + [5000] + [1] * 149
    cases, weights = draw(traces_of(["abc"] * 300, hours), [False] * 300, 0.1, seed=seed)
    assert np.average(np.take(hours, cases), weights=weights) == pytest.approx(np.mean(hours))


def test_over_many_seeds_every_case_counts_the_same():
    routes = ["abc"] * 14 + ["adc"] * 4 + ["axc", "ayc"]
    traces, totals = traces_of(routes), Counter()
    for seed in range(400):
        cases, weights = draw(traces, [False] * 20, 0.5, seed=seed)
        totals.update(dict(zip(cases.tolist(), weights / 0.5 / 400, strict=True)))
    assert [totals[case] for case in range(20)] == pytest.approx([1] * 20, abs=0.2)


@pytest.mark.parametrize(
    ("fraction", "sampler", "message"),
    [(0, "balanced", "above 0"), (30, "logrank", "such as 0.3"), (0.3, "best", "choose from")],
)
def test_a_bad_choice_is_refused(fraction, sampler, message):
    with pytest.raises(FloorcastError, match=message):
        sampled(["ab"], fraction, sampler)
