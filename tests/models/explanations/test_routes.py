from collections import Counter
from itertools import pairwise
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from floorcast.eventlog import FloorcastError
from floorcast.models import Growth, ModelConfig, key_routes
from floorcast.models.explanations.footprint import conformance
from floorcast.training import train


def test_the_key_routes_are_the_plant_s(model):
    found = key_routes(model)
    taken = Counter(tuple(event.activity for event in trace) for trace in model.cases())
    assert all(route.cases == taken[tuple(route.activities)] for route in found.routes)
    assert sum(route.cases for route in found.routes) > 0.6 * taken.total()
    assert found.conformance.footprint > 0.95 > found.conformance.footprint_of_nothing
    assert 0.4 < sum(route.probability for route in found.routes) <= 1


def test_moves_have_the_log_s_probabilities_and_times(model):
    moves = {(move.source, move.target): move for move in key_routes(model).moves}
    cases = model.cases()
    sawn = mean(trace[2].activity == "Sawing" for trace in cases)
    assert moves["Material Issue", "Sawing"].probability == pytest.approx(sawn, abs=0.1)
    waits = [(trace[1].timestamp - trace[0].timestamp).total_seconds() for trace in cases]
    assert moves["Order Release", "Material Issue"].seconds == pytest.approx(mean(waits), rel=0.25)
    for source, _ in moves:
        assert sum(m.probability for m in moves.values() if m.source == source) <= 1.001


def test_given_attributes_choose_the_routes(model):
    gears, housings = (key_routes(model, {"family": name}) for name in ("Gear", "Housing"))
    assert "Gear Cutting" in gears.routes[0].activities
    assert not any("Gear Cutting" in route.activities for route in housings.routes)
    few, many = (key_routes(model, {"family": "Housing", "quantity": n}) for n in (5, 60))
    assert few.lead_days[1] < many.lead_days[1]


def test_a_new_part_takes_its_family_s_routes(model):
    found = key_routes(model, {"family": "Gear", "part": "Worm Wheel"})
    assert "Gear Cutting" in found.routes[0].activities
    assert "has not learned the part 'Worm Wheel'" in found.notes[0]


def test_a_number_beyond_the_log_gets_a_note_and_a_negative_one_is_refused(model):
    assert "only guesses" in key_routes(model, {"quantity": 5000}, Growth(max_depth=1)).notes[0]
    with pytest.raises(FloorcastError, match="quantity cannot be -5"):
        key_routes(model, {"quantity": -5})


def test_a_step_s_attribute_cannot_be_given(model):
    with pytest.raises(FloorcastError, match="from step to step"):
        key_routes(model, {"rejected": 1})


def test_the_tree_keeps_to_its_limits(model):
    assert len(key_routes(model, growth=Growth(max_routes=3)).routes) == 3
    for single in (Growth(threshold=1), Growth(max_branches=1)):
        assert len(key_routes(model, growth=single).routes) == 1
    short = key_routes(model, growth=Growth(max_depth=4)).routes
    assert {(len(route.activities), route.ends) for route in short} == {(4, False)}


def test_bookings_in_a_row_are_one_step(shop_events):
    twice = [
        replace(event, event_id=None)
        for event in shop_events[:900]
        for _ in range(1 + (event.activity == "Turning"))
    ]
    found = key_routes(
        train(twice, config=ModelConfig(max_rounds=6, floor=False), device="cpu").model
    )
    assert found.repeated == ["Turning"]
    assert any(move.source == "Turning" for move in found.moves)
    assert all(move.source != move.target for move in found.moves)


LOGS = st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=5), min_size=1, max_size=4)


@given(LOGS, LOGS)
def test_conformance_is_the_share_of_equal_cells_in_two_footprint_matrices(routes, log):
    tokens = {"<", ">"}.union(*routes, *log)

    def matrix(traces):
        follows = {pair for trace in traces for pair in pairwise(["<", *trace, ">"])}
        return [((a, b) in follows, (b, a) in follows) for a in tokens for b in tokens]

    arcs = {pair for route in routes for pair in pairwise([None, *route, None])}
    found = conformance(arcs, [(*trace, None) for trace in log])
    for figure, model in ((found.footprint, routes), (found.footprint_of_nothing, [])):
        equal = mean(
            ours == theirs for ours, theirs in zip(matrix(model), matrix(log), strict=True)
        )
        assert figure == pytest.approx(equal, abs=1e-4)
