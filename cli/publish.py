"""`floorcast publish`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from floorcast.cli.console import log_to_stderr, show_rejections, showing_progress
from floorcast.cli.options import LOG_HELP, Broker, Config, PollSeconds, TopicPrefix, WindowDays
from floorcast.cli.reading import Reading, reads_log

if TYPE_CHECKING:
    from floorcast.cli.settings import Settings
    from floorcast.eventlog import LogFormat

NO_WORKER_YET = "No worker has run here yet, so the log is read without what the model remembers."


@reads_log
def publish(
    log: Annotated[
        str | None,
        Argument(metavar="[LOG]", help=f"{LOG_HELP} Leave it out to send --orders alone."),
    ] = None,
    broker: Broker = None,
    url: Annotated[str | None, Option(help="A running `serve`, as http://HOST:PORT.")] = None,
    backfill: Annotated[
        bool, Option("--backfill", help="Load history: send only the alerts that hold at its end.")
    ] = False,
    speed: Annotated[
        float | None, Option(help="Times real time; as fast as it can unless set.")
    ] = None,
    follow: Annotated[
        bool, Option("--follow", help="Send the history, and then keep sending what changes.")
    ] = False,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Where --follow keeps what it has sent.")
    ] = None,
    poll_seconds: PollSeconds = None,
    window_days: WindowDays = None,
    topic_prefix: TopicPrefix = None,
    config: Config = None,
    *,
    reading: Reading,
) -> None:
    """Send a log's events to Kafka or to a server, read as the model there reads them."""
    import asyncio

    from floorcast.cli.settings import load_settings
    from floorcast.eventlog import FloorcastError, LogFormat, read_log
    from floorcast.eventlog.messages.dates import UNKNOWN_ZONE
    from floorcast.stream.kafka.log_format import announced_format
    from floorcast.stream.publish import (
        outgoing,
        publish_to_kafka,
        publish_to_server,
        server_format,
    )

    settings = load_settings(
        config,
        broker=broker,
        topic_prefix=topic_prefix,
        source=log,
        poll_seconds=poll_seconds,
        window_days=window_days,
        **reading,
    )
    source = settings.source if log or follow else None
    if (url and broker) or not (url or settings.broker):
        raise FloorcastError("give either --broker HOST:PORT or --url http://HOST:PORT")
    if not (source or settings.orders):
        raise FloorcastError("give a LOG, --orders FILE, or both")
    if speed is not None and not speed > 0:
        raise FloorcastError("--speed must be above 0")
    if follow != bool(state) or (follow and speed):
        raise FloorcastError("--follow and --state DIR go together, and take no --speed")
    token = settings.token.get_secret_value() if settings.token else None
    learned = asyncio.run(server_format(url, token) if url else announced_format(settings))
    if state:
        _follow(settings, state, learned, url, token)
        return
    history = read_log(source, settings, learned or LogFormat(timezone=UNKNOWN_ZONE))
    if not learned:
        print(NO_WORKER_YET, file=sys.stderr)
    for note in history.notes:
        print(note, file=sys.stderr)

    with showing_progress("Sending the messages", len(history.timestamps())) as progress:
        messages = progress.counting(outgoing(history, backfill))
        if url:
            published = asyncio.run(publish_to_server(messages, url, token, speed))
        else:
            published = asyncio.run(publish_to_kafka(messages, settings, speed))
    show_rejections(published.rejected)
    print(f"{published.accepted:,} sent, {len(published.rejected):,} rejected", file=sys.stderr)
    if published.rejected:
        raise Exit(1)


def _follow(
    settings: "Settings",
    state: Path,
    learned: "LogFormat | None",
    url: str | None,
    token: str | None,
) -> None:
    """Runs until SIGTERM or Ctrl+C. Either may cut a poll short, which loses nothing."""
    import asyncio
    import signal
    from contextlib import closing, suppress

    from floorcast.eventlog import FloorcastError, LogFormat
    from floorcast.stream.outputs import Rejection
    from floorcast.stream.publish import Batch, one_batch, send_to_kafka, send_to_server
    from floorcast.stream.sources.follower import SourceFollower

    def deliver(batch: Batch, _: int) -> list[Rejection]:
        batches = one_batch(batch)
        sending = send_to_server(batches, url, token) if url else send_to_kafka(batches, settings)
        return asyncio.run(sending).rejected

    if not learned and "timezone" not in settings.model_fields_set:
        raise FloorcastError(
            "no worker has run here yet to tell the model's time zone. Start a worker first, or "
            "give the zone with --timezone"
        )
    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(SourceFollower(settings, state, deliver)) as follower, suppress(KeyboardInterrupt):
        follower.run(learned or LogFormat())
