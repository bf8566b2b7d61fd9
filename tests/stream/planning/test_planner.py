from copy import copy
from datetime import timedelta

import numpy as np
import pytest
from plants import PLANTS, Down, day, run

from floorcast.eventlog import Availability, FloorcastError, Order, PlannedStep
from floorcast.models.floor.floor_model import FloorWeight
from floorcast.stream import Engine, ExtraMachine, Planner, Rush, replay

NOW, DAY = day(177.5), timedelta(1)  # A Wednesday's noon.
SATURDAY = day(180.25)


def engine_with(model, gearworks, **floor):
    """`floor` has changes to the model's floor."""
    if floor:
        model, known = copy(model), floor.pop("known", True)
        learned = model.card.floor.model_copy(update=floor) if known else None
        model.card = model.card.model_copy(update={"floor": learned})
    messages = gearworks.messages(until=NOW)
    recent = {each.case_id for each in messages if each.timestamp > NOW - 20 * DAY}
    list(replay(engine := Engine(model), [each for each in messages if each.case_id in recent]))
    return engine


@pytest.fixture(scope="module")
def engine(floor_model, gearworks):
    return engine_with(floor_model, gearworks)


@pytest.fixture(scope="module")
def planner(engine):
    return Planner.of(engine, NOW)


@pytest.fixture(scope="module")
def bottleneck(planner):
    return planner.capacity().centres[0]


@pytest.fixture(scope="module")
def usual(engine, gearworks, bottleneck):
    """The attributes of an order that needs the bottleneck."""
    attributes = gearworks.orders[bottleneck.queue[0].case_id].attributes
    return {n: v for n, v in attributes.items() if n in engine.model.card.vocabulary.attributes}


def down(resource, days=7, **fields):
    return Availability(NOW, False, NOW, NOW + days * DAY, resource, **fields)


def stored(engine):
    return engine.floor.dump(), [engine.cases.record(each) for each in engine.cases]


def finishes(planner, scenario=()):
    return {each.case_id: each.finish.p50 for each in planner.outlooks(scenario)}


def test_as_it_is_is_the_one_forecast(engine, planner):
    cases = [case for case in map(engine.case, sorted(engine.cases)) if not case.has_ended]
    board = engine.outlooks(cases, NOW)
    assert planner.outlooks() == board
    counted = [each for each in board if each.state in ("open", "held")]
    as_it_is = planner.scenario([]).as_it_is
    assert as_it_is.orders == len(counted) > 30
    assert as_it_is.late_orders == sum(each.late_probability >= 0.5 for each in counted)


def test_a_scenario_that_touches_nothing_changes_nothing(planner, bottleneck):
    next_year = Availability(NOW, False, NOW + 300 * DAY, NOW + 307 * DAY, bottleneck.centre)
    taken_back = [
        down(bottleneck.centre, event_id="a"),
        Availability(NOW, event_id="a", withdrawn=True),
    ]
    for scenario in ([], [next_year], taken_back):
        result = planner.scenario(scenario)
        assert result.scenario == result.as_it_is and not result.gains and not result.losses
        assert planner.outlooks(scenario) == planner.outlooks()


def test_an_outage_while_the_plant_is_closed_changes_nothing(planner):
    weekend = Availability(NOW, False, NOW + DAY * 3, NOW + DAY * 4, "Shipping 1")
    assert planner.outlooks([weekend]) == planner.outlooks()


def test_no_question_changes_the_engine_or_a_later_answer(engine, bottleneck, usual):
    before, held = stored(engine), Order(bottleneck.queue[0].case_id, NOW, status="held")
    planner = Planner(engine, engine.floor, map(engine.case, engine.cases), NOW)
    scenario = [down(None, 2), held, Rush(held.case_id), ExtraMachine(bottleneck.centre)]
    first = planner.scenario(scenario)
    planner.quote(usual), planner.suggestions(), planner.capacity(scenario)
    assert stored(engine) == before and planner.scenario(scenario) == first


