"""The verifier must pass a right run and name each kind of fault in a wrong one."""

import json
from collections import Counter, defaultdict
from datetime import datetime, timedelta

import pytest
from chaos.verifier import verify
from chaos.workload import messages

ARRIVED = [sent.raw for sent in messages(6000, seed=3, open_cases=10)]


class Run:
    """A toy runner whose forecasts and alerts depend on the whole history of a case."""

    def __init__(self, arrived):
        self.predictions, self.rejected, self.cases = [], [], defaultdict(list)
        self.alerts, self.open_alerts = [], defaultdict(dict)
        for raw in arrived:
            if b'"Step ' in raw or b'"activity"' not in raw:
                self.rejected.append(raw)
                continue
            event = json.loads(raw)
            events = self.cases[event["case_id"]]
            if "event_id" not in event or event not in events:
                if events and time_of(event) > (stalls := time_of(events[-1]) + timedelta(days=1)):
                    self.judge(events, stalls, stalled=True)
                events.append(event)
                events.sort(key=lambda event: event["timestamp"])
                self.predictions.append(predict(events))
                goes_on, due = "final" not in event, max(e.get("due", "") for e in events)
                overdue = goes_on and "" < due < event["timestamp"]
                unusual = goes_on and [e["activity"] for e in events[-3:]] == ["Packing"] * 3
                now = time_of(event)
                self.judge(events, now, stalled=False, overdue=overdue, unusual_step=unusual)

    def judge(self, events, time, **kinds):
        case_id = events[0]["case_id"]
        for kind, holds in kinds.items():
            if holds != (kind in self.open_alerts[case_id]):
                status = "raised" if holds else "resolved"
                name = f"{case_id}/{len(events)}/{kind}/{status}"
                alert = {"id": name, "kind": kind, "status": status, "case_id": case_id}
                words = f"{case_id} is 60% likely to be {kind}."
                self.alerts.append(alert | {"timestamp": time.isoformat(), "message": words})
                if not self.open_alerts[case_id].pop(kind, None):
                    self.open_alerts[case_id][kind] = {"id": name, "kind": kind}

    def pairs(self, kind):
        """Raised alerts with their resolutions, for ended cases that have no others of the kind."""
        cases = defaultdict(list)
        for alert in self.alerts:
            if alert["kind"] == kind:
                cases[alert["case_id"]].append(alert)
        has_ended = (name for name in cases if "final" in self.cases[name][-1])
        return [cases[name] for name in has_ended if len(cases[name]) == 2]

    def pair(self, kind):
        return self.pairs(kind)[0]

    def report(self, same_order=True):
        stored = (
            {"events": events, "alerts": list(self.open_alerts[name].values())}
            for name, events in self.cases.items()
        )
        return verify(
            ARRIVED,
            map(json.dumps, self.predictions + self.alerts),
            map(json.dumps, UNDISTURBED.predictions + UNDISTURBED.alerts),
            cases=map(json.dumps, stored),
            rejected=self.rejected,
            same_order=same_order,
        )


def time_of(message):
    return datetime.fromisoformat(message["timestamp"])


def predict(events):
    case_id, last = events[0]["case_id"], events[-1]
    return {
        "id": f"{case_id}/{len(events)}",
        "case_id": case_id,
        "position": len(events),
        "timestamp": last["timestamp"],
        "next_activities": ranking(A=0.5, B=0.2, C=0.2),
        "end_probability": 0.1,
        "remaining_seconds": {"p10": 100.0, "p50": 1000.0 * len(events), "p90": 1e5},
        "late_probability": None,
        "suffix": [{"activity": last["activity"]}],
    }


def ranking(**chances):
    return [{"activity": name, "probability": chance} for name, chance in chances.items()]


UNDISTURBED = Run(ARRIVED)


def place_of_an_event_without_id():
    places = enumerate(ARRIVED)
    return next(i for i, raw in places if b"resource" in raw and b"event_id" not in raw)


