"""How wrong a network's answers are."""

import torch
from torch import Tensor
from torch.nn import functional as F

from floorcast.models.network import Answers, Network
from floorcast.models.quantiles import LEVELS
from floorcast.training.examples import UNKNOWN, Rows

RESOURCE_WEIGHT = 0.2


def task_losses(network: Network, answers: Answers, rows: Rows) -> Tensor:
    """[events, 3]: the next step or the end, the next event's time, the remaining time."""
    step = F.cross_entropy(
        answers.next_logits, rows.next_activity, ignore_index=UNKNOWN, reduction="none"
    ) + F.binary_cross_entropy_with_logits(answers.end_logit, rows.ends, reduction="none")
    step += RESOURCE_WEIGHT * F.cross_entropy(
        answers.resource_logits, rows.next_resource, ignore_index=UNKNOWN, reduction="none"
    )
    next_time = pinball(answers.next_seconds, rows.next_seconds, rows.watched_seconds)
    remaining = pinball(answers.remaining_seconds, rows.remaining_seconds, rows.watched_seconds)
    return torch.stack(
        [step, next_time / network.next_time_head.unit, remaining / network.remaining_head.unit],
        dim=1,
    )


def pinball(quantiles: Tensor, truth: Tensor, watched: Tensor) -> Tensor:
    """Powell's censored quantile loss: forecast and truth both stop at the horizon.

    So an unfinished case says only that its time is at least what was seen.
    """
    levels = quantiles.new_tensor(LEVELS)
    miss = truth.minimum(watched)[:, None] - quantiles.minimum(watched[:, None])
    miss = miss.nan_to_num(0)
    return 2 * (miss * (levels - (miss < 0).float())).mean(1)
