"""What the ERP's planned routes add on the simulated shop: one model, with and without them."""

from datetime import timedelta
from statistics import fmean

import torch
from rapidfuzz.distance import DamerauLevenshtein

from floorcast.eventlog import Order, simulate
from floorcast.eventlog.history import settled_traces
from floorcast.eventlog.shop.simulation import planned_routes
from floorcast.stream import Engine, replay
from floorcast.training import train

SEEDS = (1, 2, 3)
CASES, LEARNED = 2000, 1400


def figures(model, traces, routes):
    """Mean suffix similarity, mean error of the remaining hours, and off_plan alerts."""
    messages = [event for trace in traces for event in trace]
    for first, *_ in traces if routes else ():
        released = first.timestamp - timedelta(seconds=1)
        messages.append(Order(first.case_id, released, route=routes[first.case_id]))
    messages.sort(key=lambda message: message.timestamp)
    by_id, similarities, errors, strays = {trace[0].case_id: trace for trace in traces}, [], [], 0
    for step in replay(Engine(model), messages):
        strays += sum(alert.kind == "off_plan" for alert in step.alerts)
        for prediction in (each for each in step.predictions if each.position):
            if not (rest := by_id[prediction.case_id][prediction.position :]):
                continue
            both = ([each.activity for each in steps] for steps in (rest, prediction.suffix))
            similarities.append(DamerauLevenshtein.normalized_similarity(*both))
            remaining = (rest[-1].timestamp - prediction.timestamp).total_seconds()
            errors.append(abs(remaining - prediction.remaining_seconds.p50) / 3600)
    return fmean(similarities), fmean(errors), strays


def main():
    torch.set_num_threads(1)
    for seed in SEEDS:
        events = simulate(CASES, seed)
        later = settled_traces(events)[LEARNED:]
        history = [event for event in events if event.timestamp < later[0][0].timestamp]
        model = train(history, device="cpu").model
        without, planned = (figures(model, later, r) for r in (None, planned_routes(CASES, seed)))
        print(
            f"seed {seed}: suffix similarity {without[0]:.3f} to {planned[0]:.3f}; "
            f"remaining time, mean error {without[1]:.2f} to {planned[1]:.2f} hours; "
            f"{planned[2]} false off_plan alerts"
        )


if __name__ == "__main__":
    main()
