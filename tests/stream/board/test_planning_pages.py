"""Capacity and Planning in real Chromium."""

import planning_pages as planner
from planning_pages import card, rows
from playwright.sync_api import expect

from floorcast.models.floor.floor_model import FloorModel


def test_a_planner_uses_every_page_on_a_phone(job_shop, visit):
    page = visit(job_shop, size=(390, 844))
    planner.read_a_queue_and_follow_an_order(page, job_shop.http)
    planner.ask_for_a_quote(page)
    planner.try_a_suggestion_and_more(page)
    planner.report_a_breakdown_and_withdraw_it(page, job_shop.http)

    late = job_shop.orders(only="likely late", sort="finish")["orders"][-1]["case_id"]
    page.goto(f"{job_shop.http.base_url}#order?id={late}")
    card(page, "What would help").get_by_role("button").click()
    expect(card(page, "What would help").locator("li", has_text="Rush")).to_contain_text("sooner")
    planner.check_width(page)


def test_an_unproven_floor_shows_what_is_observed_and_marks_its_answers(
    job_shop, visit, monkeypatch
):
    monkeypatch.setattr(FloorModel, "is_proven", False)
    page = visit(job_shop, "#capacity")
    expect(page.locator(".fault")).to_contain_text("only what waits now")
    expect(card(page, "Queue at").locator("thead th")).to_have_text(
        ["Order", "Here since", "Work", "Due"]
    )
    expect(card(page, "Coming days")).to_have_count(0)
    card(page, "Work centres").get_by_role("button", name="Hobbing").click()
    expect(card(page, "Queue at")).to_contain_text("Its machines: Hobber 1, Hobber 2.")

    page.goto(f"{job_shop.http.base_url}#planning?tab=scenario")
    page.get_by_label("Where").select_option("Hobber 1")
    page.get_by_role("button", name="Add and compare").click()
    expect(page.locator(".fault")).to_contain_text("unproven")
    assert rows(card(page, "Who loses"))


def test_a_breakdown_cannot_be_added_before_the_machines_are_known(board, visit):
    page, held = visit(board), []
    page.route("**/board/availability", lambda route: held.append(route))
    with page.expect_request("**/board/availability"):
        page.get_by_role("link", name="Capacity").click()
    expect(card(page, "Breakdowns")).to_be_visible()
    expect(page.get_by_text("Add a breakdown")).to_be_hidden()
    page.unroute("**/board/availability")  # This lets the held request go on.
    page.get_by_text("Add a breakdown").click()
    expect(page.get_by_label("Where")).to_be_visible()


def test_planning_says_that_it_counts_fewer_open_orders_than_the_list(board, visit):
    board.send(board.step("dormant", ago=45, due=-20), board.step("WO", due=-1), *board.present())
    page = visit(board)
    expect(page.locator("h1")).to_contain_text("2 of 2 open orders")
    page.goto(f"{board.http.base_url}#planning?tab=suggestions")
    expect(page.locator(".figure").first).to_contain_text("Of 1 open order, without dormant ones")


def test_with_no_floor_only_what_is_observed_is_shown_and_times_are_the_plants(open_board, visit):
    board = open_board("Europe/Berlin")
    board.send(board.step("<i>WO</i>", ago=1), *board.present())
    page = visit(board, "#capacity")
    expect(page.locator("h1")).to_have_text("Material Issue has kept orders waiting longest")
    expect(page.locator(".fault")).to_contain_text("knows no work centres")
    assert rows(card(page, "Queue at")) == [["<i>WO</i>", "Tue 6 Jan"]]
    expect(card(page, "Coming days")).to_have_count(0)

    # The clocks go forward during this closure.
    page.get_by_role("button", name="Add a breakdown").click()
    page.get_by_label("Where").select_option(label="The whole plant")
    page.get_by_label("From").fill("2026-03-29T01:30")
    page.get_by_label("Until").fill("2026-03-29T03:30")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".entries li")).to_contain_text("closedSun 29 Mar, 01:30 to 03:30")
    [entry] = board.get("/board/availability").json()["entries"]
    assert (entry["start"], entry["end"]) == ("2026-03-29T00:30:00Z", "2026-03-29T01:30:00Z")

    page.get_by_role("link", name="<i>WO</i>").click()
    expect(card(page, "What if")).to_be_visible()
    expect(card(page, "Where it will wait")).to_be_hidden()
