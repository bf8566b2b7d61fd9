"""The default network: a causal trunk under a mixture of experts, with a head for each question."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from floorcast.models.config import ModelConfig
from floorcast.models.layers import Encoding, Experts, TimeHead


class Answers(NamedTuple):
    next_logits: Tensor  # [events, activities]
    resource_logits: Tensor  # [events, 1 + resources], the first for none or an unknown one
    end_logit: Tensor  # [events]
    next_seconds: Tensor  # [events, levels]
    remaining_seconds: Tensor  # [events, levels]


class Network(nn.Module):
    def __init__(
        self, config: ModelConfig, codes: int, numbers: int, activities: int, resources: int
    ) -> None:
        super().__init__()
        width = config.width
        self.encoding = Encoding(codes, numbers, width)
        self.trunk = nn.GRU(width, width)
        self.dropout = nn.Dropout(config.dropout)
        self.experts = Experts(2 * width, width, config.experts, tasks=3)
        self.step_head = nn.Linear(width, activities + 1)
        self.resource_head = nn.Linear(width, 1 + resources)
        self.next_time_head = TimeHead(width)
        self.remaining_head = TimeHead(width)

    def advance(
        self, codes: Tensor, numbers: Tensor, sizes: Tensor, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Runs events, in waves of these sizes, on from their cases' `state`.

        Returns each event's context, [events, 2 * width], and the cases' new state.
        """
        vectors = self.encoding(codes, numbers)
        packed = PackedSequence(self.dropout(vectors), sizes)
        history, state = self.trunk(packed, None if state is None else state[None])
        return torch.cat([history.data, vectors], dim=1), state[0]

    def answer(self, contexts: Tensor) -> Answers:
        step, next_time, remaining = self.experts(self.dropout(contexts)).unbind(1)
        logits = self.step_head(step)
        return Answers(
            logits[:, :-1],
            self.resource_head(step),
            logits[:, -1],
            self.next_time_head(next_time),
            self.remaining_head(remaining),
        )
