from datetime import timedelta
from itertools import product
from random import Random
from statistics import mean

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from floorcast.eventlog import FloorcastError, simulate
from floorcast.eventlog.history import settled_traces
from floorcast.models import ModelConfig, explain
from floorcast.models.explanations import case_variants, surrogate
from floorcast.models.explanations.past_cases import similar_cases
from floorcast.stream import Engine, replay
from floorcast.training import train

DAY = 86400


def painted(events):
    """Adds an attribute that causes nothing."""
    colours = ["red", "green", "blue", "grey"]
    return [
        replace(e, attributes=e.attributes | {"colour": Random(e.case_id).choice(colours)})
        for e in events
    ]


@pytest.fixture(scope="module")
def taught():
    events = painted(simulate(cases=1200, seed=3))
    return train(events, config=ModelConfig(max_rounds=12, floor=False), device="cpu").model


@pytest.fixture(scope="module")
def new_cases():
    return settled_traces(painted(simulate(cases=300, seed=4)))


@pytest.fixture
def case(shop_events):
    return max(settled_traces(shop_events), key=len)


def factors(model, traces, name, **attributes):
    """Of the orders with these attributes, just before their first cut."""
    chosen = [t for t in traces if attributes.items() <= t[0].attributes.items()][:12]
    return [next(f for f in explain(model, t[:2]).factors if f.name == name) for t in chosen]


def test_titanium_is_blamed_and_the_colour_is_not(taught, new_cases):
    housings = {"family": "Housing", "material": "Titanium"}
    material, colour = (factors(taught, new_cases, n, **housings) for n in ("material", "colour"))
    assert len(material) >= 10
    assert {factor.label for factor in material} == {"material = Titanium"}
    assert mean(factor.days > 0 for factor in material) > 0.8
    assert mean(f.days for f in material) > max(0.1, 4 * mean(abs(f.days) for f in colour))
    points = mean(f.risk_points for f in material)
    assert points > max(1, 3 * mean(abs(f.risk_points) for f in colour))


def test_aluminium_saves_time_and_steel_costs_a_shaft_its_heat_treatment(taught, new_cases):
    light = factors(taught, new_cases, "material", family="Housing", material="Aluminium")
    hardened = factors(taught, new_cases, "material", family="Shaft", material="Steel")
    assert mean(f.days for f in light) < 0
    assert mean(f.days for f in hardened) > 0.5


def test_a_step_that_foretells_delay_is_found_and_its_neighbour_is_not(shop_events):
    """Orders that waited long for material wait as long again before packing."""
    events = []
    for trace in settled_traces(shop_events)[:200]:
        held = timedelta(days=7 * (Random(trace[0].case_id).random() < 0.3))
        for number, event in enumerate(trace):
            time = event.timestamp + held * ((number >= 1) + event.final)
            events.append(replace(event, timestamp=time, start_timestamp=None))
    model = train(events, config=ModelConfig(max_rounds=15, floor=False), device="cpu").model
    slow = [t for t in model.cases() if (t[1].timestamp - t[0].timestamp).days >= 7]
    for trace in slow[:5]:
        days = {factor.position: factor.days for factor in explain(model, trace[:4]).factors}
        assert days[2] > max(2, 3 * abs(days[3]))


def test_the_surrogate_recovers_known_effects():
    kind, other, size = np.array(list(product(range(4), range(5), np.linspace(1, 0, 11)))).T
    targets = (2.0 * (kind == 0) + 3 * size)[:, None]
    terms = [
        surrogate.category(kind),
        surrogate.category(other),
        surrogate.number(size),
    ]
    effects = surrogate.row_effects(terms, targets)[:, 0]
    assert effects == pytest.approx([2 * 0.75, 0, 3 * 0.5], abs=0.15)
    assert effects[1] == pytest.approx(0, abs=1e-6)


def test_one_batch_holds_every_sample_and_only_rows_of_the_log(model, case, monkeypatch):
    batches, run = [], case_variants.CaseVariants.run
    monkeypatch.setattr(
        case_variants.CaseVariants,
        "run",
        lambda self, *given: batches.append(given[0]) or run(self, *given),
    )
    explanation = explain(model, case[:4])
    [variants] = batches
    assert len(variants) == explanation.samples

    def rows(readings):
        return {tuple(row) for row in np.nan_to_num(readings[:, 3:], nan=-1)}

    real = model.featurizer.read([*case, *(event for trace in model.cases() for event in trace)])
    assert len(rows(variants[:, -1])) > 30
    assert rows(variants[:, -1]) <= rows(real)


@pytest.mark.parametrize("length", [1, 6, 100])
def test_the_forecast_explained_is_the_engine_s(model, case, length):
    """Only the first event has the attributes, and a long case outgrows what is varied."""
    events = [
        replace(
            case[min(n, 2 + n % 3)],
            timestamp=case[0].timestamp + timedelta(minutes=20 * n),
            start_timestamp=None,
            event_id=None,
            attributes={} if n else case[0].attributes,
        )
        for n in range(length)
    ]
    served = [p for step in replay(Engine(model), events) for p in step.predictions][-1]
    forecast = explain(model, events).forecast
    assert forecast.days == pytest.approx(served.remaining_seconds.p50 / DAY, abs=1e-3)
    assert forecast.late_probability == pytest.approx(served.late_probability, abs=1e-3)


def test_the_network_reads_no_more_of_a_longer_case(model, case, monkeypatch):
    read, advance = [], model.network.advance
    monkeypatch.setattr(
        model.network,
        "advance",
        lambda codes, *rest: read.append(len(codes)) or advance(codes, *rest),
    )
    totals = []
    for length in (600, 6000):
        start = case[0].timestamp
        events = [replace(case[n % 3], timestamp=start + timedelta(hours=n)) for n in range(length)]
        read.clear()
        explain(model, events)
        totals.append(sum(read))
    assert totals[0] == totals[1] < 12_000


def test_a_case_is_not_compared_with_itself(model, case):
    ids = {peer.events[0].case_id for peer in similar_cases(model, case[1], 1000)}
    assert ids == {trace[0].case_id for trace in model.cases()} - {case[0].case_id}


def test_the_same_question_gets_the_same_answer(model, case):
    assert explain(model, case[:5]) == explain(model, case[:5])


def test_without_a_due_date_there_are_no_points(model, case):
    explanation = explain(model, [replace(event, due=None) for event in case[:3]])
    assert explanation.forecast.late_probability is None
    assert {factor.risk_points for factor in explanation.factors} == {None}


def test_nothing_moves_the_risk_of_an_order_that_is_late_already(model, case):
    explanation = explain(model, case[:3], due=case[0].timestamp)
    assert explanation.forecast.late_probability == 1
    assert {factor.risk_points for factor in explanation.factors} == {0}


@pytest.mark.parametrize(
    "attributes", [{}, {"quantity": "many", "material": "Gold"}, {"quantity": 1e300}]
)
def test_strange_cases_are_explained(model, case, attributes):
    events = [replace(e, activity="Polishing", resource=None, attributes=attributes) for e in case]
    explanation = explain(model, events[:2])
    assert np.isfinite([[f.days, f.risk_points] for f in explanation.factors]).all()
    assert msgspec.json.decode(msgspec.json.encode(explanation))["factors"]


def test_no_events_is_an_error(model):
    with pytest.raises(FloorcastError, match="no event"):
        explain(model, [])
