"""The verifier must pass a right run and name each kind of fault in a wrong one."""

import json
from collections import Counter, defaultdict

import pytest
from chaos.verifier import verify
from chaos.workload import messages

ARRIVED = [sent.raw for sent in messages(600, seed=3, open_cases=10)]


class Run:
    """A toy runner whose forecast depends on the whole history of a case."""

    def __init__(self, arrived):
        self.predictions, self.rejected, self.cases = [], [], defaultdict(list)
        for raw in arrived:
            if b'"Step ' in raw or b'"activity"' not in raw:
                self.rejected.append(raw)
                continue
            event = json.loads(raw)
            events = self.cases[event["case_id"]]
            if "event_id" not in event or event not in events:
                events.append(event)
                events.sort(key=lambda event: event["timestamp"])
                self.predictions.append(predict(events))

    def report(self):
        return verify(
            ARRIVED,
            map(json.dumps, self.predictions),
            map(json.dumps, Run(ARRIVED).predictions),
            cases=(json.dumps({"events": events}) for events in self.cases.values()),
            rejected=self.rejected,
        )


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


def place_of_an_event_without_id():
    places = enumerate(ARRIVED)
    return next(i for i, raw in places if b"resource" in raw and b"event_id" not in raw)


def test_the_workload_is_seeded_and_untidy():
    assert [sent.raw for sent in messages(600, seed=3, open_cases=10)] == ARRIVED
    assert [sent.raw for sent in messages(600, seed=4, open_cases=10)] != ARRIVED
    run = Run(ARRIVED)
    report = run.report()
    assert report.resent_events > 0 and report.malformed > 0
    assert report.events + report.resent_events + report.malformed == len(ARRIVED)
    assert any(n > 1 and b"event_id" not in raw for raw, n in Counter(ARRIVED).items())
    events = [json.loads(raw) for raw in dict.fromkeys(ARRIVED) if raw not in run.rejected]
    assert events != sorted(events, key=lambda event: event["timestamp"])


def test_a_right_run_passes_with_repeats_and_float_noise():
    run = Run(ARRIVED)
    noise = {"end_probability": 0.1001, "next_activities": ranking(A=0.5, C=0.2001, D=0.2)}
    run.predictions += [prediction | noise for prediction in run.predictions[:50]]
    run.predictions[7]["remaining_seconds"]["p90"] += 3
    report = run.report()
    assert not report.faults and report.repeated_outputs == 50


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
        {"suffix": []},
        {"compliant": True},
    ],
)
def test_a_prediction_unlike_the_reference_is_found(change):
    run = Run(ARRIVED)
    run.predictions[0] |= change
    assert run.report().faults == {"differs from the reference": 1}
