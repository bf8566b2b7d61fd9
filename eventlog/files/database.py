"""Reads the rows of a user's query, in a transaction that may not write and is never committed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from types import NoneType
from typing import Any

import polars as pl
import sqlalchemy as sql
from pydantic import SecretStr
from sqlalchemy.exc import ArgumentError, NoSuchModuleError, SQLAlchemyError

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.files.formats.frames import binary_text
from floorcast.eventlog.files.table import TextTable, check_size, tidied, with_names
from floorcast.eventlog.location import DatabaseUrl
from floorcast.eventlog.messages.names import name_key
from floorcast.eventlog.messages.records import as_json
from floorcast.eventlog.messages.values import as_text, shown

CONNECT_SECONDS = 10
LOCK_SECONDS = 60
_CHUNK_ROWS = 20_000
# What to install, where it is not called as the module that is missing.
_PACKAGES = {
    "psycopg": '"psycopg[binary]"',
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
}
_READ_ONLY = {"sqlite": "PRAGMA query_only = ON"} | dict.fromkeys(
    ("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY"
)
# With these, a server that has gone silent fails the read within about a minute.
_LIBPQ_OPTIONS = {
    "connect_timeout": str(CONNECT_SECONDS),
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
_CHANGED = re.compile(
    r"(?:date|row|sys)?(?:last)?(?:changed?|updated?|modified|geandert)"
    r"(?:at|on|am|date|time|datetime|timestamp|ts|utc)?|writedate|rowversion"
)


class Query:
    """A user's query on an open connection. Conditions are put around it, with bound values."""

    def __init__(self, connection: sql.Connection, text: str) -> None:
        self._connection = connection
        # No colon marks a parameter, and the line break ends a comment on the last line.
        inner = sql.text(text.strip().rstrip(";").replace(":", r"\:") + "\n")
        self._rows = inner.columns().subquery("source")

    def select(self, *columns: Any) -> sql.Select[Any]:
        """A statement on the query's rows. With no columns, it gives them all."""
        return sql.select(*columns or [sql.text("*")]).select_from(self._rows)

    def run(self, statement: sql.Select[Any]) -> Sequence[Any]:
        return self._connection.execute(statement).all()

    def column_names(self) -> list[str]:
        with self._connection.execute(self.select().where(sql.false())) as result:
            return list(result.keys())

    def chunks(self, *conditions: sql.ColumnElement[bool]) -> Iterator[list[Sequence[Any]]]:
        """The rows that meet the conditions, some thousands at a time, as a list of columns."""
        statement = self.select().where(*conditions)
        if not conditions:  # A cursor on the server keeps a whole table out of memory.
            statement = statement.execution_options(stream_results=True)
        with self._connection.execute(statement) as result:
            for rows in result.partitions(_CHUNK_ROWS):
                yield list(zip(*rows, strict=True))


def read_database(
    url: DatabaseUrl, text: str | None, password: SecretStr | None, keeps_lists: bool
) -> TextTable:
    with opened(url, text, password) as query:
        return table_of(query.column_names(), query.chunks(), keeps_lists)


@contextmanager
def opened(url: DatabaseUrl, text: str | None, password: SecretStr | None) -> Iterator[Query]:
    text = needed_query(text)
    advice = "The query must be one SELECT, which can stand within another"
    with connected(url, password, advice) as connection:
        if read_only := _READ_ONLY.get(connection.engine.name):
            connection.exec_driver_sql(read_only)
        if connection.engine.name == "postgresql":  # It would wait for ever for a locked table.
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = {LOCK_SECONDS * 1000}")
        yield Query(connection, text)


@contextmanager
def connected(
    url: DatabaseUrl, password: SecretStr | None, if_refused: str
) -> Iterator[sql.Connection]:
    """Whatever the database or its driver refuses becomes a FloorcastError with no password.

    `if_refused` says what to do about a statement that fails.
    """
    engine = engine_for(url, password)
    advice = "Check that the database is up, and the URL"
    try:
        with engine.connect() as connection:
            advice = if_refused
            yield connection
    except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        # The lines after the first would show the statement around the user's.
        reason = str(cause := getattr(error, "orig", None) or error).strip().partition("\n")[0]
        if engine.url.password:
            reason = reason.replace(engine.url.password, "***")
        # PostgreSQL tells a fault of the server from one of the query.
        is_the_servers = str(getattr(cause, "sqlstate", ""))[:2] in ("08", "53", "55", "57")
        if is_the_servers or getattr(error, "connection_invalidated", False):
            raise FloorcastError(reason) from None
        raise FloorcastError(f"{reason.rstrip('.')}. {advice}") from None
    finally:
        engine.dispose()


