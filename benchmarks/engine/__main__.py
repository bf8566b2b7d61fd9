"""The engine through each interface, with default settings: python benchmarks/engine [ROW ...]

Costs are CPU time, and each ratio is of two runs made one after the other. The model has no
floor, since these feeds hold far more orders than the shop's machines could serve.
"""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from bare_loop import bare_loop
from chaos.server_process import FLOORCAST, ServerProcess, metric, train_shop_model
from feeding import BATCH, MILLION, REPEATS, answer, as_the_commands_do, encode_lines, fill
from floors import GAP, START, in_turns

from floorcast.eventlog import simulate
from floorcast.models import load_model
from floorcast.stream import Engine

FEW, MANY = 20_000, 220_000  # events in a log


def report(what, target, pairs, unit="µs", invert=False):
    """Medians. The ratio is the first of a pair over the second, or for rates the inverse."""
    ratios = [second / first if invert else first / second for first, second in pairs]
    sides = (
        f"{median(side):,.{1 if unit == 'µs' else 2}f} {unit}" for side in zip(*pairs, strict=True)
    )
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"| {what} | {' | '.join(sides)} | {spread} | {target} |", flush=True)


def cpu_of(job, *arguments, clock=time.process_time):
    started = clock()
    job(*arguments)
    return clock() - started


def command(*words):
    def children():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    return cpu_of(lambda: subprocess.run(words, check=True, capture_output=True), clock=children)


def runners(store):
    """Starting is no part of a marginal cost, so a short log's time is taken off a long one's."""
    events, out = simulate(cases=MANY // 8, seed=2)[:MANY], store.with_name("out")
    few, many = (store.with_name(f"{size}.jsonl") for size in (FEW, MANY))
    few.write_bytes(encode_lines(events[:FEW]))
    many.write_bytes(encode_lines(events))
    model, lines, turns = load_model(store, "cpu"), many.read_bytes().splitlines(), []
    for _ in range(REPEATS):
        short, long = (
            command(FLOORCAST, "replay", log, "--model", store, "--output", out)
            for log in (few, many)
        )
        bare = cpu_of(bare_loop, model, many, out) / MANY
        turns.append(
            [1e6 * each for each in ((long - short) / (MANY - FEW), bare, served(store, lines))]
        )
    what = "rate of `replay`, against a bare loop of one GRU cell and three heads"
    report(what, "1 or more", [(ours, bare) for ours, bare, _ in turns], invert=True)
    what = "rate of `serve` in posts of 1,000, against `replay`"
    report(what, "0.33 or more", [(serve, ours) for ours, _, serve in turns], invert=True)


def served(store, lines):
    def post(lines):
        for start in range(0, len(lines), BATCH):
            body = b"\n".join(lines[start : start + BATCH])
            server.http.post("/events", content=body).raise_for_status()

    def clock():
        return metric(server.http, "process_cpu_seconds_total")

    with tempfile.TemporaryDirectory() as folder, ServerProcess(store, Path(folder)) as server:
        post(lines[:FEW])
        return cpu_of(post, lines[FEW:], clock=clock) / (len(lines) - FEW)


def batches(store):
    model, lines = load_model(store, "cpu"), list(in_turns(range(1000), 10))
    pairs = [
        (answer(Engine(model), lines), answer(Engine(model), lines[:1000], 1))
        for _ in range(REPEATS)
    ]
    report("rate of the engine in batches of 1,000, against one at a time", "", pairs, invert=True)


def length(store):
    model, long = load_model(store, "cpu"), list(in_turns(range(200), 200))
    usual = [
        line
        for group in range(20)
        for line in in_turns(range(group * 200, (group + 1) * 200), 10, START + group * 10 * GAP)
    ]
    pairs = [[answer(Engine(model), lines) for lines in (long, usual)] for _ in range(REPEATS)]
    report("an event in cases of 200 events, against 10", "1.5 or less", pairs)


def floor(store):
    """Every case has had four steps before the clock starts."""
    model, sizes, costs = load_model(store, "cpu"), (1000, 10_000, 100_000), []
    engines = [Engine(model) for _ in sizes]
    streams = [in_turns(range(size), 60) for size in sizes]
    for size, engine, lines in zip(sizes, engines, streams, strict=True):
        answer(engine, list(islice(lines, 4 * size)))
    for _ in range(REPEATS):
        costs.append(
            [answer(e, list(islice(s, 10_000))) for e, s in zip(engines, streams, strict=True)]
        )
    for more in (1, 2):
        what = f"an event with {sizes[more]:,} open cases, against {sizes[more - 1]:,}"
        report(what, "1.5 or less", [(turn[more], turn[more - 1]) for turn in costs])


def memory(store):
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        size, pairs = fresh.submit(fill, store).result()
    print(f"| memory for each of {MILLION:,} open cases of 10 events | {size:,.0f} B | | | 2 kB |")
    report(f"an event with {MILLION:,} open cases, against 1,000", "2 or less", pairs)


def start(_):
    pairs = [
        (command(FLOORCAST, "--help"), command(sys.executable, "-c", "import torch"))
        for _ in range(REPEATS)
    ]
    report("`floorcast --help`, against `import torch`", "0.2 or less", pairs, "s")


def main(names):
    rows = {row.__name__: row for row in (runners, batches, length, floor, memory, start)}
    if not rows.keys() >= set(names):
        sys.exit(f"the rows are {', '.join(rows)}")
    as_the_commands_do()
    with tempfile.TemporaryDirectory() as folder:
        store = train_shop_model(Path(folder) / "model", "--set", "floor=false")
        print(
            "| what | floorcast | other | ratio (least to most) | target |\n|---|---|---|---|---|"
        )
        for name in names or rows:
            rows[name](store)


if __name__ == "__main__":
    main(sys.argv[1:])
