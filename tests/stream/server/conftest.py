import asyncio
import threading
from concurrent.futures import Future
from contextlib import contextmanager

import pytest
from chaos.server_process import PATIENCE_SECONDS, http_client, is_ready, until

from floorcast.stream import Engine, EngineSettings
from floorcast.stream.server.runner import running_server
from floorcast.stream.server.settings import ServerSettings


@pytest.fixture
def serve(model, tmp_path):
    """`with serve(**settings) as http` runs the whole server in a thread, on the test's state."""

    @contextmanager
    def serving(engine=Engine, wait=True, **settings):
        started, stop, ended = Future(), threading.Event(), Future()

        async def main():
            try:
                async with running_server(
                    lambda: engine(model, EngineSettings(**settings)),
                    tmp_path / "state",
                    ServerSettings(port=0, **settings),
                ) as url:
                    started.set_result(url)
                    await asyncio.to_thread(stop.wait)
                ended.set_result(None)
            except Exception as error:
                stop.set()
                (ended if started.done() else started).set_exception(error)

        threading.Thread(target=asyncio.run, args=[main()], daemon=True).start()
        with http_client(started.result(PATIENCE_SECONDS)) as http:
            try:
                until(lambda: not wait or ended.done() or is_ready(http))
                yield http
            finally:
                stop.set()
                ended.result(PATIENCE_SECONDS)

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
