"""Decides when to review the served model, and what to serve after that. It reads no clock."""

from collections.abc import Callable
from copy import copy
from math import ceil, inf

import msgspec
import numpy as np

from floorcast.eventlog import Event
from floorcast.eventlog.arrays import Bools, Ints
from floorcast.eventlog.durations import DAY, as_datetime
from floorcast.models import Model, ModelStore
from floorcast.models.blend import TIMES
from floorcast.models.calibration import Calibration
from floorcast.training import scoring
from floorcast.training.calibrating import calibrate, restretched
from floorcast.training.examples import Examples
from floorcast.training.floor.playing import DORMANT_SECONDS
from floorcast.training.held_out import HeldOutForecasts
from floorcast.training.retraining.challenger import challenge
from floorcast.training.retraining.decision import MIN_GAIN, Cause, Decision, Outcome, Verdict
from floorcast.training.retraining.pool import KnownCases, Pool
from floorcast.training.retraining.recent_floor import RecentFloor, stretched
from floorcast.training.retraining.settings import TrainerSettings
from floorcast.training.retraining.verdict import judge
from floorcast.training.sampling import spread
from floorcast.training.weighing import Evidence

TRIAL_ONE_IN = 3
MAX_SCORED_EVENTS = 6000
MAX_PATIENCE = 32  # reviews, from one challenger to the next
REVIEWS_IN_PATIENCE = 4
MIN_STRETCH_CHANGE = 1.12  # A calibration factor must move by this ratio to be worth a version.


class Trainer:
    """Reviews the served model. A review may recalibrate it, or train a challenger.

    Challengers cost more, so they come less often while they keep failing.
    """

    def __init__(self, store: ModelStore, settings: TrainerSettings, device: str = "auto") -> None:
        self._store, self._settings, self._device = store, settings, device
        self._load_champion(store.current())
        self.pool = Pool()
        self._arrivals: list[int] = []
        self._new_cases: set[int] = set()
        self._now, self._began, self._reviewed = -inf, inf, -inf
        self._patience, self._waited, self._open_cases = 1, 0, 0
        self._has_drifted = False

    def gather(
        self,
        key: tuple[str, int],
        size: int,
        time: float,
        read: Callable[[], list[Event]],
        has_ended: bool = False,
    ) -> None:
        """Takes a case whose latest step was at `time`. `Pool.put` describes the rest."""
        self._now, self._began = max(self._now, time), min(self._began, time)
        until = time if has_ended else time + DORMANT_SECONDS
        if (hashed := self.pool.put(key, size, read, until)) is not None:
            self._arrivals.append(hashed)

    def note_drift(self) -> None:
        self._has_drifted, self._patience = True, 1

    def review(self) -> Decision | None:
        """Reviews the model if that is due and there are enough cases to judge by."""
        if not (cause := self._cause()) or self._store.pinned():
            return None
        self._new_cases, self._reviewed = set(), self._now
        self._waited += self._review_spacing()
        if (version := self._store.current()) != self.champion.version:
            self._load_champion(version)
        known, before = self.pool.known_cases(self.champion, self._now), self.champion.version
        self._open_cases = sum(known.history.unfinished)
        unseen = known.is_recent & ~self.champion.training_sample().has_seen(known.hashes)
        if unseen.sum() < self._settings.trial_cases:
            return None

        floor, is_due = RecentFloor(known), self._waited >= self._patience
        verdict = self._try_new_floor(known, floor, np.flatnonzero(unseen), not is_due)
        if is_due and (challenged := self._try_challenger(known, floor, unseen)):
            verdict = challenged if challenged.is_won else verdict or challenged
        outcome: Outcome = "kept"
        if self.champion.version != before:
            outcome = "promoted"
        elif recalibrated := _recalibrated(self.champion, known, floor, np.flatnonzero(unseen)):
            outcome = (
                "recalibrated" if self._publish(recalibrated, "recalibrated from") else outcome
            )
        if outcome == "kept" and verdict is None:
            return None
        time = as_datetime(self._now)
        decision = Decision(time, cause, outcome, before, self.champion.version, verdict)
        self._store.keep_decision(msgspec.json.encode(decision))
        return decision

    def _review_spacing(self) -> int:
        """How many times the usual number of cases or days lie between two reviews."""
        return ceil(self._patience / REVIEWS_IN_PATIENCE)

    def _cause(self) -> Cause | None:
        """Why a review is due, if it is."""
        settings = self._settings
        if self._arrivals:
            hashes, self._arrivals = np.array(self._arrivals, np.uint64), []
            self._new_cases.update(
                hashes[~self.champion.training_sample().has_seen(hashes)].tolist()
            )
        if len(self._new_cases) < min(settings.trial_cases, settings.retrain_cases):
            return None
        if self._has_drifted:
            return "drift"
        # Outcomes come no faster than the open cases turn over.
        if len(self._new_cases) >= self._review_spacing() * max(
            settings.retrain_cases, self._open_cases / 8
        ):
            return "new cases"
        days = (self._now - max(self._began, self._reviewed)) / DAY
        return "schedule" if days >= self._review_spacing() * settings.retrain_days else None

    def _try_challenger(
        self, known: KnownCases, floor: RecentFloor, unseen: Bools
    ) -> Verdict | None:
        """Promotes a challenger if it wins. None if there is too little to learn or judge by."""
        champion, history, settings = self.champion, known.history, self._settings
        # The hash decides, so that no challenger learns from a case that another is judged on.
        on_trial = unseen & (known.hashes % TRIAL_ONE_IN == 0)
        has_more = np.array([len(trace) > 1 for trace in history.traces])
        teaches = has_more & ~on_trial
        if (on_trial & has_more).sum() < settings.trial_cases or not (
            (teaches & ~np.array(history.unfinished)).any() and (teaches & unseen).any()
        ):
            return None
        allowed, seed = np.flatnonzero(~on_trial), len(history.traces)
        challenger = challenge(champion, known, allowed, settings.retrain_events, seed)
        trial = _cases_to_score(known, np.flatnonzero(on_trial), settings.trial_cases)
        outcomes = scoring.Outcomes(history, trial)
        examples = Examples(history.only(trial), challenger, next(challenger.parameters()).device)
        # The trial ran in the same weeks as the cases learned, which flatters the trees' times.
        settled = {name: each for name, each in champion.blend.weights.items() if name in TIMES}
        evidence = Evidence(challenger, examples, np.arange(len(trial)), settled)
        raw = HeldOutForecasts(challenger, evidence, outcomes).raw()
        naive = scoring.after_the_last_step(history.only(allowed), outcomes)
        challenger.card.calibration = calibrate(challenger, raw, naive, outcomes)
        challenger.blend = challenger.blend.weighted(evidence.weights())
        theirs = floor.served(challenger, outcomes, raw)
        verdict = judge(floor.served(champion, outcomes), theirs, outcomes)
        if verdict.is_won:
            if floor.can_play(challenger):
                challenger.card = stretched(challenger.card, _misfit(challenger, theirs, outcomes))
            self._publish(challenger, "retrained from")
        self._patience = 1 if verdict.gain >= MIN_GAIN else min(2 * self._patience, MAX_PATIENCE)
        self._waited, self._has_drifted = 0, False
        return verdict

    def _try_new_floor(
        self, known: KnownCases, floor: RecentFloor, unseen: Ints, only_if_changed: bool
    ) -> Verdict | None:
        """Promotes the champion's own weights with a floor learned anew. None unless that wins.

        A challenger would be no fair rival for a floor: it learns from cases that stood in the same
        queues as those of its trial, and so knows waits that it could not know when it is served.
        """
        champion, model = self.champion, copy(self.champion)
        if not (new := floor.renewed(champion, unseen, only_if_changed)):
            return None
        model.card = champion.card.model_copy(update={"floor": new.on_trial})
        if not (floor.can_play(model) or floor.can_play(champion)):
            return None
        outcomes = scoring.Outcomes(known.history, _cases_to_score(known, unseen, 1))
        verdict = judge(floor.served(champion, outcomes), floor.served(model, outcomes), outcomes)
        if not verdict.is_won:
            return None
        model.card.floor = new.floor
        model.card = stretched(model.card, _misfit(model, floor.served(model, outcomes), outcomes))
        return verdict if self._publish(model, "given a new floor from") else None

    def _publish(self, model: Model, origin: str) -> bool:
        """Stores the model and serves it, unless a person has chosen a version meanwhile."""
        store, before = self._store, self.champion.version
        version = store.add(model, f"{origin} {before}")
        if store.pinned() or store.current() != before:
            return False
        self._load_champion(version)  # This proves that it loads, before anyone serves it.
        store.point_to(version)
        store.prune(self._settings.kept_versions)
        return True

    def _load_champion(self, version: str) -> None:
        model = self._store.load(version, self._device)
        model.training_sample()  # It is read now, before anything can prune it.
        self.champion: Model = model


