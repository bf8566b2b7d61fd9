"""The forecast of each order that has not ended, at a replay's end or at each of its midnights."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from math import inf
from zoneinfo import ZoneInfo

from msgspec import Struct

from floorcast.eventlog import Event, FloorcastError, Log, MessageError
from floorcast.eventlog.durations import DAY, as_datetime
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.outlook import CaseState, DatedStep, Finish, Outlook
from floorcast.stream.engine.step import Engine, Step
from floorcast.stream.planning.planner import Planner

MAX_GAP_DAYS = 731
"""A longer time with no message is taken for a mistyped year, whose days would fill the disk."""
TRAILING_DAYS = 7
"""A message that is no step dates a log's end only within this time after the last step."""


class OpenOrder(Struct, omit_defaults=True, gc=False):
    """An order's forecast as of `timestamp`."""

    case_id: str
    """The work order."""
    timestamp: datetime
    """The time of the forecast: a midnight, or that of the log's last accepted message. One that is
    no step does not count if it is over 7 days after the last step."""
    state: CaseState
    """How the order stands."""
    due: datetime | None
    """The due date, or null."""
    late_probability: float | None
    """The chance of missing the due date, or null."""
    finish: Finish
    """The dates `p10`, `p50` and `p90`."""
    steps: list[DatedStep] | None = None
    """The remaining route, each step with its `activity` and `finish`. `--daily` leaves it out."""


class OpenOrders:
    """Follows an engine's steps, so that a forecast costs nothing for the orders that ended."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._cases: dict[str, Case] = {}

    def add(self, step: Step) -> None:
        """A case that retention drops stays here as it last was, since it has not ended."""
        for case in step.changed:
            if case.has_ended:
                self._cases.pop(case.id, None)
            else:
                self._cases[case.id] = case
        if dropped := self._cases.keys() & step.dropped:
            # A case that ends and is dropped within one step is not among the changed ones.
            for case_id in dropped & {each.case_id for each in step.predictions}:
                del self._cases[case_id]

    def cases(self) -> list[Case]:
        """The cases that have not ended, sorted by id."""
        return [self._cases[case_id] for case_id in sorted(self._cases)]

    def at(self, clock: datetime) -> list[OpenOrder]:
        """The orders by id, each with its forecast if nothing more is heard until `clock`."""
        return open_orders(self._engine.outlooks(self.cases(), clock), clock, with_steps=False)


def open_orders(outlooks: list[Outlook], clock: datetime, with_steps: bool) -> list[OpenOrder]:
    """The lines of a file of forecasts."""
    return [
        OpenOrder(
            each.case_id,
            clock,
            each.state,
            each.due,
            each.late_probability,
            each.finish,
            each.steps if with_steps else None,
        )
        for each in outlooks
        if each.finish
    ]


class DailyForecasts:
    """The open orders at each midnight of a log, from the messages before that midnight."""

    def __init__(self, engine: Engine, log: Log) -> None:
        times = log.timestamps()
        times = times.filter(times <= datetime.now(UTC))
        is_gap = times.diff() > timedelta(MAX_GAP_DAYS)
        if is_gap.any():
            after = is_gap.arg_true()[0]
            raise FloorcastError(
                f"the log has no message from {times[after - 1]:%Y-%m-%d} to "
                f"{times[after]:%Y-%m-%d}, and --daily allows a gap of {MAX_GAP_DAYS} days. "
                "Mend a mistyped year, or replay each period on its own"
            )
        zone = ZoneInfo(engine.model.log_format.timezone)
        moments = midnights(times[0], times[-1], zone) if len(times) else []
        self.pauses: list[int] = [times.search_sorted(moment, "left") for moment in moments]
        """For each midnight, how many messages come before it. The replay must pause there."""
        self._waiting = deque(zip(self.pauses, moments, strict=True))
        self._engine, self._orders, self._fed = engine, OpenOrders(engine), 0

    def after(self, step: Step) -> Iterator[list[OpenOrder]]:
        """Takes the replay's next step, and yields the orders of each midnight that follows it."""
        self._orders.add(step)
        self._fed += len(step.messages)
        while self._waiting and self._waiting[0][0] <= self._fed and self._engine.is_settled:
            yield self._orders.at(self._waiting.popleft()[1])


class LatestForecast:
    """The open orders as of a replay's last accepted message."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._orders = engine, OpenOrders(engine)
        self._other_times: list[float] = []

    def add(self, step: Step) -> None:
        self._orders.add(step)
        rejected = {rejection.index for rejection in step.rejections}
        self._other_times += [
            message.timestamp.timestamp()
            for index, message in enumerate(step.messages)
            if not isinstance(message, Event | MessageError) and index not in rejected
        ]

    def as_of(self) -> datetime | None:
        """None if no message was accepted. A lone order that is dated far ahead does not count."""
        clock = self._engine.floor.clock
        last_step = max([clock.last_step, *(step.time for step in clock.steps_ahead)])
        limit = last_step + TRAILING_DAYS * DAY if last_step > -inf else inf
        latest = max([last_step, *(each for each in self._other_times if each <= limit)])
        return as_datetime(latest) if latest > -inf else None

    def planner(self) -> Planner:
        engine, clock = self._engine, self.as_of() or datetime.now(UTC)
        return Planner(engine, engine.floor, self._orders.cases(), clock)


def midnights(first: datetime, last: datetime, zone: ZoneInfo) -> list[datetime]:
    """The start of each local day, in UTC, from after `first` up to and including `last`."""
    start, end = (moment.astimezone(zone).date() for moment in (first, last))
    days = (start + timedelta(number + 1) for number in range((end - start).days))
    # Where a zone has skipped a date, two days start at the same moment.
    return sorted({datetime.combine(day, time(), zone).astimezone(UTC) for day in days})
