"""The plant's working hours as the engine has them, and the cases that a change has outdated."""

from zlib import crc32

from floorcast.eventlog import LogFormat
from floorcast.models import Model
from floorcast.stream.engine.availability import Availabilities, closures_and_shifts
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.cases import CaseStore
from floorcast.stream.engine.floor import working_time_of
from floorcast.stream.settings import EngineSettings

MAX_REDATED = 2000
"""A step dates so many cases again, so that a closure does not hold up the stream."""


class PlantHours:
    """The calendar's hours, or else the log's, with the availability messages laid over them."""

    def __init__(self, cases: CaseStore, settings: EngineSettings, log_format: LogFormat) -> None:
        self._cases, self._calendar, self._timezone = cases, settings.calendar, log_format.timezone
        self.availability: Availabilities = {}
        self.digest = 0
        """Names the declared hours and whether the floor counts. A case keeps its own."""
        self.outdated: list[str] = []
        """The cases that may need new dates. The last ones get them first."""

    def use(self, model: Model) -> None:
        periods = closures_and_shifts(self.availability)
        timetable = model.working_time(self._calendar, self._timezone).timetable
        self.working_time = working_time_of(timetable, periods)
        # Hours that were learned from the log do not count, so a new model dates nothing again.
        declared = timetable if self._calendar or model.card.calendar else None, periods
        digest = crc32(repr(declared).encode()) if any(declared) else 0
        digest ^= bool(model.card.floor and model.card.floor.is_proven)
        if digest != self.digest:
            resting = self._cases.resting
            self.outdated = [*resting, *(each for each in self._cases if each not in resting)]
            self.digest = digest

    @property
    def is_nearly_dated(self) -> bool:
        """Whether one more step dates all that are outdated."""
        return len(self.outdated) <= MAX_REDATED

    def restore(self, case: Case) -> None:
        if self._is_outdated(case):
            self.outdated.append(case.id)

    def take_outdated(self) -> list[Case]:
        """The cases that this step is to date again."""
        cases = self._cases
        names = sorted({name for name in self.outdated[-MAX_REDATED:] if name in cases.slots})
        del self.outdated[-MAX_REDATED:]
        return [cases.at(cases.slots[n]) for n in names if self._is_outdated(cases.peek(n))]

    def _is_outdated(self, case: Case) -> bool:
        return not (case.forecast and (case.has_ended or case.hours_digest == self.digest))
