"""The settings that `start` chooses for a log, and the commented file in which it keeps them."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import tomlkit
import tzlocal

from floorcast.cli.settings import Settings
from floorcast.eventlog import Log
from floorcast.eventlog.files.advice import best_separator
from floorcast.eventlog.files.replacing import replacing
from floorcast.eventlog.location import DatabaseUrl, locate
from floorcast.stream.server.store import PRIVATE_FILE
from floorcast.training.ends import training_ends

HEADING = """\
# The settings of this plant. `floorcast start` wrote this file, and keeps what you change.
# After a change, stop floorcast and start it again.
"""
# These are all commented out. Taking the "# " from a line with an equals sign turns it on.
OFFERS = """
# The lead time in days that stands in for a due date. An order with neither is never late.
# target_days = 30

# An export of the ERP's orders, with their due dates, routes and statuses.
# orders = "/srv/exports/orders.csv"

# When the plant works. Unless set, the usual hours are learned from the log.
# calendar = { shifts = ["06:00-14:00", "14:00-22:00"], country = "DE" }

# Keeps the open orders' dates in a file, or in a table of your database, for Excel or the ERP.
# dates_file = "/srv/planning/dates.xlsx"
# dates_url = "postgresql://floorcast@erp/planning"

# Sends a digest each morning, and alerts.
# email_to = ["planning@example.com"]
# email_from = "floorcast@example.com"
# smtp_url = "smtp://mail.example.com"
# teams_url = "https://example.com/from-the-workflow"
# slack_url = "https://example.com/from-the-app"
# digest_time = "06:30"

# Lets other machines open the board, with this password and any user name.
# host = "0.0.0.0"
# board_token = "a long random text"
"""


class Choice(NamedTuple):
    name: str
    value: Any
    reason: str

    def __str__(self) -> str:
        return f"{self.name} = {_toml(self.value).as_string()}"


def choose_zone() -> Choice:
    try:
        zone = ZoneInfo(tzlocal.get_localzone_name() or "UTC").key.replace("Etc/UTC", "UTC")
    except (LookupError, ValueError):  # The system names no zone, or two that differ.
        zone = "UTC"
    reason = "This machine's time zone. The board shows it, and times with no offset are in it."
    return Choice("timezone", zone, reason)


def choose_separator(log: Log) -> Choice | None:
    if not (separator := best_separator(log.traces())):
        return None
    reason = "The steps' names hold their machines, so they are split into step and machine here."
    return Choice("activity_separator", separator, reason)


def choose_end(log: Log, settings: Settings) -> Choice | None:
    """Only a rule that training would infer. A weaker one would leave finished orders open."""
    if not (end := training_ends(log.traces(), log.format, settings.calendar)[1]):
        return None
    if rule := end.end_quantity:
        reason = (
            f"The log marks no ends. An order is finished once {rule.share:.0%} of its quantity "
            f"has been booked at {rule.activity!r}, as most have been."
        )
        return Choice("end_quantity", rule.model_dump(), reason)
    reason = "The log marks no ends. An order is finished at these steps, as nearly all have been."
    return Choice("end_activities", end.end_activities, reason)


def is_written(path: Path) -> bool:
    """False also for a file that the user has put there, and to which the choices are added."""
    return path.exists() and HEADING.partition("\n")[0] in path.read_text("utf-8-sig")


def write_settings(path: Path, choices: list[Choice], flags: Mapping[str, Any]) -> None:
    """Adds the choices to a new file. Flags go into it too, so that the next start needs none."""
    old = text = path.read_text("utf-8-sig") if path.exists() else ""
    if not is_written(path):
        chosen = (f"\n{_comment(choice.reason)}\n{choice}\n" for choice in choices)
        text = "".join([HEADING, *chosen, OFFERS, "\n", old])
    document = tomlkit.parse(text)
    for name, value in flags.items():
        if name == "orders":
            if isinstance(place := locate(value), DatabaseUrl):  # It may hold a password.
                continue
            value = str(place.absolute())
        if isinstance(value, dict) and name in document:
            document[name].update(value)
        else:
            document[name] = _toml(value)
    if (text := tomlkit.dumps(document)) != old:
        with replacing(path, PRIVATE_FILE) as file:
            file.write(text.encode())


def _comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ")


def _toml(value: Any) -> tomlkit.items.Item:
    """A table stays on one line, or the settings below it would become part of it."""
    if not isinstance(value, dict):
        item: tomlkit.items.Item = tomlkit.item(value)
        return item
    table = tomlkit.inline_table()
    table.update(value)
    return table
