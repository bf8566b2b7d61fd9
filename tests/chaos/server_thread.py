"""The whole embedded server in a thread, for tests that need no process of their own."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from chaos.server_process import PATIENCE_SECONDS, http_client, is_ready, until

from floorcast.stream.server.runner import running_server


@contextmanager
def server_thread(*arguments, wait=True, **options):
    """Takes `running_server`'s arguments, and yields a client."""
    started, stop, ended = Future(), threading.Event(), Future()

    async def main():
        try:
            async with running_server(*arguments, **options) as url:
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
