"""One worker makes the floor's snapshots, and the by-case topic says which one a message meets."""

import asyncio
import re
import signal
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from aiokafka import ConsumerRecord
from chaos.server_process import until
from msgspec import json
from plants import day
from prometheus_client import CollectorRegistry

from floorcast.eventlog import Availability, Order
from floorcast.stream import Engine, replay
from floorcast.stream.kafka.changelog_reader import ChangelogReader
from floorcast.stream.kafka.chunks import Chunk
from floorcast.stream.kafka.partitions import CasePartitions
from floorcast.stream.kafka.progress import Bundle, read
from floorcast.stream.kafka.router import Router
from floorcast.stream.kafka.snapshots import SnapshotMaker
from floorcast.stream.kafka.topics import Topic, Topics
from floorcast.stream.metrics import Metrics

TOPICS = Topics(*(Topic(name, 3) for name in Topics.__annotations__))
LIVE = 120


@pytest.fixture(scope="module")
def messages(gearworks):
    """The whole history of each order that runs in some days. The last `LIVE` are in those days."""
    history = list(gearworks.messages(until=day(178)))
    running = {each.case_id for each in history[-LIVE:]} | set(gearworks.open_orders(day(178)))
    return [each for each in history if each.case_id in running]


def times(predictions):
    """By id, the seconds to the finish."""
    return {
        (each["id"], level): seconds
        for each in predictions
        for level, seconds in each["remaining_seconds"].items()
    }


class Cluster:
    """Workers and the maker of snapshots, with lists for topics."""

    def __init__(self, model, shares=((0, 1), (2,)), topics=TOPICS):
        self.by_case, self.changelog, self.outputs = defaultdict(list), [], defaultdict(list)
        self.in_force, self._topics = SimpleNamespace(model=model, rules=None), topics
        self.workers = [self._worker(share) for share in shares]
        self._router, self._sent = Router(self.workers[0]._engine.decoder, self, topics), 0
        self.start_maker()

    def start_maker(self):
        engine, metrics = self.workers[0]._engine, Metrics(CollectorRegistry())
        self._maker = SnapshotMaker(engine, {0}, self, self._topics, {}, metrics)
        self.reader, self._read = ChangelogReader(self, "cases"), 0

    def _worker(self, share):
        engine = Engine(self.in_force.model, partitions=3, makes_snapshots=False)
        metrics = Metrics(CollectorRegistry())
        worker = CasePartitions(engine, self, self._topics, metrics, self.in_force)
        for number in share:
            worker.open(number, {})
        return worker

    def put(self, topic, partition, record):
        assert topic == self._topics.by_case
        self.by_case[partition].append(_record(partition, 0, None, record[1]))

    def put_by_case(self, topic, messages):
        self.outputs[topic.name] += [json.decode(value) for _, value in messages]

    async def getmany(self, **_):
        unread, self._read = self.changelog[self._read :], len(self.changelog)
        return {None: unread}

    def send(self, messages, workers=None):
        """Only these `workers` keep up, if any are given."""
        self.route(messages)
        self.work(workers or self.workers)
        asyncio.run(self._maker.read(self.reader))
        asyncio.run(self._maker.renew(self.reader))
        self.work(workers or self.workers)
        asyncio.run(self._maker.read(self.reader))

    def route(self, messages):
        records = [_record(0, self._sent + n, None, json.encode(m)) for n, m in enumerate(messages)]
        self._sent += len(records)
        self._router.route(0, records, self._sent)
        self._router.announce()

    def work(self, workers):
        for worker in workers:
            self.deliver(worker, {number: len(self.by_case[number]) for number in worker.held})
            worker.pass_time({0: self._sent})
            for number in worker.held:
                changes = worker.take_changes(number)
                self.changelog += [_record(number, 0, key, value) for key, value, _ in changes]
                worker.send_stored_alerts(number)

    def deliver(self, worker, ends):
        starts = {number: worker.held[number].progress.position for number in ends}
        worker.apply([Chunk("", n, self.by_case[n][starts[n] : ends[n]], ends[n]) for n in ends])

    def snapshots(self):
        bundles = (read(Bundle, record.value, "") for record in self.by_case[2])
        return [bundle.snapshot for bundle in bundles if bundle.snapshot]


def _record(partition, offset, key, value):
    return ConsumerRecord("", partition, offset, 0, 0, key, value, None, -1, len(value or ""), ())


def scrape(worker):
    """The values of each metric."""
    registry = CollectorRegistry()
    Metrics(registry, worker._engine)
    return {each.name: [sample.value for sample in each.samples] for each in registry.collect()}


@pytest.fixture(scope="module")
def played(floor_model, messages):
    cluster = Cluster(floor_model)
    cluster.send(messages[:-LIVE])
    for at in range(-LIVE, 0, 10):
        cluster.send(messages[at:][:10])
    return cluster


