"""Capacity, quotes, scenarios and suggestions over HTTP, and the queues in an explanation."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
from chaos.server_process import PATIENCE_SECONDS
from planning_pages import NOW, last_in_turn, running_orders

from floorcast import models
from floorcast.eventlog import Event, read_log, write_log
from floorcast.stream import Engine, replay
from floorcast.stream.board import planner_follower
from floorcast.stream.board.questions import questions_after
from floorcast.stream.planning.planner import Planner


def queued(board):
    """The last order of each centre's queue."""
    centres = board.get("/capacity").json()["centres"]
    return [last_in_turn(centre) for centre in centres if centre["queue"]]


def test_the_answers_agree_with_the_list_and_change_nothing(job_shop):
    def finishes():
        return {o["case_id"]: o["finish"]["p50"] for o in job_shop.orders(limit=500)["orders"]}

    def is_as_before(case_id, finish):
        """The clock runs on meanwhile."""
        moved = datetime.fromisoformat(finish) - datetime.fromisoformat(before[case_id])
        return abs(moved) < timedelta(minutes=30)

    before = finishes()
    first, *_ = job_shop.get("/capacity", limit=2).json()["centres"]
    assert len(first["queue"]) == 2
    assert first["waiting"] == job_shop.orders(work_centre=first["centre"])["total"]

    down = {"type": "availability", "resource": first["centre"], "available": False}
    down |= {"start": f"{NOW}", "end": f"{NOW + timedelta(7)}"}
    result = job_shop.http.post("/scenario", json={"messages": [down]}).json()
    levels = job_shop.orders()["levels"]
    assert result["as_it_is"]["late_orders"] == levels["overdue"] + levels["likely late"]
    assert result["scenario"]["days_late"] > result["as_it_is"]["days_late"]
    assert len(result["losses"]) >= first["waiting"]
    assert all(is_as_before(each["case_id"], each["finish_before"]) for each in result["losses"])

    route = ["Turning", {"activity": "Hobbing", "hours": 160}, "Shipping"]
    quote = job_shop.http.post("/quote", json={"route": route, "due": "2024-07-01T12:00"}).json()
    assert "2024-07-08" < quote["p50"] < quote["p80"] < quote["p95"]
    assert quote["late_probability"] > 0.9 and not quote["notes"]
    route = [{"activity": "Hobbing", "resource": name} for name in ("Hobber 1", "Hobber 9")]
    [note] = job_shop.http.post("/quote", json={"route": route}).json()["notes"]
    assert "no machine 'Hobber 9'," in note
    assert finishes().keys() == before.keys()
    assert all(is_as_before(*pair) for pair in finishes().items())


def test_a_scenario_may_be_a_bare_array_as_events_may(job_shop):
    case_id = queued(job_shop)[0]
    result = job_shop.http.post("/scenario", json=[{"type": "rush", "case_id": case_id}]).json()
    assert result["gains"][0]["case_id"] == case_id


def test_a_wrong_question_is_refused_with_its_reason(job_shop, monkeypatch):
    down = {"type": "availability", "available": False, "start": "2024-07-01", "end": "2024-07-02"}
    faults = [
        ("/scenario", {"messages": [down | {"resource": "Mill 9"}]}, "'Hobber 1'"),
        ("/scenario", {"messages": [down, down | {"end": "2024-06-30"}]}, "message 2: end:"),
        ("/scenario", {"messages": [{"type": "machine", "like": "Turning", "count": 99}]}, "20"),
        ("/scenario", {"messages": [{"type": "rush", "case_id": "x"}] * 1001}, "limit is 1,000"),
        ("/scenario", {"messages": [{"type": ["rush"]}]}, "message 1"),
        ("/scenario", {"messages": []}, "at least 1"),
        ("/scenario", [], "at least 1"),
        ("/scenario", [down, down | {"end": "2024-06-30"}], "message 2: end:"),
        ("/quote", {"attributes": {"colour": "red"}}, "no attribute 'colour'"),
        ("/quote", {"attributes": {"lot size": -5}}, "cannot be -5"),
        ("/quote", {"route": [{"activity": "Turning", "hours": -1}]}, "hours"),
        ("/quote", {"due": "soon"}, "due"),
    ]
    for path, body, reason in faults:
        answer = job_shop.http.post(path, json=body)
        assert answer.status_code == 422 and reason in answer.text, (body, answer.text)
    ended = job_shop.ids(group="finished")[0]
    for path in ("/waits", "/suggestions"):
        assert job_shop.get(path, case_id="G-0").status_code == 404
        assert job_shop.get(path, case_id=ended).status_code == 409

    monkeypatch.setattr(planner_follower, "MAX_ORDERS", 10)
    job_shop.http.post("/board/availability", json={k: down[k] for k in down.keys() - {"type"}})
    assert "plans for 10 at most" in job_shop.get("/capacity").json()["detail"]


