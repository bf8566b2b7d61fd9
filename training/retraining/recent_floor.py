"""The floor as the trainer has lately seen it: to learn it again, and to forecast as is served."""

from math import inf

import numpy as np

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.models import Model
from floorcast.models.calibration import Calibration, Stretch
from floorcast.models.floor.floor_model import FloorModel, Operation, WorkCentre
from floorcast.models.model import ModelCard
from floorcast.training.calibrating import FACTORS
from floorcast.training.examples import first_and_last_times
from floorcast.training.floor.centres import learn_floor
from floorcast.training.floor.evidence import WeighedFloor, can_be_tried, weigh_floor, with_floor
from floorcast.training.retraining.pool import RECENT_CASES, KnownCases
from floorcast.training.scoring import ForecastTable, Outcomes, served

RECENT_PERIODS = 2  # The floor is learned from so many. More would be slower to show a change.
MAX_WORK_RATIO = 1.2  # A centre whose work has changed by more is no longer the same.


class RecentFloor:
    """Every case that was on the floor since some time. A sample would hide the queues."""

    def __init__(self, known: KnownCases) -> None:
        history, self._released = known.history, known.released
        self._is_whole = known.dropped_until <= history.horizon - known.recent_seconds
        first, last = first_and_last_times(history.traces)
        last[np.array(history.unfinished)] = inf
        # A stream may begin with the past of its open cases, but not of those that had ended.
        begun = last[known.is_gathered].min()
        oldest = history.horizon - RECENT_PERIODS * known.recent_seconds
        self._since = max(begun, known.dropped_until, oldest)
        self._cases = np.flatnonzero(known.is_gathered & (last >= self._since))
        self._history = history.only(self._cases)
        self._can_teach = (
            self._is_whole and (first[self._cases] >= self._since).sum() >= RECENT_CASES
        )

    def can_play(self, model: Model) -> bool:
        """Whether its floor has a share in forecasts, and recent ones can be made again."""
        return bool(self._is_whole and model.card.floor and model.card.floor.is_proven)

    def served(
        self, model: Model, outcomes: Outcomes, own: ForecastTable | None = None
    ) -> ForecastTable:
        """The model's `own` forecasts for recent cases, with its floor's share if that can play."""
        own = own or served(model, outcomes)
        if not self.can_play(model):
            return own
        among_all = Outcomes(self._history, self._cases.searchsorted(outcomes.cases))
        return with_floor(own, model, model.card.floor, among_all)

    def renewed(self, model: Model, unseen: Ints, only_if_changed: bool) -> WeighedFloor | None:
        """The floor as it now is, weighed on recent cases that the model has not seen."""
        old, cases = model.card.floor, self._cases.searchsorted(unseen)
        if only_if_changed and not (old and old.is_proven):
            return None
        if not ((new := self._learn(model)) and can_be_tried(new, self._history, cases)):
            return None
        if only_if_changed and old and not self._differ(old, new):
            return None
        return weigh_floor(model, self._history, cases, new, new.model_copy())

    def _differ(self, old: FloorModel, new: FloorModel) -> bool:
        before, after = (self._work(floor, old.centres) + 1 for floor in (old, new))
        has_other_work = (np.maximum(after / before, before / after) > MAX_WORK_RATIO).any()
        return bool(has_other_work or _machines(old) != _machines(new))

    def _learn(self, model: Model) -> FloorModel | None:
        card, history = model.card, self._history
        if not (card.config.floor and self._can_teach):
            return None
        earlier = card.floor.operations if card.floor else {}
        floor = learn_floor(
            history.traces,
            history.unfinished,
            self._released,
            card.vocabulary,
            model.working_time(),
            card.floor_settings,
            self._since,
            [name for name, operation in earlier.items() if operation.machines],
        )
        for name, operation in earlier.items():
            floor.operations.setdefault(name, _without_machines(operation))
        return floor

    def _work(self, floor: FloorModel, centres: list[WorkCentre]) -> Floats:
        """What the latest cases' steps take at each of these centres, by this floor's times."""
        work = dict.fromkeys(floor.operations, 0.0)
        for trace in self._history.traces[-RECENT_CASES:]:
            for step in trace:
                if operation := floor.operations.get(step.activity):
                    work[step.activity] += operation.work.of(trace[0].attributes | step.attributes)
        return np.array([sum(work[name] for name in centre.activities) for centre in centres])


def stretched(card: ModelCard, further: Calibration) -> ModelCard:
    """Served quantiles are a mean of the model's and the floor's, so both are stretched alike."""
    assert card.floor
    calibration, floor = card.calibration.model_copy(), card.floor.model_copy()
    for name in ("next_time", "remaining"):
        more, own, weight = (getattr(each, name) for each in (further, calibration, floor))
        low, high = np.multiply(own[:2], more[:2]).clip(FACTORS[0], FACTORS[-1]).tolist()
        setattr(calibration, name, Stretch(low, high, max(own.pad, more.pad)))
        if weight.share:
            ratios = more._replace(pad=0)(np.array(weight.spread.ratios)).round(4).tolist()
            spread = weight.spread._replace(ratios=tuple(map(tuple, ratios)))
            setattr(floor, name, weight._replace(spread=spread))
    return card.model_copy(update={"calibration": calibration, "floor": floor})


def _machines(floor: FloorModel) -> set[str]:
    return {name for centre in floor.centres for name in centre.machines}


def _without_machines(operation: Operation) -> Operation:
    """An activity that was not booked lately keeps its usual time, but its machines may be gone."""
    seconds = operation.work.seconds + operation.usual_wait
    return Operation(work=operation.work.model_copy(update={"seconds": seconds}))