@pytest.fixture
def cluster(floor_model, messages):
    cluster = Cluster(floor_model)
    cluster.send(messages)
    return cluster


def test_the_workers_snapshot_sees_the_floor_that_one_engine_sees(floor_model, messages, cluster):
    engine, now = Engine(floor_model), messages[-1].timestamp
    list(replay(engine, messages))
    whole, floor = engine.floor, cluster.reader.floor()
    assert floor.snapshot == cluster.snapshots()[-1] and floor.snapshot.time == now.timestamp()
    booked = [{n: (m.done, m.hours) for n, m in f.machines.items()} for f in (floor, whole)]
    assert booked[0] == booked[1]
    jobs = engine.queues.jobs.at(floor.snapshot.time)
    assert len(jobs) > 20 and cluster._maker._jobs.at(floor.snapshot.time) == jobs


def test_one_snapshot_is_made_for_each_period(played):
    snapshots = played.snapshots()
    assert len(snapshots) > 3
    assert all(a.renew_at <= b.time for a, b in pairwise(snapshots))


def test_a_flood_of_orders_brings_a_snapshot_at_once(cluster, messages):
    now, attributes = messages[-1].timestamp, messages[0].attributes
    before = cluster.snapshots()[-1]
    cluster.send([Order(f"new {n}", now, attributes=attributes) for n in range(300)])
    after = cluster.snapshots()[-1]
    longest = [np.frombuffer(each.waits, np.float32).max() for each in (before, after)]
    assert after.time == before.time and longest[1] > 2 * longest[0]


@pytest.mark.parametrize("seed", range(2))
def test_however_the_topic_is_read_again_each_prediction_has_the_same_times(played, seed):
    again, random = Cluster(played.in_force.model, [(0, 1, 2)]), Random(seed)
    again.by_case, ends = played.by_case, dict.fromkeys(range(3), 0)
    while any(ends[n] < len(again.by_case[n]) for n in ends):
        ends = {n: min(at + random.randrange(20), len(again.by_case[n])) for n, at in ends.items()}
        [worker] = again.workers
        again.deliver(worker, ends)
        stored = {n: {key: value for key, value, _ in worker.take_changes(n)} for n in ends}
        for number in ends:
            again.changelog.append((number, stored[number]))
        moved = random.randrange(3)
        worker.close(moved)
        worker.open(moved, {k: v for n, s in again.changelog if n == moved for k, v in s.items()})
    first = times(played.outputs["predictions"])
    assert times(again.outputs["predictions"]) == pytest.approx(first, rel=1e-3, abs=1)


def test_a_snapshot_waits_for_the_slowest_partition(floor_model, messages):
    cluster = Cluster(floor_model)
    cluster.send(messages[:-LIVE])
    cluster.send(messages[-LIVE:], cluster.workers[:1])
    assert [each.time for each in cluster.snapshots()] == [
        messages[-LIVE - 1].timestamp.timestamp()
    ]
    assert all(
        worker.awaits_snapshot(messages[-1].timestamp.timestamp()) for worker in cluster.workers
    )
    cluster.send([])
    assert cluster.snapshots()[-1].time == messages[-1].timestamp.timestamp()
    assert not any(worker.awaits_snapshot(0) for worker in cluster.workers)


def test_while_the_maker_is_lost_forecasts_assume_the_usual_load_and_a_metric_says_so(
    floor_model, messages
):
    def stale():
        return [scrape(worker)["floorcast_snapshot_stale"] for worker in cluster.workers]

    def forecast(name):
        order = Order(name, messages[-1].timestamp, attributes=messages[-1].attributes)
        cluster.route([order])
        cluster.work(cluster.workers)
        [step] = replay(Engine(floor_model, makes_snapshots=False), [order])
        served = cluster.outputs["predictions"][-1]["remaining_seconds"]["p50"]
        return served, pytest.approx(step.predictions[0].remaining_seconds.p50, rel=1e-3)

    cluster = Cluster(floor_model)
    cluster.send(messages[:20])
    assert stale() == [[0], [0]]

    cluster.route(messages[20:])
    cluster.work(cluster.workers)
    served, usual = forecast("first")
    assert stale() == [[1], [1]] and served == usual

    cluster.start_maker()
    cluster.send([])
    served, usual = forecast("second")
    assert stale() == [[0], [0]] and served != usual


