"""Sends 1,000,000 messages through three brokers, workers and 20 faults, and verifies the run.

A restart would hide a leak, so the faults strike in the first half. One worker then takes the
second half, and its memory must stay flat. After a broker is killed or frozen, predictions must
resume within twice the time that a librdkafka client needs beside the workers.
"""

import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from soaking import MAX_GROWTH, soak_options

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from chaos.kafka_failover import LONGEST_WAIT_SECONDS, relaying
from chaos.kafka_plant import Plant
from chaos.kafka_processes import Cluster
from chaos.kafka_run import (
    PARTITIONS,
    KafkaRun,
    freeze,
    freeze_broker,
    join,
    kill,
    kill_broker,
    leave,
)
from chaos.server_process import train_shop_model, until

from floorcast.models import load_model

KINDS = [kill, freeze_broker, freeze, join, kill, kill_broker, leave, freeze]
TIMED = ("predictions", "relayed")
KAFKAS_OWN_TIMES = (
    "broker.session.timeout.ms=9000",
    "broker.heartbeat.interval.ms=2000",
    "controller.socket.timeout.ms=30000",
    "request.timeout.ms=30000",
)
MAX_RATIO = 2


def compare_failovers(failovers):
    """Prints how soon each resumed after a lost broker. Returns the faults that took too long."""
    slow = []
    for fault, taken, seconds in failovers:
        ours, theirs = (seconds.get(name, LONGEST_WAIT_SECONDS) for name in TIMED)
        print(f"{fault}: input {taken:.1f} s, predictions {ours:.1f} s, librdkafka {theirs:.1f} s")
        if "predictions" not in seconds or ours > MAX_RATIO * theirs:
            slow.append(fault)
    return slow


def take_second_half(plant, run, tenth):
    """Returns the one worker's memory after each tenth, and its CPU seconds a message."""
    while len(plant.workers) > 1:
        until(plant.workers[-1].is_ready)
        plant.stop_worker(plant.workers[-1])
    (worker,) = plant.workers
    until(lambda: worker.partitions() == PARTITIONS)
    memory, cpu_before = [], worker.metric("process_cpu_seconds_total")
    for _ in range(5):
        run.send(tenth)
        plant.settle()
        memory.append(worker.metric("process_resident_memory_bytes"))
    return memory, (worker.metric("process_cpu_seconds_total") - cpu_before) / (5 * tenth)


def main():
    options = soak_options(__doc__)
    tenth, retained = options.messages // 10, options.messages // 100

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # The verifier needs forecasts that depend on their case alone, so there is no floor.
        store = train_shop_model(folder / "model", "--set", "floor=false")
        with (
            Cluster(folder, *KAFKAS_OWN_TIMES) as cluster,
            Plant(cluster, store, folder, retained_cases=retained) as plant,
        ):
            run = KafkaRun(plant, load_model(store, "cpu"), options.messages, options.seed, TIMED)
            plant.start_worker(), plant.start_worker()
            started = time.monotonic()
            with relaying(plant, PARTITIONS):
                run.run(list(islice(cycle(KINDS), options.faults)), options.messages - 5 * tenth)
            slow = compare_failovers(run.failovers)
            print(f"{options.faults} faults in {time.monotonic() - started:.0f} s", flush=True)
            memory, cpu_seconds = take_second_half(plant, run, tenth)
            report = run.verify()
        fenced = sum(log.read_text().count("Fenced") for log in folder.glob("worker-*.log"))

    print(report)
    print(f"{fenced} stale writes were refused; {run.cases_stored:,} cases are still stored")
    print(f"memory at 60% to 100%: {', '.join(f'{size / 1e6:.0f}' for size in memory)} MB")
    print(f"the last worker took {cpu_seconds * 1e6:.0f} µs of CPU a message")
    if slow:
        sys.exit(f"FAILED: too slow after {', '.join(slow)}; faults {dict(report.faults)}")
    growth = memory[-1] / memory[0] - 1
    if report.faults or growth > MAX_GROWTH or not retained <= run.cases_stored < 1.1 * retained:
        sys.exit(f"FAILED: faults {dict(report.faults)}, growth {growth:.1%}")


if __name__ == "__main__":
    main()
