"""Feeds an engine in this process, as the commands do."""

import gc
import time
from itertools import chain, islice

import psutil
import torch
from floors import GAP, START, in_turns
from msgspec.json import Encoder

from floorcast.models import load_model
from floorcast.stream import Engine, replay

BATCH, REPEATS = 1000, 5
MILLION, AT_A_TIME = 1_000_000, 100_000

encode_lines = Encoder().encode_lines


def as_the_commands_do():
    torch.set_num_threads(1)
    gc.set_threshold(50_000)


def answer(engine, messages, batch=BATCH):
    """Microseconds an event, from JSON to JSON."""
    answered, started = 0, time.process_time()
    for step in replay(engine, messages, batch):
        encode_lines(step.predictions + step.alerts)
        answered += len(step.predictions)
    assert answered == len(messages)
    return (time.process_time() - started) / answered * 1e6


def fill(store):
    """The bytes for each of a million cases, and pairs of an event's cost there and among 1,000."""
    as_the_commands_do()
    engine, process = Engine(load_model(store, "cpu")), psutil.Process()
    small, few = Engine(engine.model), in_turns(range(1000), 60)
    answer(small, list(islice(few, 10_000)))
    before = process.memory_info().rss
    groups = (range(first, first + AT_A_TIME) for first in range(0, MILLION, AT_A_TIME))
    for step in replay(engine, chain.from_iterable(in_turns(group, 10) for group in groups)):
        assert not step.rejections
    assert engine.cases.open_count == MILLION
    size = (process.memory_info().rss - before) / MILLION
    lines = in_turns(range(0, MILLION, MILLION // (REPEATS * 10_000)), 1, START + 10 * GAP)
    sides = (engine, (line.replace(b'"mes-', b'"later-') for line in lines)), (small, few)
    return size, [[answer(e, list(islice(s, 10_000))) for e, s in sides] for _ in range(REPEATS)]
