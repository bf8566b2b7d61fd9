"""Orders files as ERP systems write them."""

import json
import random

import polars as pl
import pytest
import xlsxwriter
from tables import as_csv

from floorcast.eventlog import FloorcastError, LogFormat, read_log
from floorcast.eventlog.files.summary import describe

STEPS = [
    {"case_id": "WO-1", "activity": activity, "timestamp": f"2024-03-1{day} 08:00", "hours": 1.5}
    for day, activity in enumerate(["Saw", "Mill"])
]
ROUTE = ["Saw", "Mill", "Pack"]


@pytest.fixture
def read(tmp_path):
    def read(text, log=STEPS, learned=None, **settings):
        (tmp_path / "orders.csv").write_text(text, "utf-8")
        return read_log(log, LogFormat(orders=tmp_path / "orders.csv", **settings), learned)

    return read


def told(log):
    """What all the messages of each order say together."""
    orders = {}
    for _, order in log.other_messages:
        fields = {"due": order.due and f"{order.due:%d}", "status": order.status}
        fields |= {"route": order.route} | order.attributes
        orders.setdefault(order.case_id, {}).update({n: v for n, v in fields.items() if v})
    return orders


@pytest.mark.parametrize("log", [STEPS, None], ids=["with a log", "alone"])
@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("Order,System Status,Basic finish date", ["REL  PCNF PRC", "TECO CNF  DLV DLFL"]),
        ("Auftrag,Systemstatus,Eckendtermin", ["FREI TRÜC VOKL", "TABG RÜCK"]),
        ("AUFNR,STTXT,GLTRP", ["CRTD MANC", "REL  CNF  DLV"]),
        ("ID,Status,Expected Delivery Date", ["Not Started", "Completed"]),
        ("name,status,planned_end_date", ["In Process", "Closed"]),
        ("Reference,State,Deadline", ["To Close", "Done"]),
        ("name,state,date_deadline", ["confirmed", "done"]),
        ("Job,Job Status,Customer Due Dt", ["Firm", "Complete"]),
        ("No.,Status,Due Date", ["Firm Planned", "Finished"]),
        ("Order,Sys. Status,Bas. fin. date", ["20 - Released", "90 - Closed"]),
        ("OF,Statut,Date d'échéance", ["En cours", "Terminé"]),
        ("Orden,Estado,Fecha de entrega", ["En proceso", "Cerrada"]),
        ("Order,Status,End Date", ["In Process", "Built"]),
    ],
)
def test_each_erp_s_names_and_words(read, log, header, words):
    text = f"{header}\nWO-1,{words[0]},2024-03-27\nWO-2,{words[1]},2024-03-28\n"
    assert told(read(text, log)) == {
        "WO-1": {"due": "27", "status": "released"},
        "WO-2": {"due": "28", "status": "closed"},
    }


def test_the_log_and_the_content_choose_among_usual_names(read):
    log = read(
        "Batch,Reference,Planned End,Deadline,Delivery Date,State,System Status,Released,Routing\n"
        "B7,WO-1,2024-03-20,,2024-03-27,TX,REL LKD,X,R-100\n"
    )
    order = told(log)["WO-1"]
    assert (order["due"], order["status"], "route" in order) == ("27", "held", False)
    assert (order["State"], order["Released"], order["Routing"]) == ("TX", "X", "R-100")


def test_settings_name_the_rest_and_a_model_remembers_them(read):
    text = "Nr,Phase,Wunsch,Status\nWO-1,20,2024-03-27,Gold\nWO-2,REL  WAIT,2024-03-28,Gold\n"
    columns = {"case_id": "nr", "status": "Phase", "due": "Wunsch"}
    log = read(text, order_columns=columns, order_statuses={"20": "closed", "wait": "held"})
    assert told(log) == {
        "WO-1": {"due": "27", "status": "closed", "Status": "Gold"},
        "WO-2": {"due": "28", "status": "held", "Status": "Gold"},
    }
    stored = LogFormat.model_validate_json(log.format.model_dump_json())
    assert told(read(text, learned=stored)) == told(log)
    plain = "Order,Status\nWO-1,Gold\n"
    assert told(read(plain, order_columns={"status": ""})) == {"WO-1": {"Status": "Gold"}}
    with pytest.raises(FloorcastError, match="no column 'Wunsch' gives due"):
        read(plain, order_columns={"due": "Wunsch"})


