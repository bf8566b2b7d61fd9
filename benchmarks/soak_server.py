"""Posts 1,000,000 messages to `floorcast serve` through 20 faults, then verifies the run.

A restart would hide a leak, so the faults strike in the first half. One process then takes the
second half, and its memory must stay flat.
"""

import random
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from soaking import MAX_GROWTH, soak_options

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from chaos import server_run
from chaos.server_process import ServerProcess, metric, train_shop_model

from floorcast.models import load_model

KINDS = [
    server_run.kill,
    server_run.fill_disk,
    server_run.kill,
    server_run.terminate,
    server_run.freeze,
    server_run.kill,
    server_run.fill_disk_and_kill,
]


def main():
    options = soak_options(__doc__)
    rng, sizes = random.Random(options.seed), {}

    def measure(share):
        def act(server):
            disk = sum(file.stat().st_size for file in server.state.iterdir())
            sizes[share] = metric(server.http, "process_resident_memory_bytes"), disk

        return share, act

    shares = sorted(rng.uniform(0.01, 0.5) for _ in range(options.faults))
    faults = list(zip(shares, islice(cycle(KINDS), options.faults), strict=True))
    retention = {
        "retained_cases": options.messages // 100,
        "retained_outputs": options.messages // 10,
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # The verifier needs forecasts that depend on their case alone, so there is no floor.
        store = train_shop_model(folder / "model", "--set", "floor=false")
        with ServerProcess(store, folder, **retention, **server_run.SETTINGS) as server:
            model = load_model(store, "cpu")
            run = server_run.ServerRun(server, model, folder, options.messages, options.seed)
            started = time.monotonic()
            acts = faults + [measure(tenth / 10) for tenth in range(6, 11)]
            run.run(acts, largest_batch=1000, large_every=10)
            print(f"{options.faults} faults in {time.monotonic() - started:.0f} s; verifying")
            report = run.verify()

    print(report)
    print(f"requests: {dict(run.trouble())}")
    print(f"cases: {run.cases_sent:,} sent, {run.cases_stored:,} still stored")
    for share, (memory, disk) in sizes.items():
        print(f"at {share:.0%}: memory {memory / 1e6:.0f} MB, state folder {disk / 1e6:.0f} MB")
    growth = max(last / first for first, last in zip(sizes[0.6], sizes[1.0], strict=True)) - 1
    if report.faults or growth > MAX_GROWTH or run.cases_stored < retention["retained_cases"]:
        sys.exit(f"FAILED: faults {dict(report.faults)}, growth {growth:.1%}")


if __name__ == "__main__":
    main()
