"""Boards send what people get: one at a time, and from where the last one stopped."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from random import Random

import pytest
from aiokafka import TopicPartition
from chaos.server_process import PATIENCE_SECONDS, until
from mail_server import mail_server, text_of
from receiver import receiver

from floorcast.cli.settings import Settings
from floorcast.stream.board import cluster
from floorcast.stream.board.settings import DEFAULTS
from floorcast.stream.kafka.connection import connect
from floorcast.stream.kafka.notify_store import TopicNotifyStore
from floorcast.stream.kafka.outbox import new_producer
from floorcast.stream.kafka.topics import Topic
from floorcast.stream.notify import delivery, notifier

PAST = "2023-12-31T00:00:00Z"


def settings_of(plant, **more):
    return Settings(broker=plant.broker.address, topic_prefix=plant.prefix, port=0, **more)


@pytest.fixture
def board(plant, monkeypatch):
    monkeypatch.setattr(delivery, "LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(notifier, "QUIET_SECONDS", 0.6)
    monkeypatch.setattr(cluster, "stop_on_signal", lambda: own.stop)
    own = threading.local()

    @contextmanager
    def running(wall_clock, **more):
        settings, stop = settings_of(plant, session_seconds=4, **more), threading.Event()

        async def main():
            own.stop = event = asyncio.Event()
            waiting = asyncio.create_task(asyncio.to_thread(stop.wait))
            waiting.add_done_callback(lambda _: event.set())
            try:
                await cluster.run_board(settings, settings, DEFAULTS, wall_clock=wall_clock)
            finally:
                stop.set()

        with ThreadPoolExecutor(1) as thread:
            ended = thread.submit(asyncio.run, main())
            try:
                yield
            finally:
                stop.set()
                ended.result(PATIENCE_SECONDS)

    return running


def test_of_two_boards_one_sends_and_the_other_goes_on_where_it_stopped(plant, board, step):
    now, is_up, posted = datetime(2024, 1, 2, tzinfo=UTC), True, []

    def answer(body):
        if is_up:
            posted.append(body)
        return 200 if is_up else 503

    def wall_clock():
        return now.timestamp()

    def stored():
        return {record.key() for record in plant.records("notifications")}

    def book(*cases):
        plant.send([step(case, 0, due=PAST) for case in cases])
        plant.settle()

    plant.create("alerts", 4)
    plant.send([b"from before there was a cursor"], "alerts")
    plant.start_worker()
    with mail_server() as (email, mails), receiver(answer) as (url, tried):
        settings = email | {"slack_url": url, "slack_kinds": ["overdue"], "notify_seconds": 2}
        settings["board_url"] = "https://plant.test"
        with board(wall_clock, **settings):
            until(lambda: plant.topic("notifications") in plant.admin.list_topics().topics)
            until(lambda: b"slack alerts" in stored())
            plant.send([b"not an alert"], "alerts")
            book(*(f"WO-{n}" for n in range(40)))
            until(lambda: posted)
            now = now.replace(hour=7)
            until(lambda: mails)
            is_up = False
            book("while Slack is down")
            until(lambda: len(tried) > len(posted))
        book("while no board runs")
        with board(wall_clock, **settings), board(wall_clock, **settings):
            waited = tried[-1]
            is_up = True
            until(lambda: len(posted) == 3)
            now = now.replace(day=3)
            until(lambda: len(mails) == 2)

    assert [body["text"] for body in posted] == ["Overdue (40)", "Overdue (1)", "Overdue (1)"]
    assert posted[1] == waited and "while no board runs" in str(posted[2])
    assert len(mails) == 2 and "Late (40)" in text_of(mails[0])
    assert "Newly late (2)" in text_of(mails[1])


def test_a_value_larger_than_a_record_is_whole_even_after_a_save_that_was_cut_short(plant):
    plant.create("notifications", 1)
    plant.create("alerts", 1)
    plant.send([{"id": str(n)} for n in range(5)], "alerts")
    plant.expire("alerts", {0: 3})
    first, second = (Random(seed).randbytes(1_200_000) for seed in (1, 2))

    async def main():
        options = await connect(settings_of(plant))
        async with new_producer(options) as producer:

            async def new_store():
                values = TopicPartition(plant.topic("notifications"), 0)
                store = TopicNotifyStore(values, Topic(plant.topic("alerts"), 1), producer, options)
                await store.read_values()
                return store

            store = await new_store()
            assert await store.load("late") is None
            await store.save("late", first)

            send = producer.send_and_wait

            async def send_only_pieces(topic, value, key, **more):
                if key == b"late":
                    raise InterruptedError
                await send(topic, value, key, **more)

            producer.send_and_wait = send_only_pieces
            with suppress(InterruptedError):
                await store.save("late", second)
            producer.send_and_wait = send
            store = await new_store()
            assert await store.load("late") == first
            await store.save("late", b"short")
            assert await (await new_store()).load("late") == b"short"

            async with store.reading_alerts({0: 1}) as next_page:
                while not (page := await next_page()).alerts:
                    pass
            assert (len(page.alerts), page.offsets, page.missed) == (2, {0: 5}, 2)

    asyncio.run(asyncio.wait_for(main(), PATIENCE_SECONDS))
