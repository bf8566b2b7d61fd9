import shutil
from collections import defaultdict

import numpy as np
import pytest
import torch
from changing_shop import later_shop
from first_release.runners import MODEL
from msgspec.structs import replace

from floorcast.models import PRESETS, Model, ModelStore, load_model, preset
from floorcast.models.blend import NETWORK, TABLE, TIMES
from floorcast.models.calibration import Stretch
from floorcast.models.training_sample import case_hashes
from floorcast.training import scoring
from floorcast.training.blend_members import fit_members
from floorcast.training.examples import History
from floorcast.training.retraining import challenger, pool
from floorcast.training.retraining import trainer as trainer_module
from floorcast.training.retraining.decision import decisions_in
from floorcast.training.retraining.settings import TrainerSettings
from floorcast.training.retraining.trainer import Trainer
from floorcast.training.retraining.verdict import judge


@pytest.fixture
def store(model_store, tmp_path):
    return ModelStore(shutil.copytree(model_store, tmp_path / "store"))


def by_case(events):
    traces = defaultdict(list)
    for event in events:
        traces[event.case_id].append(event)
    return list(traces.values())


def key_of(trace):
    return trace[0].case_id, int(trace[0].timestamp.timestamp())


def told(store, events, **settings):
    trainer = Trainer(store, TrainerSettings(**settings), "cpu")
    for trace in by_case(events):
        trainer.gather(key_of(trace), len(trace), trace[-1].timestamp.timestamp(), trace.copy)
    return trainer


def test_a_winner_knows_the_new_steps_and_has_not_seen_its_trial(store):
    events = later_shop(change_at=0.2)[:3000]
    trainer = told(store, events)
    earlier = trainer.champion.blend
    decision = trainer.review()
    assert decision.outcome == "promoted" and decisions_in(store) == [decision]
    winner = store.load(store.current(), "cpu")
    assert "Washing" in winner.card.vocabulary.activities
    assert winner.blend.weights not in ({}, earlier.weights)
    unseen = ~winner.training_sample().has_seen(case_hashes(by_case(events)))
    assert unseen.sum() >= decision.verdict.cases >= 20
    assert trainer.review() is None


def test_a_winner_s_dates_do_not_hang_on_the_last_weeks(store, monkeypatch):
    def fit_and_note(model, examples, *rest):
        weights.update(examples.rows.weight.tolist())
        return fit_members(model, examples, *rest)

    weights, trainer = set(), told(store, later_shop(change_at=0.2)[:3000])
    monkeypatch.setattr(challenger, "fit_members", fit_and_note)
    settled = {time: {NETWORK: 0.55, TABLE: 0.45} for time in TIMES}  # No search gives twentieths.
    trainer.champion.blend = trainer.champion.blend.weighted(settled)
    assert trainer.review().outcome == "promoted"
    assert weights == {1}
    assert settled.items() <= trainer.champion.blend.weights.items()


def test_a_stream_that_marks_no_ends_is_learned_from_too(store):
    events = [replace(event, final=False) for event in later_shop(change_at=0.2)[:3000]]
    verdict = told(store, events).review().verdict
    assert verdict.is_won and verdict.challenger.remaining_seconds > 0


def test_cases_that_the_champion_was_trained_on_bring_no_review(store, shop_events):
    assert told(store, shop_events).review() is None


def test_the_trainer_rests_during_a_rollback(store):
    store.roll_back("1")
    assert told(store, later_shop(change_at=0.2)[:3000]).review() is None


def test_the_schedule_brings_a_review_when_cases_are_few(store):
    events = later_shop()[:1500]
    assert told(store, events, retrain_cases=10_000, retrain_days=999).review() is None
    assert told(store, events, retrain_cases=10_000, retrain_days=7).review().cause == "schedule"


