"""Answers a planner's questions about the floor at one moment."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np

from floorcast.eventlog import Decoder, FloorcastError, PlannedStep
from floorcast.eventlog.durations import as_datetime
from floorcast.eventlog.messages.schema import Value
from floorcast.models.explanations.given_values import checked_values
from floorcast.models.floor.floor_model import FloorModel
from floorcast.models.floor.jobs import JobMaker
from floorcast.models.quantiles import wait_with_chance
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.outlook import LATEST, Outlook, outlooks
from floorcast.stream.engine.step import Engine
from floorcast.stream.planning.answers import (
    Capacity,
    Quote,
    ScenarioResult,
    StepWait,
    Suggestion,
    Suggestions,
)
from floorcast.stream.planning.capacity import centres_of, waits_of
from floorcast.stream.planning.dates import Differences, OrderDates
from floorcast.stream.planning.messages import (
    RawScenario,
    Rush,
    ScenarioMessage,
    read_message,
    read_scenario,
)
from floorcast.stream.planning.moves import TriedMove, moves_for_floor, moves_for_order
from floorcast.stream.planning.scenarios import no_such_order, with_moves, with_orders
from floorcast.stream.planning.situation import Situation, job_of
from floorcast.stream.planning.warnings import warnings_about

QUOTED_LEVELS = np.array([0.5, 0.8, 0.95])
LEAST_SAVING = 0.05  # In days late.
NO_FLOOR = (
    "This model knows no work centres, so it cannot tell how orders hold each other up. "
    "Training it anew learns them, if the log shows any."
)
UNPROVEN = "This answer is unproven: on this plant's log, simulating the floor did not help."
NO_DUE_DATE = "Without a due date an order is never late, so there are no days late to save."
ONLY_OBSERVED = (
    "On this plant's log, simulating the floor did not help, so only what waits now is shown."
)


class Planner:
    """It stores nothing and only reads what it is given, so it may run in a thread.

        planner = Planner.of(engine)
        planner.capacity().centres[0].centre
        planner.scenario([{"type": "rush", "case_id": "WO-1042"}]).losses

    The plain floor is simulated once, so further questions to the same planner cost less.
    """

    def __init__(
        self, engine: Engine, floor: FloorState, cases: Iterable[Case], clock: datetime
    ) -> None:
        """The engine only lends its model, settings and rules. `cases` must not change later."""
        self._engine, self._floor, self.clock = engine, floor, clock
        self._cases = [case for case in cases if case.forecast and case.alert_times]
        self._cases.sort(key=attrgetter("id"))
        self.model, self._zone = engine.model, ZoneInfo(engine.model.log_format.timezone)
        self._floor_model = self.model.card.floor or FloorModel(operations={}, centres=[])
        self.is_proven, self._decoder = self._floor_model.is_proven, Decoder(engine.log_format)

    @classmethod
    def of(cls, engine: Engine, clock: datetime | None = None) -> Self:
        """One for all that an engine holds now, at `clock` or else at the engine's own."""
        cases = [Case.load(record) for record in map(engine.cases.record, engine.cases) if record]
        latest = max([engine.clock, 0, *(case.last_seen for case in cases)])
        floor = FloorState.load(engine.floor.dump())
        return cls(engine, floor, cases, clock or as_datetime(latest))

    def capacity(self, scenario: RawScenario = ()) -> Capacity:
        """Each work centre's queue and coming days, as it is or under a scenario."""
        messages = self._read(scenario)
        situation = with_moves(with_orders(self._plain, messages, self._engine), messages)
        centres = centres_of(situation, self._zone)
        return Capacity(self.clock, self.is_proven, self._notes(ONLY_OBSERVED), centres)

    def waits(self, case_id: str) -> list[StepWait]:
        """Where an order will wait. Empty if it does not run, or if the floor is not proven."""
        row = self._plain.rows.get(case_id)
        return waits_of(self._plain, row) if self.is_proven and row is not None else []

    def outlooks(self, scenario: RawScenario = ()) -> list[Outlook]:
        """The forecast of each order that has not ended, by id, as it is or under a scenario."""
        as_it_is = outlooks(self._cases, self.clock, self._floor)
        if not scenario:
            return as_it_is
        plain = {each.case_id: each for each in as_it_is}
        found = self._try(self._read(scenario)).scenario.outlooks()
        for each in found:
            own = plain.get(each.case_id)
            if own and own.finish == each.finish and _route(own) == _route(each):
                each.steps = own.steps
        return found

    def scenario(self, messages: RawScenario) -> ScenarioResult:
        """Sets the floor as it is beside the floor with these messages."""
        read = self._read(messages)
        tried, notes = self._try(read), self._notes() + self._warnings(read)
        return ScenarioResult(
            self.clock, self.is_proven, notes, self._as_it_is.lateness(),
            tried.scenario.lateness(), tried.gains(), tried.losses(), tried.new_orders(),
        )  # fmt: skip

    def quote(
        self,
        attributes: Mapping[str, Value],
        route: Sequence[str | PlannedStep] | None = None,
        due: datetime | str | None = None,
    ) -> Quote:
        """The dates of an order that is released now. Without a route, the model predicts one."""
        values, case_id = checked_values(self.model, attributes)[0], "quote"
        while case_id in self._plain.rows:
            case_id += "+"
        fields = {"case_id": case_id, "due": due, "route": route or None, "attributes": values}
        order = read_message({"type": "order"} | fields, self._decoder, self.clock)
        tried, notes = self._try([order]), self._warnings([order])
        dates, row = tried.scenario, tried.scenario.situation.rows[case_id]
        hours, start, no_step = (
            dates.situation.hours,
            dates.current.start[[row]],
            np.array([np.nan]),
        )
        work = hours.work_between(start, dates.current.finish[[row]], no_step)
        quoted = hours.date_after(start, wait_with_chance(work, 1 - QUOTED_LEVELS[None]), no_step)
        p50, p80, p95 = map(as_datetime, quoted[0].round().clip(max=LATEST).tolist())
        forecast = dates.situation.cases[row].forecast
        assert forecast
        return Quote(
            self.clock, self.is_proven, self._notes() + notes, p50, p80, p95,
            [step.activity for step in forecast.prediction.suffix],
            tried.of_order(row).late_probability, tried.made_late(),
            round(max(float(tried.added_days.sum()), 0), 2),
        )  # fmt: skip

    def suggestions(self, case_id: str | None = None) -> Suggestions:
        """The moves that save this order most days late, or else the whole floor."""
        row, moves = self._plain.rows.get(case_id or ""), []
        if case_id and row is None:
            raise FloorcastError(no_such_order(case_id))
        if self._floor_model.centres:
            if row is None:
                moves = moves_for_floor(self._as_it_is, self._zone)
            else:
                moves = moves_for_order(self._plain, row, self._zone)
        tried = (self._suggestion(move, row) for move in moves)
        found = [each for each in tried if each.days_saved >= LEAST_SAVING]
        found.sort(key=attrgetter("days_saved"), reverse=True)
        as_it_is, notes = self._as_it_is.lateness(), self._notes()
        asked_about = self._cases if row is None else [self._cases[row]]
        if asked_about and not any(case.due for case in asked_about):
            notes.append(NO_DUE_DATE)
        return Suggestions(self.clock, self.is_proven, notes, as_it_is, found)

    def _suggestion(self, move: TriedMove, row: int | None) -> Suggestion:
        tried = self._try([move.message])
        saved = -float(tried.added_days.sum() if row is None else tried.added_days[row])
        if isinstance(move.message, Rush):
            row = self._plain.rows[move.message.case_id]
        lost = float(np.delete(tried.added_days, [] if row is None else row).clip(0).sum())
        return Suggestion(
            move.title, [move.message], round(saved, 2), round(lost, 2), tried.made_late(),
            tried.scenario.lateness(), None if row is None else tried.of_order(row),
        )  # fmt: skip

    def _try(self, messages: Sequence[ScenarioMessage]) -> Differences:
        ordered, dates = with_orders(self._plain, messages, self._engine), self._as_it_is
        if ordered is not self._plain:
            dates = OrderDates.on_the_board(ordered, self._engine.settings.late_threshold)
        return Differences(self._as_it_is, dates.moved(self._plain, with_moves(ordered, messages)))

    def _read(self, scenario: RawScenario) -> list[ScenarioMessage]:
        return read_scenario(scenario, self._decoder, self.clock)

    def _warnings(self, messages: Sequence[ScenarioMessage]) -> list[str]:
        return warnings_about(messages, self.model, self.clock.astimezone(self._zone))

    def _notes(self, unproven: str = UNPROVEN) -> list[str]:
        return [] if self.is_proven else [unproven if self._floor_model.centres else NO_FLOOR]

    @cached_property
    def _plain(self) -> Situation:
        from floorcast.models.floor.simulation import Simulation  # Numba is slow to import.

        maker = JobMaker(self._floor_model)
        jobs = [job_of(case, maker) for case in self._cases]
        return Situation(self.clock, self._floor, Simulation(self._floor_model), self._cases, jobs)

    @cached_property
    def _as_it_is(self) -> OrderDates:
        return OrderDates.on_the_board(self._plain, self._engine.settings.late_threshold)


def _route(outlook: Outlook) -> list[str]:
    return [step.activity for step in outlook.steps]
