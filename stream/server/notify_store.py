"""What the notifier reads and keeps in the state folder."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from floorcast.stream.notify.notifier import PAGE, AlertPage, NextPage, Offsets
from floorcast.stream.server.intake import TICK_SECONDS, EngineFault, Intake, Unavailable
from floorcast.stream.server.store import StateReader


class FolderNotifyStore:
    """The alerts have one partition, and the values are among the notes."""

    def __init__(self, intake: Intake, reader: StateReader, notes: dict[str, Any]) -> None:
        self._intake, self._reader, self._notes = intake, reader, notes
        self._end_at_start = reader.newest("alerts")

    async def load(self, name: str) -> bytes | None:
        return self._notes.get(name)

    async def save(self, name: str, value: bytes) -> None:
        self._notes[name] = value
        while True:
            with suppress(Unavailable, EngineFault):
                await self._intake.submit([])  # Any commit saves the notes.
                return
            await asyncio.sleep(TICK_SECONDS)

    async def alerts_end(self) -> Offsets:
        return {0: self._end_at_start}

    @asynccontextmanager
    async def reading_alerts(self, offsets: Offsets) -> AsyncIterator[NextPage]:
        cursor = offsets[0]

        async def next_page() -> AlertPage:
            nonlocal cursor
            page = self._reader.page("alerts", cursor, PAGE)
            cursor = page.cursor
            return AlertPage(list(map(bytes, page.items)), {0: cursor}, page.missed)

        yield next_page
