"""A model's settings: its inputs, encoding, trunk and heads, and how it is trained."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

PlainInput = Literal["gap", "two_gaps", "elapsed", "position", "time_of_day", "time_of_week"]
InputName = Literal["all", "resource", "categories", "numbers", PlainInput]
NonNegative = Annotated[float, Field(ge=0)]


def _listed(value: Any) -> Any:
    """Splits text at its commas, which is how a list is written on the command line."""
    if not isinstance(value, str):
        return value
    return [part.strip() for part in value.split(",") if part.strip()]


InputNames = Annotated[tuple[InputName, ...], BeforeValidator(_listed)]
Widths = Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed)]


class ModelConfig(BaseModel):
    """The settings of a model. Left as they are, they give the default model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    inputs: InputNames = ("all",)
    """What the trunk is told of each event, besides its activity: `all`, or any of `resource`,
    `categories`, `numbers`, `gap`, `two_gaps`, `elapsed`, `position`, `time_of_day` and
    `time_of_week`."""
    side_inputs: InputNames = ()
    """What is told of the latest event only: after the trunk, or in each layer of a decoder."""
    encoding: Literal["one-hot", "index", "combination", "multi-encoder"] = "one-hot"
    """How categories become a vector. `combination` keeps the 4,096 commonest combinations."""
    width: PositiveInt = 64
    """The width of the embeddings and of the trunk."""

    trunk: Literal["gru", "lstm", "rnn", "decoder", "bigru", "bilstm", "encoder", "flat"] = "gru"
    """The part of the network that reads a case's events."""
    layers: PositiveInt = 1
    """The depth of the trunk."""
    window: int = Field(default=32, ge=2)
    """How many of a case's latest events are read, by a trunk other than gru, lstm and rnn."""
    attention_heads: PositiveInt = 4
    """The heads of a decoder or an encoder. They must divide `width`."""
    feedforward: PositiveInt = 64
    """The inner width of a decoder's or an encoder's layers."""
    side_width: PositiveInt = 128
    """The width of the layers that bring `side_inputs` into a decoder."""
    positions: Literal["sine", "learned"] = "sine"
    """How an encoder is told the order of the events."""
    pooling: Literal["mean", "max"] = "mean"
    """How an encoder joins its outputs."""
    dense: Widths = ()
    """The widths of the layers after the trunk."""
    chart_size: Annotated[int, Field(ge=0, le=512)] = 0
    """The side, in pixels, of a chart of the cases that run beside this one; 0 for none."""
    fusion: Widths = ()
    """The widths of the layers after the chart has joined."""
    shortcut: bool = True
    """Whether the heads also see the latest event itself."""

    net_per_task: bool = False
    """Whether each task has a network of its own. It needs `experts=0`."""
    experts: int = Field(default=4, ge=0)
    """How many experts the tasks' gates mix. With 0, the tasks share one bottom."""
    expert_width: PositiveInt | None = None
    """The width of an expert. Unset, it is `width`."""
    step_tower: Widths = ()
    """The widths of the layers before the next step's head."""
    time_tower: Widths = ()
    """The widths of the layers before each time's head."""
    rhythm: bool = True
    """Whether the hours in which the plant is shut, and unattended steps, are learned."""
    blend: bool = True
    """Whether boosted trees and a lookup table have a say, as far as held-out cases bear it out."""
    floor: bool = True
    """Whether the floor is learned. Its simulation counts as far as held-out cases bear it out."""
    shortlist: PositiveInt = 512
    """How many of the log's suffixes are tried as routes."""

    time_loss: Literal["quantile", "log-cosh", "absolute"] = "quantile"
    """The loss of both times. Under `log-cosh`, p50 lies between the median and the mean."""
    task_weights: Annotated[
        tuple[NonNegative, NonNegative, NonNegative], BeforeValidator(_listed)
    ] = (1.5, 2, 2)
    """The weights of the next step, the next event's time and the remaining time in the loss."""
    resource_weight: NonNegative = 0.2
    """The weight of the resource within the next step."""
    dropout: float = Field(default=0, ge=0, lt=1)
    """The share of the units that training drops."""
    blanking: float = Field(default=0.2, ge=0, lt=1)
    """How often training hides a resource or a category, and half as often a number."""
    recency: NonNegative = 1.5
    """In the last stage, a step counts as its rank in time to this power."""
    embedding_scale: PositiveFloat = 0.1
    """The spread of the embeddings before training."""
    learning_rate: PositiveFloat = 0.015
    """Adam's learning rate."""
    weight_decay: NonNegative = 2.5
    """The penalty on squared weights, against a whole round's loss: small logs feel it most."""
    batch_events: PositiveInt = 768
    """About how many events a batch holds."""
    max_rounds: PositiveInt = 36
    """The most rounds of training. A round is a pass over the cases, but at least 10 batches and at
    most 100."""
    patience: PositiveInt = 8
    """Training stops after so many rounds in which the held-out loss has not fallen."""

    @property
    def has_attention(self) -> bool:
        return self.trunk in ("decoder", "encoder")

    @property
    def reads_attributes(self) -> bool:
        return not {"all", "categories", "numbers"}.isdisjoint(self.inputs + self.side_inputs)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.has_attention and self.width % self.attention_heads:
            raise ValueError(f"attention_heads must divide width, {self.width}")
        if self.net_per_task and self.experts:
            raise ValueError("with net_per_task the tasks share nothing, so experts must be 0")
        if 0 < self.chart_size < 16:
            raise ValueError("chart_size is halved four times, so it must be 0 or at least 16")
        if not any(self.task_weights):
            raise ValueError("one of task_weights must be above 0")
        return self
