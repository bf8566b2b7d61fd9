import pytest
from chaos.server_process import metric, until
from receiver import receiver

from floorcast.stream.notify import delivery
from floorcast.stream.server import runner


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(delivery, "LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(runner, "PUBLISH_DRAIN_SECONDS", 0)


@pytest.fixture
def raise_alerts(event):
    def post(http, case_ids):
        """Returns the new alerts."""
        before = http.get("/alerts?limit=1000").json()["cursor"]
        late = [event(case_id, due="2020-01-01") for case_id in case_ids]
        http.post("/events", json=late).raise_for_status()
        alerts = http.get(f"/alerts?after={before}&limit=1000").json()["items"]
        assert alerts
        return alerts

    return post


def wait_until_delivered(http):
    until(lambda: metric(http, "floorcast_webhook_backlog") == 0)


def test_what_waits_at_a_stop_goes_to_the_next_url_once_and_in_order(serve, raise_alerts):
    with receiver(lambda alert: 404) as (wrong_url, _), serve(webhook_url=wrong_url) as http:
        alerts = raise_alerts(http, map(str, range(150)))
        assert metric(http, "floorcast_webhook_backlog") == len(alerts)
    with receiver() as (url, bodies):
        for case_id in "ab":
            with serve(webhook_url=url) as http:
                alerts += raise_alerts(http, case_id)
                wait_until_delivered(http)
    assert bodies == alerts


def test_a_webhook_starts_from_when_it_is_set(serve, raise_alerts, caplog):
    with serve() as http:
        raise_alerts(http, "a")
    with receiver(lambda alert: 503) as (url, bodies), serve(webhook_url=url) as http:
        waiting = raise_alerts(http, "b")
        assert until(lambda: bodies)[0] == waiting[0]
    with serve() as http:
        assert f"the {len(waiting)} alerts that waited for it will not be posted" in caplog.text
        assert http.get(caplog.text.split("GET ")[1].split()[0]).json()["items"] == waiting
    with receiver() as (url, bodies), serve(webhook_url=url) as http:
        alerts = raise_alerts(http, "c")
        wait_until_delivered(http)
    assert bodies == alerts


def test_alerts_that_retention_takes_first_are_counted_and_logged(serve, raise_alerts, caplog):
    with receiver() as (url, bodies), serve(webhook_url=url, retained_outputs=2) as http:
        kept = raise_alerts(http, "abcde")
        wait_until_delivered(http)
        lost = http.get("/alerts").json()["missed"]
        assert metric(http, 'floorcast_webhook_alerts_total{outcome="dropped"}') == lost > 0
    assert bodies == kept and f"{lost} alerts passed retention" in caplog.text
