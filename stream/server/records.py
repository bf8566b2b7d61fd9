"""The state folder's cases, as the board reads them."""

import time
from collections.abc import Callable, Iterator
from math import inf

from msgspec import json

from floorcast.eventlog import Acknowledge, Availability, FloorcastError
from floorcast.stream import Engine
from floorcast.stream.board.records import NotNow
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.server.intake import EngineFault, Intake, Unavailable
from floorcast.stream.server.store import StateReader


class StoredCases:
    def __init__(
        self, intake: Intake, reader: StateReader, source_fails: Callable[[], bool]
    ) -> None:
        self._intake, self._reader, self._source_fails = intake, reader, source_fails

    def record(self, case_id: str) -> bytes | None:
        return self._reader.record(case_id)

    def changes(self, after: int, size: int) -> Iterator[list[tuple[int, bytes]]]:
        return self._reader.changes(after, size)

    def ids(self, size: int) -> Iterator[list[str]]:
        return self._reader.ids(size)

    def clock(self) -> float:
        now = self.floor().clock.now
        return now if now > -inf else time.time()

    def floor(self) -> FloorState:
        if not (engine := self.engine()):
            raise NotNow("The server is starting.")
        return engine.floor

    def trouble(self) -> str | None:
        if not self._intake.ready():
            return "The server is refusing new events, so orders may have moved on."
        if self._source_fails():  # The fault itself may name hosts and files.
            return (
                "Some bookings or orders cannot be read, so orders may have moved on. "
                "The server's log says why."
            )
        return None

    def engine(self) -> Engine | None:
        return self._intake.engine

    async def send(self, message: Acknowledge | Availability) -> None:
        try:
            receipt = await self._intake.submit([json.encode(message)])
        except (Unavailable, EngineFault) as error:
            raise NotNow(f"That was not saved: {error}.") from None
        if receipt.rejected:
            raise FloorcastError(f"That was not saved: {receipt.rejected[0].reason}.")
