import os
import random
import re
from datetime import datetime, timedelta

import pytest
from following import steps_of

from floorcast.eventlog import FloorcastError, LogFormat, Order, read_log

HEADER = "Work Order,Operation,End Time,Qty"


def row(day, case=None, step="Turning", quantity=1):
    return f"WO-{case or day},{step},{datetime(2024, 3, 1, 8) + timedelta(day - 1)},{quantity}"


@pytest.fixture
def folder(tmp_path):
    def write(*exports, header=HEADER):
        (tmp_path / "exports").mkdir(exist_ok=True)
        for number, rows in enumerate(exports):
            path = tmp_path / "exports" / f"{number}.csv"
            path.write_text("\n".join([header, *rows, ""]))
            os.utime(path, (number, number))
        return tmp_path / "exports"

    return write


@pytest.mark.parametrize(
    ("exports", "expected"),
    [
        pytest.param([[1, 2, 3], [2, 3, 4], [4, 5]], [1, 2, 3, 4, 5], id="overlapping"),
        pytest.param([[4, 5], [1, 2, 3], [2, 3, 4]], [1, 2, 3, 4, 5], id="copied in any order"),
        pytest.param([[1, 2, 2], [2, 2, 3]], [1, 2, 2, 3], id="identical rows"),
        pytest.param([[1, 2, 2], [1, 2, 3]], [1, 2, 3], id="one of two deleted"),
        pytest.param([[1, 2, 3, 4], [2, 4, 5]], [1, 2, 4, 5], id="deleted"),
        pytest.param([[1, 2, 3], [1, 2, 5]], [1, 2, 5], id="the last deleted"),
        pytest.param([[1, 2, 3], [1, 3, 4], [2, 3, 4, 5]], [1, 2, 3, 4, 5], id="restored"),
        pytest.param([[1, 3, 5], [2, 4, 6]], [1, 2, 3, 4, 5, 6], id="a file a machine"),
        pytest.param([[2, 3, 4], [1, 5]], [1, 2, 3, 4, 5], id="a late row"),
        pytest.param([range(1, 7), [1, 5, 6, 7]], range(1, 8), id="an old row exported again"),
        pytest.param([[1, 2], [], [3]], [1, 2, 3], id="a day with no rows"),
        pytest.param([range(1, 29), range(1, 30, 2)], range(1, 30), id="half is missing"),
    ],
)
def test_each_booking_counts_once(folder, exports, expected):
    log = read_log(folder(*([row(day) for day in days] for days in exports)))
    assert [event.case_id for event in log.events()] == [f"WO-{day}" for day in expected]


def test_the_later_export_holds_for_an_edited_row(folder):
    first = [row(1), row(2, quantity=5), row(3), row(4)]
    second = [row(1), row(2, quantity=7), row(4), row(5, case=3)]
    read = [
        (e.case_id, e.timestamp.day, e.attributes["Qty"])
        for e in read_log(folder(first, second)).events()
    ]
    assert read == [("WO-1", 1, 1), ("WO-2", 2, 7), ("WO-4", 4, 1), ("WO-3", 5, 1)]


def test_a_mistyped_date_does_not_make_an_export_the_latest(folder):
    rows = [row(day, f"{day}-{n}") for day in range(1, 7) for n in range(8)]
    log = read_log(folder([*rows[:40], row(300, "typo")], rows))
    assert len(log.frame.filter(log.frame["case_id"] != "WO-typo")) == len(rows)


def test_many_mistyped_dates_delete_no_row_of_an_export_with_a_later_name(folder):
    rows = [row(day, f"{day}-{n}") for day in range(1, 7) for n in range(1, 9)]
    path = folder([*rows[:40], *(row(30, f"typo-{n}") for n in range(8))], rows)
    for number in (0, 1):
        (path / f"{number}.csv").rename(path / f"2024-03-0{5 + number}.csv")
    assert (~read_log(path).frame["case_id"].str.contains("typo")).sum() == len(rows)


def test_an_export_of_changes_deletes_nothing(folder):
    log = read_log(
        folder([row(1), row(2), row(3)], [row(1, quantity=7), row(2, quantity=7), row(4)])
    )
    assert log.frame["Qty"].to_list() == [7, 7, 1, 1]


def test_a_row_with_an_id_may_change_anything(folder):
    exports = [f"{row(1, 1)},a", f"{row(2, 1)},b"], [f"{row(9, 1, 'Milling')},a"]
    log = read_log(folder(*exports, header=f"{HEADER},Booking ID"))
    assert [(e.event_id, e.activity) for e in log.events()] == [("b", "Turning"), ("a", "Milling")]


