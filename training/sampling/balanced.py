"""The default sampler: rare routes and very long cases for certain, and an even draw of the rest.

A case kept for certain stands for itself alone, and a drawn one for all that were passed over.
So whichever cases are kept, a weighted total over the sample is unbiased for the log's.
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.vocabulary import Trace
from floorcast.training.sampling.variants import Variants

# The most of the sample that rare and long cases may take. More would leave too few of the rest.
RARE_SHARE, LONG_SHARE = 1 / 3, 1 / 10


def balanced(
    traces: Sequence[Trace],
    unfinished: Sequence[bool],
    variants: Variants,
    size: int,
    random: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Draws `size` cases. Returns them, and how many cases of the log each stands for."""
    shuffled = random.permutation(len(traces))
    _, first = np.unique(variants.of_case[shuffled], return_index=True)
    rare = shuffled[first][_rare_variants(variants, int(RARE_SHARE * size), random)]
    waits = np.array([_total_remaining_seconds(trace) for trace in traces])
    by_wait = np.argsort(-waits, kind="stable")
    longest = by_wait[: int(LONG_SHARE * size)]
    # One of these, drawn or missed, would move every mean of a time.
    kept = np.union1d(rare, longest[waits[longest] > waits.sum() / size])

    # Every k-th case of this order gives each kind of case its share, better than a random draw.
    rank = by_wait.argsort()
    band = rank * isqrt(size) // len(traces)
    common_route = np.where(variants.cases * size > len(traces), np.arange(len(variants)), -1)
    order = np.lexsort((rank, common_route[variants.of_case], band, np.array(unfinished)))
    rest, count = order[~np.isin(order, kept)], size - len(kept)
    drawn = rest[(random.integers(len(rest)) + np.arange(count) * len(rest)) // count]
    return np.append(kept, drawn), np.repeat([1, len(rest) / count], [len(kept), count])


def _total_remaining_seconds(trace: Trace) -> float:
    end = trace[-1].timestamp
    return sum((end - event.timestamp).total_seconds() for event in trace)


def _rare_variants(variants: Variants, room: int, random: np.random.Generator) -> Ints:
    """Every variant if there is room, or else some that hold every activity and then every pair.

    The rarest activities and pairs are covered first.
    """
    if len(variants) <= room:
        return np.arange(len(variants))
    holds, holders = variants.profiles, variants.profiles.tocsc()
    is_pair = np.arange(holds.shape[1]) >= variants.activities.shape[1]
    covered = np.zeros(holds.shape[1], dtype=bool)
    chosen: list[int] = []
    for column in np.lexsort((variants.cases @ holds, is_pair)):
        if len(chosen) == room:
            break
        if not covered[column]:
            variant = holders.indices[random.integers(*holders.indptr[column : column + 2])]
            covered[holds.indices[slice(*holds.indptr[variant : variant + 2])]] = True
            chosen.append(variant)
    return np.array(chosen, dtype=np.int64)
