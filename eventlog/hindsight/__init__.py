"""Finds the attributes of an export that were filled in afterwards."""

from floorcast.eventlog.hindsight.detection import hindsight_attributes

__all__ = ["hindsight_attributes"]
