"""A month of the Production log: PostgreSQL in, a table of dates and a morning mail out."""

import random
import time
from collections import Counter, defaultdict
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta

import polars as pl
import psycopg
from chaos.server_process import until
from chaos.server_thread import server_thread
from mail_server import mail_server, text_of
from postgres import PASSWORD

from floorcast.cli.settings import load_settings
from floorcast.eventlog import read_log
from floorcast.models import ModelConfig, load_model, save_model
from floorcast.stream import Case, Engine
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.server.store import StateReader
from floorcast.training import train

MARCH, DAY = datetime(2012, 3, 1), timedelta(1)
DATABASE_DOWN, RESTART_AFTER_DIGEST, DOWN_OVERNIGHT = 10, 17, 24
COLUMNS = {
    "Case ID": "work_order text",
    "Activity": "operation text",
    "Resource": "machine text",
    "Complete Timestamp": "completed timestamp",
    "Work Order  Qty": "ordered int",
    "Qty Completed": "made int",
}
SETTINGS = {
    "query": "SELECT work_order, operation, machine, completed, ordered, made, updated_at FROM mes",
    "activity_separator": " - ",
    "end_quantity": {"activity": "Packing", "done": "made", "ordered": "ordered", "share": 0.9},
    "target_days": 30,
    "port": 0,
    "poll_seconds": 0.05,
    "dates_seconds": 0.2,
    "email_kinds": ["digest"],
}


class Bookings:
    """The plant's table. A tenth of the rows come days late, and each night some are changed."""

    def __init__(self, url, log):
        self._url, self._random, self._arriving = url, random.Random(0), defaultdict(list)
        self.changes = Counter()
        rows = pl.read_csv(log, infer_schema=False).select(*COLUMNS)
        for row in rows.iter_rows():
            day = max((datetime.strptime(row[3][:10], "%Y/%m/%d") - MARCH).days + 1, 0)
            delay = self._random.randint(1, 6) if day and self._random.random() < 0.1 else 0
            self._arriving[min(day + delay, 31)].append(row)
            self.changes["late"] += bool(delay)
        self.run(
            f"CREATE TABLE mes (id serial, {', '.join(COLUMNS.values())}, updated_at timestamp)"
        )

    def run(self, statement, values=None):
        with psycopg.connect(self._url) as db:
            cursor = db.execute(statement, values)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    def book(self, day):
        now = MARCH + day * DAY
        with psycopg.connect(self._url) as db:
            rows = [(*row, now) for row in self._arriving.pop(day, [])]
            db.cursor().executemany(f"INSERT INTO mes VALUES (DEFAULT{', %s' * 7})", rows)
        recent = "completed > %(now)s - interval '5 days'"
        for change, statement in (
            {
                "repeated": "UPDATE mes SET updated_at = %(now)s WHERE " + recent,
                "quantity": "UPDATE mes SET made = made + 1, updated_at = %(now)s WHERE {}",
                "time": "UPDATE mes SET completed = completed - interval '1 hour' WHERE {}",
                "twin": "INSERT INTO mes SELECT * FROM mes WHERE {}",
                "deleted": "DELETE FROM mes WHERE {}",
            }.items()
            if day
            else ()
        ):
            some = f"{recent} AND mod(id, 150) = {self._random.randrange(150)}"
            self.changes[change] += self.run(statement.format(some), {"now": now})


def test_a_month_with_late_edited_and_repeated_rows_and_restarts(
    shared, postgres, tmp_path, caplog
):
    url, state, wall = postgres.new_database(), tmp_path / "state", [MARCH]
    table = Bookings(url, shared / "data/Production_Data.csv.gz")
    table.book(0)

    def start():
        source = Future()
        server = server_thread(
            lambda: Engine(model, settings, settings),
            *(state, settings, BoardSettings.of(model, settings, settings), None),
            *(lambda: wall[0].replace(tzinfo=UTC).timestamp(), source.set_result),
        )
        return running.enter_context(server), source.result()

    def wait_for_a_whole_poll():
        for _ in range(2):
            now = time.time()
            until(lambda now=now: source.read_at > now)

    @contextmanager
    def database_down():
        postgres.stop()
        try:
            until(lambda: source.faults and "cannot write the dates" in caplog.text)
            yield
        finally:
            postgres.start()

    def cases():
        with closing(StateReader(state)) as reader:
            events = [e for _, record in reader.records() for e in Case.load(record).events()]
        return Counter(
            (
                e.case_id,
                e.activity,
                e.resource,
                e.timestamp.replace(tzinfo=None),
                e.attributes["made"],
            )
            for e in events
        )

    def rows():
        names = "work_order, split_part(operation, ' - ', 1), machine, completed, made"
        return Counter(table.run(f"SELECT {names} FROM mes"))

    def is_the_board():
        """The clock runs on between the two readings, and with it the finish."""
        names = "case_id, status, due, last_step, finish_p50"
        dates = table.run(f"SELECT {names} FROM floorcast_dates ORDER BY urgency")
        board = http.get("/board/orders?limit=500").json()["orders"]
        shown = [(o["case_id"], o["level"], naive(o["due"]), o["last_step"]) for o in board]
        return [row[:4] for row in dates] == shown and all(
            abs(row[4] - naive(order["finish"]["p50"])) < timedelta(minutes=5)
            for row, order in zip(dates, board, strict=True)
        )

    with mail_server() as (mail_settings, mails), ExitStack() as running:
        settings = load_settings(None, source=url, dates_url=url, **SETTINGS, **mail_settings)
        history = read_log(url, settings)
        trained = train(history, config=ModelConfig(max_rounds=3), device="cpu")
        save_model(trained.model, tmp_path / "model")
        model = load_model(tmp_path / "model", "cpu")
        http, source = start()
        for day in range(1, 32):
            wall[0] = MARCH + day * DAY
            if day == DOWN_OVERNIGHT:
                running.close()
            table.book(day)
            if day == DOWN_OVERNIGHT:
                wall[0] += timedelta(hours=8)
                http, source = start()
            wait_for_a_whole_poll()
            with database_down() if day == DATABASE_DOWN else nullcontext():
                wall[0] += timedelta(hours=7)
                until(lambda day=day: len(mails) >= day)
            if day == RESTART_AFTER_DIGEST:
                running.close()
                http, source = start()
                wall[0] += timedelta(hours=1)
                wait_for_a_whole_poll()

        until(lambda: cases() == rows())  # A deleted row is found only by some polls.
        until(is_the_board)
        assert len(table.run("SELECT 1 FROM floorcast_dates")) > 50

    assert min(table.changes.values()) > 20 and rows().total() > 4500
    mornings = [f"Morning digest for {MARCH + day * DAY:%a %d %b %Y}" for day in range(1, 32)]
    assert [mail["Subject"].removeprefix("floorcast: ") for mail in mails] == mornings
    assert len({mail["Message-ID"] for mail in mails}) == len(mornings)
    assert sum("Newly late" in text_of(mail) for mail in mails) > 10
    assert PASSWORD not in caplog.text


def naive(text):
    return datetime.fromisoformat(text).replace(tzinfo=None)
