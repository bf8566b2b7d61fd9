import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from operator import sub

import pytest
from chaos.server_process import until
from msgspec.structs import replace
from rule_files import rules_of

from floorcast import models
from floorcast.eventlog import Order, Void
from floorcast.eventlog.end_rule import InferredEnd, Shortfall
from floorcast.eventlog.log_format import EndQuantity
from floorcast.stream import Engine
from floorcast.stream.board.facts import facts_of
from floorcast.stream.board.order import PROBABLY_DONE, order_view
from floorcast.stream.board.settings import DEFAULTS
from floorcast.stream.engine.alerts.log import local_time


def test_bookings_in_a_row_are_one_step_and_none_ahead_is_in_the_past(board, model):
    engine, names = Engine(model), ["Sawing", "Turning", "Turning"]
    steps = [board.step("WO", name, resource=f"M{n}") for n, name in enumerate(names)]
    plan = Order("WO", board.now, route=[*names, "Milling", "Milling", "Grinding", "Packing"])
    engine.step([*steps, plan], board.now)
    case, floor = engine.case("WO"), engine.floor
    for silence in (0, 20):
        clock = board.now + timedelta(silence)
        view = order_view(case, clock, floor, DEFAULTS, None)
        assert [(s.activity, s.resources) for s in view.done] == [
            ("Sawing", ["M0"]),
            ("Turning", ["M1", "M2"]),
        ]
        assert [(s.activity, s.bookings) for s in view.ahead][:2] == [
            ("Milling", 2),
            ("Grinding", 1),
        ]
        milled, ground, packed = (stop.end for stop in view.ahead)
        assert clock < milled < ground < packed == view.outlook.finish.p50


def test_an_order_shows_its_rules_and_each_past_forecast(open_board):
    board = open_board(rules=rules_of("Precedence[Sawing, Turning]", "Response[Turning, Packing]"))
    board.send(board.step("a/b?c", ago=1), board.step("a/b?c", "Turning"))
    order = board.order("a/b?c")
    assert [rule["state"] for rule in order["rules"]] == ["violated", "possibly violated"]
    assert [forecast["position"] for forecast in order["forecasts"]] == [1, 2]
    assert board.get("/board/order", case_id="absent").status_code == 404


def test_an_alert_is_acknowledged_or_snoozed_in_event_time(board):
    board.send(board.step("seen", due=0.01), board.step("snoozed", due=0.01))
    assert len(board.ids(only="new alerts")) == 2
    for case_id, hours in (("seen", None), ("snoozed", 1)):
        [alert] = board.order(case_id)["outlook"]["alerts"]
        seen = {"case_id": case_id, "alert_id": alert["id"], "snooze_hours": hours}
        assert board.http.post("/board/acknowledge", json=seen).status_code == 202
    until(lambda: board.ids(only="new alerts") == [])
    [alert] = board.order("snoozed")["outlook"]["alerts"]
    left = datetime.fromisoformat(alert["snoozed_until"]) - board.now
    assert timedelta(minutes=59) < left < timedelta(minutes=70)

    board.send(board.step("other", ago=-0.1))
    until(lambda: board.order("snoozed")["outlook"]["alerts"][0].get("snoozed_until") is None)
    assert board.order("seen")["outlook"]["alerts"][0]["acknowledged"]
    assert board.http.post("/board/acknowledge", json=seen | {"alert_id": "x"}).status_code == 409


def test_a_late_risk_alert_gives_the_finish_that_the_page_gives(board, model):
    engine = Engine(model)
    engine.step([board.step("WO", due=1)], board.now)
    case, clock = engine.case("WO"), board.now + timedelta(6)
    view = order_view(case, clock, engine.floor, DEFAULTS, engine)
    [alert] = view.outlook.alerts
    finish = local_time(view.outlook.finish.p50.timestamp(), UTC)
    assert finish in alert.message and finish not in case.alerts["late_risk"].message


def test_the_board_names_the_inferred_end_rule(board, model, monkeypatch):
    monkeypatch.setattr(model.card, "inferred_end", InferredEnd(end_activities=["Packing"]))
    inferred = board.get("/board/plant").json()["inferred_end"]
    assert "only once it has reached 'Packing'" in inferred


@pytest.mark.parametrize(("packed", "want"), [(0, None), (12, ("Packing", 12, 20)), (20, None)])
def test_a_part_packed_order_says_how_much_is_packed(board, model, monkeypatch, packed, want):
    rule = EndQuantity(activity="Packing", done="packed", ordered="quantity")
    monkeypatch.setattr(model.card, "inferred_end", InferredEnd(end_quantity=rule))
    engine = Engine(model)
    engine.step([board.step("WO", "Packing", attributes={"packed": packed})], board.now)
    view = order_view(engine.case("WO"), board.now, engine.floor, DEFAULTS, engine)
    assert view.shortfall == (want and Shortfall(*want))


def test_no_alert_calls_a_probably_finished_order_late(board, model):
    engine = Engine(model)
    engine.step(board.unmarked_end("WO", ago=0, due=-1), board.now)
    case, clock = engine.case("WO"), board.now + timedelta(9)
    view = order_view(case, clock, engine.floor, DEFAULTS, engine)
    assert view.outlook.state == "probably done"
    assert {alert.message for alert in view.outlook.alerts} == {f"WO {PROBABLY_DONE}."}


