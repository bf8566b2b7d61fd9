"""A log's distinct routes, and which activities and directly-follows pairs each one holds."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy.sparse import csr_array, hstack

from floorcast.eventlog.vocabulary import Trace


class Variants:
    """The distinct routes of some cases."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        routes = [tuple([event.activity for event in trace]) for trace in traces]
        distinct = sorted(set(routes))  # so that neighbours begin alike
        numbers = {route: number for number, route in enumerate(distinct)}
        self.of_case = np.array([numbers[route] for route in routes])
        """The number of each case's variant."""
        self.cases = np.bincount(self.of_case)
        """How many cases each variant has."""

        names = list(chain.from_iterable(distinct))
        codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
        activity = np.array([codes[name] for name in names])
        variant = np.repeat(np.arange(len(distinct)), [len(route) for route in distinct])
        follows = variant[1:] == variant[:-1]
        pairs = (activity[:-1] * len(codes) + activity[1:])[follows]
        known, pair = np.unique(pairs, return_inverse=True)

        self.activities = csr_array((np.ones(len(activity)), (variant, activity)))
        """[variants, activities]: how often each occurs."""
        self.pairs = csr_array(
            (np.ones(len(pair)), (variant[1:][follows], pair)), (len(distinct), len(known))
        )
        """[variants, pairs]: the same for each activity that directly follows another."""
        self.profiles = hstack([self.activities, self.pairs], format="csr").sign()
        """[variants, activities + pairs]: 1 where the route holds it."""

    def __len__(self) -> int:
        return len(self.cases)
