"""An order's page, Routes and Accuracy in real Chromium, at a desk and on a phone."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from floorcast.eventlog import Order


@pytest.fixture(params=[(1280, 800), (390, 844)], ids=["desk", "phone"])
def look(request, board, visit):
    """Opens a page at one of the sizes. What it shows in the end must fit that width.

    No page is open before, since its polls would have the board rank half of a test's bookings.
    """
    page = None

    def go(fragment):
        nonlocal page
        page = page or visit(board, size=request.param)
        page.goto(f"{board.http.base_url}{fragment}")
        return page

    yield go
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param[0]


def poll(page):
    """Has the page ask for news at once, as it does when its tab comes to the front."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def card(page, name):
    return page.get_by_role("region", name=name)


def top(locator):
    return locator.bounding_box()["y"]


def test_what_lies_ahead_comes_first_and_the_past_is_folded(board, look):
    names = ["Turning", "Turning", "Grinding"] * 20
    plan = ["Order Release", "Material Issue", *names, *["Milling", "Sawing"] * 10, "Packing"]
    slow = board.step("WO", ago=25), board.step("WO", "Material Issue", ago=14)
    board.send(*slow, *(board.step("WO", name, ago=(60 - n) / 50) for n, name in enumerate(names)))
    board.send(Order("WO", board.now, route=plan), *board.present())
    [row] = board.orders()["orders"]
    page = look("#order?id=WO")
    assert row["level"] == "running long"
    expect(page.locator("h1 .pill")).to_have_text("Running long")

    why, screen = card(page, "What pushes"), page.viewport_size["height"]
    expect(why.locator(".effects")).to_contain_text("went")
    ahead, past = page.locator(".ahead").first, page.get_by_text("42 steps done")
    assert top(ahead) < top(card(page, "What if")) < top(past) < 2 * screen
    expect(ahead).to_be_in_viewport()
    expect(page.locator(".done").first).to_be_hidden()
    assert page.locator(".chart text").first.bounding_box()["height"] >= 12

    expect(page.locator(".ahead:visible")).to_have_count(6)
    page.get_by_text("later steps").click()
    expect(page.locator(".ahead", has_text="Packing")).to_be_visible()

    past.click()
    board.send(board.step("WO", "Deburring", attributes={"worker": "ID7"}))
    poll(page)
    expect(page.locator(".done:visible")).to_have_count(43)
    expect(page.locator("details dd")).to_have_text(["ID7"])
    expect(page.locator(".headline dd")).to_have_text(["Shaft", "Steel", "20"])
    expect(why.locator(".lost")).to_contain_text("Material Issue took")
    expect(why).not_to_contain_text(re.compile(r"step \d"))
    done = [
        (step.locator("b").inner_text(), step.locator("time").inner_text())
        for step in page.locator(".done").all()
    ]
    cited = re.findall(
        r"^(?:How )?(.+?) (?:went|took .*)\s+Done (.*?:\d\d)", why.inner_text(), re.M
    )
    assert len(cited) > 1 and set(cited) <= set(done)


def test_more_bookings_on_the_last_step_are_told_from_the_next_step(board, look):
    plan = ["Order Release", "Turning", "Turning", "Packing", "Turning"]
    board.send(board.step("WO", ago=1), board.step("WO", "Turning"))
    board.send(Order("WO", board.now, route=plan))
    [row] = board.orders()["orders"]
    assert row["next_step"] != "Turning"
    page = look("#order?id=WO")
    expect(page.locator(".ahead").first).to_contain_text("TurningThe rest of this step")
    expect(page.locator(".ahead b").nth(1)).to_have_text(row["next_step"])
    expect(page.get_by_text("The rest of this step")).to_have_count(1)


