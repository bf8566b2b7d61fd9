"""The verifier's checks of one case's alerts, from their JSON alone.

Whatever the order in which sources are read:

- A repeat under one id has the same content.
- Each kind and rule alternates between raised and resolved.
- An alert names one of its case's predictions, and no case is overdue before a due date it had.
- The alerts that the feed leaves open are those that are open in the stored case.
- An ended case has none of the kinds that an end resolves.

Some alerts rightly differ from an undisturbed run's. Those in `TIMED_KINDS` fire on the plant's
clock, which other cases move. If a case's source lags, its timer can fire before the step that
would have stopped it arrives, and after a late step its timers wait. So they must equal the
undisturbed run's only if that run took all messages in the same order, and the wall clock fired
none (`quiet_feed_hours = 0`). In any other order, those that the undisturbed run raised on a
message itself must be open by then, and so must those that it raised in a silence that went on
for `LONGEST_LAG` before their case was probably done, since no alert is raised after that. All
other kinds follow from the case's own messages, and must always be equal.

`drift` is judged over a window of many cases and on Kafka by one worker from its share of
them. It is checked for repeats alone.
"""

import re
from collections import defaultdict
from datetime import datetime, timedelta

TIMED_KINDS = {"late_risk", "overdue", "stalled"}
RESOLVED_BY_AN_END = TIMED_KINDS | {"unusual_step", "off_plan"}
# The last digits of a forecast can tip it over a threshold, or a timer past a message.
TIPPED_BY_FORECASTS = {"late_risk", "stalled", "unusual_step", "rule_at_risk"}
SECONDS_TOLERANCE = 2
# Steps come up to 12 hours late, and a worker takes about 17 hours of one source at a time.
LONGEST_LAG = timedelta(days=2)
FORECAST_FIGURES = re.compile(r"\d+(?=%)|(?<=finish on ).*|(?<=takes over ).*")


def check_alerts(case_id, found, events, predictions, same_order, report):
    """`found` has the case's "alerts", "reference alerts" and "stored" records."""
    alerts = _by_subject(_without_repeats(found["alerts"], report))
    reference = _by_subject(found["reference alerts"])
    revisions = {prediction["id"]: place for place, prediction in enumerate(predictions)}
    for subject in alerts.keys() | reference.keys():
        ours, theirs = alerts[subject], reference[subject]
        if invented := [a for a in ours if case_id and _is_invented(a, events, revisions)]:
            report.fault("alert invented", invented[0])
        elif not _alternate(ours):
            report.fault("alerts do not alternate", [alert["id"] for alert in ours])
        elif same_order or subject[0] not in TIMED_KINDS:
            _check_equal(subject[0], ours, theirs, report)
        else:
            _check_none_lost(ours, theirs, events, revisions, report)

    still_open = [each[-1] for each in alerts.values() if each and each[-1]["status"] == "raised"]
    if any(event.get("final") for event in events):
        for alert in still_open:
            if alert["kind"] in RESOLVED_BY_AN_END:
                report.fault("alert outlives its case", alert)
    for case in found["stored"]:
        stored = {alert["id"] for alert in case["alerts"] if alert["kind"] != "drift"}
        if stored != (sent := {alert["id"] for alert in still_open}):
            report.fault("alerts stored wrongly", f"{case_id} holds {stored}, and sent {sent}")


def _without_repeats(alerts, report):
    first = {}
    for alert in alerts:
        earlier = first.setdefault(alert["id"], alert)
        if earlier is alert:
            report.alerts[alert["kind"], alert["status"]] += 1
        else:
            report.repeated_alerts += 1
            if not _agree(earlier, alert):
                report.fault("one id for two alerts", (earlier, alert))
    return first.values()


def _by_subject(alerts):
    subjects = defaultdict(list)
    for alert in alerts:
        if alert["kind"] != "drift":
            subjects[alert["kind"], alert.get("rule")].append(alert)
    return subjects


def _prediction_id(alert):
    """An alert's id starts with that of its case's latest prediction."""
    return alert["id"].rpartition(f"/{alert['kind']}/")[0]


def _is_invented(alert, events, revisions):
    if _prediction_id(alert) not in revisions:
        return True
    if (alert["kind"], alert["status"]) != ("overdue", "raised"):
        return False
    applied = events[: revisions[_prediction_id(alert)] + 1]
    return not any(_time(event, "due") < _time(alert) for event in applied if "due" in event)


def _alternate(alerts):
    return all(a["status"] == ("raised", "resolved")[place % 2] for place, a in enumerate(alerts))


def _check_equal(kind, ours, theirs, report):
    if len(ours) == len(theirs) and all(map(_agree, ours, theirs)):
        return
    if kind in TIPPED_BY_FORECASTS:
        report.tipped_alerts += 1
        report.examples.setdefault("tipped alerts", (ours, theirs))
    else:
        report.fault("alerts differ from the reference", (ours, theirs))


def _check_none_lost(ours, theirs, events, revisions, report):
    for place, alert in enumerate(theirs):
        revision = revisions.get(_prediction_id(alert))
        if alert["status"] != "raised" or revision not in range(len(events)):
            continue
        is_by_message = _time(alert) == _time(events[revision])
        following = [*theirs[place + 1 : place + 2], *events[revision + 1 : revision + 2]]
        if following and "probably_done" in alert:
            following.append(alert["probably_done"])
        lasts = following and min(map(_time, following)) - _time(alert) > LONGEST_LAG
        if is_by_message or lasts:
            before = [each for each in ours if revisions[_prediction_id(each)] < revision]
            was_open = before and before[-1]["status"] == "raised"
            if not was_open and alert["id"] not in (each["id"] for each in ours):
                report.fault("alert lost", alert)


def _agree(ours, theirs):
    """The figures in a message come from a forecast, whose last digits can round either way."""

    def without_figures(alert):
        message = FORECAST_FIGURES.sub("", alert["message"])
        return alert | {"timestamp": None, "probably_done": None, "message": message}

    apart = abs((_time(ours) - _time(theirs)).total_seconds())
    return apart <= SECONDS_TOLERANCE and without_figures(ours) == without_figures(theirs)


def _time(message, field="timestamp"):
    return datetime.fromisoformat(message[field])
