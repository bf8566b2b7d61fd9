"""The router and a case partition, joined in memory."""

import json
from datetime import UTC, datetime, timedelta
from math import inf
from types import SimpleNamespace

import pytest
from aiokafka import ConsumerRecord
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry

from floorcast.eventlog import Decoder, LogFormat
from floorcast.stream import Engine
from floorcast.stream.engine import cases
from floorcast.stream.kafka import chunks
from floorcast.stream.kafka.chunks import Chunk, Gathering, in_steps
from floorcast.stream.kafka.partitions import CasePartitions
from floorcast.stream.kafka.router import Router
from floorcast.stream.kafka.topics import Topic, Topics
from floorcast.stream.metrics import Metrics

TOPICS = Topics(*(Topic(name, 1) for name in Topics.__annotations__))
START = datetime(2024, 1, 1, tzinfo=UTC)


def record(offset, value, sent_ms=0):
    return ConsumerRecord("", 0, offset, sent_ms, 0, None, value, None, -1, len(value), ())


class Hops:
    def __init__(self, model):
        self._model, self.bundles, self.predictions, self._changelog = model, [], [], {}
        self.dead_letters, self.alerts, self.gaps = [], [], []
        self._outbox = SimpleNamespace(put=self._put, put_by_case=self._put_by_case)
        self.router = Router(Engine(model).decoder, self._outbox, TOPICS)
        self._open()

    def send(self, source, events, start=0, sent_ms=0):
        raw = [json.dumps(event).encode() for event in events]
        records = [record(start + n, value, sent_ms) for n, value in enumerate(raw)]
        self.router.route(source, records, start + len(events))
        self.deliver()

    def deliver(self):
        waiting, self.bundles = self.bundles, []
        self.largest = max(map(len, waiting), default=0)
        chunk = Chunk("", 0, [record(0, bundle) for bundle in waiting], 0)
        self.gaps += self.partition.apply([chunk])

    def restart(self):
        self._changelog |= {key: value for key, value, _ in self.partition.take_changes(0)}
        self._open()

    def hours(self):
        return (self.engine.clock - START.timestamp()) / 3600

    def _open(self):
        self.engine, metrics = Engine(self._model), Metrics(CollectorRegistry())
        self.partition = CasePartitions(self.engine, self._outbox, TOPICS, metrics)
        self.partition.open(0, dict(self._changelog))

    def _put(self, topic, partition, record):
        if topic == TOPICS.by_case:
            self.bundles.append(record[1])
        else:
            self.dead_letters.append(record)

    def _put_by_case(self, topic, messages):
        sent = self.predictions if topic == TOPICS.predictions else self.alerts
        sent += [json.loads(value) for _, value in messages]


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.integers(0, n) for n in (1, 4, 5)], st.booleans()), max_size=10))
def test_however_sources_are_read_again_each_event_is_applied_once(model, reads):
    twin = {"case_id": "A", "activity": "Lapping", "timestamp": START.isoformat()}
    hops, furthest = Hops(model), [0, 0]
    for source, rewind, length, restart in reads:
        start = max(furthest[source] - rewind, 0)
        hops.send(source, [twin] * length, start)
        furthest[source] = max(furthest[source], start + length)
        if restart:
            hops.restart()
    assert [each["position"] for each in hops.predictions] == list(range(1, sum(furthest) + 1))


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3, st.booleans()), max_size=8))
def test_each_record_is_either_applied_or_reported_as_expired_once(model, reads):
    twin = {"case_id": "A", "activity": "Lapping", "timestamp": START.isoformat()}
    hops, furthest, oldest = Hops(model), 0, 0
    hops.send(0, [])
    hops.router.announce()
    for rewind, expiring, length, restart in reads:
        oldest += expiring
        start = max(furthest - rewind, oldest)
        hops.router.note_oldest(0, oldest)
        hops.send(0, [twin] * length, start)
        hops.router.announce()
        hops.deliver()
        furthest = max(furthest, start + length)
        if restart:
            hops.router.release()
            hops.restart()
    assert len(hops.predictions) + sum(len(gap.offsets) for gap in hops.gaps) == furthest


