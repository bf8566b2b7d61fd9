"""What Debezium wrote of one order's bookings, and the manual's recipe for reading it."""

import json
import tomllib
from pathlib import Path

from manual import ROOT, blocks
from tables import utc

from floorcast.eventlog import LogFormat

FOLDER = Path(__file__).parent / "eventlog" / "debezium"
[RECIPE] = [
    LogFormat(**tomllib.loads(text))
    for language, text in blocks(ROOT / "docs/guides/connecting.md")
    if language == "toml" and "after." in text
]
STEPS = [("Sawing", utc("2025-12-18 08:30"), 10), ("Milling", utc("2025-12-19 09:00"), 12.5)]
"""What the table held in the end: each booking's activity, time and quantity."""


def captured(name):
    return list(map(json.loads, (FOLDER / f"{name}.jsonl").read_text().splitlines()))


def steps(events):
    return [(event.activity, event.timestamp, event.attributes["qty"]) for event in events]
