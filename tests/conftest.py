import os
import shutil
from pathlib import Path

# Tests start many processes on few cores, where spinning thread pools only fight.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from floorcast.eventlog import read_log, simulate, write_log

settings.register_profile("seeded", derandomize=True, deadline=None)
settings.load_profile("seeded")

# A file runs in one process, so a long one that started last would leave the others idle.
LONG_FILES = [
    "deploy/test_stack.py",
    "stream/kafka/test_faults.py",
    "test_manual_runs.py",
    "stream/kafka/test_worker.py",
    "chaos/test_kafka.py",
    "first_release/test_saved_state.py",
    "chaos/test_server.py",
    "test_installed.py",
    "test_plant_month.py",
]


def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name: place for place, name in enumerate(LONG_FILES)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


def fail_skip_in_ci(report):
    """With CI=true a test may skip only for a reason that names CUDA."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        path, line, reason = report.longrepr
        if "CUDA" not in reason:
            report.outcome = "failed"
            report.longrepr = f"{path}:{line}: {reason}. With CI=true only CUDA tests may skip."
    return report


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the public logs are not in ../shared")
    return folder


@pytest.fixture(scope="session")
def can_run_kafka():
    if missing := [name for name in ("java", "mvn", "openssl") if not shutil.which(name)]:
        pytest.skip(f"a real broker needs {' and '.join(missing)}")


@pytest.fixture(scope="session")
def postgres():
    """A test that stops it must start it again."""
    from postgres import running_postgres

    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def shop_events():
    return simulate(cases=300, seed=1)


@pytest.fixture(scope="session")
def shop_log(shop_events, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    write_log(shop_events, path)
    return path


@pytest.fixture(scope="session")
def model_store(shop_log, tmp_path_factory):
    from floorcast.models import ModelConfig, save_model
    from floorcast.training import train

    store = tmp_path_factory.mktemp("model")
    trained = train(
        read_log(shop_log), config=ModelConfig(max_rounds=12, floor=False), device="cpu"
    )
    save_model(trained.model, store)
    return store


@pytest.fixture(scope="session")
def model(model_store):
    from floorcast.models import load_model

    return load_model(model_store, "cpu")


@pytest.fixture(scope="session")
def gearworks():
    """A job shop with queues. `floor_model` has seen its first 150 days."""
    from plants import PLANTS, run

    return run(PLANTS["gearworks"], seed=1, days=220)


@pytest.fixture(scope="session")
def floor_store(gearworks, tmp_path_factory):
    from plants import day

    from floorcast.models import ModelConfig, save_model
    from floorcast.training import train

    store = tmp_path_factory.mktemp("floor-model")
    history = gearworks.messages(until=day(150))
    save_model(train(history, config=ModelConfig(max_rounds=8), device="cpu").model, store)
    return store


@pytest.fixture(scope="session")
def floor_model(floor_store):
    """Its floor is proven. `model` has none, so that its forecasts depend on their case alone."""
    from floorcast.models import load_model

    return load_model(floor_store, "cpu")
