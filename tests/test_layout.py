import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
FOLDERS = ("eventlog", "rules", "models", "training", "stream", "cli")
"""Each may import only those before it."""
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
USED_WITHOUT_IMPORT = {"fastapi-offline", "packaging", "tzdata"}  # pyproject.toml says why


def imports(path):
    """Dotted names, wherever in the file they are imported."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def distributions_imported(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    modules = {name.partition(".")[0] for path in paths for name in imports(path)}
    owners = packages_distributions()
    return {canonicalize_name(owners[name][0]) for name in modules & owners.keys() - {"floorcast"}}


def declared(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["floorcast", *parts]).removesuffix(".__init__")


def modules_imported():
    """By module. A name that a folder's `__init__.pyi` lists counts for the file that has it."""
    paths = {module_name(p): p for folder in FOLDERS for p in (ROOT / folder).rglob("*.py")}
    homes = {
        f"{module_name(stub)}.{alias.name}": f"{module_name(stub)}.{node.module}"
        for folder in FOLDERS
        for stub in (ROOT / folder).rglob("__init__.pyi")
        for node in ast.parse(stub.read_text()).body
        for alias in node.names
    }

    def home(name):
        return homes.get(name, name if name in paths else name.rpartition(".")[0])

    return {
        module: {home(name) for name in imports(path) if name.startswith("floorcast.")} - {module}
        for module, path in paths.items()
    }


def test_a_folder_imports_only_those_before_it():
    for module, imported in modules_imported().items():
        allowed = FOLDERS[: FOLDERS.index(module.split(".")[1]) + 1]
        assert {name.split(".")[1] for name in imported} <= set(allowed), module


def test_no_files_import_in_a_circle():
    imported = modules_imported()
    assert set(TopologicalSorter(imported).static_order()) >= imported.keys()


def test_every_folder_of_source_ships():
    folders = {path.parent for top in FOLDERS for path in (ROOT / top).rglob("*.py")}
    names = {".".join(["floorcast", *folder.relative_to(ROOT).parts]) for folder in folders}
    assert names == set(PROJECT["tool"]["setuptools"]["packages"])


def test_each_dependency_is_used_and_each_import_is_declared():
    needed = declared(PROJECT["project"]["dependencies"])
    assert distributions_imported(*FOLDERS) == needed - USED_WITHOUT_IMPORT
    for_tests = declared(PROJECT["project"]["optional-dependencies"]["dev"])
    assert distributions_imported("tests", "examples") <= needed | for_tests


def test_the_test_files_that_start_first_exist(pytestconfig):
    conftest = pytestconfig.pluginmanager.get_plugin(str(ROOT / "tests/conftest.py"))
    assert [name for name in conftest.LONG_FILES if not (ROOT / "tests" / name).is_file()] == []


def test_help_imports_nothing_heavy():
    code = "import sys, floorcast.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "polars", "numpy", "faust", "fastapi", "pm4py"} & set(loaded)


def test_listing_versions_does_not_import_pytorch(model_store):
    code = (
        "import atexit, sys; from floorcast.cli.main import main; "
        "atexit.register(lambda: print('torch' in sys.modules)); main()"
    )
    command = [sys.executable, "-c", code, "models", "list", "--model", model_store]
    *listed, has_torch = subprocess.check_output(command, text=True).splitlines()
    assert "trained on a log" in listed[0] and has_torch == "False"


@pytest.mark.parametrize(("chosen", "threads"), [({}, "1"), ({"OMP_NUM_THREADS": "3"}, "3")])
def test_the_command_takes_one_thread_unless_told(chosen, threads):
    code = (
        "import atexit, os; from floorcast.cli.main import main; "
        "atexit.register(lambda: print(os.environ['OMP_NUM_THREADS'])); main()"
    )
    output = subprocess.check_output([sys.executable, "-c", code, "--help"], env=chosen, text=True)
    assert output.split()[-1] == threads
