"""What the board needs of the place that keeps case records: SQLite, or a Kafka changelog."""

from collections.abc import Iterator
from typing import Protocol

from fastapi import HTTPException

from floorcast.eventlog import Acknowledge, Availability
from floorcast.eventlog.messages.values import tidy
from floorcast.models.floor.floor_model import FloorModel
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.step import Engine


class NotNow(Exception):
    """Says in a planner's words why there is no answer yet. Asking again later may get one."""


class CaseRecords(Protocol):
    """Every call is brief, since it runs on the event loop."""

    def record(self, case_id: str) -> bytes | None: ...

    def changes(self, after: int, size: int) -> Iterator[list[tuple[int, bytes]]]:
        """Pages of (revision, record) for the cases that changed after that revision.

        A case that changes while the pages are read may be left for the next call.
        """

    def ids(self, size: int) -> Iterator[list[str]]:
        """Pages of the ids of all cases that are still kept."""

    def clock(self) -> float:
        """Event time in epoch seconds. Raises NotNow while the cases are being read."""

    def floor(self) -> FloorState:
        """What belongs to the whole plant. Raises NotNow while the cases are being read."""

    def trouble(self) -> str | None:
        """Why the records may be out of date, if they may."""

    def engine(self) -> Engine | None:
        """The engine lends the board its model and its rules, and gets no message from it."""

    async def send(self, message: Acknowledge | Availability) -> None:
        """Returns once the message is durable. Raises NotNow if it could not be sent."""


def stored_case(records: CaseRecords, case_id: str) -> Case:
    record = records.record(tidy(case_id))
    if record is None or (case := Case.load(record)).is_empty:
        raise HTTPException(404, f"There is no order {case_id}.")
    return case


def model_engine(records: CaseRecords) -> Engine:
    """The engine, for a question that needs the model. Without one, it is refused."""
    records.clock()  # This refuses while the engine is starting.
    if not (engine := records.engine()):
        raise HTTPException(501, "This needs the model: start the board with --model.")
    return engine


def floor_model(records: CaseRecords) -> FloorModel | None:
    engine = records.engine()
    return engine.model.card.floor if engine else None
