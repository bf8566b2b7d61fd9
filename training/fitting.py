"""Gradient descent on whole traces, or on pieces of long ones."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.week import weekly_pace
from floorcast.models import ModelConfig
from floorcast.models.features.featurizer import BLANK
from floorcast.models.features.layout import TIME_OF_WEEK
from floorcast.models.network.encoding import Encoding
from floorcast.models.network.network import Network
from floorcast.models.network.recurrent import RecurrentTrunk
from floorcast.training.examples import Examples, Rows, in_groups
from floorcast.training.long_cases import Pieces, are_long
from floorcast.training.losses import task_losses

MIN_STEPS, MAX_STEPS = 10, 100  # in a round, which is otherwise one pass over the cases
SAMPLE_PASSES = 2 / 3  # of `max_rounds`, which leaves the rest to the last stage
MIN_SAMPLE_ROUNDS = 6
INPUT_DECAYS, ACTIVITY_DECAY = {"table": 4, "projection": 6}, 0.2  # times `weight_decay`
MIN_DECAY_EVENTS = 1000  # Against fewer, the penalty would leave nothing learned.
OTHER_SCALE = 30  # times the time that a tenth of the cases exceed
MAX_STATE_NUMBERS = 2**26  # in one pass: a decoder's cache takes thousands for each case
UNSEEN_ACTIVITIES = 0.01  # the share that training hides, so that the network learns to cope


def initialise(network: Network, examples: Examples) -> None:
    """Sets the scales of the inputs and of the times from the data."""
    rows = examples.rows
    codes, numbers = rows.codes[rows.is_step], rows.numbers[rows.is_step]
    for part in network.modules():
        if isinstance(part, Encoding):
            part.initialise(codes, numbers, network.config.embedding_scale)
    if network.config.rhythm:
        pace = weekly_pace(numbers[:, TIME_OF_WEEK].numpy(force=True), np.ptp(examples.time))
        network.rhythm.pace.copy_(torch.from_numpy(pace))
    seen = rows.seconds.minimum(rows.watched_seconds[:, None]).numpy(force=True)
    for head, seconds in zip((network.next_time_head, network.remaining_head), seen.T, strict=True):
        known = rows.is_step.numpy(force=True) & ~np.isnan(seconds)
        head.unit.fill_(max(_usual_mean(seconds[known], examples.case[known]), 1e-3))


def _usual_mean(seconds: Floats, case: Ints) -> float:
    """The mean without cases of another scale, such as a standing order or a mistyped year."""
    by_case = np.bincount(case, seconds) / np.bincount(case).clip(1)
    if not by_case.any():
        return 0
    limit = OTHER_SCALE * np.quantile(by_case[by_case > 0], 0.9, method="lower")
    return float(seconds[by_case[case] <= limit].mean())


class Schedule(NamedTuple):
    """How much training there is, and in what portions."""

    batch_events: int
    steps: int  # in a round
    rounds: int

    @classmethod
    def of(cls, config: ModelConfig, events: int, share: float) -> Self:
        """For `events` that are a `share` of a log: rounds as long as that log's, but fewer."""
        whole = int(events / share)
        batch_events = min(config.batch_events, whole // MIN_STEPS + 1)
        steps = int(np.clip(whole // batch_events, MIN_STEPS, MAX_STEPS))
        if share == 1:
            return cls(batch_events, steps, config.max_rounds)
        passes = SAMPLE_PASSES * config.max_rounds
        rounds = max(int(passes * events / (steps * batch_events)), MIN_SAMPLE_ROUNDS)
        return cls(batch_events, steps, min(rounds, config.max_rounds))


def fit(
    network: Network,
    examples: Examples,
    cases: Ints,
    config: ModelConfig,
    seed: int,
    share: float = 1,
    forgetting: float = 4,
) -> Iterator[Network]:
    """Yields, after each round, a running average of the weights: it wanders less than they do.

    At a `forgetting` of 1 all steps weigh alike in the average; above it, later ones weigh more.
    """
    network, average = deepcopy(network).train(), deepcopy(network).eval()
    batch_events, steps, rounds = Schedule.of(config, int(examples.lengths[cases].sum()), share)
    weights, averaged = list(network.parameters()), list(average.parameters())
    optimizer = torch.optim.Adam(weights, config.learning_rate, betas=(0.9, 0.99), fused=True)
    # The penalty is set against one round, not a whole large log. A far weaker one would leave
    # denormal weights, which are slow.
    decay = _decay_slopes(
        network, config.weight_decay / max(steps * batch_events, MIN_DECAY_EVENTS)
    )
    random = np.random.default_rng(seed)
    is_recurrent = isinstance(network.bodies[0].trunk, RecurrentTrunk)
    run = _run_pieces if is_recurrent and are_long(examples.lengths) else _run_whole_cases
    batches = run(network, examples, cases, batch_events, random)
    for step, (rows, contexts) in enumerate(islice(batches, steps * rounds), 1):
        losses = task_losses(network, network.answer(contexts), rows, examples.span_seconds)
        slopes = torch.autograd.grad(losses.sum(1) @ rows.weight / batch_events, weights)
        with torch.no_grad():
            for weight, slope in zip(weights, slopes, strict=True):
                # Fused Adam ignores strides, and a convolution's gradient may have channels last.
                slope = slope.contiguous()
                weight.grad = slope.addcmul(weight, decay[weight]) if weight in decay else slope
            nn.utils.clip_grad_norm_(weights, 1, foreach=True)
            optimizer.step()
            for mean, weight in zip(averaged, weights, strict=True):
                mean.lerp_(weight, forgetting / (step + forgetting - 1))
        if step % steps == 0:
            yield average


def _decay_slopes(network: Network, penalty: float) -> dict[Tensor, Tensor]:
    """The gradient of the weight penalty for each unit of a weight, row by row.

    Inputs are held back most, since a case can be recognised and memorised by them. The activity is
    spared, so that a step that was seen five times is still told from the others.
    """
    decay: dict[Tensor, Tensor] = {}
    for name, weight in network.named_parameters():
        if penalty and weight.dim() == 2:
            layer = name.split(".")[-2]
            factors = weight.new_full((len(weight), 1), INPUT_DECAYS.get(layer, 1))
            if layer == "table":
                factors[1 : network.step_head.out_features + 1] = ACTIVITY_DECAY
            decay[weight] = 2 * penalty * factors
    return decay


def _run_whole_cases(
    network: Network, examples: Examples, cases: Ints, events: int, random: np.random.Generator
) -> Iterator[tuple[Rows, Tensor]]:
    """Batches without end, with their contexts. Cases of like length go together, for few waves."""
    while True:
        lengths = examples.lengths[cases] * random.lognormal(0, 0.25, len(cases))
        groups = in_groups(cases[lengths.argsort()], examples.lengths, events)
        for index in random.permutation(len(groups)):
            rows, sizes, _ = examples.batch(groups[index])
            yield rows, network.advance(*_blanked(rows, network.config.blanking), sizes)[0]


def _run_pieces(
    network: Network, examples: Examples, cases: Ints, events: int, random: np.random.Generator
) -> Iterator[tuple[Rows, Tensor]]:
    """The same for long cases, of which a batch takes pieces."""
    cut = Pieces(examples, cases, network.state_size)
    for rows, sizes, pieces in cut.shuffled(events, random):
        inputs = _blanked(rows, network.config.blanking)
        contexts, states = network.advance(*inputs, sizes, cut.states_before(pieces))
        cut.keep_states_after(pieces, states)
        yield rows, contexts


def _blanked(rows: Rows, share: float) -> tuple[Tensor, Tensor]:
    """The rows' inputs with some hidden at random, so that the network copes with gaps."""
    codes, numbers = rows.codes, rows.numbers
    hidden = torch.rand(codes.shape, device=codes.device) < share
    hidden[:, 0] = torch.rand(len(codes), device=codes.device) < UNSEEN_ACTIVITIES
    if share:
        numbers = numbers.masked_fill(torch.rand_like(numbers) < share / 2, torch.nan)
    return codes.masked_fill(hidden, BLANK), numbers


@torch.no_grad()
def forward(network: Network, examples: Examples, cases: Ints) -> tuple[Ints, Tensor]:
    """The rows of these cases, and the context of each."""
    events = min(20_000, MAX_STATE_NUMBERS // network.state_size + 1)
    batches = [examples.batch(group) for group in in_groups(cases, examples.lengths, events)]
    contexts = [network.advance(rows.codes, rows.numbers, sizes)[0] for rows, sizes, _ in batches]
    return np.concatenate([batch.origin for batch in batches]), torch.cat(contexts)


@torch.no_grad()
def mean_losses(network: Network, examples: Examples, cases: Ints) -> Tensor:
    """Each task's mean loss over the steps of these cases."""
    origin, contexts = forward(network, examples, cases)
    rows = examples.rows.take(origin)
    losses = task_losses(network, network.answer(contexts), rows, examples.span_seconds)
    return losses[rows.is_step].mean(0)
