"""Questions that need the model are worked out one at a time, in a thread beside the stream."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from floorcast.stream.board.records import NotNow

MAX_WAITING = 8

T = TypeVar("T")


class QuestionQueue:
    def __init__(self) -> None:
        self._thread, self._waiting = ThreadPoolExecutor(1, "questions"), 0

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def answer(self, work: Callable[..., T], *arguments: Any) -> T:
        if self._waiting >= MAX_WAITING:
            raise NotNow("Too many questions are waiting. Try again in a moment.")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(work, *arguments))
        finally:
            self._waiting -= 1
