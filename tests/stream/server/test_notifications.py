"""What people get from a whole server, whose wall clock the test moves."""

import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from chaos.server_process import metric, until
from chaos.server_thread import server_thread
from mail_server import mail_server, text_of
from receiver import receiver

from floorcast.stream import Engine
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.notify import delivery, notifier
from floorcast.stream.server.settings import ServerSettings

ZONE = ZoneInfo("Europe/Berlin")
PAST, FAR = "2020-01-01T00:00:00Z", "2022-01-01T00:00:00Z"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(delivery, "LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(notifier, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(notifier, "QUIET_SECONDS", 0.1)


class Clock:
    def __init__(self):
        self.looks = 0
        self.set(7, 0)

    def set(self, day, hour=6, minute=30):
        self.now = datetime(2020, 1, day, hour, minute, tzinfo=ZONE).timestamp()

    def __call__(self):
        self.looks += 1
        return self.now

    def let_it_be_seen(self):
        seen = self.looks + 10
        until(lambda: self.looks > seen)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def serve(model, tmp_path, clock):
    @contextmanager
    def serving(**settings):
        settings = ServerSettings(**{"port": 0, "notify_seconds": 0.2} | settings)
        board = BoardSettings(ZONE.key, 0.5)
        state = tmp_path / "state"
        with server_thread(lambda: Engine(model), state, settings, board, wall_clock=clock) as http:
            yield http

    return serving


def post(http, *messages):
    assert not http.post("/events", json=messages).raise_for_status().json()["rejected"]


def order(case_id, **fields):
    return {"type": "order", "case_id": case_id, "timestamp": "2020-01-06T08:01:00Z"} | fields


def groups_of(mail):
    """The first word of each line, by its heading."""
    paragraphs = [paragraph.splitlines() for paragraph in text_of(mail).split("\n\n")]
    return {
        heading: [line.split()[1] for line in lines if line.startswith("- ")]
        for heading, *lines in paragraphs
        if lines
    }


def test_each_morning_tells_what_changed_on_the_board_through_restarts(serve, clock, event):
    def morning(day):
        count = len(mails)
        clock.set(day)
        until(lambda: len(mails) > count)
        groups = groups_of(mails[-1])
        assert groups.pop("Bottleneck")
        return groups

    with mail_server() as (email, mails):
        with serve(**email, board_url="https://plant.test/board") as http:
            post(http, event("A", due=PAST), event("B", due=PAST), event("C", due=FAR))
            clock.set(7, 6, 29)
            clock.let_it_be_seen()
            assert not mails
            assert morning(7) == {"Late (2)": ["A", "B"]}
            assert "3, with 2 overdue and 0 likely late" in text_of(mails[0])
            assert "https://plant.test/board/#order?id=A" in text_of(mails[0])
        with serve(**email) as http:
            post(http, order("A", due=FAR), order("C", due=PAST), event("D", due=FAR))
            clock.set(7, 12)
            clock.let_it_be_seen()
            assert morning(8) == {"Newly late (1)": ["C"], "Recovered (1)": ["A"]}
            assert f"{http.base_url.join('/')}#order?id=C" in text_of(mails[1])

            post(http, order("D", due="2020-01-06T09:00:00Z"))
            assert morning(9) == {
                "Newly late (1)": ["D"],
                "Due within 3 days and at risk (1)": ["D"],
            }
            late = until(lambda: http.get("/board/orders?only=likely late").json().get("orders"))
            assert f"D is {late[0]['late_probability']:.0%} likely" in text_of(mails[2])
            assert morning(10) == {"Due within 3 days and at risk (1)": ["D"]}
    assert [mail["Subject"][-15:-9] for mail in mails] == ["Tue 07", "Wed 08", "Thu 09", "Fri 10"]
    assert len({mail["Message-ID"] for mail in mails}) == 4


def test_after_days_down_one_digest_comes_once_the_backlog_is_in(serve, clock, event):
    with mail_server() as (email, mails):
        with serve(**email) as http:
            post(http, event("done meanwhile", due=FAR))
            clock.set(7)
            until(lambda: mails)
        clock.set(10, 9, 0)
        with serve(**email) as http:
            for minute, hours in [(4, 2), (8, 4), (12, 6)]:
                clock.set(10, 9, minute)
                clock.let_it_be_seen()
                post(http, event(f"late-{hours}", 60 * hours, due=PAST))
                clock.let_it_be_seen()
            assert len(mails) == 1
            clock.set(10, 9, 17)
            until(lambda: len(mails) == 2)
            clock.let_it_be_seen()
    assert len(mails) == 2 and "Fri 10" in mails[1]["Subject"]
    assert "Newly late (3)" in groups_of(mails[1])


def test_a_digest_that_waits_at_a_stop_comes_with_its_id_and_its_words(serve, clock, event):
    with mail_server(lambda mail: "451 Later") as (email, tried), serve(**email) as http:
        post(http, event("A", due=PAST))
        clock.set(7)
        until(lambda: tried)
        post(http, event("B", due=PAST))
    with mail_server() as (email, mails), serve(**email):
        until(lambda: mails)
        clock.set(8)
        until(lambda: len(mails) == 2)
    assert mails[0]["Message-ID"] == tried[0]["Message-ID"]
    assert groups_of(mails[0])["Late (1)"] == ["A"]
    assert groups_of(mails[1])["Newly late (1)"] == ["B"]


def test_a_channel_that_is_down_holds_up_no_other_and_then_gets_all_the_news_once(
    serve, clock, event, caplog
):
    taken = []

    def answer(body):
        if "Thu 09" not in body["text"]:
            return 404
        taken.append(json.dumps(body))
        return 200

    with (
        mail_server() as (email, mails),
        receiver(answer) as (url, _),
        serve(**email, slack_url=url, slack_kinds=["digest"]) as http,
    ):
        for count, day in enumerate([7, 8, 9], 1):
            post(http, event(f"late-{day}", due=PAST))
            clock.set(day)
            until(lambda count=count: len(mails) == count)
        until(lambda: taken)
        name = 'floorcast_notifications_total{channel="slack",outcome="delivered"}'
        until(lambda: metric(http, name) == 1)
    assert len(taken) == 1 and "Late (3)" in taken[0]
    assert "Slack answered 404" in caplog.text and "s3cret" not in caplog.text


def test_a_flood_is_one_message_with_the_kinds_that_each_channel_chose(serve, event):
    with (
        mail_server() as (email, mails),
        receiver() as (slack_url, slack),
        receiver(lambda card: 202) as (teams_url, teams),
        receiver() as (webhook_url, alerts),
    ):
        urls = {"slack_url": slack_url, "teams_url": teams_url, "webhook_url": webhook_url}
        kinds = {"email_kinds": ["overdue"], "teams_kinds": ["late_risk"]}
        with serve() as http:
            post(http, event("before", due=PAST))
        with serve(**email, **urls, **kinds) as http:
            flood = [event(f"WO-{n}", due=PAST) for n in range(300)]
            post(http, *flood, event("tight", due="2020-01-06T09:00:00Z"), order("WO-0", due=FAR))
            until(lambda: mails and slack and teams and alerts)
    assert [mail["Subject"] for mail in mails] == ["floorcast: Overdue (299)"]
    assert "and 249 more" in text_of(mails[0]) and "WO-0 " not in text_of(mails[0])
    assert [body["text"].split(",")[0] for body in slack] == ["Overdue (299)"]
    assert len(teams) == 1 and "Likely late" in str(teams) and "Overdue" not in str(teams)


def test_alerts_within_the_rest_after_a_message_wait_and_survive_a_stop(serve, event):
    with receiver() as (url, bodies):
        settings = {"slack_url": url, "slack_kinds": ["overdue"], "notify_seconds": 3600}
        with serve(**settings) as http:
            post(http, event("first", due=PAST))
            until(lambda: bodies)
            for name in "abc":
                post(http, event(name, due=PAST))
                time.sleep(0.15)
        with serve(**settings):
            until(lambda: len(bodies) == 2)
    assert [body["text"] for body in bodies] == ["Overdue (1)", "Overdue (3)"]


def test_a_backfill_of_years_brings_one_digest_and_one_message_of_what_still_holds(
    serve, clock, event
):
    end = datetime(2020, 1, 6, 8, tzinfo=UTC)

    def booked(days_ago, final):
        at = end - timedelta(days_ago)
        times = {"timestamp": at, "due": at - timedelta(1), "backfill": end}
        return event(f"WO-{days_ago}", final=final, **{k: t.isoformat() for k, t in times.items()})

    clock.set(7, 14)
    with mail_server() as (email, mails), serve(**email, email_kinds=["digest", "overdue"]) as http:
        clock.set(7, 15)
        clock.let_it_be_seen()  # With no step yet, there is nothing to tell.
        post(http, *(booked(days, final=days > 2) for days in range(800, -1, -1)))
        post(http, event("live", 5, due=FAR))
        until(lambda: mails)
        clock.let_it_be_seen()
        clock.set(7, 15, 35)
        until(lambda: len(mails) == 2)
        clock.let_it_be_seen()
    subjects = ["floorcast: Overdue (3)", "floorcast: Morning digest for Tue 07 Jan 2020"]
    assert [mail["Subject"] for mail in mails] == subjects
