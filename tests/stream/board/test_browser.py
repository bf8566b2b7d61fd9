"""The board in real Chromium, whose own zone is not the plant's."""

import re

from playwright.sync_api import expect
from rule_files import rules_of

from floorcast.eventlog import Order
from floorcast.eventlog.end_rule import InferredEnd
from floorcast.eventlog.log_format import EndQuantity


def test_a_planner_finds_an_order_and_answers_its_alert_with_the_keyboard(open_board, visit):
    board = open_board("Asia/Tokyo", rules_of("Response[Order Release, Packing]"))
    board.send(board.step("WO-calm", due=60), board.step("WO-tight", due=0.5))
    page = visit(board)
    expect(page.locator("h1")).to_have_text("1 of 2 open orders is late or likely to be")
    expect(page.locator("tbody a")).to_have_text(["WO-tight", "WO-calm"])
    expect(page.locator("tbody tr").first).to_contain_text("Thu 8 Jan07:00")
    expect(page.get_by_label("Work centre")).to_have_value("")

    page.keyboard.press("/")
    page.keyboard.type("tight")
    expect(page.locator("tbody a")).to_have_text(["WO-tight"])
    with page.expect_download() as download:
        page.get_by_text("Export CSV").press("Enter")
    assert len(download.value.path().read_text().splitlines()) == 2
    page.get_by_label("Search").press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("WO-tight Likely late")
    expect(page.get_by_role("region", name="Rules")).to_contain_text("Still to do")
    expect(page.locator(".timeline .ahead").first).to_contain_text("Material Issue")

    page.get_by_role("button", name="Snooze 3 days").press("Enter")
    expect(page.locator(".alerts")).to_contain_text("Snoozed until Sat 10 Jan, 19:0")
    expect(page.get_by_role("button", name="Snooze 3 days")).to_be_focused()
    page.get_by_role("button", name="Acknowledge").press("Enter")
    expect(page.locator(".alerts")).to_contain_text("Acknowledged")
    page.get_by_text("All orders").press("Enter")
    expect(page.locator("tbody th")).to_have_text([re.compile("WO-tight Seen")])


def test_the_list_follows_the_floor_keeps_the_focus_and_says_when_it_is_cut_off(board, visit):
    board.send(board.step("WO-1", due=50), board.step("WO-2", due=60))
    page = visit(board)
    page.get_by_role("link", name="WO-1").press("ArrowDown")
    board.send(board.step("WO-3", due=-1))
    expect(page.locator("tbody a")).to_have_text(["WO-3", "WO-1", "WO-2"])
    expect(page.get_by_role("link", name="WO-2")).to_be_focused()
    page.get_by_role("button", name="Overdue").click()
    expect(page.locator("tbody a")).to_have_text(["WO-3"])

    page.context.set_offline(True)
    page.get_by_role("button", name="Overdue").click()
    expect(page.locator("#notice")).to_contain_text("does not answer")
    page.context.set_offline(False)
    expect(page.locator("tbody a")).to_have_count(3)
    expect(page.locator("#notice")).to_be_empty()


def test_held_and_probably_finished_orders_promise_nothing(board, visit):
    board.send(
        *board.unmarked_end("packed", ago=9, due=-7),
        board.step("held", ago=6, due=60),
        board.step("held", "Material Issue", ago=1),
        Order("held", board.now, status="held"),
        *board.present(),
    )
    page = visit(board)
    expect(page.locator("tbody .pill")).to_have_text("On hold")
    expect(page.locator("tbody tr")).to_contain_text("if released now")
    page.get_by_role("link", name="held").click()
    expect(page.locator(".figure").first).to_contain_text("Expected finish if released now")
    why = page.get_by_role("region", name="What pushes")
    expect(why.locator("h3").first).to_have_text("Where it lost time")
    expect(why.locator(".lost li").first).to_contain_text("Material Issue took")

    page.get_by_text("All orders").click()
    page.get_by_role("button", name="Gone quiet").click()
    page.get_by_role("link", name="packed").click()
    expect(page.locator(".figure").first).to_contain_text("2 days early")
    expect(page.locator(".figures")).not_to_contain_text("late")
    expect(page.locator(".verdict")).to_contain_text("Only if it goes on")
    expect(page.get_by_role("region", name="What if")).to_have_count(0)


