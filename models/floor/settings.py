"""What a user may say of the floor, where the log misleads. A model's card keeps it."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, field_validator

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.messages.values import shown
from floorcast.models.floor.floor_model import ServedBy

TABLES = ("machines", "served_by", "batch")

Count = Annotated[int, Field(ge=1, le=1000, strict=True)]
MachineNames = list[Annotated[str, Field(min_length=1)]]
NamesOrCount = Annotated[
    Annotated[MachineNames, Tag("names")] | Annotated[Count, Tag("count")],
    Discriminator(lambda given: "count" if isinstance(given, int | float) else "names"),
]


class FloorSettings(BaseModel):
    """Each table is by activity. Whatever is not set is learned."""

    model_config = ConfigDict(extra="forbid")

    machines: dict[str, NamesOrCount] = {}
    """An activity's machines, or their number if the log names none. With [] it never queues."""
    served_by: dict[str, ServedBy] = {}
    """Who goes first among orders of one priority: by `arrival`, by `due` date or by the order's
    `start`. A floor cannot have both of the last two."""
    batch: dict[str, Count] = {}
    """How many orders a machine takes at once."""
    priority: str | None = None
    """The only attribute that may let an order jump the queues, or "" for none. The order of its
    values, of which there may be ten, is still learned."""

    @field_validator("served_by")
    @classmethod
    def _one_date(cls, rules: dict[str, ServedBy]) -> dict[str, ServedBy]:
        if {"due", "start"} <= set(rules.values()):
            raise ValueError("a floor can serve by 'due' or by 'start', but not by both")
        return rules

    def check_activities(self, activities: Collection[str]) -> None:
        for table in TABLES:
            for name in getattr(self, table):
                _check(f"floor.{table}", "activity", name, activities)

    def check_priority(self, attributes: Collection[str]) -> None:
        """`attributes` are those that training takes as describing a whole order."""
        if self.priority:
            _check("floor.priority", "usable attribute of an order", self.priority, attributes)

    def only_for(self, activities: Collection[str]) -> Self:
        """The settings for a part of a log, which may lack some of its activities."""
        tables = {
            table: {name: each for name, each in getattr(self, table).items() if name in activities}
            for table in TABLES
        }
        return self.model_copy(update=tables)


def _check(setting: str, kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        nearest = ", ".join(map(shown, get_close_matches(name, known, 3, cutoff=0)))
        hint = f"the nearest that it has: {nearest}" if nearest else "leave the setting out"
        raise FloorcastError(f"bad setting {setting}: the log has no {kind} {shown(name)}; {hint}")
