import json
import os
import random

import pytest
from following import steps_of

from floorcast.eventlog import Order, read_log
from floorcast.stream.sources import watch

HEADER = "Work Order;Operation;End Time;Weight\n"


def text(*rows):
    """Each row is a case, a day in March and a weight."""
    return HEADER + "".join(f"WO-{c};Turning;{day:02}.03.2024 08:00;{w}\n" for c, day, w in rows)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "exports").mkdir()
    return tmp_path / "exports"


@pytest.mark.parametrize("name", ["{}.csv", "overwritten.csv"])
def test_nightly_windows_of_a_changing_table_give_that_table(folder, tmp_path, follow, name):
    chance, table = random.Random(name), []
    followed = follow(source=folder)
    for night in range(14, 26):
        if recent := [each for each in table if each[1] > night - 3]:
            table.remove(chance.choice(recent))
            chance.choice(recent)[2] = night
        table += [[chance.randrange(4), night - chance.randrange(2), 1] for _ in range(8)]
        (folder / name.format(night)).write_text(text(*(r for r in table if r[1] > night - 6)))
        followed.poll(times=2)
        if night % 5 == 0:
            next(folder.iterdir()).unlink()
            followed.restart()
    (tmp_path / "whole.csv").write_text(text(*table))
    assert followed.steps() == steps_of(read_log(tmp_path / "whole.csv").events())
    assert not followed.poll(times=2)


def test_a_few_rows_are_read_as_the_first_ones_were(folder, follow):
    (folder / "1.csv").write_text(text((1, 13, "2,5"), (2, 14, "3,5")))
    followed = follow(source=folder)
    followed.poll(times=2)
    followed.restart()
    (folder / "2.csv").write_text(
        "weight,Activity,Order,Timestamp\n1.250,Milling,WO-3,04.03.2024\n"
    )
    (event,) = followed.poll(times=2)
    assert (event.case_id, event.timestamp.month, event.attributes) == ("WO-3", 3, {"Weight": 1250})


def test_a_completion_finds_its_start_in_a_file_that_is_gone(folder, follow):
    header = "case_id,activity,timestamp,lifecycle\n"
    rows = "A,Sawing,2024-03-01,start\nA,Sawing,2024-03-02,complete\nA,Turning,2024-03-03,start\n"
    (folder / "1.csv").write_text(header + rows)
    followed = follow(source=folder)
    followed.poll(times=2)
    (folder / "1.csv").unlink()
    (folder / "2.csv").write_text(header + "A,Turning,2024-03-04,complete\n")
    (event,) = followed.poll(times=2)
    assert (event.start_timestamp.day, event.timestamp.day) == (3, 4)


def test_a_half_written_file_waits(folder, follow, monkeypatch):
    (folder / "1.csv").write_text(text((1, 13, 1)))
    followed, whole = follow(source=folder), text((2, 14, 125), (3, 15, 1))
    followed.poll(times=2)
    (folder / "2.csv").write_text(whole[: whole.index("125") + 2])
    assert not followed.poll(times=3)
    (folder / "2.csv").write_text(whole.rstrip())
    assert not followed.poll(times=2)
    monkeypatch.setattr(watch, "STALLED_SECONDS", 0)
    assert [each.attributes["Weight"] for each in followed.poll()] == [125, 1]


def test_at_the_start_the_time_that_a_file_has_stood_still_counts(folder, follow):
    (path := folder / "1.csv").write_text(text((1, 13, 1)))
    os.utime(path, (0, path.stat().st_mtime - 2 * watch.SETTLE_SECONDS))
    assert follow(source=folder, poll_seconds=30).poll()


def test_a_bad_file_is_reported_and_waits_while_the_others_go_on(folder, follow):
    (folder / "1.csv").write_text(text((1, 13, 1)))
    (folder / "2.csv").write_text(text((2, 14, 1), (3, 44, 1), (4, 16, 1)))
    followed = follow(source=folder)
    assert len(followed.poll(times=3, may_fail=True)) == 1
    assert "2.csv, line 3" in followed.follower.faults[0]
    (folder / "2.csv").write_text(text((2, 14, 1), (3, 15, 1)))
    assert len(followed.poll(times=2)) == 2