def _cases_to_score(known: KnownCases, cases: Ints, least: int) -> Ints:
    some = spread(known.history, cases, MAX_SCORED_EVENTS)
    return some if len(some) >= least else cases[:: max(len(cases) // least, 1)]


def _recalibrated(
    champion: Model, known: KnownCases, floor: RecentFloor, unseen: Ints
) -> Model | None:
    """The same weights with other intervals, if the champion's no longer fit."""
    outcomes = scoring.Outcomes(known.history, _cases_to_score(known, unseen, 1))
    model, current = copy(champion), champion.card.calibration
    if floor.can_play(champion):
        table = floor.served(champion, outcomes)
        current, fresh = Calibration(), _misfit(champion, table, outcomes, known.intake_seconds)
        model.card = stretched(champion.card, fresh)
    else:
        model.card = champion.card.model_copy(update={"calibration": Calibration()})
        raw = scoring.served(model, outcomes)
        fresh = restretched(model, current, raw, outcomes, known.intake_seconds)
        model.card.calibration = fresh
    was, now = (np.array([each.next_time, each.remaining])[:, :2] for each in (current, fresh))
    return model if np.maximum(now / was, was / now).max() > MIN_STRETCH_CHANGE else None


def _misfit(
    model: Model, served: scoring.ForecastTable, outcomes: scoring.Outcomes, half_life: float = inf
) -> Calibration:
    """The further stretch that intervals need as they are served, with the floor's share."""
    return restretched(model, Calibration(), served, outcomes, half_life)
