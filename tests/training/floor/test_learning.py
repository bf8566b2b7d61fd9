"""The floor that is learned from the logs of plants whose truth is known."""

from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from msgspec import msgpack
from msgspec.structs import replace
from plants import HOUR, PLANTS, run

from floorcast.eventlog import Event, Order
from floorcast.eventlog.vocabulary import Vocabulary
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.settings import FloorSettings
from floorcast.training.floor import wording
from floorcast.training.floor.centres import learn_floor

each_plant = pytest.mark.parametrize("name", PLANTS)
with_and_without_starts = pytest.mark.parametrize("starts", [True, False])
# The ovens that run through the night take no steady time on the plant's clock.
UNATTENDED = {a for p in PLANTS.values() for c in p.centres if c.unattended for a in c.activities}


@cache
def true_run(name):
    return run(PLANTS[name], seed=1, days=200)


def learn(name, settings=None, *, orders=True, **export):
    traces, released = defaultdict(list), {}
    for message in true_run(name).messages(orders=orders, **export):
        if isinstance(message, Event):
            traces[message.case_id].append(message)
        elif isinstance(message, Order):
            released.setdefault(message.case_id, message.timestamp.timestamp())
    traces = list(traces.values())
    unfinished = [not trace[-1].final for trace in traces]
    hours = WorkingTime(PLANTS[name].calendar.timetable("UTC"))
    return learn_floor(traces, unfinished, released, Vocabulary.learn(traces), hours, settings)


learned = cache(learn)


def centre_of(floor, activity):
    [centre] = [centre for centre in floor.centres if activity in centre.activities]
    return centre


def pairs(name, floor):
    """Each true centre at which people serve a queue, and the one that was learned for it."""
    true = [centre for centre in PLANTS[name].centres if centre.machines and not centre.unattended]
    return [(centre, centre_of(floor, centre.activities[0])) for centre in true]


def never_queueing(floor):
    return {name for name, each in floor.operations.items() if not each.machines} - UNATTENDED


@each_plant
@with_and_without_starts
def test_centres_have_their_activities_and_machines_and_offices_never_queue(name, starts):
    floor = learned(name, starts=starts)
    for true, centre in pairs(name, floor):
        assert (centre.activities, centre.machines) == (sorted(true.activities), true.resources)
    offices = [centre for centre in PLANTS[name].centres if not centre.machines]
    assert never_queueing(floor) == {a for centre in offices for a in centre.activities}


@each_plant
@with_and_without_starts
def test_the_order_of_service_is_found_and_no_priority_is_made_up(name, starts):
    plant, floor = PLANTS[name], learned(name, starts=starts)
    # A batch mostly takes all that wait, which shows no order among them.
    rules = {centre.served_by for true, centre in pairs(name, floor) if true.batch == 1}
    assert rules == {"due" if plant.serves_by == "due" else "arrival"}
    if plant.serves_by == "priority":
        assert floor.priority.attribute == plant.columns.priority
        assert floor.priority.ranks == {str(v): rank for rank, v in enumerate(plant.priorities)}
    else:
        assert floor.priority is None


def test_a_plant_that_serves_its_oldest_order_first_is_found_out():
    plant, traces = PLANTS["circuits"]._replace(serves_by="start"), defaultdict(list)
    for event in run(plant, seed=1, days=150).messages(orders=False):
        traces[event.case_id].append(event)
    traces, hours = list(traces.values()), WorkingTime(plant.calendar.timetable("UTC"))
    known = traces, [not trace[-1].final for trace in traces], {}, Vocabulary.learn(traces), hours
    assert centre_of(learn_floor(*known), "Expose").served_by == "start"
    told = learn_floor(*known, FloorSettings(served_by={"Expose": "due"}))
    assert "start" not in {centre.served_by for centre in told.centres}
    with pytest.raises(ValueError, match="not by both"):
        FloorSettings(served_by={"Expose": "due", "Etch": "start"})


@each_plant
@with_and_without_starts
def test_batches_and_setups_are_found_where_they_are(name, starts):
    columns = PLANTS[name].columns
    for true, centre in pairs(name, learned(name, starts=starts)):
        assert centre.batch == true.batch, true.name
        if not true.setup:
            assert centre.setup_attribute is None, true.name
        elif name in ("sheetmetal", "ceramics"):  # The others' setups are lost in their noise.
            assert centre.setup_attribute == (columns.family or columns.article), true.name
            assert centre.setup_seconds / HOUR == pytest.approx(true.setup, rel=0.35), true.name


@pytest.mark.parametrize("name", ["turnery", "gearworks", "circuits"])
@with_and_without_starts
def test_work_times_follow_the_article_and_the_lot(name, starts):
    floor, ratios = learned(name, starts=starts), defaultdict(list)
    for order in true_run(name).orders.values():
        for activity, hours in order.plan:
            if PLANTS[name].centre_of(activity).load:
                work = floor.operations[activity].work.of(order.attributes)
                ratios[activity].append(work / HOUR / hours)
    assert np.median(np.abs(np.log(np.concatenate([*ratios.values()])))) < 0.15
    for activity, own in ratios.items():
        if not PLANTS[name].centre_of(activity).setup:
            assert np.median(own) == pytest.approx(1, abs=0.15), activity


