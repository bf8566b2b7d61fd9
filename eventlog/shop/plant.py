"""The simulated plant: its shifts, work centres and parts."""

from typing import NamedTuple

from floorcast.eventlog.calendar import Calendar

SHOP_CALENDAR = Calendar(shifts=("06:00-14:00", "14:00-22:00"), timezone="UTC")
HOURS_A_DAY = 16
ORDERS_A_DAY = 12


class ShopCentre(NamedTuple):
    """Where one activity is done. Times are working hours."""

    resource: str
    machines: int | None
    """None where nothing queues: an office, or a subcontractor."""
    setup: float
    per_piece: float = 0
    cuts_metal: bool = False
    """Such a machine is slowed by hard material, and breaks down."""
    spread: float = 0.25
    """The standard deviation of the logarithm of a job's time."""


CENTRES = {
    "Order Release": ShopCentre("Planning", None, 0.2),
    "Material Issue": ShopCentre("Stores", None, 8, spread=0.7),
    "Sawing": ShopCentre("Saw", 2, 0.6, 0.025, cuts_metal=True),
    "Turning": ShopCentre("Lathe", 4, 1.9, 0.085, cuts_metal=True),
    "Milling": ShopCentre("Mill", 3, 2.4, 0.11, cuts_metal=True),
    "Drilling": ShopCentre("Drill", 2, 1.2, 0.06, cuts_metal=True),
    "Gear Cutting": ShopCentre("Hobber", 1, 1.7, 0.07, cuts_metal=True),
    "Heat Treatment": ShopCentre("Hardening Shop", None, 36, spread=0.3),
    "Grinding": ShopCentre("Grinder", 2, 1.4, 0.06, cuts_metal=True),
    "Lapping": ShopCentre("Lapper", 1, 1.5, 0.07),
    "Deburring": ShopCentre("Bench", 2, 1, 0.05),
    "Laser Marking": ShopCentre("Laser", 1, 0.8, 0.025),
    "Washing": ShopCentre("Washer", 1, 0.6, 0.01),
    "Coating": ShopCentre("Coating Shop", None, 40),
    "Final Inspection": ShopCentre("Quality", 2, 1.2, 0.025),
    "Rework": ShopCentre("Toolroom", 2, 7, 0.05, spread=0.5),
    "Packing": ShopCentre("Packing", 1, 0.5, 0.015),
    "Scrapping": ShopCentre("Stores", None, 3),
}


class PartFamily(NamedTuple):
    """Parts that share a routing, and their `share` of all orders."""

    share: float
    parts: dict[str, int]
    """Each part's usual quantity."""
    materials: dict[str, float]
    """Each material's share of the orders."""
    routing: tuple[str, ...]


FAMILIES = {
    "Shaft": PartFamily(
        0.3,
        {"Drive Shaft": 20, "Pump Shaft": 30, "Spindle": 10},
        {"Steel": 0.6, "Stainless": 0.3, "Titanium": 0.1},
        ("Sawing", "Turning", "Milling", "Heat Treatment", "Grinding", "Lapping"),
    ),
    "Gear": PartFamily(
        0.2,
        {"Spur Gear": 30, "Pinion": 20},
        {"Steel": 0.8, "Stainless": 0.2},
        ("Sawing", "Turning", "Gear Cutting", "Deburring", "Heat Treatment", "Grinding"),
    ),
    "Housing": PartFamily(
        0.25,
        {"Valve Body": 15, "Bearing Housing": 25},
        {"Aluminium": 0.5, "Stainless": 0.3, "Titanium": 0.2},
        ("Milling", "Drilling", "Deburring", "Lapping"),
    ),
    "Fitting": PartFamily(
        0.25,
        {"Flange": 30, "Bushing": 50, "Adapter": 40},
        {"Steel": 0.3, "Stainless": 0.3, "Aluminium": 0.4},
        ("Sawing", "Turning", "Drilling", "Deburring"),
    ),
}

# The share of drawings that call for a step. No attribute tells; only the planned route does.
OPTIONAL_STEPS = {"Lapping": 0.3, "Laser Marking": 0.2}
CUTTING_TIME = {"Aluminium": 0.7, "Steel": 1.0, "Stainless": 1.2, "Titanium": 1.9}
REJECT_RATE = {"Aluminium": 0.06, "Steel": 0.08, "Stainless": 0.12, "Titanium": 0.35}
SCRAP_RATE = 0.1
"""The share of rejected lots that are scrapped."""
PRIORITIES = {"rush": 0.15, "normal": 0.6, "low": 0.25}
"""Each priority's share of the orders, in the order in which queues serve them."""
CUSTOMERS = ("Aerospace", "Automotive", "Energy", "Marine", "Medical")
HOURS_BETWEEN_FAILURES = 150
REPAIR_HOURS = 7

# These apply only with swings. Each pair is a range, from which a value is drawn evenly.
SWING_HOURS = (80, 240)
"""How long demand stays at one level."""
DEMAND_LEVELS = (0.5, 1.5)
"""The whole shop's demand, as a multiple of the usual."""
FAMILY_LEVELS = (0.5, 1.5)
"""A further multiple for each family, which moves the bottleneck."""
HOURS_BETWEEN_LONG_FAILURES = 2000
LONG_REPAIR_HOURS = (48, 128)
SWING_ALLOWANCE = 2.5
"""Sales allows this many times as long for each queue."""