def test_a_worker_that_has_lost_its_partitions_no_longer_speaks_for_the_floor(
    floor_model, messages
):
    cluster = Cluster(floor_model)
    cluster.send(messages[:20])
    cluster.route(messages[20:])
    cluster.work(cluster.workers)
    spare = cluster.workers[1]
    spare._engine.floor.clock.silent_since = spare._engine.clock
    names = ["floorcast_snapshot_stale", "floorcast_feed_silent", "floorcast_centre_busy_ratio"]
    assert all(any(scrape(spare)[name]) for name in names)
    spare.close(2)
    assert not any(any(scrape(spare)[name]) for name in names)


def test_a_worker_with_no_partition_takes_up_a_new_model(model, floor_model):
    cluster = Cluster(model, [()])
    cluster.in_force.model = floor_model
    cluster.work(cluster.workers)
    assert cluster.workers[0]._engine.model is floor_model


def test_only_the_centres_with_the_most_work_have_metrics(played, monkeypatch):
    monkeypatch.setattr("floorcast.stream.metrics.snapshot.MAX_CENTRES", 2)
    work = sorted(3600 * centre.hours_waiting for centre in played.snapshots()[-1].centres)
    assert sorted(scrape(played.workers[0])["floorcast_centre_work_seconds"]) == work[-2:] != work


def test_an_outage_brings_a_snapshot_and_alerts_on_every_worker(cluster, messages):
    now, before = messages[-1].timestamp, len(cluster.outputs["alerts"])
    centre = max(cluster.snapshots()[-1].centres, key=lambda each: each.hours_waiting).name
    cluster.send([Availability(now, False, now, now + timedelta(56), centre, "repair")])
    raised = cluster.outputs["alerts"][before:]
    assert {(each["kind"], each["status"]) for each in raised} == {("late_risk", "raised")}
    for worker in cluster.workers:
        assert any(each["case_id"] in worker._engine.cases.slots for each in raised)


def test_snapshots_come_and_go_with_the_model_s_floor(model, floor_model, messages):
    cluster = Cluster(model)
    cluster.send(messages)
    assert not cluster.snapshots() and not cluster.workers[0].awaits_snapshot(0)

    cluster.in_force.model = floor_model
    cluster.send([], cluster.workers[:1])
    assert not cluster.snapshots()  # The other worker's orders would be missing from the queues.
    cluster.send([])
    assert sum(centre.waiting for centre in cluster.reader.floor().snapshot.centres) > 10

    cluster.in_force.model = model
    cluster.send([])
    assert cluster.reader.floor().snapshot is None and len(cluster.snapshots()) == 1


def test_a_snapshot_that_would_not_fit_a_record_is_not_sent(floor_model, messages, caplog):
    small = replace(TOPICS, cases=Topic("cases", 3, max_bytes=4000))
    cluster = Cluster(floor_model, topics=small)
    cluster.send(messages[:50])
    assert not cluster.snapshots() and "Raise max.message.bytes" in caplog.text


def test_killed_workers_predictions_are_repeated_with_their_times(plant, floor_store, messages):
    """The checkpoints are so far apart that only a snapshot that is due brings one."""
    settings = {"partitions": 3, "checkpoint_seconds": 3600, "stall_seconds": 4 * 3600}
    plant.create("events", 1)
    workers = [plant.start_worker(floor_store, **settings) for _ in range(3)]
    until(lambda: [worker.partitions() for worker in workers] == [1, 1, 1])

    def holds_first_partition(worker):
        return re.findall(r"with case partitions \[(\d)", worker.output())[-1] == "0"

    def send(part):
        plant.send(map(json.encode, part))
        until(lambda: has_snapshot_after(part[-1].timestamp.timestamp()))

    def has_snapshot_after(time):
        bundles = [read(Bundle, record.value(), "") for record in plant.records("by-case")]
        return any(each.snapshot and each.snapshot.renew_at > time for each in bundles)

    for makes_snapshots, part in (False, messages[:-LIVE]), (True, messages[-LIVE:-40]):
        send(part)
        orders = [
            Order(f"{makes_snapshots}-{n}", part[-1].timestamp, attributes=part[0].attributes)
            for n in range(20)
        ]

        def predicted(names={order.case_id for order in orders}):  # noqa: B006
            return [each for each in plant.outputs() if each["case_id"] in names]

        plant.send(map(json.encode, orders))
        until(lambda: len(predicted()) == 20)
        victim = next(w for w in plant.workers if holds_first_partition(w) == makes_snapshots)
        plant.stop_worker(victim, signal.SIGKILL)
        until(lambda: len(predicted()) > 20)
        until(lambda: sum(worker.partitions() for worker in plant.workers) == 3)
    send(messages[-40:])

    [survivor], predictions = plant.workers, plant.outputs()
    assert survivor.metric("floorcast_snapshot_seconds_count") > 0
    assert survivor.metric("floorcast_snapshot_stale") == 0
    assert times(predictions) == pytest.approx(times(reversed(predictions)), rel=1e-3, abs=1)
