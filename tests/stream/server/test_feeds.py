import json
import socket
from itertools import islice

from chaos.server_process import metric, sent_events, until

from floorcast.stream.server import feeds
from floorcast.stream.server.store import StateReader


def case_ids(outputs):
    return [output["case_id"] for output in outputs]


def take(events, count):
    return [(int(e["id"]), json.loads(e["data"])["case_id"]) for e in islice(events, count)]


def test_pages_follow_on_from_their_cursor(http, event):
    http.post("/events", json=[event(name) for name in "abcde"])
    pages, cursor = [], 0
    for _ in range(4):
        page = http.get("/predictions", params={"after": cursor, "limit": 2}).json()
        pages.append("".join(case_ids(page["items"])))
        cursor = page["cursor"]
    assert (pages, cursor) == (["ab", "cd", "e", ""], 5)


def test_alerts_have_a_feed(http, event):
    http.post("/events", json=event(due="2020-01-01T00:00:00Z"))
    alerts = http.get("/alerts").json()["items"]
    assert ("late_risk", "raised") in [(alert["kind"], alert["status"]) for alert in alerts]


def test_a_reader_is_told_what_retention_took(serve, event):
    with serve(retained_outputs=2) as http:
        http.post("/events", json=[event(name) for name in "abcde"])
        page = http.get("/predictions?after=1").json()
        assert (case_ids(page["items"]), page["missed"], page["cursor"]) == (["d", "e"], 2, 5)
        with http.stream("GET", "/predictions/stream?after=1") as stream:
            events = sent_events(stream)
            assert next(events) == {"event": "missed", "data": "2"}
            assert take(events, 2) == [(4, "d"), (5, "e")]


def test_a_cursor_of_another_state_is_refused(http):
    assert http.get("/predictions?after=1").status_code == 409
    assert http.get(f"/alerts/stream?after={10**30}").status_code == 409


def test_a_stream_starts_from_now_and_resumes_after_a_restart(serve, event):
    with serve() as http:
        http.post("/events", json=event("before"))
        with http.stream("GET", "/predictions/stream") as stream:
            http.post("/events", json=[event("line\nbreak"), event("unread")])
            assert take(sent_events(stream), 1) == [(2, "line\nbreak")]
        until(lambda: metric(http, "floorcast_followers") == 0)
    with serve() as http:
        resume = {"Last-Event-ID": "2"}
        with http.stream("GET", "/predictions/stream?after=0", headers=resume) as stream:
            http.post("/events", json=event("after"))
            assert take(sent_events(stream), 2) == [(3, "unread"), (4, "after")]


def test_a_stalled_reader_is_not_read_ahead_for_and_holds_up_nobody(http, event, monkeypatch):
    read_to, page = [0], StateReader.page

    def watched_page(reader, feed, after, limit):
        read_to.append(after)
        return page(reader, feed, after, limit)

    monkeypatch.setattr(StateReader, "page", watched_page)
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect((http.base_url.host, http.base_url.port))
        stalled.sendall(b"GET /predictions/stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
        until(lambda: metric(http, "floorcast_followers") == 1)
        for batch in range(20):  # about 30 MB of predictions, far more than a socket holds
            wide = [event(f"{batch}-{number}".ljust(500, "x")) for number in range(1000)]
            assert http.post("/events", json=wide).is_success
        assert 0 < max(read_to) < 10_000


def test_streams_past_the_limit_are_refused(http, monkeypatch):
    monkeypatch.setattr(feeds, "MAX_FOLLOWERS", 1)
    with http.stream("GET", "/alerts/stream"):
        until(lambda: metric(http, "floorcast_followers") == 1)
        assert http.get("/alerts/stream").status_code == 503
