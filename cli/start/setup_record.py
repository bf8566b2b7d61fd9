"""What a folder was set up from, and whether another log or other settings call for a new setup."""

import shutil
from contextlib import closing
from math import inf
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl
from msgspec import DecodeError, Struct, json

from floorcast.cli.plant_folder import MODEL, REPORT, SETTINGS, SETUP, STATE
from floorcast.cli.settings import Settings
from floorcast.eventlog import FloorcastError, Log, LogFormat, read_log
from floorcast.eventlog.durations import DAY
from floorcast.eventlog.files.replacing import replacing
from floorcast.eventlog.location import Location
from floorcast.models import Model
from floorcast.stream import Case
from floorcast.stream.server.store import DATABASE, PRIVATE_FILE, StateReader, StateWriter

REPLACED = "replaced"
"""This folder keeps the model and the cases of the setup before."""
TRIAL_DAYS = 2
"""A plant is live once it has booked for so long after the end of the first log."""
NAMING = {
    *("timezone", "day_first", "clock_seconds"),
    *("columns", "lifecycle_column", "activity_separator"),
}
"""With another value of one of these settings, the same row is another booking."""
LEARNING = {
    *LogFormat.model_fields.keys() - {"skip_bad_rows"},
    "calendar",
    "floor",
    "keep_attributes",
}
"""The first model depends on these settings."""
SHAPING = {*LEARNING, "target_days", "target_days_by"}
"""The backtest and the history's cases depend on these."""


class Setup(Struct):
    settings: dict[str, Any]
    log: str
    bookings: int
    last_booking: float
    is_tested: bool = False

    @classmethod
    def of(cls, log: Log, place: Location, settings: Settings) -> Self:
        times = log.frame["timestamp"].dt.epoch("s")
        return cls(_shaping(settings), _name(place), len(log), times[-1] if len(log) else 0)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        try:
            return json.decode((folder / SETUP).read_bytes(), type=cls)
        except (FileNotFoundError, DecodeError):
            return None

    def save(self, folder: Path, place: Location, settings: Settings) -> None:
        self.settings, self.log = _shaping(settings), _name(place)
        with replacing(folder / SETUP, PRIVATE_FILE) as file:
            file.write(json.format(json.encode(self)))


class StoredBookings(NamedTuple):
    """How the folder's cases compare with a log."""

    beyond_log: int
    """How many cases have more than the log could give them again."""
    last_booking: float


class Renewal(NamedTuple):
    """The log is to be tested and loaded again."""

    reason: str
    keeps_model: bool


def renewal_for(
    setup: Setup, folder: Path, model: Model | None, place: Location, settings: Settings
) -> Renewal | None:
    """None if the folder can go on as it is. What would mix up the cases is refused.

    A live plant keeps its cases wherever it can, since they hold its acknowledgements and its
    record of forecasts, and the trainer keeps its model right.
    """
    now = _shaping(settings)
    changed = {name for name in SHAPING if now.get(name) != setup.settings.get(name)}
    is_new = bool(changed) or _name(place) != setup.log
    if not (is_new or isinstance(place, Path)):
        return None
    naming = " and ".join(sorted(changed & NAMING))
    try:
        log = read_log(place, settings, model.log_format if model and not naming else None)
    except FloorcastError:
        if is_new:
            raise
        return None  # The board opens all the same, and the source's follower reports the fault.
    if model and not naming and _is_of_another_plant(log, model):
        raise FloorcastError(
            f"{folder} was set up for {setup.log}, and most steps of {place} are unknown there. "
            "For another plant, choose another folder with --dir"
        )
    has_grown = len(log) > 2 * setup.bookings
    if not (changed or has_grown):
        return None

    stored = _stored_bookings(folder / STATE, log)
    if naming and stored.beyond_log:
        raise FloorcastError(
            f"{naming} has changed, so the cases must be loaded again, but {stored.beyond_log:,} "
            f"of them have bookings that {place} lacks. Change it back in {folder / SETTINGS}, or "
            "start in another folder with --dir"
        )
    is_live = stored.beyond_log or stored.last_booking > setup.last_booking + TRIAL_DAYS * DAY
    if is_live and not naming:
        return None
    if has_grown:
        return Renewal("The log is over twice as long as before", keeps_model=False)
    reason = f"The settings have changed ({', '.join(sorted(changed))})"
    return Renewal(reason, keeps_model=not changed & LEARNING)


def set_aside(folder: Path, keeps_model: bool) -> None:
    """The setup goes last, so that a start after a kill comes here again."""
    (folder / REPLACED).mkdir(exist_ok=True)
    if (folder / STATE).exists():
        StateWriter(folder / STATE).close()  # This refuses while a server has the cases.
    for name in (STATE,) if keeps_model else (STATE, MODEL):
        if (folder / name).exists():
            shutil.rmtree(folder / REPLACED / name, ignore_errors=True)
            (folder / name).rename(folder / REPLACED / name)
    for name in (REPORT, SETUP):
        (folder / name).unlink(missing_ok=True)


def _name(place: Location) -> str:
    return str(place.resolve() if isinstance(place, Path) else place)


def _shaping(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=SHAPING, exclude_defaults=True)


def _is_of_another_plant(log: Log, model: Model) -> bool:
    known = log.frame["activity"].is_in(model.card.vocabulary.activities)
    return 2 * known.sum() < len(log)


def _stored_bookings(state: Path, log: Log) -> StoredBookings:
    if not (state / DATABASE).exists():
        return StoredBookings(0, -inf)
    in_log = dict(log.frame.group_by("case_id").agg(pl.len()).iter_rows())
    ordered = {getattr(message, "case_id", None) for _, message in log.other_messages}
    beyond, last = 0, -inf
    with closing(StateReader(state)) as reader:
        for _, record in reader.records():
            case = Case.load(record)
            steps = case.events()
            is_unknown = not (steps or case.is_empty or case.id in ordered)
            beyond += is_unknown or len(steps) > in_log.get(case.id, 0)
            last = max([last, *(step.timestamp.timestamp() for step in steps)])
    return StoredBookings(beyond, last)
