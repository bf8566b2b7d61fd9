"""The fourth stage: scores each forecast when its truth arrives, beside the naive forecast."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf
from sys import intern

import numpy as np

from floorcast.eventlog.durations import DAY
from floorcast.models import Model
from floorcast.models.calibration import NaiveForecast
from floorcast.stream.engine.case import DAILY_FORECAST, Case, FirstForecast
from floorcast.stream.engine.forecasts import CaseForecasts
from floorcast.stream.engine.timers import Timers, with_room
from floorcast.stream.engine.updates import CaseUpdates
from floorcast.stream.outputs import Prediction

NO_NAIVE = NaiveForecast("", 0, 0)
MAX_DAILY_FORECASTS = 60  # The first ones are kept. Which are the last depends on the outcome.


@dataclass
class Totals:
    """Sums over one batch, for one version of the model. Errors are in seconds."""

    steps: int = 0
    steps_right: int = 0
    steps_right_naive: int = 0
    steps_error: float = 0
    steps_error_naive: float = 0
    steps_inside: int = 0
    finishes: int = 0
    finishes_error: float = 0
    finishes_error_naive: float = 0
    intervals: int = 0
    """First forecasts whose p90 has passed."""
    intervals_kept: int = 0


ScoredStep = tuple[int, Prediction, bool, float]
"""A step's row, the prediction before it, whether that named it, and the seconds between them."""


@dataclass
class LiveScores:
    totals: dict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))
    endings: Counter[tuple[bool | None, bool | None]] = field(default_factory=Counter)
    """The cases that ended, by whether they were late and compliant. None is for unknown."""
    expired_slots: list[int] = field(default_factory=list)
    """The cases whose first forecast's p90 has passed."""


