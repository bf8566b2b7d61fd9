"""`forecast` and `replay --daily`."""

import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from changing_shop import later_shop
from msgspec import to_builtins
from plants import day
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.eventlog import Availability, Event, Order, Void, write_log
from floorcast.models import load_model, save_model
from floorcast.stream import Engine, replay
from floorcast.stream.open_orders import midnights

DAY = timedelta(days=1)
MONDAY = datetime(2024, 3, 4, tzinfo=UTC)
FUTURE = datetime.now(UTC) + 300 * DAY
moment = datetime.fromisoformat


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def unended(events):
    return sorted({e.case_id for e in events} - {e.case_id for e in events if e.final})


@pytest.fixture
def run(model_store, tmp_path):
    """Runs a command on these messages. Its main output is out.jsonl."""

    def run(command, messages, *flags, store=model_store, **settings):
        write_log(messages, log := tmp_path / "log.jsonl")
        arguments = [command, log, "--model", store, "--output", tmp_path / "out.jsonl", *flags]
        env = {f"FLOORCAST_{name.upper()}": str(value) for name, value in settings.items()}
        return CliRunner().invoke(app, list(map(str, arguments)), env=env)

    return run


@pytest.fixture
def forecast(run, tmp_path):
    def forecast(messages, **settings):
        assert (done := run("forecast", messages, **settings)).exit_code == 0, done.exception
        return lines(tmp_path / "out.jsonl")

    return forecast


@pytest.fixture
def daily(run, tmp_path):
    def daily(messages, *flags, **settings):
        done = run("replay", messages, "--daily", tmp_path / "daily.jsonl", *flags, **settings)
        assert done.exit_code == 0, done.exception
        return lines(tmp_path / "daily.jsonl")

    return daily


def outlooks_after(model, messages, clock):
    """What a fresh engine says of the orders that have not ended, as the commands write it."""
    engine = Engine(model)
    list(replay(engine, messages))
    cases = [engine.case(case_id) for case_id in unended(messages)]
    return [
        {name: value for name, value in to_builtins(outlook).items() if name != "alerts"}
        | {"timestamp": to_builtins(clock)}
        for outlook in engine.outlooks(cases, clock)
    ]


def test_forecast_writes_the_engine_s_outlook_of_each_unended_order(forecast, model, shop_events):
    events = shop_events[:400]
    orders = forecast(events)
    assert orders == outlooks_after(model, events, events[-1].timestamp)
    assert len(orders) > 5 and all({"activity", "finish"} <= o["steps"][0].keys() for o in orders)


def test_retention_drops_no_dormant_order(forecast, daily, shop_events):
    forgotten = Event("forgotten", "Turning", shop_events[0].timestamp)
    events, settings = [forgotten, *shop_events[:600]], {"dormant_days": 2, "retained_cases": 1}
    orders = forecast(events, **settings)
    assert [order["case_id"] for order in orders] == unended(events)
    assert any(order["state"] == "dormant" for order in orders)

    days = daily(events, **settings)
    last = days[-1]["timestamp"]
    listed = {line["case_id"] for line in days if line["timestamp"] == last}
    assert "forgotten" in listed
    assert not listed & {e.case_id for e in events if e.final and e.timestamp < moment(last)}


def test_only_a_plausible_last_message_dates_the_forecast(forecast, shop_events):
    events, last = shop_events[:100], shop_events[99].timestamp
    far = [Order("far", last + 300 * DAY), Event("future", "Turning", FUTURE)]
    rejected = Void("nobody", last + 2 * DAY, "nothing")
    orders = forecast([*events, Order("new", last + DAY), rejected, *far])
    assert {moment(order["timestamp"]) for order in orders} == {last + DAY}
    assert [order["case_id"] for order in orders] == sorted([*unended(events), "far", "new"])


def test_a_log_with_no_step_is_forecast_as_of_its_last_order(forecast, daily):
    [order] = forecast([Order("new", MONDAY)])
    assert moment(order["timestamp"]) == MONDAY < moment(order["finish"]["p50"])
    assert forecast([Order("new", FUTURE)]) == daily([Order("new", FUTURE)]) == []


def test_no_order_finishes_while_the_plant_is_closed(forecast, daily, shop_events):
    events, last = shop_events[:300], shop_events[299].timestamp
    closure = Availability(last, False, last, last + 14 * DAY)
    orders = forecast([*events, closure])
    assert orders and all(moment(order["finish"]["p10"]) >= closure.end for order in orders)

    days = daily([*events, closure, Order("new", last + 2 * DAY)])
    closed = [line for line in days if moment(line["timestamp"]) > last]
    assert closed and all(moment(line["finish"]["p10"]) >= closure.end for line in closed)


@pytest.mark.parametrize(("command", "flag"), [("forecast", "--output"), ("replay", "--daily")])
def test_the_log_is_not_overwritten(run, shop_events, tmp_path, command, flag):
    refused = run(command, shop_events[:5], flag, tmp_path / "log.jsonl")
    assert "different files" in str(refused.exception) and len(lines(tmp_path / "log.jsonl")) == 5


def test_each_midnight_has_the_forecast_of_the_messages_before_it(daily, model, shop_events):
    events, expected = shop_events[:150], []
    for midnight in midnights(events[0].timestamp, events[-1].timestamp, ZoneInfo("UTC")):
        expected += outlooks_after(model, [e for e in events if e.timestamp < midnight], midnight)
    assert len({line["timestamp"] for line in expected}) > 3
    assert daily(events) == [{n: v for n, v in line.items() if n != "steps"} for line in expected]