def test_a_worse_challenger_loses_and_narrow_intervals_are_mended_all_the_same(store, monkeypatch):
    narrow, worse = store.load("1", "cpu"), store.load("1", "cpu")
    narrow.card.calibration.remaining = Stretch(0.2, 0.2)
    store.point_to(store.add(narrow))
    worse.network.remaining_head.unit *= 2
    monkeypatch.setattr(trainer_module, "challenge", lambda *_: worse)
    decision = told(store, later_shop()[:3000]).review()
    assert (decision.outcome, decision.verdict.is_won) == ("recalibrated", False)
    mended = store.load(store.current(), "cpu")
    assert min(mended.card.calibration.remaining[:2]) > 0.5
    torch.testing.assert_close(mended.state_dict(), narrow.state_dict(), rtol=0, atol=0)


def test_luck_seldom_wins_a_trial_and_open_cases_count():
    traces = by_case(later_shop())[:30]
    outcomes = scoring.Outcomes(History.of(traces, [False] * 30), np.arange(30))

    def guesses(factors, outcomes=outcomes):
        left = outcomes.remaining_seconds.clip(0, 1e9) * factors
        times = outcomes.next_seconds.clip(0, 1e9)
        return scoring.ForecastTable(
            outcomes.activity, *(np.tile(t, (3, 1)).T for t in (times, left))
        )

    random = np.random.default_rng(0)
    pairs = random.lognormal(0, 0.3, (60, 2, 30))[..., outcomes.trace]  # a case errs as a whole
    assert sum(judge(guesses(a), guesses(b), outcomes).is_won for a, b in pairs) <= 6
    assert judge(guesses(1.5), guesses(1.2), outcomes).is_won

    waiting = scoring.Outcomes(History.of(traces, [True] * 30), np.arange(30))
    assert judge(guesses(0, waiting), guesses(1, waiting), waiting).is_won


@pytest.mark.parametrize("name", [n for n in PRESETS if preset(n).encoding != "combination"])
def test_a_grown_model_forecasts_known_cases_as_its_champion_does(model, name):
    torch.manual_seed(0)
    card = model.card.model_copy(update={"config": preset(name)})
    champion = Model(card).for_serving(torch.device("cpu"))
    grown = challenger._with_new_names(champion, by_case(later_shop(change_at=0.2)))
    grown.card.calibration = card.calibration
    assert len(grown.card.vocabulary.resources) > len(card.vocabulary.resources)
    outcomes = scoring.Outcomes(History.of(model.cases()[:2], [False] * 2), np.arange(2))
    was = scoring.served(champion, outcomes)
    now = scoring.served(grown.for_serving(torch.device("cpu")), outcomes)
    np.testing.assert_allclose(now.remaining_seconds, was.remaining_seconds, atol=2e-3)


def test_a_challenger_to_a_model_of_format_1_starts_from_about_its_dates_in_working_time():
    champion = load_model(MODEL, "cpu")
    moved = challenger._in_working_time(challenger._with_new_names(champion, []))
    assert moved.card.forecasts_work and not champion.card.forecasts_work
    assert moved.closed_hours() == champion.closed_hours()
    moved.shortlist, traces = champion.shortlist, by_case(later_shop(change_at=1))[:20]
    outcomes = scoring.Outcomes(History.of(traces, [False] * 20), np.arange(20))
    models = champion, moved.for_serving(torch.device("cpu"))
    was, now = (scoring.served(each, outcomes).remaining_work[:, 1] for each in models)
    assert np.median(now / was) == pytest.approx(1, abs=0.1)


def test_the_pool_is_bounded_and_keeps_new_cases_and_some_old_ones(model, monkeypatch):
    monkeypatch.setattr(pool, "MAX_EVENTS", 1500)
    cases, traces = pool.Pool(), by_case(later_shop(cases=1500))
    for trace in traces:
        cases.put(key_of(trace), len(trace), trace.copy)
    known = cases.known_cases(model, traces[-1][-1].timestamp.timestamp())
    kept = np.isin(case_hashes(traces), known.hashes[known.is_gathered])
    assert sum(len(trace) for trace, has in zip(traces, kept, strict=True) if has) <= 1500 * 1.25
    assert kept[-20:].all() and kept[:750].any()
