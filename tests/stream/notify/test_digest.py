from datetime import date, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from msgspec.structs import replace

from floorcast.eventlog.durations import DAY
from floorcast.stream.board.ranking import LEVELS
from floorcast.stream.notify.digest import DigestSchedule, bottleneck, digest_of
from floorcast.stream.notify.settings import NotifySettings
from floorcast.stream.planning.answers import Capacity, CentreCapacity

ZONE = ZoneInfo("Europe/Berlin")
NOW = datetime(2026, 1, 7, 6, 30, tzinfo=ZONE).timestamp()


def ranking(*orders, silent_since=None):
    """The parts of the board's ranking that a digest reads."""
    usual = {"group": "open", "state": "open", "cancelled": False}
    usual |= {"due": NOW + 9 * DAY, "p50": NOW, "booked": NOW}
    usual |= {"days_over": 0.0, "late_probability": 0.4, "case_id": "A", "level": None}
    types = {"level": pl.Enum(LEVELS)}
    table = pl.DataFrame([usual | order for order in orders], schema_overrides=types)
    return SimpleNamespace(orders=table, clock=NOW, feed_silent_since=silent_since)


def headings(*states):
    """What each morning says of one order, after a first on which it was on track."""
    late, told = [], []
    for state in states:
        order = {"level": state} if isinstance(state, str) else state
        sent, late = digest_of(ranking(order), late, date(2026, 1, 7), ZONE, "plant")
        told.append("".join(g.heading[:-4] for g in sent.groups))
    return told


def test_an_order_that_hovers_at_the_threshold_is_news_once_each_way():
    days = ["likely late", "could slip", "likely late", "on hold", "overdue", *["on track"] * 2]
    assert headings(*days) == ["Newly late", "", "", "", "", "Recovered", ""]


def test_an_order_that_goes_quiet_and_comes_back_late_is_no_news():
    quiet = {"group": "quiet", "state": "dormant"}
    assert headings("likely late", quiet, "overdue") == ["Newly late", "", ""]


@pytest.mark.parametrize(
    ("end", "news"),
    [({"days_over": -1.0}, "Recovered"), ({"days_over": 1.0}, ""), ({"cancelled": True}, "")],
)
def test_a_late_order_that_ends_has_recovered_only_if_it_was_in_time(end, news):
    ended = {"group": "finished", "state": "ended"} | end
    assert headings("likely late", ended, ended) == ["Newly late", news, ""]


def test_the_bottleneck_is_the_first_centre_unless_nothing_waits():
    def line_for(*centres):
        return bottleneck(Capacity(None, True, [], list(centres)))

    mills, idle = (
        CentreCapacity("Mill & Turn", [], 2, 9, 5.2, 31, [], []),
        CentreCapacity("Saws", [], 0, 0, 0, 0, [], []),
    )
    line = line_for(mills, idle)
    assert (line.label, line.page) == ("Mill & Turn", "#capacity?centre=Mill%20%26%20Turn")
    assert "will wait longest: 31 working hours in all. Orders there now: 2." in line.text
    assert "waiting longest: 5 working" in line_for(replace(mills, total_wait_hours=None)).text
    assert line_for(idle) is None and line_for() is None


def test_a_silent_feed_is_named():
    silent = ranking({"level": "overdue"}, silent_since=NOW - 3 * DAY)
    sent, _ = digest_of(silent, None, date(2026, 1, 7), ZONE, "plant")
    assert "No event has come since Sun 04 Jan 2026 06:30" in sent.summary


@pytest.mark.parametrize(
    ("first", "settings", "expected"),
    [
        ("2026-03-28", {"digest_time": "02:30"}, ["Sat 02:30", "Sun 03:00", "Mon 02:30"]),
        ("2026-10-24", {"digest_time": "02:30"}, ["Sat 02:30", "Sun 02:30", "Mon 02:30"]),
        ("2026-03-28", {"digest_days": ["sat", "mon"]}, ["Sat 06:30", "Mon 06:30"]),
    ],
)
def test_a_digest_keeps_its_local_time_when_the_clocks_change(first, settings, expected):
    now = start = datetime.fromisoformat(first).replace(tzinfo=ZONE).timestamp()
    schedule, due = DigestSchedule(NotifySettings(**settings), ZONE, lambda: now), {}
    while (now := now + 600) < start + 2.5 * DAY:
        if day := schedule.due_day():
            due.setdefault(day, f"{datetime.fromtimestamp(now, ZONE):%a %H:%M}")
    assert list(due.values()) == expected
