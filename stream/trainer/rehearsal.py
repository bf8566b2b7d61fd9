"""The trainer inside a replay: it knows only the events that the engine has answered."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from floorcast.eventlog.messages.decoder import RawMessage
from floorcast.models import ModelStore
from floorcast.stream.engine.case import Case
from floorcast.stream.engine.step import Engine, Step
from floorcast.stream.replay import replay
from floorcast.stream.trainer.gathering import Gatherer
from floorcast.training.retraining.decision import Decision
from floorcast.training.retraining.settings import TrainerSettings
from floorcast.training.retraining.trainer import Trainer

BATCH = 100  # A version is taken up between batches, and a small plant books few events a week.


@contextmanager
def rehearsing(store: str | Path, settings: TrainerSettings, device: str) -> Iterator[Trainer]:
    """A trainer on a copy of the served version, which leaves the store as it is."""
    with TemporaryDirectory(prefix="floorcast-") as folder:
        yield Trainer(ModelStore(store).copy_to(Path(folder)), settings, device)


def replay_retraining(
    engine: Engine,
    messages: Iterable[RawMessage],
    trainer: Trainer,
    report: Callable[[Decision], object],
    pauses: Iterable[int],
) -> Iterator[Step]:
    """Replays the messages, and gives the engine each version that the trainer promotes.

    The trainer is told only of whole batches, so `pauses` change none of its decisions.
    """
    gatherer, changed, fed = Gatherer(trainer), dict[str, Case](), 0

    def review() -> None:
        gatherer.take([changed.pop(case_id) for case_id in sorted(changed)])
        gatherer.take_floor(engine.floor)
        if decision := trainer.review():
            report(decision)
        engine.use(trainer.champion, engine.rules)

    engine.use(trainer.champion, engine.rules)
    for step in replay(engine, messages, BATCH, pauses):
        yield step
        changed.update((case.id, case) for case in step.changed)
        fed += len(step.messages)
        if fed % BATCH == 0 and engine.is_settled:
            review()
    if fed % BATCH:
        review()
