"""What only a real process shows: signals, a lock held by another, and a disk that is full."""

import json
import signal
import socket

import forked
import pytest
from chaos.server_process import ServerProcess, http_client, metric, sent_events, until

from floorcast.eventlog import FloorcastError


def test_a_full_disk_refuses_input_and_loses_nothing(model_store, tmp_path, event):
    with ServerProcess(model_store, tmp_path) as server:
        server.limit_files(500_000)
        accepted = 0
        while (answer := server.http.post("/events", json=event(minute=accepted))).is_success:
            accepted += 1
        assert accepted and answer.status_code == 503 and answer.headers["Retry-After"]
        assert "cannot write the state" in answer.json()["detail"]
        assert not server.is_ready() and server.http.get("/healthz").is_success
        assert len(server.http.get("/cases/WO-1").json()["events"]) == accepted
        assert metric(server.http, 'floorcast_events_total{outcome="accepted"}') == accepted

        server.limit_files()
        until(server.is_ready)
        assert server.http.post("/events", json=event(minute=accepted)).is_success
        predictions = server.http.get("/predictions?limit=1000").json()["items"]
        assert [p["position"] for p in predictions] == list(range(1, accepted + 2))


def test_sigterm_answers_the_request_under_way_and_ends_streams(
    model_store, tmp_path, event, serve
):
    body = json.dumps(event()).encode()
    with (
        ServerProcess(model_store, tmp_path) as server,
        socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=60) as sender,
        http_client(server.url) as reader,
        reader.stream("GET", "/alerts/stream") as stream,
    ):
        sender.sendall(b"POST /events HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n")
        sender.sendall(b"Content-Length: %d\r\n\r\n" % len(body))
        assert sender.recv(1000).startswith(b"HTTP/1.1 100")
        server.process.send_signal(signal.SIGTERM)
        assert list(sent_events(stream)) == []
        sender.sendall(body)
        assert sender.recv(1000).startswith(b"HTTP/1.1 200")
        assert server.process.wait(60) == 0
    assert "Traceback" not in server.log.read_text()
    with serve() as http:
        assert http.get("/cases/WO-1").is_success


def test_a_second_server_on_the_same_folder_is_refused(http, model_store, tmp_path, event):
    command = ServerProcess(model_store, tmp_path).command
    second = forked.run([*command, "--port", "0"], timeout=120)
    assert second.returncode == 1 and second.stderr.startswith("error: another server is using")
    assert http.post("/events", json=event()).is_success


def test_a_refusal_to_start_is_a_plain_error_and_frees_the_folder(serve):
    with pytest.raises(FloorcastError, match="needs a token"), serve(host="0.0.0.0"):
        pass
    with serve() as http:
        assert http.get("/healthz").is_success
