import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
from chaos.server_process import until
from chaos.server_thread import server_thread
from msgspec import json
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.eventlog import FloorcastError
from floorcast.models import ModelStore, load_model
from floorcast.stream import Case, Engine
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.server.store import StateReader, StateWriter


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def plant(model_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model_store, tmp_path / "plant/model")
    (tmp_path / "plant/floorcast.toml").write_text('rules = "shop.decl"\n')
    (tmp_path / "shop.decl").write_text("Response[Turning, Packing]\n")
    StateWriter(tmp_path / "plant/state").close()
    return tmp_path / "plant"


def test_a_backup_under_load_is_one_moment_and_serves_on(plant, model, shop_events, tmp_path):
    sent, done = [], Event()

    def book(http):
        for event in shop_events:
            if done.is_set():
                break
            http.post("/events", content=json.encode(event)).raise_for_status()
            sent.append(event)

    settings = ServerSettings(port=0)
    with server_thread(lambda: Engine(model), plant / "state", settings) as http:
        with ThreadPoolExecutor() as threads:
            booking = threads.submit(book, http)
            until(lambda: len(sent) > 20)
            before = len(sent)
            try:
                run("backup", "copy.zip", "--dir", plant)
                said = run("restore", "copy.zip", "--dir", "new")
            finally:
                done.set()
        booking.result()

    new = tmp_path / "new"
    with closing(StateReader(new / "state")) as reader:
        steps = {c.id: len(c.events()) for c in (Case.load(r) for _, r in reader.records())}
        count = reader.newest("predictions")
    assert count >= before
    assert steps == {i: sum(e.case_id == i for e in sent[:count]) for i in steps}
    assert sum(steps.values()) == count
    assert contents(new / "model") == contents(plant / "model")
    assert (new / "floorcast.toml").read_text() == 'rules = "shop.decl"\n'
    assert (new / "rules/shop.decl").read_text() == (tmp_path / "shop.decl").read_text()
    assert "serve --model new/model --state new/state --config new/floorcast.toml" in said
    for path in (tmp_path / "copy.zip", new, *new.rglob("*")):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path

    restored = load_model(new / "model", "cpu")
    with server_thread(lambda: Engine(restored), new / "state", settings) as http:
        first = sent[0].case_id
        assert len(http.get(f"/cases/{first}").json()["events"]) == steps[first]


def test_a_version_that_comes_during_a_backup_is_in_it_whole(plant, model, monkeypatch, tmp_path):
    from fsspec import FSMap

    store, read = ModelStore(plant / "model"), FSMap.getitems

    def after_a_promotion(files, names, **options):
        if store.current() == "1":
            store.point_to(store.add(load_model(plant / "model", "cpu")))
        return read(files, names, **options)

    monkeypatch.setattr(FSMap, "getitems", after_a_promotion)
    run("backup", "copy.zip", "--model", plant / "model", "--state", plant / "state")
    run("restore", "copy.zip", "--dir", "new")
    assert load_model(tmp_path / "new/model", "cpu").version == "2"


def test_nothing_is_written_over(plant, tmp_path):
    with pytest.raises(FloorcastError, match="is no backup"):
        run("backup", "shop.decl", "--dir", plant)
    run("backup", "copy.zip", "--dir", plant)
    before = contents(tmp_path)
    with pytest.raises(FloorcastError, match="is not empty"):
        run("restore", "copy.zip", "--dir", plant)
    assert contents(tmp_path) == before


def test_a_damaged_state_leaves_the_last_backup_as_it_was(plant, tmp_path):
    run("backup", "copy.zip", "--dir", plant)
    good = (tmp_path / "copy.zip").read_bytes()
    database = plant / "state/state.sqlite"
    database.write_bytes(database.read_bytes()[:5000].ljust(database.stat().st_size, b"\xff"))
    with pytest.raises(FloorcastError, match="cannot back up"):
        run("backup", "copy.zip", "--dir", plant)
    assert (tmp_path / "copy.zip").read_bytes() == good
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("damage", [lambda b: b[:-500], lambda b: b[:9000] + b"?" * 9 + b[9009:]])
def test_a_damaged_backup_restores_nothing(plant, tmp_path, damage):
    run("backup", "copy.zip", "--dir", plant)
    (tmp_path / "copy.zip").write_bytes(damage((tmp_path / "copy.zip").read_bytes()))
    with pytest.raises(FloorcastError, match=r"no whole backup|is damaged"):
        run("restore", "copy.zip", "--dir", "new")
    assert not list(tmp_path.glob("new/*"))


@pytest.mark.parametrize(
    ("flags", "fault"), [([], "no cases in floorcast-plant"), (["--model", "m"], "give both")]
)
def test_a_backup_of_nothing_is_refused(plant, flags, fault):
    with pytest.raises(FloorcastError, match=fault):
        run("backup", "copy.zip", *flags)
