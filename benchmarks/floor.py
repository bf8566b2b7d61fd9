"""The floor simulation's speed: python benchmarks/floor.py

The shop is the tests' gear works, with so many orders added that 1,000 are open. Times are CPU
seconds on one core, the best of several tries.
"""

import sys
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from statistics import mean

import numpy as np
import simpy
from measuring import cpu_timed, heading, row
from msgspec import json

from floorcast.eventlog.durations import HOUR
from floorcast.models import ModelConfig
from floorcast.models.floor.simulation import FloorNow, Simulation
from floorcast.stream import Engine
from floorcast.training import train

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from plants import PLANTS, AddedOrder, day, run

OPEN_ORDERS, TRIES = 1000, 5
TRAINED_UNTIL, NOW = day(150), day(157.5)


def best_of(work):
    return min((cpu_timed(work) for _ in range(TRIES)), key=lambda timed: timed[0])


def open_orders_messages():
    added = [AddedOrder(f"X-{number}", day(154 + number / 400)) for number in range(OPEN_ORDERS)]
    plant = run(PLANTS["gearworks"], seed=1, days=160, changes=added)
    messages = plant.messages(until=NOW)
    begun = {each.case_id for each in messages}
    chosen = set([each for each in plant.open_orders(NOW) if each in begun][:OPEN_ORDERS])
    assert len(chosen) == OPEN_ORDERS
    return [json.encode(each) for each in messages if each.case_id in chosen]


def in_simpy(simulation, runs, new_orders):
    """One run of the same orders, machines, priorities, work times and breakdowns.

    Returns the number of steps done, and the mean finish of the present orders.
    """
    env, random, floor, finishes = simpy.Environment(), Random(0), simulation.floor, []
    machines = [simpy.PriorityResource(env, int(able.sum())) for able in runs.able]
    centres = [floor.centres[simulation.centre_of[able.argmax()]] for able in runs.able]
    steps = runs.steps[["queue", "work", "spread", "rank"]].tolist()
    ends = (runs.jobs.firsts + runs.jobs.lengths).tolist()
    routes = [steps[first:end] for first, end in zip(runs.jobs.firsts.tolist(), ends, strict=True)]
    done = 0

    def repair(queue):
        with machines[queue].request(priority=-1) as request:
            yield request
            yield env.timeout(random.expovariate(1 / centres[queue].repair_seconds))

    def order(route, is_present):
        nonlocal done
        for queue, work, spread, rank in route:
            seconds = work * random.lognormvariate(-(spread**2) / 2, spread)
            if queue < 0:
                yield env.timeout(seconds)
            else:
                with machines[queue].request(priority=rank) as request:
                    yield request
                    yield env.timeout(seconds)
                if random.random() < centres[queue].breakdown_chance:
                    env.process(repair(queue))
            done += 1
        if is_present:
            finishes.append(env.now)

    def arrivals():
        while env.now < runs.horizon:
            yield env.timeout(random.expovariate(1 / floor.arrival_gap))
            env.process(order(random.choice(new_orders), False))

    for route in routes:
        env.process(order(route, True))
    env.process(arrivals())
    env.run()
    return done, mean(finishes)


def new_orders_of(simulation):
    routes = [[]]
    for *step, is_last in simulation._patterns[
        ["queue", "work", "spread", "rank", "is_last"]
    ].tolist():
        routes[-1].append(step)
        routes += [[]] * is_last
    return routes[:-1]


def against_simpy(engine):
    simulation, now = Simulation(engine.model.card.floor), engine.floor.clock.last_step
    jobs = [engine.case(each).forecast.floor.job for each in engine.cases]
    state = FloorNow(now, jobs, engine.floor.machines, (), engine.floor.working_time())
    seconds, runs = best_of(lambda: simulation.run(state))
    steps = sum(int((turns["step"] >= 0).sum()) for turns in runs.turns)
    lasts = runs.steps["is_last"].nonzero()[0]
    finish = mean(turns["ended"][np.isin(turns["step"], lasts)].mean() for turns in runs.turns)
    new_orders = new_orders_of(simulation)
    their_seconds, (their_steps, their_finish) = best_of(
        lambda: in_simpy(simulation, runs, new_orders)
    )

    heading("simulator", "steps", "steps a second", "mean finish, working hours")
    row("floorcast", f"{steps:,}", f"{steps / seconds:,.0f}", f"{finish / HOUR:,.0f}")
    speed = their_steps / their_seconds
    row("SimPy", f"{their_steps:,}", f"{speed:,.0f}", f"{their_finish / HOUR:,.0f}")
    print(f"\nfloorcast does {steps / seconds / speed:.0f} times SimPy's steps a second.")


def forecast(engine):
    """A new snapshot, and each order's finish, risk and dated route by it."""
    engine._queues.renew_at_once()
    assert engine.step([], datetime.now(UTC)).snapshots == 1
    outlooks = engine.outlooks([engine.case(each) for each in engine.cases])
    assert sum(bool(each.finish) for each in outlooks) == OPEN_ORDERS


def loaded(model, messages):
    engine = Engine(model)
    engine.step(messages, datetime.now(UTC))
    return engine


def main():
    history = run(PLANTS["gearworks"], seed=1, days=160).messages(until=TRAINED_UNTIL)
    model = train(history, config=ModelConfig(max_rounds=8), device="cpu").model
    messages = open_orders_messages()
    engine = loaded(model, messages)
    against_simpy(engine)
    heading(f"a forecast of {OPEN_ORDERS:,} open orders", "seconds")
    row("in a running engine", f"{best_of(lambda: forecast(engine))[0]:.2f}")
    from_nothing, _ = best_of(lambda: forecast(loaded(model, messages)))
    row(
        f"in a new one, with their {len(messages):,} events to take in first", f"{from_nothing:.2f}"
    )


if __name__ == "__main__":
    main()
