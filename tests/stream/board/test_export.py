"""The exports, also as real LibreOffice opens them."""

import csv
import shutil
import subprocess
from io import StringIO
from xml.etree import ElementTree

import pytest

from floorcast.eventlog import Order
from floorcast.stream.board import export, follower

TEXTS = ["=1+1", "+1", "-1", "@SUM(A1)", "a;=1+1", "a,=1+1", "{=1+1}", "<r>&</r>", 'Ärla, "Nord"']
OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
GERMAN = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Setup/L10N">
<prop oor:name="ooSetupSystemLocale"><value>de-DE</value></prop></item></oor:items>"""


def rows_of(answer):
    return list(csv.DictReader(StringIO(answer.content.decode("utf-8-sig"), newline="")))


@pytest.fixture
def exports(open_board):
    board = open_board("Asia/Tokyo")
    attributes = {"part": "000123", "weight": -2.5, "serial": 2**60 + 1, "=2+2": "x", "due": "soon"}
    board.send(
        board.step("000123", due=-1, attributes=attributes),
        *(board.step(text, due=90, attributes={"note": text}) for text in TEXTS),
    )
    return lambda suffix, **query: board.get(f"/board/orders.{suffix}", **query).content


@pytest.fixture
def spreadsheet(tmp_path):
    """Opens files, and gives each one's rows of (value, text as shown). A formula fails."""
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")

    def cells(row):
        for cell in row:
            assert not cell.get(f"{TABLE}formula")
            shown = "".join(cell.itertext()).strip()
            number, date = cell.get(f"{OFFICE}value"), cell.get(f"{OFFICE}date-value")
            repeats = int(cell.get(f"{TABLE}number-columns-repeated", 1))
            yield from [(float(number) if number else date or shown, shown)] * repeats

    def open_files(*contents, csv_options=None, settings=None):
        if settings:
            (tmp_path / "profile/user").mkdir(parents=True)
            (tmp_path / "profile/user/registrymodifications.xcu").write_text(settings)
        paths = [tmp_path / f"{n}.{'csv' if csv_options else 'xlsx'}" for n in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        command = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"]
        command += [f"--infilter=CSV:{csv_options}"] if csv_options else []
        subprocess.run([*command, "--convert-to", "fods", *paths], cwd=tmp_path, check=True)
        sheets = [ElementTree.parse(path.with_suffix(".fods")) for path in paths]
        return [[list(cells(row)) for row in s.iter(f"{TABLE}table-row")] for s in sheets]

    return open_files


def by_title(sheet):
    titles = [title for title, _ in sheet[0]]
    rows = [dict(zip(titles, (value for value, _ in row), strict=False)) for row in sheet[1:]]
    return [row for row in rows if row["order"]]


def test_the_workbook_keeps_dates_numbers_and_text_in_a_german_spreadsheet(exports, spreadsheet):
    [sheet] = spreadsheet(exports("xlsx"), settings=GERMAN)
    first, *others = by_title(sheet)
    assert (-2.5, "-2,5") in sheet[1]
    assert ("2026-01-06T19:00:00", "2026-01-06 19:00") in sheet[1]
    want = {"order": "000123", "part": "000123", "serial": str(2**60 + 1), "quantity": 20}
    want |= {"due": "2026-01-06T19:00:00", "due (attribute)": "soon", "=2+2": "x", "note": ""}
    assert want.items() <= first.items()
    assert {row["order"] for row in others} == {row["note"] for row in others} == set(TEXTS)


@pytest.mark.parametrize("decimal_comma", [False, True])
def test_the_csv_opens_in_its_own_locale_and_runs_nothing_in_the_other(
    exports, spreadsheet, decimal_comma
):
    # The options are the separator, the quote, UTF-8, the first line and the locale.
    options = "59,34,76,1,,1031,false,true" if decimal_comma else "44,34,76,1,,1033,false,true"
    files = [exports("csv", decimal_comma=each) for each in (decimal_comma, not decimal_comma)]
    own, _ = spreadsheet(*files, csv_options=options)
    first, *others = by_title(own)
    want = {"weight": -2.5, "chance of being late": 1, "due": "2026-01-06T19:00:00", "'=2+2": "x"}
    assert want.items() <= first.items()
    assert all(row["days over"] < 0 for row in others)
    assert {row["note"].replace("'", "") for row in others} == set(TEXTS)


def test_the_csv_is_in_the_plant_s_zone_and_holds_no_formula(open_board):
    board = open_board("Asia/Tokyo")
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "a;=1+1", 'plain, "quoted"']
    board.send(*(board.step(name, due=90, resource=name) for name in names))
    rows = rows_of(board.get("/board/orders.csv"))
    safe = {"'=1+1", "'+1", "'-1", "'@SUM(A1)", "a;'=1+1", 'plain, "quoted"'}
    assert {row["order"] for row in rows} == {row["resource"] for row in rows} == safe
    assert {(row["booked"], row["quantity"]) for row in rows} == {("2026-01-07 19:00", "20")}
    assert len(rows_of(board.get("/board/orders.csv", search="sum"))) == 1


def test_an_order_that_was_just_in_time_or_cancelled_is_not_early(board):
    board.send(
        board.step("close", "Packing", due=0.01, final=True),
        Order("dropped", board.now, due=board.now, status="cancelled"),
    )
    rows = rows_of(board.get("/board/orders.csv", group="finished", sort="order"))
    assert [row["days over"] for row in rows] == ["0.0", ""]


def test_an_empty_list_exports_its_titles(board):
    assert board.get("/board/orders.csv").text.count("\n") == 1
    assert board.get("/board/orders.xlsx").content.startswith(b"PK")


def test_too_large_a_workbook_and_a_forgotten_pause_are_refused(board, monkeypatch):
    monkeypatch.setattr(export, "MAX_WORKBOOK_CELLS", 30)
    monkeypatch.setattr(follower, "MAX_PAUSES", 2)
    board.send(board.step("WO-1"), board.step("WO-2"))
    assert "export it as CSV" in board.get("/board/orders.xlsx").json()["detail"]
    assert board.get("/board/orders.xlsx", search="WO-1").is_success
    for pause in "abac":
        board.orders(pause=pause)
    answers = [board.get("/board/orders.csv", pause=pause).status_code for pause in "abc"]
    assert answers == [200, 409, 200]
