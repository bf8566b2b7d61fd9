from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from changing_shop import errors, later_shop
from msgspec.structs import replace
from prometheus_client import CollectorRegistry
from stories import DAY, HOUR, MINUTE, MONDAY, ROUTE, Story, flange, traffic

from floorcast.eventlog import Order
from floorcast.stream import Case, Engine, replay
from floorcast.stream.metrics import Metrics

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def drifts(engine, events, batch=1000):
    steps = replay(engine, events, batch)
    return [alert for step in steps for alert in step.alerts if alert.kind == "drift"]


def test_prometheus_has_the_accuracy_that_the_predictions_had(model):
    engine, registry, events = Engine(model), CollectorRegistry(), later_shop()
    metrics, predictions = Metrics(registry, engine), []
    for step in replay(engine, events):
        metrics.record(step, 0)
        predictions += step.predictions

    def total(name, forecaster="model"):
        labels = {"version": "1", "forecaster": forecaster}
        return registry.get_sample_value(f"floorcast_{name}_total", labels)

    wrong, _ = errors(msgspec.to_builtins(predictions), events)
    assert total("scored_steps") == len(events) - 600
    assert total("next_activity_right") / total("scored_steps") == pytest.approx(1 - wrong)
    assert 0 < total("next_activity_right", "naive") < total("next_activity_right")

    ends = {event.case_id: event.timestamp for event in events}
    firsts = [p for p in predictions if p.position == 1]
    lefts = [(ends[p.case_id] - p.timestamp).total_seconds() for p in firsts]
    misses = [abs(left - p.remaining_seconds.p50) for left, p in zip(lefts, firsts, strict=True)]
    assert total("scored_finishes") == 600
    assert total("remaining_error_seconds") == pytest.approx(sum(misses))
    stored = [Case.load(engine.case(case_id).dump()).first_forecast for case_id in ends]
    assert sum(first.steps_right for first in stored) == total("next_activity_right")


def test_a_case_that_is_open_past_its_p90_is_a_miss_also_after_a_restart(model):
    story = Story(model)
    [prediction] = story.send(*flange(1)).predictions
    story.restart()
    p90 = MONDAY + timedelta(seconds=prediction.remaining_seconds.p90)
    *begun, last = flange(2, "other", p90 - 2 * HOUR - MINUTE)
    step = story.send(*traffic(MONDAY, p90 - 3 * HOUR), *begun, replace(last, final=True))
    assert step.scores.totals["1"].intervals == 0
    totals = story.send(*flange(1, "third", p90 + MINUTE), *traffic(p90, p90 + DAY)).scores.totals
    assert (totals["1"].intervals, totals["1"].intervals_kept) == (1, 0)


def test_a_step_that_is_older_than_the_latest_order_message_is_scored(model):
    story, steps = Story(model), flange(3)
    story.send(*steps[:2], Order("WO", MONDAY + DAY, due=MONDAY + 9 * DAY))
    assert story.send(steps[2]).scores.totals["1"].steps == 1
    assert story.case().first_forecast.steps == 2


def test_an_unchanged_shop_raises_no_drift(model):
    assert drifts(Engine(model), later_shop(cases=1500)) == []


def test_new_steps_raise_drift_once_wherever_batches_are_cut_or_the_engine_restarts(model):
    events, engine = later_shop(change_at=0.2), Engine(model)
    half = len(events) // 2
    [alert] = drifts(engine, events[:half])
    assert "Washing" in alert.message
    assert drifts(Engine(model), events[:half], batch=77) == [alert]
    restarted = Engine(model)
    restarted.restore(map(engine.cases.record, engine.cases), engine.floor.dump())
    assert restarted.floor.drift.alert and drifts(restarted, events[half:]) == []


def test_slower_steps_raise_drift(model):
    events = later_shop()
    end = events[-1].timestamp
    slow = [
        replace(e, timestamp=end - 4 * (end - e.timestamp), start_timestamp=None) for e in events
    ]
    assert "came later than forecast" in drifts(Engine(model), slow)[0].message


def test_another_order_of_known_steps_raises_drift_and_the_old_one_resolves_it(model):
    events, names = later_shop(), model.card.vocabulary.activities
    swaps, third = {names[0]: names[1], names[1]: names[0]}, len(events) // 3
    swapped = [replace(e, activity=swaps.get(e.activity, e.activity)) for e in events[:third]]
    raised, resolved = drifts(Engine(model), swapped + events[third:])
    assert "forecast right" in raised.message
    assert (resolved.status, resolved.case_id) == ("resolved", raised.case_id)


@pytest.mark.parametrize("restart", [False, True])
def test_intervals_are_scored_after_a_restart_if_a_case_had_ended_before_it(model, restart):
    story, [*steps, last] = Story(model), flange(len(ROUTE), "done")
    story.send(*steps, replace(last, final=True), *flange(2, start=MONDAY + DAY))
    if restart:
        story.restart()
    story.send(*traffic(MONDAY + DAY, MONDAY + 30 * DAY))
    assert sum(each.intervals for step in story.steps for each in step.scores.totals.values()) == 2


def test_a_training_log_that_is_sent_as_live_is_not_scored(model, shop_events):
    def scored(events):
        totals = [step.scores.totals["1"] for step in replay(Engine(model), events, 100)]
        return [
            sum(getattr(t, name) for t in totals) for name in ("steps", "finishes", "intervals")
        ]

    past = shop_events[:500]
    assert scored(past) == [0, 0, 0]
    assert all(scored([replace(event, case_id=f"new {event.case_id}") for event in past]))