class LiveAccuracy:
    """Scores steps and finishes, but no backfill and no case that the model has learned."""

    def __init__(self, model: Model) -> None:
        # An interval is scored at its p90, finished or not, since short cases finish first.
        self._p90s = Timers()
        self._versions = np.zeros(0, object)  # By slot, the model of the first forecast.
        self._is_kept = np.zeros(0, bool)
        self._has_seen_ends = False
        self.use(model)

    def use(self, model: Model) -> None:
        self._naive, self._model = model.card.calibration.naive, model

    def reserve(self, slots: int) -> None:
        self._p90s.reserve(slots)
        self._versions = with_room(self._versions, slots, None)
        self._is_kept = with_room(self._is_kept, slots, False)

    def restore(self, slot: int, case: Case, now: float) -> None:
        self._has_seen_ends |= bool(case.first_forecast and case.first_forecast.finished)
        if case.first_forecast and case.first_forecast.p90 >= now:
            self._p90s.set_one(slot, case.first_forecast.p90)
            self._note_outcome(slot, case.first_forecast, case.is_cancelled)

    def forget(self, slots: list[int]) -> None:
        self._p90s.set(slots, inf)

    def score(
        self, updates: CaseUpdates, forecasts: CaseForecasts | None, now: float, scores: LiveScores
    ) -> list[ScoredStep]:
        """Adds to `scores`, and returns the steps that were scored."""
        steps = self._score_rows(updates, forecasts, now, scores) if forecasts else []
        expired = self._p90s.pop_before(now).tolist()
        scores.expired_slots += expired
        # Until some case has ended, the plant may be one that never says so.
        for slot in expired if self._has_seen_ends else ():
            if version := self._versions[slot]:
                scores.totals[version].intervals += 1
                scores.totals[version].intervals_kept += bool(self._is_kept[slot])
        return steps

    def _score_rows(
        self, updates: CaseUpdates, forecasts: CaseForecasts, now: float, scores: LiveScores
    ) -> list[ScoredStep]:
        is_live, has_ended = (updates.backfill_ends == -inf).tolist(), updates.ended.tolist()
        is_replayed, mended, steps = updates.is_replayed.tolist(), updates.notes.mended, []
        times, dues = updates.times.tolist(), updates.due.tolist()
        slots, is_cancelled = updates.slots.tolist(), updates.cancelled.tolist()
        rows = zip(updates.cases, updates.steps, forecasts.previous, forecasts.latest, strict=True)
        for row, (case, step, before, latest) in enumerate(rows):
            first = case.first_forecast
            if row in mended:
                was_finished = first and first.finished is not None
                first = case.first_forecast = mended[row].first_forecast
                if first and first.finished is not None and not was_finished:
                    self._count_finish(first, latest.prediction, scores)
                watched = first if first and first.p90 >= now else None
                self._watch(slots[row], watched, is_cancelled[row])
            elif first and before and is_live[row]:
                said = before.prediction
                if step and said.next_activities:
                    is_right = said.next_activities[0].activity == step.activity
                    first.steps += 1
                    first.steps_right += is_right
                    if not is_replayed[row]:  # Its steps were counted when they came.
                        seconds = (updates.timestamps[row] - said.timestamp).total_seconds()
                        steps.append((row, said, is_right, seconds))
                    if times[row] >= first.next_daily and not has_ended[row]:
                        _keep_daily(first, latest.prediction, times[row], dues[row])
                if has_ended[row] and first.finished is None and not is_cancelled[row]:
                    first.finished = times[row]
                    if not is_replayed[row]:
                        self._count_finish(first, latest.prediction, scores)
                if has_ended[row] or not said.next_activities:
                    self._note_outcome(slots[row], first, is_cancelled[row])
            elif step and not first and is_live[row] and not has_ended[row]:
                first = self._first_forecast(latest.prediction, times[row], step.activity)
                first.is_learned = self._is_learned(case, latest.prediction, times[row])
                case.first_forecast = first
                _keep_daily(first, latest.prediction, times[row], dues[row])
                self._watch(slots[row], first, is_cancelled[row])
        self._count_steps(updates, steps, scores)
        return steps

    def _is_learned(self, case: Case, first: Prediction, time: float) -> bool:
        """A case that was open when the training log ended is new from then on."""
        if first.position == 1:
            return self._model.has_learned(case.id, time)
        if time > self._model.learned_until:
            return False
        return self._model.has_learned(case.id, case.history().steps()[0].timestamp.timestamp())

    def _watch(self, slot: int, first: FirstForecast | None, is_cancelled: bool) -> None:
        """Sets the timer at which the first forecast's interval is scored."""
        self._p90s.set_one(slot, first.p90 if first else inf)
        if first:
            self._note_outcome(slot, first, is_cancelled)

    def _first_forecast(self, prediction: Prediction, time: float, activity: str) -> FirstForecast:
        left = prediction.remaining_seconds
        naive = time + self._naive.get(activity, NO_NAIVE).remaining_seconds
        return FirstForecast(
            prediction.model, time + left.p10, time + left.p50, time + left.p90, naive
        )

    def _count_steps(
        self, updates: CaseUpdates, scored: list[ScoredStep], scores: LiveScores
    ) -> None:
        naive_after, previous, steps = self._naive.get, updates.previous_activities, updates.steps
        for row, before, is_right, seconds in scored:
            totals, forecast = scores.totals[before.model], before.next_event_seconds
            naive, step = naive_after(previous[row] or "", NO_NAIVE), steps[row]
            first = updates.cases[row].first_forecast
            assert step
            if first and first.is_learned:
                continue
            totals.steps += 1
            totals.steps_right += is_right
            totals.steps_error += abs(seconds - forecast.p50)
            totals.steps_inside += forecast.p10 <= seconds <= forecast.p90
            totals.steps_right_naive += naive.activity == step.activity
            totals.steps_error_naive += abs(seconds - naive.next_seconds)

    def _count_finish(self, first: FirstForecast, last: Prediction, scores: LiveScores) -> None:
        assert first.finished is not None
        self._has_seen_ends, totals = True, scores.totals[first.model]
        if not first.is_learned:
            totals.finishes += 1
            totals.finishes_error += abs(first.finished - first.p50)
            totals.finishes_error_naive += abs(first.finished - first.naive)
        is_late = None if last.late_probability is None else last.late_probability > 0
        scores.endings[is_late, last.compliant] += 1

    def _note_outcome(self, slot: int, first: FirstForecast, is_cancelled: bool) -> None:
        """A cancelled or learned case has no version here, so that its interval is not scored."""
        # Each record that is opened brings a copy of the name, which must not stay in memory.
        self._versions[slot] = None if is_cancelled or first.is_learned else intern(first.model)
        self._is_kept[slot] = first.p10 <= (first.finished or inf) <= first.p90


def _keep_daily(first: FirstForecast, prediction: Prediction, time: float, due: float) -> None:
    left, risk = prediction.remaining_seconds, prediction.late_probability or 0
    first.daily += DAILY_FORECAST.pack(time, due, left.p10, left.p50, left.p90, risk)
    has_room = len(first.daily) < MAX_DAILY_FORECASTS * DAILY_FORECAST.size
    first.next_daily = time + DAY if has_room else inf