def test_the_workload_is_seeded_and_untidy():
    assert [sent.raw for sent in messages(6000, seed=3, open_cases=10)] == ARRIVED
    assert [sent.raw for sent in messages(6000, seed=4, open_cases=10)] != ARRIVED
    run = Run(ARRIVED)
    report = run.report()
    assert report.resent_events > 0 and report.malformed > 0
    assert report.events + report.resent_events + report.malformed == len(ARRIVED)
    assert any(n > 1 and b"event_id" not in raw for raw, n in Counter(ARRIVED).items())
    events = [json.loads(raw) for raw in dict.fromkeys(ARRIVED) if raw not in run.rejected]
    assert events != sorted(events, key=lambda event: event["timestamp"])
    assert all(report.alerts[kind, "resolved"] for kind in ("overdue", "stalled", "unusual_step"))


def test_a_right_run_passes_with_repeats_and_float_noise():
    run = Run(ARRIVED)
    noise = {"end_probability": 0.1001, "next_activities": ranking(A=0.5, C=0.2001, D=0.2)}
    run.predictions += [prediction | noise for prediction in run.predictions[:50]]
    run.predictions[7]["remaining_seconds"]["p90"] += 3
    run.alerts += [a | {"message": a["message"].replace("60%", "61%")} for a in run.alerts[:20]]
    report = run.report()
    assert not report.faults and (report.repeated_outputs, report.repeated_alerts) == (50, 20)


def test_a_lost_event_is_found():
    place = place_of_an_event_without_id()
    assert Run(ARRIVED[:place] + ARRIVED[place + 1 :]).report().faults.keys() == {
        "lost",
        "stored wrongly",
    }


def test_an_event_applied_twice_is_found():
    place = place_of_an_event_without_id()
    assert Run(ARRIVED[: place + 1] + ARRIVED[place:]).report().faults.keys() == {
        "applied twice",
        "stored wrongly",
    }


def test_a_loss_that_a_double_hides_is_found():
    run = Run(ARRIVED)
    run.cases["WO-1"][1] = run.cases["WO-1"][0]
    assert run.report().faults == {"stored wrongly": 1}


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("lost", lambda run: run.predictions.pop(20)),
        ("out of order", lambda run: run.predictions.append(run.predictions.pop(0))),
        ("repeated under another id", lambda run: repeat(run, id="new")),
        ("one id for two outputs", lambda run: repeat(run, end_probability=0.3)),
        ("applied twice", lambda run: repeat(run, id="new", case_id="never sent")),
        ("not rejected", lambda run: run.rejected.pop()),
        ("wrongly rejected", lambda run: run.rejected.append(ARRIVED[0])),
    ],
)
def test_damaged_output_is_found(kind, damage):
    run = Run(ARRIVED)
    damage(run)
    assert run.report().faults == {kind: 1}


def repeat(run, **changes):
    run.predictions.append(run.predictions[20] | changes)


@pytest.mark.parametrize(
    "change",
    [
        {"id": "other"},
        {"timestamp": "2001-01-01T00:00:00Z"},
        {"end_probability": 0.11},
        {"late_probability": 0.0},
        {"remaining_seconds": {"p10": 100.0, "p50": 1000.0, "p90": 1.01e5}},
        {"next_activities": ranking(B=0.5, A=0.2, C=0.2)},
        {"next_activities": ranking(D=0.5, B=0.2, C=0.2)},
        {"next_activities": []},
        {"compliant": True},
    ],
)
def test_a_prediction_unlike_the_reference_is_found(change):
    run = Run(ARRIVED)
    run.predictions[0] |= change
    assert run.report().faults == {"differs from the reference": 1}


def test_more_than_a_few_other_suffixes_are_found():
    run = Run(ARRIVED)
    for prediction in run.predictions[:10]:
        prediction["suffix"] = []
    assert run.report().faults == {"differs from the reference": 1}


def drop(run, *alerts):
    for alert in alerts:
        run.alerts.remove(alert)


def shifted(alert, **time):
    return {"timestamp": (time_of(alert) + timedelta(**time)).isoformat()}