@pytest.mark.parametrize(
    ("words", "status", "route"),
    [
        (["Completed", "Completed", "Open"], "released", ROUTE),
        (["Open", "Open", "Completed"], "released", ROUTE),
        (["Completed", "", ""], "released", ROUTE),
        (["CNF  REL", "PCNF REL", "REL"], "released", ROUTE),
        (["Completed", "On Hold", "Pending"], "held", ROUTE),
        (["Finished", "Cancelled", "Finished"], "closed", ["Saw", "Pack"]),
        (["Cancelled"] * 3, "cancelled", ROUTE),
    ],
)
def test_operation_rows_give_one_order_in_any_order_of_rows(read, words, status, route):
    places, days, hours = ["9", "10", "100"], ["25", "26", "27"], "123"
    rows = [
        ["WO-1", *cells, f"2024-03-{day}", 5]
        for *cells, day in zip(places, ROUTE, words, hours, days, strict=True)
    ]
    for seed in range(3):
        random.Random(seed).shuffle(rows)
        log = read(
            as_csv([["Order", "Op No", "Operation", "Status", "Booked", "Due", "Qty"], *rows])
        )
        assert told(log) == {"WO-1": {"due": "27", "status": status, "route": route, "Qty": 5}}
    assert "Orders file: Left out 'Booked': it differs within an order." in log.notes


OPERATIONS = {
    "SAP": "Order,Sequence,Activity,Operation short text,System Status\n"
    "WO-1,0,0030,Pack,REL\nWO-1,0,0010,Saw,CNF REL\nWO-1,0,0020,Mill,CNF REL\n",
    "ERPNext": "ID,Status,Operation (Operations),Status (Operations),Sequence ID (Operations)\n"
    "WO-1,In Process,Mill,Completed,2\n,,Saw,Completed,1\n,,Pack,Completed,3\n",
    "Odoo": "Reference,State,Work Orders/Work Order,Work Orders/Status\n"
    "WO-1,In Progress,Saw,Finished\n,,Mill,Ready\n,,Pack,Waiting for another WO\n",
    "Odoo's work orders": "Work Order,Manufacturing Order,Status\n"
    "Saw,WO-1,Finished\nMill,WO-1,Ready\nPack,WO-1,Ready\n",
    "both statuses": "Order,Status,Order Status,Step\n"
    "WO-1,Z9,Open,Saw\nWO-1,Done,Open,Mill\nWO-1,Done,Open,Pack\n",
    "a heading": "Order,Status,Operation\nWO-1,Open,\n,,Saw\n,,Mill\n,,Pack\n,,Total\n",
    "a join": "Order,Status,Seq,Operation\n"
    "WO-1,Open,10A,Mill\nWO-1,Open,10,Saw\nWO-1,Open,10,Saw\nWO-1,Open,20,Pack\n",
    "tens under any name": "Order,Status,AFO,Operation\n"
    "WO-1,Open,30,Pack\nWO-1,Open,10,Saw\nWO-1,Open,20,Mill\n",
    "a count under any name": "Order,Status,Paso,Operation\n"
    "WO-1,Open,3,Pack\nWO-1,Open,1,Saw\nWO-1,Open,2,Mill\n",
    "only the first is done": "Order,Operation,Operation Status\nWO-1,Saw,Done\n,Mill,\n,Pack,\n",
    "codes": "Order,Status,Operation Code,Operation\n"
    "WO-1,Open,310,Saw\nWO-1,Open,120,Mill\nWO-1,Open,200,Pack\n",
    "a step a row under the route's name": "Order,Status,Operations\n"
    "WO-1,Open,Saw\n,,Mill\n,,Pack\n",
}


@pytest.mark.parametrize("log", [STEPS, None], ids=["with a log", "alone"])
@pytest.mark.parametrize("kind", OPERATIONS)
def test_ways_to_list_operations(read, kind, log):
    order = told(read(OPERATIONS[kind], log))["WO-1"]
    assert (order["status"], order["route"]) == ("released", ROUTE)


def test_numbers_are_a_route_only_beside_a_log_of_numbers(read):
    text = "AUFNR,VORNR,Status,Qty\nWO-1,0020,REL,5\nWO-1,0010,CNF,5.0\n"
    assert told(read(text)) == {"WO-1": {"status": "released", "Qty": 5}}
    assert told(read(text, [STEPS[0] | {"activity": "0010"}]))["WO-1"]["route"] == ["0010", "0020"]


