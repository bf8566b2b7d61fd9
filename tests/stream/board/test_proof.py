from datetime import UTC, datetime, timedelta
from statistics import fmean

import pytest
from chaos.server_process import until
from msgspec.structs import replace
from stories import DAY, HOUR, MONDAY, Story, flange

from floorcast.eventlog import Event, LogFormat, read_log
from floorcast.eventlog.end_rule import InferredEnd
from floorcast.eventlog.history import settled_traces
from floorcast.eventlog.log_format import EndQuantity
from floorcast.models import ModelStore
from floorcast.models.training_sample import TrainingSample, case_hashes
from floorcast.stream.backtest.wording import NAMES
from floorcast.stream.board.accuracy import accuracy
from floorcast.stream.board.facts import facts_of
from floorcast.stream.board.ranking import outlook_table, rank
from floorcast.stream.board.settings import DEFAULTS
from floorcast.stream.engine.accuracy import MAX_DAILY_FORECASTS
from floorcast.stream.engine.case import DAILY_FORECAST


def accuracy_of(story, settings=DEFAULTS):
    facts, engine = facts_of(list(story.records.values()), 0.5), story.engine
    unended = facts.drop_nulls("outlook_part")
    table = outlook_table(unended, engine.clock, 0.5, engine.floor)
    return accuracy(rank(facts, [table], engine.clock, engine.floor), settings, engine)


def test_live_forecasts_count_whoever_loaded_the_first_steps(model, busy_shop):
    story, half = Story(model), len(busy_shop) // 2
    past, live = busy_shop[:half], busy_shop[half:]
    story.send(*(replace(event, backfill=past[-1].timestamp) for event in past))
    assert accuracy_of(story).proof.source is None
    predictions = story.send(*live).predictions
    record = accuracy_of(story).proof.record

    end, usual = live[-1].timestamp, timedelta(seconds=record.usual_lead_seconds)
    starts = {event.case_id: event.timestamp for event in reversed(busy_shop)}
    finishes = dict.fromkeys(starts, end) | {e.case_id: e.timestamp for e in live if e.final}
    scored, errors = {}, []
    for each in predictions:
        at, finish = each.timestamp, finishes[each.case_id]
        if scored.get(each.case_id, at - DAY) + DAY <= at < min(end - usual, finish):
            scored[each.case_id] = at
            ours = at + timedelta(seconds=each.remaining_seconds.p50)
            guesses = ours, max(starts[each.case_id] + usual, at)
            errors.append([abs(min(guess, end) - finish).total_seconds() for guess in guesses])
    assert scored.keys() & {event.case_id for event in past}
    assert (record.orders, record.mornings) == (len(scored), len(errors))
    _, score = record.dates
    assert [score.error, score.rival_error] == pytest.approx(
        list(map(fmean, zip(*errors, strict=True)))
    )


def test_the_training_log_is_never_live_results_even_under_a_later_version(
    model_store, shop_events, busy_shop, tmp_path
):
    store = ModelStore(model_store).copy_to(tmp_path / "model")
    story = Story(store.load("1", "cpu"))
    past = shop_events[: len(busy_shop)]
    story.send(*past)
    found = accuracy_of(story)
    assert (found.proof.source, found.dates, found.warnings) == (None, None, None)
    assert found.learned_orders == len({event.case_id for event in past})

    # The second version has learned the orders that the first one forecast live.
    story.send(*(live := [replace(event, case_id=f"new {event.case_id}") for event in busy_shop]))
    before, later = accuracy_of(story), store.load("1", "cpu")
    traces = settled_traces(live)
    later.training_sample = lambda: TrainingSample(traces, [], case_hashes(traces).tobytes())
    story.engine.use(store.load(store.add(later), "cpu"), None)
    assert before.proof.source == "live" and before.learned_orders == found.learned_orders
    assert accuracy_of(story) == before