def raise_again(run):
    raised, resolved = run.pair("overdue")
    again = resolved | {"id": resolved["id"].replace("resolved", "raised"), "status": "raised"}
    run.alerts.insert(run.alerts.index(raised) + 1, again)


def never_resolve(run):
    raised, resolved = run.pair("overdue")
    drop(run, resolved)
    run.open_alerts[raised["case_id"]]["overdue"] = raised


def repeat_alert(run, **changes):
    run.alerts.append(run.pair("overdue")[0] | changes)


def store_unsent(run):
    run.open_alerts["WO-1"]["stalled"] = {"id": "WO-1/1/stalled/raised", "kind": "stalled"}


def store_none(run):
    next(alerts for alerts in run.open_alerts.values() if alerts).clear()


def invent_for_unknown_message(run):
    raised, _ = run.pair("stalled")
    raised["id"] = f"{raised['case_id']}/99/stalled/raised"


def invent_silent_feed(run):
    repeat_alert(run, id="feed_silent/1/raised", kind="feed_silent", case_id="")


def raise_before_due(run):
    raised, _ = run.pair("overdue")
    raised |= shifted(raised, days=-60)


@pytest.mark.parametrize("same_order", [True, False])
@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("one id for two alerts", lambda run: repeat_alert(run, message="Other words.")),
        ("one id for two alerts", lambda run: repeat_alert(run, timestamp="2021-01-01T00:00:00Z")),
        ("alerts do not alternate", raise_again),
        ("alerts do not alternate", lambda run: drop(run, run.pair("stalled")[0])),
        ("alert outlives its case", never_resolve),
        ("alerts stored wrongly", store_unsent),
        ("alerts stored wrongly", store_none),
        ("alert invented", invent_for_unknown_message),
        ("alert invented", raise_before_due),
        ("alerts differ from the reference", invent_silent_feed),
        ("alerts differ from the reference", lambda run: drop(run, *run.pair("unusual_step"))),
    ],
)
def test_damaged_alerts_are_found_in_any_order_of_arrival(kind, damage, same_order):
    run = Run(ARRIVED)
    damage(run)
    assert run.report(same_order).faults[kind] == 1


def test_a_lost_alert_that_a_message_raises_is_found_in_any_order_of_arrival():
    run = Run(ARRIVED)
    drop(run, *run.pair("overdue"))
    assert run.report(same_order=True).faults == {"alerts differ from the reference": 1}
    assert run.report(same_order=False).faults == {"alert lost": 1}


def test_a_lost_alert_of_a_long_silence_is_found_in_any_order_of_arrival():
    run = Run(ARRIVED)
    drop(run, *max(run.pairs("stalled"), key=lambda pair: time_of(pair[1]) - time_of(pair[0])))
    assert run.report(same_order=False).faults == {"alert lost": 1}


def test_an_alert_need_not_be_raised_for_a_case_that_is_soon_probably_done(monkeypatch):
    run = Run(ARRIVED)
    raised, resolved = max(run.pairs("stalled"), key=lambda p: time_of(p[1]) - time_of(p[0]))
    drop(run, raised, resolved)
    [theirs] = [each for each in UNDISTURBED.alerts if each["id"] == raised["id"]]
    for hours, faults in ((1, {}), (60, {"alert lost": 1})):
        monkeypatch.setitem(theirs, "probably_done", shifted(raised, hours=hours))
        assert run.report(same_order=False).faults == faults


def postpone(run):
    raised, _ = run.pair("stalled")
    raised |= shifted(raised, minutes=15)


def drop_briefest(run):
    drop(run, *min(run.pairs("stalled"), key=lambda pair: time_of(pair[1]) - time_of(pair[0])))


@pytest.mark.parametrize("change", [postpone, drop_briefest])
def test_what_timers_raise_may_differ_only_in_another_order_of_arrival(change):
    run = Run(ARRIVED)
    change(run)
    assert run.report(same_order=True).faults == {"alerts differ from the reference": 1}
    assert not run.report(same_order=False).faults