def needed_query(text: str | None) -> str:
    if not text or text.isspace():
        raise FloorcastError(
            'a database needs a query, such as --query "SELECT * FROM bookings" or, for orders '
            "beside it, --orders-query"
        )
    return text


def engine_for(url: DatabaseUrl, password: SecretStr | None) -> sql.Engine:
    try:
        address = sql.make_url(re.sub(r"^postgres(?=[+:])", "postgresql", url.text))
        if "@" in f"{address.host}{address.database if address.host else ''}":
            raise ValueError  # Part of the password would be taken for a host, and be shown.
        if password and address.username and not address.password:
            address = address.set(password=password.get_secret_value())
        if address.get_driver_name().startswith("psycopg"):
            address = address.update_query_dict(_LIBPQ_OPTIONS).update_query_dict(address.query)
        # SQLite would create a file that is missing.
        is_file = address.get_backend_name() == "sqlite" and "uri" not in address.query
        if is_file and not Path(address.database or "").is_file():
            raise FloorcastError("there is no such file; a full path follows four slashes")
        return sql.create_engine(address, poolclass=sql.NullPool)
    except NoSuchModuleError:
        raise FloorcastError(
            "SQLAlchemy knows no such database. It has postgresql, mysql, mariadb, mssql, oracle "
            "and sqlite, and others once their dialects are installed"
        ) from None
    except ImportError as error:
        package = _PACKAGES.get(error.name or "", error.name)
        remedy = f": pip install {package}" if isinstance(error, ModuleNotFoundError) else ""
        raise FloorcastError(f"its driver cannot be loaded ({error}){remedy}") from None
    except (ArgumentError, ValueError, TypeError):
        raise FloorcastError(
            "the URL must be like postgresql://USER@HOST/DATABASE. Write an @ in a password as "
            "%40, or give the password in FLOORCAST_DATABASE_PASSWORD"
        ) from None


def table_of(
    names: list[str], chunks: Iterator[list[Sequence[Any]]], keeps_lists: bool = False
) -> TextTable:
    """The rows as the text that an export of them would hold."""
    numbers = list(map(str, range(len(names))))
    parts, height, lists = [pl.DataFrame(schema=dict.fromkeys(numbers, pl.String))], 0, set()
    for columns in chunks:
        check_size(height := height + len(columns[0]), len(names))
        types = [set(map(type, values)) - {NoneType} for values in columns]
        lists |= {place for place, held in enumerate(types) if held & {list, dict}}
        parts.append(pl.DataFrame(list(map(_texts, numbers, columns, types))))
    cells = with_names(tidied(pl.concat(parts, rechunk=True)), names)
    table = TextTable(cells, pl.int_range(1, height + 1, eager=True), "row")
    table.lists = {cells.columns[place] for place in lists}
    if not keeps_lists:
        table.notes += [f"Left out {shown(name)}: it holds lists." for name in sorted(table.lists)]
        table.cells, table.lists = cells.drop(table.lists), set()
    return table


def _texts(name: str, values: Sequence[Any], types: set[type]) -> pl.Series:
    if types and types <= {bytes, memoryview}:
        binary = [None if value is None else bytes(value) for value in values]
        return binary_text(pl.Series(name, binary, pl.Binary))
    return pl.Series(name, values if types <= {str} else list(map(cell_text, values)), pl.String)


def cell_text(value: object) -> str | None:
    if isinstance(value, Decimal):  # With its zeros, 5.000 could pass for five thousand.
        return f"{value.normalize():f}" if value.is_finite() else None
    return as_json(value).decode() if isinstance(value, list | dict) else as_text(value)


def changed_column(names: Sequence[str], chosen: str | None) -> str | None:
    """The column that says when a row was last written: the chosen one, or one named so."""
    if chosen is None:
        return next((name for name in names if _CHANGED.fullmatch(name_key(name))), None)
    found = next((name for name in names if name_key(name) == name_key(chosen)), None)
    if chosen and not found:
        listed = ", ".join(map(shown, names))
        raise FloorcastError(f"changed_column is {shown(chosen)}, but the query gives {listed}")
    return found if chosen else None