@given(st.lists(st.lists(st.sampled_from([1, 100_000, 300_000]), max_size=6), max_size=5))
def test_steps_are_short_and_keep_each_partitions_order(sizes):
    fetched = [
        Chunk("", number, [record(n, bytes(size)) for n, size in enumerate(each)], len(each) + 1)
        for number, each in enumerate(sizes)
    ]
    steps = list(in_steps(fetched))
    for step in steps:
        assert len({chunk.partition for chunk in step}) == len(step)
        assert sum(len(each.value) for chunk in step for each in chunk.records) < 600_000
    for whole in fetched:
        parts = [part for step in steps for part in step if part.partition == whole.partition]
        assert [each for part in parts for each in part.records] == whole.records
        assert [p.position for p in parts] == [
            *(part.records[0].offset for part in parts[1:]),
            whole.position,
        ]
    assert len(steps) <= 1 or sum(map(sum, sizes)) > 200_000


def test_chunks_that_gather_while_an_agent_rests_are_joined_in_order(monkeypatch):
    monkeypatch.setattr(chunks, "monotonic", lambda: 0)
    gathering, records = Gathering(), [record(n, b"") for n in range(3)]
    gathering.rest()
    for chunk in Chunk("", 0, records[:1], 1), Chunk("", 1, (), 9), Chunk("", 0, records[1:], 4):
        gathering.add(chunk)
    assert 0 < gathering.seconds_until_due() < 1
    monkeypatch.setattr(chunks, "monotonic", lambda: 1)
    assert gathering.seconds_until_due() == 0
    assert gathering.take() == [Chunk("", 0, records, 4), Chunk("", 1, (), 9)]
    assert gathering.seconds_until_due() == inf


def test_cases_that_the_engine_has_packed_are_stored_too(model, step, monkeypatch):
    monkeypatch.setattr(cases, "UNPACKED_CASES", 1)
    hops = Hops(model)
    hops.send(0, [step("A", 0), step("B", 0, final=True), step("C", 0)])
    hops.restart()
    hops.send(0, [step(case, 1) for case in "ABC"], start=3)
    assert [each["position"] for each in hops.predictions] == [1, 1, 1, 2, 2, 2]


def test_an_old_offset_on_a_newer_record_is_a_new_topic_and_no_repeat(model, step):
    hops = Hops(model)
    hops.send(0, [step("A", n) for n in range(3)], sent_ms=1000)
    for _ in range(2):
        hops.send(0, [step("A", 3)], sent_ms=2000)
    hops.send(0, [step("A", 4)], start=1, sent_ms=2000)
    assert [each["position"] for each in hops.predictions] == [1, 2, 3, 4, 5]


def test_large_messages_are_forwarded_in_records_that_a_broker_takes(model, step):
    hops, attributes = Hops(model), {f"note {n}": "x" * 400 for n in range(120)}
    hops.send(0, [step(f"WO-{n}", n, attributes=attributes) for n in range(50)])
    assert len(hops.predictions) == 50 and hops.largest < 500_000


def test_the_clock_follows_the_slowest_source_with_a_backlog(model, step):
    hops, ends = Hops(model), {0: 2, 1: 3, 2: 0}
    hops.partition.pass_time(ends)
    hops.send(0, [step("fast", 1), step("fast", 900)])
    assert hops.hours() < 0  # Nothing has come from source 1 yet.
    hops.send(1, [step("slow", 2)])
    assert hops.hours() == 2
    hops.partition.pass_time(ends)
    assert hops.hours() == 2
    hops.send(1, [step("slow", 5), step("slow", 7)], start=1)
    assert hops.hours() == 2  # Source 2 was empty, and may have filled since.
    hops.partition.pass_time(ends | {1: 4})
    assert hops.hours() == 7


