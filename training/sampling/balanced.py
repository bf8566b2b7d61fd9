"""The default sampler: rare routes for certain, an even draw of the rest, and weights.

A case kept for certain stands for itself alone, and a drawn one for all that were passed over.
So whichever cases are kept, a weighted total over the sample is unbiased for the log's.
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np
from scipy.sparse import hstack

from floorcast.models.features import Floats
from floorcast.models.vocabulary import Trace
from floorcast.models.waves import Indices
from floorcast.training.sampling.variants import Variants

KEPT_SHARE = 1 / 3  # of the sample at most; more would leave the rest too few cases to go by


def balanced(
    traces: Sequence[Trace],
    unfinished: Sequence[bool],
    variants: Variants,
    size: int,
    random: np.random.Generator,
) -> tuple[Indices, Floats]:
    shuffled = random.permutation(len(traces))
    _, first = np.unique(variants.of_case[shuffled], return_index=True)
    kept = shuffled[first][_rare_variants(variants, int(KEPT_SHARE * size), random)]

    # Every k-th case of this order gives each kind of case its share, more exactly than lots do.
    seconds = [(trace[-1].timestamp - trace[0].timestamp).total_seconds() for trace in traces]
    duration_band = np.argsort(seconds, kind="stable").argsort() * isqrt(size) // len(traces)
    order = np.lexsort((variants.of_case, duration_band, np.array(unfinished)))
    rest, count = order[~np.isin(order, kept)], size - len(kept)
    drawn = rest[(random.integers(len(rest)) + np.arange(count) * len(rest)) // count]
    return np.append(kept, drawn), np.repeat([1, len(rest) / count], [len(kept), count])


def _rare_variants(variants: Variants, room: int, random: np.random.Generator) -> Indices:
    """All of them, or else some that hold every activity and then every pair, the rarest first."""
    if len(variants) <= room:
        return np.arange(len(variants))
    holds = hstack([variants.activities, variants.pairs], format="csr").sign()
    holders = holds.tocsc()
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
