"""An export holds unfinished cases, and they are the slow ones."""

from datetime import UTC, datetime, timedelta
from statistics import mean, median

import pytest
from msgspec.structs import replace

from floorcast.eventlog import Event, read_log, simulate
from floorcast.models import ModelConfig
from floorcast.stream import Engine, replay
from floorcast.training import train

DAY = 86400


def forecast_days(export):
    trained = train(export, device="cpu")
    assert "unfinished" in trained.notes[0]
    steps = replay(Engine(trained.model), export)
    return [each.remaining_seconds.p50 / DAY for step in steps for each in step.predictions]


def test_production_cut_on_1_march_is_not_forecast_by_its_quick_orders(shared):
    events = read_log(shared / "data" / "Production_Data.csv.gz").events()
    days = forecast_days([e for e in events if e.timestamp < datetime(2012, 3, 1, tzinfo=UTC)])
    assert 12 < median(days) < 28
    assert mean(days) < 35  # the truth is 25: no forecast runs away for want of an upper bound


def test_a_shop_with_a_third_of_its_orders_open_is_forecast_without_bias():
    events = simulate(cases=400, seed=3)
    ends = {event.case_id: event.timestamp for event in events}
    started, finished, cuts = set(), 0, []
    for row, event in enumerate(events, 1):
        started.add(event.case_id)
        finished += event.final
        if 3 * (len(started) - finished) >= len(started):
            cuts.append(row)
    export = events[: cuts[-1]]
    days = forecast_days([replace(event, final=False) for event in export])
    truths = [(ends[event.case_id] - event.timestamp).total_seconds() / DAY for event in export]
    ratios = [got / truth for got, truth in zip(days, truths, strict=True) if truth]
    assert median(ratios) == pytest.approx(1, abs=0.1)


def test_the_usual_route_is_forecast_although_the_latest_finished_cases_took_the_quick_one():
    began, events = datetime(2024, 1, 1, tzinfo=UTC), []
    for case in range(1000):  # one an hour; two in three are sent out for five days
        steps = [("Sawing", 0), ("Packing", 1)]
        if case % 3:
            steps[1:] = [("Sending", 1), ("Receiving", 120), ("Checking", 121)]
        for step, (activity, hours) in enumerate(steps, 1):
            moment = began + timedelta(hours=case + hours)
            events.append(Event(str(case), activity, moment, final=step == len(steps)))
    export = [event for event in events if event.timestamp < began + timedelta(hours=1000)]
    model = train(export, config=ModelConfig(max_rounds=2, floor=False), device="cpu").model
    steps = replay(Engine(model), [event for event in export if event.activity == "Sawing"])
    lengths = [len(each.suffix) for step in steps for each in step.predictions]
    assert lengths.count(3) > 0.9 * len(lengths)
