"""Batched posts to `floorcast serve` against replay, on the same JSON Lines, side by side."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from chaos.server_process import ServerProcess, metric, train_shop_model

from floorcast.eventlog import simulate
from floorcast.models import load_model
from floorcast.stream import Engine, replay

BATCH = 1000
ROUNDS = 5


def timed(work, lines, cpu_seconds):
    """Microseconds an event: (CPU, wall)."""
    cpu, wall = cpu_seconds(), time.perf_counter()
    work(lines)
    return [1e6 * t / len(lines) for t in (cpu_seconds() - cpu, time.perf_counter() - wall)]


def main():
    torch.set_num_threads(1)  # as the server's process has
    events = [msgspec.json.encode(event) for event in simulate(cases=15_000, seed=2)]
    share, encode_lines = len(events) // ROUNDS, msgspec.json.Encoder().encode_lines
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        store = train_shop_model(folder / "model")
        engine = Engine(load_model(store, "cpu"))
        with ServerProcess(store, folder) as server, (folder / "out").open("wb") as out:

            def replayed(lines):
                for step in replay(engine, lines, BATCH):
                    out.write(encode_lines(step.predictions))

            def posted(lines):
                for start in range(0, len(lines), BATCH):
                    body = b"\n".join(lines[start : start + BATCH])
                    server.http.post("/events", content=body).raise_for_status()

            rounds = [
                (
                    timed(replayed, lines, time.process_time),
                    timed(posted, lines, lambda: metric(server.http, "process_cpu_seconds_total")),
                )
                for lines in (events[n * share : (n + 1) * share] for n in range(ROUNDS))
            ]
    print(f"{ROUNDS} rounds of {share:,} events, in posts of {BATCH:,}")
    for clock, name in enumerate(["CPU", "wall"]):
        replay_us, serve_us = (statistics.median(r[side][clock] for r in rounds) for side in (0, 1))
        ratios = sorted(replayed[clock] / posted[clock] for replayed, posted in rounds)
        print(
            f"{name}: replay {replay_us:.1f} µs, serve {serve_us:.1f} µs an event; "
            f"{statistics.median(ratios):.2f} of the rate ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


if __name__ == "__main__":
    main()
