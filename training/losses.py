"""How wrong a network's answers are."""

from math import log

import torch
from torch import Tensor
from torch.nn import functional as F

from floorcast.models.network import Answers, Network
from floorcast.models.quantiles import LEVELS, MEDIAN
from floorcast.training.examples import UNKNOWN, Rows

INTERVAL_WEIGHT = 0.1  # beside a paper's loss, which knows only one figure for a time


def task_losses(network: Network, answers: Answers, rows: Rows) -> Tensor:
    """[events, 3], weighted: the next step or the end, the next event's time, the time left."""
    config = network.config
    step = F.cross_entropy(
        answers.next_logits, rows.next_activity, ignore_index=UNKNOWN, reduction="none"
    ) + F.binary_cross_entropy_with_logits(answers.end_logit, rows.ends, reduction="none")
    step += config.resource_weight * F.cross_entropy(
        answers.resource_logits, rows.next_resource, ignore_index=UNKNOWN, reduction="none"
    )

    def time_loss(quantiles: Tensor, truth: Tensor, unit: Tensor) -> Tensor:
        miss = censored_miss(quantiles, truth, rows.watched_seconds)
        if config.time_loss == "quantile":
            return pinball(miss) / unit
        error = miss[:, MEDIAN].abs() / unit
        if config.time_loss == "log-cosh":
            error = error + F.softplus(-2 * error) - log(2)  # cosh itself would overflow
        return error + INTERVAL_WEIGHT * pinball(miss) / unit

    next_time = time_loss(answers.next_seconds, rows.next_seconds, network.next_time_head.unit)
    left = time_loss(answers.remaining_seconds, rows.remaining_seconds, network.remaining_head.unit)
    return torch.stack([step, next_time, left], dim=1) * step.new_tensor(config.task_weights)


def censored_miss(quantiles: Tensor, truth: Tensor, watched: Tensor) -> Tensor:
    """As in Powell's censored quantile loss, forecast and truth both stop at the horizon.

    So an unfinished case says only that its time is at least what was seen.
    """
    return (truth.minimum(watched)[:, None] - quantiles.minimum(watched[:, None])).nan_to_num(0)


def pinball(miss: Tensor) -> Tensor:
    return 2 * (miss * (miss.new_tensor(LEVELS) - (miss < 0).float())).mean(1)
