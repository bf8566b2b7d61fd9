"""Answers from boosted trees that LightGBM has fitted, without LightGBM.

Importing it takes over a second, and walking each tree for each event takes twice as long as this.
Here the value of each input rules leaves out of all trees at once, until each tree has one left.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from floorcast.eventlog.arrays import Bools, Floats

# These are bits of a split's `decision_type` in LightGBM's text format.
_IS_CATEGORY, _MISSING_LEFT, _KNOWS_MISSING = 1, 2, 8


class _Split(NamedTuple):
    tree: int
    kind: int
    threshold: float
    categories: list[int]
    """The codes that go left."""
    left: int
    right: int
    """The leaves on each side, with a bit for each."""

    @property
    def edges(self) -> list[float]:
        """The values just after which the split's answer may change."""
        if self.kind & _IS_CATEGORY:
            return [edge for code in self.categories for edge in (code - 1, code)]
        return [self.threshold]

    def goes_left(self, values: Floats) -> Bools:
        if self.kind & _IS_CATEGORY:
            return np.isin(values, self.categories)
        if self.kind & _KNOWS_MISSING:
            return (values <= self.threshold) | (np.isnan(values) & bool(self.kind & _MISSING_LEFT))
        return np.where(np.isnan(values), 0, values) <= self.threshold


class Trees:
    """The sum of some regression trees. `text` is their stored form, in LightGBM's format."""

    def __init__(self, text: str) -> None:
        self.text = text
        blocks = text.partition("end of trees")[0].split("\nTree=")[1:]
        trees = [_fields(block) for block in blocks]
        leaves = max(len(tree["leaf_value"]) for tree in trees)
        self._leaf_values = np.zeros((len(trees), leaves))
        self._all_leaves = np.zeros(len(trees), np.min_scalar_type(2**leaves - 1))
        splits = defaultdict(list)
        for number, tree in enumerate(trees):
            count = len(tree["leaf_value"])
            self._leaf_values[number, :count] = list(map(float, tree["leaf_value"]))
            self._all_leaves[number] = 2**count - 1
            for column, split in _splits(number, tree):
                splits[column].append(split)
        self._columns = [(column, *self._leaves_by_value(each)) for column, each in splits.items()]

    def __call__(self, inputs: Floats) -> Floats:
        """The answer for each row of `inputs`. A category is a whole number, and NaN is missing."""
        possible, columns = np.tile(self._all_leaves, (len(inputs), 1)), inputs.T.astype(np.float64)
        for column, edges, leaves in self._columns:
            possible &= leaves.take(edges.searchsorted(columns[column]), axis=0)
        first_leaves = np.arange(0, self._leaf_values.size, self._leaf_values.shape[1])
        values = self._leaf_values.take(first_leaves + np.bitwise_count(possible - 1))
        # A running sum adds them up in LightGBM's order, whatever the batch.
        sums: Floats = values.cumsum(axis=1)[:, -1]
        return sums

    def _leaves_by_value(self, splits: list[_Split]) -> tuple[Floats, NDArray[Any]]:
        """An input's edges, and [edges, trees]: the leaves that a value up to each can reach."""
        edges = np.unique([*(edge for split in splits for edge in split.edges), inf, nan])
        leaves = np.tile(self._all_leaves, (len(edges), 1))
        for split in splits:
            sides = np.array([split.left, split.right], leaves.dtype)
            leaves[:, split.tree] &= ~np.where(split.goes_left(edges), sides[1], sides[0])
        return edges, leaves


def _fields(block: str) -> dict[str, list[str]]:
    lines = (line.partition("=") for line in block.splitlines())
    return {name: values.split() for name, _, values in lines}


def _splits(number: int, tree: dict[str, list[str]]) -> Iterator[tuple[int, _Split]]:
    """Each split of a tree, with the column of the input that it asks about."""
    children = list(zip(map(int, tree["left_child"]), map(int, tree["right_child"]), strict=True))

    def leaves_under(node: int) -> int:
        return 1 << ~node if node < 0 else sum(map(leaves_under, children[node]))

    for node, (left, right) in enumerate(children):
        kind, threshold = int(tree["decision_type"][node]), float(tree["threshold"][node])
        categories = []
        if kind & _IS_CATEGORY:  # The threshold is then the place of a set of bits, in words of 32.
            start, end = map(int, tree["cat_boundaries"][int(threshold) :][:2])
            words = np.array(tree["cat_threshold"][start:end], "<u4")
            categories = np.unpackbits(words.view("u1"), bitorder="little").nonzero()[0].tolist()
        split = _Split(number, kind, threshold, categories, leaves_under(left), leaves_under(right))
        yield int(tree["split_feature"][node]), split
