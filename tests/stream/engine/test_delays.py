from math import inf
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from stories import DAY, FLANGE, HOUR, MINUTE, MONDAY, ROUTE, Story, flange, traffic

from floorcast.eventlog import Acknowledge, Event, Order, Void
from floorcast.eventlog.working_time import WorkingTime
from floorcast.stream import Case
from floorcast.stream.engine.alerts.log import AT_THE_END, AlertChange, AlertLog, CaseAsOf
from floorcast.stream.engine.timers import Timers

RAISED, RESOLVED = "raised", "resolved"


def test_a_silent_order_stalls_once_and_moves_again(model):
    story = Story(model)
    story.send(*flange(), *traffic(MONDAY, MONDAY + 14 * DAY))
    [stalled] = story.alerts
    assert (stalled.kind, stalled.case_id) == ("stalled", "WO")
    assert "has had no booking since Mon 02 Mar 2026 12:00" in stalled.message
    usual = story.case().prediction.next_event_seconds.p90
    assert (stalled.timestamp - flange()[-1].timestamp).total_seconds() > 2 * usual
    story.send(Event("WO", "Turning", MONDAY + 14 * DAY))
    assert story.told() == [("stalled", RAISED), ("stalled", RESOLVED)]


def test_a_weekend_is_no_stall(model):
    story, friday = Story(model, stall_hours=24), MONDAY + 4 * DAY + 4 * HOUR
    story.send(*flange(start=friday), *traffic(friday, MONDAY + 7 * DAY))
    assert not story.alerts


def test_silence_raises_the_risk_before_the_due_date_and_overdue_at_it(model):
    story, due = Story(model), MONDAY + 10 * DAY
    assert not story.send(*flange(due=due)).alerts
    story.send(*traffic(MONDAY, due + DAY))
    risk, overdue = (alert for alert in story.alerts if alert.kind != "stalled")
    assert (risk.kind, overdue.kind) == ("late_risk", "overdue")
    assert MONDAY + DAY < risk.timestamp < due < overdue.timestamp < due + MINUTE
    assert story.outlook(risk.timestamp).late_probability == pytest.approx(0.5, abs=0.1)
    story.send(Order("WO", due + DAY, due + 300 * DAY))
    assert story.told("late_risk", "overdue")[2:] == [
        ("late_risk", RESOLVED),
        ("overdue", RESOLVED),
    ]


def test_a_timer_fires_on_the_wall_clock_when_no_event_comes(model):
    story = Story(model)
    story.send(*flange(due=MONDAY + 5 * HOUR))
    assert not story.wait(59 * MINUTE).alerts
    assert [alert.kind for alert in story.wait(2 * MINUTE).alerts] == ["overdue"]


def test_an_order_on_hold_does_not_stall_and_its_wait_starts_again_on_release(model):
    story, resumed = Story(model), MONDAY + 21 * DAY
    story.send(*flange(), Order("WO", MONDAY + 5 * HOUR, status="held"), *traffic(MONDAY, resumed))
    assert story.outlook(resumed).state == "held"
    story.send(Order("WO", resumed, status="released"), *traffic(resumed, resumed + 6 * HOUR))
    assert not story.alerts
    story.send(*traffic(resumed, resumed + 14 * DAY))
    assert story.told() == [("stalled", RAISED)]


def test_an_order_that_is_not_begun_does_not_stall_but_becomes_late(model):
    story, due = Story(model), MONDAY + 20 * DAY
    story.send(Order("WO", MONDAY, due, attributes=FLANGE), *traffic(MONDAY, due))
    assert story.told() == [("late_risk", RAISED)]
    assert story.alerts[0].timestamp < due - DAY


def test_a_packed_order_with_no_end_mark_is_probably_done_and_raises_nothing(model):
    story, later = Story(model), MONDAY + 60 * DAY
    story.send(*flange(len(ROUTE), due=MONDAY + 20 * DAY), *traffic(MONDAY, later))
    assert not story.alerts
    assert story.outlook(later).state == "probably done"


def test_no_date_is_worked_out_for_the_end_of_an_order_that_surely_goes_on(model, monkeypatch):
    """Such a date lies centuries ahead, and the stream waits while the calendar is laid out."""
    story, asked, date_after = Story(model), [], WorkingTime.date_after

    def noting(self, starts, work, *rest):
        asked.append(work.max(initial=0))
        return date_after(self, starts, work, *rest)

    monkeypatch.setattr(WorkingTime, "date_after", noting)
    story.send(Order("not begun", MONDAY), *flange(len(ROUTE)))
    assert 0 < max(asked) < (100 * DAY).total_seconds()


def test_a_void_takes_back_the_end_and_the_alerts_follow(model):
    story, steps = Story(model), flange(len(ROUTE), due=MONDAY + DAY)
    story.send(*steps[:-1], replace(steps[-1], final=True), *traffic(MONDAY, MONDAY + 2 * DAY))
    assert not story.told("overdue")
    story.send(Void("WO", MONDAY + 2 * DAY, steps[-1].event_id))
    assert story.told("overdue") == [("overdue", RAISED)]


def test_a_backlog_that_arrives_behind_the_clock_does_not_flap(model):
    story = Story(model)
    story.send(*traffic(MONDAY, MONDAY + 20 * DAY))
    for number, step in enumerate(flange(len(ROUTE))):
        story.send(step, Event(f"live {number}", "Sawing", MONDAY + 20 * DAY + number * MINUTE))
    assert not story.alerts