def test_events_are_taken_while_a_scenario_is_worked_out(job_shop, monkeypatch):
    has_begun, may_end, work_out = threading.Event(), threading.Event(), Planner.scenario

    def slowly(planner, messages):
        has_begun.set()
        assert may_end.wait(PATIENCE_SECONDS)
        return work_out(planner, messages)

    monkeypatch.setattr(Planner, "scenario", slowly)
    case_id = queued(job_shop)[0]
    steps = job_shop.get("/waits", case_id=case_id).json()["steps"]
    with ThreadPoolExecutor(1) as pool:
        rush = {"messages": [{"type": "rush", "case_id": case_id}]}
        asked = pool.submit(job_shop.http.post, "/scenario", json=rush)
        assert has_begun.wait(PATIENCE_SECONDS)
        job_shop.send(Event(case_id, steps[0]["activity"], NOW))
        assert job_shop.order(case_id)["done"][-1]["activity"] == steps[0]["activity"]
        may_end.set()
        assert asked.result().json()["gains"][0]["case_id"] == case_id
    after = job_shop.get("/waits", case_id=case_id).json()["steps"]
    assert after[0]["activity"] == job_shop.order(case_id)["next_step"] != steps[0]["activity"]


def test_an_orders_waits_and_what_ifs_add_up_to_its_forecast(job_shop, floor_model):
    hours = floor_model.working_time()
    for case_id in queued(job_shop):
        steps, order = (
            job_shop.get("/waits", case_id=case_id).json()["steps"],
            job_shop.order(case_id),
        )
        assert [each["activity"] for each in steps] == [each["activity"] for each in order["ahead"]]
        dates = order["clock"], order["outlook"]["finish"]["p50"]
        now, finish = hours.worked([datetime.fromisoformat(each).timestamp() for each in dates])
        total = sum(each["wait_hours"] + each["work_hours"] for each in steps)
        assert total == pytest.approx((finish - now) / 3600, abs=0.2)

        same = {"case_id": case_id, "changes": {"urgency": order["attributes"]["urgency"]}}
        assert job_shop.http.post("/what-if", json=same).json()["scenarios"][0]["days"] == 0
    stock = job_shop.ids(attribute="urgency=stock", work_centre="Broaching")[0]
    express = {"case_id": stock, "changes": {"urgency": "express"}}
    assert job_shop.http.post("/what-if", json=express).json()["scenarios"][0]["days"] < -1


def test_a_breakdown_is_put_down_to_the_queues_and_to_nothing_else(job_shop):
    def explained():
        why = job_shop.get("/explain", case_id=case_id).json()
        return (
            why["forecast"]["days"],
            why["usual_days"],
            {f["label"]: f["days"] for f in why["factors"]},
        )

    case_id = job_shop.ids(work_centre="Hobbing")[-1]
    days, usual, factors = explained()
    down = {
        "resource": "Hobbing",
        "available": False,
        "start": f"{NOW}",
        "end": f"{NOW + timedelta(28)}",
    }
    job_shop.http.post("/board/availability", json=down).raise_for_status()
    later_days, later_usual, later_factors = explained()
    more_queues = later_factors.pop("today's queues") - factors.pop("today's queues")
    assert later_days - days > 14 and more_queues == pytest.approx(later_days - days, abs=0.01)
    assert later_usual == pytest.approx(usual, abs=0.01) and later_factors == factors


def test_explaining_from_a_log_meets_the_queues_that_a_replay_does(
    floor_model, gearworks, tmp_path
):
    write_log(running_orders(gearworks), tmp_path / "log.jsonl")
    log = read_log(tmp_path / "log.jsonl")
    sent = [
        each for step in replay(Engine(floor_model), log.messages()) for each in step.predictions
    ]
    latest = next(each for each in reversed(sent) if each.position == 2)
    messages = models.case_moment(floor_model, log, latest.case_id, after=2).messages
    why = questions_after(Engine(floor_model), messages, log).explain()
    assert why.forecast.days == pytest.approx(latest.remaining_seconds.p50 / 86400, abs=0.01)
