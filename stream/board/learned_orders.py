"""Finds the orders that a model forecast after it had been trained on them.

That happens when the training log is sent as if it were live, and not as a backfill.
"""

from functools import lru_cache
from math import inf

import numpy as np
import polars as pl

from floorcast.eventlog import FloorcastError
from floorcast.models import ModelStore
from floorcast.models.training_sample import TrainingSample, start_hash


def is_learned(orders: pl.DataFrame, store: ModelStore | None) -> pl.Series:
    """Each order is judged by the version that made its first forecast, since later ones learn it.

    One that was open when that version's log ended, and was first forecast after that, is new.
    """
    learned = np.zeros(len(orders), bool)
    orders = orders.select("case_id", "first_step", "first_model", "live_since").with_row_index()
    for (version,), own in orders.drop_nulls().group_by("first_model") if store else ():
        try:
            sample, log_end = _seen_by(store, version)
        except (OSError, FloorcastError):
            continue  # The trainer has removed it, but it keeps the last one trained on a log.
        early = own.filter(pl.col("live_since") <= log_end)
        hashes = np.fromiter(map(start_hash, early["case_id"], early["first_step"]), np.uint64)
        learned[early["index"].to_numpy()] = sample.has_seen(hashes)
    return pl.Series(learned)


@lru_cache(16)
def _seen_by(store: ModelStore, version: str) -> tuple[TrainingSample, float]:
    """Its hashes without its cases, and the time of the last step among those cases."""
    sample = store.training_sample(version)
    log_end = max((trace[-1].timestamp.timestamp() for trace in sample.traces), default=-inf)
    return TrainingSample(seen=sample.seen), log_end
