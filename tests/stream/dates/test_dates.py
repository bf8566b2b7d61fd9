import asyncio
import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from threading import Event
from zoneinfo import ZoneInfo

import polars as pl
import psycopg
import pytest
from chaos.server_process import metric, until
from chaos.server_thread import server_thread
from msgspec import json
from msgspec.structs import replace
from postgres import PASSWORD

from floorcast.cli.settings import load_settings
from floorcast.eventlog import FloorcastError, Order
from floorcast.stream import Engine, read_open_orders
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.dates import table
from floorcast.stream.server.settings import ServerSettings

ZONE = "Asia/Tokyo"
ODD_IDS = ["=1+1", "'); DROP TABLE floorcast_dates; --", "wo-1", "WO-1", "007", "é" * 250]


@pytest.fixture
def serve(model, shop_events, tmp_path):
    """A server with some dozens of open orders."""

    @contextmanager
    def serving(**settings):
        settings = ServerSettings(port=0, dates_seconds=0.02, **settings)
        board = BoardSettings(ZONE, 0.5)
        with server_thread(lambda: Engine(model), tmp_path / "state", settings, board) as http:
            if settings.token:
                http.auth = ("", settings.token.get_secret_value())
            last = shop_events[400]
            odd = [replace(last, case_id=name, final=False) for name in ODD_IDS]
            odd[0].attributes = {"as_of": "mine"}
            http.post("/events", content=json.encode(shop_events[:400] + odd)).raise_for_status()
            until(lambda: set(ODD_IDS) <= {order["case_id"] for order in board_of(http)})
            yield http

    return serving


def board_of(http):
    return http.get("/board/orders?limit=500").json().get("orders", [])


def board_rows(http):
    def local(text):
        return datetime.fromisoformat(text).astimezone(ZoneInfo(ZONE)).replace(tzinfo=None)

    return [(o["case_id"], o["level"], local(o["finish"]["p50"])) for o in board_of(http)]


def agree(rows, others):
    """The clock runs on between two readings, and with it the dates."""
    return [row[:2] for row in rows] == [row[:2] for row in others] and all(
        abs((a[2] - b[2]).total_seconds()) < 300 for a, b in zip(rows, others, strict=True)
    )


def query(url, text):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(text)
        return cursor.fetchall() if cursor.description else None


def table_rows(url, name="floorcast_dates"):
    try:
        return query(url, f"SELECT case_id, status, finish_p50 FROM {name} ORDER BY urgency")
    except psycopg.errors.UndefinedTable:
        return []


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]


def test_the_table_is_the_board_and_is_never_seen_in_part(serve, postgres, monkeypatch):
    url, done = postgres.new_database(), Event()
    query(url, "CREATE SCHEMA erp")
    monkeypatch.setattr(table, "CHUNK_ROWS", 5)

    def count_often():
        with psycopg.connect(url, autocommit=True) as db:
            seen = set()
            while not done.is_set():
                seen.add(db.execute("SELECT count(*), max(xmin::text) FROM erp.dates").fetchone())
                if len(seen) > 4:
                    done.set()
            return {count for count, _ in seen}

    with serve(dates_url=url, dates_table="erp.dates") as http, ThreadPoolExecutor() as threads:
        until(lambda: agree(table_rows(url, "erp.dates"), board_rows(http)))
        rows, counting = board_rows(http), threads.submit(count_often)
        try:
            assert counting.result(120) == {len(rows)} and len(rows) > 20
        finally:
            done.set()

        booked = datetime.fromisoformat(board_of(http)[0]["booked"])
        http.post("/events", content=json.encode(Order(rows[0][0], booked, status="cancelled")))
        until(lambda: len(table_rows(url, "erp.dates")) == len(rows) - 1)


