from datetime import UTC, datetime, timedelta

from planning_pages import NOW

from floorcast.eventlog import Availability
from floorcast.stream.board import availability

PATH = "/board/availability"
CLOSURE = {"available": False, "start": "2026-01-07T20:00", "end": "2026-02-06T06:00"}


def entries(board):
    return board.get(PATH).json()["entries"]


def test_a_closure_moves_the_finish_until_it_is_withdrawn(open_board):
    board = open_board("Asia/Tokyo")
    board.send(board.step("WO", due=20), *board.present())
    before = board.order("WO")["outlook"]
    added = board.http.post(PATH, json=CLOSURE)
    assert added.status_code == 202 and entries(board) == [added.json()]
    assert added.json()["start"] == "2026-01-07T11:00:00Z"
    closed = board.order("WO")["outlook"]
    assert closed["finish"]["p50"] > "2026-02-05" > before["finish"]["p90"]
    assert [alert["kind"] for alert in closed["alerts"]] == ["late_risk"]

    # A form that is sent twice makes one entry.
    assert board.http.post(PATH, json=CLOSURE).json() == added.json()
    own, longer = {"id": added.json()["id"]}, CLOSURE | {"end": "2026-03-01T00:00:00Z"}
    assert board.http.put(PATH, params=own, json=longer).status_code == 202
    assert [each["end"] for each in entries(board)] == [longer["end"]]
    assert board.order("WO")["outlook"]["finish"]["p50"] > "2026-03-01"

    assert board.http.delete(PATH, params=own).status_code == 202
    after = board.order("WO")["outlook"]
    assert (entries(board), after["alerts"]) == ([], [])
    assert after["finish"]["p50"][:13] == before["finish"]["p50"][:13]
    assert board.http.put(PATH, params=own, json=longer).status_code == 404


def test_what_another_system_has_sent_is_shown_and_left_alone(board):
    week = board.now, board.now + timedelta(7)
    old = Availability(board.now, False, *(each - timedelta(15) for each in week), event_id="old")
    named = Availability(board.now, False, *week, event_id="stocktaking")
    board.send(old, named, Availability(board.now, True, *week, "board-saw"), *board.present())
    listed = entries(board)
    assert [each["is_from_board"] for each in listed] == [False, False]
    for own in ({"id": each["id"]} for each in listed):
        assert board.http.delete(PATH, params=own).status_code == 409
        assert board.http.put(PATH, params=own, json=CLOSURE).status_code == 409
    assert entries(board) == listed


def test_a_wrong_entry_is_refused_with_its_reason(board, monkeypatch):
    board.send(*board.present())
    faults = {
        "end must be after the start": {"end": CLOSURE["start"]},
        "at most 92 days": {"end": "9999-12-31T23:59:59-12:00"},
        "(07 Jan 2026) to 731 days after": {"start": "0001-01-01T00:00"},
        "no machine or work centre 'Mill 9'": {"resource": "Mill 9"},
        "Extra inputs": {"machine": "Mill 1"},
        "at least 1 character": {"resource": ""},
    }
    for reason, fault in faults.items():
        answer = board.http.post(PATH, json=CLOSURE | fault)
        assert answer.status_code == 422 and reason in answer.text
    assert entries(board) == []

    monkeypatch.setattr(availability, "MAX_ENTRIES", 1)
    board.http.post(PATH, json=CLOSURE).raise_for_status()
    assert "Withdraw one" in board.http.post(PATH, json=CLOSURE | {"available": True}).text


def test_a_change_holds_though_the_entry_came_from_a_board_whose_clock_is_ahead(board):
    ahead, week = datetime.now(UTC) + timedelta(hours=1), (board.now, board.now + timedelta(7))
    board.send(Availability(ahead, False, *week, event_id="board-1"), *board.present())
    board.http.delete(PATH, params={"id": "board-1"}).raise_for_status()
    assert entries(board) == []


def test_a_centre_that_is_down_holds_up_the_orders_that_wait_there(job_shop):
    def finishes():
        orders = job_shop.orders(work_centre=centre)["orders"]
        return [job_shop.order(each["case_id"])["outlook"]["finish"]["p50"] for each in orders]

    centre = "Hobbing"
    offered = job_shop.get(PATH).json()["centres"]
    assert {"centre": centre, "machines": ["Hobber 1", "Hobber 2"]} in offered
    end = NOW + timedelta(60)
    assert min(finishes()) < end.isoformat()
    down = {"resource": centre, "available": False, "start": f"{NOW}", "end": f"{end}"}
    job_shop.http.post(PATH, json=down).raise_for_status()
    assert sorted(finishes())[len(finishes()) // 2] > end.isoformat()
