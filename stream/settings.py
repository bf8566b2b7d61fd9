"""What the engine does with cases, whichever runner feeds it."""

from pydantic import Field, PositiveFloat, PositiveInt

from floorcast.eventlog import Calendar
from floorcast.models.decoding.settings import DecodingSettings


class EngineSettings(DecodingSettings):
    calendar: Calendar | None = None
    """When the plant works. Unless set, the calendar that the model was trained with."""
    end_activities: list[str] = Field(default=[])
    """Activities that end a case, as `final` does."""
    late_threshold: float = Field(default=0.7, gt=0, le=1)
    """The `late_probability` at which `late_risk` is raised. It is resolved under half of it."""
    dormant_days: PositiveFloat = 30
    """The silence, in event time, after which a case gives up its model state."""
    retained_cases: PositiveInt = 200_000
    """How many ended and dormant cases stay readable."""
    max_open_cases: PositiveInt = 2_000_000
    max_case_events: PositiveInt = 10_000
