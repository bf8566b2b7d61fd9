import json
import re

from chaos.server_process import ServerProcess, until
from commands import floorcast

from floorcast.eventlog import LogFormat
from floorcast.models import load_model, save_model
from floorcast.rules import load_rules
from floorcast.stream.reloading.rules import RuleFile


def test_mined_rules_are_ones_that_the_log_keeps(shop_log, tmp_path):
    path = tmp_path / "mined.decl"
    assert floorcast("rules", "mine", shop_log, "--out", path, "--confidence", 1).returncode == 0
    names = {rule.name for rule in load_rules(path).rules}
    assert {"Init[Order Release]", "Response[Deburring, Final Inspection]"} <= names
    assert "Chain Precedence[Final Inspection, Packing]" in names
    assert "exists already" in floorcast("rules", "mine", shop_log, "--out", path).stderr
    assert "300 of 300 cases" in floorcast("rules", "check", shop_log, path).stdout


def test_check_counts_the_cases_that_break_a_rule(shop_log, shop_events, tmp_path):
    path = tmp_path / "rules.decl"
    path.write_text("Absence[Rework]\nAbsence[[/b]Reworks]")
    run = floorcast("rules", "check", shop_log, path)
    reworked = {event.case_id for event in shop_events if event.activity == "Rework"}
    assert f"{300 - len(reworked)} of 300 cases" in run.stdout and "[/b]Reworks" in run.stdout
    assert re.search("line 2: .* the nearest is 'Rework'", run.stderr)


def test_with_a_model_the_log_is_read_as_that_model_reads_it(model_store, tmp_path):
    log, path, store = (tmp_path / name for name in ("log.csv", "rules.decl", "model"))
    model = load_model(model_store)
    model.card.log_format = LogFormat(activity_separator=" - ", end_activities=["Saw"])
    save_model(model, store)
    log.write_text("case_id,activity,timestamp\n1,Saw - Machine 4,2024-01-01T09:00:00Z\n")
    path.write_text("Absence[Saw]")
    run = floorcast("rules", "check", log, path, "--model", store)
    assert "0 of 1 cases (0.0%) break no rule" in run.stdout and "end activities" in run.stderr


def test_replay_follows_the_rules(shop_log, model_store, tmp_path):
    path, out, alerts = (tmp_path / name for name in ("rules.decl", "out", "alerts"))
    path.write_text("Precedence[Washing, Packing]")
    flags = ["--model", model_store, "--output", out, "--alerts", alerts, "--rules", path]
    assert "no activity 'Washing'" in floorcast("replay", shop_log, *flags).stderr
    first = json.loads(out.read_text().splitlines()[0])
    assert first["compliant"] and "Washing" in [step["activity"] for step in first["suffix"]]
    assert "rule_violated" in alerts.read_text()


def test_a_runner_takes_the_pool_that_has_the_models_steps(shop_log, model_store, tmp_path):
    pool = '<process id="{0}"><task id="t{0}" name="{0}"/></process>'.format
    path = tmp_path / "pools.bpmn"
    path.write_text(f"<definitions>{pool('Pay')}{pool('Packing')}</definitions>")
    [rule] = RuleFile(path, load_model(model_store), LogFormat()).rules.rules
    assert rule.activities == ("Packing",)
    flags = ["--model", model_store, "--output", tmp_path / "out", "--rules", path]
    assert floorcast("replay", shop_log, *flags).returncode == 0


def test_serve_takes_up_a_changed_file_and_keeps_its_rules_past_a_broken_one(model_store, tmp_path):
    path = tmp_path / "rules.decl"
    path.write_text("Existence[Washing]")
    event = {"case_id": "1", "activity": "Turning", "timestamp": "2024-01-01T00:00:00Z"}
    with ServerProcess(model_store, tmp_path, rules=path) as server:

        def states():
            until(lambda: server.http.post("/events", json=event).is_success)
            return server.http.get("/cases/1").json()["rules"]

        assert states() == {"Existence[Washing]": "possibly violated"}
        path.write_text("Absense[Turning]")
        until(lambda: "stay in force" in server.log.read_text())
        assert states() == {"Existence[Washing]": "possibly violated"}
        path.write_text("Absence[Turning]")
        until(lambda: "rule_violated" in server.http.get("/alerts").text)
        assert states() == {"Absence[Turning]": "violated"}


def test_an_empty_log_is_refused_in_words(tmp_path):
    log, path = tmp_path / "log.csv", tmp_path / "rules.decl"
    log.write_text("case_id,activity,timestamp\n")
    path.write_text("Absence[Saw]")
    assert "holds no case to check" in floorcast("rules", "check", log, path).stderr
    assert "error: no rule holds" in floorcast("rules", "mine", log).stderr