def test_a_learned_order_does_not_count_even_if_its_first_steps_were_backfilled(
    model_store, shop_events, busy_shop
):
    story, half = Story(ModelStore(model_store).load("1", "cpu")), len(busy_shop) // 2
    past, live = shop_events[:half], shop_events[half : len(busy_shop)]
    story.send(*(replace(event, backfill=past[-1].timestamp) for event in past))
    story.send(*live)
    forecast_live = {event.case_id for event in live if not event.final}
    assert forecast_live & {event.case_id for event in past}
    assert accuracy_of(story).learned_orders == len(forecast_live)


def test_a_large_plant_is_not_judged_by_its_orders_first_days_alone(model, busy_shop, monkeypatch):
    story = Story(model)
    story.send(*busy_shop)
    everything = accuracy_of(story).proof.record
    monkeypatch.setattr("floorcast.stream.board.proof.ORDERS_SCORED", 20)
    sample = accuracy_of(story).proof.record
    assert sample.orders == 20 < everything.orders
    assert sample.mornings / 20 > 0.7 * everything.mornings / everything.orders


def test_production_has_live_results_a_month_after_its_backfill(model, shared):
    packed = {"activity": "Packing", "done": "Qty Completed", "ordered": "Work Order  Qty"}
    plant = LogFormat(activity_separator=" - ", end_quantity=packed | {"share": 0.9})
    log = read_log(shared / "data/Production_Data.csv.gz", plant)
    story, march = Story(model, log.format, target_days=30), datetime(2012, 3, 1, tzinfo=UTC)
    story.send(*(replace(e, backfill=march) if e.timestamp < march else e for e in log.events()))
    proof = accuracy_of(story, DEFAULTS._replace(ends_by_quantity=True)).proof
    assert proof.source == "live"
    assert [bars.rival for bars in proof.date_errors] == ["the due dates", NAMES["lead_time"]]


def test_a_warning_in_a_backfill_was_given_to_nobody(model):
    story, (first, second, third) = Story(model), flange(due=MONDAY + 90 * DAY)
    at_risk = replace(first, due=MONDAY + HOUR, backfill=second.timestamp)
    story.send(at_risk, replace(second, backfill=second.timestamp), third)
    assert story.case().warned_at == MONDAY.timestamp()
    facts = facts_of([story.records["WO"]], 0.5)
    assert facts.select("warned", "live_since").row(0) == (None, third.timestamp.timestamp())


def test_a_long_order_keeps_its_first_forecast_of_each_day_up_to_a_limit(model):
    story, times = Story(model), [MONDAY + 12 * n * HOUR for n in range(150)]
    story.send(*(Event("WO", "Turning", time) for time in times))
    kept = [at for at, *_ in DAILY_FORECAST.iter_unpack(story.case().first_forecast.daily)]
    assert kept == [time.timestamp() for time in times[::2][:MAX_DAILY_FORECASTS]]


def test_a_dormant_order_is_finished_unless_the_plant_marks_every_end(model, monkeypatch):
    story = Story(model, dormant_days=1)
    story.send(*(step for n in range(25) for step in flange(case_id=f"{n}", due=MONDAY + DAY)))
    story.send(*(Event(f"later {n}", "Sawing", MONDAY + 2 * DAY) for n in range(3)))
    assert accuracy_of(story).warnings.late == 0
    story.send(Event("marked", "Packing", MONDAY + 2 * DAY, final=True))
    assert accuracy_of(story).warnings.late == 25
    assert accuracy_of(story, DEFAULTS._replace(ends_by_quantity=True)).warnings.late == 0
    rule = EndQuantity(activity="Packing", done="packed", ordered="quantity")
    monkeypatch.setattr(model.card, "inferred_end", InferredEnd(end_quantity=rule))
    assert accuracy_of(story).warnings.late == 0


def test_the_backtest_is_shown_until_there_are_live_results(board, busy_shop, keep_backtest):
    def proof():
        return board.get("/board/accuracy").json()["proof"]

    keep_backtest(b"{")
    assert proof()["source"] is None and "cannot be read" in proof()["about"]
    result = keep_backtest()
    board.send(*busy_shop[:100])
    assert (proof()["source"], proof()["record"]["summary"]) == ("backtest", result.summary)
    board.send(*busy_shop[100:])
    until(lambda: proof()["source"] == "live")
