import json
import shutil

import pytest
from changing_shop import errors, later_shop
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.eventlog import write_log
from floorcast.models import ModelStore, load_model


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_retraining_lowers_errors_sees_no_future_and_leaves_the_store_alone(model_store, tmp_path):
    def replayed(events, *flags):
        log, output = tmp_path / "log.csv", tmp_path / "out.jsonl"
        write_log(events, log)
        done = run("replay", log, "--model", model_store, "--output", output, *flags)
        assert done.exit_code == 0, done.exception
        return list(map(json.loads, output.read_text().splitlines()))

    def files():
        return {path: path.is_file() and path.read_bytes() for path in model_store.rglob("*")}

    events, before = later_shop(change_at=0.1, cases=400), files()
    fixed, retrained = replayed(events), replayed(events, "--retrain")
    assert files() == before
    half = len(events) // 2
    assert errors(retrained[half:], events)[0] < errors(fixed[half:], events)[0] / 2
    assert errors(retrained[half:], events)[1] < errors(fixed[half:], events)[1]
    assert retrained[half]["model"] != "1"
    assert replayed(events[: half + 1], "--retrain") == retrained[: half + 1]


@pytest.fixture
def store(model_store, tmp_path):
    store = ModelStore(shutil.copytree(model_store, tmp_path / "store"))
    store.point_to(store.add(store.load("1", "cpu"), "retrained from 1"))
    return store


def test_a_rollback_stays_in_force_until_a_promotion(store):
    assert "Version 1 is served" in run("models", "rollback", "--model", store.place).output
    store.point_to(store.add(store.load("2", "cpu"), "retrained from 2"))
    assert load_model(store.place, "cpu").version == "1"
    listed = run("models", "list", "--model", store.place).output
    assert listed.startswith("*    1") and "retrained from 2" in listed and "Rolled back" in listed
    run("models", "promote", "2", "--model", store.place)
    assert (store.current(), store.pinned()) == ("2", None)


@pytest.mark.parametrize("verb", ["promote", "rollback"])
def test_a_missing_or_damaged_version_is_not_chosen(store, verb):
    (store.place / "versions/1/weights.safetensors").write_bytes(b"")
    assert "it has 1, 2" in str(run("models", verb, "7", "--model", store.place).exception)
    assert "damaged" in str(run("models", verb, "1", "--model", store.place).exception)
    assert store.current() == "2"


def test_pruning_keeps_the_newest_the_served_and_those_to_go_back_to(store):
    model = store.load("1", "cpu")
    (store.place / "versions/3").mkdir()  # what a killed trainer leaves
    for change in (1, 0, 1, 0, 0):
        model.network.step_head.bias += change
        store.add(model, "retrained from 2")
    store.prune(keep=2)
    assert sorted(path.name for path in (store.place / "versions").iterdir()) == list("12578")


def test_the_trainer_needs_one_source(store):
    assert "either --broker" in str(run("trainer", "--model", store.place).exception)
