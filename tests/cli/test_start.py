import os
import re
import shlex
import signal
import socket
import tomllib
from collections import Counter
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psutil
import pytest
from chaos.server_process import FLOORCAST, PATIENCE_SECONDS, http_client, until
from forked import popen
from msgspec.structs import replace
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.cli.start import preparing, running, settings_file, setup_record
from floorcast.eventlog import FloorcastError, read_log, simulate, write_log
from floorcast.models import ModelStore, load_model
from floorcast.stream import Engine
from floorcast.stream.server.store import StateWriter


class Killed(BaseException):
    pass


@pytest.fixture
def plant(shop_events, model_store, tmp_path, monkeypatch):
    """Runs `start` up to the serving. Training and the backtest are only counted."""
    plant = SimpleNamespace(folder=tmp_path / "plant", log=tmp_path / "log.csv", done=Counter())
    plant.toml = plant.folder / "floorcast.toml"

    def train(log, **options):
        plant.done["train"] += 1
        model = load_model(model_store, "cpu")
        model.card.log_format = log.format
        return SimpleNamespace(model=model, notes=[], is_far_worse_than_naive=False)

    def backtest(log, settings):
        plant.done["test"] += 1
        return SimpleNamespace(json=lambda: b"{}", summary=["The verdict."])

    def start(*flags, log=plant.log):
        words = ["start", str(log), "--dir", str(plant.folder), *map(str, flags)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return " ".join(result.output.split())

    def book(events):
        engine = Engine(load_model(model_store, "cpu"))
        changed = engine.step(events, datetime.now(UTC)).changed
        with closing(StateWriter(plant.folder / "state")) as writer:
            writer.stage_cases(((case.id, case.dump()) for case in changed), [])
            writer.commit(writer.notes)

    def edit(line):
        plant.toml.write_text(f"{plant.toml.read_text()}{line}\n")

    monkeypatch.setattr(preparing, "train_with_progress", train)
    monkeypatch.setattr(preparing, "backtest_with_progress", backtest)
    monkeypatch.setattr(preparing, "html_report", lambda result, title: "report")
    monkeypatch.setattr(preparing, "MIN_CASES", 3)
    monkeypatch.setattr(running, "run", lambda _, settings, __: setattr(plant, "served", settings))
    monkeypatch.setattr(running, "DEFAULT_PORT", 0)
    monkeypatch.setattr(settings_file.tzlocal, "get_localzone_name", lambda: "Europe/Berlin")
    plant.start, plant.book, plant.edit, plant.events = start, book, edit, shop_events[:700]
    write_log(plant.events, plant.log)
    return plant


def test_it_chooses_for_production_what_inspect_proposes(plant, shared):
    said = plant.start(log=shared / "data/Production_Data.csv.gz")
    quantity = {"done": "Qty Completed", "ordered": "Work Order  Qty", "share": 0.9}
    assert tomllib.loads(plant.toml.read_text()) == {
        "timezone": "Europe/Berlin",
        "activity_separator": " - ",
        "end_quantity": {"activity": "Packing"} | quantity,
    }
    assert "4,543 bookings of 225 orders" in said and "The verdict." in said
    assert load_model(plant.folder / "model", "cpu").log_format.end_quantity.share == 0.9


def test_the_command_that_lists_the_work_centres_has_the_chosen_settings(plant, monkeypatch):
    monkeypatch.setattr(preparing, "has_work_centres", lambda trained: True)
    command = re.search(r"work centres: floorcast (.*) 3/4", plant.start())[1]
    listed = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert "Europe/Berlin" in listed.output and "Floor" in listed.output


def test_each_offer_in_the_file_is_a_valid_setting(plant):
    plant.start()
    text, offers = re.subn(r"(?m)^# (\w+ = )", r"\1", plant.toml.read_text())
    plant.toml.write_text(text)
    assert len(preparing.settings_in(plant.folder).model_fields_set) > offers > 10


def test_flags_are_kept_beside_the_users_own_settings(plant):
    plant.folder.mkdir()
    plant.toml.write_text('# Mine.\ntimezone = "Asia/Tokyo"\n[calendar]\ncountry = "JP"\n')
    plant.start("--case-column", "case_id")
    plant.start("--skip-bad-rows")
    plant.start()
    served = plant.served
    assert (served.timezone, served.calendar.country) == ("Asia/Tokyo", "JP")
    assert served.columns == {"case_id": "case_id"} and served.skip_bad_rows
    assert "# Mine." in plant.toml.read_text() and plant.done == {"train": 1, "test": 1}


@pytest.mark.parametrize(
    ("stage", "trainings"),
    [("train_with_progress", 1), ("save_model", 2), ("Setup.save", 1), ("html_report", 1)],
)
def test_after_a_kill_it_does_only_what_is_missing(plant, monkeypatch, stage, trainings):
    def kill(*_, **__):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(f"floorcast.cli.start.preparing.{stage}", kill)
        plant.start()
    plant.start()
    done = plant.done.copy()
    assert "Going on with version 1" in plant.start()
    assert plant.done == done and done["train"] == trainings
    assert ModelStore(plant.folder / "model").backtest()


@pytest.mark.parametrize(
    ("line", "trainings"), [("target_days = 9", 1), ('end_activities = ["Packing"]', 2)]
)
def test_before_going_live_a_new_setting_reaches_the_history(plant, line, trainings):
    plant.start()
    plant.book(plant.events)
    plant.edit(line)
    assert f"have changed ({line.split()[0]})" in plant.start()
    plant.start()
    assert plant.done == {"train": trainings, "test": 2}
    assert not (plant.folder / "state").exists()
    assert (plant.folder / setup_record.REPLACED / "state/state.sqlite").exists()


def test_a_longer_log_is_learned_anew_only_if_it_is_far_longer(plant, shop_events):
    plant.start()
    write_log(shop_events[:1000], plant.log)
    plant.start()
    assert plant.done["train"] == 1
    write_log(shop_events[:1500], plant.log)
    assert "twice as long" in plant.start() and plant.done["train"] == 2


def test_a_live_plant_keeps_its_cases_unless_its_rows_would_count_twice(plant, shop_events):
    plant.start()
    write_log(shop_events[:1500], plant.log)
    plant.book(shop_events[:1500])
    plant.edit("target_days = 9")
    plant.start()
    assert plant.done["train"] == 1 and (plant.folder / "state").exists()
    assert "have changed (timezone)" not in plant.start("--timezone", "Europe/Berlin")
    assert "starts anew" in plant.start("--timezone", "Asia/Tokyo")
    assert not (plant.folder / "state").exists()


def test_bookings_that_the_log_lacks_are_never_set_aside(plant):
    plant.start()
    plant.book([*plant.events, replace(plant.events[0], case_id="by HTTP")])
    with pytest.raises(FloorcastError, match=r"timezone has changed.* 1 of them have bookings"):
        plant.start("--timezone", "Asia/Tokyo")
    plant.edit("target_days = 9")
    plant.start()
    assert plant.served.timezone == "Europe/Berlin" and (plant.folder / "state").exists()


def test_another_plants_log_is_refused_and_a_broken_export_is_left_to_the_follower(plant):
    plant.start()
    write_log([replace(e, activity=e.activity[::-1]) for e in plant.events], plant.log)
    with pytest.raises(FloorcastError, match="another folder with --dir"):
        plant.start()
    plant.log.write_text("case_id,activity,timestamp\nWO-1,Turning,20")
    assert "Going on" in plant.start()


def test_a_log_too_small_to_learn_from_leaves_no_choice_behind(plant):
    write_log(plant.events[:12], plant.log)
    with pytest.raises(FloorcastError, match="export a longer period"):
        plant.start()
    assert not plant.toml.exists()


def test_a_taken_port_is_refused_at_once_only_if_it_was_asked_for(plant, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(FloorcastError, match=f"cannot listen on 127.0.0.1 port {port}"):
            plant.start("--port", port)
        assert not plant.done
        monkeypatch.setattr(running, "DEFAULT_PORT", port)
        plant.start()
    assert plant.served.port > port


def test_its_own_files_are_never_among_the_exports(plant):
    with pytest.raises(FloorcastError, match="would be read as an export"):
        plant.start(log=plant.folder)
    plant.start()
    plant.edit(f'dates_file = "{plant.log}"')
    with pytest.raises(FloorcastError, match="would overwrite an input"):
        plant.start()


@contextmanager
def started(folder, *words):
    """Yields the process, a client for its board, and what it has printed."""
    out = folder / "out.txt"
    with out.open("w") as file:
        command = [FLOORCAST, "start", *words, "--port", "0"]
        process = popen(command, cwd=folder, stdout=file, stderr=file)
    try:
        until(lambda: process.poll() is not None or "Ctrl+C stops it" in out.read_text())
        assert process.poll() is None, out.read_text()
        with http_client(re.search(r"The board is at (\S+)", out.read_text())[1]) as http:
            yield process, http, " ".join(out.read_text().split())
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in out.read_text()


def test_a_tiny_old_export_gets_its_board_and_goes_on_after_a_kill(tmp_path):
    def export(events):
        write_log(events, log := tmp_path / "log.csv")
        os.utime(log, (0, len(events)))
        return Counter(event.case_id for event in read_log(log).events())

    def stored(http, cases):
        return {name: len(http.get(f"/cases/{name}").json()["events"]) for name in cases}

    events = [replace(e, timestamp=e.timestamp - timedelta(3000)) for e in simulate(cases=14)]
    cases = export(events[:-15])
    with started(tmp_path, "log.csv") as (process, http, said):
        assert "could not be tested" in said and "the plant as it was then" in said
        assert stored(http, cases) == cases
        clock = datetime.fromisoformat(http.get("/board/plant").json()["clock"])
        assert abs(clock - events[-16].timestamp) < timedelta(hours=1)
        with pytest.raises(FloorcastError, match=r"is running in .* already"):
            words = ["start", str(tmp_path / "log.csv"), "--dir", str(tmp_path / "floorcast-plant")]
            CliRunner().invoke(app, words, catch_exceptions=False)
        [trainer] = until(psutil.Process(process.pid).children)
    until(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)

    cases, logged = export(events), tmp_path / "floorcast-plant/floorcast.log"
    watched = logged.read_text().count("Watching over version")
    with started(tmp_path, "log.csv") as (process, http, said):
        assert "Going on with version 1" in said
        assert stored(http, cases) == cases
        until(lambda: logged.read_text().count("Watching over version") > watched)
        assert (tmp_path / "out.txt").read_text().endswith("Ctrl+C stops it.\n")
        assert "INFO" not in said and "INFO following" in logged.read_text()
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE_SECONDS) == 0
