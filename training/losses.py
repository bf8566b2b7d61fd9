"""How wrong a network's answers are."""

from math import log

import torch
from torch import Tensor
from torch.nn import functional as F

from floorcast.models.network import Answers, Network
from floorcast.models.quantiles import LEVELS, MEDIAN
from floorcast.training.examples import UNKNOWN, Rows

INTERVAL_WEIGHT = 0.1  # beside a paper's loss, which knows only one figure for a time
SHORT_TIME_EMPHASIS = 0.35  # at 0 a miss counts in seconds, and at 1 as a share of the time


def task_losses(network: Network, answers: Answers, rows: Rows, span_seconds: float) -> Tensor:
    """[events, 3], weighted: the next step or the end, the next event's time, the time left."""
    config = network.config
    step = F.cross_entropy(
        answers.next_logits, rows.next_activity, ignore_index=UNKNOWN, reduction="none"
    ) + F.binary_cross_entropy_with_logits(answers.end_logit, rows.ends, reduction="none")
    step += config.resource_weight * F.cross_entropy(
        answers.resource_logits, rows.next_resource, ignore_index=UNKNOWN, reduction="none"
    )

    def time_loss(quantiles: Tensor, truth: Tensor, unit: Tensor) -> Tensor:
        if config.time_loss == "quantile" and network.training:
            slopes = pinball_slopes(quantiles.detach(), truth, rows.watched_seconds, span_seconds)
            units = quantiles / unit
            return 2 * (slopes * (units.detach() + 0.01) ** -SHORT_TIME_EMPHASIS * units).mean(1)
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


def pinball_slopes(quantiles: Tensor, truth: Tensor, watched: Tensor, span: float) -> Tensor:
    """The quantile loss's gradient: whether the truth lies under a quantile, less its level.

    An unfinished case's truth is unknown, so its chance of lying under, given that it is past the
    horizon, stands in. That is Kaplan and Meier's redistribution, with the forecast as the curve.
    """
    levels = quantiles.new_tensor(LEVELS)
    edges = F.pad(quantiles, (1, 0))
    shares = ((watched[:, None] - edges[:, :-1]) / edges.diff().clamp(1e-6)).clamp(0, 1)
    passed = (shares @ F.pad(levels, (1, 0)).diff())[:, None]
    # No case was watched for longer than the log's span, so nothing speaks for a longer time.
    chance_under = ((levels - passed) / (1 - passed)).clamp(0).where(quantiles <= span, 1)
    truth = truth[:, None]
    under = torch.where(truth.isinf(), chance_under, truth < quantiles)
    return (under - levels) * ~truth.isnan()


def censored_miss(quantiles: Tensor, truth: Tensor, watched: Tensor) -> Tensor:
    """As in Powell's censored quantile loss, forecast and truth both stop at the horizon.

    So an unfinished case says only that its time is at least what was seen.
    """
    return (truth.minimum(watched)[:, None] - quantiles.minimum(watched[:, None])).nan_to_num(0)


def pinball(miss: Tensor) -> Tensor:
    return 2 * (miss * (miss.new_tensor(LEVELS) - (miss < 0).float())).mean(1)
