"""Keeps the dates in a table of the user's database."""

from typing import Any

import polars as pl
import sqlalchemy as sql
from pydantic import SecretStr

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.errors import naming
from floorcast.eventlog.files.database import connected, engine_for
from floorcast.eventlog.location import DatabaseUrl
from floorcast.eventlog.messages.schema import MAX_NAME_LENGTH
from floorcast.stream.board.ranking import Ranking
from floorcast.stream.dates.frame import dates_columns

CHUNK_ROWS = 2000
_TEXT, _TIME, _NUMBER = sql.Unicode(MAX_NAME_LENGTH), sql.DateTime(), sql.Double[float]()
COLUMNS: dict[str, sql.types.TypeEngine[Any]] = {
    **dict.fromkeys(("case_id", "state", "status"), _TEXT),
    "late_probability": _NUMBER,
    **dict.fromkeys(("finish_p50", "finish_p10", "finish_p90", "due"), _TIME),
    "days_over": _NUMBER,
    **dict.fromkeys(("last_step", "resource"), _TEXT),
    "booked": _TIME,
    **dict.fromkeys(("next_step", "work_centre", "alerts"), _TEXT),
    "as_of": _TIME,
}
"""They are fixed, since users' views depend on them. So the orders' attributes have none."""


class DatesTable:
    def __init__(self, url: DatabaseUrl, password: SecretStr | None, name: str, zone: str) -> None:
        self._url, self._password, self._zone = url, password, zone
        with naming("dates_url"):  # A missing driver is refused at the start.
            engine_for(url, password)
        schema, _, name = name.rpartition(".")
        self._mark = f"{name}_by_floorcast"
        """The name of an index, by which floorcast knows its table. A copy does not have it."""
        self._table = sql.Table(
            name,
            sql.MetaData(schema=schema or None),
            # The key is not the id, since a database may take WO-1 and wo-1 for the same.
            sql.Column("urgency", sql.Integer, primary_key=True, autoincrement=False),
            *(sql.Column(column, kind) for column, kind in COLUMNS.items()),
            sql.Index(self._mark, "case_id"),
        )

    def __str__(self) -> str:
        return f"the table {self._table.fullname} of {self._url}"

    def write(self, ranking: Ranking) -> None:
        """Replaces the rows in one transaction, so a reader sees all old ones or all new ones."""
        frame = dates_columns(ranking, self._zone).select(*COLUMNS)
        rows = frame.with_row_index("urgency", 1).with_columns(
            # PostgreSQL refuses a zero byte in a text.
            pl.col(pl.String).str.replace_all("\0", "\ufffd").str.head(MAX_NAME_LENGTH),
        )
        advice = "Check that its user may create the table, and delete and insert its rows"
        with connected(self._url, self._password, advice) as connection, connection.begin():
            self._create_or_check(connection)
            connection.execute(self._table.delete())
            for chunk in rows.iter_slices(CHUNK_ROWS):
                connection.execute(self._table.insert(), chunk.to_dicts())

    def _create_or_check(self, connection: sql.Connection) -> None:
        found, name, schema = sql.inspect(connection), self._table.name, self._table.schema
        if not found.has_table(name, schema):
            self._table.create(connection)
        elif all(index["name"] != self._mark for index in found.get_indexes(name, schema)):
            raise FloorcastError(
                "floorcast did not create that table, and leaves it as it is. Give dates_table a "
                "name that is free"
            )
