import re
import shlex
import shutil
import subprocess

import pytest
from chaos.server_process import FLOORCAST
from manual import COMMANDS, ROOT

UNIT = (ROOT / "deploy/systemd/floorcast.service").read_text()
[PROGRAM, COMMAND, *ARGUMENTS] = shlex.split(re.search("^ExecStart=(.*)", UNIT, re.MULTILINE)[1])


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize(("added", "is_sound"), [("", True), ("WantedBi=x.target\n", False)])
def test_systemd_finds_no_fault_in_the_unit(tmp_path, added, is_sound):
    unit = tmp_path / "floorcast.service"
    unit.write_text(UNIT.replace(PROGRAM, str(FLOORCAST)) + added)
    run = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    # A misspelled key is only a warning, so the output counts too.
    assert (run.returncode == 0 and unit.name not in run.stderr) == is_sound, run.stderr


def test_the_unit_runs_a_command_that_exists():
    given = COMMANDS[COMMAND].make_context(COMMAND, ARGUMENTS.copy()).params
    assert not given["browser"]
