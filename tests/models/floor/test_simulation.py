"""The simulation on small shops that never close. Times in the tests are hours from now."""

from datetime import timedelta
from math import exp, inf
from random import Random

import numpy as np
import pytest
from plants import HOUR, PLANTS, day

from floorcast.eventlog import Availability, PlannedStep
from floorcast.eventlog.durations import as_datetime
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.floor_model import (
    FloorModel,
    NewOrder,
    Operation,
    Priority,
    Surprise,
    WorkCentre,
    WorkTime,
)
from floorcast.models.floor.jobs import JobMaker, JobTable
from floorcast.models.floor.simulation import MISS_OF_OWN, FloorNow, Simulation

NOW = day(7).timestamp()
HOURS = WorkingTime(PLANTS["turnery"].calendar.timetable("UTC")).around_the_clock
URGENCY = Priority(attribute="urgency", ranks={"rush": 0, "usual": 1}, usual_rank=1)
each_seed = pytest.mark.parametrize("seed", range(12))


def step(hours, machines=1, spread=0, **habits):
    return WorkTime(seconds=hours * HOUR, spread=spread), machines, habits


def shop(steps, **more):
    """Each activity is a work centre of its own, unless it has no machine."""
    operations, centres = {}, []
    for name, (work, count, habits) in steps.items():
        machines = [f"{name} {number + 1}" for number in range(count)]
        operations[name] = Operation(work=work, machines=machines)
        if machines:
            centres.append(WorkCentre(name=name, activities=[name], machines=machines, **habits))
    usual = {"priority": URGENCY, "lead_time": 10 * HOUR, "period": HOUR}
    return FloorModel(operations=operations, centres=centres, **usual | more)


def job(floor, name, route, arrival=0, due=inf, planned=(), **attributes):
    times = NOW + arrival * HOUR, NOW + due * HOUR
    return JobMaker(floor).job(name, *times, route, attributes, planned)


def state(jobs, *availability):
    return FloorNow(NOW, jobs, {}, availability, HOURS)


def outage(machine, start, end):
    start, end = (as_datetime(NOW + each * HOUR) for each in (start, end))
    return Availability(timestamp=day(7), available=False, resource=machine, start=start, end=end)


def finishes(floor, jobs, *availability):
    """[runs, jobs]."""
    runs = Simulation(floor).run(state(jobs, *availability))
    last = dict(zip(runs.jobs.seed, runs.jobs.firsts + runs.jobs.lengths - 1, strict=True))
    ends = [dict(zip(turns["step"], turns["ended"] / HOUR, strict=True)) for turns in runs.turns]
    return np.array([[each[last[job.seed]] for job in jobs] for each in ends])


def usual_finishes(*arguments):
    """Even a machine that has never failed may stop for a second in some run."""
    return pytest.approx(np.median(finishes(*arguments), axis=0).tolist(), abs=0.01)


def walked(floor, jobs, *availability):
    snapshot, table = Simulation(floor).snapshot(state(jobs, *availability)), JobTable.of(jobs)
    return snapshot.walk(table, np.full(len(jobs), NOW), HOURS).next_and_last()[1] / HOUR


def random_shop(seed):
    random = Random(seed)
    steps = {
        name: step(
            random.uniform(0.5, 4),
            random.randint(name == "A", 3),
            spread=0.4,
            batch=random.choice([1, 1, 3]),
            served_by=random.choice(["arrival", "due"]),
            setup_seconds=random.choice([0, HOUR]),
            setup_attribute="colour",
            breakdown_chance=0.03,
            repair_seconds=5 * HOUR,
        )
        for name in "ABCDE"
    }
    floor = shop(steps, new_orders=[NewOrder(list("ABC"), {}, None)], arrival_gap=6 * HOUR)
    jobs = [
        job(
            floor,
            f"order {number}",
            random.choices("ABCDE", k=random.randint(1, 6)),
            arrival=-random.uniform(0, 8),
            due=random.choice([inf, random.uniform(-10, 60)]),
            colour=random.choice(["red", "blue"]),
            urgency=random.choice(["rush", "usual", "usual"]),
        )
        for number in range(30)
    ]
    return floor, jobs


