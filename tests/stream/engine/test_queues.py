from copy import copy
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import json
from plants import day

from floorcast.eventlog import Availability, Order, PlannedStep
from floorcast.stream import Engine

WALL = datetime(2027, 1, 1, tzinfo=UTC)
START, NOW = day(150), day(178)


def feed(engine, messages, batch=500):
    lines = list(map(json.encode, messages))
    steps = [engine.step(lines[at : at + batch], WALL) for at in range(0, len(lines), batch)]
    assert not any(step.rejections for step in steps)
    return [p for step in steps for p in step.predictions], [a for s in steps for a in s.alerts]


@pytest.fixture(scope="module")
def messages(gearworks):
    """The whole history of each order that ran between the start and now."""
    all_messages = list(gearworks.messages(until=NOW))
    running = {each.case_id for each in all_messages if each.timestamp > START}
    return [each for each in all_messages if each.case_id in running]


@pytest.fixture(scope="module")
def played(floor_model, messages):
    assert floor_model.card.floor.is_proven
    engine = Engine(floor_model)
    return engine, *feed(engine, messages)


def copy_of(engine):
    other = Engine(engine.model)
    other.restore(map(engine.cases.record, engine.cases), engine.floor.dump())
    return other


@pytest.fixture
def engine(played):
    return copy_of(played[0])


def outlooks(engine):
    cases = [case for case in map(engine.case, engine.cases) if not case.has_ended]
    return {each.case_id: each for each in engine.outlooks(cases)}


def last_time(engine):
    return datetime.fromtimestamp(engine.floor.clock.last_step, UTC)


def test_the_size_of_a_batch_changes_no_forecast_and_no_alert(floor_model, messages, played):
    assert feed(Engine(floor_model), messages, batch=37) == played[1:]


def test_a_restart_and_a_cut_off_future_change_no_forecast(floor_model, messages, played):
    engine, half = Engine(floor_model), len(messages) // 2
    before, _ = feed(engine, messages[:half])
    after, _ = feed(copy_of(engine), messages[half:])
    assert before + after == played[1]


def test_a_snapshot_rewrites_only_the_cases_whose_alerts_change(engine):
    machine = engine.model.card.floor.centres[0].machines[0]
    now = last_time(engine)
    down = Availability(now, False, now, now + timedelta(14), machine, "repair")
    step = engine.step([json.encode(down)], WALL)
    assert step.snapshots == 1 and not step.predictions
    assert {case.id for case in step.changed} == {alert.case_id for alert in step.alerts}


def test_an_outage_moves_dates_and_alerts_at_once_and_its_withdrawal_takes_them_back(engine):
    centre = max(engine.floor.snapshot.centres, key=lambda each: each.hours_waiting).name
    now = last_time(engine)
    feed(engine, [Availability(now, event_id="repair", withdrawn=True)])
    before = outlooks(engine)
    _, raised = feed(engine, [Availability(now, False, now, now + timedelta(28), centre, "repair")])
    during = outlooks(engine)

    queued = [name for name, each in before.items() if each.steps[0].activity in centre]
    assert queued and all(during[n].finish.p50 > now + timedelta(20) for n in queued)
    # An order that is past the centre gains, since fewer follow it.
    assert sum(alert.status == "raised" for alert in raised) >= 3
    for alert in raised:
        assert alert.kind == "late_risk"
        assert f"is {during[alert.case_id].late_probability:.0%}" in alert.message

    _, resolved = feed(engine, [Availability(now, event_id="repair", withdrawn=True)])
    assert {n: each.finish for n, each in outlooks(engine).items()} == {
        n: each.finish for n, each in before.items()
    }
    assert sum(alert.status == "resolved" for alert in resolved) >= 3


def order_like(messages, case_id, time, **fields):
    return Order(case_id, time, attributes=messages[0].attributes, **fields)


def finish_after(engine, messages, others):
    """The days that a new order takes after these other messages."""
    predictions, _ = feed(engine, [*others, order_like(messages, "new", last_time(engine))])
    return predictions[-1].remaining_seconds.p50 / 86400


def test_a_flood_of_orders_delays_the_next_one_unless_they_are_on_hold(engine, messages):
    now = last_time(engine)
    flood = [order_like(messages, f"F{n}", now) for n in range(300)]
    held = [order_like(messages, f"F{n}", now, status="held") for n in range(300)]
    plain = finish_after(copy_of(engine), messages, [])
    delay = finish_after(copy_of(engine), messages, flood) - plain
    assert delay > 20
    assert finish_after(copy_of(engine), messages, held) == plain
    assert finish_after(engine, messages, flood + held) < plain + delay / 10


def test_a_flood_brings_the_same_snapshots_in_any_batches_and_across_restarts(engine, messages):
    flood = [order_like(messages, f"F{n}", last_time(engine)) for n in range(120)]
    whole, _ = feed(copy_of(engine), flood)
    assert whole[-1].remaining_seconds.p50 > whole[0].remaining_seconds.p50
    first, _ = feed(engine, flood[:25], batch=7)
    rest, _ = feed(copy_of(engine), flood[25:], batch=11)
    assert first + rest == whole


def test_planned_hours_set_the_work_time(engine, messages):
    activity = engine.model.card.floor.centres[0].activities[0]
    route = [each.activity for each in messages if each.case_id == messages[0].case_id]
    route = [*dict.fromkeys([route[0], activity, *route[1:]])]
    now, hours, finishes = last_time(engine), engine.floor.working_time(), []
    for planned in (32, 325):
        steps = [PlannedStep(name, hours=planned) if name == activity else name for name in route]
        [prediction], _ = feed(engine, [order_like(messages, f"{planned}", now, route=steps)])
        finishes.append(hours.worked(now.timestamp() + prediction.remaining_seconds.p50) / 3600)
    assert finishes[1] - finishes[0] == pytest.approx(325 - 32, rel=0.2)


def test_an_outlook_agrees_with_itself_and_with_a_new_prediction(engine, messages):
    now = last_time(engine)
    [prediction], _ = feed(engine, [order_like(messages, "new", now)])
    found = outlooks(engine)
    seconds = (found["new"].finish.p50 - now).total_seconds()
    assert seconds == pytest.approx(prediction.remaining_seconds.p50, abs=1)
    for each in found.values():
        dates = [step.finish for step in each.steps]
        assert dates == sorted(dates) and dates[-1] == each.finish.p50
        assert now <= each.finish.p10 <= each.finish.p50 <= each.finish.p90


def test_an_order_is_as_old_as_its_first_step_also_after_a_restart(floor_model, messages):
    floor, model = floor_model.card.floor, copy(floor_model)
    centres = [centre.model_copy(update={"served_by": "start"}) for centre in floor.centres]
    model.card = model.card.model_copy(
        update={"floor": floor.model_copy(update={"centres": centres})}
    )
    engine = Engine(model)
    feed(engine, messages[:200])
    feed(engine := copy_of(engine), messages[200:300])
    begun = [
        case for case in map(engine.case, engine.cases) if case.events() and not case.has_ended
    ]
    assert len(begun) > 20
    for case in begun:
        assert case.forecast.floor.job.due == case.events()[0].timestamp.timestamp()
