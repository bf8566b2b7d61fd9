"""The whole loop, on a real broker."""

import shutil

import msgspec
from changing_shop import errors, later_shop
from chaos.kafka_processes import environment
from chaos.server_process import FLOORCAST, until
from forked import popen

from floorcast.models import ModelStore
from floorcast.stream import Engine, replay
from floorcast.training.retraining.decision import decisions_in


def test_two_workers_take_up_what_the_trainer_learns_from_drift(
    plant, model, model_store, tmp_path
):
    store = ModelStore(shutil.copytree(model_store, tmp_path / "store"))
    events = later_shop(change_at=0.2, cases=700)
    lines = list(map(msgspec.json.encode, events))
    sent = len(lines) * 6 // 10
    workers = [plant.start_worker(store.place) for _ in range(2)]
    until(lambda: [worker.partitions() for worker in workers] == [2, 2])
    plant.send(lines[:sent], partition=0)
    plant.settle()
    drifts = [alert for alert in plant.outputs("alerts") if alert["kind"] == "drift"]
    assert len(drifts) == 1 and "Washing" in drifts[0]["message"]

    command = [FLOORCAST, "trainer", "--model", store.place, "--broker", plant.broker.address]
    trainer = popen(command, env=environment(topic_prefix=plant.prefix))
    try:
        until(lambda: trainer.poll() is not None or store.decisions())
    finally:
        trainer.kill()
        trainer.wait()
    first = decisions_in(store)[0]
    assert (first.cause, first.outcome, first.served) == ("drift", "promoted", "2")

    # Each move of the pointer is made while events flow.
    for version in "12":
        store.point_to(version)
        served = f'floorcast_model_info{{version="{version}"}}'
        while not all(served in worker.get("/metrics").text for worker in workers):
            batch = lines[sent : min(sent + 5, len(lines) * 8 // 10)]
            plant.send(batch, partition=0)
            sent += len(batch)
    plant.send(lines[sent:], partition=0)
    plant.settle()

    made = {each["id"]: each for each in plant.outputs()}
    fixed = [p for step in replay(Engine(model), events) for p in step.predictions]
    assert made.keys() == {prediction.id for prediction in fixed}
    assert {made[prediction.id]["model"] for prediction in fixed[sent:]} == {"2"}
    before = errors(msgspec.to_builtins(fixed[sent:]), events)
    after = errors([made[prediction.id] for prediction in fixed[sent:]], events)
    assert after[0] < before[0] / 2 and after[1] < before[1]
    for worker in workers:
        assert worker.metric('floorcast_scored_steps_total{forecaster="model",version="2"}')
