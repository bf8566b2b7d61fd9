"""The list of orders in real Chromium, at a desk and on a phone."""

import re

import pytest
from chaos.server_process import until
from playwright.sync_api import expect

from floorcast.eventlog import Order
from floorcast.stream.board import attributes


@pytest.fixture
def plant(board):
    """Many orders that are long overdue, and a few of every other kind."""
    steel = {"customer": "Nordic Steel", "material": "Titanium"}
    board.send(
        *(board.step(f"Case {n}", ago=1, due=-n, attributes={"site": "A"}) for n in range(10, 70)),
        board.step("Case 5", "Sawing", due=80, attributes=steel),
        board.step("Case 6", due=0.5, attributes={"customer": "Nordic Pumps"}),
        board.step("Case 7", "Packing", due=-90, final=True, attributes={"part": "Flange"}),
        Order("Case 10", board.now, status="held"),
        *board.present(),
    )
    return board


@pytest.fixture(params=[(1280, 720), (390, 664)], ids=["desk", "phone"])
def page(request, plant, visit):
    """Whatever the list shows in the end must fit the width."""
    page = visit(plant, size=request.param)
    expect(ids(page)).to_have_count(50)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param[0]


def ids(page):
    return page.locator("tbody a")


def press(page, name):
    page.get_by_role("button", name=name).click()


def unfold_filters(page):
    if (button := page.locator(".unfold")).is_visible():
        button.click()


def exported(page):
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    return [line.split(",")[0] for line in download.value.path().read_text().splitlines()[1:]]


def test_the_first_screen_shows_what_can_be_saved_and_a_planner_keeps_the_place(page):
    expect(ids(page).nth(0)).to_have_text("Case 6")
    expect(ids(page).nth(1)).to_have_text("Case 10")
    cells = page.locator("tbody tr").first.locator("th, td")
    for place, text in enumerate(["Case 6", "Likely late", "Jan", "Wed 7 Jan"]):
        expect(cells.nth(place)).to_contain_text(text)
        expect(cells.nth(place)).to_be_in_viewport(ratio=1)
    for name in ("Orders", "Capacity", "Planning", "Routes", "Accuracy"):
        expect(page.locator("nav").get_by_role("link", name=name)).to_be_in_viewport(ratio=1)

    page.get_by_role("button", name="Next", exact=True).click()
    expect(ids(page).first).to_have_text("Case 59")
    expect(ids(page).first).to_be_in_viewport()
    page.go_back()
    expect(ids(page)).to_have_count(50)
    expect(page.locator(".pager")).to_be_in_viewport()
    order = page.get_by_role("link", name="Case 40")
    for way_back in (page.go_back, page.get_by_text("All orders").click):
        order.scroll_into_view_if_needed()
        before = order.bounding_box()["y"]
        page.get_by_role("row", name="Case 40").locator(".pill").click()
        expect(page.locator("h1")).to_contain_text("Case 40")
        way_back()
        expect(order).to_be_focused()
        assert order.bounding_box()["y"] == pytest.approx(before, abs=40)

    for first in ("Case 69", "Case 5", "Case 6"):
        page.get_by_role("button", name="Due", exact=True).click()
        expect(ids(page).first).to_have_text(first)


def test_a_planner_picks_out_an_order_a_customer_and_the_held_and_cancelled_ones(page):
    search = page.get_by_label("Search")
    search.fill("case 5")
    expect(ids(page).first).to_have_text("Case 5")
    search.press("ArrowDown")
    expect(ids(page).first).to_be_focused()
    page.keyboard.press("ArrowUp")
    expect(search).to_be_focused()
    search.fill("Case 7")
    expect(page.locator(".hints")).to_have_text("Case 7 is under Finished.")
    search.fill("flange")
    press(page, "Show Finished")
    expect(ids(page)).to_have_text(["Case 7"])
    page.go_back()
    expect(page.locator(".empty")).to_be_visible()

    search.fill("Nordic Steel")
    expect(ids(page)).to_have_text(["Case 5", "Case 6"])
    press(page, "Show only those")
    expect(ids(page)).to_have_text(["Case 5"])
    unfold_filters(page)
    assert exported(page) == ["Case 5"]
    press(page, "Clear filters")
    expect(ids(page)).to_have_count(50)
    page.get_by_label("customer").select_option("Nordic Pumps")
    expect(ids(page)).to_have_text(["Case 6"])
    page.reload()
    unfold_filters(page)
    expect(page.get_by_label("customer")).to_have_value("Nordic Pumps")
    press(page, "Clear filters")
    expect(page.get_by_label("customer")).to_have_value("")
    page.get_by_label("Work centre").select_option("Material Issue")
    expect(page.locator("h1")).to_contain_text("of 61 matching")

    press(page, "Clear filters")
    press(page, "On hold")
    expect(ids(page)).to_have_text(["Case 10"])
    press(page, "Cancelled")
    expect(page.locator("tbody .pill")).to_have_text(["Cancelled"] * 3)


def test_a_paused_list_and_its_export_stay_as_they_were(page, plant):
    unfold_filters(page)
    press(page, "Live")
    expect(page.locator("#notice")).to_have_text("Updates are paused.")
    plant.send(plant.step("Case 500", due=0.1))
    until(lambda: "Case 500" in plant.ids(search="500"))
    page.get_by_label("Search").fill("case 50")
    expect(ids(page)).to_have_text(["Case 50"])
    assert exported(page) == ["Case 50"]
    press(page, "Paused")
    expect(ids(page)).to_have_text(["Case 50", "Case 500"])


def test_a_frozen_server_and_a_bad_bookmark_are_told_in_words(page, plant):
    held, home = [], str(plant.http.base_url)
    page.clock.install()
    page.route("**/board/**", lambda route: held.append(route))
    with page.expect_request("**/board/orders?*"):
        press(page, "Overdue")
    page.locator(".pager").scroll_into_view_if_needed()
    page.clock.fast_forward(7000)
    assert page.locator("#live").inner_text() == "Offline"
    expect(page.get_by_text("does not answer")).to_be_in_viewport(ratio=1)
    page.unroute_all()
    expect(page.locator("#live")).to_have_text("Live")
    expect(page.locator("#notice")).to_be_empty()

    for address, words, way_out in [
        ("#orders?group=late", "group: Input should be 'open'", "Show all open orders"),
        ("#order?id=Case+8", "There is no order Case 8.", "Show all open orders"),
        ("/old/board", "There is no such page", "Open the board"),
    ]:
        page.goto(home + address)
        expect(page.locator("body")).to_contain_text(words)
        page.get_by_role("link", name=way_out).click()
        expect(page.locator("h1")).to_have_text(re.compile("61 of 62 open orders"))


def test_a_german_browser_gets_semicolons_and_a_long_list_of_values_is_typed(
    board, chromium, monkeypatch
):
    monkeypatch.setattr(attributes, "MAX_VALUES_OFFERED", 2)
    board.send(*(board.step(f"WO-{n}", attributes={"part": f"P{n}"}) for n in range(3)))
    with chromium.new_context(locale="de-DE") as context:
        page = context.new_page()
        page.goto(str(board.http.base_url))
        page.get_by_label("part", exact=True).fill("P0")
        page.keyboard.press("Enter")
        expect(ids(page)).to_have_text(["WO-0"])
        assert exported(page)[0].startswith("WO-0;open;")
        with page.expect_download() as download:
            page.get_by_text("Export Excel").click()
        assert download.value.suggested_filename == "open-orders.xlsx"