def test_a_shop_worked_by_hand():
    """The saw ends at 2, 4 and 6, the post takes 1, and the two mills take 5 each."""
    floor = shop({"Saw": step(2), "Post": step(1, machines=0), "Mill": step(5, machines=2)})
    jobs = [job(floor, str(n), ["Saw", "Post", "Mill"], arrival=n / 10) for n in range(3)]
    assert usual_finishes(floor, jobs) == [8, 10, 13]
    assert usual_finishes(floor, jobs, outage("Saw 1", 3, 7)) == [8, 14, 16]


@pytest.mark.parametrize(("rule", "expected"), [("arrival", [1, 3, 4, 2]), ("due", [1, 4, 3, 2])])
def test_a_priority_goes_first_and_then_the_centre_s_rule(rule, expected):
    floor = shop({"Saw": step(1, served_by=rule)})
    orders = [(0, 9, "usual"), (0.1, 8, "usual"), (0.2, 7, "usual"), (0.3, 99, "rush")]
    jobs = [job(floor, str(at), ["Saw"], at, due, urgency=urgency) for at, due, urgency in orders]
    assert usual_finishes(floor, jobs) == expected


def test_the_oldest_order_may_go_first_whatever_its_due_date():
    floor = shop({"Saw": step(1, served_by="start")})
    orders, maker = [(0, -1, 1), (0.1, -2, 2), (0.2, -9, 3)], JobMaker(floor)
    jobs = [
        maker.job(str(at), NOW + at * HOUR, NOW + due * HOUR, ["Saw"], {}, (), NOW + began * HOUR)
        for at, began, due in orders
    ]
    assert usual_finishes(floor, jobs) == [1, 3, 2]


@pytest.mark.parametrize("chance", [0, 0.3, 1])
def test_steps_that_nobody_expects_load_the_machines_and_no_order_s_own_route(chance):
    surprises = {"Test": Surprise(chance, [["Mend"]])}
    floor = shop(
        {"Test": step(1, machines=0), "Mend": step(1), "Post": step(2, 0)}, surprises=surprises
    )
    tested = [job(floor, str(n), ["Test"]) for n in range(100)]
    ends = finishes(floor, [*tested, job(floor, "last", ["Post", "Mend"], due=0)]).mean(0)
    assert ends[:-1] == pytest.approx(1)
    assert ends[-1] == pytest.approx(max(2 + 100 * chance, 3), rel=0.15)


def test_an_oven_takes_what_waits_and_a_change_of_colour_costs_a_setup():
    paint = step(1, setup_seconds=HOUR / 2, setup_attribute="colour")
    floor = shop({"Oven": step(4, batch=2), "Paint": paint})
    baked = [job(floor, str(n), ["Oven"], n / 10) for n in range(4)]
    assert usual_finishes(floor, baked) == [4, 8, 8, 12]
    painted = [job(floor, str(n), ["Paint"], n / 10, colour=c) for n, c in enumerate("rrbb")]
    assert usual_finishes(floor, painted) == [1.5, 2.5, 4, 5]


def test_a_plan_s_hours_and_machine_hold():
    floor, plan = shop({"Mill": step(1, machines=2)}), [PlannedStep("Mill", "Mill 2", hours=6)]
    jobs = [job(floor, str(n), ["Mill"], n / 10, planned=plan) for n in range(2)]
    assert usual_finishes(floor, jobs) == [6, 12]


def test_a_repeated_activity_takes_its_planned_hours_in_turn_and_then_its_usual_ones():
    floor = shop({"Mill": step(1), "Saw": step(2)})
    plan = [PlannedStep("Mill", hours=6), PlannedStep("Lap", hours=9), PlannedStep("Mill", hours=4)]
    order = job(floor, "A", ["Mill", "Saw", "Mill", "Mill"], planned=plan)
    assert (JobTable.of([order]).steps["work"] / HOUR).tolist() == [6, 2, 4, 1]


