"""How well unfinished cases are told from finished ones, and what reading an export costs.

Each log loses its `final` marks and is cut where 30%, 55% and 80% of its events had happened.
"""

import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from floorcast.eventlog import hindsight_attributes, read_log, simulate, unfinished_cases

DATA = Path(__file__).parents[2] / "shared" / "data"
LOGS = (
    "Production_Data.csv.gz",
    "WTMP_event_log.csv.gz",
    "helpdesk.xes.gz",
    "RequestForPayment.xes.gz",
    "BPI_Challenge_2012.xes.gz",
)


def unmarked(events):
    cases = {}
    for event in events:
        event.final = False
        cases.setdefault(event.case_id, []).append(event)
    return list(cases.values())


def report(name, traces, cuts=None):
    moments = sorted(event.timestamp for trace in traces for event in trace)
    said, truth = [], []
    for cut in cuts or [moments[int(share * len(moments))] for share in (0.3, 0.55, 0.8)]:
        begun = [trace for trace in traces if trace[0].timestamp < cut]
        truth += [trace[-1].timestamp >= cut for trace in begun]
        said += unfinished_cases([[e for e in t if e.timestamp < cut] for t in begun]).unfinished
    right = np.logical_and(said, truth).sum()
    uncut = sum(unfinished_cases(traces).unfinished)
    print(
        f"| {name} | {sum(truth)} | {right / sum(said):.2f} | {right / sum(truth):.2f} "
        f"| {uncut} of {len(traces):,} |"
    )


def main():
    print("| log | open at the cuts | precision | recall | called open, uncut |")
    report("simulated shop", unmarked(simulate(1000)))
    for name in LOGS if DATA.is_dir() else ():
        traces = unmarked(read_log(DATA / name).events())
        report(name, traces)
        if name.startswith("Production"):
            report(f"{name}, 1 March", traces, [datetime(2012, 3, 1, tzinfo=UTC)])

    print("\n| cases | events | CPU seconds: simulate | unfinished cases | hindsight |")
    for cases in (10_000, 100_000):
        times = [time.process_time()]
        traces = unmarked(simulate(cases))
        times.append(time.process_time())
        unfinished = unfinished_cases(traces).unfinished
        times.append(time.process_time())
        hindsight_attributes(traces, unfinished)
        times.append(time.process_time())
        seconds = " | ".join(f"{spent:.1f}" for spent in np.diff(times))
        print(f"| {cases:,} | {sum(map(len, traces)):,} | {seconds} |")


if __name__ == "__main__":
    main()
