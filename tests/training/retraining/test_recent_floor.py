"""The trainer on a job shop: `floor_model` has seen its first 150 days."""

import shutil
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from plants import PLANTS, Down, day, run

from floorcast.models import ModelStore
from floorcast.models.calibration import Calibration, Stretch
from floorcast.models.model import ModelCard
from floorcast.training import scoring
from floorcast.training.retraining import pool
from floorcast.training.retraining.recent_floor import RecentFloor, stretched
from floorcast.training.retraining.settings import TrainerSettings
from floorcast.training.retraining.trainer import Trainer

GEARWORKS = PLANTS["gearworks"]
SINCE, NOW = day(150), day(220)


@cache
def changed_plant():
    """It has a third hobber, broaches twice as fast, and has replaced its first gauge."""
    changes = {
        "Hobber": {"machines": 3, "load": 0.87 * 2 / 3},
        "Broach": {"load": 0.82 / 2},
        "Gauge": {"machines": 3, "load": 0.75 * 2 / 3},
    }
    centres = tuple(centre._replace(**changes.get(centre.name, {})) for centre in GEARWORKS.centres)
    lost = Down("Gauge 1", day(0), day(500))
    return run(GEARWORKS._replace(centres=centres), seed=2, days=220, changes=[lost])


@pytest.fixture
def store(floor_store, tmp_path):
    return ModelStore(shutil.copytree(floor_store, tmp_path / "store"))


def told(store, plant, until=NOW):
    """A trainer that has followed the plant since day 150."""
    trainer = Trainer(store, TrainerSettings(retrain_events=1500), "cpu")
    traces = defaultdict(list)
    for event in plant.messages(until=until):
        traces[event.case_id].append(event)
    for case_id, trace in traces.items():
        if trace[-1].timestamp > SINCE or not trace[-1].final:
            key = case_id, int(plant.orders[case_id].released.timestamp())
            time = trace[-1].timestamp.timestamp()
            trainer.gather(key, len(trace), time, trace.copy, trace[-1].final)
    return trainer


def known_to(trainer):
    return trainer.pool.known_cases(trainer.champion, trainer._now)


def machines(floor, activity):
    return floor.operations[activity].machines


def served_coverage(model, known):
    cases = np.flatnonzero(known.is_recent & ~np.array(known.history.unfinished))
    outcomes = scoring.Outcomes(known.history, cases)
    table = RecentFloor(known).served(model, outcomes)
    return scoring.score(table, outcomes).remaining_coverage


def test_a_new_machine_a_lost_one_and_quicker_work_are_picked_up(store):
    trainer = told(store, changed_plant())
    trainer._patience = 32  # Challengers have long failed, and a new floor waits for none.
    before = trainer.champion.card.floor
    decision = trainer.review()
    assert decision.outcome == "promoted"
    after = store.load(store.current(), "cpu").card.floor
    assert after.is_proven and machines(before, "Hobbing") == ["Hobber 1", "Hobber 2"]
    assert machines(after, "Hobbing") == ["Hobber 1", "Hobber 2", "Hobber 3"]
    assert machines(after, "Inspection") == ["Gauge 2", "Gauge 3"]
    orders = [o for o in changed_plant().orders.values() if "Broaching" in dict(o.plan)]
    was, now = (
        sum(floor.operations["Broaching"].work.of(order.attributes) for order in orders)
        for floor in (before, after)
    )
    assert now / was == pytest.approx(0.5, abs=0.1)
    assert 0.7 < served_coverage(trainer.champion, known_to(trainer)) < 0.9


def test_a_model_of_the_first_release_gains_a_floor(store):
    """It has that release's card. Its network is of the later format, and knows the plant."""
    model = store.load("1", "cpu")
    newer = {"floor": True, "floor_settings": True, "config": {"floor"}}
    model.card = ModelCard.model_validate(model.card.model_dump(exclude=newer))
    store.point_to(store.add(model))
    # In the weeks before day 220 the simulation does not help, and gains no share.
    trainer = told(store, run(GEARWORKS, seed=1, days=250), until=day(250))
    assert trainer.champion.card.floor is None
    assert trainer.review().outcome == "promoted" and trainer.champion.card.floor.is_proven
    assert store.describe("3").origin == "given a new floor from 2"


def test_intervals_that_are_too_narrow_as_served_are_mended(store, gearworks):
    model, narrow = store.load("1", "cpu"), Stretch(0.35, 0.35)
    model.card = stretched(model.card, Calibration(next_time=narrow, remaining=narrow))
    store.point_to(store.add(model))
    trainer = told(store, gearworks)
    trainer._patience = 32
    known = known_to(trainer)
    assert served_coverage(model, known) < 0.55
    decision = trainer.review()
    assert (decision.outcome, decision.verdict) == ("recalibrated", None)
    assert 0.7 < served_coverage(trainer.champion, known) < 0.9


def test_the_settings_of_the_card_hold_and_an_activity_that_has_ceased_keeps_its_time(
    store, gearworks
):
    trainer = told(store, gearworks)
    model = trainer.champion
    model.card.floor_settings.batch["Shipping"] = 2
    model.card.floor.operations["Lapping"] = lapping = model.card.floor.operations["Grinding"]
    floor = RecentFloor(known_to(trainer))._learn(model)
    assert [centre.name for centre in floor.centres if centre.batch == 2] == ["Shipping"]
    assert floor.operations["Lapping"].work.seconds == lapping.work.seconds + lapping.usual_wait


@pytest.mark.parametrize(("limit", "is_whole"), [(2400, True), (500, False)])
def test_a_full_pool_teaches_the_whole_floor_or_none(store, monkeypatch, limit, is_whole):
    monkeypatch.setattr(pool, "MAX_EVENTS", limit)
    plant = run(GEARWORKS, seed=3, days=300)
    trainer = told(store, plant, until=day(300))
    known, model = known_to(trainer), trainer.champion
    held = {
        t[0].case_id for t, has in zip(known.history.traces, known.is_gathered, strict=True) if has
    }
    booked = {step.case_id for step in plant.steps if SINCE < step.end <= day(300)}
    later = {id for id in booked if plant.finishes[id].timestamp() > known.dropped_until}
    assert booked - held and (later <= held or not is_whole)

    floor = RecentFloor(known)
    new = floor._learn(model)
    assert floor.can_play(model) == bool(new) == is_whole
    if is_whole:
        assert not floor._differ(model.card.floor, new)


def test_a_few_weeks_teach_no_floor(store, gearworks):
    trainer = told(store, gearworks, until=day(165))
    assert RecentFloor(known_to(trainer))._learn(trainer.champion) is None
