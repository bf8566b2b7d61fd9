"""The worker's job, on a real broker."""

import asyncio
import json
import re
import subprocess
from collections import defaultdict
from datetime import UTC, datetime

import msgspec
from aiokafka import AIOKafkaProducer
from chaos.kafka_processes import QUICK_JAVA, RUN_KAFKA, environment
from chaos.server_process import until
from chaos.verifier import verify
from confluent_kafka.admin import NewPartitions
from msgspec.structs import replace

from floorcast.eventlog import write_log
from floorcast.stream import Case, Engine
from floorcast.stream.kafka.dead_letters import MAX_VALUE_BYTES


def positions(plant):
    found = defaultdict(list)
    for prediction in {each["id"]: each for each in plant.outputs()}.values():
        found[prediction["case_id"]].append(prediction["position"])
    return found


def test_the_factory_log_comes_out_of_kafka_as_replay_has_it(plant, shared, tmp_path):
    """It has no floor, since the runners make their snapshots at different moments."""
    log, store = shared / "data/Production_Data.csv.gz", tmp_path / "m"
    events, predictions, alerts = (tmp_path / f"{name}.jsonl" for name in "epa")
    for command in (
        ["train", log, "--out", store, "--set", "floor=false"],
        ["convert", log, events],
        ["replay", log, "--model", store, "--output", predictions, "--alerts", alerts],
        ["publish", log, "--broker", plant.broker.address, "--timezone", "UTC"],
    ):
        assert (done := plant.floorcast(*command)).returncode == 0, done.stderr
    worker = plant.start_worker(store)
    plant.settle()

    records = list(plant.records("predictions"))
    assert all(r.key().decode() == json.loads(r.value())["case_id"] for r in records)
    expected = predictions.read_bytes().splitlines()
    report = verify(events.read_bytes().splitlines(), [r.value() for r in records], expected)
    assert not report.faults, report
    assert len(records) - report.repeated_outputs == len(expected) == 4543
    assert {alert["id"] for alert in plant.outputs("alerts")} == {
        json.loads(line)["id"] for line in alerts.read_text().splitlines()
    }
    assert worker.metric('floorcast_events_total{outcome="accepted"}') >= 4543
    assert worker.get("/healthz").is_success and until(worker.is_ready)


def test_a_case_written_by_three_clients_with_any_key_ends_up_whole(plant, step, model):
    plant.create("events", 7)
    plant.start_worker(), plant.start_worker()
    cases = [f"WO-{n}" for n in range(40)]

    async def with_aiokafka():
        options = {"bootstrap_servers": plant.broker.address, "compression_type": "snappy"}
        async with AIOKafkaProducer(**options, enable_idempotence=True) as producer:
            for case in cases:
                value = json.dumps(step(case, 0)).encode()
                await producer.send_and_wait(plant.topic("events"), value, case.encode())

    asyncio.run(with_aiokafka())
    librdkafka = plant.producer(**{"compression.type": "zstd"})
    for case in cases:
        librdkafka.produce(plant.topic("events"), json.dumps(step(case, 1)), case)
        librdkafka.produce(plant.topic("events"), json.dumps(step(case, 2)))
    assert librdkafka.flush(60) == 0
    java = [RUN_KAFKA, "tool", "org.apache.kafka.tools.ConsoleProducer"]
    java += ["--bootstrap-server", plant.broker.address, "--topic", plant.topic("events")]
    java += ["--property", "parse.key=true", "--compression-codec", "lz4"]
    lines = "".join(f"{case}\t{json.dumps(step(case, 3))}\n" for case in cases)
    subprocess.run(java, input=lines, text=True, check=True, env=environment() | QUICK_JAVA)
    plant.settle()

    scattered = {(json.loads(r.value())["case_id"], r.partition()) for r in plant.records("events")}
    assert len(scattered) > 1.5 * len(cases)
    assert positions(plant) == {case: [1, 2, 3, 4] for case in cases}
    for case in map(Case.load, plant.stored().values()):
        events = [step(case.id, n) for n in range(4)]
        assert [event.activity for event in case.events()] == [e["activity"] for e in events]
    last = {each["case_id"]: each["remaining_seconds"]["p50"] for each in plant.outputs()}
    expected = Engine(model).step([step("WO-0", n) for n in range(4)], datetime.now(UTC))
    assert all(
        abs(p50 / expected.predictions[-1].remaining_seconds.p50 - 1) < 0.01
        for p50 in last.values()
    )
    until(lambda: [worker.partitions() for worker in plant.workers] == [2, 2])


def test_bad_messages_become_dead_letters_and_the_rest_go_on(plant, step):
    plant.create("events", 1)
    bad = {
        b'{"case_id": "A", "activity": "Lapping"}': "timestamp",
        json.dumps(step("A", 1, timestamp="2199-01-01T00:00:00Z")).encode(): "ahead",
        json.dumps(step("A", 1, timestamp="0001-01-01T00:00:00+05:00")).encode(): "",
        b"\x00\x00\x00\x00\x07\x02A\x0eLapping": "Avro",
        b"\x0a\x01A\x12\x07Lapping": "Protobuf",
        b"x" * 999_000: "limit",
        b"y" * 3_000_000: "limit",
        None: "",
    }
    options = {"compression.type": "gzip", "message.max.bytes": 4_000_000}
    plant.send([step("A", 0), *bad, step("A", 2)], key="A", options=options)
    worker = plant.start_worker()
    plant.settle()

    assert positions(plant) == {"A": [1, 2]}
    letters = {int(dict(r.headers())["source_offset"]): r for r in plant.records("dead-letters")}
    assert len(letters) == len(bad)
    for offset, (value, word) in enumerate(bad.items(), 1):
        letter = letters[offset]
        facts = {name: text.decode() for name, text in letter.headers()}
        assert (letter.key(), letter.value()) == (b"A", value and value[:MAX_VALUE_BYTES])
        assert (facts["source_topic"], facts["source_partition"]) == (plant.topic("events"), "0")
        assert facts["reason"] and word in f"{facts.get('field')} {facts['reason']}"
    assert dict(letters[2].headers())["field"] == b"timestamp"
    assert dict(letters[7].headers())["cut_from_bytes"] == b"3000000"
    assert worker.metric('floorcast_events_total{outcome="rejected"}') >= len(bad)