def test_a_message_at_midnight_belongs_to_the_new_day(daily):
    events = [
        Event("a", "Turning", MONDAY),
        Event("b", "Turning", MONDAY + DAY),
        Event("a", "Packing", MONDAY + DAY, final=True),
        Event("b", "Packing", MONDAY + 2 * DAY, final=True),
    ]
    listed = [(line["case_id"], moment(line["timestamp"])) for line in daily(events)]
    assert listed == [("a", MONDAY + DAY), ("b", MONDAY + 2 * DAY)]


def test_midnight_is_the_model_s_also_when_clocks_change(daily, model_store, tmp_path):
    model = load_model(model_store, "cpu")
    model.log_format.timezone = "Europe/Berlin"
    save_model(model, store := tmp_path / "berlin")
    events = [Event("a", "Turning", moment(f"2024-{day}T12:00Z")) for day in ("03-30", "04-01")]
    times = [line["timestamp"] for line in daily(events, store=store)]
    assert times == ["2024-03-30T23:00:00Z", "2024-03-31T22:00:00Z"]


def test_a_day_whose_midnight_is_skipped_starts_at_one():
    first, last = moment("2024-09-07T12:00Z"), moment("2024-09-09T12:00Z")
    starts = [moment("2024-09-08T01:00-03:00"), moment("2024-09-09T00:00-03:00")]
    assert midnights(first, last, ZoneInfo("America/Santiago")) == starts


@pytest.mark.parametrize("flags", [[], ["--retrain"]])
def test_daily_changes_no_prediction_and_no_alert(run, daily, tmp_path, flags):
    events = later_shop(change_at=0.1, cases=150)
    for at in [events[place].timestamp for place in (150, 420, 777)]:
        events.append(Availability(at, False, at + DAY, at + 4 * DAY))
    flags = [*flags, "--alerts", tmp_path / "alerts.jsonl"]

    def outputs():
        return lines(tmp_path / "out.jsonl"), lines(tmp_path / "alerts.jsonl")

    assert run("replay", events, *flags).exit_code == 0
    predictions, alerts = outputs()
    assert alerts and (predictions[-1]["model"] != "1") == ("--retrain" in flags)
    assert daily(events, *flags)
    assert outputs() == (predictions, alerts)


def test_a_mistyped_year_is_refused_or_passed_over(run, daily, tmp_path):
    events = [Event("a", "Turning", MONDAY), Event("a", "Lapping", MONDAY + DAY)]
    early, late = (Event("b", "Turning", at) for at in (MONDAY.replace(year=2004), FUTURE))
    refused = run("replay", [early, *events], "--daily", tmp_path / "daily.jsonl")
    assert "no message from 2004-03-04 to 2024-03-04" in str(refused.exception)
    assert not (tmp_path / "daily.jsonl").exists()
    assert len(daily([*events, late])) == 1


@pytest.fixture
def plan(run, floor_store, gearworks):
    """Runs `forecast` on a job shop's last weeks."""
    messages = gearworks.messages(until=day(177.5))
    recent = {each.case_id for each in messages if each.timestamp > day(170)}
    messages = [each for each in messages if each.case_id in recent]
    return lambda *flags: run("forecast", messages, *flags, store=floor_store)


def test_the_files_describe_the_floor_under_a_scenario(plan, tmp_path):
    centres, scenario = tmp_path / "centres.jsonl", tmp_path / "scenario.jsonl"
    assert plan("--centres", centres).exit_code == 0
    before, first = lines(tmp_path / "out.jsonl"), lines(centres)[0]
    assert {"centre", "resources", "waiting"} <= first.keys()
    assert {"date", "busy", "wait_hours"} <= first["days"][0].keys()

    scenario.write_text("\n")
    assert plan("--scenario", scenario).exit_code == 0 and lines(tmp_path / "out.jsonl") == before

    down = {"type": "availability", "resource": "Shipping 1", "available": False}
    down |= {"start": "2024-06-26T12:00Z", "end": "2024-09-01T00:00Z"}
    new = {"type": "order", "case_id": "new", "route": ["Turning", "Shipping"]}
    scenario.write_text(f"{json.dumps(down)}\r\n{json.dumps(new)}\r\n", "utf-8-sig")
    done = plan("--scenario", scenario, "--centres", centres)
    after = lines(tmp_path / "out.jsonl")
    assert [each["case_id"] for each in after] == [*(each["case_id"] for each in before), "new"]
    assert after[-1]["finish"]["p50"] > "2024-09" and lines(centres)[0]["centre"] == "Shipping"
    assert re.search(
        rf"as it is +scenario\nopen orders +{len(before)} +{len(after)}\n", done.stdout
    )


def test_forecast_gives_a_quote_and_suggestions(plan):
    route = "--step", "Turning", "--step", "Shipping"
    done = plan("--quote", "lot size=99999", *route, "--due", "2024-07-01", "--suggest")
    for part in ("Turning, Shipping", "80% sure by", "only guesses", "due date is 100%", ": saves"):
        assert part in done.stdout
    assert "days late in all, after other orders lose" in done.stdout


def test_a_wrong_scenario_names_its_file_and_writes_nothing(run, shop_events, tmp_path):
    (scenario := tmp_path / "scenario.jsonl").write_text('{"type": "rush", "case_id": "nobody"}')
    refused = run("forecast", shop_events[:5], "--scenario", scenario)
    assert "scenario.jsonl: message 1: case_id: no open order" in str(refused.exception)
    assert not (tmp_path / "out.jsonl").exists()


@pytest.mark.parametrize("command", ["forecast", "replay"])
def test_a_rejection_is_numbered_among_all_messages(run, shop_events, command):
    events = shop_events[:2100]
    first, last = events[0].timestamp, events[-1].timestamp
    closure = Availability(first, False, first, first + DAY)
    done = run(command, [closure, *events, Void("nobody", last + DAY, "nothing")])
    assert "rejected event 2102: " in done.stderr
