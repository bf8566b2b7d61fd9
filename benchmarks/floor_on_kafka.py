"""A job shop, published at a steady pace to two workers, beside its replay.

    python benchmarks/floor_on_kafka.py [EVENTS_A_SECOND ...]

The workers have their default settings. The error is that of each prediction's median finish.
"""

import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import fmean

from measuring import heading, row
from msgspec import json

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from chaos.kafka_plant import Plant
from chaos.kafka_processes import Broker
from chaos.server_process import until
from plants import DAY, PLANTS, day, run

from floorcast.models import ModelConfig, load_model, save_model
from floorcast.stream import Engine, replay
from floorcast.training import train

LEARNED, SCORED, END = day(150), day(160), day(220)


def error_in_days(predictions, finishes):
    errors = {}
    for each in predictions:
        made, finish = datetime.fromisoformat(each["timestamp"]), finishes[each["case_id"]]
        if SCORED <= made < finish:
            left = (finish - made).total_seconds()
            errors[each["id"]] = abs(each["remaining_seconds"]["p50"] - left) / DAY
    return fmean(errors.values())


def replayed(model, messages, **options):
    steps = replay(Engine(model, **options), map(json.encode, messages))
    return [json.decode(json.encode(each)) for step in steps for each in step.predictions]


def published(plant, messages, pace):
    workers = [plant.start_worker() for _ in range(2)]
    until(lambda: [worker.partitions() for worker in workers] == [2, 2])
    producer, started = plant.producer(), time.monotonic()
    for number, message in enumerate(messages):
        time.sleep(max(started + number / pace - time.monotonic(), 0))
        producer.produce(plant.topic("events"), json.encode(message), message.case_id)
    producer.flush()
    plant.settle()
    return plant.outputs(), sum(w.metric("floorcast_snapshot_seconds_count") for w in workers)


def main(folder, paces):
    shop = run(PLANTS["gearworks"], seed=1, days=220)
    trained = train(shop.messages(until=LEARNED), config=ModelConfig(max_rounds=8), device="cpu")
    save_model(trained.model, folder / "model")
    model, messages = load_model(folder / "model", "cpu"), list(shop.messages(until=END))
    running = {each.case_id for each in messages if each.timestamp > LEARNED}
    messages = [each for each in messages if each.case_id in running]
    best = error_in_days(replayed(model, messages), shop.finishes)

    def report(name, predictions, snapshots):
        error = error_in_days(predictions, shop.finishes)
        row(name, f"{error:.3f}", f"{error / best - 1:+.1%}", f"{snapshots:.0f}")

    heading(f"{len(messages):,} events", "error in days", "against replay", "snapshots")
    row("replay", f"{best:.3f}", "", "")
    report("replay with no snapshot", replayed(model, messages, makes_snapshots=False), 0)
    with Broker(folder) as broker:
        for pace in paces:
            with Plant(broker, folder / "model", folder) as plant:
                report(f"two workers, {pace} events a second", *published(plant, messages, pace))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), list(map(int, sys.argv[1:])) or [20, 100])
