"""Each command logs in as a user who has the ACLs in the docs' table, and no others."""

import asyncio
import re
from contextlib import aclosing
from pathlib import Path

import pytest
from chaos.kafka_processes import board_of
from chaos.server_process import is_ready, until
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from receiver import receiver

from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.trainer.sources import from_kafka

DOCS = (Path(__file__).parents[3] / "docs/guides/deploying.md").read_text()
ROWS = re.findall(r"^\| `(\w+)` \| (Topic|Group|TransactionalId) \| (.+) \| (.+) \|$", DOCS, re.M)


def constant(kind, word):
    return kind[re.sub(r"\B(?=[A-Z])", "_", word).upper()]


def grant_as_documented(plant, without=None):
    acls = [
        AclBinding(
            constant(ResourceType, resource),
            plant.prefix + name.removesuffix("*"),
            ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
            f"User:{user}",
            "*",
            constant(AclOperation, operation),
            AclPermissionType.ALLOW,
        )
        for user, resource, names, operations in ROWS
        for name in re.findall(r"`floorcast(.+?)`", names)
        for operation in operations.split(", ")
        if (resource, operation) != without
    ]
    for answer in plant.admin.create_acls(acls).values():
        answer.result()


@pytest.fixture
def login(plant, certificate, password):
    return lambda user: {
        "broker": plant.broker.addresses["SASL_SSL"],
        "kafka_ca_file": certificate / "cert.pem",
        "kafka_username": user,
        "kafka_password": password,
    }


async def read_by_trainer(settings):
    records = set()
    async with aclosing(from_kafka(settings)) as source:
        while (found := await anext(source)) is not None:
            records.update(found if isinstance(found, list) else ())
    return records


def test_every_command_does_all_its_work_with_the_documented_acls(plant, login, step, tmp_path):
    grant_as_documented(plant)
    log = tmp_path / "log.csv"
    row = step("late", 0, due="2023-12-31T00:00:00Z")
    log.write_text(f"{','.join(row)}\n{','.join(row.values())}\n")

    with receiver() as (url, posted), receiver() as (slack_url, told):
        worker = plant.start_worker(**login("worker"), webhook_url=url, checkpoint_seconds=0.1)
        chat = {"slack_url": slack_url, "notify_seconds": 0.1}
        with board_of(plant, tmp_path / "board.log", **login("board"), **chat) as http:
            until(worker.is_ready)
            until(lambda: plant.topic("notifications") in plant.admin.list_topics().topics)
            until(lambda: plant.ends("notifications")[0])
            done = plant.floorcast("publish", log, **login("publish"))
            assert done.returncode == 0, done.stderr
            plant.send([b"not JSON"])
            until(lambda: posted and told and is_ready(http))

            def alerts():
                return http.get("/board/order?case_id=late").json().get("outlook", {}).get("alerts")

            seen = {"case_id": "late", "alert_id": until(alerts)[0]["id"]}
            assert http.post("/board/acknowledge", json=seen).status_code == 202
            until(lambda: alerts()[0].get("acknowledged"))
        until(lambda: plant.starts("by-case") == plant.ends("by-case"))
        assert plant.stop_worker(worker) == 0

    assert posted == plant.outputs("alerts") and plant.outputs()
    assert [record.value() for record in plant.records("dead-letters")] == [b"not JSON"]
    trainer = KafkaSettings(**login("trainer"), topic_prefix=plant.prefix)
    assert plant.stored()[b"late"] in asyncio.run(read_by_trainer(trainer))


@pytest.mark.parametrize(
    ("without", "words"),
    [
        (("Topic", "DescribeConfigs"), "allow this user DescribeConfigs"),
        (("TransactionalId", "Write"), "lacks an ACL"),
    ],
)
def test_a_worker_that_lacks_an_acl_says_so(plant, login, without, words):
    grant_as_documented(plant, without)
    worker = plant.start_worker(**login("worker"))
    assert worker.wait() == 1 and words in worker.output().splitlines()[-1]
