import json
import math
import re
import socket
import time

import pytest
import yaml
from chaos.server_process import PATIENCE_SECONDS, ServerProcess, until
from deploy.local_stack import DEPLOY, LocalStack
from prometheus_client.parser import text_string_to_metric_families
from receiver import receiver

pytestmark = pytest.mark.timeout(600)  # the first test waits for the whole stack

PROCESSES = {"server", "worker", "trainer", "board"}


@pytest.fixture(scope="module")
def webhook_url():
    with receiver() as (url, _):
        yield url


@pytest.fixture(scope="module")
def stack(compose, needs, webhook_url, tmp_path_factory):
    needs("java", "mvn", "prometheus")
    urls = {"FLOORCAST_WEBHOOK_URL": webhook_url, "FLOORCAST_SLACK_URL": webhook_url}
    services = compose(SHOP_RATE="40", **urls)["services"]
    with LocalStack(services, tmp_path_factory.mktemp("stack")) as stack:
        stack.up()
        until(lambda: stack.query("floorcast_trainer_challenger_gain_ratio"))
        yield stack
    for log in stack.folder.glob("*.log"):
        assert "Traceback" not in log.read_text(), log


@pytest.fixture(scope="module")
def scrapes(stack, webhook_url, tmp_path_factory):
    """What each kind of process exposes. The server's MQTT broker is a port that refuses."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mqtt = {"mqtt_url": f"mqtt://127.0.0.1:{closed.getsockname()[1]}", "mqtt_publish": "out"}
        folder = tmp_path_factory.mktemp("server")
        files = {"source": tmp_path_factory.mktemp("exports"), "dates_file": folder / "dates.csv"}
        urls = {"webhook_url": webhook_url, "slack_url": webhook_url}
        server = ServerProcess(stack.folder / "data/model", folder, **urls, **mqtt, **files)
        server.is_ready = lambda: "listening on" in server.log.read_text()
        with server:
            event = {"case_id": "WO", "activity": "Sawing", "timestamp": "2024-01-01T08:00:00Z"}
            server.http.post("/events", json=event).raise_for_status()
            scrapes = {"server": server.http.get("/metrics").text}
    return scrapes | {name: stack.get(name, "/metrics").text for name in PROCESSES - {"server"}}


def total(stack, promql):
    return sum(value for _, value in stack.query(promql))


def test_every_dashboard_query_returns_numbers(stack):
    waiting = {
        target["expr"].replace("$window", "1h").replace("$__rate_interval", "1m")
        for path in (DEPLOY / "grafana/dashboards").iterdir()
        for panel in json.loads(path.read_text())["panels"]
        for target in panel.get("targets", [])
    }
    assert len(waiting) > 50

    def has_numbers(query):
        series = stack.query(query)
        return series and all(math.isfinite(value) for _, value in series)

    deadline = time.monotonic() + PATIENCE_SECONDS / 2
    while waiting := {query for query in waiting if not has_numbers(query)}:
        assert time.monotonic() < deadline, "\n".join(waiting)
        time.sleep(1)


def test_prometheus_hears_every_process_and_nothing_fires(stack):
    until(lambda: total(stack, "floorcast_ready") == 4)
    until(lambda: [value for _, value in stack.query("floorcast_kafka_partitions")] == [2, 2])
    assert not stack.query('ALERTS{alertstate="firing"}')


def test_every_series_that_an_alert_rule_reads_exists(stack, scrapes):
    for group in yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]:
        for rule in group["rules"]:
            selectors = re.findall(r"\b(?:up|floorcast_\w+|process_\w+)(?:\{.*?\})?", rule["expr"])
            assert selectors
            for selector in selectors:
                if group["name"] == "floorcast-server":
                    assert f"\n{selector} " in scrapes["server"]
                else:
                    assert stack.query(selector), selector


@pytest.mark.parametrize("process", sorted(PROCESSES))
def test_metrics_keep_prometheus_s_conventions(scrapes, promtool, process):
    promtool("check", "metrics", text=scrapes[process])


def test_the_manual_lists_just_the_metrics_that_are_exposed(scrapes):
    listed, exposed = {}, {}
    for section in (DEPLOY.parent / "docs/reference/metrics.md").read_text().split("\n## ")[1:]:
        named = set(re.findall(r"\w+", section.partition("\n")[0].lower())) & PROCESSES
        for name, labels, kind in re.findall(r"^\| `(\w+)\{?(.*?)\}?` \| (\w+) ", section, re.M):
            listed[f"floorcast_{name}"] = kind, set(re.findall(r"\w+", labels)), named or PROCESSES
    for process, text in scrapes.items():
        for family in text_string_to_metric_families(text):
            name = family.name + "_total" * (family.type == "counter")
            if not (name.startswith("process_") or name.endswith("_created")):
                _, labels, processes = exposed.setdefault(name, (family.type, set(), set()))
                labels.update({label for each in family.samples for label in each.labels} - {"le"})
                processes.add(process)
    assert listed == exposed


@pytest.mark.parametrize(("name", "elsewhere"), [("token", 404), ("board-token", 403)])
def test_the_board_asks_for_a_token_that_the_first_start_made(stack, name, elsewhere):
    file = stack.folder / "data" / name
    token = file.read_text().strip()
    assert len(token) >= 32 and file.stat().st_mode & 0o077 == 0
    assert stack.get("board", "/board/orders").status_code == 401
    until(lambda: stack.get("board", "/board/orders", auth=("", token)).json().get("orders"))
    assert stack.get("board", "/not-listed", auth=("", token)).status_code == elsewhere
    assert all(token not in log.read_text() for log in stack.folder.glob("*.log"))


def test_a_second_start_neither_trains_again_nor_doubles_an_event(stack):
    data = stack.folder / "data"
    token = (data / "token").read_text()

    def stop_shop():
        (shop := stack.processes["shop", 0]).kill()
        shop.wait()
        return int((data / "bookmark").read_text())

    before = stop_shop()
    (data / "bookmark").write_text(str(before - 5))  # as if five had been sent and not yet noted
    assert stack.start("first-model").wait(PATIENCE_SECONDS) == 0
    versions = [path.read_text() for path in data.glob("model/versions/*/model.json")]
    assert sum("trained on a log" in version for version in versions) == 1
    stack.start("shop")
    until(lambda: int((data / "bookmark").read_text()) > before + 20)
    sent = stop_shop()

    until(lambda: total(stack, 'floorcast_events_total{outcome="accepted"}') >= sent)
    until(lambda: total(stack, 'floorcast_events_total{outcome="repeated"}') >= 5)
    # Each kill may have come between a booking and its bookmark.
    assert total(stack, 'floorcast_events_total{outcome="accepted"}') <= sent + 1
    assert total(stack, 'floorcast_events_total{outcome="repeated"}') <= 6
    assert (data / "token").read_text() == token
    assert {path.name for path in (DEPLOY / "shop").iterdir()} == {"floorcast.toml", "rules.decl"}