def test_what_if_follows_the_bookings_and_offers_the_next_step_s_machines(board, look, model):
    route = ["Order Release", "Milling", "Turning", "Packing"]
    board.send(Order("WO", board.now, route=route), board.step("WO", due=9))
    page = look("#order?id=WO")
    what_if, machines = card(page, "What if"), model.card.habits.resources
    change, values = what_if.get_by_label("Change"), what_if.get_by_label("Value").locator("option")
    expect(values).to_have_text(["Every machine", *sorted(machines["Milling"])])
    what_if.get_by_role("button", name="Compare").click()
    expect(what_if.locator("th")).to_have_text(["As it is", *sorted(machines["Milling"])])

    board.send(board.step("WO", "Milling"))
    poll(page)
    expect(what_if).to_contain_text("Milling is no longer the next step")
    expect(what_if.locator("tr")).to_have_count(0)
    expect(change.locator(":checked")).to_have_text("Machine for Turning")
    expect(values).to_have_text(["Every machine", *sorted(machines["Turning"])])

    change.select_option(label="quantity")
    what_if.get_by_label("Value").fill("40")
    what_if.get_by_role("button", name="Compare").click()
    expect(what_if.locator("th")).to_have_text(["As it is", "40"])
    board.send(board.step("WO", "Turning", due=-1))
    poll(page)
    expect(what_if.locator("tr").first).to_contain_text("already late")
    expect(what_if.get_by_label("Value")).to_have_value("40")


def test_what_failed_to_load_is_asked_for_again(board, look):
    board.send(board.step("WO"))
    page = look("")

    @contextmanager
    def failing(*paths):
        addresses = re.compile(rf"/({'|'.join(paths)})(\?|$)")
        page.route(addresses, lambda route: route.abort())
        yield
        expect(page.locator("main .fault")).to_have_count(len(paths))
        page.unroute(addresses)
        poll(page)
        expect(page.locator("main .fault")).to_have_count(0)

    with failing("explain", "choices"):
        look("#order?id=WO")
    expect(card(page, "What pushes")).to_contain_text("Where it lost time")
    with failing("sweep"):
        page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("As it is")).to_be_visible()
    with failing("routes.svg"):
        look("#routes")
    expect(page.locator(".graph")).to_be_visible()


def test_the_chart_tells_how_an_order_ended(board, look):
    for name, status in (("dropped", "cancelled"), ("done", "closed")):
        steps = board.step(name, ago=40, due=-20), board.step(name, "Packing", ago=39.9)
        board.send(*steps, Order(name, board.now, status=status))
    board.send(Order("never begun", board.now, status="cancelled"))
    for name, words in (
        ("dropped", "The order was cancelled."),
        ("never begun", "ended before a finish was forecast"),
        ("done", re.compile(r"The end came [\d.]+ days earlier")),  # It was closed weeks later.
    ):
        page = look(f"#order?id={name}")
        expect(card(page, "How the forecast")).to_contain_text(words)
    expect(page.locator(".done:visible")).to_have_count(2)


def test_routes_keeps_its_choice_and_refuses_a_negative_quantity(look):
    page = look("#routes?given=quantity=-5")
    expect(page.locator("main .fault")).to_contain_text("Quantity cannot be -5")
    page.get_by_label("family").select_option("Gear")
    page.get_by_label("quantity").fill("30")
    page.get_by_role("button", name="Show routes").click()

    def as_in_a_job_shop(route):
        found = route.fetch().json()
        likeliest = found["routes"][0]
        found["routes"] = [likeliest | {"probability": 0.01 / n} for n in range(4, 11)]
        route.fulfill(json=found)

    page.route(re.compile(r"/routes\?"), as_in_a_job_shop)
    page.reload()
    expect(page.locator(".routes b:visible")).to_have_text([f"1 in {n}00" for n in range(4, 9)])
    expect(page.locator(".routes li").first).to_contain_text("Gear Cutting")
    expect(page.get_by_label("family")).to_have_value("Gear")
    expect(page.get_by_label("quantity")).to_have_value("30")
    page.get_by_text("2 rarer routes").click()
    expect(page.locator(".routes b").last).to_be_visible()


def test_accuracy_does_not_round_a_few_misses_away(board, look):
    dates = {"orders": 87, "early": 1, "within": 83, "late": 3, "steps": 999, "steps_right": 998}
    days = dict.fromkeys(["median_error_days", "naive_median_error_days", "median_lead_days"], 2)
    found, page = board.get("/board/accuracy").json() | {"dates": dates | days}, look("")
    page.route("**/board/accuracy", lambda route: route.fulfill(json=found))
    look("#accuracy")
    expect(card(page, "First forecasts")).to_contain_text(re.compile("83 of 87 orders.*is 95%"))
    expect(card(page, "Next steps")).to_contain_text("Over 99% of steps")
