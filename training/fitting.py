"""Gradient descent on whole traces."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from floorcast.models import ModelConfig
from floorcast.models.encodings import Encoding
from floorcast.models.features import BLANK
from floorcast.models.inputs import TIME_OF_WEEK
from floorcast.models.network import Network
from floorcast.models.waves import Indices
from floorcast.training.examples import Batch, Examples
from floorcast.training.losses import task_losses

MIN_STEPS, MAX_STEPS = 10, 100  # in a round, which is otherwise one pass over the cases
MAX_STATE_NUMBERS = 2**26  # in one pass: a decoder's cache takes thousands for each case
UNSEEN_ACTIVITIES = 0.01  # hidden in training, so that a new one is no shock


def initialise(network: Network, examples: Examples) -> None:
    """Sets the scales of the inputs and of the times from the data."""
    rows = examples.rows
    codes, numbers = rows.codes[rows.is_step], rows.numbers[rows.is_step]
    for part in network.modules():
        if isinstance(part, Encoding):
            part.initialise(codes, numbers, network.config.embedding_scale)
    if network.config.rhythm:
        network.rhythm.learn(numbers[:, TIME_OF_WEEK], examples.span_seconds)
    for head, seconds in (
        (network.next_time_head, rows.next_seconds),
        (network.remaining_head, rows.remaining_seconds),
    ):
        head.unit.copy_(seconds.minimum(rows.watched_seconds)[rows.is_step].nanmean().clamp(1e-3))


def fit(
    network: Network, examples: Examples, cases: Indices, config: ModelConfig, seed: int
) -> Iterator[Network]:
    """Yields, after each round, a running average of the weights: it wanders less than they do."""
    network, average = deepcopy(network).train(), deepcopy(network).eval()
    optimizer = torch.optim.AdamW(
        network.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
    )
    total = int(examples.lengths[cases].sum())
    batch_events = min(config.batch_events, total // MIN_STEPS + 1)
    steps = int(np.clip(total // batch_events, MIN_STEPS, MAX_STEPS))
    batches = _shuffled(examples, cases, batch_events, np.random.default_rng(seed))
    weights, averaged = list(network.parameters()), list(average.parameters())
    for step, (rows, sizes, _) in enumerate(islice(batches, steps * config.max_rounds), 1):
        contexts, _ = network.advance(_blanked(rows.codes, config.blanking), rows.numbers, sizes)
        losses = task_losses(network, network.answer(contexts), rows, examples.span_seconds)
        optimizer.zero_grad()
        torch.autograd.backward(losses.sum(1) @ rows.weight / batch_events)
        nn.utils.clip_grad_norm_(weights, 1, foreach=True)
        optimizer.step()
        with torch.no_grad():
            for mean, weight in zip(averaged, weights, strict=True):
                mean.lerp_(weight, 4 / (step + 3))
        if step % steps == 0:
            yield average


def _shuffled(
    examples: Examples, cases: Indices, events: int, random: np.random.Generator
) -> Iterator[Batch]:
    """Batches without end. Cases of like length go together, so a batch has few waves."""
    while True:
        lengths = examples.lengths[cases] * random.lognormal(0, 0.5, len(cases))
        groups = examples.groups(cases[lengths.argsort()], events)
        for index in random.permutation(len(groups)):
            yield examples.batch(groups[index])


def _blanked(codes: Tensor, share: float) -> Tensor:
    hidden = torch.rand(codes.shape, device=codes.device) < share
    hidden[:, 0] = torch.rand(len(codes), device=codes.device) < UNSEEN_ACTIVITIES
    return codes.masked_fill(hidden, BLANK)


@torch.no_grad()
def forward(network: Network, examples: Examples, cases: Indices) -> tuple[Indices, Tensor]:
    """The rows of these cases, and the context of each."""
    events = min(20_000, MAX_STATE_NUMBERS // network.state_size + 1)
    batches = [examples.batch(group) for group in examples.groups(cases, events)]
    contexts = [network.advance(rows.codes, rows.numbers, sizes)[0] for rows, sizes, _ in batches]
    return np.concatenate([batch.origin for batch in batches]), torch.cat(contexts)


@torch.no_grad()
def mean_losses(network: Network, examples: Examples, cases: Indices) -> Tensor:
    origin, contexts = forward(network, examples, cases)
    rows = examples.rows.take(origin)
    losses = task_losses(network, network.answer(contexts), rows, examples.span_seconds)
    return losses[rows.is_step].mean(0)
