from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from floorcast.eventlog import Decoder, LogFormat, MessageError, Order, PlannedStep
from floorcast.eventlog.history import History

AT = datetime(2027, 1, 4, 7, tzinfo=UTC)
MILLING = PlannedStep("Milling", "Mill 2", 40)


def decoded(route, **settings):
    sent = {"type": "order", "case_id": "WO-1", "timestamp": AT, "route": route}
    return Decoder(LogFormat(**settings)).decode(sent)


def test_a_history_gives_the_names_and_the_steps_of_its_latest_route():
    history = History([Order("WO-1", AT - timedelta(days=1), route=["Turning"])])
    history.add(decoded(["Sawing", {"activity": "Milling", "resource": "Mill 2", "hours": 40}]))
    history.add(Order("WO-1", AT + timedelta(days=1), status="held"))
    assert history.route() == ["Sawing", "Milling"]
    assert history.planned_steps() == [PlannedStep("Sawing"), MILLING]
    assert not history.is_repeat(decoded(["Sawing", {"activity": "Milling", "hours": 41}]))
    history.add(Order("WO-1", AT + timedelta(days=2), route=[]))
    assert (history.route(), history.planned_steps()) == ([], [])
    assert (History().route(), History().planned_steps()) == (None, None)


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
