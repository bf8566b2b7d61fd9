import asyncio
import json
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from chaos.kafka_processes import floorcast, listening_port
from chaos.server_process import FLOORCAST, ServerProcess, metric, until
from chaos.server_thread import server_thread
from following import execute
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.eventlog import Event, FloorcastError, write_log
from floorcast.models import load_model, save_model
from floorcast.stream import Engine
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.publish import publish_to_kafka, publish_to_server
from floorcast.stream.server.settings import ServerSettings

START = datetime(2024, 1, 1, tzinfo=UTC)


def hourly(count):
    return [Event(f"WO-{n % 9}", "Lapping", START + timedelta(hours=n)) for n in range(count)]


@contextmanager
def answering(*answers):
    """A server that gives these (status, headers, body) in turn. Yields its URL and what it got."""
    left, received = list(answers), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((time.monotonic(), body))
            if left:
                status, headers, reply = left.pop(0)
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def test_messages_are_keyed_by_case_where_librdkafka_would_put_them(plant):
    settings = KafkaSettings(broker=plant.broker.address, topic_prefix=plant.prefix, partitions=5)
    assert asyncio.run(publish_to_kafka(hourly(5000), settings)).accepted == 5000
    for n in range(9):
        plant.send([{"case_id": f"WO-{n}"}], key=f"WO-{n}")
    records = list(plant.records("events"))
    assert len(records) == 5009 and len({(r.key(), r.partition()) for r in records}) == 9
    assert all(json.loads(r.value())["case_id"] == r.key().decode() for r in records)


def test_what_workers_will_reject_is_told_though_they_send_no_answer(plant):
    settings = KafkaSettings(broker=plant.broker.address, topic_prefix=plant.prefix, partitions=1)
    mistyped = Event("WO-1", "Lapping", datetime.now(UTC) + timedelta(days=365))
    published = asyncio.run(publish_to_kafka([*hourly(2001), mistyped], settings))
    assert published.accepted == 2001
    assert [(each.index, each.field) for each in published.rejected] == [(2001, "timestamp")]


def test_speed_sends_no_message_before_its_time(plant):
    settings = KafkaSettings(broker=plant.broker.address, topic_prefix=plant.prefix, partitions=1)
    started = time.time()
    asyncio.run(publish_to_kafka(hourly(6), settings, speed=3600 * 5))
    sent = [record.timestamp()[1] / 1000 - started for record in plant.records("events")]
    assert len(sent) == 6 and all(at > n * 0.2 - 0.01 for n, at in enumerate(sent))


def test_a_real_server_takes_a_log_and_its_rejections_are_told(model_store, tmp_path):
    log = tmp_path / "log.jsonl"
    write_log([*hourly(2500), Event("WO-1", "Lapping", START.replace(month=6))], log)
    with ServerProcess(model_store, tmp_path, token="s3cret", max_case_events=278) as server:
        refused = floorcast("publish", log, "--url", server.url)
        done = floorcast("publish", log, "--url", server.url, token="s3cret")
        assert metric(server.http, 'floorcast_events_total{outcome="accepted"}') == 2500
    assert refused.returncode == 1 and "FLOORCAST_TOKEN" in refused.stderr
    assert done.returncode == 1 and "rejected event 2501: case_id" in done.stderr
    assert done.stderr.endswith("2,500 sent, 1 rejected\n")


def test_orders_alone_are_published_with_one_that_is_yet_to_be_released(model, tmp_path):
    orders, ahead = tmp_path / "orders.csv", datetime.now(UTC) + timedelta(days=30)
    orders.write_text(f"Work Order,Release Date\nWO-1,2024-01-02\nWO-2,{ahead:%F}\n")
    with server_thread(lambda: Engine(model), tmp_path / "state", ServerSettings(port=0)) as http:
        arguments = ["publish", "--orders", str(orders), "--url", str(http.base_url), "--backfill"]
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        predicted = [each["case_id"] for each in http.get("/predictions").json()["items"]]
    assert done.exit_code == 0
    assert predicted == ["WO-1", "WO-2"]


@pytest.fixture
def in_tokyo(model_store, tmp_path):
    """A model that remembers a time zone and a column, and a log that needs both."""
    model, store, log = load_model(model_store), tmp_path / "tokyo", tmp_path / "log.csv"
    remembered = {"timezone": "Asia/Tokyo", "columns": {"resource": "Wer"}}
    model.card.log_format = model.log_format.model_copy(update=remembered)
    save_model(model, store)
    log.write_text("case_id,activity,timestamp,Wer\nWO-1,Lapping,2024-01-01 09:00,Lapper 1\n")
    return store, log


