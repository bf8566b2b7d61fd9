"""Keeps the ranking current, only while someone looks and in a small share of the time.

Python's part runs on the event loop, in slices of a few milliseconds. In a thread it would take
the interpreter lock back at each of the engine's database calls, and slow the stream far more.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from math import inf
from typing import TypeVar

import polars as pl

from floorcast.stream.board.facts import facts_of
from floorcast.stream.board.ranking import Ranking, outlook_table, rank
from floorcast.stream.board.records import CaseRecords, NotNow, floor_model

RECORDS_A_SLICE, OUTLOOKS_A_SLICE, IDS_A_SLICE = 200, 500, 10_000
GAP_SECONDS = 0.002  # A request takes many turns of the loop, and must not meet a slice at each.
REST = 9  # The board rests so many times its work, and so takes a tenth of the event loop.
MAX_REST_SECONDS = 30
QUICK_SECONDS = 0.1  # A request waits for a round that is as quick as this.
STALE_SECONDS = 90
PATIENCE_SECONDS = 5
MAX_PAUSES, MAX_PAUSED_ORDERS = 50, 300_000  # Past either, the least recently used is dropped.

T = TypeVar("T")


class RankingFollower:
    def __init__(self, records: CaseRecords, late_threshold: float) -> None:
        self._records, self._late_threshold = records, late_threshold
        self._facts, self._revision = facts_of([], late_threshold), 0
        self._ranking: Ranking | None = None
        self._paused: dict[str, Ranking] = {}
        self._round: asyncio.Task[None] | None = None
        self._ranked_at, self._work_seconds, self._rest_seconds = -inf, 0.0, 0.0

    async def ranking(self, pause: str | None = None) -> Ranking:
        """The latest one, or the one that was the latest when that pause began."""
        if pause is None:
            return await self._latest()
        ranking = self._paused.get(pause) or await self._latest()
        # Another request may have begun the same pause meanwhile.
        self._paused[pause] = ranking = self._paused.pop(pause, ranking)
        room = min(MAX_PAUSES, MAX_PAUSED_ORDERS // (len(ranking.orders) + 1) + 1)
        self._paused = dict([*self._paused.items()][-room:])
        return ranking

    def has_pause(self, pause: str) -> bool:
        return pause in self._paused

    async def _latest(self) -> Ranking:
        """Waits for a new ranking only if rounds are quick, or if the last one is stale."""
        age = time.monotonic() - self._ranked_at
        if self._round is None and age >= self._rest_seconds:
            self._round = asyncio.create_task(self._follow())
        if under_way := self._round:
            if age > STALE_SECONDS or self._rest_seconds < REST * QUICK_SECONDS:
                await asyncio.wait([under_way], timeout=PATIENCE_SECONDS)
            if under_way.done():
                if self._round is under_way:
                    self._round = None
                under_way.result()  # This raises what the round has raised.
        if self._ranking is None or time.monotonic() - self._ranked_at > STALE_SECONDS:
            raise NotNow("Reading the orders. With many of them, this takes a few seconds.")
        return self._ranking

    def close(self) -> None:
        if self._round:
            self._round.cancel()

    async def _follow(self) -> None:
        records, threshold, self._work_seconds = self._records, self._late_threshold, 0
        records.clock()  # This refuses while the records are not whole.
        await self._update_facts()
        facts, unended = await asyncio.to_thread(_listed, self._facts)
        clock, slices = records.clock(), self._sliced(unended.iter_slices(OUTLOOKS_A_SLICE))
        floor = records.floor()
        tables = [outlook_table(some, clock, threshold, floor) async for some in slices]
        self._ranking = await asyncio.to_thread(
            rank, facts, tables, clock, floor, floor_model(records)
        )
        self._ranked_at, self._round = time.monotonic(), None
        self._rest_seconds = min(REST * self._work_seconds, MAX_REST_SECONDS)

    async def _update_facts(self) -> None:
        records, threshold = self._records, self._late_threshold
        parts, revision = [self._facts], self._revision
        async for page in self._sliced(records.changes(revision, RECORDS_A_SLICE)):
            parts.append(facts_of([record for _, record in page], threshold))
            revision = page[-1][0]
        kept = pl.DataFrame(schema={"case_id": pl.String})
        async for ids in self._sliced(records.ids(IDS_A_SLICE)):
            kept.vstack(pl.DataFrame({"case_id": ids}), in_place=True)
        # A case that changed meanwhile may have moved past the last page, and must still be listed.
        unread = await asyncio.to_thread(kept.join, pl.concat(parts), "case_id", "anti")
        async for some in self._sliced(unread.iter_slices(RECORDS_A_SLICE)):
            stored = filter(None, map(records.record, some["case_id"]))
            parts.append(facts_of(list(stored), threshold))
        self._facts, self._revision = await asyncio.to_thread(_merged, parts, kept), revision

    async def _sliced(self, slices: Iterable[T]) -> AsyncIterator[T]:
        """Lets the stream go on after each, and counts the time until then as work."""
        started = time.thread_time()
        for each in slices:
            yield each
            self._work_seconds += time.thread_time() - started
            await asyncio.sleep(GAP_SECONDS)
            started = time.thread_time()


def _merged(parts: list[pl.DataFrame], kept: pl.DataFrame) -> pl.DataFrame:
    """The latest facts of each case that is kept."""
    return pl.concat(parts).unique("case_id", keep="last").join(kept, "case_id", "semi").rechunk()


def _listed(facts: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The facts of the orders to list, and what an outlook needs of those that have not ended."""
    facts = facts.drop_nulls("booked")  # An empty case has no facts but its id.
    return facts, facts.select("first_latest", "outlook_part").drop_nulls()
