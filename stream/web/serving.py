"""uvicorn, inside a loop that is running already."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from floorcast.eventlog import FloorcastError
from floorcast.stream.web.error_pages import ErrorPages
from floorcast.stream.web.guard import Guard
from floorcast.stream.web.settings import WebSettings

DEFAULT_PORT = 8000
DRAIN_SECONDS = 10
_NO_EMBEDDING = [
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]


@asynccontextmanager
async def serving(app: ASGIApp, settings: WebSettings, default_port: int) -> AsyncIterator[str]:
    """Serves `app` behind the guard and yields its URL. Leaving finishes the requests under way.

    Signals are left to the caller.
    """
    config = uvicorn.Config(
        ErrorPages(Guard(app, settings)),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        headers=_NO_EMBEDDING,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    with listen(settings.host, default_port if settings.port is None else settings.port) as sock:
        host, port = sock.getsockname()[:2]
        server = _Server(config)
        running = asyncio.create_task(server.serve([sock]))
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.should_exit = True
            await running


def stop_on_signal() -> asyncio.Event:
    """An event that is set by SIGTERM, Ctrl+C or, on Windows, Ctrl+Break.

    Every runner waits on this, since Windows' event loops have no `add_signal_handler`.
    """
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGINT)):
        signal.signal(number, lambda *_: stop.is_set() or loop.call_soon_threadsafe(stop.set))
    return stop


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        sock = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise FloorcastError(
            f"cannot listen on {host} port {port}: {reason}. Choose another with --port or --host"
        ) from None
    # Connections inherit this. asyncio sets it only for sockets that it made itself, and
    # without it each answer on a kept connection waits 40 ms.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock
