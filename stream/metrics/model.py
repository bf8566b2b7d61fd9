"""The model in use, and how the stream differs from what it was trained on."""

from collections.abc import Iterator

import torch
from prometheus_client.core import Metric

from floorcast.models.features.input_stats import InputTotals
from floorcast.stream.engine.step import Engine, Step
from floorcast.stream.metrics.families import counter, gauge, single


class ModelMetrics:
    def __init__(self) -> None:
        self._inputs = InputTotals()

    def record(self, step: Step) -> None:
        self._inputs.add(step.input_stats)

    def never_sent(self, engine: Engine) -> list[str]:
        return self._inputs.never_sent(engine.model.card.leans_on)

    def collect(self, engine: Engine) -> Iterator[Metric]:
        model, never = engine.model, self.never_sent(engine)
        yield gauge("model_info", "The model version in use.", "version", {model.version: 1})
        saved = model.saved.timestamp() if model.saved else None
        yield single("model_saved_timestamp_seconds", "When that version was stored.", saved)
        accuracy = model.card.calibration.accuracy
        yield single(
            "held_out_accuracy_ratio", "Its next-activity accuracy on held-out cases.", accuracy
        )
        yield gauge(
            "attribute_never_sent",
            "1 for an attribute that the model leans on and none of 100 events or more has sent.",
            "attribute",
            {name: name in never for name in model.card.leans_on},
        )
        yield counter(
            "unseen_values",
            "Events with a value that the model does not know.",
            ["field"],
            {(name,): self._inputs.unseen[name] for name in model.featurizer.coded},
        )
        yield counter(
            "missing_attributes",
            "Events whose case lacks an attribute of the model.",
            ["field"],
            {(name,): self._inputs.missing[name] for name in model.featurizer.attributes},
        )


def gpu_memory() -> Metric:
    """In a process that has not used a GPU, PyTorch answers 0 without starting CUDA."""
    held = {"allocated": torch.cuda.memory_allocated(), "reserved": torch.cuda.memory_reserved()}
    return gauge("gpu_memory_bytes", "GPU memory that PyTorch holds; 0 on a CPU.", "state", held)
