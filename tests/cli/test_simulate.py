import pytest
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.eventlog import read_log, simulate


@pytest.mark.parametrize("swings", [False, True])
def test_the_file_holds_the_simulated_events(tmp_path, swings):
    out = tmp_path / "shop.csv"
    flags = ["--out", str(out), "--cases", "40", "--seed", "5", "--change-at", "0.5"]
    flags += ["--swings"] if swings else []
    result = CliRunner().invoke(app, ["simulate", *flags])
    assert result.exit_code == 0
    assert "40 orders" in result.output
    assert list(read_log(out).events()) == simulate(40, seed=5, change_at=0.5, swings=swings)