def test_an_overdue_part_packed_order_says_so_throughout(board, visit, model, monkeypatch):
    rule = EndQuantity(activity="Packing", done="packed", ordered="quantity")
    monkeypatch.setattr(model.card, "inferred_end", InferredEnd(end_quantity=rule))
    board.send(board.step("WO", "Packing", due=-1, attributes={"packed": 12}))
    page = visit(board, "#order?id=WO")
    expect(page.locator(".verdict")).to_contain_text(re.compile("12 of 20.*The log marks no ends"))
    page.get_by_role("button", name="Compare").click()
    as_it_is = page.get_by_role("region", name="What if").locator("tr").first
    expect(as_it_is).to_contain_text("already late")


def test_accuracy_asks_for_a_backtest_and_then_shows_it(board, visit, keep_backtest):
    page = visit(board, "#accuracy")
    expect(page.locator(".headline code")).to_have_text("floorcast backtest LOG --model MODEL")
    result = keep_backtest()
    expect(page.locator(".headline .pill")).to_have_text("Backtest, not live results")
    expect(page.locator("h1")).to_have_text(result.summary[0])
    expect(page.get_by_role("region", name="Late warnings")).to_contain_text(result.summary[3])


def test_users_text_stays_text(board, visit):
    text = '<img src=x onerror="alert(1)">#&?/%'
    step = board.step(text, text, due=-1, resource=text, attributes={text: text, "material": text})
    board.send(step, board.step("finished", text, final=True))
    page = visit(board)
    page.get_by_role("link", name=text).click()
    expect(page.locator("h1 bdi")).to_have_text(text)
    expect(page.locator(".timeline .done b")).to_have_text(text)
    expect(page.locator(".alerts li").first).to_contain_text(text)
    expect(page.get_by_role("region", name="What pushes")).to_contain_text("not cause")
    assert page.locator("main img").count() == 0


def test_every_page_works_and_fits_a_tablet(board, busy_shop, visit):
    board.send(*busy_shop)
    page = visit(board)
    page.set_viewport_size({"width": 768, "height": 1024})

    def fits():
        boxes = page.locator("html, .list")
        return boxes.evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)")

    expect(page.locator("tbody tr").first).to_be_visible()
    assert fits()
    page.locator("tbody td").first.click()
    expect(page.get_by_role("img", name="The first forecast was")).to_be_visible()
    page.get_by_label("Change").select_option(label="material")
    page.get_by_role("button", name="Compare").click()
    options = page.get_by_role("region", name="What if").locator("tr")
    expect(options).to_have_count(5)
    finish = page.locator(".figure b").first.inner_text()
    expect(options.first).to_contain_text(f"As it is{finish}")
    assert fits()

    page.get_by_role("link", name="Accuracy").click()
    expect(page.locator(".headline")).to_contain_text("Live resultsfloorcast's finish dates were")
    expect(page.get_by_role("region", name="Finish dates").locator(".bars")).to_have_count(2)
    expect(page.get_by_role("region", name="First forecasts")).to_contain_text("orders finished")
    assert fits()
    page.get_by_role("link", name="Routes").click()
    page.get_by_label("family").select_option("Gear")
    page.get_by_role("button", name="Show routes").click()
    expect(page.locator(".graph")).to_have_attribute("src", re.compile("Gear"))
    expect(page.locator(".routes").first).to_contain_text("Gear Cutting")
    assert page.locator(".graph").evaluate("async i => (await i.decode(), i.naturalWidth)") > 0
    assert fits()

    page.get_by_role("link", name="Orders", exact=True).click()
    page.get_by_role("button", name="Finished").click()
    page.get_by_role("button", name="Next", exact=True).click()
    expect(page.locator(".pager")).to_contain_text("51 to 100")
    page.locator("tbody a").first.click()
    expect(page.get_by_role("region", name="How the forecast")).to_contain_text("The end came")


def test_a_silent_feed_and_drift_are_the_plant_s_news_and_no_order_s(open_board, visit):
    board, names = open_board(feed_silent_hours=0.0001), [f"WO-{n}" for n in range(30)]
    board.send(*(board.step(name, step) for name in names for step in ("Sawing", "Anodising")))
    page = visit(board)
    expect(page.locator("#notice")).to_contain_text("No booking has come in since Wed 7 Jan, 10:00")
    page.get_by_role("link", name="Accuracy").click()
    expect(page.locator(".fault")).to_contain_text("Anodising")
    assert not any("drift" in order["alerts"] for order in board.orders()["orders"])
