import pytest
from commands import floorcast

from floorcast.eventlog import simulate, write_log
from floorcast.models import load_model


def train(folder, *flags):
    write_log(simulate(cases=30, seed=2), log := folder / "log.csv")
    return floorcast("train", log, "--out", folder / "model", *flags)


def test_a_preset_is_changed_and_searched(tmp_path):
    changes = ["--set", "width=8", "--set", "max_rounds=1", "--set", "task_weights=0.1,0.1,1"]
    run = train(tmp_path, "--preset", "mmoe", *changes, "--search", "2")
    assert run.returncode == 0, run.stderr
    assert "Tried 2 other settings" in run.stdout
    config = load_model(tmp_path / "model", "cpu").card.config
    assert (config.trunk, config.width, config.task_weights) == ("flat", 8, (0.1, 0.1, 1))


@pytest.mark.parametrize(
    ("flags", "words"), [(["--set", "width"], "NAME=VALUE"), (["--preset", "lsmt"], "no preset")]
)
def test_a_mistake_is_explained(tmp_path, flags, words):
    run = train(tmp_path, *flags)
    assert run.returncode and words in run.stderr
