"""The folder in which `start` keeps everything about one plant."""

from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_FOLDER = Path("floorcast-plant")
Folder = Annotated[
    Path, Option("--dir", metavar="DIR", help="The folder of the settings, models and cases.")
]

SETTINGS = "floorcast.toml"
MODEL = "model"
STATE = "state"
REPORT = "backtest.html"
LOG = "floorcast.log"
SETUP = "setup.json"
"""How far `start` has come, and with which log and settings."""
