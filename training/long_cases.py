"""Keeps training on long cases about as cheap as on short ones with as many events.

A recurrent trunk pays for each wave of a batch, however few events it holds, and a route costs as
much as it has steps. So long cases are learned in pieces, and only some of their routes are made.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from floorcast.eventlog.arrays import Ints
from floorcast.models.features.waves import Waves
from floorcast.training.examples import MAX_SUFFIX, Examples, Rows, in_groups, runs

LONG_CASE = 64  # steps
PIECE_STEPS = 16
# So many steps of routes are always scored, and on a large log so many for each event.
SCORED_STEPS, SCORED_STEPS_AN_EVENT = 120_000, 20


def are_long(lengths: Ints) -> bool:
    """Whether the case that an event belongs to is long on average."""
    return bool(np.average(lengths, weights=lengths) > LONG_CASE)


def scored_share(lengths: Ints) -> float:
    """The share of these held-out cases' events to forecast. Neighbours say much the same."""
    steps = sum(int(np.arange(length).clip(max=MAX_SUFFIX).sum()) for length in lengths)
    return min(1, max(SCORED_STEPS, SCORED_STEPS_AN_EVENT * int(lengths.sum())) / max(steps, 1))


class PieceBatch(NamedTuple):
    rows: Rows  # in waves
    sizes: Tensor  # of each wave
    pieces: Tensor  # in the order that they have in a wave


class Pieces:
    """Cases cut into pieces, each with the state in which the trunk last left the one before it.

    The state carries what the case has shown so far, but no gradient flows back through it.
    """

    def __init__(self, examples: Examples, cases: Ints, state_size: int) -> None:
        self._examples, self._rows = examples, examples.rows_of(cases)
        # Step -1 is the case before its first step, which is a sequence of its own.
        step = self._rows - examples.starts[examples.case[self._rows]] - 1
        self._firsts = np.flatnonzero((step < 0) | (step % PIECE_STEPS == 0))
        self._lengths = np.diff(self._firsts, append=len(step))
        self._states = examples.rows.numbers.new_zeros(len(self._firsts) + 1, state_size)
        self._goes_on = self._states.new_tensor(step[self._firsts, None] > 0)

    def shuffled(self, events: int, random: np.random.Generator) -> Iterator[PieceBatch]:
        """Batches of about so many events, without end."""
        while True:
            order = random.permutation(len(self._firsts))
            yield from map(self._batch, in_groups(order, self._lengths, events))

    def states_before(self, pieces: Tensor) -> Tensor:
        return self._states[pieces] * self._goes_on[pieces]

    def keep_states_after(self, pieces: Tensor, states: Tensor) -> None:
        self._states[pieces + 1] = states.detach()

    def _batch(self, pieces: Ints) -> PieceBatch:
        lengths = self._lengths[pieces]
        waves = Waves.of(pieces.repeat(lengths))
        rows = self._rows[runs(self._firsts[pieces], lengths)[waves.rows]]
        in_order = torch.as_tensor(waves.cases, device=self._states.device)
        return PieceBatch(self._examples.rows.take(rows), torch.as_tensor(waves.sizes), in_order)
