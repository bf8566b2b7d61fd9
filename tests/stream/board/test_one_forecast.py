"""Wherever the board shows an order, it shows the engine's one forecast."""

import asyncio
import csv
from datetime import UTC, datetime, timedelta
from io import StringIO
from random import Random
from types import SimpleNamespace
from unittest.mock import AsyncMock

import numpy as np
import pytest
from msgspec import json, msgpack
from msgspec.structs import replace
from rule_files import rules_of
from stories import traffic
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.eventlog import Availability, Calendar, Event, Order, Void, simulate
from floorcast.models import ModelConfig
from floorcast.stream import Engine, EngineSettings
from floorcast.stream.board.changelog import Changelog
from floorcast.stream.board.export import CsvOptions, as_csv
from floorcast.stream.board.facts import facts_of
from floorcast.stream.board.listing import PagedOrderFilter, listing
from floorcast.stream.board.order import order_view
from floorcast.stream.board.questions import OrderQuestions
from floorcast.stream.board.ranking import outlook_table, rank
from floorcast.stream.board.settings import DEFAULTS
from floorcast.stream.engine.case import Case
from floorcast.stream.kafka.progress import PROGRESS_KEY, PartitionProgress
from floorcast.stream.open_orders import OpenOrder, OpenOrders, open_orders
from floorcast.training import train

WALL = datetime(2030, 1, 1, tzinfo=UTC)
WEDNESDAY = datetime(2026, 1, 7, 10, tzinfo=UTC)
SHAFT = {"family": "Shaft", "material": "Steel", "quantity": 20}


def generated_stream(seed):
    """A shop cut off while it is busy, with plans, holds, voids, silent orders and a closure."""
    random, events = Random(seed), simulate(cases=14, seed=seed)
    events = events[: int(0.6 * len(events))]
    now, messages = events[-1].timestamp, list(events)
    for case_id, last in {event.case_id: event for event in events}.items():
        messages += random.choice(
            [
                [],
                [Order(case_id, now, status="held")],
                [Order(case_id, now, route=["Milling", "Grinding", "Packing"])],
                [Order(case_id, now, due=now + timedelta(random.uniform(-2, 12)))],
                [Void(case_id, now, last.event_id)],
            ]
        )
    start = now + timedelta(random.uniform(0, 3))
    closure = Availability(now, False, start, start + timedelta(random.uniform(1, 9)))
    messages.insert(random.randrange(len(events), len(messages)), closure)
    return [*messages, Order("unstarted", now, now + timedelta(9), attributes=SHAFT)], now


def list_and_export(cases, clock, floor):
    """Each order's row and its line of the CSV, by its id."""
    facts, seconds = facts_of([case.dump() for case in cases], 0.5), clock.timestamp()
    table = outlook_table(facts, seconds, 0.5, floor)
    ranking, rows, lines = rank(facts, [table], seconds, floor), {}, {}
    for group in ("open", "quiet"):
        rows |= {row.case_id: row for row in listing(ranking, PagedOrderFilter(group=group)).orders}
        text = as_csv(ranking, CsvOptions(group=group), "UTC").decode("utf-8-sig")
        lines |= {line["order"]: line for line in csv.DictReader(StringIO(text))}
    return rows, lines


def is_open(working_time, dates):
    times = np.array([date.timestamp() for date in dates])
    return bool((working_time.worked(times + 1) > working_time.worked(times - 1)).all())


