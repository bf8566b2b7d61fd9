import logging
import random
from datetime import datetime, timedelta
from itertools import count

import pytest
from chaos.server_process import until
from chaos.server_thread import server_thread
from following import execute, steps_of
from postgres import PASSWORD

from floorcast.eventlog import Event, FloorcastError, LogFormat, Void, read_log
from floorcast.stream import Engine
from floorcast.stream.publish import outgoing
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.sources import database
from floorcast.stream.sources.database import POLLS_A_WINDOW

PLAIN = "SELECT work_order, operation, end_time, qty FROM bookings"
WITH_IDS = "SELECT id AS booking_id, work_order, operation, end_time, qty FROM bookings"
CHANGED = PLAIN.replace("qty", "qty, updated_at")
START = datetime(2024, 3, 1, 8)


class Table:
    def __init__(self, url):
        self.url, self._ids, self._ticks = url, count(1), count(1)
        execute(
            url,
            "CREATE TABLE bookings (id int, work_order text, operation text, end_time timestamp, "
            "qty int, updated_at timestamp)",
        )

    def _now(self):
        return str(START + timedelta(seconds=next(self._ticks)))

    def add(self, *bookings):
        """Each is a case and a day."""
        rows = [
            {
                "id": next(self._ids),
                "case": case,
                "at": str(START + timedelta(day)),
                "now": self._now(),
            }
            for case, day in bookings
        ]
        execute(
            self.url, "INSERT INTO bookings VALUES (:id, :case, 'Turning', :at, 1, :now)", rows=rows
        )

    def edit(self, id, change):
        execute(
            self.url, f"UPDATE bookings SET {change}, updated_at = '{self._now()}' WHERE id = {id}"
        )

    def delete(self, condition):
        execute(self.url, f"DELETE FROM bookings WHERE {condition}")

    def steps(self, query=PLAIN):
        return steps_of(read_log(self.url, LogFormat(query=query)).events())


@pytest.fixture
def table(tmp_path):
    return Table(f"sqlite:///{tmp_path}/plant.db")


@pytest.fixture
def on_postgres(postgres):
    return Table(postgres.new_database())


@pytest.mark.parametrize(
    ("kind", "query"),
    [("table", PLAIN), ("on_postgres", WITH_IDS), ("on_postgres", CHANGED)],
    ids=["SQLite", "PostgreSQL with ids", "PostgreSQL with changed-at"],
)
def test_the_cases_equal_the_table_whatever_changes_and_wherever_it_is_killed(
    request, follow, kind, query
):
    table, chance = request.getfixturevalue(kind), random.Random(kind + query)
    table.add(*((f"WO-{day % 7}", day) for day in range(30)))
    followed = follow(source=table.url, query=query, window_days=60)
    deliver = followed.deliver

    def killed(batch):
        deliver(batch[: chance.choice([0, 1, len(batch)])])
        raise KeyboardInterrupt

    for day in range(30, 45):
        case, id = f"WO-{chance.randrange(9)}", chance.randrange(2, day)
        table.add((case, day), *chance.choice([[], [(case, day)], [(f" {case}", day - 9)]]))
        table.edit(
            id, chance.choice([f"qty = {day}", f"end_time = '2024-03-09 {day - 30:02}:00:00'"])
        )
        table.edit(id + 1, chance.choice(["operation = 'Milling'", "work_order = 'WO-1'"]))
        table.delete(f"id = {chance.randrange(2, 2 * day)}")
        followed.deliver = killed if day % 4 == 0 else deliver
        try:
            followed.poll()
        except KeyboardInterrupt:
            followed.restart()
    followed.deliver = deliver
    followed.poll(times=POLLS_A_WINDOW if query == CHANGED else 1)
    assert followed.steps() == table.steps(query)
    assert not followed.poll()


def test_the_history_is_a_backfill_with_the_ids_of_publish_and_the_rest_is_not(table, follow):
    table.add(("A", 0), ("A", 0), ("B", 1))
    followed = follow(source=table.url, query=PLAIN)
    assert followed.poll() == list(outgoing(read_log(table.url, LogFormat(query=PLAIN)), True))
    table.add(("A", 0))
    (third,) = followed.poll()
    assert third.event_id.endswith("-3") and not third.backfill


def test_a_row_that_comes_back_counts_again(table, follow):
    table.add(("A", 0), ("B", 1))
    followed = follow(source=table.url, query=PLAIN)
    followed.poll()
    for _ in range(2):
        table.delete("work_order = 'B'")
        assert [type(each) for each in followed.poll()] == [Void]
        table.add(("B", 1))
        followed.poll()
        assert followed.steps() == table.steps()


