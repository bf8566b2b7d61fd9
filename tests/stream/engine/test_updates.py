from collections import Counter

import pytest
from msgspec.structs import replace
from stories import DAY, HOUR, MINUTE, MONDAY, Story, flange

from floorcast.eventlog import Event, LogFormat, Order, Void
from floorcast.eventlog.history import CaseHistory

PACKED = {"activity": "Packing", "done": "packed", "ordered": "quantity", "share": 0.9}


def packing(hours, pieces):
    return Event("WO", "Packing", MONDAY + hours * HOUR, f"p{hours}", attributes={"packed": pieces})


def test_a_quantity_ends_a_case_until_a_booking_is_undone(model):
    story = Story(model, LogFormat(end_quantity=PACKED))
    paperwork = Event("WO", "Final Inspection", MONDAY + 2 * DAY)
    sent = [packing(9, 26), packing(10, 1), paperwork, Void("WO", MONDAY + 3 * DAY, "p10")]
    step = story.send(*flange(), *sent, Order("WO", MONDAY + 3 * DAY, attributes={"quantity": 20}))
    assert [not each.suffix for each in step.predictions[3:]] == [False, True, True, False, True]


def test_an_order_s_due_date_outlasts_the_steps_stale_copy(model):
    story, steps = Story(model), flange(5, due=MONDAY + DAY)
    story.send(*steps[:2], Order("WO", steps[1].timestamp, MONDAY + 9 * DAY), steps[3])
    assert story.case().due == MONDAY + 9 * DAY
    story.send(steps[2])  # late, so the case is rebuilt
    assert story.case().due == MONDAY + 9 * DAY
    story.send(replace(steps[4], due=MONDAY + 5 * DAY))
    assert story.case().due == MONDAY + 5 * DAY


def test_an_export_may_go_back_to_an_earlier_due_date(model):
    story, (first, second) = Story(model), (Order("WO", MONDAY, MONDAY + n * DAY) for n in (1, 2))
    assert story.send(first, second, first, first).repeats == 1
    assert (story.case().due, len(story.case().history().orders)) == (MONDAY + DAY, 2)


def test_a_release_reopens_what_the_erp_closed_but_not_what_the_floor_finished(model):
    story, later = Story(model), MONDAY + DAY
    story.send(*flange(), Order("WO", later, status="closed"), *flange(3, "done", final=True))
    story.send(*(Order(name, later + HOUR, status="released") for name in ("WO", "done")))
    assert [story.outlook(later, name).state for name in ("WO", "done")] == ["open", "ended"]


@pytest.mark.parametrize(
    ("by", "due", "days"),
    [({}, None, 9), ({"quantity": {"30": 2}}, None, 2), ({"part": {"Gear": 2}}, MONDAY + DAY, 1)],
)
def test_a_target_lead_time_stands_in_for_a_missing_due_date(model, by, due, days):
    story = Story(model, target_days=9, target_days_by=by)
    assert story.send(*flange(due=due)).predictions[-1].late_probability is not None
    assert story.case().due == MONDAY + days * DAY


@pytest.mark.parametrize(
    ("field", "value"),
    [("status", "paused"), ("route", "Sawing"), ("route", ["Sawing", " "]), ("due", "soon")],
)
def test_a_bad_order_message_is_refused_by_field_and_changes_nothing(model, field, value):
    story = Story(model)
    story.send(*flange())
    order = {"type": "order", "case_id": "WO", "timestamp": MONDAY + DAY, "due": MONDAY}
    step = story.send(order | {field: value})
    assert [each.field for each in step.rejections] == [field]
    assert story.engine.case("WO").dump() == story.records["WO"]
    assert not step.changed


@pytest.mark.parametrize("change", [{"quantity": 400}, {"priority": "rush"}])
def test_an_order_changes_a_started_case_and_stale_copies_do_not_undo_it(model, change):
    def left(*messages):
        return Story(model).send(*messages).predictions[-1].remaining_seconds

    steps = flange(5)
    order = Order("WO", steps[2].timestamp + MINUTE, attributes=change)
    changed = [replace(step, attributes=step.attributes | change) for step in steps]
    assert left(*steps[:3], order) == left(*steps[:2], changed[2]) != left(*steps[:3])
    assert left(*steps[:3], order, *steps[3:]) == left(*steps[:3], *changed[3:]) != left(*steps)


def test_a_step_that_changes_the_value_itself_has_the_last_word(model):
    story, steps = Story(model), flange(4)
    recounted = replace(steps[3], attributes={"quantity": 28})
    story.send(*steps[:3], Order("WO", steps[2].timestamp, attributes={"quantity": 400}), recounted)
    assert story.case().history().attributes()["quantity"] == 28


def test_a_changed_priority_chooses_another_target(model):
    story = Story(model, target_days=9, target_days_by={"priority": {"rush": 2}})
    story.send(*flange(), Order("WO", MONDAY + 5 * HOUR, attributes={"priority": "rush"}))
    assert story.case().due == MONDAY + 2 * DAY


def test_a_long_case_costs_no_square_when_it_is_resent_or_sent_newest_first(model, monkeypatch):
    steps = [Event("WO", "Turning", MONDAY + n * HOUR, f"e{n}") for n in range(2000)]
    in_order = Story(model).send(*steps).predictions[-1]
    work, read, add = Counter(), model.featurizer.read, CaseHistory.add
    monkeypatch.setattr(
        model.featurizer, "read", lambda events: work.update(read=len(events)) or read(events)
    )
    monkeypatch.setattr(CaseHistory, "add", lambda *given: work.update(added=1) or add(*given))

    story = Story(model)
    predictions = story.send(*reversed(steps)).predictions
    assert [each.position for each in predictions] == list(range(1, 2001))
    assert len({each.id for each in predictions}) == 2000
    assert predictions[-1] == replace(in_order, id=predictions[-1].id)
    assert story.case().events() == steps
    assert max(work.values()) < 6 * len(steps)
    work.clear()
    assert story.send(*steps).repeats == 2000
    assert work == {"added": 2000}


@pytest.mark.parametrize("steps_before", [0, 2])
def test_a_step_s_copy_of_any_earlier_order_undoes_no_change(model, steps_before):
    story, steps = Story(model), flange(5, due=MONDAY + DAY)
    time = steps[steps_before].timestamp - HOUR
    story.send(*steps[:steps_before])
    for n, quantity in enumerate((30, 60, 300)):
        due = MONDAY + (1 + 10 * n) * DAY
        story.send(Order("WO", time + n * MINUTE, due, attributes={"quantity": quantity}))
    current = replace(steps[-2], due=due, attributes={"quantity": 300})
    for step in (*steps[steps_before:-2], current, steps[-1]):
        story.send(step)
        story.restart()
        assert (story.case().due, story.case().history().attributes()["quantity"]) == (due, 300)
