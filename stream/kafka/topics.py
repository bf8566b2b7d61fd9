"""The topics: their names, finding them, and creating those that are missing."""

import asyncio
import logging
from dataclasses import dataclass, replace
from functools import partial

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from floorcast.eventlog import FloorcastError
from floorcast.stream.kafka.connection import ClientOptions, through_outage
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.kafka.tasks import closing_briefly

KAFKA_MAX_BYTES = 1_048_588
"""Kafka's default for `max.message.bytes`. The record of the largest case fits into it."""

_INTERNAL = {
    "max.message.bytes": str(KAFKA_MAX_BYTES),
    # Kafka compacts and deletes whole segments, never the open one, so small ones keep recovery
    # short. Managed clusters refuse very small ones: Confluent Cloud, those under 50 MiB.
    "segment.bytes": str(64 * 2**20),
    "segment.ms": str(4 * 3600 * 1000),
}
_CHANGELOG = _INTERNAL | {"cleanup.policy": "compact"}
# Workers delete what they have applied, so nothing expires while they are down.
_IN_TRANSIT = _INTERNAL | {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
}

_CLUSTER_DEFAULT = -1
# The first that the cluster takes is used. Kafka's own default is one replica, on any cluster.
_REPLICATION = [(3, {"min.insync.replicas": "2"}), (2, {}), (_CLUSTER_DEFAULT, {})]
_OTHER_REPLICATION_MAY_DO = (errors.InvalidReplicationFactorError, errors.PolicyViolationError)
_APPEARS_WITHIN_SECONDS = 30
_CREATE_SECONDS = 10
_LOOK_SECONDS = 1

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    replicas: int = 1
    max_bytes: int = KAFKA_MAX_BYTES
    """The largest batch of records that it takes."""
    cleanup_policy: str | None = None
    """None if this client may not read the topic's settings, or has not asked for them."""

    def each_partition(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, number) for number in range(self.partitions)]


@dataclass(frozen=True)
class Topics:
    events: Topic
    by_case: Topic
    cases: Topic
    predictions: Topic
    alerts: Topic
    dead_letters: Topic


async def prepare_events(admin: AIOKafkaAdminClient, settings: KafkaSettings) -> Topic:
    return await prepare_topic(admin, f"{settings.topic_prefix}.events", settings.partitions, {})


async def prepare_topics(admin: AIOKafkaAdminClient, settings: KafkaSettings) -> Topics:
    """Topics that exist are taken as they are, unless that would lose cases."""
    prefix = settings.topic_prefix
    by_case = await prepare_topic(admin, f"{prefix}.by-case", settings.partitions, _IN_TRANSIT)
    events, cases, *outputs = await asyncio.gather(
        prepare_events(admin, settings),
        prepare_topic(admin, f"{prefix}.cases", by_case.partitions, _CHANGELOG),
        *(
            prepare_topic(admin, f"{prefix}.{name}", settings.partitions, {})
            for name in ("predictions", "alerts", "dead-letters")
        ),
    )
    if cases.partitions != by_case.partitions:
        raise FloorcastError(
            f"{by_case.name} has {by_case.partitions} partitions and {cases.name} has "
            f"{cases.partitions}. They must have as many: start afresh under another topic_prefix"
        )
    _require_policy(cases, "compact")
    _require_policy(by_case, "delete")
    topics = Topics(events, by_case, cases, *outputs)
    _warn_of_risks(topics, len((await through_outage(admin.describe_cluster))["brokers"]))
    return topics


async def prepare_topic(
    admin: AIOKafkaAdminClient, name: str, partitions: int, config: dict[str, str]
) -> Topic:
    """The topic with its settings. It is created if it is missing."""

    async def attempt() -> Topic:
        if not (topic := await find_topic(admin, name)):
            # aiokafka would go on trying the same controller, even once it is gone.
            async with asyncio.timeout(_CREATE_SECONDS):
                await _create(admin, name, partitions, config)
            topic = await _describe(admin, name)
        return await _with_settings(admin, topic)

    return await through_outage(attempt)


async def find_topic(admin: AIOKafkaAdminClient, name: str) -> Topic | None:
    """Lists the topics first, since asking about a missing one would have the broker create it."""
    return await _describe(admin, name) if name in await admin.list_topics() else None


