"""How far each sampler skews a log, what it does to a model, and what it costs.

python benchmarks/sampling.py [skew] [training] [scale]
"""

import sys
import time
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from floorcast.eventlog import Event, read_log
from floorcast.training.evaluation import evaluate
from floorcast.training.sampling import SAMPLERS, draw

DATA = Path(__file__).parents[2] / "shared" / "data"
LOGS = {
    "WTMP": "WTMP_event_log.csv.gz",
    "Helpdesk": "helpdesk.xes.gz",
    "Production": "Production_Data.csv.gz",
}
FRACTION = 0.3
SEEDS = 20


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def steps_and_times(traces, cases, weights):
    """The share of each directly-follows pair, and the mean remaining time over events."""
    pairs, remaining = Counter(), 0
    for case, weight in zip(cases, weights, strict=True):
        for event, following in pairwise(traces[case]):
            pairs[event.activity, following.activity] += weight
            remaining += weight * (traces[case][-1].timestamp - event.timestamp).total_seconds()
    total = pairs.total()
    return {pair: count / total for pair, count in pairs.items()}, remaining / total


def skew():
    heading("log", "sampler", "cases", "pairs kept", "steps misplaced", "remaining time")
    for name, file in LOGS.items():
        traces = read_log(DATA / file).traces()
        shares, remaining = steps_and_times(traces, range(len(traces)), [1] * len(traces))
        for sampler in SAMPLERS:
            runs = []
            for seed in range(SEEDS):
                sample = draw(traces, [False] * len(traces), FRACTION, sampler, seed)
                theirs, their_remaining = steps_and_times(traces, *sample)
                misplaced = sum(abs(share - theirs.get(pair, 0)) for pair, share in shares.items())
                kept = len(sample.cases) / len(traces), len(theirs) / len(shares)
                runs.append([*kept, misplaced / 2, their_remaining / remaining - 1])
            cases, pairs, misplaced, off = np.mean(runs, 0)
            times = f"{off:+.1%} ± {np.std(runs, 0)[-1]:.1%}"
            row(name, sampler, f"{cases:.0%}", f"{pairs:.0%}", f"{misplaced:.1%}", times)


def training():
    log = read_log(DATA / LOGS["WTMP"])
    models = evaluate(log, samples=[1, FRACTION], samplers=SAMPLERS, device="cpu").models
    heading(
        "trained on", "accuracy", "remaining MAE", "coverage", "route", "CPU seconds", "speed-up"
    )
    for result in models:
        scores, seconds = result.scores, result.training_cpu_seconds
        row(
            f"{FRACTION:.0%} by {result.model.sampler}" if result.model.sampler else "all",
            f"{scores.accuracy:.2%}",
            f"{scores.remaining_error_seconds / 3600:.2f} hours",
            f"{scores.remaining_coverage:.0%}",
            f"{scores.suffix_similarity:.3f}",
            f"{seconds:.1f}",
            f"{models[0].training_cpu_seconds / seconds:.1f}",
        )


def scale():
    """Routes of ten random steps out of 200, so that every one is unique."""
    heading("events", *SAMPLERS)
    steps = [Event("case", f"step {n}", datetime(2024, 1, 1, tzinfo=UTC)) for n in range(200)]
    for events in (100_000, 1_000_000):
        routes = np.random.default_rng(0).integers(len(steps), size=(events // 10, 10))
        traces = [[steps[step] for step in route] for route in routes.tolist()]
        times = [time.process_time()]
        for sampler in SAMPLERS:
            draw(traces, [False] * len(traces), FRACTION, sampler)
            times.append(time.process_time())
        row(f"{events:,}", *(f"{seconds:.2f}" for seconds in np.diff(times)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (skew, training, scale)}
    for name in sys.argv[1:] or parts:
        if name == "scale" or DATA.is_dir():
            parts[name]()
        else:
            print(f"{name}: skipped, since the public logs are not in {DATA}")
