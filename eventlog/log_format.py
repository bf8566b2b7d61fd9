"""How a plant spells its events, in logs and in live messages alike."""

from typing import Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, field_validator

Role = Literal[
    "case_id", "activity", "timestamp", "event_id", "resource", "start_timestamp", "due", "final"
]


class LogFormat(BaseModel):
    timezone: str = "UTC"
    """The zone of timestamps that have no offset."""
    columns: dict[Role, str] = {}
    """The column, or the dotted path in a JSON message, that holds each field of an event."""

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone; try one like Europe/Berlin") from None
        return name

    def over(self, learned: Self) -> Self:
        """These settings, with what training learned wherever the user set nothing."""
        chosen = self.model_fields_set & LogFormat.model_fields.keys()
        return learned.model_copy(update={name: getattr(self, name) for name in chosen})