def test_a_log_is_read_as_the_server_s_model_reads_it(in_tokyo, tmp_path):
    store, log = in_tokyo
    with ServerProcess(store, tmp_path) as server:
        assert floorcast("publish", log, "--url", server.url).returncode == 0
        [event] = server.http.get("/cases/WO-1").json()["events"]
    assert (event["timestamp"], event["resource"]) == ("2024-01-01T00:00:00Z", "Lapper 1")


def test_a_log_is_read_as_the_workers_model_reads_it(plant, in_tokyo):
    store, log = in_tokyo
    refused = plant.floorcast("publish", log)
    assert refused.returncode == 1 and "--timezone" in refused.stderr
    assert "No worker has run" in plant.floorcast("publish", log, "--timezone", "UTC").stderr
    until(plant.start_worker(store).is_ready)
    assert plant.floorcast("publish", log).stderr == "1 sent, 0 rejected\n"
    plant.floorcast("publish", log, "--timezone", "Europe/Berlin")
    assert [(e["timestamp"][11:], e.get("resource")) for e in plant.outputs("events")] == [
        ("09:00:00Z", None),
        ("00:00:00Z", "Lapper 1"),
        ("08:00:00Z", "Lapper 1"),
    ]


def test_a_busy_server_is_given_the_time_that_it_asks_for():
    receipt = (200, {}, {"accepted": 3, "rejected": []})
    busy = [(503, {"Retry-After": "1"}, {}), (429, {"Retry-After": "0"}, {})]
    with answering(*busy, receipt) as (url, received):
        assert asyncio.run(publish_to_server(hourly(3), url)).accepted == 3
    (first, body), (second, _), (_, last_body) = received
    assert second - first > 0.99 and body == last_body


def test_a_batch_that_got_no_answer_is_not_sent_again():
    with (
        answering((200, {}, {"accepted": 2000, "rejected": []})) as (url, received),
        pytest.raises(FloorcastError, match="The first 2,000 messages were sent"),
    ):
        asyncio.run(publish_to_server(hourly(5000), url))
    assert len(received) == 2


@pytest.mark.parametrize(
    ("url", "words"),
    [("http://127.0.0.1:{}", "cannot be reached"), ("127.0.0.1:{}", "must be like")],
)
def test_a_wrong_url_is_explained(url, words):
    with pytest.raises(FloorcastError, match=words):
        asyncio.run(publish_to_server(hourly(1), url.format(listening_port())))


def test_publish_does_not_load_pytorch(shop_log, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    command = [FLOORCAST, "publish", shop_log, "--broker", f"127.0.0.1:{listening_port()}"]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "aiokafka" in imported and not imported & {"torch", "faust"}


def test_a_followed_table_reaches_kafka_once_across_a_kill(plant, tmp_path):
    url, insert = f"sqlite:///{tmp_path}/plant.db", "INSERT INTO b VALUES ('WO-1', 'Saw', '{}')"
    execute(url, "CREATE TABLE b (case_id, activity, timestamp)", insert.format("2024-01-01"))
    command = [FLOORCAST, "publish", url, "--query", "SELECT * FROM b", "--follow"]
    command += ["--state", tmp_path / "state", "--poll-seconds", "0.1", "--timezone", "UTC"]
    command += ["--broker", plant.broker.address, "--topic-prefix", plant.prefix]
    settings = KafkaSettings(broker=plant.broker.address, topic_prefix=plant.prefix)
    asyncio.run(publish_to_kafka([], settings))

    def sent():
        return {record.value() for record in plant.records("events")}

    for day, stop, status in ((2, signal.SIGKILL, -signal.SIGKILL), (3, signal.SIGTERM, 0)):
        with subprocess.Popen(command) as follower:
            try:
                until(sent)
                execute(url, insert.format(f"2024-01-0{day}"))
                until(lambda day=day: len(sent()) >= day)
            finally:
                follower.send_signal(stop)
        assert follower.returncode == status
    events = sorted(map(json.loads, sent()), key=lambda event: event["timestamp"])
    assert ["backfill" in event for event in events] == [True, False, False]
