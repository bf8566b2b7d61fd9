"""The engine: messages go in, and predictions, alerts and changed cases come out.

It does no I/O and reads no clock, so every runner gives the same answers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from math import inf
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from floorcast.eventlog import Acknowledge, Availability, Decoder, LogFormat, Message, MessageError
from floorcast.eventlog.durations import as_datetime
from floorcast.eventlog.history import CaseHistory
from floorcast.eventlog.messages.decoder import Decoded, RawMessage
from floorcast.models import Model
from floorcast.models.features.input_stats import InputStats
from floorcast.models.floor.machines import latest_of
from floorcast.rules import Rulebook
from floorcast.rules.rule import RuleStatus
from floorcast.stream.engine.accuracy import LiveAccuracy, LiveScores
from floorcast.stream.engine.alerts.counts import OpenAlertCounts
from floorcast.stream.engine.alerts.evaluator import AlertEvaluator
from floorcast.stream.engine.availability import (
    Availabilities,
    closures_and_shifts,
    merged,
    with_message,
)
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.cases import CaseStore
from floorcast.stream.engine.clock import Clock, ClockReading, Watermark
from floorcast.stream.engine.floor import DriftState, FloorState
from floorcast.stream.engine.forecasts import Forecaster, predictions_to_send
from floorcast.stream.engine.hours import PlantHours
from floorcast.stream.engine.outlook import Outlook, outlooks
from floorcast.stream.engine.queues import FloorQueues
from floorcast.stream.engine.updates import CaseUpdater, CaseUpdates
from floorcast.stream.outputs import Alert, Prediction, Rejection
from floorcast.stream.settings import EngineSettings

NumberedMessage = tuple[int, Message | Acknowledge | MessageError]


@dataclass
class Step:
    """The result of one batch. A runner stores `changed`, deletes `dropped` and sends the rest."""

    predictions: list[Prediction] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    repeats: int = 0
    acknowledgements: int = 0
    availabilities: int = 0
    """How many availability messages have changed the floor's record."""
    snapshots: int = 0
    """How many were made. The latest is in the floor's record."""
    changed: list[Case] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    touched: list[str] = field(default_factory=list)
    """The cases to restore if the step must be undone. Some only had a timer run out."""
    messages: Sequence[Decoded] = field(default=(), compare=False)
    """Each input as it was decoded."""
    scores: LiveScores = field(default_factory=LiveScores, compare=False)
    input_stats: InputStats | None = field(default=None, compare=False)

    @property
    def changes_floor(self) -> bool:
        """Whether the floor's record must be stored, even if no case has changed."""
        return bool(self.alerts or self.acknowledgements or self.availabilities or self.snapshots)