def test_rows_with_ids_that_are_moved_to_another_order_leave_the_wrong_one(folder):
    exports = (
        [f"{row(day, case if day in (2, 3) else 1)},id-{day}" for day in range(1, 9)]
        for case in ("typo", 1)
    )
    log = read_log(folder(*exports, header=f"{HEADER},Booking ID"))
    assert log.frame["case_id"].to_list() == ["WO-1"] * 8


def test_a_file_of_corrections_counts_with_a_date_in_its_name_and_is_noted_without(folder):
    path = folder([row(1), row(2), row(3)], [row(1, quantity=7)])
    log = read_log(path)
    assert log.frame["Qty"].to_list() == [1, 1, 1]
    assert "1 rows of 1.csv differ from 0.csv, which holds" in log.notes[0]
    (path / "1.csv").rename(path / "mended 2024-03-04.csv")
    assert read_log(path).frame["Qty"].to_list() == [7, 1, 1]


def test_an_export_of_open_orders_does_not_delete_the_finished_ones(folder):
    done, open_ = [row(2, "A"), row(3, "A")], [row(day, "B") for day in (1, 4, 5)]
    assert len(read_log(folder(done + open_, [*open_, row(6, "B")]))) == 6


def test_files_are_read_together_and_each_loses_its_own_margins(folder):
    path = folder()
    (path / "a.csv").write_text(
        "Bookings\n\nWork Order;Operation;End Time;Status\nWO-1;Turning;03.04.2024 08:00;start\n"
        "WO-2;Turning;03.04.2024 08:30;start\nWO-2;Turning;03.04.2024 09:00;complete\nTotal;;;\n"
    )
    (path / "b.csv").write_text(
        "STATUS,Order,Activity,Timestamp\ncomplete,WO-1,Turning,13.04.2024 08:00\n"
    )
    for name in ("b.csv.part", "~$a.xlsx", "README.txt"):
        (path / name).write_text("nothing")
    log = read_log(path)
    times = [
        (e.case_id, f"{e.start_timestamp:%m-%d}", f"{e.timestamp:%m-%d}") for e in log.events()
    ]
    assert times == [("WO-2", "04-03", "04-03"), ("WO-1", "04-03", "04-13")]
    assert "Left out 'README.txt', 'b.csv.part'" in log.notes[0]


def test_nightly_windows_of_a_changing_table_give_the_last_table(folder, tmp_path):
    chance, table, exports = random.Random(1), [], []
    for night in range(1, 25):
        recent = [each for each in table if each[0] > night - 3]
        if recent:
            table.remove(chance.choice(recent))
            chance.choice(recent)[2] += 1
        table += [[night - chance.randrange(3), f"{night}-{n}", 1] for n in range(8)]
        exports.append([row(day, case, quantity=q) for day, case, q in table if day > night - 6])
    whole = tmp_path / "whole.csv"
    whole.write_text("\n".join([HEADER, *(row(d, case, quantity=q) for d, case, q in table)]))
    assert steps_of(read_log(folder(*exports)).events()) == steps_of(read_log(whole).events())


def test_an_error_names_the_file_and_its_line(folder):
    with pytest.raises(FloorcastError, match=re.escape("1.csv, line 3, column 'End Time'")):
        read_log(folder([row(1), row(2)], [row(3), "WO-9,Turning,soon,1"]))


def test_a_folder_with_no_export_is_refused(folder):
    with pytest.raises(FloorcastError, match="exports: the folder holds no export"):
        read_log(folder())


def test_orders_may_be_a_folder_or_lie_among_the_exports(folder, tmp_path):
    log, orders = folder([row(1), row(2)]), tmp_path / "orders"
    orders.mkdir()
    (orders / "2024-03-02.csv").write_text("Work Order,Due Date\nWO-2,2024-05-20\n")
    (orders / "2024-03-01.csv").write_text("Work Order,Due Date\nWO-1,2024-05-01\nWO-2,2024-05-02")

    def dues(place):
        messages = read_log(log, LogFormat(orders=place)).messages()
        return {each.case_id: each.due.day for each in messages if isinstance(each, Order)}

    assert dues(orders) == {"WO-1": 1, "WO-2": 20}
    assert dues((orders / "2024-03-02.csv").rename(log / "orders.csv")) == {"WO-2": 20}
