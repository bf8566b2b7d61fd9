"""Decides when to review the served model, and what to serve after that. It reads no clock."""

from collections.abc import Callable
from copy import copy
from datetime import UTC, datetime
from math import inf

import msgspec
import numpy as np

from floorcast.eventlog import Event
from floorcast.models import Model, ModelStore
from floorcast.models.calibration import Calibration
from floorcast.models.features import DAY
from floorcast.models.waves import Indices
from floorcast.training import scoring
from floorcast.training.calibrating import calibrate, calibrated
from floorcast.training.retraining.challenger import challenge
from floorcast.training.retraining.pool import Pool, Snapshot
from floorcast.training.retraining.settings import TrainerSettings
from floorcast.training.retraining.verdict import MIN_GAIN, Cause, Decision, Outcome, judge
from floorcast.training.sampling import spread

TRIAL_ONE_IN = 3
MAX_SCORED_EVENTS = 6000
MAX_PATIENCE = 16
COVERAGE, COVERAGE_SLACK = 0.8, 0.04


class Trainer:
    def __init__(self, store: ModelStore, settings: TrainerSettings, device: str = "auto") -> None:
        self._store, self._settings, self._device = store, settings, device
        self.champion = store.load(store.current(), device)
        self.pool = Pool()
        self._arrivals: list[int] = []
        self._new_cases: set[int] = set()
        self._now, self._reviewed = -inf, inf
        self._patience, self._open_cases = 1, 0
        self._has_drifted = False

    def gather(
        self, key: tuple[str, int], size: int, time: float, read: Callable[[], list[Event]]
    ) -> None:
        """A case whose latest step was at `time`. `Pool.put` says what the rest are."""
        self._now, self._reviewed = max(self._now, time), min(self._reviewed, time)
        if (mark := self.pool.put(key, size, read)) is not None:
            self._arrivals.append(mark)

    def hear_of_drift(self) -> None:
        self._has_drifted, self._patience = True, 1

    def review(self) -> Decision | None:
        """Does nothing until a review is due and there are enough cases to judge by."""
        if not (cause := self._cause()) or self._store.pinned():
            return None
        if (version := self._store.current()) != self.champion.version:
            self.champion = self._store.load(version, self._device)
        known = self.pool.snapshot(self.champion, self._now)
        unseen = known.is_recent & ~self.champion.experience().has_seen(known.marks)
        # By its mark, so that a trial case is one for every challenger while it is recent.
        on_trial = unseen & (known.marks % TRIAL_ONE_IN == 0)
        has_more = np.array([len(trace) > 1 for trace in known.history.traces])
        has_ended = ~np.array(known.history.unfinished) & has_more
        self._new_cases, self._reviewed = set(), self._now
        self._open_cases = sum(known.history.unfinished)
        if (on_trial & has_more).sum() < self._settings.trial_cases or not (
            (has_ended & ~on_trial).any() and (unseen & ~on_trial).any()
        ):
            return None

        decision = self._contest(known, np.flatnonzero(on_trial), np.flatnonzero(unseen), cause)
        is_promising = decision.verdict.gain >= MIN_GAIN
        self._patience = 1 if is_promising else min(2 * self._patience, MAX_PATIENCE)
        self._has_drifted = False
        self._store.keep_decision(msgspec.json.encode(decision))
        return decision

    def _cause(self) -> Cause | None:
        settings = self._settings
        if self._arrivals:
            marks, self._arrivals = np.array(self._arrivals, np.uint64), []
            self._new_cases.update(marks[~self.champion.experience().has_seen(marks)].tolist())
        if len(self._new_cases) < min(settings.trial_cases, settings.retrain_cases):
            return None
        if self._has_drifted:
            return "drift"
        # Outcomes come no faster than the open cases turn over.
        enough = max(settings.retrain_cases, self._open_cases // 4)
        if len(self._new_cases) >= self._patience * enough:
            return "new cases"
        is_time = self._now - self._reviewed >= self._patience * settings.retrain_days * DAY
        return "schedule" if is_time else None

    def _contest(self, known: Snapshot, trial: Indices, unseen: Indices, cause: Cause) -> Decision:
        champion, history = self.champion, known.history
        allowed = np.delete(np.arange(len(history.traces)), trial)
        seed = int(champion.version) + len(history.traces)
        challenger = challenge(champion, known, allowed, self._settings.retrain_events, seed)
        outcomes = scoring.Outcomes(history, _some(known, trial, self._settings.trial_cases))
        raw = scoring.served(challenger, outcomes)
        verdict = judge(scoring.served(champion, outcomes), raw, outcomes)

        outcome: Outcome = "kept"
        if verdict.is_won:
            naive = scoring.after_the_last_step(history.only(allowed), outcomes)
            challenger.card.calibration = calibrate(raw, naive, outcomes)
            outcome = "promoted" if self._publish(challenger, "retrained from") else outcome
        elif mended := _recalibrated(champion, known, unseen):
            outcome = "recalibrated" if self._publish(mended, "recalibrated from") else outcome
        time = datetime.fromtimestamp(self._now, UTC)
        return Decision(time, cause, outcome, champion.version, self.champion.version, verdict)

    def _publish(self, model: Model, origin: str) -> bool:
        """Not if a person has chosen a version in the meantime."""
        store, before = self._store, self.champion.version
        if store.pinned() or store.current() != before:
            return False
        self.champion = store.load(store.add(model, f"{origin} {before}"), self._device)
        store.point_to(self.champion.version)
        self.champion.experience()  # read now, while nothing can have pruned it
        store.prune(self._settings.kept_versions)
        return True


def _some(known: Snapshot, cases: Indices, least: int) -> Indices:
    some = spread(known.history, cases, MAX_SCORED_EVENTS)
    return some if len(some) >= least else cases[:: max(len(cases) // least, 1)]


def _recalibrated(champion: Model, known: Snapshot, unseen: Indices) -> Model | None:
    """The same weights with other intervals, if the champion's hold too many or too few."""
    outcomes = scoring.Outcomes(known.history, _some(known, unseen, 1))
    model, standing = copy(champion), champion.card.calibration
    model.card = champion.card.model_copy(update={"calibration": Calibration()})
    raw = scoring.served(model, outcomes)
    marks = scoring.mark(calibrated(raw, standing), outcomes)
    scores, margins = scoring.summarise(marks), scoring.margins(marks)
    if not any(
        abs(getattr(scores, name) - COVERAGE) > max(COVERAGE_SLACK, margins[name] or inf)
        for name in ("next_coverage", "remaining_coverage")
    ):
        return None
    fresh = calibrate(raw, raw, outcomes)
    stretches = {"next_time": fresh.next_time, "remaining": fresh.remaining}
    moves = np.array([*stretches.values()]) / [standing.next_time, standing.remaining]
    model.card.calibration = standing.model_copy(update=stretches)
    return model if np.abs(np.log(moves)).max() > 0.1 else None
