"""The planned hours and resources of an orders file that has a row for each operation."""

import json
from datetime import timedelta

import pytest
import xlsxwriter

from floorcast.eventlog import FloorcastError, LogFormat, PlannedStep, read_log, write_log
from floorcast.eventlog.files.summary import describe
from floorcast.eventlog.history import CaseHistory

LOG = [
    {"case_id": "WO-1", "activity": "Saw", "timestamp": "2024-03-11 08:00", "resource": "Saw 1"},
    {"case_id": "WO-9", "activity": "Mill", "timestamp": "2024-03-12 08:00", "resource": "Mill 2"},
]
# Each file plans 400 pieces: 0.5 h and 0.15 min a piece to saw, 2 h and 5.7 min a piece to mill.
PLAN = [PlannedStep("Saw", "Saw 1", 1.5), PlannedStep("Mill", "Mill 2", 40)]
ROUTINGS = {
    "SAP": "AUFNR;VORNR;LTXA1;ARBPL;MGVRG;BMSCH;VGW01;VGE01;VGW02;VGE02;VGW03;VGE03;ISM02\n"
    "WO-1;0020;Mill;Mill 2;400,000;100,000;2,000;H;9,500;STD;1,000;H;0,000\n"
    "WO-1;0010;Saw;Saw 1;400,000;1,000;30,000;MIN;0,000;MIN;0,150;MIN;7,000\n",
    "Business Central": "Prod. Order No.,Operation No.,Description,Work Center No.,Setup Time,"
    "Run Time,Wait Time,Wait Time Unit of Meas. Code,Setup Time Unit of Meas. Code,"
    "Run Time Unit of Meas. Code,Lot Size,Input Quantity\n"
    "WO-1,10,Saw,Saw 1,30,0.15,1,HOURS,MINUTES,MINUTES,0,400\n"
    "WO-1,20,Mill,Mill 2,2,57,3,HOURS,HOURS,MINUTES,10,400\n",
    "Epicor": "JobNum,OprSeq,OpDesc,ResourceGrpID,RunQty,EstSetHours,EstProdHours,ActProdHours\n"
    "WO-1,10,Saw,Saw 1,400,0.5,1,3\nWO-1,20,Mill,Mill 2,400,2,38,0\n",
    "Epicor's standards": "JobNum,OprSeq,OpDesc,ResourceID,RunQty,EstSetHours,ProdStandard,"
    "StdFormat,StdBasis\nWO-1,10,Saw,Saw 1,400,0.5,400,PH,E\nWO-1,20,Mill,Mill 2,400,2,9.5,HP,C\n",
    "Odoo": "Reference,Quantity To Produce,Expected Duration,Work Orders/Work Order,"
    "Work Orders/Work Center,Work Orders/Expected Duration,Work Orders/Real Duration\n"
    "WO-1,400,2490,Saw,Saw 1,90,75\n,,,Mill,Mill 2,2400,0\n",
    "Infor": "job,oper_num,operation,wc,qty_released,setup_hrs,run_lbr_hrs,run_mch_hrs,move_hrs\n"
    "WO-1,10,Saw,Saw 1,400,0.5,0.0025,0,4\nWO-1,20,Mill,Mill 2,400,2,0.01,0.095,4\n",
    "German": "Auftrag;AFO;Arbeitsgang;Arbeitsplatz;Menge;Rüstzeit (Std);te [min];Istzeit (h)\n"
    "WO-1;10;Saw;Saw 1;400;0,5;0,15;2\nWO-1;20;Mill;Mill 2;400;2;5,7;\n",
    "hours": "Order,Operation,Work Centre,Machine,Operator,Hours,Planned Hours\n"
    "WO-1,Saw,Saws,Saw 1,Ann,3,1.5\nWO-1,Mill,Mills,Mill 2,Bo,1,40\n",
    "h:mm": "Order,Operation,Machine,Planned time\nWO-1,Saw,Saw 1,1:30\nWO-1,Mill,Mill 2,40:00\n",
    "units in cells": "Order;Operation;Machine;Duration\n"
    "WO-1;Saw;Saw 1;90 min\nWO-1;Mill;Mill 2;40,0h\n",
    "a unit column": "Order,Operation,Machine,Work time,Unit\n"
    "WO-1,Saw,Saw 1,90,min\nWO-1,Mill,Mill 2,40,h\n",
    "a heading": "Order,Qty,Operation,Machine,Setup (min),Cycle time (s)\n"
    "WO-1,400,,,,\n,,Saw,Saw 1,30,9\n,,Mill,Mill 2,120,342\n",
    "no quantity": "Order,Operation,Machine,Setup hours,Run hours\n"
    "WO-1,Saw,Saw 1,,1.5\nWO-1,Mill,Mill 2,2,38\n",
    "a join": "Order,Seq,Operation,Machine,Minutes,Component\n"
    "WO-1,10,Saw,Saw 1,90,Bar\nWO-1,10,Saw,Saw 1,90,Oil\nWO-1,20,Mill,Mill 2,2400,\n",
    "a list": json.dumps(
        [
            {
                "order": "WO-1",
                "route": [{f: getattr(s, f) for f in s.__struct_fields__} for s in PLAN],
            }
        ]
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(text, log=LOG, learned=None, **columns):
        (tmp_path / "orders.csv").write_text(text, "utf-8")
        chosen = LogFormat(orders=tmp_path / "orders.csv", order_columns=columns)
        return read_log(log, chosen, learned)

    return read


def plan(log):
    return CaseHistory(order for _, order in log.other_messages).planned_steps()


def hours(log):
    return [step.hours for step in plan(log)]


def sheet(header, *rows):
    steps = [f"WO-1,{step},{row}\n" for step, row in zip(["Saw", "Mill"], rows, strict=True)]
    return f"Order,Operation,{header}\n" + "".join(steps)


@pytest.mark.parametrize("kind", ROUTINGS)
def test_each_erp_s_routing_gives_the_same_plan(read, kind):
    log = read(ROUTINGS[kind])
    assert plan(log) == PLAN
    assert not [note for note in log.notes if "planned hours" in note]


@pytest.mark.parametrize(
    ("header", "rows", "cause", "setting"),
    [
        ("Planned time", ["90", "2400"], "its unit is not known", "minutes"),
        ("Expected Duration", ["1.5", "40"], "its unit is not known", "hours"),
        ("Qty,Run (min)", ["400,0.225", "400,6"], "each piece or for the order", "piece_minutes"),
        ("Qty,Std hours", ["400,1.5", "400,40"], "each piece or for the order", "run_hours"),
        ("Qty,Cycle time", ["10,9:00", "10,240:00"], "its unit is not known", "piece_minutes"),
        ("Setup hours,Hours", ["0.5,1", "2,38"], "may not hold the setup", "run_hours"),
        ("Setup hours,Cutting", ["0.5,1", "2,38"], "no run time", "run_hours"),
        ("Min/pc,Batch of", ["0.225,400", "6,400"], "no quantity is given", "quantity"),
    ],
)
def test_a_doubt_names_the_setting_that_settles_it(read, header, rows, cause, setting):
    text = sheet(header, *rows)
    log = read(text)
    assert [order.route for _, order in log.other_messages] == [["Saw", "Mill"]]
    assert any(cause in note and setting in note for note in log.notes), log.notes
    settled = read(text, **{setting: header.split(",")[-1]})
    assert hours(settled) == hours(read(text, None, settled.format)) == [1.5, 40]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        *(
            (name, ["1.5", "40"])
            for name in ["Actual Hours", "Booked (h)", "Hours left", "Queue hours", "Labor/hr"]
        ),
        ("Hours", ["1.5", "0"]),
        ("Planned Hours", ["41.5", "41.5"]),
        ("Planned Date,Planned Time", ["2024-03-11,08:00", "2024-03-12,09:30"]),
        ("Planned Time", ["2024-03-11 08:00", "2024-03-12 09:30"]),
        ("Planned (mm:ss)", ["01:30:00", "02:00:00"]),
        ("Planned time,Unit", ["1,DAYS", "2,h/day"]),
    ],
)
def test_other_times_are_no_planned_hours(read, header, rows):
    assert hours(read(sheet(header, *rows))) == [None, None]


