"""The shape of a network and how it is fitted."""

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt


class ModelConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    width: PositiveInt = 64
    experts: PositiveInt = 4
    shortlist: PositiveInt = 512
    dropout: float = Field(default=0.1, ge=0, lt=1)
    blanking: float = Field(default=0.2, ge=0, lt=1)
    """How often training hides a resource or an attribute, so that none is indispensable."""
    learning_rate: PositiveFloat = 4e-3
    weight_decay: float = Field(default=0.05, ge=0)
    batch_events: PositiveInt = 512
    max_rounds: PositiveInt = 80
    patience: PositiveInt = 6
