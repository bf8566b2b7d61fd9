"""A simulated machine shop, for the demo, tests and benchmarks."""

from floorcast.eventlog.shop.plant import SHOP_CALENDAR
from floorcast.eventlog.shop.simulation import simulate

__all__ = ["SHOP_CALENDAR", "simulate"]
