from chaos import server_run
from chaos.server_process import ServerProcess

TOTAL = 24_000
FAULTS = [
    (0.1, server_run.fill_disk),
    (0.25, server_run.kill),
    (0.4, server_run.terminate),
    (0.55, server_run.fill_disk_and_kill),
    (0.7, server_run.kill),
]


def test_kills_restarts_and_a_full_disk_lose_nothing_and_apply_nothing_twice(
    model_store, model, tmp_path
):
    with ServerProcess(model_store, tmp_path) as server:
        run = server_run.ServerRun(server, model, tmp_path, TOTAL, seed=1)
        run.run(FAULTS, largest_batch=100)
        report = run.verify()
    assert not report.faults, report
    assert report.events > 0.9 * TOTAL and report.resent_events and report.malformed
    assert run.trouble() and run.cases_stored == run.cases_sent