@pytest.mark.parametrize("seed", range(3))
def test_every_view_gives_the_same_finish_and_risk(model, seed):
    settings = EngineSettings(calendar=Calendar() if seed == 1 else None)
    rules = rules_of("Response[Order Release, Grinding]") if seed == 2 else None
    engine, (messages, now) = Engine(model, settings, rules=rules), generated_stream(seed)
    step, followed = engine.step(messages, WALL), OpenOrders(engine)
    assert not step.rejections
    followed.add(step)
    cases = [Case.load(engine.case(name).dump()) for name in engine.cases]
    cases = [case for case in cases if not case.has_ended]
    floor = engine.floor
    assert len(cases) >= 5
    for turn, silence in enumerate([0.01, 2.6, 11, 45]):
        clock = (now + timedelta(silence)).replace(microsecond=0)
        rows, lines = list_and_export(cases, clock, engine.floor)
        forecast = open_orders(engine.outlooks(followed.cases(), clock), clock, with_steps=True)
        written = {order.case_id: order for order in forecast}
        assert rows.keys() == lines.keys() == written.keys() == {case.id for case in cases}
        for place, outlook in enumerate(engine.outlooks(cases, clock)):
            case, finish, risk = cases[place], outlook.finish, outlook.late_probability
            page = order_view(case, clock, floor, DEFAULTS, engine)
            for view in (rows[case.id], page.outlook, written[case.id]):
                assert (view.finish, view.late_probability) == (finish, risk)
            assert page.level == rows[case.id].level
            assert page.level != "overdue" or risk == 1
            assert written[case.id].steps == page.outlook.steps
            line = lines[case.id]
            assert line["expected finish (UTC)"] == f"{finish.p50:%F %H:%M}"
            assert float(line["chance of being late"]) == pytest.approx(risk, abs=0.00501)
            assert page.ahead[-1].end == outlook.steps[-1].finish == finish.p50
            dates = [step.finish for step in outlook.steps]
            if place % 4 == turn:  # Questions are slow, so each order is asked at one clock.
                questions = OrderQuestions(engine, case, clock, floor)
                swept = [questions.what_if({"material": "Titanium"}), questions.sweep("resource")]
                for answer in (questions.explain(), *swept):
                    assert answer.forecast.finish == finish.p50
                    assert answer.forecast.late_probability == risk
                dates += [option.forecast.finish for each in swept for option in each.scenarios]
            assert min(dates) >= clock
            assert is_open(floor.working_time(), dates)


@pytest.mark.parametrize("seed", range(3))
def test_a_new_alert_gives_the_page_s_finish_and_risk(model, seed):
    """Bookings and new due dates raise some, and the silence that follows raises others."""
    engine, (messages, now) = Engine(model), generated_stream(seed)
    causes, stored = set(), {}
    for message in [*messages, *traffic(now, now + timedelta(14))]:
        step = engine.step([message], WALL)
        for alert in step.alerts:
            if (alert.kind, alert.status) == ("late_risk", "raised"):
                case, clock = engine.case(alert.case_id), datetime.fromtimestamp(engine.clock, UTC)
                if alert.timestamp < case.prediction.timestamp:
                    # Only the booking that ended this silence has shown how long it was.
                    case = Case.load(stored[case.id])
                page = order_view(case, clock, engine.floor, DEFAULTS, engine)
                finish, risk = page.outlook.finish.p50, page.outlook.late_probability
                assert f"finish on {finish:%a %d %b %Y %H:%M}" in alert.message
                assert (
                    "will be late" if page.level == "overdue" else f"{risk:.0%}"
                ) in alert.message
                causes.add("message" if case.last_seen == engine.clock else "silence")
        stored |= {case.id: case.dump() for case in step.changed}
    assert causes == {"message", "silence"}


def test_the_forecast_command_gives_the_page_s_finish_and_risk(model, model_store, tmp_path):
    (messages, now), log, output = generated_stream(3), tmp_path / "log.jsonl", tmp_path / "out"
    log.write_bytes(json.Encoder().encode_lines(messages))
    arguments = ["forecast", log, "--model", model_store, "--output", output]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    orders = json.Decoder(OpenOrder).decode_lines(output.read_bytes())
    assert len(orders) >= 5
    engine = Engine(model)
    engine.step(messages, WALL)
    for order in orders:
        case = engine.case(order.case_id)
        page = order_view(case, now, engine.floor, DEFAULTS, engine).outlook
        assert (order.finish, order.steps) == (page.finish, page.steps)
        assert order.late_probability == page.late_probability


def shaft(**attributes):
    times = [WEDNESDAY, WEDNESDAY + timedelta(hours=3)]
    return [
        Event("WO", activity, time, due=WEDNESDAY + timedelta(8), attributes=SHAFT | attributes)
        for activity, time in zip(["Order Release", "Material Issue"], times, strict=True)
    ]


