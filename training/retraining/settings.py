"""When the trainer acts, and on how much."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt


class TrainerSettings(BaseModel):
    retrain_cases: PositiveInt = 50
    """A review is due after so many new cases, or an eighth of the open ones if that is more. Each
    review with no gain doubles the wait."""
    retrain_days: PositiveFloat = 30
    """It is also due after so long, in event time, with the same doubling."""
    retrain_events: int = Field(default=12_000, ge=1000)
    """About how many events a challenger learns from."""
    trial_cases: int = Field(default=20, ge=10)
    """The fewest cases on which a challenger is judged. The first needs three times as many new
    ones."""
    kept_versions: int = Field(default=10, ge=2)
    """How many of the newest versions pruning keeps."""
    trainer_poll_seconds: PositiveFloat = 2
    """How often the trainer looks for changed cases."""
