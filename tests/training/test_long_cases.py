from copy import deepcopy
from datetime import UTC, datetime, timedelta
from itertools import islice

import numpy as np
import pytest
import torch

from floorcast.eventlog import Event
from floorcast.training import fitting, long_cases
from floorcast.training.examples import Examples, History
from floorcast.training.scoring import Outcomes

START = datetime(2025, 1, 6, tzinfo=UTC)
STEPS = ["Sawing", "Turning", "Grinding", "Packing"]


def history(*lengths):
    traces = [
        [Event(f"{case}", STEPS[n % 4], START + timedelta(hours=case + n)) for n in range(length)]
        for case, length in enumerate(lengths)
    ]
    return History.of(traces, [False] * len(traces))


def test_pieces_hold_each_event_once_and_come_to_the_contexts_of_whole_cases(model):
    examples, cases = Examples(history(70, 3, 32, 17), model, torch.device("cpu")), np.arange(4)
    examples.rows.weight.copy_(torch.arange(len(examples.events)))  # It tells the rows apart.
    network = deepcopy(model.network).float()
    origin, whole = fitting.forward(network, examples, cases)
    cut = long_cases.Pieces(examples, cases, network.state_size)
    # Each batch holds all the pieces, so a state comes one piece further with each.
    for rows, sizes, pieces in islice(cut.shuffled(1000, np.random.default_rng(0)), 5):
        contexts, states = network.advance(
            rows.codes, rows.numbers, sizes, cut.states_before(pieces)
        )
        cut.keep_states_after(pieces, states)
    assert len(sizes) == long_cases.PIECE_STEPS
    assert sorted(rows.weight.tolist()) == sorted(origin)
    assert torch.allclose(contexts[rows.weight.argsort()], whole[origin.argsort()], atol=1e-4)


@pytest.mark.parametrize(
    ("lengths", "waves"),
    [((500, 500), 16), ((10,) * 100 + (500,), 16), ((10,) * 100 + (100,), 100)],
)
def test_only_a_log_of_long_cases_is_learned_in_pieces(model, monkeypatch, lengths, waves):
    examples, network = Examples(history(*lengths), model, torch.device("cpu")), model.network
    seen, advance = [], type(network).advance
    monkeypatch.setattr(type(network), "advance", lambda *a: seen.append(len(a[3])) or advance(*a))
    network, cases = deepcopy(network).float().requires_grad_(), np.arange(len(lengths))
    list(islice(fitting.fit(network, examples, cases, network.config, seed=0), 2))
    assert max(seen) == waves


def test_a_share_of_long_cases_is_scored_with_every_step_of_a_repeating_route():
    lengths = np.array([2000, 2000])
    share = long_cases.scored_share(lengths)
    outcomes = Outcomes(history(*lengths), np.arange(2), share)
    assert len(outcomes) == pytest.approx(630, rel=0.02)
    counts = [outcomes.activity.count(step) for step in STEPS]
    assert min(counts) > 0.9 * max(counts)
    assert long_cases.scored_share(np.array([100, 100])) == 1