def test_an_outage_slips_the_orders_that_truly_slip(planner, gearworks, bottleneck):
    result = planner.scenario([down(bottleneck.centre)])
    changes = [Down(machine, NOW, NOW + 7 * DAY) for machine in bottleneck.resources]
    after = run(PLANTS["gearworks"], 1, 220, changes).finishes
    slips = {each.case_id: each.days for each in result.gains + result.losses}
    pairs = [
        (slips.get(id, 0), (after[id] - gearworks.finishes[id]) / DAY) for id in finishes(planner)
    ]
    forecast, true = np.transpose(pairs)
    assert forecast.mean() == pytest.approx(true.mean(), rel=0.3)
    assert np.corrcoef(forecast, true)[0, 1] > 0.6
    assert result.scenario.late_orders > result.as_it_is.late_orders


@pytest.mark.parametrize("whole_plant", [False, True])
def test_no_order_passes_a_centre_while_it_is_down(planner, bottleneck, whole_plant):
    found = planner.outlooks([outage := down(None if whole_plant else bottleneck.centre, 14)])
    queued = {each.case_id for each in bottleneck.queue}
    assert all(each.finish.p50 > outage.end for each in found if each.case_id in queued)
    for each in found:
        dates = [step.finish for step in each.steps]
        assert dates == sorted(dates) and dates[-1] == each.finish.p50
        assert each.finish.p10 <= each.finish.p50 <= each.finish.p90


def test_more_capacity_saves_days_and_shows_in_the_centre_s_days(planner, bottleneck):
    shift = Availability(NOW, True, SATURDAY, SATURDAY + DAY / 3, bottleneck.centre)
    machines, hours = len(bottleneck.resources), []
    for move in (shift, ExtraMachine(bottleneck.resources[0]), down(bottleneck.resources[0])):
        result = planner.scenario([move])
        assert (result.scenario.days_late < result.as_it_is.days_late) == (len(hours) < 2)
        [own] = [
            each for each in planner.capacity([move]).centres if each.centre == bottleneck.centre
        ]
        hours.append([each.capacity_hours for each in own.days[1:4]])
    usual = bottleneck.days[1].capacity_hours / machines
    assert hours == [
        [usual * machines, usual * machines, 8 * machines],
        [usual * (machines + 1), usual * (machines + 1), 0],
        [usual * (machines - 1), usual * (machines - 1), 0],
    ]


def test_a_rushed_order_gains_most_and_others_pay(planner, bottleneck):
    last = bottleneck.queue[-1].case_id
    result = planner.scenario([f'{{"type": "rush", "case_id": "{last}"}}'])
    assert result.gains[0].case_id == last and result.gains[0].days < -1 and result.losses


def test_held_orders_make_room_and_finish_after_their_release(planner, bottleneck):
    *first, last = [each.case_id for each in bottleneck.queue]
    holds = [{"type": "order", "case_id": each, "status": "held"} for each in first]
    releases = [Order(each, NOW + 60 * DAY, status="released") for each in first]
    for scenario in (holds, holds + releases):
        after = finishes(planner, scenario)
        assert after[last] < finishes(planner)[last]
    assert all(after[each] > NOW + 60 * DAY for each in first)


def test_an_order_never_gains_by_being_held(planner, bottleneck):
    for case_id in [each.case_id for each in bottleneck.queue if each.wait_hours][-4:]:
        result = planner.scenario([Order(case_id, NOW, status="held")])
        assert case_id not in [each.case_id for each in result.gains]


def test_a_raised_priority_wins_no_work_from_the_past(planner, bottleneck):
    last = max(bottleneck.queue, key=lambda each: each.wait_hours or 0)
    scenario = [Order(last.case_id, NOW, attributes={"urgency": "express"})]
    [own] = [
        order
        for centre in planner.capacity(scenario).centres
        for order in centre.queue
        if order.case_id == last.case_id
    ]
    assert 0 < own.wait_hours < last.wait_hours
    assert planner.scenario(scenario).gains[0].case_id == last.case_id


def test_a_scenario_warns_once_of_each_thing_that_looks_mistyped(planner, usual):
    orders = [Order(f"{n}", NOW, attributes=usual | {"lot size": 10**n}) for n in range(7)]
    route = ["Lapping", PlannedStep("Turning", "Lathe 9")]
    orders.append(Order("other", NOW, route=route, attributes={"lotsize": 5}))
    last_year = Availability(NOW, False, NOW - 365 * DAY, NOW - 358 * DAY, "Lathe 1")
    notes = planner.scenario([*orders, last_year]).notes
    parts = "lot size of past", "not read 'lotsize'", "'Lapping'", "'Lathe 9'", "9 lies in the past"
    assert all(part in note for part, note in zip(parts, notes, strict=True))


