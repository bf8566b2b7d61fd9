"""The parts that networks are assembled from."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from floorcast.models.features import BLANK
from floorcast.models.quantiles import LEVELS, MEDIAN


class Encoding(nn.Module):
    """An event as one vector: its codes' embeddings plus a projection of its numbers."""

    mean: Tensor
    spread: Tensor

    def __init__(self, codes: int, numbers: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.EmbeddingBag(codes, width, mode="sum")
        self.projection = nn.Linear(numbers, width)
        self.register_buffer("mean", torch.zeros(numbers))
        self.register_buffer("spread", torch.ones(numbers))

    def forward(self, codes: Tensor, numbers: Tensor) -> Tensor:
        # A missing number reads as the usual one, and a wild one as merely large.
        scaled = ((numbers - self.mean) / self.spread).nan_to_num(0).clamp(-6, 6)
        present = (codes != BLANK).to(scaled.dtype)
        vectors: Tensor = self.embedding(codes, per_sample_weights=present) + self.projection(
            scaled
        )
        return vectors


class Experts(nn.Module):
    """A multi-gate mixture: the tasks share the experts, and each weighs them in its own way."""

    def __init__(self, inputs: int, width: int, experts: int, tasks: int) -> None:
        super().__init__()
        self.experts = nn.Sequential(
            nn.Linear(inputs, experts * width), nn.ReLU(), nn.Unflatten(1, (experts, width))
        )
        self.gates = nn.Sequential(
            nn.Linear(inputs, tasks * experts), nn.Unflatten(1, (tasks, experts)), nn.Softmax(2)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.bmm(self.gates(inputs), self.experts(inputs))  # [events, tasks, width]


class TimeHead(nn.Module):
    """Quantiles of a duration, in seconds. They grow outwards from the median, so none cross."""

    unit: Tensor
    outwards: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, len(LEVELS))
        self.register_buffer("unit", torch.ones(()))
        level = torch.arange(len(LEVELS))
        step, quantile = level[:, None], level[None, :]
        above = (step > MEDIAN) & (step <= quantile)
        below = (quantile <= step) & (step < MEDIAN)
        self.register_buffer("outwards", above.float() - below.float(), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        raw = self.linear(inputs)
        spread = F.softplus(raw - 1) @ self.outwards
        return self.unit * F.softplus(raw[:, MEDIAN, None] + spread).square()
