"""`floorcast worker`."""

from floorcast.cli.console import log_to_stderr
from floorcast.cli.options import (
    Broker,
    Config,
    Device,
    Host,
    ModelOption,
    Port,
    Rules,
    Timezone,
    TopicPrefix,
)


def worker(
    model: ModelOption,
    broker: Broker = None,
    rules: Rules = None,
    topic_prefix: TopicPrefix = None,
    host: Host = None,
    port: Port = None,
    timezone: Timezone = None,
    device: Device = None,
    config: Config = None,
) -> None:
    """Predict for the events on Kafka. Several workers share the work."""
    import asyncio

    from floorcast.cli.settings import load_settings
    from floorcast.stream.kafka.running import run_worker
    from floorcast.stream.reloading.following import following

    flags = {"rules": rules, "host": host, "port": port, "timezone": timezone, "device": device}
    settings = load_settings(config, broker=broker, topic_prefix=topic_prefix, **flags)
    log_to_stderr()
    with following(model, settings.device, settings.rules, settings) as in_force:
        asyncio.run(run_worker(in_force, settings, settings, settings))
