"""What a poll costs as a source grows: `python benchmarks/sources.py [postgresql|sqlite|folder]`.

The plant books 1,000 rows a day in cases of 10, so the window of 14 days holds 14,000 rows at any
size. Messages are counted and dropped, so the figures are those of following alone.
"""

import sys
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from measuring import heading, row, run_parts

from floorcast.eventlog import LogFormat
from floorcast.stream.sources.follower import SourceFollower
from floorcast.stream.sources.settings import SourceSettings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from following import execute
from postgres import running_postgres

SIZES = (50_000, 1_000_000)
NEW_ROWS = 100
END = datetime(2026, 1, 1).timestamp()
INSERT = """
INSERT INTO bookings
WITH RECURSIVE numbers (n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})
SELECT 'WO-' || ((n + 2000000) / 10), 'Step ' || abs(n % 10), {time}, abs(n % 7), {time}
FROM numbers
"""


class Timed:
    """A follower, with a row of the table for each poll."""

    def __init__(self, name, size, state, **settings):
        self._label, self._sent = (name, f"{size:,}"), 0
        self.follower = SourceFollower(SourceSettings(**settings), state, self._deliver)
        self.close = self.follower.close

    def _deliver(self, batch, _):
        self._sent += len(batch)
        return []

    def poll(self, what, expected, times=1):
        self._sent, cpu, wall = 0, time.process_time(), time.perf_counter()
        for _ in range(times):
            self.follower.poll(LogFormat())
        assert self._sent == expected and not self.follower.faults, self._sent
        seconds = time.process_time() - cpu, time.perf_counter() - wall
        row(*self._label, what, *(f"{each:.3f}" for each in seconds))


def database(name, url, size, state, time_of):
    def insert(first, last):
        execute(url, INSERT.format(first=first, last=last, time=time_of(f"{END} + n * 86.4")))

    execute(
        url,
        "CREATE TABLE bookings "
        "(work_order text, operation text, end_time timestamp, qty int, updated_at timestamp)",
    )
    insert(-size, -1)
    columns = ("work_order", "end_time", "updated_at")
    execute(url, *(f"CREATE INDEX by_{c} ON bookings ({c})" for c in columns), "ANALYZE")
    with closing(Timed(name, size, state, source=url, query="SELECT * FROM bookings")) as timed:
        timed.poll("the history", size)
        timed.poll("nothing new", 0)
        insert(0, NEW_ROWS - 1)
        timed.poll(f"{NEW_ROWS} new rows, by changed-at", NEW_ROWS)
    # The first poll after a start reads the window, as each one does with no changed-at column.
    with closing(Timed(name, size, state, source=url, query="SELECT * FROM bookings")) as timed:
        insert(NEW_ROWS, 2 * NEW_ROWS - 1)
        execute(url, "DELETE FROM bookings WHERE work_order = 'WO-199900' AND operation = 'Step 1'")
        timed.poll(f"{NEW_ROWS} new rows and a deleted one, by the window", NEW_ROWS + 1)


def postgresql():
    with running_postgres() as server:
        for size in SIZES:
            with TemporaryDirectory() as state:
                url = server.new_database()
                database("PostgreSQL", url, size, Path(state), "to_timestamp({})".format)


def sqlite():
    for size in SIZES:
        with TemporaryDirectory() as folder:
            url = f"sqlite:///{folder}/plant.db"
            database("SQLite", url, size, Path(folder), "datetime({}, 'unixepoch')".format)


def folder():
    def export(path, first, last):
        n = pl.int_range(first, last + 1)
        pl.select(
            work_order=pl.format("WO-{}", (n + 2_000_000) // 10),
            operation=pl.format("Step {}", n % 10),
            end_time=pl.from_epoch((END + n * 86.4).cast(pl.Int64)),
            qty=n % 7,
        ).write_csv(path)

    for size in SIZES:
        with TemporaryDirectory() as exports, TemporaryDirectory() as state:
            export(Path(exports, "history.csv"), -size, -1)
            settings = {"source": exports, "poll_seconds": 1e-6}
            with closing(Timed("a folder", size, Path(state), **settings)) as timed:
                timed.poll("the history", size, times=2)  # A file is read when it is seen again.
                timed.poll("nothing new", 0)
                export(Path(exports, "night.csv"), -4000, 999)
                timed.poll("an export of 5 days, one of them new", 1000, times=2)


if __name__ == "__main__":
    heading("source", "rows", "poll", "CPU seconds", "seconds")
    run_parts(postgresql, sqlite, folder)