@pytest.mark.parametrize(("load", "spread"), [(0.5, 0), (0.6, 0.6)])
def test_the_mean_wait_is_that_of_queueing_theory(load, spread):
    """Pollaczek and Khinchine's formula for one machine with Poisson arrivals, M/G/1."""
    arrivals = {"new_orders": [NewOrder(["Saw"], {}, None)], "arrival_gap": HOUR / load}
    simulation = Simulation(shop({"Saw": step(1, spread=spread)}, **arrivals))
    turns = np.concatenate(simulation.run(state([]), fixed_horizon=5000 * HOUR).turns)
    turns = turns[turns["step"] >= 0]
    expected = load * exp(spread**2) / (2 * (1 - load))
    assert (turns["taken"] - turns["arrived"]).mean() / HOUR == pytest.approx(expected, rel=0.07)


@each_seed
def test_each_step_is_done_once_in_its_turn_and_no_machine_does_two_things(seed):
    floor, jobs = random_shop(seed)
    runs = Simulation(floor).run(state(jobs, outage("A 1", 2, 9)))
    batches = [centre.batch for centre in floor.centres for _ in centre.machines]
    for turns in runs.turns:
        turns = np.sort(turns[turns["step"] >= 0], order="step")
        assert (turns["step"] == np.arange(len(turns))).all() and len(turns) >= len(runs.steps)
        assert (turns["arrived"] <= turns["taken"]).all() and (
            turns["taken"] < turns["ended"]
        ).all()
        present, goes_on = turns[: len(runs.steps)], runs.steps["is_last"][:-1] == 0
        assert (present["arrived"][1:] == present["ended"][:-1])[goes_on].all()
        assert (present["ended"] >= 0).all()  # What had ended would have been booked.
        for number, batch in enumerate(batches):
            own = turns[turns["machine"] == number]
            spans, sizes = np.unique(np.c_[own["taken"], own["ended"]], axis=0, return_counts=True)
            assert (spans[1:, 0] >= spans[:-1, 1]).all() and (sizes <= batch).all()
        down = turns[turns["machine"] == 0]
        for moments in (down["taken"], down["ended"]):
            assert not ((moments > 2 * HOUR) & (moments < 9 * HOUR)).any()


@each_seed
def test_the_order_of_the_jobs_changes_nothing(seed):
    floor, jobs = random_shop(seed)
    shuffled = Random(seed).sample(jobs, len(jobs))
    assert Simulation(floor).snapshot(state(jobs)) == Simulation(floor).snapshot(state(shuffled))


@each_seed
def test_an_outage_never_speeds_its_own_queue_up(seed):
    """Where a later order may overtake, or join a batch, a delay may well help it."""
    random = Random(seed)
    floor = shop({"Saw": step(2, spread=0.4)})
    jobs = [job(floor, str(n), ["Saw"], arrival=random.uniform(-1, 20)) for n in range(15)]
    down = outage("Saw 1", start := random.uniform(0, 15), start + random.uniform(1, 30))
    delays = finishes(floor, jobs, down) - finishes(floor, jobs)
    assert delays.min() > -1e-9 and delays.max() > 0


def test_a_walk_through_the_snapshot_gives_about_the_simulated_finishes():
    floor = shop({"Saw": step(1, spread=0.2), "Mill": step(3, machines=2, spread=0.2)})
    jobs = [job(floor, str(n), ["Saw", "Mill"], arrival=-n / 50) for n in range(40)]
    misses = walked(floor, jobs) - np.median(finishes(floor, jobs), axis=0)
    assert np.abs(misses).mean() < 0.15 * finishes(floor, jobs).mean()


def test_a_very_large_order_does_not_wait_behind_itself():
    floor = shop({"Saw": step(0.1, spread=0.2), "Mill": step(3)})
    large = job(floor, "large", ["Saw", "Mill"], planned=[PlannedStep("Mill", hours=320)])
    assert walked(floor, [large]) == pytest.approx([320], abs=1)