def test_a_booking_under_a_mistyped_id_leaves_no_order_once_it_is_voided(board):
    board.send(board.step("WO"), board.step("W0", event_id="typo"))
    assert len(board.ids()) == 2
    board.send(Void("W0", board.now, "typo"))
    until(lambda: board.orders()["groups"] == {"open": 1})
    assert board.get("/board/order", case_id="W0").status_code == 404


def test_a_warning_counts_after_its_forecast_has_left_the_record(board, model):
    engine, steps = Engine(model), [board.step("WO", ago=1, due=60)]
    steps += [board.step("WO", "Material Issue", ago=0.9, due=-0.8)]
    steps += [board.step("WO", "Sawing", ago=0.89 - n / 1000, due=60) for n in range(40)]
    engine.step(steps, board.now)
    [warned] = facts_of([engine.case("WO").dump()], 0.5)["warned"]
    assert warned == steps[1].timestamp.timestamp()


def test_accuracy_is_what_the_predictions_and_the_log_give(board, busy_shop):
    board.send(*busy_shop)
    first, cursor = {}, 0
    while (page := board.get("/predictions", after=cursor, limit=1000).json())["items"]:
        first, cursor = {p["case_id"]: p for p in page["items"][::-1]} | first, page["cursor"]
    clock, ends = busy_shop[-1].timestamp, {e.case_id: e.timestamp for e in busy_shop if e.final}
    judged = []
    for case_id, prediction in first.items():
        time, left = (
            datetime.fromisoformat(prediction["timestamp"]),
            prediction["remaining_seconds"],
        )
        if time + timedelta(seconds=left["p90"]) < clock:
            took = (ends.get(case_id, clock) - time).total_seconds()
            judged.append(left["p10"] <= took <= left["p90"])
    dues = {event.case_id: event.due for event in busy_shop if event.due < clock}

    found = board.get("/board/accuracy").json()
    assert found["dates"]["orders"] == pytest.approx(len(judged), abs=1)
    assert found["dates"]["within"] == pytest.approx(sum(judged), abs=1)
    assert found["dates"]["steps"] > found["dates"]["steps_right"] > found["dates"]["steps"] / 2
    assert found["warnings"]["orders"] == len(dues)
    assert found["warnings"]["late"] == sum(ends.get(c, clock) > due for c, due in dues.items())


def test_orders_that_never_finish_count_against_the_model_and_backfilled_ones_not_at_all(board):
    stuck = [board.step(f"stuck-{n}", ago=28, due=-1) for n in range(25)]
    history = [replace(e, case_id=f"old-{e.case_id}", backfill=e.timestamp) for e in stuck]
    board.send(*history, *stuck, *board.present())
    found = board.get("/board/accuracy").json()
    assert (found["dates"]["orders"], found["dates"]["late"]) == (25, 25)
    assert (found["warnings"]["late"], found["warnings"]["warned"]) == (25, 0)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_questions_start_from_the_order_s_own_forecast(board):
    told = Order("started", board.now - timedelta(1), attributes={"priority": "rush"})
    board.send(told, board.step("started", due=3), replace(told, case_id="unstarted"))
    for case_id in ("started", "unstarted"):
        outlook = board.order(case_id)["outlook"]
        forecast = board.get("/explain", case_id=case_id).json()["forecast"]
        finishes = map(datetime.fromisoformat, (forecast["finish"], outlook["finish"]["p50"]))
        assert abs(sub(*finishes)) < timedelta(minutes=2)  # The server's clock runs on.
        assert forecast["late_probability"] == pytest.approx(outlook["late_probability"], abs=0.01)
    swept = board.get("/sweep", case_id="started", attribute="material").json()["scenarios"]
    changes = {"material": "Titanium"}
    compared = board.http.post("/what-if", json={"case_id": "started", "changes": changes}).json()
    [same] = [each for each in swept if each["changes"] == changes]
    assert compared["scenarios"][0]["days"] == pytest.approx(same["days"], abs=0.001) != 0


def test_a_question_that_has_no_answer_says_why(board):
    board.send(board.step("open"), board.step("ended", final=True))
    for path, query, status, words in [
        ("/explain", {"case_id": "absent"}, 404, "no order absent"),
        ("/explain", {"case_id": "ended"}, 409, "has ended"),
        ("/sweep", {"case_id": "open", "attribute": "colour"}, 422, "no attribute 'colour'"),
        ("/routes", {"given": "quantity=many"}, 422, "takes a number"),
        ("/routes", {"given": "quantity"}, 422, "NAME=VALUE"),
    ]:
        answer = board.get(path, **query)
        assert answer.status_code == status and words in answer.json()["detail"]


def test_events_are_taken_while_a_question_is_worked_out(board, monkeypatch):
    begun, may_end = threading.Event(), threading.Event()
    explain = models.explain
    monkeypatch.setattr(
        models, "explain", lambda *asked: begun.set() or (may_end.wait(120) and explain(*asked))
    )
    board.send(board.step("WO"))
    with ThreadPoolExecutor() as planner:
        asking = planner.submit(board.get, "/explain", case_id="WO")
        until(begun.is_set)
        board.send(board.step("WO", "Material Issue"))
        assert not asking.done()
        may_end.set()
    assert asking.result().is_success
