"""The server's board with 100,000 open orders: its answers, and the stream beside it."""

import sys
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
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


def stream(server, events, size, pause, is_watched):
    """The milliseconds that each request of `size` events took."""
    stop, waits = Event(), []
    with ThreadPoolExecutor() as pool:
        planners = pool.submit(look, server.url, stop) if is_watched else None
        end = time.monotonic() + STREAM_SECONDS
        while time.monotonic() < end:
            body = json.encode(list(islice(events, size)))
            waits.append(timed(server.http.post, "/events", content=body))
            time.sleep(pause)
        stop.set()
    if planners:
        planners.result()
    return waits


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=100_000)
    parser.add_argument("--model", help="A model of the simulated shop; trained unless given.")
    asked = parser.parse_args()
    history = list(open_orders(asked.orders))
    with tempfile.TemporaryDirectory() as scratch:
        store = asked.model or train_shop_model(Path(scratch, "model"))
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

            now = history[-1].timestamp
            lasts = cycle(history[STEPS_DONE - 1 :: STEPS_DONE])
            events = (replace(event, timestamp=now, event_id=None) for event in lasts)
            for size, pause in ((10, 0.02), (1000, 0)):
                for is_watched in (False, True):
                    cpu = metric(http, CPU)
                    waits = stream(server, events, size, pause, is_watched)
                    share = (metric(http, CPU) - cpu) / STREAM_SECONDS
                    p99 = quantiles(waits, n=100, method="inclusive")[-1]
                    print(
                        f"posts of {size}, {PLANNERS * is_watched} planners: "
                        f"{size * len(waits) / STREAM_SECONDS:,.0f} events/s on {share:.0%} of a "
                        f"core; median {median(waits):.0f} ms, p99 {p99:.0f} ms, "
                        f"longest {max(waits):.0f} ms"
                    )


if __name__ == "__main__":
    main()
