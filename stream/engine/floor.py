"""The floor's record: what belongs to the whole plant and to no case."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from math import inf
from typing import Literal, NamedTuple, Self

from msgspec import DecodeError, Struct, field, msgpack

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.calendar import ALL_WEEK, Timetable
from floorcast.eventlog.working_time import Period, WorkingTime
from floorcast.models.floor.machines import Machines
from floorcast.models.floor.snapshot import Snapshot
from floorcast.stream.engine import format_1
from floorcast.stream.engine.availability import Availabilities, closures_and_shifts
from floorcast.stream.outputs import DRIFT, OpenAlert


class StepTime(NamedTuple):
    time: float
    case_id: str


class Outage(NamedTuple):
    """An unusually long time with no step in the whole plant, such as a shutdown."""

    start: float
    end: float
    excused: float
    """The seconds of it that do not count towards a stall."""


class ClockState(Struct):
    """All times are epoch seconds. `wall` and `last_arrival` are on the wall clock."""

    now: float = -inf
    wall: float = inf
    """When `now` was last brought up to date."""
    last_step: float = -inf
    """The time of the latest step that has moved the clock."""
    last_arrival: float = inf
    """When a step last arrived."""
    steps_ahead: list[StepTime] = []
    """Steps that lie so far ahead that the clock waits for others to bear them out."""
    unconfirmed: dict[str, float] = {}
    """While only one case has set the clock: that case, and those that lie far behind it."""
    outages: list[Outage] = []
    backlog_until: float = -inf
    """Until this wall time, more of a backlog may be on its way."""
    silent_since: float | None = None
    """Set while `feed_silent` is open."""

    def running(self, wall: float) -> float:
        """What the clock reads at this wall time, if no step has come."""
        return min(self.now + max(wall - self.wall, 0), wall)


class DriftWindow(Struct):
    """Counts of the latest scored steps. A case is known by a hash, to keep the record small."""

    began: float = inf
    steps: int = 0
    right: int = 0
    confidence: float = 0
    later: int = 0
    sooner: int = 0
    cases: set[int] = set()
    new_activities: dict[str, set[int]] = {}


class DriftState(Struct):
    model: str = ""
    """The version whose forecasts the window counts."""
    window: DriftWindow = field(default_factory=DriftWindow)
    last_shift: str = ""
    """Whether the steps of the window before came "later" or "sooner" than forecast, if either."""
    alert: OpenAlert | None = None
    case_id: str = ""
    """The case whose step raised the alert."""


class FloorState(Struct):
    format: Literal[1] = 1
    clock: ClockState = field(default_factory=ClockState)
    drift: DriftState = field(default_factory=DriftState)
    availability: Availabilities = {}
    timetable: Timetable = Timetable(ALL_WEEK)
    """The engine's shifts and holidays, so that a reader with no model gives the same dates."""
    machines: Machines = {}
    snapshot: Snapshot | None = None
    growth: int = 0
    """How many more orders are open than the snapshot has."""

    def working_time(self) -> WorkingTime:
        return working_time_of(self.timetable, closures_and_shifts(self.availability))

    def dump(self) -> bytes:
        return msgpack.encode(self)

    @classmethod
    def load(cls, record: bytes) -> Self:
        try:
            return msgpack.decode(record, type=cls)
        except DecodeError as error:
            raise FloorcastError(
                f"this floorcast cannot read the floor's record ({error}); upgrade floorcast"
            ) from None

    @classmethod
    def of_first_release(cls, records: Iterable[bytes]) -> Self:
        """The floor as case records of format 1 describe it. Other records are passed over."""
        floor, last_wait = cls(), dict[float, float]()
        clock = floor.clock
        for old in (format_1.read(record) for record in records if record.startswith(b"\x01")):
            # The stored clock is not used, since a single wrong message could have moved it.
            clock.silent_since = old.feed_silent_since or clock.silent_since
            last_step = old.last_time.timestamp() if old.last_time else -inf
            clock.now = clock.last_step = max(clock.now, last_step, clock.silent_since or -inf)
            if alert := old.alerts.get(DRIFT):
                floor.drift.alert, floor.drift.case_id = alert, old.id
            began = old.watch[0] if old.watch else -inf
            last_wait[old.feed_lost] = max(began, last_wait.get(old.feed_lost, -inf))
        for before, after in pairwise(sorted(last_wait)):
            start, excused = last_wait[before], after - before
            clock.outages.append(Outage(start, start + excused, excused))
        return floor


@lru_cache(8)  # Laying out a century of shifts takes far longer than a step.
def working_time_of(timetable: Timetable, periods: tuple[Period, ...]) -> WorkingTime:
    return WorkingTime(timetable, periods)