@pytest.mark.parametrize("cell", ["-4", "tbd 4", "4 bar", "1:75", "200000", "1900-13-01 00:00:00"])
def test_a_bad_time_costs_only_its_own_step_s_hours(read, cell):
    log = read(sheet("Planned hours", "1.5", cell) + "WO-1,Pack,2\n")
    assert hours(log) == [1.5, None, 2]
    assert any("no planned hours from line 3, column 'Planned hours'" in n for n in log.notes)


def test_a_run_time_with_no_quantity_anywhere_is_the_order_s_and_a_note_says_so(read):
    assert any("whole order's run time" in note for note in read(ROUTINGS["no quantity"]).notes)
    counted = [event | {"Order Qty": 400} for event in LOG]
    assert hours(read(ROUTINGS["no quantity"], counted)) == [None, None]


@pytest.mark.parametrize(("cell", "total"), [("0", 2), ("3.8E+01", 40), ("", None), ("#N/A", None)])
def test_a_setup_alone_counts_only_beside_a_run_time_of_zero(read, cell, total):
    assert hours(read(sheet("Setup h,Est total run h", "0.5,1", f"2,{cell}"))) == [1.5, total]


def test_setup_times_in_tens_do_not_order_the_operations(read):
    log = read(sheet("Setup min,Total run min", "20,70", "10,2390"))
    assert plan(log) == [PlannedStep("Saw", hours=1.5), PlannedStep("Mill", hours=40)]


