"""The runner for messages that are already there: a log file, or a list."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice

from floorcast.eventlog.decoder import Input
from floorcast.stream.engine import Engine, Step

BATCH = 1000


def replay(engine: Engine, messages: Iterable[Input], batch: int = BATCH) -> Iterator[Step]:
    waiting = iter(messages)
    while inputs := list(islice(waiting, batch)):
        yield engine.step(inputs, datetime.now(UTC))
