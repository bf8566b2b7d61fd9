"""Closures, breakdowns and extra shifts, as planners enter them on the board.

The board's token may use these routes. So they touch only entries that were made here, and their
limits leave most of the floor's record to the plant's own systems.
"""

from datetime import UTC, datetime, timedelta
from secrets import token_hex
from zoneinfo import ZoneInfo

from fastapi import APIRouter, HTTPException, Response
from msgspec import Struct
from msgspec.structs import replace
from pydantic import BaseModel, Field

from floorcast.eventlog import Availability, FloorcastError
from floorcast.eventlog.durations import DAY
from floorcast.eventlog.messages.schema import MAX_NAME_LENGTH
from floorcast.models.floor.floor_model import FloorModel
from floorcast.stream.board.listing import moment
from floorcast.stream.board.records import CaseRecords, floor_model, model_engine
from floorcast.stream.engine.availability import with_message
from floorcast.stream.web.openapi import Schemas
from floorcast.stream.web.replies import json_reply

BOARD_PREFIX = "board-"
MAX_ENTRIES = 200
MAX_DAYS = 92
MAX_DAYS_BEFORE, MAX_DAYS_AHEAD = 31, 731
LISTED_DAYS = 7  # An entry that is over can be mended for so long.


class AvailabilityForm(BaseModel, extra="forbid", use_attribute_docstrings=True):
    resource: str | None = Field(default=None, min_length=1, max_length=MAX_NAME_LENGTH)
    """A machine or a work centre. Without one, it is the whole plant."""
    available: bool
    """False for a closure or a breakdown, and true for an extra shift."""
    start: datetime
    """The start of the period. A time with no offset is in the plant's zone."""
    end: datetime
    """The end of the period."""

    def message(self, clock: datetime, zone: ZoneInfo) -> Availability:
        start, end = (each.replace(tzinfo=each.tzinfo or zone) for each in (self.start, self.end))
        if not -MAX_DAYS_BEFORE <= (start.timestamp() - clock.timestamp()) / DAY <= MAX_DAYS_AHEAD:
            raise FloorcastError(
                f"The start must lie from {MAX_DAYS_BEFORE} days before the board's clock "
                f"({clock.astimezone(zone):%d %b %Y}) to {MAX_DAYS_AHEAD} days after it."
            )
        if end.timestamp() <= start.timestamp():
            raise FloorcastError("The end must be after the start.")
        if end - start > timedelta(MAX_DAYS):
            raise FloorcastError(f"The end may be at most {MAX_DAYS} days after the start.")
        period = start.astimezone(UTC), end.astimezone(UTC)
        return Availability(clock, self.available, *period, self.resource)


class AvailabilityEntry(Struct):
    id: str
    resource: str | None
    available: bool
    start: datetime
    end: datetime
    is_from_board: bool
    """Only such an entry can be changed or withdrawn here."""


class CentreMachines(Struct):
    centre: str
    machines: list[str]


class AvailabilityList(Struct):
    entries: list[AvailabilityEntry]
    """By their start. One that is over stays for a week."""
    centres: list[CentreMachines]
    """What an entry can name as its `resource`."""


def availability_routes(records: CaseRecords, timezone: str, schemas: Schemas) -> APIRouter:
    router, zone = APIRouter(prefix="/board/availability", tags=["planning"]), ZoneInfo(timezone)
    accepted = schemas.gives(AvailabilityEntry, 202)

    @router.get("", responses=schemas.gives(AvailabilityList))
    async def entries() -> Response:
        """The closures, breakdowns and extra shifts in force, whoever sent them."""
        floor = floor_model(records)
        centres = [CentreMachines(c.name, c.machines) for c in floor.centres] if floor else []
        return json_reply(AvailabilityList(_listed(records), centres))

    @router.post("", status_code=202, responses=accepted)
    async def add(form: AvailabilityForm) -> Response:
        """Adds an entry, which forecasts and alerts follow, unless the same is in force."""
        message = replace(checked(form), event_id=BOARD_PREFIX + token_hex(6))
        listed, new = _listed(records), _entry(message.event_id or "", message)
        for each in listed:
            if each == replace(new, id=each.id, is_from_board=each.is_from_board):
                return json_reply(each, 202)
        if sum(each.is_from_board for each in listed) >= MAX_ENTRIES:
            raise FloorcastError(f"The board keeps {MAX_ENTRIES} entries at most. Withdraw one.")
        await send(message)
        return json_reply(new, 202)

    @router.put("", status_code=202, responses=accepted)
    async def change(id: str, form: AvailabilityForm) -> Response:
        """Replaces an entry that was made on the board."""
        _check_own(records, id)
        await send(message := replace(checked(form), event_id=id))
        return json_reply(_entry(id, message), 202)

    @router.delete("", status_code=202, response_class=Response)
    async def withdraw(id: str) -> Response:
        """Withdraws an entry that was made on the board."""
        _check_own(records, id)
        await send(Availability(datetime.now(UTC), event_id=id, withdrawn=True))
        return Response(status_code=202)

    def checked(form: AvailabilityForm) -> Availability:
        if form.resource:
            _check_resource(form.resource, model_engine(records).model.card.floor)
        return form.message(moment(records.clock()), zone)

    async def send(message: Availability) -> None:
        """Of the messages with one id the latest holds, even if two boards' clocks differ."""
        known, now = records.floor().availability, datetime.now(UTC)
        if earlier := known.get(message.event_id or ""):
            now = max(now, earlier.timestamp + timedelta(seconds=1))
        message = replace(message, timestamp=now)
        with_message(known, message, records.clock())  # This raises what a worker would.
        await records.send(message)

    return router


def _listed(records: CaseRecords) -> list[AvailabilityEntry]:
    since = records.clock() - LISTED_DAYS * DAY
    entries = [
        _entry(key, each)
        for key, each in records.floor().availability.items()
        if each.end and each.end.timestamp() > since and not each.withdrawn
    ]
    return sorted(entries, key=lambda entry: (entry.start, entry.id))


def _entry(key: str, message: Availability) -> AvailabilityEntry:
    assert message.start and message.end  # Only a withdrawal may lack them.
    is_from_board = (message.event_id or "").startswith(BOARD_PREFIX)
    return AvailabilityEntry(
        key, message.resource, bool(message.available), message.start, message.end, is_from_board
    )


def _check_own(records: CaseRecords, entry_id: str) -> None:
    entry = next((each for each in _listed(records) if each.id == entry_id), None)
    if not entry:
        raise HTTPException(404, "There is no such entry. It may have been withdrawn.")
    if not entry.is_from_board:
        raise HTTPException(409, "Another system sent this entry, so change it there.")


def _check_resource(name: str, floor: FloorModel | None) -> None:
    centres = floor.centres if floor else []
    if not any(name in (centre.name, *centre.machines) for centre in centres):
        raise FloorcastError(
            f"The model knows no machine or work centre {name!r} at which orders queue. "
            "GET /board/availability lists those that it knows."
        )
