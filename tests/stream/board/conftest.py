from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from shutil import copytree
from types import SimpleNamespace

import pytest
from chaos.server_process import until
from chaos.server_thread import server_thread
from msgspec import json
from planning_pages import running_orders

from floorcast.eventlog import Event, Order, read_log, simulate
from floorcast.eventlog.history import settled_traces
from floorcast.models import ModelStore
from floorcast.stream import Engine, EngineSettings
from floorcast.stream.backtest import playing
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.server.settings import ServerSettings


class Board:
    """A server, as a plant feeds it and as a planner's page reads it."""

    now = datetime(2026, 1, 7, 10, tzinfo=UTC)  # a Wednesday

    def __init__(self, http):
        self.http = http

    def send(self, *messages):
        answer = self.http.post("/events", content=json.encode(messages))
        assert answer.is_success, answer.text

    def step(self, case_id, activity="Order Release", ago=0, due=None, attributes=None, **fields):
        """`ago` and `due` are days from `now`."""
        due = None if due is None else self.now + timedelta(due)
        attributes = {"family": "Shaft", "material": "Steel", "quantity": 20} | (attributes or {})
        time = self.now - timedelta(ago)
        return Event(case_id, activity, time, due=due, attributes=attributes, **fields)

    def unmarked_end(self, case_id, ago, due):
        """An order that has been packed, with no word that it has ended."""
        [trace] = settled_traces(simulate(cases=1))
        shift, due_date = self.now - timedelta(ago) - trace[-1].timestamp, self.now + timedelta(due)
        return [
            Event(case_id, e.activity, e.timestamp + shift, due=due_date, attributes=e.attributes)
            for e in trace
        ]

    def present(self):
        """Steps of three cancelled orders, which bear out that the plant has come to `now`."""
        names = [f"witness {n}" for n in range(3)]
        return [*map(self.step, names), *(Order(n, self.now, status="cancelled") for n in names)]

    def get(self, path, **query):
        return until(lambda: (a := self.http.get(path, params=query)).status_code != 503 and a)

    def orders(self, **query):
        return self.get("/board/orders", **query).json()

    def ids(self, **query):
        return [order["case_id"] for order in self.orders(**query)["orders"]]

    def order(self, case_id):
        return self.get("/board/order", case_id=case_id).json()


@pytest.fixture
def open_board(model, tmp_path):
    with ExitStack() as servers:

        def start(zone="UTC", rules=None, **settings):
            settings = EngineSettings(**settings)
            server = server_thread(
                lambda: Engine(model, settings, rules=rules),
                tmp_path / "state",
                ServerSettings(port=0),
                BoardSettings(zone, settings.late_threshold),
            )
            return Board(servers.enter_context(server))

        yield start


@pytest.fixture
def board(open_board):
    return open_board()


@pytest.fixture(scope="session")
def job_shop_state(floor_model, gearworks, tmp_path_factory):
    """The state folder of a job shop whose floor is proven, on a Wednesday morning."""
    folder = tmp_path_factory.mktemp("job-shop") / "state"
    with server_thread(lambda: Engine(floor_model), folder, ServerSettings(port=0)) as http:
        Board(http).send(*running_orders(gearworks))
    return folder


@pytest.fixture
def job_shop(floor_model, job_shop_state, tmp_path):
    folder = copytree(job_shop_state, tmp_path / "job-shop")
    with server_thread(lambda: Engine(floor_model), folder, ServerSettings(port=0)) as http:
        yield Board(http)


@pytest.fixture(scope="session")
def busy_shop():
    """Orders that the model has not seen, cut off while many are under way."""
    events = simulate(cases=200, seed=5)
    return events[: int(0.8 * len(events))]


@pytest.fixture(scope="session")
def shop_backtest(model, shop_log):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(playing, "train", lambda known, **options: SimpleNamespace(model=model))
        return playing.backtest(read_log(shop_log))


@pytest.fixture
def keep_backtest(model_store, shop_backtest):
    """Puts a backtest, or other bytes, in the store of the board's model."""

    def keep(content=None):
        ModelStore(model_store).keep_backtest(content or shop_backtest.json())
        return shop_backtest

    yield keep
    (model_store / "backtest.json").unlink(missing_ok=True)
