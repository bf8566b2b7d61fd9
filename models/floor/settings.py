"""What a user may say of the floor, where the log misleads."""

from pydantic import BaseModel, ConfigDict, PositiveInt

from floorcast.models.floor.floor_model import ServedBy


class FloorSettings(BaseModel):
    """Each table is by activity. Whatever is not set is learned."""

    model_config = ConfigDict(extra="forbid")

    machines: dict[str, list[str] | PositiveInt] = {}
    """Its machines, or their number if the log names none. With [] it never queues."""
    served_by: dict[str, ServedBy] = {}
    batch: dict[str, PositiveInt] = {}
    """How many orders a machine takes at once."""
    priority: str | None = None
    """The attribute that lets an order jump the queues, or "" for none."""