@pytest.mark.parametrize("served_by", ["arrival", "due"])
def test_orders_that_come_at_once_are_dated_in_turn_and_the_next_is_behind_them(served_by):
    floor = shop({"Mill": step(3, served_by=served_by)})
    burst = [job(floor, str(n), ["Mill"], due=50) for n in range(100)]
    simulated = np.median(finishes(floor, burst), axis=0)
    assert walked(floor, burst) == pytest.approx(simulated, rel=MISS_OF_OWN)
    following = JobTable.of([job(floor, "next", ["Mill"], late, 50 + late) for late in (0, 0.01)])
    walk = Simulation(floor).snapshot(state(burst)).walk(following, following.arrival, HOURS)
    assert walk.next_and_last()[1] / HOUR == pytest.approx([303, 303], rel=0.02)


def test_a_new_order_waits_for_its_planned_machine_if_that_is_down():
    floor = shop({"Mill": step(3, machines=2)})
    snapshot = Simulation(floor).snapshot(state([], outage("Mill 2", 0, 40)))
    plans = [[PlannedStep("Mill", machine)] for machine in ("Mill 1", "Mill 2")]
    table = JobTable.of([job(floor, "new", ["Mill"], planned=plan) for plan in plans])
    assert snapshot.walk(table, table.arrival, HOURS).ends() / HOUR == pytest.approx([3, 43])


@pytest.mark.parametrize(
    ("spans", "gain"),
    [
        ([(True, 0, 8)], 8),
        ([(True, 0, 8), (True, 4, 10)], 10),
        ([(True, 0, 8), (False, 2, 5)], 5),
    ],
)
def test_an_extra_hour_shortens_the_work_once_unless_the_machine_is_down(spans, gain):
    hours = WorkingTime(PLANTS["turnery"].calendar.timetable("UTC"))
    sunday = next(day(n) for n in range(7, 14) if day(n).weekday() == 6)
    messages = [
        Availability(day(7), works, *(sunday + timedelta(hours=n) for n in span), "Mill 1")
        for works, *span in spans
    ]
    floor = shop({"Mill": step(200)})
    jobs = [job(floor, "long", ["Mill"])]
    snapshot = Simulation(floor).snapshot(FloorNow(NOW, jobs, {}, messages, hours))
    walk = snapshot.walk(JobTable.of(jobs), np.array([NOW]), hours)
    assert walk.ends() / HOUR == pytest.approx([200 - gain], abs=0.01)


@pytest.mark.parametrize("steps", [{}, {"Post": step(1, machines=0)}, {"Saw": step(1)}])
def test_an_empty_floor_an_empty_route_and_an_unknown_step_take_no_time(steps):
    floor = shop(steps)
    assert not any(centre.waiting for centre in Simulation(floor).snapshot(state([])).centres)
    assert walked(floor, [job(floor, "a", []), job(floor, "b", ["Unheard of"])]).tolist() == [0, 0]


@pytest.mark.parametrize(
    "absurd",
    [
        {"pieces": 1e300},
        {"pieces": inf},
        {"pieces": float("nan")},
        {"pieces": -5},
        {"pieces": "many"},
        {"arrival": -1e6},
        {"arrival": 1e5},
        {"due": -1e6},
        {"due": 1e7},
        {"planned": [PlannedStep("Saw", "No such machine", hours=0)]},
        {"planned": [PlannedStep("Saw", hours=1e12)]},
    ],
    ids=str,
)
def test_an_absurd_order_leaves_every_finish_a_time(absurd):
    arrivals = {"new_orders": [NewOrder(["Saw"], {}, None)], "arrival_gap": 3 * HOUR}
    floor = shop({"Saw": step(1, spread=0.2, served_by="due"), "Mill": step(1)}, **arrivals)
    floor.operations["Saw"].work.quantity, floor.operations["Saw"].work.per_piece = "pieces", 60
    jobs = [job(floor, "odd", ["Saw", "Mill"], **absurd), job(floor, "plain", ["Saw", "Mill"])]
    times = walked(floor, jobs)
    assert np.isfinite(times).all() and (times > 0).all()


def test_an_outage_of_years_delays_its_machine_s_orders_alone():
    floor = shop({"Saw": step(1), "Mill": step(1)})
    jobs = [job(floor, name, [name]) for name in ("Saw", "Mill")]
    assert walked(floor, jobs, outage("Saw 1", -1, 1e5)) == pytest.approx([1e5 + 1, 1], rel=0.01)
