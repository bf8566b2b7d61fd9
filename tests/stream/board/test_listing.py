import asyncio
import re
from contextlib import closing
from datetime import datetime
from itertools import chain, pairwise
from types import SimpleNamespace
from typing import get_args

import polars as pl
import pytest
from chaos.server_process import ServerProcess, until
from stories import DAY, Story, flange

from floorcast.eventlog import Order, read_log
from floorcast.models.floor.floor_model import FloorModel, WorkCentre
from floorcast.models.suffix.route import RouteStep
from floorcast.stream import Engine
from floorcast.stream.board import follower
from floorcast.stream.board.facts import facts_of
from floorcast.stream.board.listing import PagedOrderFilter, listing
from floorcast.stream.board.ranking import rank, work_centre
from floorcast.stream.board.selection import SortKey
from floorcast.stream.server.records import StoredCases
from floorcast.stream.server.store import StateReader, StateWriter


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
    slowest, [first] = found["orders"][0], board.order("slowest")["forecasts"]
    expected, first_expected = (
        datetime.fromisoformat(e["finish"]["p50"]) for e in (slowest, first)
    )
    assert expected > board.now > first_expected
    assert slowest["days_over"] == pytest.approx((expected - first_expected) / DAY, abs=0.001)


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


def test_an_exact_id_comes_first_and_quotes_keep_words_together(board):
    board.send(
        board.step("Case 5", due=90, attributes={"customer": "Nordic  Steel", "size": '1/2"'}),
        board.step("Case 55", due=-1, attributes={"material": "Nordic", "finish": "Steel"}),
        board.step("Case 9", due=-2, attributes={"customer": "Nordic Pumps", "quantity": 5}),
    )
    assert board.ids(search=" CASE  5") == ["Case 5", "Case 55", "Case 9"]
    assert board.ids(search="case 5", sort="due") == ["Case 5", "Case 9", "Case 55"]
    assert board.ids(search="nordic steel") == ["Case 5", "Case 9", "Case 55"]
    for search in ('"Nordic Steel"', "“nordic steel” shaft", '"nordic st', '1/2"'):
        assert board.ids(search=search) == ["Case 5"]
    found = board.orders(search="Case 5", only="overdue")
    assert (found["named"], found["with_phrase"]) == ({"case_id": "Case 5", "group": "open"}, 1)


def test_any_attribute_and_the_work_centre_are_filters(board):
    board.send(
        board.step("WO-1", attributes={"customer": "Nordic", "a=b": "c=d", "^.*$": "x"}),
        board.step("WO-2", "Sawing", attributes={"customer": "Nordic Steel", "quantity": 5.0}),
    )
    for pairs, want in [
        (["customer=Nordic"], ["WO-1"]),
        (["a=b=c=d", "^.*$=x"], ["WO-1"]),
        (["quantity=5", "family=Shaft"], ["WO-2"]),
        (["quantity=5", "customer=Nordic"], []),
        (["colour=red"], []),
    ]:
        assert board.ids(attribute=pairs) == want
    assert board.get("/board/orders", attribute="Nordic").status_code == 422
    assert board.ids(work_centre="Material Issue") == ["WO-1"]
    offered = {each["name"]: each["values"] for each in board.orders()["attributes"]}
    assert offered["customer"] == ["Nordic", "Nordic Steel"]
    assert board.orders(group="finished")["attributes"] == []


def test_each_column_sorts_both_ways_and_what_can_be_saved_is_most_urgent(board):
    dues = {"WO-10": -30, "WO-9": -1, "WO-100": 0.5, "WO-11": 0.2, "WO-2": 90, "WO-1": None}
    board.send(*(board.step(name, due=due) for name, due in dues.items()))
    assert board.ids()[:2] == ["WO-10", "WO-9"]
    assert board.ids(sort="urgency") == ["WO-11", "WO-100", "WO-9", "WO-10", "WO-2", "WO-1"]
    assert board.ids(sort="order") == ["WO-1", "WO-2", "WO-9", "WO-10", "WO-11", "WO-100"]
    by_due = ["WO-2", "WO-100", "WO-11", "WO-9", "WO-10", "WO-1"]
    assert board.ids(sort="due", descending=True) == by_due
    for key in get_args(SortKey):
        pages = [board.ids(sort=key, descending=True, limit=2, offset=n) for n in (0, 2, 4)]
        assert sorted(chain(*pages)) == sorted(dues)


def test_held_and_cancelled_orders_are_listed_and_a_past_date_is_due_only_while_open(board):
    board.send(
        board.step("held", due=30),
        board.step("held and late", due=-1),
        *(Order(name, board.now, status="held") for name in ("held", "held and late")),
        board.step("old", "Packing", due=-90, final=True),
        board.step("early", "Packing", due=0.5, final=True),
        Order("dropped", board.now, status="cancelled"),
    )
    assert board.ids(only="held") == board.ids() == ["held and late", "held"]
    assert board.ids(only="cancelled") == ["dropped"]
    assert {"held": 2, "cancelled": 1}.items() <= board.orders()["levels"].items()
    assert board.ids(due_within_days=1) == ["held and late"]
    assert board.ids(due_within_days=1, group="finished") == ["early"]


def test_production_s_rows_describe_the_order_and_not_its_last_booking(model, shared):
    story = Story(model)
    story.send(*read_log(shared / "data/Production_Data.csv.gz").events())
    facts, engine = facts_of(list(story.records.values()), 0.5), story.engine
    ranking = rank(facts, [], engine.clock, engine.floor)  # With no outlooks, all are finished.
    found = listing(ranking, PagedOrderFilter(group="finished", sort="order", limit=500))
    assert found.orders[0].details == "Cable Head · Work Order  Qty 10"
    assert not any(re.search(r"ID\d|\d:\d|Rework|Report", row.details) for row in found.orders)
    assert {"Part Desc.", "Work Order  Qty"} <= {each.name for each in found.attributes}


def test_an_empty_server_has_an_empty_board(board):
    assert board.orders()["total"] == 0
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


def test_an_order_is_at_the_learned_centre_of_its_next_step():
    saws = WorkCentre(name="Saws", activities=["Sawing", "Parting"], machines=["Saw 1"])
    orders = pl.DataFrame({"next_step": ["Sawing", "Parting", "Planning", None]})
    found = orders.select(work_centre(FloorModel(operations={}, centres=[saws]))).to_series()
    assert found.to_list() == ["Saws", "Saws", "Planning", None]


def test_an_order_that_changes_while_the_board_first_reads_is_listed(model, tmp_path, monkeypatch):
    story, names = Story(model), ["A", "B", "C", "D"]
    story.send(*(step for name in names for step in flange(case_id=name)))
    monkeypatch.setattr(follower, "RECORDS_A_SLICE", 1)
    with closing(StateWriter(tmp_path)) as writer, closing(StateReader(tmp_path)) as reader:

        def store(*case_ids):
            writer.stage_cases([(name, story.records[name]) for name in case_ids], dropped=[])
            writer.commit({})

        def changes(after, size):
            pages = reader.changes(after, size)
            yield next(pages)
            store("A", "D")  # A comes again, and takes the page that was meant for D.
            yield from pages

        store(*names)
        records = StoredCases(SimpleNamespace(engine=story.engine), reader, lambda: False)
        records.changes = changes
        ranking = asyncio.run(follower.RankingFollower(records, 0.5).ranking())
    assert sorted(ranking.orders.filter(group="open")["case_id"]) == names
