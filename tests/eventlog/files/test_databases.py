import sys
from datetime import UTC, datetime

import psycopg
import pytest
from following import execute
from postgres import PASSWORD
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.eventlog import Event, FloorcastError, LogFormat, Order, read_log
from floorcast.eventlog.files import database
from floorcast.eventlog.location import locate

ALL = "SELECT * FROM bookings"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    url = f"sqlite:///{tmp_path}/plant.db"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
    execute(
        url,
        'CREATE TABLE bookings ("Work Order" int, operation char(10), end_time timestamp, '
        "weight numeric(9, 3), updated_at timestamp)",
        "INSERT INTO bookings VALUES (7, 'Turning', '2024-03-04 08:00:00', 5, '2024-03-05')",
        "CREATE TABLE orders (work_order int, due_date date, status text)",
        "INSERT INTO orders VALUES (7, '2024-03-08', 'Released')",
    )
    return url


def test_rows_and_orders_are_read_as_an_export_of_them_would_be(url):
    query = f"{ALL} WHERE operation NOT LIKE '%:x %' AND ':a' != '08:00' -- a note\n;"
    chosen = LogFormat(query=query, orders_query="SELECT * FROM orders", timezone="Europe/Berlin")
    log = read_log(url, chosen, LogFormat(decimal_comma=True))
    at = datetime(2024, 3, 4, 7, tzinfo=UTC)
    assert list(log.events()) == [Event("7", "Turning", at, attributes={"weight": 5})]
    last = list(log.messages())[-1]
    assert last == Order("7", at, datetime(2024, 3, 8, 22, 59, 59, tzinfo=UTC), "released")
    assert "bookings" not in log.format.model_dump_json() + repr(log.format)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM bookings",
        "WITH gone AS (DELETE FROM bookings RETURNING *) SELECT * FROM gone",
        f"{ALL}; DELETE FROM bookings",
    ],
)
def test_a_query_that_writes_is_refused(url, query):
    with pytest.raises(FloorcastError, match="must be one SELECT"):
        read_log(url, LogFormat(query=query))
    assert len(read_log(url, LogFormat(query=ALL))) == 1


def test_a_function_that_writes_is_refused(postgres):
    execute(url := postgres.new_database(), "CREATE SEQUENCE counter")
    with pytest.raises(FloorcastError, match="read-only transaction"):
        read_log(url, LogFormat(query="SELECT nextval('counter')"))


def test_a_locked_table_is_not_waited_for_without_end(postgres, monkeypatch):
    monkeypatch.setattr(database, "LOCK_SECONDS", 0.05)
    execute(url := postgres.new_database(), "CREATE TABLE bookings (n int)")
    with psycopg.connect(url) as other, pytest.raises(FloorcastError, match=r"lock timeout$"):
        other.execute("LOCK TABLE bookings")
        read_log(url, LogFormat(query=ALL))


def test_a_command_takes_a_url_and_shows_no_password(url):
    run = CliRunner().invoke(app, ["inspect", url, "--query", ALL])
    assert run.exit_code == 0 and "Turning" in run.output
    for flags, reason in (([], "needs a query"), (["--query", "SELECT * FROM absent"], "absent")):
        error = CliRunner().invoke(app, ["inspect", url, *flags]).exception
        assert isinstance(error, FloorcastError) and reason in str(error)
        assert PASSWORD not in str(error)


def test_the_password_may_be_a_setting(postgres):
    url = postgres.url().replace(f":{PASSWORD}", "")
    query = "SELECT 'a' AS case_id, 'b' AS activity, now() AS timestamp, '{1}'::int[] AS parts"
    log = read_log(url, LogFormat(query=query, database_password=PASSWORD))
    assert len(log) == 1 and log.notes == ["Left out 'parts': it holds lists."]
    with pytest.raises(FloorcastError, match="password authentication failed") as error:
        read_log(url, LogFormat(query=query, database_password="wrong-one"))
    assert "wrong-one" not in str(error.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hush@127.0.0.1/plant",
        "postgresql://me:h@u/s?hush@127.0.0.1/plant",
        "postgresql://127.0.0.1/plant?password=a@hush",
        "postgresql:/me:hush@127.0.0.1/plant",
        "jdbc:sqlserver://127.0.0.1;password=hush",
        "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhush",
        "Server=mes;User Id=me;Password=hush;",
        "host=mes user=me password=hush",
        "'postgresql://me:hush@127.0.0.1/plant'",
        "me:hush@127.0.0.1/plant",
        "postgresql://me:hush/plant",
    ],
)
def test_a_url_is_printed_without_its_password(url):
    chosen = LogFormat(orders=url)
    assert "hush" not in f"{locate(url)} {locate(url).name} {chosen!r} {chosen.model_dump()}"


def test_what_is_missing_is_named(tmp_path, monkeypatch, postgres):
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    for url, reason in {
        postgres.url().replace("postgresql", "postgresql+psycopg2"): "pip install psycopg2-binary",
        postgres.url().replace("postgresql", "postgress"): "knows no such database",
        postgres.url().replace(PASSWORD, "a@hush"): "Write an @ in a password as %40",
        "host=mes user=me password=hush": "^the connection string: the URL must be like",
        f"sqlite:///{tmp_path}/absent.db": "no such file",
    }.items():
        with pytest.raises(FloorcastError, match=reason):
            read_log(url, LogFormat(query=ALL))
    assert not list(tmp_path.iterdir())