@each_plant
def test_new_orders_come_at_the_true_pace(name):
    plant, floor = PLANTS[name], learned(name, starts=True)
    opens, closes = plant.shift
    a_day = (closes - opens) * HOUR / floor.arrival_gap
    assert a_day == pytest.approx(plant.orders_a_day, rel=0.2)
    routes = {tuple(job.activity for job in o.jobs) for o in true_run(name).orders.values()}
    assert {tuple(order.route) for order in floor.new_orders} <= routes


def test_a_floor_that_was_never_stored_has_only_numbers_that_a_record_can_hold():
    floor = learned("gearworks", starts=True)
    assert msgpack.encode(dict(floor), enc_hook=dict)


def test_long_breakdowns_are_found_and_none_are_made_up():
    """A repair that takes only a few steps' time, as a hobber's does, passes for slow work."""
    centres = pairs("gearworks", learned("gearworks", starts=True))
    found = {true.name for true, centre in centres if centre.breakdown_chance > 0.0015}
    assert {"Lathe", "Grinder"} <= found <= {true.name for true, _ in centres if true.breakdowns}


@pytest.mark.parametrize("name", ["turnery", "gearworks"])
def test_without_resources_the_start_times_count_the_machines(name):
    floor = learned(name, resources=False)
    for true, centre in pairs(name, floor):
        assert len(centre.machines) == true.machines and not centre.has_resources
    assert never_queueing(floor) == never_queueing(learned(name, starts=True))


def test_a_few_missing_start_times_do_not_change_the_number_of_machines():
    traces = defaultdict(list)
    for number, event in enumerate(true_run("turnery").messages(resources=False)):
        traces[event.case_id].append(event if number % 50 else replace(event, start_timestamp=None))
    traces, hours = list(traces.values()), WorkingTime(PLANTS["turnery"].calendar.timetable("UTC"))
    floor = learn_floor(traces, [False] * len(traces), {}, Vocabulary.learn(traces), hours)
    assert len(centre_of(floor, "Turn").machines) == 4


def test_with_neither_resources_nor_starts_one_fast_machine_stands_for_a_centre():
    floor, full = (learned("turnery", starts=each, resources=each) for each in (False, True))
    orders = [order.attributes for order in true_run("turnery").orders.values()]
    assert all(len(centre.machines) == 1 for centre in floor.centres)
    one, four = (sum(map(each.operations["Turn"].work.of, orders)) for each in (floor, full))
    assert one == pytest.approx(four / 4, rel=0.2)


def test_settings_correct_what_was_learned():
    settings = FloorSettings(
        machines={"Broaching": [], "Hardening": 6, "Hobbing": ["Hobber 1", "Hobber 2", "New"]},
        served_by={"Shipping": "due"},
        batch={"Shipping": 3},
        priority="",
    )
    floor = learn("gearworks", settings)
    assert never_queueing(floor) == {"Release", "Broaching"} and floor.priority is None
    assert len(centre_of(floor, "Hardening").machines) == 6
    assert centre_of(floor, "Hobbing").machines == ["Hobber 1", "Hobber 2", "New"]
    assert centre_of(floor, "Shipping").served_by == "due"
    assert [(c.name, c.batch) for c in floor.centres if c.batch > 1] == [("Shipping", 3)]


def test_machines_named_only_in_the_settings_take_the_true_time_each():
    settings = FloorSettings(machines={"Turn": ["A", "B", "C", "D"]})
    floor, full = learn("turnery", settings, resources=False), learned("turnery", starts=True)
    orders = [order.attributes for order in true_run("turnery").orders.values()]
    told, true = (sum(map(each.operations["Turn"].work.of, orders)) for each in (floor, full))
    assert told == pytest.approx(true, rel=0.1)


def test_a_first_step_of_which_only_the_end_is_known_cannot_queue():
    settings = FloorSettings(machines={"Cut off": ["Saw 1"]})
    assert never_queueing(learn("turnery", settings, orders=False, starts=False)) == {"Cut off"}


@pytest.mark.parametrize(
    ("gain", "share", "said"),
    [
        (None, 0, "does not count: the log is too short"),
        (-0.1, 0, "does not count: it did not improve"),
        (0.04, 0, "by 4%, which may be luck"),
        (0.3, 0.8, "counts for 80% of each finish: on the held-out cases it lowered"),
    ],
)
def test_the_summary_says_why_the_floor_counts_or_not(gain, share, said):
    floor = learned("gearworks", starts=True)
    weights = {"gain": gain, "remaining": floor.remaining._replace(share=share)}
    found, verdict = wording.summary(floor.model_copy(update=weights))
    assert "6 work centres with 12 machines, serving by 'urgency', then in order" in found
    assert said in verdict