def test_commas_separate_the_log_s_steps_and_a_current_operation_is_no_route(read):
    assert told(read('Order,Routing\nWO-1,"Saw, Mill, Pack"\n')) == {"WO-1": {"route": ROUTE}}
    assert told(read("Order,Operation\nWO-1,Mill\nWO-2,Saw\n"))["WO-1"] == {"Operation": "Mill"}


@pytest.mark.parametrize(
    ("above", "between", "below"),
    [
        ("", "", "Total,,,60\n"),
        ("", "", ",,Grand Total,60\n"),
        ("", "", "Summe,2024-03-28,2,60\n"),
        ("", "Subtotal,,,20\n", "*,,,60\n"),
        ("Customer: Acme,,,\n", "Gears Total,,,20\n", "Sum of 2 orders,,,60\nRun on 14 March\n"),
        ("", ",,,20\n", "2,,,60\n"),
        ("Released (1),,,20\n", "Released (1),,,40\n", ""),
        (",date,,pcs\n", "", "\n(2 rows affected)\n"),
        ("id,date,text,pcs\n", "", "Exported on,2024-03-14\n"),
    ],
)
def test_units_totals_and_footers_are_no_orders(read, above, between, below):
    first, second = "WO-1,2024-03-27,Released,20\n", "WO-2,2024-03-28,Released,40\n"
    log = read(f"Order,Due,Status,Qty\n{above}{first}{between}{second}{below}")
    assert [(case, order["Qty"]) for case, order in told(log).items()] == [
        ("WO-1", 20),
        ("WO-2", 40),
    ]


def test_an_order_with_only_an_id_is_no_footer(read):
    assert list(told(read("Order,Due\nWO-1,2024-03-27\nSTOCK,2024-03-28\nWO-3,\n"))) == [
        "WO-1",
        "STOCK",
        "WO-3",
    ]


def test_the_file_s_own_decimal_mark_holds(read):
    log = read("Order;Qty;Price\nWO-1;1.200;12,5\n", decimal_comma=False)
    assert told(log) == {"WO-1": {"Qty": 1200, "Price": 12.5}}
    with pytest.raises(FloorcastError, match="decimals or thousands"):
        read("Order;Qty\nWO-1;1.200\n")


def test_a_workbook_may_hold_the_log_and_the_orders_with_merged_cells(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "plant.xlsx") as book:
        steps, orders = book.add_worksheet("Steps"), book.add_worksheet("Orders")
        for number, row in enumerate([STEPS[0], *(step.values() for step in STEPS)]):
            steps.write_row(number, 0, row)
        orders.write("A1", "Order")
        orders.merge_range("A2:A4", "WO-1")
        orders.write_column("B1", ["Operation", *ROUTE])
    with pytest.raises(FloorcastError, match="'Steps', 'Orders' with --orders-sheet"):
        read_log(path, LogFormat(orders=path))
    log = read_log(path, LogFormat(orders=path, orders_sheet="Orders"))
    assert (len(log), told(log)) == (2, {"WO-1": {"route": ROUTE}})


def test_orders_alone_are_read_with_what_the_model_knows(read):
    text = 'Kennung,Routing,Part\nWO-1,"Saw, Mill, Pack",4711\n'
    learned = LogFormat(columns={"case_id": "Kennung"}, attribute_types={"Part": "text"})
    assert "'Routing' is known to list steps" in read(text, None, learned).notes[0]
    log = read(text, None, learned, order_columns={"route": "Routing"})
    assert told(log) == {"WO-1": {"route": ROUTE, "Part": "4711"}}


def test_a_heading_with_an_unusual_id_keeps_its_operations(read):
    log = read("Order,Operation\nWO-1,\n,Saw\n,Mill\nrush job,\n,Pack\n")
    assert told(log) == {"WO-1": {"route": ["Saw", "Mill"]}, "rush job": {"route": ["Pack"]}}


def test_statuses_under_an_unusual_name_are_pointed_out(read):
    assert "No status was found. If 'Sts' is one" in read("Order,Sts\nWO-1,Closed\n").notes[0]