def test_a_column_with_gaps_does_not_number_the_operations(read):
    assert plan(read(sheet("Crew", "", "1") + "WO-1,Pack,2\n"))[0] == PlannedStep("Saw")


def test_rows_of_one_operation_keep_only_what_they_agree_on(read):
    text = "Order,Seq,Operation,Machine,Est hours\nWO-1,10,Saw,Saw 1,2\nWO-1,20,Mill,Mill 1,4\n"
    assert plan(read(text + "WO-1,20,Mill,Mill 2,4\n"))[1:] == [PlannedStep("Mill", hours=4)]


def test_settings_turn_the_columns_off_and_beat_a_model_s(read):
    text = ROUTINGS["Epicor"]
    assert plan(read(text, hours="", resource="")) == [PlannedStep("Saw"), PlannedStep("Mill")]
    learned = LogFormat(order_columns={"piece_hours": "EstProdHours"})
    assert plan(read(text, learned=learned, run_hours="EstProdHours")) == PLAN
    with pytest.raises(FloorcastError, match="hours needs a row for each operation"):
        read("Order,Route,Work\nWO-1,Saw > Mill,4\n", hours="Work")


def test_a_workbook_s_lengths_of_time_may_pass_a_day(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "orders.xlsx") as book:
        cells, clock = book.add_worksheet(), book.add_format({"num_format": "[h]:mm"})
        cells.write_row(0, 0, ["Order", "Operation", "Planned time"])
        for row, (step, time) in enumerate([("Saw", 1.5), ("Mill", 40), ("Age", 2000)], 1):
            cells.write_row(row, 0, ["WO-1", step])
            cells.write_datetime(row, 2, timedelta(hours=time), clock)
    assert hours(read_log(LOG, LogFormat(orders=tmp_path / "orders.xlsx"))) == [1.5, 40, 2000]


def test_inspect_tells_the_reading_and_a_converted_log_keeps_the_plan(read, tmp_path):
    log = read(ROUTINGS["a heading"])
    lines = [" ".join(line.split()) for line in describe(log).splitlines()]
    assert "'Setup (min)' setup time minutes for the whole order" in lines
    assert "'Cycle time (s)' run time seconds for each piece, for the quantity in 'Qty'" in lines
    assert "differs within an order" not in str(lines)
    write_log(log.messages(), tmp_path / "log.jsonl")
    again = read_log(tmp_path / "log.jsonl")
    assert plan(again) == PLAN
    assert again.other_messages[0][1].attributes == {"Qty": 400}
