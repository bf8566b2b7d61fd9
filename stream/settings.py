"""What the engine does with cases, whichever runner feeds it."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from floorcast.eventlog import Calendar
from floorcast.models.suffix.settings import DecodingSettings

Days = Annotated[float, Field(gt=0, le=36_500)]


class EngineSettings(DecodingSettings):
    calendar: Calendar | None = None
    """When the plant works. Unset, it is the calendar that the model was trained with."""
    target_days: Days | None = None
    """The lead time, from the first order or step, that stands in for a missing due date."""
    target_days_by: dict[str, dict[str, Days]] = Field(default={})
    """The same by an attribute and its value, such as `priority.rush = 5`. It beats
    `target_days`."""
    late_threshold: float = Field(default=0.5, gt=0, le=1)
    """The risk at which `late_risk` is raised. It is resolved under a fifth of that. A higher value
    gives fewer false alarms, and later warnings."""
    stall_factor: float = Field(default=2, ge=1)
    """A case has stalled after this many times the wait that only 1 in 50 like it exceed."""
    stall_hours: PositiveFloat = 8
    """No shorter silence, in working hours, is a stall."""
    unusual_threshold: float = Field(default=0.001, ge=0, lt=1)
    """A step that was less likely than this is unusual. 0 turns `unusual_step` off."""
    quiet_feed_hours: float = Field(default=2, ge=0)
    """For how long, with no event at all, a case's silence still raises alerts."""
    feed_silent_hours: PositiveFloat | None = None
    """With no event for so long the feed is silent. Unset, it is a day plus 1.5 times the longest
    silence of an ordinary week in the training log, which allows for nightly exports."""
    dormant_days: PositiveFloat = 30
    """The silence, in event time, after which a case gives up its model state."""
    cached_cases: PositiveInt = 100_000
    """How many open cases keep their model state. Another's is rebuilt at its next event."""
    retained_cases: PositiveInt = 200_000
    """How many ended and dormant cases stay readable. Kafka's partitions get equal shares."""
    max_open_cases: PositiveInt = 2_000_000
    """With so many open, new cases are rejected. Kafka's partitions get equal shares."""
    max_case_events: int = Field(default=10_000, gt=0, le=50_000)
    """With so many events, up to 50,000, a case's new ones are rejected."""