def test_an_old_export_that_is_touched_renamed_or_found_late_undoes_nothing(folder, follow):
    (folder / "2.csv").write_text(text((1, 13, 1), (2, 14, 1)))
    (folder / "3.csv").write_text(text((1, 13, 2), (2, 14, 1)))
    followed = follow(source=folder)
    followed.poll(times=2)
    os.utime(folder / "2.csv")
    assert not followed.poll(times=2)
    (folder / "2.csv").rename(folder / "read-2.csv")
    (folder / "1.csv").write_text(text((0, 12, 1), (1, 13, 0)))
    assert [each.case_id for each in followed.poll(times=2)] == ["WO-0"]


def test_a_missing_folder_is_reported_and_voids_nothing(folder, follow):
    (folder / "1.csv").write_text(text((1, 13, 1)))
    followed = follow(source=folder)
    followed.poll(times=2)
    folder.rename(folder.with_name("away"))
    assert not followed.poll(times=2, may_fail=True) and followed.follower.faults


def test_another_time_zone_moves_each_step_once(folder, follow):
    (folder / "1.csv").write_text(text(*((day % 3, day, 1) for day in range(1, 30))))
    followed = follow(source=folder)
    followed.poll(times=2)
    followed.restart(timezone="Asia/Tokyo")
    followed.poll()
    assert [step[1].hour for step in followed.steps()] == [23] * 29


def test_files_of_messages_keep_their_corrections_voids_and_orders(folder, follow):
    def write(name, *messages):
        lines = (
            json.dumps({"case_id": "A", "timestamp": "2024-03-01T08:00:00Z"} | m) for m in messages
        )
        (folder / name).write_text("\n".join(lines) + "\n")

    write("1.jsonl", *({"activity": step, "event_id": step[0]} for step in ("Sawing", "Turning")))
    followed = follow(source=folder)
    followed.poll(times=2)
    write("2.jsonl", {"type": "void", "event_id": "S"}, {"type": "order", "status": "held"})
    followed.poll(times=2)
    write("3.jsonl", {"activity": "Tapping", "event_id": "T"})
    followed.poll(times=2)
    (trace,) = read_log(folder).traces()
    assert [step[2] for step in followed.steps()] == [e.activity for e in trace] == ["Tapping"]
    assert followed.summary("A").status == "held"


def test_an_orders_file_among_the_exports_is_followed(folder, follow):
    (folder / "1.csv").write_text(text((1, 13, 1)))
    orders = folder / "orders.csv"
    orders.write_text("Work Order,Due Date\nWO-1,2024-04-01\nWO-2,2024-04-02\n")
    followed = follow(source=folder, orders=orders)
    assert [type(each) is Order for each in followed.poll(times=2)].count(True) == 2
    orders.write_text("Work Order,Due Date\nWO-1,2024-04-01\nWO-2,2024-04-22\nWO-3,2024-04-03\n")
    assert {m.case_id: m.due.day for m in followed.poll(times=2)} == {"WO-2": 22, "WO-3": 3}


@pytest.mark.parametrize("names", [("all.csv", "all.csv"), ("20240315.csv", "20240316.csv")])
def test_an_edit_counts_although_its_export_ends_earlier(folder, follow, names):
    (folder / names[0]).write_text(text((1, 13, 1), (2, 14, 1), (3, 15, 1)))
    followed = follow(source=folder)
    followed.poll(times=2)
    (folder / names[1]).write_text(text((1, 13, 7)))
    (event,) = followed.poll(times=2)
    assert (event.case_id, event.attributes) == ("WO-1", {"Weight": 7})


def test_a_first_fraction_in_a_column_sends_no_other_row_again(folder, follow):
    (folder / "1.csv").write_text(text((1, 13, 1), (2, 14, 1)))
    followed = follow(source=folder)
    followed.poll(times=2)
    (folder / "2.csv").write_text(text((1, 13, 1), (2, 14, 1), (3, 15, "2,5")))
    assert [each.case_id for each in followed.poll(times=2)] == ["WO-3"]
