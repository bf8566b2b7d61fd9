"""When the trainer acts, and on how much."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt


class TrainerSettings(BaseModel):
    retrain_cases: PositiveInt = 50
    """A review is due after so many new cases. Each one with no gain doubles the wait."""
    retrain_days: PositiveFloat = 30
    """It is also due after so long, in event time, with the same doubling."""
    retrain_events: int = Field(default=12_000, ge=1000)
    """The size of the sample that a challenger learns from."""
    trial_cases: int = Field(default=20, ge=10)
    """The fewest cases on which a challenger is judged."""
    kept_versions: int = Field(default=10, ge=2)
    trainer_poll_seconds: PositiveFloat = 2
