"""The server's board with 100,000 open orders, and planning for 500: answers, and the stream."""

import sys
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median, quantiles
from threading import Event

from msgspec import json
from msgspec.structs import replace
from shop_logs import shifted

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from chaos.server_process import ServerProcess, http_client, metric, train_shop_model, until

from floorcast.eventlog import simulate
from floorcast.eventlog.history import settled_traces

CPU, MEMORY = "process_cpu_seconds_total", "process_resident_memory_bytes"
STEPS_DONE = 3
STREAM_SECONDS = 35  # over the board's longest rest, so that each run holds a ranking
PLANNERS, POLL_SECONDS = 5, 3
PLANNED_ORDERS = 500


def open_orders(orders):
    """Copies of the simulated shop's orders, stopped after their first steps on one day."""
    events = simulate(cases=1000, seed=2)
    for number, trace in enumerate(islice(cycle(settled_traces(events)), orders)):
        shift = events[-1].timestamp - trace[STEPS_DONE - 1].timestamp
        shift -= timedelta(seconds=orders - number) / 10
        for event in trace[:STEPS_DONE]:
            yield shifted(event, shift, case_id=f"WO-{number}")


def timed(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def look(url, stop):
    """What a few planners' pages ask, with an explanation each time and key routes once."""
    with http_client(url) as http:
        for turn in count():
            http.get("/board/plant")
            http.get("/board/orders", params={"search": "steel" * (turn % 2), "sort": "urgency"})
            if turn % PLANNERS == 0:
                http.get(f"/explain?case_id=WO-{turn}").raise_for_status()
            if turn == PLANNERS:  # for a new quantity, since answers are kept
                http.get(f"/routes?given=quantity={20 + time.time() % 10}").raise_for_status()
            if stop.wait(POLL_SECONDS / PLANNERS):
                return


def outage(http):
    """A scenario in which a machine of the bottleneck is down for a week."""
    capacity = until(lambda: (answer := http.get("/capacity")).is_success and answer).json()
    start, machine = capacity["timestamp"], capacity["centres"][0]["resources"][0]
    end = datetime.fromisoformat(start) + timedelta(7)
    down = {"resource": machine, "available": False, "start": start, "end": end.isoformat()}
    return {"messages": [{"type": "availability", **down}]}


def try_scenarios(url, stop):
    with http_client(url) as http:
        scenario = outage(http)
        while not stop.is_set():
            http.post("/scenario", json=scenario).raise_for_status()


def stream(server, events, size, pause, planner):
    """Posts `size` events at a time while `planner`, if there is one, uses the board."""
    stop, waits, cpu = Event(), [], metric(server.http, CPU)
    with ThreadPoolExecutor() as pool:
        planners = planner and pool.submit(planner, server.url, stop)
        end = time.monotonic() + STREAM_SECONDS
        while time.monotonic() < end:
            body = json.encode(list(islice(events, size)))
            waits.append(timed(server.http.post, "/events", content=body))
            time.sleep(pause)
        stop.set()
    if planners:
        planners.result()
    share = (metric(server.http, CPU) - cpu) / STREAM_SECONDS
    p99 = quantiles(waits, n=100, method="inclusive")[-1]
    print(
        f"posts of {size}, beside {planner.__name__ if planner else 'nothing'}: "
        f"{size * len(waits) / STREAM_SECONDS:,.0f} events/s on {share:.0%} of a core; "
        f"median {median(waits):.0f} ms, p99 {p99:.0f} ms, longest {max(waits):.0f} ms"
    )


def further_bookings(history):
    now, lasts = history[-1].timestamp, cycle(history[STEPS_DONE - 1 :: STEPS_DONE])
    return (replace(event, timestamp=now, event_id=None) for event in lasts)


def measure_planning(server):
    """Each question is timed with a new reading of the floor, as after a quiet minute."""
    history, http = list(open_orders(PLANNED_ORDERS)), server.http
    timed(http.post, "/events", content=json.encode(history))
    scenario, quote = outage(http), {"attributes": {"part": "Spur Gear", "quantity": 20}}
    for method, path, body in (
        ("GET", "/capacity", None),
        ("POST", "/quote", quote),
        ("POST", "/scenario", scenario),
        ("GET", "/suggestions", None),
    ):
        cpu, waits = metric(http, CPU), []
        for _ in range(5):
            renew_reading(http, history[-1].timestamp)
            waits.append(timed(http.request, method, path, json=body))
        cpu = 1000 * (metric(http, CPU) - cpu) / len(waits)
        print(f"{path}, {PLANNED_ORDERS} orders: {median(waits):.0f} ms, {cpu:.0f} ms of CPU")
    for planner in (None, try_scenarios):
        stream(server, further_bookings(history), 10, 0.1, planner)


def renew_reading(http, now):
    """The board reads the floor anew after any availability message, even one that is long over."""
    period = {
        "start": now - timedelta(9),
        "end": now - timedelta(8),
        "timestamp": datetime.now(UTC),
    }
    message = {"type": "availability", "available": False, "event_id": "over", **period}
    timed(http.post, "/events", content=json.encode(message))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=100_000)
    parser.add_argument("--model", help="A model of the simulated shop; trained unless given.")
    asked = parser.parse_args()
    history = list(open_orders(asked.orders))
    with tempfile.TemporaryDirectory() as scratch:
        store = asked.model or train_shop_model(Path(scratch, "model"))
        Path(scratch, "planning").mkdir()
        with ServerProcess(store, Path(scratch, "planning")) as server:
            measure_planning(server)
        with ServerProcess(store, Path(scratch)) as server:
            http = server.http
            for start in range(0, len(history), 10_000):
                timed(http.post, "/events", content=json.encode(history[start : start + 10_000]))
            names = (CPU, MEMORY)
            before, started = [metric(http, name) for name in names], time.perf_counter()
            total = until(lambda: http.get("/board/orders").json().get("total"))
            cpu, memory = (metric(http, n) - was for n, was in zip(names, before, strict=True))
            print(
                f"first look at {total:,} open orders: {time.perf_counter() - started:.1f} s, "
                f"{cpu:.1f} s of CPU, {memory / 1e6:.0f} MB more"
            )
            for path in (
                "/board/orders?sort=urgency",
                "/board/orders?sort=order",
                "/board/orders?attribute=material=Titanium",
                "/board/orders?search=titanium+wo-77",
                "/board/order?case_id=WO-7",
                "/board/accuracy",
                "/board/orders.csv",
                "/board/orders.xlsx?attribute=family=Gear&attribute=material=Steel&search=wo-1",
                "/explain?case_id=WO-7",
            ):
                print(f"{path}: {median(timed(http.get, path) for _ in range(9)):.0f} ms")

            events = further_bookings(history)
            for size, pause in ((10, 0.02), (1000, 0)):
                for planner in (None, look):
                    stream(server, events, size, pause, planner)


if __name__ == "__main__":
    main()