def test_acknowledging_and_snoozing_survive_a_restart(model):
    story = Story(model)
    risk, overdue = story.send(*flange(due=MONDAY - DAY)).alerts
    step = story.send(
        Acknowledge("WO", story.now, risk.id),
        {"type": "acknowledge", "case_id": "WO", "timestamp": story.now}
        | {"alert_id": overdue.id, "until": "2026-03-04 08:00"},
        Acknowledge("WO", story.now, "no such alert"),
    )
    assert [(each.index, each.field) for each in step.rejections] == [(2, "alert_id")]
    assert not step.predictions
    assert story.engine.clock == flange()[-1].timestamp.timestamp()
    story.restart()
    marks = [(a.acknowledged, a.snoozed_until) for a in story.outlook(MONDAY + DAY).alerts]
    assert marks == [(True, None), (False, MONDAY + 2 * DAY)]
    assert story.outlook(MONDAY + 3 * DAY).alerts[1].snoozed_until is None


@pytest.fixture(scope="module")
def troubled(shop_events):
    """Some orders stop halfway, and the feed has a gap."""
    events = [e for e in shop_events[:900] if not (e.case_id[-1] == "7" and e.activity < "M")]
    return events[:250] + [replace(e, timestamp=e.timestamp + 14 * DAY) for e in events[250:]]


@settings(max_examples=8)
@given(batch=st.integers(20, 400), restart=st.integers(0, 800))
def test_alerts_alternate_and_neither_batches_nor_a_restart_change_them(
    model, troubled, batch, restart
):
    whole, cut = Story(model), Story(model)
    whole.send(*troubled)
    for part in (troubled[:restart], troubled[restart:]):
        for start in range(0, len(part), batch):
            cut.send(*part[start : start + batch])
        cut.restart()
    ours = ("late_risk", "overdue", "stalled", "unusual_step", "feed_silent")
    alerts = [alert for alert in whole.alerts if alert.kind in ours]
    assert [alert for alert in cut.alerts if alert.kind in ours] == alerts
    assert {alert.kind for alert in alerts} == set(ours)
    assert len({alert.id for alert in alerts}) == len(alerts)
    is_open = set()
    for alert in alerts:
        assert ((alert.case_id, alert.kind) in is_open) == (alert.status == RESOLVED)
        is_open ^= {(alert.case_id, alert.kind)}


def test_a_timer_keeps_only_its_latest_time_and_runs_out_once():
    timers = Timers()
    timers.reserve(3)
    for time in range(10_000):
        timers.set_one(time % 2, 20_000 - time)
    timers.set([2], [40_000])
    assert timers.pop_before(10_001).tolist() == []
    assert timers.pop_before(30_000).tolist() == [1, 0]
    assert timers.pop_before(50_000).tolist() == [2]


def test_many_timers_run_out_in_the_order_of_their_times_and_then_of_their_slots():
    timers, expected, draw = Timers(), {}, Random(0)
    for now in range(1, 200):
        timers.reserve(now * 20)
        slots = draw.sample(range(now * 20), 15)
        times = [draw.choice([inf, now + draw.randrange(-3, 40)]) for _ in slots]
        timers.set(slots[1:], times[1:])
        timers.set_one(slots[0], times[0])
        expected.update(zip(slots, times, strict=True))
        due = sorted((time, slot) for slot, time in expected.items() if time < now)
        assert timers.pop_before(now).tolist() == [slot for _, slot in due]
        expected = {slot: time for slot, time in expected.items() if time >= now}


def test_an_unusual_last_step_leaves_no_alert_open(model):
    story, steps = Story(model, unusual_threshold=0.05), flange(5)
    odd = [
        replace(step, activity=name) for step, name in zip(steps[3:], ROUTE[:1] * 2, strict=True)
    ]
    story.send(*steps[:3], odd[0], replace(odd[1], final=True))
    assert story.told() == [("unusual_step", RAISED), ("unusual_step", RESOLVED)]


def test_an_alert_that_is_resolved_twice_for_one_prediction_has_two_ids(model):
    [case], log = Story(model).send(*flange()).changed, AlertLog()
    for is_raised in (True, False, True, False):
        of = CaseAsOf(case, case.forecast, case.alert_times)
        log.record(of, [AlertChange("overdue", is_raised, "")], 0, AT_THE_END)
        case = Case.load(case.dump())
    first, second = (alert.id for alert in log.in_order() if alert.status == RESOLVED)
    assert first == f"{case.prediction.id}/overdue/resolved" != second


def test_an_open_alert_quotes_the_present_due_date_and_last_booking(model):
    story, now = Story(model), MONDAY + 16 * DAY
    story.send(*flange(1, due=MONDAY + DAY), *traffic(MONDAY, now))
    sent = story.alerts.copy()
    # Orders wait far less after this step than after their release, so the stall still holds.
    story.send(Order("WO", now, MONDAY + 2 * DAY), Event("WO", "Material Issue", MONDAY + HOUR))
    alerts = story.case().alerts
    assert story.alerts == sent
    assert alerts["overdue"].message == "WO is overdue: it was due on Wed 04 Mar 2026 08:00."
    assert "no booking since Mon 02 Mar 2026 09:00" in alerts["stalled"].message


def test_a_cancelled_order_s_alerts_say_so(model):
    story = Story(model)
    story.send(*flange(due=MONDAY + HOUR))
    step = story.send(Order("WO", MONDAY + 5 * HOUR, status="cancelled"))
    assert [alert.message for alert in step.alerts] == ["WO was cancelled."] * 2


def test_a_step_from_a_zone_ahead_makes_no_order_overdue_before_its_time(model):
    story, due = Story(model), MONDAY + 10 * HOUR
    *steps, ahead = flange(4, due=due)
    story.now = steps[-1].timestamp
    story.send(*steps, replace(ahead, timestamp=story.now + 8 * HOUR))
    assert not story.told("overdue")
    assert all(alert.timestamp <= story.now for alert in story.alerts)
