"""Running Kafka clients so that neither a failure nor a missing broker leaves one waiting."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

TaskCoroutine = Coroutine[Any, Any, None]

_CLOSE_SECONDS = 3
_LOOP_TURNS = 16


async def let_clients_work() -> None:
    """Lets waiting requests reach their sockets, so that the broker works during a long step.

    A request takes about ten turns of the event loop to get there.
    """
    for _ in range(_LOOP_TURNS):
        await asyncio.sleep(0)


async def until_first_ends(*jobs: Awaitable[None]) -> None:
    """Cancels the others, and raises what the first has raised."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()


async def close_briefly(close: Callable[[], TaskCoroutine]) -> None:
    """A client waits for the broker when it closes, and the broker may be gone."""
    await asyncio.wait([asyncio.create_task(close())], timeout=_CLOSE_SECONDS)


@asynccontextmanager
async def closing_briefly(*closers: Callable[[], TaskCoroutine]) -> AsyncIterator[None]:
    try:
        yield
    finally:
        await asyncio.gather(*map(close_briefly, closers))
