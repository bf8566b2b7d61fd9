from chaos.server_process import until


def test_the_worker_takes_up_changed_rules_and_fires_a_deadline(plant, step, tmp_path):
    path = tmp_path / "rules.decl"
    path.write_text("Existence[Washing]")
    plant.start_worker(rules=path)
    plant.send([step("WO-1", 0, activity="Turning")])
    plant.settle()
    [prediction] = plant.outputs()
    assert prediction["compliant"] and "Washing" in [s["activity"] for s in prediction["suffix"]]

    path.write_text("Response[Turning, Washing] | | |0,5,s")
    [alert] = until(lambda: [a for a in plant.outputs("alerts") if a["kind"] == "rule_violated"])
    assert alert["timestamp"] == "2024-01-01T00:00:05Z"
