from datetime import datetime, timedelta
from types import SimpleNamespace

import planning_pages as planner
from chaos.kafka_processes import board_of
from chaos.server_process import PATIENCE_SECONDS, is_ready, until
from msgspec import json
from playwright.sync_api import expect

from floorcast.eventlog import Event, simulate
from floorcast.stream import Case
from floorcast.stream.partitioning import partition_of

NEW_ORDERS = ["new 1", "new 2", "new 3"]


def answer_an_alert(page):
    alert = page.locator(".alerts li").first
    alert.get_by_role("button", name="Snooze 3 days").click()
    expect(alert).to_contain_text("Snoozed until Thu 4 Jan, 09:")  # The plant is in Tokyo.
    alert.get_by_role("button", name="Acknowledge").click()
    expect(alert).to_contain_text("Acknowledged")


def read_the_accuracy_of_a_shop(page, plant):
    """New orders bring the clock to a month after the shop's last, so every range has passed."""
    events = simulate(cases=40, seed=5)
    later = events[-1].timestamp + timedelta(30)
    new_orders = [Event(name, "Order Release", later) for name in NEW_ORDERS]
    for messages in (events, new_orders):
        plant.send(map(json.encode, messages), partition=0)
        plant.settle()
    first, within = {each["case_id"]: each for each in reversed(plant.outputs())}, 0
    for end in (event for event in events if event.final):
        took = end.timestamp - datetime.fromisoformat(first[end.case_id]["timestamp"])
        left = first[end.case_id]["remaining_seconds"]
        within += left["p10"] <= took.total_seconds() <= left["p90"]

    page.get_by_role("link", name="Accuracy").click()
    # A list is awaited, whereas a single text fails at once on the two pills of the page before.
    expect(page.locator(".headline .pill")).to_have_text(["Live results"])
    # The orders "tight" and "calm" never finish, and count against the model.
    lead = page.get_by_role("region", name="First forecasts").locator(".lead")
    expect(lead).to_contain_text(f"{within} of 42 orders finished within")


def test_the_board_follows_what_workers_commit_and_answers_through_them(
    plant, step, model_store, tmp_path, visit
):
    def shown():
        return [order["case_id"] for order in http.get("/board/orders").json().get("orders", [])]

    with board_of(plant, tmp_path / "board.log", "--timezone", "Asia/Tokyo") as http:
        assert "Waiting for a worker" in http.get("/board/orders").json()["detail"]
        assert plant.topic("cases") not in plant.admin.list_topics(timeout=60).topics
        worker = plant.start_worker()
        until(worker.is_ready)
        plant.send(
            [
                step("calm", 0, due="2024-06-01T00:00:00Z"),
                step("tight", 0, due="2023-12-31T00:00:00Z"),
            ]
        )
        until(lambda: shown() == ["tight", "calm"])
        about = http.get("/board/plant").json()
        assert is_ready(http) and about["timezone"] == "Asia/Tokyo"
        # The workers set their clock only once every source has said how far it has come.
        until(lambda: http.get("/board/plant").json()["clock"].startswith("2024-01-01T00:"))
        assert "--model" in http.get("/explain?case_id=tight").json()["detail"]

        page = visit(SimpleNamespace(http=http), "#capacity")
        expect(page.locator(".fault")).to_contain_text("--model")
        expect(page.get_by_role("button", name="Add a breakdown")).to_be_visible()
        page.goto(f"{http.base_url}#order?id=tight")
        answer_an_alert(page)
        assert any(a.acknowledged for a in Case.load(plant.stored()[b"tight"]).alerts.values())
        read_the_accuracy_of_a_shop(page, plant)
        page.close()

        ghost = Case.load(plant.stored()[b"calm"])
        ghost.id, place = "ghost", partition_of(b"calm", len(plant.ends("cases")))
        producer = plant.producer(**{"transactional.id": plant.prefix})
        producer.init_transactions(PATIENCE_SECONDS)
        producer.begin_transaction()
        producer.produce(plant.topic("cases"), ghost.dump(), b"ghost", partition=place)
        producer.flush(PATIENCE_SECONDS)
        producer.abort_transaction(PATIENCE_SECONDS)
        plant.send([None], "cases", key=b"calm", partition=place)
        until(lambda: "calm" not in shown())
        assert shown() == ["tight", *NEW_ORDERS]

    plant.stop_worker(worker)
    dates = tmp_path / "dates.csv"
    with board_of(plant, tmp_path / "board.log", "--model", model_store, dates_file=dates) as http:
        until(lambda: is_ready(http))
        assert until(shown) == ["tight", *NEW_ORDERS]
        assert http.get("/explain?case_id=tight").json()["factors"]
        until(dates.exists)
        assert [row.split(",")[0] for row in dates.read_text().splitlines()[1:]] == shown()


def test_a_planner_uses_capacity_and_planning(plant, gearworks, floor_store, tmp_path, visit):
    worker = plant.start_worker(floor_store, partitions=2)
    with board_of(plant, tmp_path / "board.log", "--model", floor_store) as http:
        until(worker.is_ready)
        plant.send(map(json.encode, planner.running_orders(gearworks)), partition=0)
        plant.settle()
        until(lambda: http.get("/board/plant").json().get("clock", "").startswith("2024-06-26T09"))
        page = visit(SimpleNamespace(http=http))
        planner.report_a_breakdown_and_withdraw_it(page, http)
        planner.read_a_queue_and_follow_an_order(page, http)
        planner.ask_for_a_quote(page)
        planner.try_a_suggestion_and_more(page)
        page.close()
    assert not list(plant.records("dead-letters"))
