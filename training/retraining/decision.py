"""What the trainer decided, and on what figures, as a model store keeps it."""

from datetime import datetime
from typing import Literal

from msgspec import DecodeError, Struct, json

from floorcast.eventlog import FloorcastError
from floorcast.models import ModelStore

MIN_GAIN = 0.02

Cause = Literal["drift", "new cases", "schedule"]
Outcome = Literal["promoted", "recalibrated", "kept"]


class Errors(Struct):
    """A model's mean errors. An open case counts for as much as was seen of it."""

    next_activity: float
    next_seconds: float
    remaining_seconds: float


class Verdict(Struct):
    """How a challenger compares with the champion, on cases that neither has seen."""

    cases: int
    champion: Errors
    challenger: Errors
    gain: float
    """The share by which the challenger lowers an error, as a mean over the three."""
    least_gain: float
    """The gain is over this in all but `verdict.TAIL_SHARE` of the bootstrap's draws of cases."""
    harms: bool
    """Whether one of the errors is as surely higher."""

    @property
    def is_won(self) -> bool:
        return self.gain >= MIN_GAIN and self.least_gain > 0 and not self.harms


class Decision(Struct):
    """The outcome of one review."""

    time: datetime
    """In event time."""
    cause: Cause
    outcome: Outcome
    champion: str
    served: str
    verdict: Verdict | None
    """None if no challenger was due."""

    def __str__(self) -> str:
        verdict = self.verdict
        act = {
            "promoted": f"promoted version {self.served} over {self.champion}",
            "recalibrated": f"recalibrated version {self.champion} as {self.served}",
            "kept": f"kept version {self.champion}",
        }
        told = f"{self.time:%Y-%m-%d %H:%M}, on {self.cause}: {act[self.outcome]}"
        if verdict is None:
            return told
        return (
            f"{told}. On {verdict.cases:,} cases the challenger gained {verdict.gain:+.1%}, and at "
            f"least {verdict.least_gain:+.1%}{', but raised one error' if verdict.harms else ''}"
        )


def decisions_in(store: ModelStore) -> list[Decision]:
    try:
        return [json.decode(line, type=Decision) for line in store.decisions()]
    except DecodeError as error:
        raise FloorcastError(f"decisions.jsonl in {store.name} is damaged: {error}") from None
