import pytest
from chaos.server_thread import server_thread

from floorcast.stream import Engine, EngineSettings
from floorcast.stream.server.settings import ServerSettings


@pytest.fixture
def serve(model, tmp_path):
    """`with serve(**settings) as http` runs the whole server in a thread, on the test's state."""

    def serving(engine=Engine, wait=True, **settings):
        return server_thread(
            lambda: engine(model, EngineSettings(**settings)),
            tmp_path / "state",
            ServerSettings(port=0, **settings),
            wait=wait,
        )

    return serving


@pytest.fixture
def http(serve):
    with serve() as client:
        yield client


@pytest.fixture
def event():
    def make(case_id="WO-1", minute=0, **fields):
        timestamp = f"2020-01-06T{8 + minute // 60:02}:{minute % 60:02}:00Z"
        return {"case_id": case_id, "activity": "Turning", "timestamp": timestamp} | fields

    return make