def test_the_first_source_to_speak_in_a_burst_does_not_move_the_clock(model, step):
    hops = Hops(model)
    hops.partition.pass_time({0: 0, 1: 0})
    hops.send(0, [step("fast", 1), step("fast", 900)])
    assert hops.hours() < 0


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("slower", ["never stored", "stored before any step", "stored after one"])
def test_the_clock_goes_back_for_a_partition_whose_input_is_yet_to_come(model, step, slower, order):
    """Its cases would otherwise count as late arrivals, and their silences would raise nothing."""
    topics = Topics(*(Topic(name, 2) for name in Topics.__annotations__))

    def worker(changelogs):
        engine = Engine(model, partitions=2)
        partitions = CasePartitions(engine, None, topics, Metrics(CollectorRegistry()))
        for number, changelog in changelogs:
            partitions.open(number, dict(changelog))
        return engine, partitions

    def stored(number, steps):
        engine, partitions = worker([(number, {})])
        engine.step(steps, datetime.now(UTC))
        return {key: value for key, value, _ in partitions.take_changes(number)}

    steps = [step("B", 2)] if slower == "stored after one" else []
    changelogs = stored(0, [step("A", 900)]), {} if slower == "never stored" else stored(1, steps)
    engine, _ = worker([(number, changelogs[number]) for number in order])
    assert engine.clock == (START.timestamp() + 2 * 3600 if steps else -inf)


def test_a_quiet_source_does_not_hold_the_clock_which_runs_on_while_nothing_waits(model, step):
    hops = Hops(model)
    hops.send(0, [step("quiet", 1)])
    hops.send(1, [step(name, 50) for name in ("busy", "second", "third")])
    hops.partition.pass_time({0: 1, 1: 3})
    hops.send(1, [step("busy", 51)], start=3)
    assert 50 <= hops.hours() <= 51

    before, started = hops.hours(), datetime.now(UTC)
    while datetime.now(UTC) < started + timedelta(milliseconds=5):
        hops.partition.pass_time({0: 1, 1: 4})
    assert hops.hours() > before


def test_a_source_with_nothing_for_this_partition_still_says_how_far_it_has_come(model, step):
    hops = Hops(model)
    hops.router.route(0, [], 8)
    hops.router.announce()
    hops.deliver()
    hops.partition.pass_time({0: 8, 1: 1})
    hops.send(1, [step("A", 3)])
    hops.partition.pass_time({0: 8, 1: 2})
    assert hops.hours() == 3


def test_an_event_from_the_future_is_a_dead_letter_and_moves_no_time(model, step):
    hops = Hops(model)
    hops.send(0, [step("A", 1), *(step(n, 0, timestamp="2124-01-01T00:00:00Z") for n in "BCD")])
    hops.partition.pass_time({0: 4})
    assert len(hops.dead_letters) == 3
    assert hops.engine.floor.clock.last_step == START.timestamp() + 3600


def test_a_message_that_the_second_hop_cannot_read_is_a_dead_letter(model, step):
    hops, mapped = Hops(model), LogFormat(columns={"case_id": "job"})
    hops.router = Router(Decoder(mapped), hops._outbox, TOPICS)
    unreadable = {"job": "A", "activity": "Sawing", "timestamp": START.isoformat()}
    hops.send(0, [unreadable, step("B", 1)])
    [(_, value, headers)] = hops.dead_letters
    assert json.loads(value) == unreadable and dict(headers)["field"] == b"case_id"
    assert [each["case_id"] for each in hops.predictions] == ["B"]


def test_a_message_that_came_in_another_case_s_partition_is_rejected(model, step):
    engine = Engine(model, partitions=2)
    engine.restore([], None, own := engine.cases.partition_of("A"))
    other = next(name for name in "BCDEFG" if engine.cases.partition_of(name) != own)
    result = engine.step([step("A", 0), step(other, 0)], datetime.now(UTC), None, [own, own])
    assert [(each.index, each.field) for each in result.rejections] == [(1, "case_id")]
    assert list(engine.cases) == ["A"]


def test_alerts_leave_only_once_they_are_stored_and_again_after_a_crash(model, step):
    hops = Hops(model)
    hops.send(0, [step("A", 1, due=START.isoformat())])
    assert not hops.alerts
    hops.restart()  # The alerts are stored, and the worker dies before it sends them.
    for _ in range(2):
        hops.partition.take_changes(0)
        hops.partition.send_stored_alerts(0)
    assert [alert["kind"] for alert in hops.alerts] == ["late_risk", "overdue"]


def test_a_flood_of_alerts_never_outgrows_the_progress_record(model, step):
    hops = Hops(model)
    hops.send(0, [step(f"WO-{n}", 1, due=START.isoformat()) for n in range(3000)])
    assert max(len(value) for _, value, _ in hops.partition.take_changes(0)) < 900_000
    hops.partition.send_stored_alerts(0)
    assert len({alert["id"] for alert in hops.alerts}) == 6000
