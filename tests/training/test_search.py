import pytest

from floorcast.eventlog import simulate
from floorcast.models import PRESETS, preset
from floorcast.training import random_configs, train


@pytest.mark.parametrize("name", PRESETS)
def test_random_settings_vary_but_keep_the_parts_and_the_losses(name):
    config = PRESETS[name]
    drawn = random_configs(config, 30, seed=1)
    assert drawn == random_configs(config, 30, seed=1) != random_configs(config, 30, seed=2)
    assert len(set(drawn)) > 20
    for kept in ("trunk", "encoding", "time_loss", "task_weights"):
        assert {getattr(each, kept) for each in drawn} == {getattr(config, kept)}


def test_what_the_user_set_is_not_varied():
    config = preset("gpt", width=15, attention_heads=5, dropout=0.07)
    for fixed in ("width", "attention_heads", "dropout"):
        drawn = random_configs(config, 20, fixed=[fixed])
        assert {getattr(each, fixed) for each in drawn} == {getattr(config, fixed)}


def test_the_best_settings_are_taken_and_training_with_them_gives_the_same_model():
    events = simulate(cases=40, seed=3)
    idle, good, wild = (preset("mmoe", max_rounds=2, learning_rate=r) for r in (1e-9, 4e-3, 1e30))
    searched = train(events, config=idle, rivals=[wild, good], device="cpu")
    assert searched.model.card.config == good
    assert "The best: --set learning_rate=0.004." in searched.notes[-1]
    direct = train(events, config=good, device="cpu").model.state_dict()
    assert all(direct[name].equal(got) for name, got in searched.model.state_dict().items())