def test_new_orders_are_forecast_and_hold_each_other_up(planner, usual):
    def last_finish(count):
        orders = [Order(f"new {n}", NOW - 99 * DAY, attributes=usual) for n in range(count)]
        result = planner.scenario(orders)
        assert result.scenario.orders == result.as_it_is.orders + len(result.new_orders)
        assert len(result.new_orders) == count
        return max(each.finish for each in result.new_orders)

    assert NOW < last_finish(1) < last_finish(100) - 7 * DAY


def test_the_bottleneck_is_where_orders_truly_wait_longest(planner, gearworks, bottleneck):
    truth = gearworks.waiting(NOW, None, gearworks.open_orders(NOW))
    assert bottleneck.resources[0].startswith(next(iter(truth)))
    assert bottleneck.days[1].busy > 0.9 and bottleneck.days[1].wait_hours > 1
    for centre in planner.capacity().centres:
        assert centre.waiting == len(centre.queue)
        assert [each.date for each in centre.days] == [(NOW + n * DAY).date() for n in range(14)]
        assert all(0 <= each.busy <= 1 and each.wait_hours >= 0 for each in centre.days)


def test_an_order_waits_for_the_work_that_is_ahead_of_it(planner, bottleneck):
    last = max(bottleneck.queue, key=lambda each: each.wait_hours or 0)
    here, *_ = waits = planner.waits(last.case_id)
    [outlook] = [each for each in planner.outlooks() if each.case_id == last.case_id]
    assert [each.activity for each in waits] == [each.activity for each in outlook.steps]
    assert (here.centre, here.wait_hours) == (bottleneck.centre, last.wait_hours)
    assert here.orders_ahead >= bottleneck.queue.index(last) - 1
    assert here.hours_ahead / len(bottleneck.resources) == pytest.approx(here.wait_hours, rel=0.2)


def test_a_quote_has_the_date_of_its_scenario_and_warns_of_a_strange_value(planner, usual):
    quote = planner.quote(usual)
    [order] = planner.scenario([Order("quote", NOW, attributes=usual)]).new_orders
    assert NOW < order.finish == quote.p50 < quote.p80 < quote.p95 and not quote.notes
    assert planner.quote(usual, due=quote.p80).late_probability == pytest.approx(0.2, abs=0.02)
    [warning] = planner.quote(usual | {"lot size": 10**6}).notes
    assert "lot size of past orders ran from" in warning


def test_a_large_quote_names_the_orders_that_it_makes_late(planner, bottleneck, usual):
    route = [PlannedStep(bottleneck.queue[0].activity, hours=150), "Lapping"]
    quote = planner.quote(usual | {"urgency": "express"}, route)
    assert quote.p50 > NOW + 10 * DAY and "'Lapping'" in quote.notes[0] and quote.days_lost > 1
    assert quote.made_late
    assert all(o.late_probability_before < 0.5 <= o.late_probability for o in quote.made_late)


def test_a_suggestion_saves_what_its_scenario_saves(planner):
    found = planner.suggestions()
    saved = [each.days_saved for each in found.suggestions]
    assert saved and saved == sorted(saved, reverse=True)
    assert any("Saturday" in each.title for each in found.suggestions)
    for each in found.suggestions:
        assert planner.scenario(each.messages).scenario == each.scenario
        assert found.as_it_is.days_late - each.scenario.days_late == pytest.approx(
            each.days_saved, abs=0.02
        )


def test_a_late_order_is_offered_a_rush_with_its_cost(planner):
    late = [
        each for each in planner.outlooks() if each.late_probability > 0.5 and each.state == "open"
    ]
    case_id = max(late, key=lambda each: each.finish.p50).case_id
    best = planner.suggestions(case_id).suggestions[0]
    assert best.messages == [Rush(case_id)] and best.order.days < 0 < best.days_lost


