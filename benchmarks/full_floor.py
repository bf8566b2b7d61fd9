"""How long snapshots hold up a very full floor: python benchmarks/full_floor.py MODEL [CASES]

MODEL is a store that has learned the plant `gearworks` of the tests, with a proven floor. Its open
orders are copied until there are so many. Times are CPU time.
"""

import gc
import sys
from datetime import timedelta
from itertools import cycle, islice
from pathlib import Path
from zlib import crc32

from measuring import cpu_timed, heading, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from plants import PLANTS, day, run

from floorcast.eventlog import Availability, Order
from floorcast.models import load_model
from floorcast.stream import Case, Engine, EngineSettings
from floorcast.stream.engine.queues import OpenJobs


def copies(cases, count):
    for number, case in enumerate(islice(cycle(cases), count)):
        case.id = f"copy-{number}"
        case.forecast.floor.job.seed = crc32(case.id.encode())
        yield case.dump()


def main(store, count):
    gc.set_threshold(50_000)  # The commands do this too.
    model = load_model(store, "cpu")
    messages = list(run(PLANTS["gearworks"], seed=1, days=60).messages(until=day(30)))
    small, now = Engine(model), messages[-1].timestamp
    small.step(messages, now)
    records = list(copies(list(map(small.case, small.queues.jobs)), count))
    engine = Engine(model, EngineSettings(max_open_cases=2 * count))
    engine.restore(records, small.floor.dump())
    queues, orders = engine.queues, (Order(f"new-{n}", now) for n in range(count))

    def report(what, work, *arguments):
        row(what, f"{cpu_timed(work, *arguments)[0] * 1000:,.0f}")

    def down(number):
        return Availability(now, False, now, now + timedelta(number), "Hobber 1", f"{number}")

    heading(f"{count:,} open cases", "ms")
    queues.unreviewed.clear()
    report("a step of one message", engine.step, [next(orders)], now)
    report("a step that makes a snapshot", engine.step, [down(1)], now)
    report("a step of one message while risks are reviewed", engine.step, [next(orders)], now)
    report("a step of 20 availability messages", engine.step, [*map(down, range(2, 22))], now)
    queues.unreviewed.clear()
    report("a worker takes a snapshot", queues.review_all, now.timestamp())
    jobs = OpenJobs()
    report("the maker reads 500 records", lambda: [jobs.note(Case.load(r)) for r in records[:500]])
    state = now.timestamp(), queues.machines, {}, engine.floor.working_time()
    report("the maker's thread makes a snapshot", queues.jobs.snapshot, queues.simulation, *state)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
