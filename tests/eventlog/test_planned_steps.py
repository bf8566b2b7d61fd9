from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from floorcast.eventlog import Decoder, LogFormat, MessageError, Order, PlannedStep
from floorcast.eventlog.history import CaseHistory

AT = datetime(2027, 1, 4, 7, tzinfo=UTC)
MILLING = PlannedStep("Milling", "Mill 2", 40)


def decoded(route, **settings):
    sent = {"type": "order", "case_id": "WO-1", "timestamp": AT, "route": route}
    return Decoder(LogFormat(**settings)).decode(sent)


def test_a_history_gives_the_steps_of_its_latest_route():
    history = CaseHistory([Order("WO-1", AT - timedelta(days=1), route=["Turning"])])
    history.add(decoded(["Sawing", {"activity": "Milling", "resource": "Mill 2", "hours": 40}]))
    history.add(Order("WO-1", AT + timedelta(days=1), status="held"))
    assert history.planned_steps() == [PlannedStep("Sawing"), MILLING]
    assert not history.is_repeat(decoded(["Sawing", {"activity": "Milling", "hours": 41}]))
    history.add(Order("WO-1", AT + timedelta(days=2), route=[]))
    assert history.planned_steps() == []
    assert CaseHistory().planned_steps() is None


def test_a_route_is_written_as_it_was_sent():
    route = ["Sawing", {"activity": "Milling", "hours": 0.0}]
    assert msgspec.to_builtins(decoded(route))["route"] == route


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"hours": 4}, "activity: is missing"),
        ({"activity": "Milling", "hour": 4}, "'hour' is not one of activity, resource, hours"),
        ({"activity": "Milling", "hours": -1}, "hours: '-1' .* from 0 to 100,000"),
        ({"activity": "Milling", "hours": 1e9}, "hours: .* from 0 to 100,000"),
        ({"activity": "Milling", "hours": True}, "hours: 'True'"),
        ({"activity": "Milling", "hours": "soon"}, "hours: 'soon'"),
        ({"activity": "Milling", "resource": ["Mill 1"]}, "resource: .* not a text"),
        ({"activity": "Milling", "resource": "M" * 513}, "resource: .* limit of 512"),
        (["Milling", 4], "activity: .* not a text"),
    ],
)
def test_a_bad_step_is_named_by_its_place(step, words):
    with pytest.raises(MessageError, match=f"route: step 2: {words}"):
        decoded(["Sawing", step])


@pytest.mark.parametrize(
    "step",
    [
        {" Activity": " Milling ", "RESOURCE": "Mill 2\xa0", "Hours": "40,0"},
        {"Operation": "Milling", "Machine": "Mill 2", "hours": "40:00"},
        {"activity": "Milling - Mill 2", "resource": None, "hours": "40"},
    ],
)
def test_a_step_is_read_in_the_plant_s_spelling_also_from_json_text(step):
    plant = {"columns": {"activity": "Operation", "resource": "Machine"}}
    for route in ([step], msgspec.json.encode([step]).decode()):
        assert decoded(route, activity_separator=" - ", **plant).route == [MILLING]


def test_a_comma_before_three_digits_needs_the_format_s_word():
    route = [{"activity": "Milling", "hours": "1,250"}]
    assert decoded(route, decimal_comma=True).route[0].hours == 1.25
    with pytest.raises(MessageError, match="set decimal_comma"):
        decoded(route)


def test_kafka_connect_s_decimals_are_read_inside_a_route():
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    steps = {"field": "route", "items": {"fields": [{"field": "hours", **decimal}]}}
    route = [{"activity": "Milling", "resource": "Mill 2", "hours": "D6A="}]
    order = {"type": "order", "case_id": "WO-1", "timestamp": AT, "route": route}
    sent = {"schema": {"type": "struct", "fields": [steps]}, "payload": order}
    assert Decoder(LogFormat()).decode(sent).route == [MILLING]