@pytest.mark.parametrize(
    ("scenario", "error"),
    [
        ([down("Mill 9")], "message 1: resource: no machine .* 'Mill 9'.* 'Lathe 1'"),
        ([down("Lathe 1"), down("Lathe 1", -1)], "message 2: end"),
        ([ExtraMachine("Mill 9")], "like: no machine"),
        ([{"type": "machine", "like": "Lathe 1", "count": 21}], "<= 20"),
        ([{"type": "rsh", "case_id": "a"}], "type: 'rsh' is not availability, order, rush"),
        ([Rush("nobody")], "no open order has the id 'nobody'"),
        ([Order("nobody", NOW, status="held")], "no open order has the id 'nobody'"),
        ([Order("new", NOW + 1000 * DAY)], "over 731 days ahead"),
        ([Availability(NOW, event_id="a", withdrawn=True)], "no availability message has this id"),
        ([{"type": "void", "case_id": "a", "event_id": "b"}], "message 1: event_id"),
        ([b"{"], "message 1: not valid JSON"),
        ([[1]], "message 1"),
        ([b'[{"type": "rush", "case_id": "a"}]'], "message 1: .* array.* a line of its own"),
        ([b"[", b'{"type": "rush", "case_id": "a"}', b"]"], "message 1: .* array"),
        ([Rush("a")] * 1001, "the limit is 1,000"),
    ],
)
def test_a_wrong_scenario_is_refused(planner, scenario, error):
    with pytest.raises(FloorcastError, match=error):
        planner.scenario(scenario)


def test_an_unproven_floor_shows_what_is_observed_and_says_that_it_is_unproven(
    floor_model, gearworks, bottleneck, usual
):
    planner = Planner.of(engine_with(floor_model, gearworks, remaining=FloorWeight()), NOW)
    centres = {each.centre: each for each in planner.capacity().centres}
    assert centres[bottleneck.centre].waiting == bottleneck.waiting
    assert not any(each.days or each.total_wait_hours for each in centres.values())
    assert planner.waits(bottleneck.queue[0].case_id) == []
    result = planner.scenario([down(bottleneck.centre)])
    assert result.scenario.days_late > result.as_it_is.days_late
    for answer in (result, planner.quote(usual), planner.suggestions()):
        assert not answer.is_proven and "unproven" in answer.notes[0]


def test_a_model_with_no_floor_counts_by_activity_and_still_knows_closures(floor_model, gearworks):
    planner = Planner.of(engine_with(floor_model, gearworks, known=False), NOW)
    assert {"Turning", "Hardening"} <= {each.centre for each in planner.capacity().centres}
    assert min(finishes(planner, [down(None)]).values()) >= NOW + 7 * DAY
    assert "no work centres" in planner.quote({}).notes[0] and not planner.suggestions().suggestions
    with pytest.raises(FloorcastError, match="knows no machines"):
        planner.scenario([down("Lathe 1")])


def test_an_empty_floor_has_answers(floor_model, usual):
    planner = Planner.of(Engine(floor_model), NOW)
    assert not any(each.waiting for each in planner.capacity().centres)
    assert planner.scenario([down("Lathe 1")]).scenario.orders == 0
    assert planner.quote(usual).p50 > NOW and not planner.suggestions().suggestions


def test_a_quote_for_a_part_alone_takes_the_route_of_its_family(model):
    planner, gear = Planner.of(Engine(model), NOW), {"part": "Spur Gear", "quantity": 20}
    quote = planner.quote(gear)
    assert "Gear Cutting" in quote.route and quote == planner.quote(gear | {"family": "Gear"})
    assert "Gear Cutting" not in planner.quote(gear | {"family": "Shaft"}).route


def test_a_route_without_the_usual_last_step_keeps_all_its_own(model):
    route = ["Sawing", "Milling", "Grinding"]
    assert Planner.of(Engine(model), NOW).quote({"part": "Flange"}, route).route[:3] == route


def test_suggestions_say_when_there_is_no_due_date(floor_model, usual):
    (engine := Engine(floor_model)).step([Order("a", NOW, attributes=usual)], NOW)
    planner = Planner.of(engine, NOW)
    for found in (planner.suggestions(), planner.suggestions("a")):
        assert not found.suggestions and "Without a due date" in found.notes[0]