def test_topics_that_take_only_small_batches_get_small_batches(plant, step, tmp_path):
    small = {"max.message.bytes": str(256 * 1024)}
    for name in ("events", "by-case", "predictions", "alerts", "dead-letters"):
        plant.create(name, 1, config=small)
    plant.create("cases", 1, config=small | {"cleanup.policy": "compact"})
    events = [step(f"WO-{n}", 1, due="2024-01-01T00:00:00Z") for n in range(3000)]
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    done = plant.floorcast("publish", log, "--broker", plant.broker.address)
    assert done.returncode == 0, done.stderr
    plant.send([b"x" * 900_000], options={"compression.type": "gzip"})
    worker = plant.start_worker()
    plant.settle()

    assert len(positions(plant)) == len(plant.stored()) == len(events)
    assert len({a["case_id"] for a in plant.outputs("alerts") if a["kind"] == "overdue"}) == 3000
    (letter,) = plant.records("dead-letters")
    assert len(letter.value()) > 250_000 and dict(letter.headers())["cut_from_bytes"] == b"900000"
    assert "cases has max.message.bytes=262144" in worker.output()


def test_a_record_that_no_batch_can_hold_names_the_setting(plant, step):
    plant.create("events", 1)
    plant.create("predictions", 1, config={"max.message.bytes": "100"})
    plant.send([step("A", 0)])
    worker = plant.start_worker()
    assert worker.wait() == 1 and not plant.stored()
    assert re.search("predictions refused .* max.message.bytes", worker.output().splitlines()[-1])


def test_only_committed_input_is_read(plant, step):
    plant.create("events", 1)
    producer = plant.producer(**{"transactional.id": plant.prefix})
    producer.init_transactions()
    for case, end in ("aborted", producer.abort_transaction), ("kept", producer.commit_transaction):
        producer.begin_transaction()
        producer.produce(plant.topic("events"), json.dumps(step(case, 0)))
        producer.flush()
        end()
    worker = plant.start_worker()
    plant.settle()
    assert positions(plant) == {"kept": [1]}
    assert worker.metric("floorcast_kafka_skipped_records_total") == 0


def test_cases_past_retention_leave_the_changelog_and_applied_input_is_deleted(plant, step):
    plant.create("events", 1)
    plant.send([step("open", 0), *(step(f"WO-{n}", n, final=True) for n in range(5))])
    plant.start_worker(partitions=1, retained_cases=5, checkpoint_seconds=0.1)
    plant.settle()
    assert len(plant.stored()) == 6

    plant.send([step(f"WO-{n}", n, final=True) for n in range(5, 8)])
    plant.settle()
    assert set(plant.stored()) == {b"open", *(b"WO-%d" % n for n in range(3, 8))}
    until(lambda: plant.starts("by-case") == plant.ends("by-case"))


def test_an_events_topic_that_is_made_again_or_grows_is_still_read(plant, step):
    plant.create("events", 4)
    plant.send([step("A", n) for n in range(5)], partition=0)
    worker = plant.start_worker()
    plant.settle()
    assert plant.stop_worker(worker) == 0

    name = plant.topic("events")
    plant.admin.delete_topics([name])[name].result()
    until(lambda: name not in plant.admin.list_topics().topics)
    plant.create("events", 4)
    plant.send([step("A", 5)], partition=0)
    first = plant.start_worker()
    until(lambda: positions(plant) == {"A": [1, 2, 3, 4, 5, 6]})

    plant.admin.create_partitions([NewPartitions(name, 6)])[name].result()
    until(lambda: len(plant.ends("events")) == 6)
    plant.send([step("A", 6)], partition=5)
    plant.settle()
    assert positions(plant) == {"A": [1, 2, 3, 4, 5, 6, 7]}
    first.assert_running()


def test_a_plants_own_json_is_routed_by_the_mapped_case(plant, step):
    paths = {name: f"after.{name[:4]}" for name in ("case_id", "activity", "timestamp")}
    plant.create("events", 2)
    for n in range(2):
        plant.send([{"after": {k[:4]: v for k, v in step("A", n).items()}}], partition=n)
    plant.start_worker(columns=msgspec.json.encode(paths).decode())
    plant.settle()
    assert positions(plant) == {"A": [1, 2]}


def test_a_backfill_sent_twice_counts_once_and_sends_only_the_alerts_that_hold(
    plant, shop_events, tmp_path
):
    due = shop_events[0].timestamp
    events = [replace(event, due=due, event_id=None) for event in shop_events[:400]]
    write_log(events, log := tmp_path / "history.csv")
    plant.start_worker()
    for _ in range(2):
        done = plant.floorcast("publish", log, "--broker", plant.broker.address, "--backfill")
        assert done.returncode == 0, done.stderr
    plant.settle()

    def overdue():
        alerts = plant.outputs("alerts")
        assert {alert["status"] for alert in alerts} <= {"raised"}
        return {alert["case_id"] for alert in alerts if alert["kind"] == "overdue"}

    in_progress = {e.case_id for e in events} - {e.case_id for e in events if e.final}
    until(lambda: overdue() == in_progress)
    assert len(plant.outputs()) == len(events)
