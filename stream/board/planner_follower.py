"""Keeps a planner of the present floor, which everybody's questions share for a while."""

import asyncio
import time
from contextlib import closing, suppress
from typing import NamedTuple

import polars as pl

from floorcast.eventlog import FloorcastError
from floorcast.stream.board.follower import (
    GAP_SECONDS,
    MAX_REST_SECONDS,
    RECORDS_A_SLICE,
    REST,
    RankingFollower,
)
from floorcast.stream.board.listing import moment
from floorcast.stream.board.question_queue import QuestionQueue
from floorcast.stream.board.records import CaseRecords, model_engine
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.planning.answers import Capacity
from floorcast.stream.planning.planner import Planner

MAX_ORDERS = 20_000


class TooManyOrders(FloorcastError):
    pass


class PresentFloor(NamedTuple):
    planner: Planner
    """Ask it only through the question queue."""
    capacity: Capacity
    basis: tuple[object, ...]
    """The model's version and the availability. A change of these must show at once."""
    revisions: dict[str, int]
    kept_until: float


class PlannerFollower:
    """As the list does, it works only when asked, and rests nine times as long as it worked."""

    def __init__(
        self, records: CaseRecords, rankings: RankingFollower, questions: QuestionQueue
    ) -> None:
        self._records, self._rankings, self._questions = records, rankings, questions
        self._latest: PresentFloor | None = None
        self._lock = asyncio.Lock()

    async def present(self, asked_about: Case | None = None) -> PresentFloor:
        """An order that is asked about is as its page shows it, even if others are a little old."""
        async with self._lock:
            latest = self._latest
            if (
                not latest
                or time.monotonic() > latest.kept_until
                or latest.basis != self._basis()
                or (asked_about and latest.revisions.get(asked_about.id) != asked_about.revision)
            ):
                self._latest = latest = await self._read([asked_about.id] if asked_about else [])
            return latest

    def _basis(self) -> tuple[object, ...]:
        return model_engine(self._records).model.version, self._records.floor().availability

    async def _read(self, asked_about: list[str]) -> PresentFloor:
        records, engine = self._records, model_engine(self._records)
        orders = (await self._rankings.ranking()).orders
        ids = [*{*orders.filter(pl.col("state").is_in(["open", "held"]))["case_id"], *asked_about}]
        if len(ids) > MAX_ORDERS:
            raise TooManyOrders(
                f"{len(ids):,} orders are open, and the board plans for {MAX_ORDERS:,} at most."
            )
        started, basis, cases = time.monotonic(), self._basis(), list[Case]()
        for first in range(0, len(ids), RECORDS_A_SLICE):
            await asyncio.sleep(GAP_SECONDS)
            stored = map(records.record, ids[first : first + RECORDS_A_SLICE])
            cases += map(Case.load, filter(None, stored))
        floor = FloorState.load(records.floor().dump())  # The engine goes on changing its own.
        planner = Planner(engine, floor, cases, moment(records.clock()))
        capacity, now = await self._questions.answer(planner.capacity), time.monotonic()
        kept_until = now + min(REST * (now - started), MAX_REST_SECONDS)
        revisions = {case.id: case.revision for case in cases}
        return PresentFloor(planner, capacity, basis, revisions, kept_until)


async def present_capacity(records: CaseRecords, rankings: RankingFollower) -> Capacity | None:
    """What the Capacity page shows. With no model, or too many orders, that is nothing."""
    if records.engine():
        with closing(QuestionQueue()) as questions, suppress(TooManyOrders):
            return (await PlannerFollower(records, rankings, questions).present()).capacity
    return None
