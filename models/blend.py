"""Blends the network's answers with those of boosted trees and a lookup table."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.models.features.featurizer import Features
from floorcast.models.quantiles import MEDIAN
from floorcast.models.trees import Trees

# The names of the questions and of the members are stored, so they are a format.
NEXT_ACTIVITY, NEXT_TIME, REMAINING = "next activity", "next event", "remaining time"
TIMES = NEXT_TIME, REMAINING
NETWORK, TREES, TABLE = "network", "trees", "table"

Answers = dict[str, Floats]
"""By question: each activity's chance, or the quantiles of a time as work. Events are rows."""
Weights = Mapping[str, Mapping[str, float]]
"""By question, each member's share. A member with none is not listed."""

# A key is a hash of the first few columns of a path: none, then one more at a time. These odd
# factors are part of the stored format.
_FACTORS = np.cumprod(np.full(5, 0x9E3779B97F4A7C15, np.uint64)).view(np.int64)
_KEY_FACTORS = np.triu(np.tile(_FACTORS[:, None], len(_FACTORS) + 1), 1)


def table_keys(paths: Ints) -> Ints:
    """[events, lengths]: the keys of ever longer parts of each event's `Features.paths`."""
    keys: Ints = (paths + 1) @ _KEY_FACTORS
    return keys


def tree_inputs(paths: Ints, codes: Ints, numbers: Floats) -> Floats:
    """The earlier activities and the codes, which are categories, and then the numbers."""
    return np.concatenate([paths[:, 1:-1], codes, numbers], axis=1, dtype=np.float32)


class LookupTable(NamedTuple):
    """What followed in training after the same last steps. It has a row for each key."""

    keys: Ints  # They are sorted.
    chances: Floats  # [keys, activities]
    work: Floats  # [keys, times, levels]

    def answers(self, paths: Ints) -> Answers:
        """The answers for the longest part of each path that has a row."""
        keys = table_keys(paths)
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        rows = places[np.arange(len(keys)), (self.keys[places] == keys).sum(1) - 1]
        work = self.work[rows].astype(np.float64)
        chances = self.chances[rows].astype(np.float64)
        return {NEXT_ACTIVITY: chances, NEXT_TIME: work[:, 0], REMAINING: work[:, 1]}


@dataclass(frozen=True)
class Blend:
    """The members beside the network, and the weights of all. The default is the network alone."""

    weights: Weights = field(default_factory=dict)
    table: LookupTable | None = None
    trees: Mapping[str, Trees] = field(default_factory=dict)
    """By question. They give the square root of a time's median."""

    def __call__(self, network: Answers, features: Features) -> Answers:
        """The weighted means of the members' answers after the events with these features."""
        members = self.members(network, features.paths, features.codes, features.numbers)
        blended = network.copy()
        for question, shares in self.weights.items():
            parts = [share * members[member][question] for member, share in shares.items()]
            blended[question] = sum(parts[1:], parts[0])
        return blended

    def members(
        self, network: Answers, paths: Ints, codes: Ints, numbers: Floats
    ) -> dict[str, Answers]:
        """Each member's answers, to the questions that it has any for."""
        members = {NETWORK: network}
        if self.table:
            members[TABLE] = self.table.answers(paths)
        if self.trees:
            inputs = tree_inputs(paths, codes, numbers)
            members[TREES] = {
                question: _moved_to(trees(inputs), network[question])
                for question, trees in self.trees.items()
            }
        return members

    def weighted(self, weights: Weights) -> Self:
        """The blend with these weights. Members that have none are dropped, and cost nothing."""
        weights = {question: w for question, w in weights.items() if list(w) != [NETWORK]}
        table = self.table if any(TABLE in shares for shares in weights.values()) else None
        trees = {q: trees for q, trees in self.trees.items() if TREES in weights.get(q, ())}
        return replace(self, weights=weights, table=table, trees=trees)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The stored form. The trees are in LightGBM's own text format."""
        trees = {question: each.text for question, each in self.trees.items()}
        text = json.dumps({"weights": self.weights, "trees": trees}).encode()
        table = self.table._asdict() if self.table else {}
        return {"json": np.frombuffer(bytearray(text), np.uint8), **table}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        if not arrays:
            return cls()
        stored = json.loads(arrays.pop("json").tobytes())
        trees = {question: Trees(text) for question, text in stored["trees"].items()}
        return cls(stored["weights"], LookupTable(**arrays) if arrays else None, trees)


def _moved_to(root_medians: Floats, quantiles: Floats) -> Floats:
    """The network's quantiles around the trees' median. Trees for each would cost nine times."""
    roots = np.sqrt(quantiles)
    moved: Floats = np.square(np.maximum(roots + (root_medians - roots[:, MEDIAN])[:, None], 0))
    return moved
