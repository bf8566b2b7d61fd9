"""The published samplers that score each route, and keep the cases that score highest."""

import numpy as np
from scipy.sparse import csr_array

from floorcast.eventlog.arrays import Floats
from floorcast.training.sampling.variants import Variants

DAMPING = 0.85
PAGERANK_ROUNDS = 60  # each shrinks the error by the damping at least


def importance(variants: Variants) -> Floats:
    """Trace-Im: one minus how common a route's activities and pairs are among the cases."""

    def commonness(counts: csr_array) -> Floats:
        shares = variants.cases @ counts.sign() / variants.cases.sum()
        return np.asarray(counts @ shares / counts.sum(1).clip(1))

    return 1 - (commonness(variants.activities) + commonness(variants.pairs)) / 2


def page_rank(variants: Variants) -> Floats:
    """LogRank: a case's PageRank where every two cases are joined by their cosine similarity.

    The similarities are the product of the profiles with themselves, so they are never built.
    """
    profiles, cases = variants.profiles, variants.cases
    profiles = profiles / np.sqrt(profiles.sum(1))[:, None]

    def from_other_cases(amounts: Floats) -> Floats:
        return np.asarray(profiles @ (cases * amounts @ profiles) - amounts)

    ranks = np.ones(len(variants))
    degrees = from_other_cases(ranks)
    degrees[degrees < 1e-9] = np.inf  # a case like no other passes nothing on
    for _ in range(PAGERANK_ROUNDS):
        ranks = 1 - DAMPING + DAMPING * from_other_cases(ranks / degrees)
    return ranks


def likeness_to_rest(variants: Variants) -> Floats:
    """LogRank+: the cosine between a case's profile and the sum of all the others'."""
    profiles = variants.profiles
    whole = variants.cases @ profiles
    own, shared = profiles.sum(1), profiles @ whole
    rest = whole @ whole - 2 * shared + own
    return np.asarray((shared - own) / np.sqrt(own * rest).clip(1))
