import json
import socket
import subprocess
from pathlib import Path

import pytest
from chaos.server_process import FLOORCAST, http_client, until
from commands import floorcast

from floorcast.cli.reading import command_line
from floorcast.cli.settings import load_settings
from floorcast.eventlog import FloorcastError
from floorcast.eventlog.location import locate


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_plant_s_own_columns_zone_and_ends_are_remembered(shop_events, tmp_path):
    log, store, out = (tmp_path / name for name in ("log.csv", "model", "out.jsonl"))
    rows = [f"{e.case_id};{e.activity};{e.timestamp:%Y-%m-%d %H:%M:%S}" for e in shop_events[:700]]
    log.write_text("\n".join(["Los;Was;Wann", *rows]))
    flags = ["--case-column", "Los", "--activity-column", "Was", "--timestamp-column", "Wann"]
    config = tmp_path / "plant.toml"
    config.write_text('timezone = "Asia/Tokyo"\nend_activities = ["Final Inspection"]')
    trained = floorcast("train", log, "--out", store, *flags, "--config", config)
    assert trained.returncode == 0, trained.stderr
    assert "naive" in trained.stdout and "Next: floorcast serve" in trained.stdout
    assert f"floorcast evaluate {log} --config {config} {' '.join(flags)}\n" in trained.stdout

    assert floorcast("replay", log, "--model", store, "--output", out).returncode == 0
    predictions = lines(out)
    assert [each["case_id"] for each in predictions] == [e.case_id for e in shop_events[:700]]
    assert int(predictions[0]["timestamp"][11:13]) == (shop_events[0].timestamp.hour - 9) % 24
    ended = [not each["next_activities"] for each in predictions]
    assert ended == [event.activity == "Final Inspection" for event in shop_events[:700]]


def test_a_suggested_command_reads_the_log_alike_and_shows_no_password():
    reading = {"query": "SELECT 1", "day_first": False, "order_columns": {"due": "Ship by"}}
    reading["orders"] = "mysql://erp/orders?password=secret"
    assert command_line("evaluate", locate("postgresql://me:secret@mes/plant"), None, reading) == (
        "floorcast evaluate postgresql://mes/plant --query 'SELECT 1' --month-first "
        "--order-column 'due=Ship by' --orders mysql://erp/orders"
    )


def test_a_model_far_worse_than_naive_is_not_recommended(shop_log):
    untrained = ["--set", "max_rounds=1", "--set", "learning_rate=1e-9", "--set", "blend=false"]
    run = floorcast("train", shop_log, "--out", "memory://me:secret@store/model", *untrained)
    assert "in memory://store/model" in run.stdout and "secret" not in run.stdout + run.stderr
    assert "Do not serve" in run.stdout and "floorcast serve" not in run.stdout


def test_replay_writes_a_prediction_an_event_and_the_alerts(shop_log, shop_events, model_store):
    out, alerts = shop_log.with_name("out.jsonl"), shop_log.with_name("alerts.jsonl")
    run = floorcast("replay", shop_log, "--model", model_store, "--output", out, "--alerts", alerts)
    assert run.returncode == 0, run.stderr
    assert len(lines(out)) == len(shop_events)
    late = {event.case_id for event in shop_events if event.final and event.timestamp > event.due}
    alerted = {each["case_id"] for each in lines(alerts) if each["kind"] == "late_risk"}
    assert len(late & alerted) > 0.9 * len(late)
    assert len(late & alerted) > 0.5 * len(alerted)  # of all orders, a quarter are late


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train {tmp}/absent.csv --out {tmp}/m", "absent.csv"),
        ("replay {log} --model {tmp}/absent --output {tmp}/o", "no model in"),
        ("replay {log} --model {model} --output {tmp}/absent/o", "No such file"),
        ("replay {log} --model {model} --output {log}", "different files"),
        ("train {log} --out {tmp}/m --timezone Mars/Olympus", "not a time zone"),
    ],
)
def test_a_mistake_gets_a_clear_message(shop_log, model_store, tmp_path, arguments, words):
    run = floorcast(*arguments.format(tmp=tmp_path, log=shop_log, model=model_store).split())
    assert run.returncode == 1
    assert words in run.stderr


def test_the_demo_runs_a_shop_behind_the_board_and_stops_by_itself():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [FLOORCAST, "demo", "--cases", "200", "--seconds", "20", "--port", str(port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
            url = next(line.split()[-1] for line in demo.stdout if "http://" in line)
            with http_client(url) as http:
                assert http.base_url.port != port and "floorcast" in http.get("/").text
                first = until(lambda: http.get("/board/orders").json().get("orders"))
                assert first[0]["level"] in ("overdue", "likely late", "could slip")
            assert "floorcast start" in demo.stdout.read()
    assert demo.returncode == 0


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "floorcast.toml"
    config.write_text('timezone = "Asia/Tokyo"\ndormant_days = 1\nretained_cases = 1')
    monkeypatch.setenv("FLOORCAST_DORMANT_DAYS", "2")
    monkeypatch.setenv("FLOORCAST_RETAINED_CASES", "2")
    settings = load_settings(config, retained_cases=3, timezone=None)
    assert (settings.timezone, settings.dormant_days, settings.retained_cases) == (
        "Asia/Tokyo",
        2,
        3,
    )


def test_a_flag_for_one_column_keeps_the_file_s_others(tmp_path):
    config = tmp_path / "floorcast.toml"
    config.write_text('[columns]\ncase_id = "Los"')
    settings = load_settings(config, columns={"resource": "Wer"})
    assert settings.columns == {"case_id": "Los", "resource": "Wer"}


def test_a_misspelt_setting_is_refused(tmp_path):
    config = tmp_path / "floorcast.toml"
    config.write_text('time_zone = "Asia/Tokyo"')
    with pytest.raises(
        FloorcastError, match=r"floorcast.toml: .*'time_zone'; did you mean timezone"
    ):
        load_settings(config)


def test_a_misspelt_variable_is_pointed_out(monkeypatch, capsys):
    for name in ("TIME_ZONE", "MODEL", "STATE", "TRAINER_PORT", "PORT_80_TCP", "COLUMNS__DUE"):
        monkeypatch.setenv(f"FLOORCAST_{name}", "x")
    load_settings(None)
    said = capsys.readouterr().err
    assert said == "FLOORCAST_TIME_ZONE is ignored; did you mean FLOORCAST_TIMEZONE?\n"


def test_the_version_is_the_latest_in_the_changelog():
    changes = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    assert floorcast("--version").stdout.split()[1] == changes.split("## ")[1].split()[0]