async def look_up_topic(options: ClientOptions, name: str) -> Topic | None:
    """The same, for a caller that has no admin client."""
    admin = AIOKafkaAdminClient(**options)
    async with closing_briefly(admin.close):
        await admin.start()
        return await find_topic(admin, name)


async def wait_for_topic(options: ClientOptions, name: str) -> Topic:
    """Returns once a worker has created the topic."""
    look = partial(look_up_topic, options, name)
    if not (topic := await through_outage(look)):
        logger.info("Waiting for a worker to create %s, or for an ACL to read it", name)
    while not topic:
        await asyncio.sleep(_LOOK_SECONDS)
        topic = await through_outage(look)
    return topic


async def _describe(admin: AIOKafkaAdminClient, name: str) -> Topic:
    """A new topic takes a moment to reach every broker."""
    for _ in range(_APPEARS_WITHIN_SECONDS * 10):
        (found,) = await admin.describe_topics([name])
        if not found["error_code"]:
            replicas = min(len(partition["replicas"]) for partition in found["partitions"])
            return Topic(name, len(found["partitions"]), replicas)
        await asyncio.sleep(0.1)
    raise errors.for_code(found["error_code"])(name)


async def _create(
    admin: AIOKafkaAdminClient, name: str, partitions: int, config: dict[str, str]
) -> None:
    async def ask(replicas: int, more: dict[str, str], dry_run: bool = False) -> tuple[type, str]:
        new = NewTopic(name, partitions, replication_factor=1, topic_configs=config | more)
        new.replication_factor = replicas  # The constructor refuses `_CLUSTER_DEFAULT`.
        answer = await admin.create_topics([new], validate_only=dry_run)
        ((_, code, reason),) = answer.topic_errors
        return errors.for_code(code), reason

    # A cluster that cannot meet its own default still lacks brokers, so fewer replicas won't do.
    outcome, reason = await ask(_CLUSTER_DEFAULT, {}, dry_run=True)
    if outcome is not errors.InvalidReplicationFactorError:
        for replicas, more in _REPLICATION:
            outcome, reason = await ask(replicas, more)
            if outcome not in _OTHER_REPLICATION_MAY_DO:
                break
    if outcome not in (errors.NoError, errors.TopicAlreadyExistsError):
        raise FloorcastError(
            f"cannot create the topic {name}: {reason or outcome.__name__} "
            "(docs/guides/deploying.md lists the topics and the ACLs)"
        )


async def _with_settings(admin: AIOKafkaAdminClient, topic: Topic) -> Topic:
    names = dict.fromkeys(["cleanup.policy", "max.message.bytes"])
    asked = ConfigResource(ConfigResourceType.TOPIC, topic.name, names)
    (answer,) = await admin.describe_configs([asked])
    ((code, *_, entries),) = answer.resources
    # A refusal leaves them unknown. That stops a worker, but not a client that only publishes.
    if errors.for_code(code).retriable:
        raise errors.for_code(code)(topic.name)
    found = {name: value for name, value, *_ in entries}
    max_bytes = int(found.get("max.message.bytes") or KAFKA_MAX_BYTES)
    return replace(topic, max_bytes=max_bytes, cleanup_policy=found.get("cleanup.policy"))


def _require_policy(topic: Topic, policy: str) -> None:
    if topic.cleanup_policy is None:
        raise FloorcastError(
            f"Kafka does not tell the cleanup.policy of {topic.name}, and a wrong one loses data: "
            "allow this user DescribeConfigs on the topic"
        )
    if topic.cleanup_policy != policy:
        raise FloorcastError(
            f"{topic.name} has cleanup.policy={topic.cleanup_policy}, which loses data: "
            f"set it to {policy}"
        )


def _warn_of_risks(topics: Topics, brokers: int) -> None:
    """These are only warnings, since the worker can run and has no right to alter a topic."""
    lone = [topic.name for topic in vars(topics).values() if topic.replicas == 1]
    if lone and brokers > 1:
        logger.warning(
            "Losing one broker would stop the workers, since these topics have one replica: %s. "
            "Add replicas with kafka-reassign-partitions",
            ", ".join(lone),
        )
    if topics.cases.max_bytes < KAFKA_MAX_BYTES:
        logger.warning(
            "%s has max.message.bytes=%d, so a very long case would stop the workers. Set it to %d",
            *(topics.cases.name, topics.cases.max_bytes, KAFKA_MAX_BYTES),
        )