def questions_on(model, messages, silence):
    engine = Engine(model)
    engine.step(messages, WALL)
    clock = WEDNESDAY + timedelta(silence)
    return OrderQuestions(engine, engine.case("WO"), clock, engine.floor)


@pytest.mark.parametrize("silence", [0.2, 5])
def test_an_option_is_the_forecast_of_the_changed_order(model, silence):
    swept = questions_on(model, shaft(), silence).sweep("material")
    options = {option.changes["material"]: option for option in swept.scenarios}
    assert (options["Steel"].days, options["Steel"].risk_points) == (0, 0)
    real = questions_on(model, shaft(material="Titanium"), silence).explain().forecast
    option = options["Titanium"].forecast
    assert option.finish == real.finish != swept.forecast.finish
    assert option.late_probability == real.late_probability


def test_the_next_machine_is_for_the_step_that_the_plan_puts_next(model):
    plan = Order("WO", WEDNESDAY, route=["Order Release", "Material Issue", "Milling", "Packing"])
    unplanned, planned = (questions_on(model, [*more, *shaft()], 0.2) for more in ([], [plan]))
    assert "Sawing comes next" in unplanned.sweep("resource").notes[0]
    machines = {each.changes["resource"] for each in planned.sweep("resource").scenarios}
    assert machines == set(model.card.habits.resources["Milling"])


def test_a_cluster_s_board_knows_the_workers_hours_and_closures(model):
    closure = Availability(WEDNESDAY, False, WEDNESDAY + timedelta(1), WEDNESDAY + timedelta(12))
    worker = Engine(model)
    worker.step([closure, *shaft()], WALL)
    progress = msgpack.encode(PartitionProgress(1, 1, floor=worker.floor.dump()))
    fetched = {0: [SimpleNamespace(key=PROGRESS_KEY, value=progress, partition=0)]}
    consumer = SimpleNamespace(getmany=AsyncMock(return_value=fetched))
    changelog = Changelog(consumer, None, "plant", Engine(model))
    asyncio.run(changelog._reader.read())
    changelog._not_yet = None
    case, clock = worker.case("WO"), WEDNESDAY + timedelta(13)
    board = OrderQuestions(changelog.engine(), case, clock, changelog.floor())
    own = OrderQuestions(worker, case, clock, worker.floor)
    assert board.sweep("material") == own.sweep("material")


def test_a_new_model_s_other_opinion_is_no_effect_of_an_option(model, shop_events):
    engine = Engine(model)
    engine.step(shaft(), WALL)
    case, clock = engine.case("WO"), WEDNESDAY + timedelta(1)
    engine.use(train(shop_events[:600], config=ModelConfig(max_rounds=1), device="cpu").model, None)
    [page], [anew] = (
        engine.outlooks([case], clock),
        engine.outlooks_of([case.history()], case, clock),
    )
    assert anew.finish != page.finish
    questions = OrderQuestions(engine, case, clock, engine.floor)
    [same] = questions.what_if({"material": "Steel"}).scenarios
    assert (same.forecast.finish, same.days, same.risk_points) == (page.finish.p50, 0, 0)


def test_a_slower_machine_is_later_and_riskier_but_no_machine_saves_an_overdue_order(model):
    events = shaft()
    events.append(replace(events[1], activity="Sawing", timestamp=WEDNESDAY + timedelta(hours=5)))
    options = questions_on(model, events, 0.3).sweep("resource").scenarios
    quick, *_, slow = sorted(options, key=lambda option: option.machine_hours)
    assert quick.days < 0 < slow.days
    assert quick.risk_points < 0 < slow.risk_points
    overdue = questions_on(model, events, 9)
    assert {option.forecast.late_probability for option in overdue.sweep("resource").scenarios} == {
        1
    }
    assert {factor.risk_points for factor in overdue.explain().factors} == {0}
    assert overdue.explain().lost_time[0].kind == "wait"
