"""The planner's answers against simulated plants that run on with and without each change.

python benchmarks/planning.py [drawn_shops] [test_shops] [speed]

The planner was developed on the tests' shops, and never on the drawn ones. Every second shop sends
the ERP's releases and routes, and the others send only their steps.
"""

import sys
from bisect import bisect
from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path
from random import Random

import numpy as np
import torch
from measuring import cpu_timed, heading, row, run_parts

from floorcast.eventlog import Availability, Order
from floorcast.models import ModelConfig
from floorcast.stream import Engine, Planner, Rush, replay
from floorcast.training import train

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import plants
from plants import PLANTS, Centre, Columns, Plant, day

SEED, LEARNED, DAYS = 2, 180, 360
# These are noons, of each weekday in turn.
MOMENTS = [day(LEARNED + 2 + 7 * week + week % 5 + 0.5) for week in range(0, 20, 2)]
QUOTED_EVERY, OTHER_FUTURES = 10, 5
DRAWN_SHOPS = range(6, 12)
WEEK, DAY = timedelta(7), timedelta(1)


def drawn_plant(number):
    """A shop of chance, so that the planner meets layouts that nobody has looked at."""
    random, centres = Random(number), []
    for name in "ABCDEFGH"[: random.randint(5, 8)]:
        setup, breakdowns = random.choice([0, 0, 0.3]), random.choice([None, None, (60, 2)])
        load = random.uniform(0.65, 0.88) - 0.1 * bool(setup)
        facts = {"load": load, "setup": setup, "breakdowns": breakdowns}
        centres.append(Centre(name, (f"Op {name}",), random.randint(1, 4), **facts))
    if random.random() < 0.5:
        centres.append(Centre("Supplier", ("Op Supplier",), None, hours=20))
    if random.random() < 0.3:
        centres.append(Centre("Oven", ("Op Oven",), 1, hours=10, batch=6, unattended=True))
    steps = [centre.activities[0] for centre in centres]
    # Each centre is on one route at least.
    routes = [{*steps[first::4], *random.sample(steps, 3)} for first in range(4)]
    routes = [random.sample(sorted(route), len(route)) for route in routes]
    if random.random() < 0.5:
        centres.append(Centre("Office", ("Release",), None, hours=1))
        routes = [["Release", *route] for route in routes]
    return Plant(
        f"shop {number}",
        serves_by=("arrival", "priority", "due")[number % 3],
        shift=random.choice([plants.ONE_SHIFT, plants.TWO_SHIFTS]),
        orders_a_day=random.uniform(6, 10),
        lead_days=random.uniform(7, 12),
        centres=(*centres, Centre("Dock", ("Ship",), 1, load=0.4)),
        routes={f"{n} parts": ", ".join([*route, "Ship"]) for n, route in enumerate(routes)},
        columns=Columns("part", "quantity", "priority"),
        priorities=("high", "normal", "low"),
        distractions={"customer": ("North", "South", "West")},
        rework={random.choice(steps): (0.05, random.choice(steps))},
        spread=random.uniform(0.2, 0.4),
    )


def trained(truth, orders):
    history = truth.messages(until=day(LEARNED), orders=orders)
    return train(history, config=ModelConfig(max_rounds=8), device="cpu").model


def planners(model, messages, moments):
    """A planner at each moment, which knows the messages before it."""
    engine, fed, running = Engine(model), 0, {}
    times = [message.timestamp for message in messages]
    for moment in moments:
        known = bisect(times, moment - timedelta(seconds=1))
        for step in replay(engine, messages[fed:known]):
            running |= {case.id: case for case in step.changed}
        running, fed = {id: case for id, case in running.items() if not case.has_ended}, known
        yield Planner(engine, engine.floor, map(engine.case, running), moment)


def rerun(truth, change):
    return plants.run(truth.plant, SEED, DAYS, [change])


def true_name(truth, centre):
    return next(c.name for c in truth.plant.centres if centre.resources[0] in c.resources)


def slips(planner, truth, resource, true_resource):
    """For each open order, the days that it slips by the forecast and in truth, and whether it then
    finishes between p10 and p90."""
    now, before = planner.clock, planner.outlooks()
    down = planner.outlooks([Availability(now, False, now, now + WEEK, resource)])
    after = rerun(truth, plants.Down(true_resource, now, now + WEEK)).finishes
    return [
        (
            (each.finish.p50 - plain.finish.p50) / DAY,
            (after[each.case_id] - truth.finishes[each.case_id]) / DAY,
            each.finish.p10 <= after[each.case_id] <= each.finish.p90,
        )
        for plain, each in zip(before, down, strict=True)
    ]


def days_saved(planner, truth, centres):
    """By the first suggestion: as forecast, for the open orders, and for all that ever come."""
    found = planner.suggestions().suggestions
    if not found:
        return 0, 0, 0
    [move] = found[0].messages
    if isinstance(move, Rush):
        after = rerun(truth, plants.Rush(move.case_id, planner.clock))
    else:
        centre = next(each for each in centres if each.centre == move.resource)
        after = rerun(truth, plants.ExtraShift(true_name(truth, centre), move.start, move.end))

    def saved(case_ids):
        def late(run):
            return sum(max((run.finishes[id] - run.orders[id].due) / DAY, 0) for id in case_ids)

        return late(truth) - late(after)

    return found[0].days_saved, saved(truth.open_orders(planner.clock)), saved(truth.orders)


def best_guess(truth, others, now):
    """The next week's bottleneck for one who knows the true shop, but not what is yet to come."""
    runs = (plants.run_with_future_of(other, truth, now, now + WEEK) for other in others)
    firsts = Counter(next(iter(run.waiting(now, now + WEEK))) for run in runs)
    return firsts.most_common(1)[0][0]


