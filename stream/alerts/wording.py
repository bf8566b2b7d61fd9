"""Times as a planner reads them."""

from datetime import datetime
from zoneinfo import ZoneInfo

from floorcast.models.features import DAY


def local(time: float, zone: ZoneInfo) -> str:
    return datetime.fromtimestamp(time, zone).strftime("%a %d %b %Y %H:%M")


def lasting(seconds: float) -> str:
    for unit, size in (("days", DAY), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return "a minute or two"
