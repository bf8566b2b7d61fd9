"""What a planner does on the Capacity and Planning pages, for the tests of every runner."""

import re

from chaos.server_process import until
from plants import day
from playwright.sync_api import expect

NOW = day(177.4)  # A Wednesday morning, on which `floor_model` has seen none of the open orders.


def running_orders(gearworks):
    """The whole history of each order that has moved in the last week."""
    messages = list(gearworks.messages(until=NOW))
    running = {each.case_id for each in messages if each.timestamp > day(170)}
    return [each for each in messages if each.case_id in running]


def card(page, name):
    return page.get_by_role("region", name=name)


def rows(region):
    """The text of each cell of a card's table."""
    expect(region.locator("tbody tr").first).to_be_visible()
    return [row.split("\t") for row in region.locator("tbody tr").all_inner_texts()]


def last_in_turn(centre):
    return [each["case_id"] for each in centre["queue"] if each["wait_hours"] is not None][-1]


def check_width(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def read_a_queue_and_follow_an_order(page, http):
    first, second, *_ = until(lambda: http.get("/capacity").json().get("centres"))
    page.get_by_role("link", name="Capacity").click()
    expect(page.locator("h1")).to_have_text(f"{first['centre']} is the bottleneck")
    card(page, "Work centres").get_by_role("button", name=second["centre"]).click()
    page.reload()
    queue = card(page, f"Queue at {second['centre']}")
    assert {row[0] for row in rows(queue)} == {each["case_id"] for each in second["queue"]}
    days = [row[0].strip() for row in rows(card(page, f"Coming days at {second['centre']}"))]
    assert days[:4] == ["Wed 26 Jun", "Thu 27 Jun", "Fri 28 Jun", "Mon 1 Jul"]
    check_width(page)

    queue.get_by_role("link", name=last_in_turn(second)).click()
    waits = card(page, "Where it will wait").locator("tbody tr").first
    expect(waits).to_contain_text(re.compile(rf"{second['centre']}.*\d orders?.* of work"))
    expect(card(page, "What pushes")).to_contain_text("Today's queues")
    check_width(page)


def report_a_breakdown_and_withdraw_it(page, http):
    def hobbers_work():
        [hobbing] = [c for c in http.get("/capacity").json()["centres"] if c["centre"] == "Hobbing"]
        return hobbing["days"][1]["capacity_hours"]

    def finish():
        return http.get("/board/order", params={"case_id": last}).json()["outlook"]["finish"]["p50"]

    [*_, last] = [
        o["case_id"] for o in http.get("/board/orders?work_centre=Hobbing").json()["orders"]
    ]
    page.get_by_role("link", name="Capacity").click()
    entries, usual = card(page, "Breakdowns"), hobbers_work()
    entries.get_by_role("button", name="Add a breakdown").click()
    entries.get_by_label("Where").select_option("Hobber 1")
    entries.get_by_label("From").fill("2024-06-26T08:00")
    entries.get_by_label("Until").fill("2024-06-25T08:00")
    entries.get_by_role("button", name="Save").click()
    expect(entries.locator(".fault")).to_have_text("The end must be after the start.")
    check_width(page)
    entries.get_by_label("Until").fill("2024-09-02T08:00")
    entries.get_by_role("button", name="Save").click()
    expect(entries.locator("li")).to_contain_text(
        "Hobber 1 is downNowWed 26 Jun, 08:00 to Mon 2 Sep"
    )
    until(lambda: hobbers_work() == usual / 2)

    entries.get_by_role("button", name="Change").click()
    entries.get_by_label("Where").select_option(label="All of Hobbing")
    entries.get_by_role("button", name="Save the change").click()
    expect(entries.locator("li b")).to_have_text("Hobbing is down")
    until(lambda: finish() > "2024-09-02")

    page.once("dialog", lambda question: question.accept())
    entries.get_by_role("button", name="Withdraw").click()
    expect(entries).to_contain_text("None is planned")
    until(lambda: finish() < "2024-09-02")
    until(lambda: hobbers_work() == usual)


def ask_for_a_quote(page):
    page.get_by_role("link", name="Planning").click()
    page.get_by_label("article").fill("<b>new</b>")
    page.get_by_label("lot size").fill("50000")
    page.get_by_label("Wanted by").fill("2024-06-27")
    for step in ("Turning", "Hobbing", "Shipping"):
        page.get_by_label("Route").select_option(step)
    page.get_by_role("button", name="Remove Hobbing").click()
    page.get_by_role("button", name="Get dates").click()
    expect(page.locator(".figure span")).to_have_text(
        ["50% sure", "80% sure", "95% sure", "Risk of missing Thu 27 Jun"]
    )
    expect(page.locator(".fault")).to_contain_text(["<b>new</b>", "lot size of past orders"])
    expect(card(page, "Its route").locator("p")).to_have_text("Turning → Shipping")
    check_width(page)


def try_a_suggestion_and_more(page):
    def add(change, **fields):
        page.get_by_role("combobox", name="Change").select_option(label=change)
        for label, value in fields.items():
            page.get_by_label(label.replace("_", " ")).last.fill(value)
        page.get_by_role("button", name="Add and compare").click()

    page.get_by_role("link", name="Planning").click()
    page.get_by_role("link", name="Suggestions").click()
    rush = card(page, "Moves").locator("li", has_text="Rush").first
    case_id = rush.locator("b").inner_text().removeprefix("Rush ")
    check_width(page)
    rush.get_by_role("button").click()
    expect(card(page, "Who gains").locator("tbody tr").first).to_contain_text(case_id)
    expect(card(page, "Who loses").locator("tbody tr").first).to_contain_text("later")

    add("Hold an order", Order="G-0")
    expect(page.locator(".fault")).to_have_text("Hold G-0: no open order has the id 'G-0'")
    page.get_by_role("button", name="Remove").last.click()
    add("Another machine")
    add("New orders", lot_size="100", How_many="2")
    expect(card(page, "Changes").locator("li b")).to_have_text(
        [f"Rush {case_id}", "1 more machine like Broach 1", "2 new orders"]
    )
    assert {row[0] for row in rows(card(page, "New orders"))} == {"New order 1", "New order 2"}
    expect(page.locator(".figure", has_text="Days late")).to_contain_text("fewer than as it is")
    check_width(page)
