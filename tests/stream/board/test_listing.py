import csv
from datetime import datetime
from io import StringIO
from itertools import pairwise

import pytest
from chaos.server_process import ServerProcess, until

from floorcast.eventlog import Order
from floorcast.models.suffix.route import RouteStep
from floorcast.stream import Engine
from floorcast.stream.board import follower
from floorcast.stream.board.facts import facts_of


def rows_of(answer):
    return list(csv.DictReader(StringIO(answer.content.decode("utf-8-sig"), newline="")))


def test_every_open_order_comes_once_by_risk_as_its_own_page_has_it(board, busy_shop, monkeypatch):
    for size in ("RECORDS_A_SLICE", "OUTLOOKS_A_SLICE", "IDS_A_SLICE"):
        monkeypatch.setattr(follower, size, 7)
    board.send(*busy_shop)
    found = board.orders(limit=500)
    ended = {event.case_id for event in busy_shop if event.final}
    ids = [order["case_id"] for order in found["orders"]]
    assert sorted(ids) == sorted({event.case_id for event in busy_shop} - ended)
    assert found["groups"] == {"open": len(ids), "finished": len(ended)}
    risks = [order["late_probability"] for order in found["orders"]]
    assert all(later <= earlier + 0.01 for earlier, later in pairwise(risks))
    assert risks[0] > 0.7 > 0.1 > risks[-1]
    for order in found["orders"]:
        assert found["clock"] <= order["finish"]["p10"] <= order["finish"]["p90"]
        own = board.order(order["case_id"])["outlook"]
        assert own["late_probability"] == pytest.approx(order["late_probability"], abs=0.02)
    pages = [board.orders(limit=9, offset=start) for start in range(0, len(ids), 9)]
    assert sum(len(page["orders"]) for page in pages) == len(ids)
    assert board.orders(limit=9, offset=10_000)["offset"] == pages[-1]["offset"]


def test_without_due_dates_the_furthest_past_its_first_forecast_comes_first(board):
    began = {"slowest": 25, "slow": 15, "new": 0}
    board.send(*(board.step(name, ago=days) for name, days in began.items()), *board.present())
    found = board.orders()
    assert board.ids() == list(began)
    assert [o["level"] for o in found["orders"]] == ["running long", "running long", "usual pace"]
    assert [board.order(name)["level"] for name in began] == [o["level"] for o in found["orders"]]
    assert found["orders"][0]["days_over"] > 25 - found["usual_lead_days"]


def test_dormant_and_finished_orders_are_set_apart(board):
    board.send(
        board.step("dormant", ago=60, due=50),
        board.step("forgotten", ago=60, due=-50),
        board.step("finished", "Packing", ago=1, due=-2, final=True),
        board.step("held", ago=1, due=30),
        Order("held", board.now, status="held"),
        Order("unstarted", board.now, due=datetime.fromisoformat("9999-12-31T00:00Z")),
        board.step("overdue", due=-1),
        *board.present(),
    )
    assert [(o["case_id"], o["state"], o["level"]) for o in board.orders()["orders"]] == [
        ("forgotten", "dormant", "overdue"),
        ("overdue", "open", "overdue"),
        ("held", "held", "on hold"),
        ("unstarted", "open", "usual pace"),
    ]
    assert board.ids(group="quiet") == ["dormant"]
    *_, finished = board.orders(group="finished")["orders"]
    assert (finished["case_id"], finished["days_over"]) == ("finished", 1)
    assert board.orders()["levels"]["overdue"] == 2

    board.send(board.step("dormant", "Material Issue"))
    until(lambda: "dormant" in board.ids())


def test_a_probably_finished_order_is_judged_by_its_last_booking(board):
    board.send(*board.unmarked_end("WO", ago=9, due=-7), *board.present())
    [row] = board.orders(group="quiet")["orders"]
    assert (row["state"], row["level"], row["days_over"]) == ("probably done", None, -2)
    assert row["finish"]["p50"] >= board.now.isoformat()[:19]


def test_an_order_that_ended_and_was_dropped_while_nobody_looked_is_gone(open_board):
    board = open_board(retained_cases=1)
    board.send(board.step("first"), board.step("second"))
    assert len(board.ids()) == 2
    for name in ("first", "second"):
        board.send(board.step(name, "Packing", final=True))
    until(lambda: board.orders()["groups"] == {"finished": 1})


def test_search_and_filters(board):
    board.send(
        board.step("WO-1", "Sawing", due=-1, attributes={"customer": "Ärla (Nord)"}),
        board.step("WO-2", "Sawing", due=60, resource="Saw 2"),
        board.step("WO-3", due=90),
    )
    assert board.ids(search="(nord) ÄRLA") == ["WO-1"]
    assert board.ids(search="wo-2 saw") == ["WO-2"]
    assert board.ids(search=".*") == []
    assert board.ids(next_step="Material Issue") == ["WO-3"]
    assert board.ids(due_within_days=70) == ["WO-1", "WO-2"]
    assert board.ids(only="overdue") == board.ids(only="new alerts") == ["WO-1"]
    assert board.get("/board/orders", only="purple").status_code == 422


def test_the_export_is_in_the_plant_s_zone_and_holds_no_formula(open_board):
    board = open_board("Asia/Tokyo")
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "a;=1+1", 'plain, "quoted"']
    board.send(*(board.step(name, due=90, resource=name) for name in names))
    rows = rows_of(board.get("/board/orders.csv"))
    safe = {"'=1+1", "'+1", "'-1", "'@SUM(A1)", "a;'=1+1", 'plain, "quoted"'}
    assert {row["order"] for row in rows} == {row["resource"] for row in rows} == safe
    assert {row["booked"] for row in rows} == {"2026-01-07 19:00"}
    assert all(float(row["days over"]) < 0 for row in rows)
    assert len(rows_of(board.get("/board/orders.csv", search="sum"))) == 1


def test_an_empty_server_has_an_empty_board(board):
    assert board.orders()["total"] == 0
    assert rows_of(board.get("/board/orders.csv")) == []
    assert board.get("/board/accuracy").json()["dates"] is None
    assert "/board/orders" in board.get("/openapi.json").json()["paths"]


def test_serve_gives_the_board_its_zone_and_asks_for_its_token(model_store, tmp_path):
    with ServerProcess(model_store, tmp_path, timezone="Asia/Tokyo", token="secret") as server:
        for path in ("/", "/board/orders.csv", "/routes"):
            assert server.http.get(path).status_code == 401
        assert (
            server.http.get("/board/plant", auth=("", "secret")).json()["timezone"] == "Asia/Tokyo"
        )


@pytest.mark.parametrize(("route", "want"), [("PPI", "I"), ("PP", "P")])
def test_the_next_step_repeats_the_last_one_only_if_nothing_else_is_left(board, model, route, want):
    engine = Engine(model)
    engine.step([board.step("WO", "P")], board.now)
    case = engine.case("WO")
    case.prediction.suffix = tuple(RouteStep(activity, None) for activity in route)
    assert facts_of([case.dump()], 0.5)["next_step"].item() == want