def test_inspect_says_how_the_file_was_read_and_that_it_has_no_due_date(read):
    lines = {" ".join(line.split()) for line in describe(read(OPERATIONS["SAP"])).splitlines()}
    assert {
        "Columns of the orders file",
        "'Order' case_id 1 different, such as 'WO-1'",
        "'Operation short text' activity a row a step, in the order of 'Activity'",
        "'System Status' step_status released: 'REL'; closed: 'CNF REL'",
        "Orders file: No due date was found; --order-column due=NAME names its column.",
    } <= lines


@pytest.mark.parametrize(
    "places",
    [
        ("0010", "0020", "0100"),
        ("10.25", "10.5", "20"),
        ("10", "10,5", "11"),
        ("900", "1.000", "1.100"),
        ("1.2", "1.9", "1.10"),
    ],
)
def test_sequence_numbers_as_plants_write_them(read, places):
    rows = [f"WO-1;{place};{step}\n" for place, step in zip(places, ROUTE, strict=True)]
    assert told(read("Order;Op No;Operation\n" + "".join(rows[::-1])))["WO-1"]["route"] == ROUTE


@pytest.mark.parametrize("form", ["json", "jsonl", "parquet"])
def test_a_route_may_be_a_list(tmp_path, form):
    routes = {f"WO-{number}": ["Saw; rough", "Pack"][: number % 2 + 1] for number in range(60)}
    rows = [{"order": case, "routing": route, "tags": ["a"]} for case, route in routes.items()]
    frame, path = pl.DataFrame(rows), tmp_path / f"orders.{form}"
    {"json": frame.write_json, "jsonl": frame.write_ndjson, "parquet": frame.write_parquet}[form](
        path
    )
    log = read_log(STEPS, LogFormat(orders=path))
    assert told(log) == {case: {"route": route} for case, route in routes.items()}
    assert "Orders file: Left out 'tags': it holds lists." in log.notes


def test_a_route_that_lists_unknown_objects_is_refused(read):
    text = json.dumps([{"name": "WO-1", "operations": [{"operation": "Saw"}]}])
    with pytest.raises(FloorcastError, match=r"no step \('operation' is not one of activity"):
        read(text)
    assert told(read(text, order_columns={"route": ""})) == {"WO-1": {}}


def test_an_end_date_that_open_orders_lack_is_no_due_date(read):
    for rows in ("", "WO-2,Open,\n"):
        assert (
            "due" not in told(read(f"Order,Status,End Date\nWO-1,Done,2024-03-20\n{rows}"))["WO-1"]
        )


def test_the_log_s_ids_show_a_column_of_any_name(read):
    assert told(read("Kennung,Status\nWO-1,Closed\n")) == {"WO-1": {"status": "closed"}}
    with pytest.raises(FloorcastError, match="no column names the order"):
        read("Qty,Status\n5,Closed\n", [STEPS[0] | {"case_id": "5"}])


def test_dates_with_points_put_a_decimal_point_in_doubt(read):
    assert told(read("Order\tDue\tQty\nWO-1\t2024-03-27\t1.200\n"))["WO-1"]["Qty"] == 1.2
    with pytest.raises(FloorcastError, match="decimals or thousands"):
        read("Order\tDue\tQty\nWO-1\t27.03.2024\t1.200\n")


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "plant.xlsx") as book:
        steps, orders = book.add_worksheet("Steps"), book.add_worksheet("R&D <orders>")
        steps.write_row("A1", ["Order", "Operation", "End", "Machine"])
        steps.write_row("A2", ["WO-1", "Saw", "2024-03-11 08:00"])
        steps.write_row("A3", ["WO-2", "Saw", "2024-03-11 09:00"])
        steps.merge_range("D2:D3", "Saw 1")
        orders.merge_range("C2:E2", "Orders")
        orders.write_row("C3", ["Status", "Order", "Due"])
        orders.write_column("D4", ["WO-1", "WO-2", "Subtotal", "WO-3"])
        orders.merge_range("C4:C6", "Closed")
        orders.merge_range("E4:E5", "2024-03-27")
    log = read_log(path, LogFormat(orders=path, sheet="Steps", orders_sheet="R&D <orders>"))
    closed = {"status": "closed", "due": "27"}
    assert told(log) == {"WO-1": closed, "WO-2": closed, "WO-3": {}}
    assert [event.resource for event in log.events()] == ["Saw 1"] * 2