def test_a_row_that_is_moved_out_of_the_window_is_kept_once(table, follow):
    table.add(("A", 10), ("B", 100), ("C", 101))
    followed = follow(source=table.url, query=PLAIN)
    followed.poll()
    table.edit(2, "end_time = '2024-03-02 08:00:00'")
    assert [type(each) for each in followed.poll()] == [Void, Event]
    assert followed.steps() == table.steps()


def test_changed_at_finds_old_rows_moved_rows_and_slow_commits(table, follow):
    table.add(("A", 0), ("B", 1), ("B", 2), ("C", 100))
    query = WITH_IDS.replace("qty", "qty, updated_at")
    followed = follow(source=table.url, query=query)
    followed.poll()
    table.edit(1, "end_time = '2024-03-20 08:00:00'")
    table.edit(3, "work_order = 'D'")
    table.add(("E", 3), ("F", 3))
    execute(table.url, "UPDATE bookings SET updated_at = '2999-01-01 00:00:00' WHERE id = 6")
    followed.poll()
    assert followed.steps() == table.steps(query)
    execute(
        table.url,
        "INSERT INTO bookings VALUES (9, 'G', 'Sawing', '2024-03-09', 1, '2024-03-01 08:00:05')",
    )
    assert [each.case_id for each in followed.poll()] == ["G"]
    execute(table.url, "INSERT INTO bookings VALUES (10, 'H', 'Sawing', '2024-06-19', 1, NULL)")
    assert [each.case_id for each in followed.poll()] == ["H"]


@pytest.mark.parametrize("query", [PLAIN, CHANGED], ids=["window", "changed-at"])
def test_a_poll_reads_only_the_cases_that_are_new_or_recent(table, follow, monkeypatch, query):
    table.add(*((f"WO-{day}", day) for day in range(300)))
    followed, heights = follow(source=table.url, query=query, window_days=5), []
    followed.poll()
    followed.restart(query=f"{query} WHERE qty > 0")
    assert not followed.poll()
    interpret = database.interpret
    monkeypatch.setattr(
        database,
        "interpret",
        lambda t, *rest: heights.append(t.cells.height) or interpret(t, *rest),
    )
    table.add(("WO-300", 300))
    assert len(followed.poll()) == 1 and heights == [1 if query == CHANGED else 8]


@pytest.mark.parametrize(
    "time",
    [
        "CAST(strftime('%s', end_time) AS int) AS end_time",
        "CAST(strftime('%Y%m%d', end_time) AS int) AS end_date, time(end_time) AS end_time",
        "strftime('%d.%m.%Y %H:%M', end_time) AS end_time",
    ],
    ids=["epoch", "date and clock", "text that does not sort"],
)
def test_any_spelling_of_the_time_is_followed_in_its_first_format(table, follow, time):
    table.add(("A", 0), ("A", 20), ("B", 30), ("B", 31))
    followed = follow(source=table.url, query=PLAIN.replace("end_time", time))
    followed.poll()
    table.add(("C", 33))
    table.delete("id = 3")
    followed.poll()
    assert followed.steps() == table.steps()


@pytest.mark.parametrize(
    "gone", ["id > 0", "id > 15", "id < 9"], ids=["empty", "half loaded", "cleared out"]
)
def test_rows_that_were_not_deleted_one_by_one_stay(table, follow, gone):
    table.add(*((f"WO-{day % 5}", day) for day in range(40)))
    followed, before = follow(source=table.url, query=PLAIN, window_days=50), table.steps()
    followed.poll()
    table.delete(gone)
    assert not followed.poll(times=2) and followed.steps() == before


def test_an_old_order_that_was_archived_stays_when_everything_is_read_again(table, follow):
    table.add(("A", 0), ("B", 1), ("A", 100))
    followed = follow(source=table.url, query=PLAIN)
    followed.poll()
    table.delete("work_order = 'B'")
    followed.restart(query=f"{PLAIN} WHERE qty > 0")
    assert not followed.poll()


def test_a_bad_row_or_a_future_one_holds_up_no_other(table, follow, caplog):
    caplog.set_level(logging.INFO)
    table.add(("A", 0), ("A", 1))
    followed = follow(source=table.url, query=PLAIN)
    followed.poll()
    table.add(("A", 2), ("A", 3), ("A", (datetime.now() - START).days + 9))
    table.edit(3, "end_time = NULL")
    assert [each.timestamp.day for each in followed.poll(times=3)] == [4]
    assert caplog.text.count("the timestamp is empty") == caplog.text.count("in the future") == 1


