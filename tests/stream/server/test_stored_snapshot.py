"""The stored floor has the engine's snapshot, through failed writes, restarts and new models."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from msgspec import json
from plants import day
from prometheus_client import CollectorRegistry

from floorcast.eventlog import Availability, Order
from floorcast.models import load_model
from floorcast.stream import Engine, replay
from floorcast.stream.engine import hours, queues
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.server import intake as intake_module
from floorcast.stream.server.intake import Intake, Unavailable
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.server.store import StateReader, StateWriter


@pytest.fixture(scope="module")
def messages(gearworks):
    return list(gearworks.messages(until=day(12)))


@pytest.fixture
def server(floor_model, tmp_path, monkeypatch):
    """`async with server.running() as send` starts an intake on the test's state."""
    monkeypatch.setattr(intake_module, "TICK_SECONDS", 0.01)

    @asynccontextmanager
    async def running():
        server.registry = CollectorRegistry()
        parts = writer, reader, ServerSettings(), server.registry, server
        server.intake = intake = Intake(lambda: Engine(server.model), *parts)
        task = asyncio.create_task(intake.run())
        yield lambda messages: intake.submit(list(map(json.encode, messages)))
        intake.close()
        await task

    with closing(StateWriter(tmp_path)) as writer, closing(StateReader(tmp_path)) as reader:
        server = SimpleNamespace(model=floor_model, rules=None, running=running, writer=writer)
        server.snapshot = lambda: FloorState.load(reader.floor()).snapshot
        server.predictions = lambda: list(
            map(json.decode, reader.page("predictions", 0, 999).items)
        )
        server.metric = lambda name, **labels: server.registry.get_sample_value(
            f"floorcast_{name}", labels
        )
        yield server


def full_disk(notes):
    raise sqlite3.OperationalError("database or disk is full")


def test_a_failed_write_and_a_restart_change_no_forecast(server, messages, monkeypatch):
    first, second, third = messages[:100], messages[100:170], messages[170:]

    async def main():
        async with server.running() as send:
            await send(first)
            with monkeypatch.context() as failing, pytest.raises(Unavailable):
                failing.setattr(server.writer, "commit", full_disk)
                await send(second)
            assert server.intake.engine.floor.snapshot == server.snapshot()
            await send(second)
        async with server.running() as send:
            await send(third)

    asyncio.run(main())
    expected = [p for step in replay(Engine(server.model), messages) for p in step.predictions]
    served = [each["remaining_seconds"]["p50"] for each in server.predictions()]
    assert third and served == pytest.approx([p.remaining_seconds.p50 for p in expected], rel=1e-3)


def test_another_model_s_snapshot_is_stored_with_no_message(server, messages, floor_store):
    other = load_model(floor_store, "cpu")
    other.card.floor.remaining = other.card.floor.remaining._replace(share=0.123)

    async def main():
        async with server.running() as send:
            await send(messages)
            server.model = other
            await send([])

    asyncio.run(main())
    assert server.snapshot().remaining.share == 0.123


def test_orders_that_ended_under_a_model_with_no_floor_leave_the_queues(server, messages, model):
    floor_model, now = server.model, messages[-1].timestamp
    closed = [Order(name, now, status="closed") for name in {each.case_id for each in messages}]

    async def main():
        async with server.running() as send:
            await send(messages)
            centre = max(server.snapshot().centres, key=lambda each: each.waiting)
            assert server.metric("centre_orders", centre=centre.name) == centre.waiting > 0
            assert server.metric("snapshot_seconds_count") > 5
            server.model = model
            await send(closed)
            assert server.snapshot() is None and server.metric("snapshot_stale") == 0
            assert server.metric("centre_orders", centre=centre.name) is None
            server.model = floor_model
            await send([])

    asyncio.run(main())
    assert not any(centre.waiting for centre in server.snapshot().centres)


def test_a_restart_in_the_middle_of_a_large_floor_s_review_loses_no_alert(
    floor_model, messages, monkeypatch
):
    now, engine = messages[-1].timestamp, Engine(floor_model)
    engine.step(messages, now)
    centre = max(engine.floor.snapshot.centres, key=lambda each: each.hours_waiting).name
    outages = [Availability(now, False, now, now + timedelta(60), centre, "repair")]

    def restarted(engine):
        new = Engine(floor_model)
        new.restore(map(engine.cases.record, engine.cases), engine.floor.dump())
        return new

    def warned(engine, messages):
        return {alert.case_id for alert in engine.step(messages, now).alerts}

    expected = warned(restarted(engine), outages)
    monkeypatch.setattr(queues, "MAX_REVIEWED", 2)
    before, after, engine = warned(engine, outages), set(), restarted(engine)
    while not engine.is_settled:
        after |= warned(engine, [])
    assert after and before | after == expected


def test_snapshots_that_follow_each_other_closely_leave_no_order_unreviewed(
    floor_model, messages, monkeypatch
):
    engine, reviewed = Engine(floor_model), set()
    engine.step(messages, messages[-1].timestamp)
    monkeypatch.setattr(queues, "MAX_REVIEWED", 2)
    for _ in engine.queues.jobs:
        engine.queues.review_all(engine.clock)
        reviewed.update(engine.queues.take_unreviewed())
    assert reviewed == engine.queues.jobs.at(engine.floor.snapshot.time).keys()


def test_a_batch_dates_only_a_share_of_a_large_floor_for_a_new_model(
    model, floor_model, messages, monkeypatch
):
    monkeypatch.setattr(hours, "MAX_REDATED", 3)
    engine = Engine(model)
    list(replay(engine, messages[:-20]))
    engine.use(floor_model, None)
    step = engine.step(messages[-20:], messages[-1].timestamp)
    assert len(step.changed) <= 20 + 3 and not engine.is_settled


def test_on_a_large_floor_outages_in_a_row_share_a_snapshot(floor_model, messages, monkeypatch):
    now, one_by_one, at_once = messages[-1].timestamp, Engine(floor_model), Engine(floor_model)
    outages = [Availability(now, False, now, now + timedelta(9), f"Lathe {n}") for n in (1, 2)]
    for engine in one_by_one, at_once:
        engine.step(messages, now)
    assert one_by_one.step(outages, now).snapshots == 2
    monkeypatch.setattr(queues, "MAX_REVIEWED", 2)
    assert at_once.step(outages, now).snapshots == 1
    assert at_once.floor.snapshot == one_by_one.floor.snapshot