def test_a_table_of_the_users_is_left_alone_even_if_it_is_a_copy(serve, postgres, caplog):
    url = postgres.new_database()
    with serve(dates_url=url):
        until(lambda: table_rows(url))
    query(url, "CREATE TABLE mine (LIKE floorcast_dates INCLUDING ALL)")
    query(url, "INSERT INTO mine (urgency, case_id) VALUES (1, 'my own')")
    with serve(dates_url=url, dates_table="mine") as http:
        [error] = until(lambda: errors(caplog))
        assert "did not create that table" in error and PASSWORD not in error
        assert metric(http, 'floorcast_dates_written_timestamp_seconds{target="table"}') == 0
    assert table_rows(url, "mine") == [("my own", None, None)]


def test_a_locked_table_holds_up_neither_the_file_nor_a_stop(serve, postgres, tmp_path):
    url, path = postgres.new_database(), tmp_path / "dates.parquet"
    with psycopg.connect(url) as locker, serve(dates_url=url, dates_file=path):
        until(lambda: table_rows(url))
        locker.execute("LOCK TABLE floorcast_dates")
        until(lambda: query(url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        path.unlink()
        until(path.exists)


def test_sqlite_gets_its_table_too_and_again_after_it_was_dropped(serve, tmp_path):
    def ids():
        with suppress(sqlite3.OperationalError):
            return [
                i for (i,) in db.execute("SELECT case_id FROM floorcast_dates ORDER BY urgency")
            ]

    path = tmp_path / "erp.db"
    with closing(sqlite3.connect(path)) as db, serve(dates_url=f"sqlite:///{path}") as http:
        until(ids)
        db.execute("DROP TABLE floorcast_dates")
        until(lambda: ids() == [order["case_id"] for order in board_of(http)])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_file_is_the_boards_export_and_replaces_no_other(serve, tmp_path, suffix, caplog):
    read = {"csv": pl.read_csv, "xlsx": pl.read_excel, "parquet": pl.read_parquet}[suffix]
    write = getattr(pl.DataFrame({"order": ["mine"]}), read.__name__.replace("read", "write"))
    write(path := tmp_path / f"dates.{suffix}")
    mine = path.read_bytes()

    def is_the_export():
        ours, export = read(path.read_bytes()), read(http.get(f"/board/orders.{suffix}").content)
        return ours.columns == export.columns and ours[:, :3].equals(export[:, :3])

    with serve(dates_file=path) as http:
        [error] = until(lambda: errors(caplog))
        assert "did not write that file" in error and path.read_bytes() == mine
        path.unlink()
        until(path.exists)
        until(is_the_export)
        written = path.stat().st_mtime_ns
        until(lambda: path.stat().st_mtime_ns > written)
    assert len(errors(caplog)) == 1


def test_one_call_gives_the_open_orders_also_in_a_notebook(serve, monkeypatch):
    async def in_a_running_loop():
        return read_open_orders(str(http.base_url))

    with serve(token="for-programs", board_token="for-planners") as http:
        with pytest.raises(FloorcastError, match="asks for its token"):
            read_open_orders(str(http.base_url))
        monkeypatch.setenv("FLOORCAST_BOARD_TOKEN", "for-planners")
        frame = asyncio.run(in_a_running_loop())
        assert agree(frame.select("case_id", "status", "finish_p50").rows(), board_rows(http))
    assert frame.columns[: len(table.COLUMNS)] == list(table.COLUMNS)
    assert frame.filter(case_id=ODD_IDS[0])["as_of (attribute)"].item() == "mine"


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"dates_url": "mysql+pymysql://me:secret@127.0.0.1:1/erp"}, "pip install pymysql"),
        ({"dates_url": "secret"}, "dates_url: the URL must be like"),
        ({"dates_table": "a; DROP TABLE b"}, "bad setting dates_table"),
        ({"dates_file": "dates.txt"}, "must end in one of .csv"),
    ],
)
def test_a_setting_that_can_never_work_is_refused_at_the_start(model, tmp_path, settings, fault):
    with (
        pytest.raises(FloorcastError, match=fault) as refusal,
        server_thread(lambda: Engine(model), tmp_path, load_settings(None, port=0, **settings)),
    ):
        pass
    assert "secret" not in str(refusal.value)