def test_a_database_that_is_down_is_reported_once_and_tried_again(
    on_postgres, postgres, follow, caplog
):
    on_postgres.add(("A", 0), ("A", 1))
    followed = follow(source=on_postgres.url, query=PLAIN)
    followed.poll()
    postgres.stop()
    try:
        assert not followed.poll(times=2, may_fail=True) and followed.follower.faults
    finally:
        postgres.start()
    on_postgres.add(("A", 2))
    assert len(followed.poll()) == 1
    assert caplog.text.count("Check that the database is up") == 1 and PASSWORD not in caplog.text


def test_ids_are_bound_as_the_database_stores_them(postgres, follow):
    url = postgres.new_database()
    execute(url, "CREATE TABLE b (n int, u uuid, t text, activity text, timestamp timestamptz)")
    insert = (
        "INSERT INTO b VALUES (1, gen_random_uuid(), 'O''Neil %s :x', 'Turning', '2024-03-0{}')"
    )
    followed = follow(source=url, query="SELECT * FROM b")
    for day, column in enumerate("nut", start=1):
        followed.restart(query=f'SELECT {column} AS "Case %", activity, timestamp FROM b')
        followed.poll()
        execute(url, insert.format(day).replace(":x", r"\:x"))
        followed.poll()
        execute(url, insert.format(day + 3).replace(":x", r"\:x"))
        assert len(followed.poll()) == 1


def test_orders_follow_their_table_and_a_late_step_reopens_no_closed_one(table, follow):
    table.add(("A", 0), ("B", 5))
    execute(
        table.url,
        "CREATE TABLE orders (work_order text, due_date date, status text)",
        "INSERT INTO orders VALUES ('A', '2024-04-01', 'released'), ('B', '2024-04-02', 'held')",
    )
    followed = follow(source=table.url, query=PLAIN, orders_query="SELECT * FROM orders")
    assert all(each.backfill for each in followed.poll()) and not followed.poll()
    execute(
        table.url,
        "UPDATE orders SET status = 'closed', due_date = '2024-04-09' WHERE status != 'held'",
    )
    assert len(followed.poll()) == 1
    table.add(("A", 6))
    followed.poll()
    assert followed.summary("A").ended and followed.summary("A").due.day == 9
    assert followed.summary("B").status == "held"
    execute(table.url, "DROP TABLE orders")
    table.add(("B", 7))
    assert len(followed.poll(may_fail=True)) == len(followed.follower.faults) == 1


def test_cases_that_were_set_back_are_sent_everything_again(table, follow):
    table.add(("A", 0), ("A", 1), ("B", 2))
    followed = follow(source=table.url, query=PLAIN)
    followed.poll()
    followed.histories.clear()
    followed.batches = 0
    followed.restart()
    assert all(each.backfill for each in followed.poll()) and followed.steps() == table.steps()


def test_a_follower_needs_a_query_and_a_folder_of_its_own(table, follow):
    with pytest.raises(FloorcastError, match="needs a query"):
        follow(source=table.url)
    follow(source=table.url, query=PLAIN)
    with pytest.raises(FloorcastError, match="another process follows"):
        follow(source=table.url, query=PLAIN)


def test_a_server_follows_its_source_across_a_restart(table, model, tmp_path):
    settings = ServerSettings(port=0, source=table.url, query=PLAIN, poll_seconds=0.05)
    for day in (1, 2):
        table.add(("A", day))
        with server_thread(lambda: Engine(model), tmp_path / "state", settings) as http:
            table.add(("A", day + 0.5))
            until(lambda: len(http.get("/cases/A").json().get("events", ())) == 2 * day)  # noqa: B023
            assert "floorcast_source_up 1" in http.get("/metrics").text
            assert len(http.get("/predictions").json()["items"]) == 2 * day


def test_the_board_warns_while_its_source_is_down(table, model, tmp_path):
    settings = ServerSettings(port=0, source=table.url, query=PLAIN, poll_seconds=0.05)
    table.add(("A", 1))
    with server_thread(lambda: Engine(model), tmp_path / "state", settings) as http:
        execute(table.url, "ALTER TABLE bookings RENAME TO away")
        until(lambda: "cannot be read" in (http.get("/board/plant").json()["trouble"] or ""))
        execute(table.url, "ALTER TABLE away RENAME TO bookings")
        until(lambda: http.get("/board/plant").json()["trouble"] is None)
