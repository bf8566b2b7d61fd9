"""The worker on a real broker, side by side with its peers: python benchmarks/kafka [ROW ...]

Everyone reads 4 partitions with one process, and the worker has its default settings. The top of
each program in peers/ says what it does and leaves out. They are installed in build/ on first use.
The model has no floor, since the feed is of many shops at once.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

import psutil
import trials
import workloads
from chaos.kafka_plant import Plant
from chaos.kafka_processes import Broker
from chaos.server_process import train_shop_model
from contenders import running

BACKLOGS = {"worker": 120_000, "quix": 120_000, "quix-no-model": 120_000, "faust": 2500}
RATE_ROWS = {
    "quix": ("rate, against Quix Streams with the same engine, batched", "1.8 or more"),
    "quix-no-model": ("rate, against Quix Streams with no model", "1 or more"),
    "faust": ("rate, against Faust with one model call an event", "15 or more"),
}
ROWS = [*RATE_ROWS, "latency", "recovery"]
PACED_EVENTS = 10_500
OPEN_CASES, CASE_LENGTH = 100_000, 3
HEADER = """\
| what | worker | other | ratio (least to most) | target | CPU µs an event | the broker's |
|---|---|---|---|---|---|---|"""


class Bench:
    def __init__(self, broker, folder, repeats):
        self._broker, self._folder, self._repeats = broker, folder, range(repeats)
        self._java = psutil.Process(broker.pid)
        self._store = train_shop_model(folder / "model", "--set", "floor=false")
        self._events = workloads.busy_plant(max(BACKLOGS.values()))
        self._run(trials.rate, "worker", 30_000)  # Java compiles the broker as it runs.

    def rates(self, peers):
        turns = [
            {name: self._run(trials.rate, name, BACKLOGS[name]) for name in ("worker", *peers)}
            for _ in self._repeats
        ]
        for peer in peers:
            pairs = [(turn["worker"], turn[peer]) for turn in turns]
            report(*RATE_ROWS[peer], pairs, lambda rate: f"{rate:,.0f} a second")

    def latency(self):
        self._run(trials.latency, "echo", PACED_EVENTS)  # Small requests are other code to Java.
        pairs = [
            [self._run(trials.latency, name, PACED_EVENTS) for name in ("worker", "echo")]
            for _ in self._repeats
        ]
        what = "p99 at 1,000 events a second, against an aiokafka echo of two hops"
        report(what, "2 or less", pairs, lambda seconds: f"{seconds * 1000:.1f} ms")

    def recovery(self):
        events, pairs = workloads.open_cases(OPEN_CASES, CASE_LENGTH), []
        for _ in self._repeats:
            with Plant(self._broker, self._store, self._folder) as plant:
                pairs.append(trials.recovery_and_processing(plant, self._java, events, OPEN_CASES))
        what = f"recovery of {OPEN_CASES:,} cases, against processing their {len(events):,} events"
        report(what, "1 or less", pairs, lambda seconds: f"{seconds:.1f} s")

    def _run(self, trial, name, size):
        with running(name, self._broker, self._store, self._folder) as contender:
            cost = trial(contender, self._java, self._events[:size])
        print(f"{trial.__name__}, {name}: {cost}", file=sys.stderr)
        return cost


def report(what, target, pairs, show):
    """Medians. Each pair is the worker's cost and the other's, from one turn."""
    ratios = [ours.figure / theirs.figure for ours, theirs in pairs]
    sides = [
        trials.Cost(*map(median, zip(*side, strict=True))) for side in zip(*pairs, strict=True)
    ]
    cells = [
        what,
        *(show(side.figure) for side in sides),
        f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        target,
        " against ".join(f"{side.cpu * 1e6:,.0f}" for side in sides),
        " against ".join(f"{side.broker_cpu * 1e6:,.0f}" for side in sides),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    rows = options.rows or ROWS
    if unknown := set(rows) - set(ROWS):
        parser.error(f"no row is called {' or '.join(unknown)}")
    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker(Path(scratch), "log.cleaner.backoff.ms=500", java={}) as broker,
    ):
        bench = Bench(broker, Path(scratch), options.repeats)
        print(HEADER, flush=True)
        if peers := [row for row in rows if row in RATE_ROWS]:
            bench.rates(peers)
        if "latency" in rows:
            bench.latency()
        if "recovery" in rows:
            bench.recovery()


if __name__ == "__main__":
    main()
