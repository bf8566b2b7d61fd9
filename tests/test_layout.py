import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "eventlog": set(),
    "models": {"eventlog"},
    "training": {"eventlog", "models"},
    "stream": {"eventlog", "models"},
    "cli": {"eventlog", "models", "training", "stream"},
}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_go_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        imported = set(re.findall(r"from floorcast(?:\.| import )(\w+)", path.read_text()))
        if path.parent == ROOT / "stream" / "trainer":
            imported.discard("training")
        assert imported - {folder} <= MAY_IMPORT[folder], path


def test_every_folder_of_source_ships():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = {path.parent for top in MAY_IMPORT for path in (ROOT / top).rglob("*.py")}
    names = {".".join(["floorcast", *folder.relative_to(ROOT).parts]) for folder in folders}
    assert names == set(project["tool"]["setuptools"]["packages"])


def test_help_imports_nothing_heavy():
    code = "import sys, floorcast.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "polars", "numpy", "faust", "fastapi", "pm4py"} & set(loaded)


@pytest.mark.parametrize(("chosen", "threads"), [({}, "1"), ({"OMP_NUM_THREADS": "3"}, "3")])
def test_the_command_takes_one_thread_unless_told(chosen, threads):
    code = (
        "import atexit, os; from floorcast.cli.main import main; "
        "atexit.register(lambda: print(os.environ['OMP_NUM_THREADS'])); main()"
    )
    output = subprocess.check_output([sys.executable, "-c", code, "--help"], env=chosen, text=True)
    assert output.split()[-1] == threads