def measure(planner, truth, others, found):
    now, centres = planner.clock, planner.capacity().centres
    first = centres[0]
    name, open_orders = true_name(truth, first), truth.open_orders(now)
    (of_week, most), (_, second), *_ = truth.waiting(now, now + WEEK).items()
    of_open_orders = next(iter(truth.waiting(now, None, open_orders)))
    guess = best_guess(truth, others, now)
    found["first"].append([name == of_week, guess == of_week, name == of_open_orders])
    found["clear"] += [name == of_week] * (most > 2 * second)
    found["machine"].append(slips(planner, truth, first.resources[0], first.resources[0]))
    found["centre"].append(slips(planner, truth, first.centre, name))
    found["saved"].append(days_saved(planner, truth, centres))


def quote(planner, truth, order, with_route):
    """How many orders were open, and whether each of the three dates was kept."""
    route = [activity for activity, _ in order.plan] if with_route else None
    read = planner_attributes(planner, order)
    quoted, finish = planner.quote(read, route, order.due), truth.finishes[order.case_id]
    kept = [finish <= date for date in (quoted.p50, quoted.p80, quoted.p95)]
    return len(truth.open_orders(order.released)), *kept


def planner_attributes(planner, order):
    known = planner.model.card.vocabulary.attributes
    return {name: value for name, value in order.attributes.items() if name in known}


def measure_plant(plant, orders):
    truth, found = plants.run(plant, SEED, DAYS), defaultdict(list)
    model, released = trained(truth, orders), truth.orders.values()
    quoted = [each for each in released if MOMENTS[0] < each.released < MOMENTS[-1]]
    quoted = {each.released: each for each in quoted[::QUOTED_EVERY]}
    messages = truth.messages(orders=orders)
    others = [plants.run(plant, SEED + 1 + number, DAYS) for number in range(OTHER_FUTURES)]
    for planner in planners(model, messages, sorted({*MOMENTS, *quoted})):
        if planner.clock in MOMENTS:
            measure(planner, truth, others, found)
        else:
            found["quotes"].append(quote(planner, truth, quoted[planner.clock], orders))
    load, *kept = np.transpose(found.pop("quotes"))
    is_busy = load > np.median(load)
    found["busy"], found["quiet"] = (list(np.transpose(kept)[rows]) for rows in (is_busy, ~is_busy))
    return model.card.floor.is_proven, found


def outage_figures(moments):
    """The mean slip as forecast and in truth, and their correlation within a moment."""
    forecast, true, in_range = np.concatenate(moments).mean(0)
    centred = np.concatenate([np.subtract(each, np.mean(each, 0)) for each in moments])
    return f"{forecast:.2f} / {true:.2f}, r {np.corrcoef(centred.T)[0, 1]:.2f}, {in_range:.0%}"


def show(name, found):
    def shares(values):
        return " / ".join(f"{each:.0%}" for each in np.mean(values, 0))

    row(
        name,
        outage_figures(found["machine"]),
        outage_figures(found["centre"]),
        shares(found["first"]),
        f"{sum(found['clear'])} of {len(found['clear'])}",
        shares(found["busy"]),
        shares(found["quiet"]),
        " / ".join(f"{each:.1f}" for each in np.mean(found["saved"], 0)),
    )


def accuracy(shops):
    heading(
        "plant",
        "one machine down: days of slip, forecast / true, r, within p10 to p90",
        "the whole centre down",
        "bottleneck: of next week / the same by the true shop / of the open orders",
        "of next week, where it has twice the wait of any other",
        "quotes kept when busy, 50 / 80 / 95%",
        "when quiet",
        "days late saved: forecast / open orders / all orders",
    )
    together = defaultdict(list)
    for number, plant in enumerate(shops):
        is_proven, found = measure_plant(plant, orders=number % 2 == 1)
        show(plant.name if is_proven else f"{plant.name} (unproven)", found)
        for figure, values in found.items():
            together[figure] += values
    show("all", together)


def drawn_shops():
    accuracy(map(drawn_plant, DRAWN_SHOPS))


def test_shops():
    accuracy(PLANTS.values())


def speed():
    """CPU seconds of a new planner's first answer, on a floor that is flooded with orders."""
    truth = plants.run(PLANTS["turnery"], SEED, DAYS)
    model, now = trained(truth, orders=False), MOMENTS[0]
    patterns, questions = list(truth.orders.values()), {}
    questions["scenario"] = lambda planner: planner.scenario(
        [Availability(now, False, now, now + WEEK, "Mill 1"), Rush("0"), Order("new", now)]
    )
    questions["capacity"] = Planner.capacity
    questions["quote"] = lambda planner: planner.quote({})
    questions["suggestions"] = Planner.suggestions
    heading("open orders", *questions)
    for count in (500, 5000):
        engine, messages = Engine(model), truth.messages(until=now)
        more = range(count - len(truth.open_orders(now)))
        flood = [patterns[number % len(patterns)] for number in more]
        messages += [
            Order(f"{n}", now, now + (each.due - each.released), attributes=each.attributes)
            for n, each in enumerate(flood)
        ]
        list(replay(engine, messages))
        cases = [case for case in map(engine.case, engine.cases) if not case.has_ended]
        seconds = [
            cpu_timed(ask, Planner(engine, engine.floor, cases, now))[0]
            for ask in questions.values()
        ]
        row(len(cases), *(f"{each:.2f}" for each in seconds))


if __name__ == "__main__":
    torch.set_num_threads(1)
    run_parts(drawn_shops, test_shops, speed)
