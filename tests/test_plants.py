from collections import defaultdict
from datetime import timedelta
from functools import cache
from itertools import pairwise

import pytest
from plants import PLANTS, AddedOrder, Down, ExtraShift, Rush, day, run

from floorcast.eventlog import Event, read_log, write_log

DAYS = 90
NOW, WEEK = day(58), timedelta(days=7)  # A Wednesday.
SATURDAY = day(61.25), day(61.75)
each_plant = pytest.mark.parametrize("name", PLANTS)


@cache
def plain(name):
    return run(PLANTS[name], days=DAYS)


def changed(name, *changes):
    return run(PLANTS[name], days=DAYS, changes=changes)


def bottleneck(name):
    return next(iter(plain(name).waiting(NOW, NOW + WEEK)))


def delay(after, before):
    return sum((after.finishes[id] - end for id, end in before.finishes.items()), timedelta())


@each_plant
def test_a_machine_overlaps_itself_only_in_a_batch(name):
    for centre in PLANTS[name].centres:
        for machine in centre.resources if centre.machines else ():
            batches = defaultdict(int)
            for step in plain(name).steps:
                if step.resource == machine:
                    batches[step.start, step.end] += 1
            assert max(batches.values()) == centre.batch
            assert all(first[1] <= second[0] for first, second in pairwise(sorted(batches)))


@each_plant
def test_each_order_takes_its_steps_in_turn_and_mostly_waits(name):
    truth, steps = plain(name), defaultdict(list)
    for step in truth.steps:
        steps[step.case_id].append(step)
    lifted = {hold.start: hold.end for hold in truth.holds}
    for id, order in truth.orders.items():
        assert [step.activity for step in steps[id]] == [job.activity for job in order.jobs]
        ready = order.released
        for step, job in zip(steps[id], order.jobs, strict=True):
            assert (lifted[ready] if job.held_days else ready) == step.arrival
            assert step.arrival <= step.start < step.end
            ready = step.end
    worked = sum((step.end - step.start for step in truth.steps), timedelta())
    assert timedelta(hours=sum(truth.waiting().values())) > worked


@each_plant
def test_only_an_unattended_oven_finishes_outside_its_shifts(name):
    plant, outside = PLANTS[name], set()
    for step in plain(name).steps:
        opens, closes = plant.centre_of(step.activity).shift or plant.shift
        assert step.start.weekday() < 5 and opens <= step.start.hour < closes
        last_second = step.end - timedelta(seconds=1)
        if last_second.weekday() >= 5 or not opens <= last_second.hour < closes:
            outside.add(step.centre)
    assert outside == {centre.name for centre in plant.centres if centre.unattended}


@each_plant
def test_no_order_is_served_while_one_with_a_better_claim_waits(name):
    truth = plain(name)

    def claim(step):
        order = truth.orders[step.case_id]
        first = {"arrival": 0, "priority": order.rank, "due": order.due}[truth.plant.serves_by]
        return first, step.arrival

    centre = bottleneck(name)
    steps = [step for step in truth.steps if step.centre == centre]
    passed = [(a, b) for a in steps for b in steps if b.arrival < a.start < b.start]
    assert passed and all(claim(served) <= claim(left) for served, left in passed)


def test_the_seed_decides_the_log_and_fewer_days_give_the_same_past():
    log = plain("gearworks").messages(day(30), orders=True)
    assert run(PLANTS["gearworks"], days=30).messages(orders=True) == log
    assert run(PLANTS["gearworks"], seed=1, days=30).messages(orders=True) != log


@each_plant
def test_changes_leave_the_past_and_every_draw_alone(name):
    before, centre = plain(name), bottleneck(name)
    after = changed(
        name,
        Down(f"{centre} 1", NOW, NOW + WEEK),
        ExtraShift(centre, *SATURDAY),
        Rush(before.open_orders(NOW)[-1], NOW),
        AddedOrder("new", NOW + timedelta(hours=9)),
    )
    assert after.messages(NOW, orders=True) == before.messages(NOW, orders=True)
    assert after.orders == before.orders | {"new": after.orders["new"]}
    assert after.finishes["new"] > NOW and delay(after, before)


def test_an_outage_costs_time_and_a_saturday_or_a_rush_saves_it():
    before, centre = plain("turnery"), bottleneck("turnery")
    down = changed("turnery", Down(centre, NOW, NOW + WEEK))
    assert not [s for s in down.steps if s.centre == centre and NOW < s.end <= NOW + WEEK]
    assert delay(down, before) > WEEK
    extra = changed("turnery", ExtraShift(centre, *SATURDAY))
    assert {step.centre for step in extra.steps if step.end.weekday() == 5} == {centre}
    assert extra.waiting()[centre] < before.waiting()[centre]
    assert delay(extra, before) < timedelta()
    newest = before.open_orders(NOW)[-1]
    assert changed("turnery", Rush(newest, NOW)).finishes[newest] < before.finishes[newest]
    with pytest.raises(ValueError, match="Lathe 9"):
        changed("turnery", Down("Lathe 9", NOW, NOW + WEEK))


def test_floorcast_reads_a_log_without_starts_or_resources(tmp_path):
    events = plain("ceramics").messages(starts=False, resources=False)
    assert all(isinstance(e, Event) and not (e.start_timestamp or e.resource) for e in events)
    write_log(events, tmp_path / "log.csv")
    assert list(read_log(tmp_path / "log.csv").events()) == events
