"""Hands case records to the trainer. Every runner goes through here."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from floorcast.eventlog import Event
from floorcast.eventlog.history import NO_END_RULE
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.floor import FloorState
from floorcast.training.retraining.trainer import Trainer


class Gatherer:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._drift_ids: set[str] = set()

    def take(self, cases: Iterable[Case]) -> None:
        for case in cases:
            key, last_time = (case.id, case.opened), case.summary.last_time
            if last_time is None or case.is_cancelled:  # It tells nothing of how work ends.
                self._trainer.pool.remove(key)
            else:
                time, read = last_time.timestamp(), partial(_trace, case)
                self._trainer.gather(key, case.position, time, read, case.has_ended)

    def take_floor(self, floor: FloorState) -> None:
        if (alert := floor.drift.alert) and alert.id not in self._drift_ids:
            self._drift_ids.add(alert.id)
            self._trainer.note_drift()


def _trace(case: Case) -> list[Event]:
    """The engine has judged the case's end, by an end rule that the trainer may not have."""
    *steps, last = case.history().training_trace(NO_END_RULE)
    return [*steps, replace(last, final=case.has_ended)]