class Engine:
    """Holds a plant's cases, or some of its `partitions`, and answers for their messages."""

    def __init__(
        self,
        model: Model,
        settings: EngineSettings | None = None,
        log_format: LogFormat | None = None,
        rules: Rulebook | None = None,
        partitions: int = 1,
        makes_snapshots: bool = True,
    ) -> None:
        self.settings = settings = settings or EngineSettings()
        self.model, self.rules = model, rules
        self.log_format = (log_format or LogFormat()).over(model.log_format)
        self.decoder = Decoder(self.log_format)
        self.cases = CaseStore(settings, partitions)
        self.alert_counts = OpenAlertCounts()
        self._updater = CaseUpdater(self.cases, settings, self.log_format)
        self._clock = Clock(settings)
        self._forecaster = Forecaster(model, rules, settings, self.log_format)
        self._accuracy = LiveAccuracy(model)
        self._alerts = AlertEvaluator(self.cases, model, rules, settings, self.log_format)
        self._hours = PlantHours(self.cases, settings, self.log_format)
        self._queues = FloorQueues(makes_snapshots and partitions == 1)
        self._configure_stages()

    def step(
        self,
        inputs: Sequence[RawMessage],
        now: datetime,
        watermark: Watermark | None = None,
        partitions: Sequence[int] | None = None,
    ) -> Step:
        """Answers for a batch. `now` is the wall clock, and an empty batch lets time pass.

        A runner that sees only a part of the feed gives a `watermark`, and for each input the
        partition that it came in.
        """
        messages = self.decoder.decode_batch(inputs, now)
        if partitions:
            messages = list(map(self._check_partition, messages, partitions))
        step, run = Step(messages=messages), list[NumberedMessage]()
        answer, queues = partial(self._answer, now.timestamp(), watermark, step), self._queues
        hours = self._hours
        # The batch is split wherever the floor changes, so that its size changes no forecast.
        for index, message in enumerate(messages):
            if isinstance(message, Availability):
                if run:
                    answer(run)
                run = []
                self._take_availability(index, message, step)
                following = messages[index + 1] if index + 1 < len(messages) else None
                if queues.is_due_before(following):
                    answer([])
            else:
                run.append((index, message))
                # No snapshot is made until all cases are dated, which may take many steps.
                if queues.may_be_due_after(message, len(run)) and hours.is_nearly_dated:
                    answer(run)
                    run = []
        answer(run)
        step.rejections.sort(key=attrgetter("index"))
        step.input_stats = self._forecaster.take_input_stats()
        step.changed = list({c.id: c for c in step.changed if c.id in self.cases.slots}.values())
        return step

    def _answer(
        self, wall: float, watermark: Watermark | None, step: Step, messages: list[NumberedMessage]
    ) -> None:
        """The whole algorithm. Each stage hands its columns to the next."""
        queues = self._queues
        updates = self._updater.apply(messages, self._hours.take_outdated())
        self._reserve_slots()
        clock = self._clock.advance(updates, wall, watermark)
        forecasts = self._forecaster.forecast(updates, clock, queues.snapshot) if updates else None
        scored = self._accuracy.score(updates, forecasts, clock.now, step.scores)
        alerts = self._alerts.evaluate(updates, forecasts, scored, clock, queues.snapshot)
        if forecasts:
            queues.note(updates, forecasts)
        if not self._hours.outdated:
            step.snapshots += queues.renew(self._clock.state.last_step, self._hours.availability)
        self._alerts.follow_floor(queues.take_unreviewed(), clock, queues.snapshot, alerts)

        step.predictions += predictions_to_send(updates, forecasts) if forecasts else []
        step.alerts += alerts.in_order()
        step.rejections += updates.notes.rejections + alerts.rejections
        step.repeats += updates.notes.repeats
        step.acknowledgements += len(updates.notes.acknowledgements) - len(alerts.rejections)
        self._retire(step, updates, alerts.changed, clock)

    def use(self, model: Model, rules: Rulebook | None) -> None:
        """Takes up another model or other rules, from the next step on."""
        if model is not self.model or rules is not self.rules:
            self.model, self.rules = model, rules
            self._configure_stages()

    def outlooks(self, cases: Sequence[Case], clock: datetime | None = None) -> list[Outlook]:
        """The one forecast of each case at `clock`, or else at the engine's own."""
        latest = max((case.last_seen for case in cases), default=0)
        now = clock or as_datetime(self.clock if self.clock > -inf else latest)
        return outlooks(cases, now, self.floor)

    def scratch(self, cases: Sequence[Case], floor: FloorState) -> "Engine":
        """Another engine with copies of these cases. It keeps to this floor's snapshot."""
        scratch = Engine(self.model, self.settings, self.log_format, self.rules)
        scratch.restore([case.dump() for case in cases], floor.dump())
        scratch._queues = scratch._queues.frozen()
        return scratch

    def outlooks_of(
        self, histories: list[CaseHistory], case: Case, clock: datetime
    ) -> list[Outlook]:
        """The outlook that the case would have with each of these histories. Nothing is stored."""
        trial = Engine(self.model, self.settings, self.log_format, self.rules)
        trial._queues = self._queues.frozen()
        trial._set_availability(self._hours.availability)
        copies = [trial._updater.adopt(f"{n}", history) for n, history in enumerate(histories)]
        trial._hours.outdated = [copy.id for copy in copies]
        while not trial.is_settled:
            trial.step([], clock)
        return [replace(each, case_id=case.id, alerts=[]) for each in trial.outlooks(copies, clock)]

    @property
    def is_settled(self) -> bool:
        """False while open cases wait to be dated or judged again. Empty steps finish that."""
        return not (self._hours.outdated or self._queues.unreviewed)

    @property
    def queues(self) -> FloorQueues:
        """A worker hands it the snapshots, and the metrics read it."""
        return self._queues

    @property
    def has_all_jobs(self) -> bool:
        """Whether the floor is proven, and each open case's record holds its job."""
        return bool(self._queues.simulation) and not self._hours.outdated

    @property
    def clock(self) -> float:
        """Event time in epoch seconds, or -inf before the first step."""
        return self._clock.state.now

    @property
    def floor(self) -> FloorState:
        """A runner stores this together with the changed cases."""
        clock, drift, hours = self._clock.state, self._alerts.drift.state, self._hours
        timetable, queues = hours.working_time.timetable, self._queues
        of_queues = queues.machines.copy(), queues.snapshot, queues.growth
        return FloorState(1, clock, drift, hours.availability, timetable, *of_queues)

    def case(self, case_id: str) -> Case | None:
        return self.cases.get(case_id)

    def rule_states(self, case: Case) -> dict[str, RuleStatus]:
        """Each rule's status for a case, which need not be one that this engine holds."""
        return self._alerts.rules.statuses(case, self.clock)

    def restore(
        self, records: Iterable[bytes], floor: bytes | None = None, partition: int = 0
    ) -> None:
        """Takes up a partition's stored cases, and the floor's record that was stored with them."""
        records = list(records)
        stored = FloorState.load(floor) if floor else FloorState.of_first_release(records)
        is_alone = self.cases.partitions <= {partition}
        self._clock.restore(stored.clock, is_alone, bool(floor))
        known = {} if is_alone else self._hours.availability
        self._set_availability(merged(known, stored.availability))
        self._queues.machines = latest_of(
            {} if is_alone else self._queues.machines, stored.machines
        )
        self._queues.take(stored.snapshot)
        self._queues.growth = stored.growth
        if partition == 0:
            self._alerts.drift.state = stored.drift
        self.cases.partitions.add(partition)

        facts = []
        for record in records:
            case = Case.load(record)
            if case.id in self.cases.slots:
                self.forget([case.id])
            slot = self.cases.add(case.id, record)
            self._reserve_slots()
            self._forecaster.restore(case)
            self._accuracy.restore(slot, case, stored.clock.now)
            self._alerts.restore(slot, case, stored.clock.outages)
            self.alert_counts.update([case])
            self._hours.restore(case)
            self._queues.jobs.note(case)
            facts.append((slot, case.last_seen, case.has_ended))
        self._queues.resume_review()
        slots, last_seen, ended = np.array(facts).reshape(-1, 3).T
        self.cases.restore_rest(slots.astype(np.int64), last_seen, ended, stored.clock.now)

    def release(self, partition: int) -> None:
        """Gives up a partition's cases, for another engine to take."""
        self.forget([each for each in self.cases if self.cases.partition_of(each) == partition])
        self.cases.partitions.discard(partition)
        if partition == 0:
            self._alerts.drift.state = DriftState()

    def forget(self, case_ids: list[str]) -> None:
        slots = self.cases.remove(case_ids)
        self._forecaster.forget(case_ids)
        self._accuracy.forget(slots)
        self._alerts.forget(slots)
        self.alert_counts.forget(case_ids)
        self._queues.jobs.forget(case_ids)

    def _configure_stages(self) -> None:
        """Hands the stages the model, the rules and the working time that are in force."""
        model, hours = self.model, self._hours
        hours.use(model)
        self._forecaster.use(model, self.rules, hours.working_time, hours.digest)
        self._clock.use(hours.working_time, model.card.usual_silence)
        self._accuracy.use(model)
        self._queues.use(model, hours.working_time)
        self._alerts.use(model, self.rules, hours.working_time)

    def _set_availability(self, availability: Availabilities) -> None:
        self._hours.availability = availability
        if closures_and_shifts(availability) != self._hours.working_time.periods:
            self._configure_stages()

    def _take_availability(self, index: int, message: Availability, step: Step) -> None:
        before = self._hours.availability
        try:
            after = with_message(before, message, self.clock)
        except MessageError as error:
            step.rejections.append(Rejection(index, error.field, error.reason))
        else:
            step.repeats += after is before
            step.availabilities += after is not before
            self._set_availability(after)
            if after is not before:
                self._queues.renew_at_once()

    def _check_partition(self, message: Decoded, partition: int) -> Decoded:
        if isinstance(message, MessageError | Availability):
            return message
        if self.cases.partition_of(message.case_id) == partition:
            return message
        reason = "was read differently when the message was routed, so settings must have changed"
        return MessageError("case_id", f"{reason}; send it again")

    def _reserve_slots(self) -> None:
        self._accuracy.reserve(len(self.cases.ids))
        self._alerts.reserve(len(self.cases.ids))

    def _retire(
        self, step: Step, updates: CaseUpdates, alerted: dict[str, Case], clock: ClockReading
    ) -> None:
        """Puts silent cases to rest, drops the oldest at rest, and lists what has changed."""
        cases, rows = self.cases, updates.last_rows[updates.is_message[updates.last_rows]]
        cases.mark_seen(updates.slots[rows], np.maximum(clock.judged_at, clock.clock_times)[rows])
        changed = {case.id: case for case in updates.last_cases} | alerted
        self.alert_counts.update(changed.values())
        dormant, dropped = cases.turn_dormant(clock.now), cases.past_retention()
        self._forecaster.forget(dormant)
        expired = [cases.ids[slot] for slot in step.scores.expired_slots]
        step.touched += [*changed, *dormant, *expired, *dropped]
        step.changed += changed.values()
        step.dropped += dropped
        if dropped:
            self.forget(dropped)
        cases.pack()
