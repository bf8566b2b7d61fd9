"""The snapshot of the floor: whether forecasts can use it, and what it says of each work centre."""

from collections.abc import Iterator
from heapq import nlargest
from operator import attrgetter

import numpy as np
from prometheus_client.core import Metric

from floorcast.eventlog.durations import HOUR
from floorcast.stream.engine.step import Engine
from floorcast.stream.metrics.families import gauge, single
from floorcast.stream.metrics.floor import current_floor

MAX_CENTRES = 30  # A log that names no machines has a centre for each activity.


def snapshot_metrics(engine: Engine) -> Iterator[Metric]:
    floor, age = current_floor(engine), None
    snapshot, last_step = floor.snapshot, floor.clock.last_step
    is_stale = bool(engine.queues.simulation) and last_step > -np.inf
    if snapshot and is_stale:
        hours = floor.working_time()
        age = max(float(hours.worked(last_step) - hours.worked(snapshot.time)), 0)
        is_stale = not snapshot.is_fresh(np.array([last_step]), hours)[0]
    yield single("snapshot_stale", "1 while forecasts fall back on the usual load.", is_stale)
    yield single(
        "snapshot_age_seconds", "The working time from the snapshot to the latest step.", age
    )

    all_centres = snapshot.centres if snapshot else []
    centres = nlargest(MAX_CENTRES, all_centres, key=attrgetter("hours_waiting"))
    orders = {each.name: each.waiting for each in centres}
    yield gauge(
        "centre_orders",
        "Orders whose next step is at a work centre, with those on its machines.",
        "centre",
        orders,
    )
    work = {each.name: each.hours_waiting * HOUR for each in centres}
    yield gauge("centre_work_seconds", "The work of those steps.", "centre", work)
    busy = {each.name: each.busy for each in centres}
    yield gauge(
        "centre_busy_ratio",
        "The share of its machines' time that is taken over the next week.",
        "centre",
        busy,
    )
