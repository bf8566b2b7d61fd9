"""The engine, JSON in to JSON out, on one core: batched against one by one, long against short."""

import time
from collections import defaultdict
from itertools import islice
from statistics import median

import msgspec
import torch
from msgspec.structs import replace

from floorcast.eventlog import simulate
from floorcast.stream import Engine, replay
from floorcast.training import train

REPEATS = 5
EVENTS = 40_000
OPEN_CASES = 400


def stream_of(traces, joined):
    """OPEN_CASES cases take turns. Each is `joined` of the shop's orders, end to end."""
    traces, lanes = iter(traces), [[] for _ in range(OPEN_CASES)]
    for number, lane in enumerate(lanes):
        while len(lane) < EVENTS // OPEN_CASES:
            case, events = f"{number}-{len(lane)}", []
            for trace in islice(traces, joined):
                shift = events[-1].timestamp - trace[0].timestamp if events else None
                events += [moved(event, case, shift) for event in trace]
            lane += [*events[:-1], replace(events[-1], final=True)]
    return [msgspec.json.encode(event) for turn in zip(*lanes, strict=False) for event in turn]


def moved(event, case, shift):
    times = {name: getattr(event, name) for name in ("timestamp", "start_timestamp", "due")}
    shifted = {name: moment + shift for name, moment in times.items()} if shift else {}
    return replace(event, case_id=case, final=False, **shifted)


def microseconds(model, messages, batch):
    """CPU time for one event."""
    engine, encode, answered = Engine(model), msgspec.json.Encoder().encode_lines, 0
    started = time.process_time()
    for step in replay(engine, messages, batch):
        encode(step.predictions)
        encode(step.alerts)
        answered += len(step.predictions)
    assert answered == len(messages)
    return (time.process_time() - started) / answered * 1e6


def report(label, values, unit):
    print(f"{label:52}{median(values):7.1f} {unit:6}({min(values):.1f} to {max(values):.1f})")


def main():
    torch.set_num_threads(1)
    model = train(simulate(cases=600, seed=1), device="cpu").model
    traces = defaultdict(list)
    for event in simulate(cases=12_000, seed=2):
        traces[event.case_id].append(event)
    usual, long = (stream_of(traces.values(), joined) for joined in (1, 10))
    runs = [
        (
            microseconds(model, usual, 1000),
            microseconds(model, usual[:2000], 1),
            microseconds(model, long, 1000),
        )
        for _ in range(REPEATS)
    ]
    batched, single, lengthy = zip(*runs, strict=True)
    report("an event, in batches of 1,000", batched, "µs")
    report("an event, one at a time", single, "µs")
    report("an event, in cases ten times as long", lengthy, "µs")
    report("rate, batched over one at a time (target: 8 or more)", [s / b for b, s, _ in runs], "x")
    report("cost, long over usual cases (target: 1.5 or less)", [n / b for b, _, n in runs], "x")


if __name__ == "__main__":
    main()
