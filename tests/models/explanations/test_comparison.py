from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from floorcast.eventlog import Event, FloorcastError
from floorcast.eventlog.history import settled_traces
from floorcast.models import ModelConfig, explain, sweep, what_if
from floorcast.training import train


@pytest.fixture
def case(shop_events):
    shafts = (t for t in settled_traces(shop_events) if t[0].attributes["family"] == "Shaft")
    return next(shafts)[:3]


def test_a_change_gives_the_forecast_of_the_changed_case(model, case):
    compared = what_if(model, case, {"material": "Titanium", "quantity": "60"})
    changes = {"material": "Titanium", "quantity": 60}
    changed = [replace(event, attributes=event.attributes | changes) for event in case]
    [scenario] = compared.scenarios
    assert scenario.forecast == explain(model, changed).forecast != compared.forecast
    assert compared.forecast == explain(model, case).forecast
    assert scenario.days == pytest.approx(scenario.forecast.days - compared.forecast.days)
    assert "association, not cause" in compared.caution


def test_a_sweep_covers_the_values_of_the_log(model, case):
    materials = {s.changes["material"]: s.days for s in sweep(model, case, "material").scenarios}
    assert set(materials) == {"Steel", "Stainless", "Aluminium", "Titanium"}
    assert materials[case[0].attributes["material"]] == 0
    smallest, *_, largest = sweep(model, case, "quantity").scenarios
    assert smallest.changes["quantity"] < largest.changes["quantity"]
    assert smallest.days < largest.days


def test_a_slow_machine_delays_the_finish():
    events = []
    for number in range(60):
        start = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=7 * number)
        machine, hours = ("Old", 72) if number % 2 else ("New", 24)
        steps = [("Saw", "Saw", 0), ("Mill", machine, hours), ("Pack", "Bench", hours + 2)]
        events += [
            Event(str(number), name, start + timedelta(hours=at), resource=on, final=name == "Pack")
            for name, on, at in steps
        ]
    model = train(events, config=ModelConfig(max_rounds=15, floor=False), device="cpu").model
    case, due = events[:1], events[0].timestamp + timedelta(days=2)
    new, old = sweep(model, case, "resource", due).scenarios
    assert (new.days, old.days) == pytest.approx((-1, 1), abs=0.3)
    assert new.risk_points < 0 < old.risk_points
    assert what_if(model, case, {"resource": "Old"}, due).scenarios == [old]


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"part": "Sprocket"}, "has not learned"), ({"quantity": 5000}, "only guesses")],
)
def test_a_value_beyond_the_log_is_answered_with_a_note(model, case, changes, words):
    assert words in what_if(model, case, changes).notes[0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"colour": "red"}, "no attribute 'colour'; it has .*'material'"),
        ({"quantity": "many"}, "takes a number"),
        ({"quantity": "nan"}, "takes a number"),
        ({"quantity": -5}, "quantity cannot be -5; in past orders it ran from"),
        ({"resource": "Lathe 9"}, "no resource 'Lathe 9'"),
    ],
)
def test_a_mistake_is_named(model, case, changes, words):
    with pytest.raises(FloorcastError, match=words):
        what_if(model, case, changes)
