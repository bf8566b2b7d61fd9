"""What the commands say of the floor, and the settings that correct it."""

import subprocess
import sys

import pytest
from first_release.runners import MODEL
from plants import PLANTS, run
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.eventlog import FloorcastError, write_log
from floorcast.models import ModelStore, load_model
from floorcast.stream.backtest import playing
from floorcast.training.evaluation import comparison

TABLE = '[floor]\nmachines = { Welding = [] }\nbatch = { Punching = 3 }\npriority = ""'


def floorcast(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return " ".join(result.output.split())


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("sheetmetal") / "log.csv"
    write_log(run(PLANTS["sheetmetal"], seed=1, days=90).messages(), path)
    return path


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "plant.toml").write_text(TABLE)
    return path


def test_inspect_shows_the_floor_and_obeys_the_settings(log, config):
    said = floorcast("inspect", log)
    assert "'Punching': 1 machine, 'Punch 1' serves by due date; sets up for" in said
    assert "when 'Item group' changes" in said
    assert "'Nesting' No attribute lets an order jump the queues." in said
    assert said.index("Floor") < said.index("Next floorcast train")
    corrected = floorcast("inspect", log, "--config", config)
    assert "'Nesting', 'Welding' No attribute" in corrected
    assert "takes up to 3 orders at once" in corrected


def test_train_tells_of_the_floor_and_the_card_keeps_the_settings(config, tmp_path):
    write_log(run(PLANTS["sheetmetal"], days=16).messages(), log := tmp_path / "short.csv")
    store = tmp_path / "model"
    said = floorcast("train", log, "--out", store, "--set", "max_rounds=1", "--config", config)
    assert "work centres with" in said and "does not count: the log is too short" in said
    card = load_model(store, "cpu").card
    assert card.floor_settings.batch == {"Punching": 3}
    assert not card.floor.operations["Welding"].machines
    assert "the floor does not count" in floorcast("models", "list", "--model", store)


def test_the_list_of_versions_shows_a_floor_that_counts(floor_store, floor_model):
    share = floor_model.card.floor.remaining.share
    assert f"floor counts for {share:.0%}" in floorcast("models", "list", "--model", floor_store)


@pytest.mark.parametrize("command", ["backtest", "evaluate"])
def test_a_test_trains_with_the_settings_that_its_part_of_the_log_has_a_use_for(
    command, log, config, tmp_path, monkeypatch
):
    def stop(known, floor_settings, **_):
        raise InterruptedError(floor_settings.machines)

    monkeypatch.setattr(playing, "train", stop)
    monkeypatch.setattr(comparison, "train", stop)
    *rows, last = log.read_text("utf-8").splitlines()
    activity = next(a for c in PLANTS["sheetmetal"].centres for a in c.activities if a in last)
    (longer := tmp_path / "log.csv").write_text(
        "\n".join([*rows, last.replace(activity, "New", 1)])
    )
    config.write_text("[floor]\nmachines = { Welding = [], New = 2 }")
    with pytest.raises(InterruptedError) as stopped:
        floorcast(command, longer, "--config", config)
    assert stopped.value.args == ({"Welding": []},)


def test_a_backtest_of_a_model_takes_its_settings(log, model, tmp_path, monkeypatch):
    def stop(known, floor_settings, **_):
        raise InterruptedError(floor_settings.batch)

    told = model.card.floor_settings.model_copy(update={"batch": {"Punching": 3}})
    monkeypatch.setattr(model, "card", model.card.model_copy(update={"floor_settings": told}))
    store = ModelStore(tmp_path / "model")
    store.point_to(store.add(model))
    monkeypatch.setattr(playing, "train", stop)
    with pytest.raises(InterruptedError, match="'Punching': 3"):
        floorcast("backtest", log, "--model", store.place)


@pytest.mark.parametrize("command", ["inspect", "train", "backtest", "evaluate"])
@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("batch = { Weldng = 2 }", "floor.batch: the log has no activity 'Weldng'.*has: 'Welding'"),
        ('priority = "Tier"', "floor.priority: the log has no usable attribute.* 'Tier'"),
    ],
)
def test_a_name_that_the_log_lacks_is_refused(command, line, error, log, config, tmp_path):
    config.write_text(f"[floor]\n{line}")
    out = ["--out", tmp_path / "model"] * (command == "train")
    with pytest.raises(FloorcastError, match=error):
        floorcast(command, log, "--config", config, *out)


@pytest.mark.parametrize(
    "line",
    [
        "machines = { Welding = 0 }",
        "machines = { Welding = 1_000_000_000 }",
        'machines = { Welding = [""] }',
        'machines = { Welding = "Welder 1" }',
        "batch = { Welding = true }",
        'served_by = { Welding = "luck" }',
        "machine = { Welding = 2 }",
    ],
)
def test_an_absurd_setting_is_refused_with_one_reason(line, log, config):
    config.write_text(f"[floor]\n{line}")
    with pytest.raises(FloorcastError, match=r"^bad setting floor\.[^;]*$"):
        floorcast("inspect", log, "--config", config)


def test_what_has_no_use_for_the_simulation_never_imports_numba(log, shop_log, model_store):
    """`model_store` was trained with `floor=False`. `inspect` does without PyTorch too."""
    code = """
import sys
from datetime import UTC, datetime
from floorcast.cli.main import app
log, shop_log, *stores = sys.argv[1:]
app(["inspect", log], standalone_mode=False)
assert "torch" not in sys.modules
from floorcast.eventlog import read_log
from floorcast.models import load_model
from floorcast.stream import Engine
for store in stores:
    engine = Engine(load_model(store, "cpu"))
    assert engine.step(list(read_log(shop_log).json_lines())[:200], datetime.now(UTC)).predictions
    assert engine.outlooks([engine.case(case_id) for case_id in engine.cases])
assert "numba" not in sys.modules
"""
    command = [sys.executable, "-c", code, log, shop_log, MODEL, model_store]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, done.stderr
