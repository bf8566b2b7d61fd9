"""Gathers the cases that a batch has changed, and turns one model call into their predictions."""

from collections.abc import Sequence
from datetime import UTC, datetime
from math import inf

import numpy as np
from msgspec.structs import replace

from floorcast.eventlog import Event, LogFormat
from floorcast.eventlog.date_only import DateOnly
from floorcast.models import Model
from floorcast.models.decoding.decoder import Forecasts, SuffixDecoder
from floorcast.models.decoding.guide import Finding
from floorcast.models.decoding.planned import Progress
from floorcast.models.features import Floats
from floorcast.models.quantiles import REPORTED, chance_over
from floorcast.models.rules import Rulebook
from floorcast.models.rules.days import Arranged, arranged
from floorcast.models.rules.monitor import Standing
from floorcast.models.rules.rulebook import NO_RULES
from floorcast.stream.alerts.watching import Watcher
from floorcast.stream.case import Case
from floorcast.stream.outputs import NextActivity, Prediction, Quantiles
from floorcast.stream.question import Answer, Question
from floorcast.stream.settings import EngineSettings

NONE: frozenset[int] = frozenset()
NO_TIME = Quantiles(0, 0, 0)


class Forecaster:
    def __init__(self, model: Model, settings: EngineSettings, log_format: LogFormat) -> None:
        self._model, self._settings, self._date_only = model, settings, DateOnly(log_format)
        calendar = settings.calendar or model.card.calendar
        self._clock = calendar.clock(log_format.timezone) if calendar else None
        self.predictor = model.predictor(settings=settings)
        self._watcher = Watcher(model, settings)
        self._slot_of: dict[str, int] = {}
        self._plans: dict[str, Progress] = {}
        self._in_doubt: set[str] = set()  # cases whose last day has steps in no order
        self.questions: list[Question] = []
        self._slots: list[int] = []
        self._events: list[Event] = []
        self._wanted: list[int] = []

    @property
    def queued_events(self) -> int:
        return len(self._events)

    def use(self, rules: Rulebook | None) -> None:
        """Each case's state is rebuilt, and its standing with it, when it next needs it."""
        for case_id in list(self._slot_of):
            self.release(case_id)
        self.predictor.decoder = SuffixDecoder(self._model, rules, self._settings)

    def ask(self, case: Case, question: Question) -> None:
        slot, step = self._slot_of.get(case.id), question.appended
        if slot is not None and step:
            steps = [step]
        else:
            self.release(case.id)
            slot = self._slot_of[case.id] = self.predictor.open()
            steps = history_of(case, self._model, question.timestamp)
            if case.orders and (route := case.route):
                self._plans[case.id] = Progress(tuple(route))
        self._slots += [slot] * len(steps)
        self._events += steps
        self._wanted.append(len(self._events) - 1)
        self.questions.append(question)
        if case.id in self._plans:
            question.plan = self._along_plan(case.id, steps if case.position else [])
        if self._date_only.activities and self.predictor.decoder.rules:
            question.day = self._arrange(case, question, steps)
        if question.ended or not case.position:
            self.release(case.id)

    def release(self, case_id: str) -> None:
        if (slot := self._slot_of.pop(case_id, None)) is not None:
            self.predictor.close(slot)
            self._plans.pop(case_id, None)
            self._in_doubt.discard(case_id)

    def standing(self, case: Case, now: float) -> Standing:
        """With the rules, worked out afresh from the case's events."""
        return self._arranged(case, now, ended=not case.watch).standing

    def _along_plan(self, case_id: str, steps: list[Event]) -> Progress:
        plan, after = self._plans[case_id], self.predictor.decoder.planner.after
        for step in steps:
            plan = after(plan, step.activity, not self._date_only.holds_for(step))
        self._plans[case_id] = plan
        return plan

    def _arrange(self, case: Case, question: Question, steps: list[Event]) -> Arranged | None:
        if case.id not in self._in_doubt and not any(map(self._date_only.holds_for, steps)):
            return None
        day = self._arranged(case, question.asked, question.ended)
        (self._in_doubt.add if day.until else self._in_doubt.discard)(case.id)
        return day

    def _arranged(self, case: Case, now: float, ended: bool) -> Arranged:
        history = history_of(case, self._model, datetime.fromtimestamp(case.opened, UTC))
        return arranged(self.predictor.decoder.monitor, history, self._date_only, now, ended)

    def answer(self) -> list[Answer]:
        questions = self.questions
        if not questions:
            return []
        plans = {row: question.plan for row, question in enumerate(questions) if question.plan}
        days = {self._wanted[row]: q.day.standing for row, q in enumerate(questions) if q.day}
        forecasts = self.predictor.predict(self._slots, self._events, self._wanted, plans, days)
        self.questions, self._slots, self._events, self._wanted = [], [], [], []
        version, expected = self._model.version, (self.predictor.decoder.rules or NO_RULES).expected
        findings: Sequence[Finding | None] = forecasts.findings or [None] * len(questions)
        chances = _late_probabilities(questions, forecasts)
        columns = zip(
            questions,
            self._next_activities(forecasts),
            forecasts.end_probability.round(4).tolist(),
            _quantiles(forecasts.next_seconds),
            _quantiles(forecasts.remaining_seconds),
            chances.tolist(),
            forecasts.suffixes,
            findings,
            strict=True,
        )
        predictions = []
        for question, activities, end, next_time, remaining, late, suffix, finding in columns:
            compliant = finding.compliant if finding else None
            if question.ended:
                activities, end, next_time, remaining, suffix = (), 1.0, NO_TIME, NO_TIME, ()
                doubtful = question.day.doubtful if question.day else NONE
                compliant = not (finding.standing.unmet - doubtful) & expected if finding else None
            prediction = Prediction(
                question.prediction_id, question.message.case_id, question.position,
                question.timestamp, version, activities, end, next_time, remaining,
                late if question.due < inf else None, suffix, compliant,
            )  # fmt: skip
            predictions.append(prediction)
        if self._clock:
            starts = np.array([[question.timestamp.timestamp()] for question in questions])
            ends = starts + forecasts.remaining_seconds
            working = _quantiles(self._clock.worked(ends) - self._clock.worked(starts))
            for question, prediction, seconds in zip(questions, predictions, working, strict=True):
                prediction.remaining_working_seconds = NO_TIME if question.ended else seconds
        watches, trails = self._watcher(questions, forecasts, chances)
        return list(map(Answer, questions, predictions, findings, watches, trails))

    def _next_activities(self, forecasts: Forecasts) -> list[tuple[NextActivity, ...]]:
        names = self.predictor.decoder.activities[forecasts.next_activities.T].tolist()
        chances = (np.floor(forecasts.next_probabilities.T * 1e4) / 1e4).tolist()  # sum stays <= 1
        ranks = (map(NextActivity, *rank) for rank in zip(names, chances, strict=True))
        lists = list(zip(*ranks, strict=True))
        if forecasts.findings:
            allowed = np.count_nonzero(forecasts.next_probabilities, axis=1).tolist()
            return [ranked[:count] for ranked, count in zip(lists, allowed, strict=True)]
        return lists


def history_of(case: Case, model: Model, since: datetime) -> list[Event]:
    """The case's events, with what its orders say standing in for what they do not."""
    events, ordered = case.events(), case.ordered()
    if not events:
        return [model.card.vocabulary.start_event(case.id, since, ordered)]
    if ordered:
        events[0] = replace(events[0], attributes=ordered | events[0].attributes)
    return events


def _quantiles(seconds: Floats) -> list[Quantiles]:
    return list(map(Quantiles, *seconds[:, REPORTED].round(3).T.tolist()))


def _late_probabilities(questions: list[Question], forecasts: Forecasts) -> Floats:
    """A case that ends here is late only if it already is."""
    slack = np.array(
        [q.due - (q.timestamp.timestamp() if q.ended else q.since) for q in questions]
    ).clip(max=1e12)
    goes_on = np.where([q.ended for q in questions], 0, 1 - forecasts.end_probability)
    late = np.where(slack < 0, 1, goes_on * chance_over(forecasts.remaining_seconds, slack))
    return late.round(4)
