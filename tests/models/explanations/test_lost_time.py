from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from floorcast.eventlog import Event
from floorcast.eventlog.working_time import Period, WorkingTime
from floorcast.models import explain

TUESDAY = datetime(2026, 1, 6, 8, tzinfo=UTC)
FRIDAY_NIGHT = datetime(2026, 1, 9, 21, 30, tzinfo=UTC)


def order(*hours, start=TUESDAY):
    """An order whose first steps were done so many hours after the start."""
    attributes = {"family": "Shaft", "material": "Steel", "quantity": 20}
    return [
        Event("WO", activity, start + timedelta(hours=after), attributes=attributes)
        for activity, after in zip(
            ["Order Release", "Material Issue", "Sawing"], hours, strict=False
        )
    ]


def test_a_long_wait_for_material_is_told_as_lost_time(model):
    explanation = explain(model, order(0, 30, 31))
    [lost] = explanation.lost_time
    assert (lost.kind, lost.activity, lost.position) == ("step", "Material Issue", 2)
    assert lost.hours == pytest.approx(22)  # The shop is closed for eight hours a night.
    times = np.array([[event.timestamp.timestamp() for event in t[:2]] for t in model.cases()])
    usual = np.median(np.diff(model.working_time().worked(times))) / 3600
    assert lost.usual_hours == pytest.approx(usual, rel=0.05)
    assert lost.label.startswith("Material Issue took 22.0 working hours, where")
    [factor] = [factor for factor in explanation.factors if factor.position == 2]
    assert factor.label == "what step 2, Material Issue, foretells"


def test_the_worst_loss_comes_first_and_may_be_the_present_wait(model):
    events = order(0, 30, 80)
    losses = explain(model, events, now=TUESDAY + timedelta(days=21)).lost_time
    assert [(lost.kind, lost.position) for lost in losses] == [
        ("wait", 3),
        ("step", 3),
        ("step", 2),
    ]
    assert losses[0].label.startswith("Since Sawing it has waited")


def test_a_weekend_and_a_closure_are_no_lost_time(model):
    assert explain(model, order(0, 57, start=FRIDAY_NIGHT)).lost_time == []
    events, now = order(0, 1), TUESDAY + timedelta(days=14, hours=2)
    closure = Period(events[-1].timestamp.timestamp(), now.timestamp() - 3600, available=False)
    closed = WorkingTime(model.working_time().timetable, [closure])
    assert [lost.kind for lost in explain(model, events, now=now).lost_time] == ["wait"]
    assert explain(model, events, working_time=closed, now=now).lost_time == []
