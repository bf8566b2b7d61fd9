"""Trains a challenger from the weights of the champion, which is the model being served."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from msgspec.structs import replace

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.vocabulary import MAX_VALUES, START, Trace, Vocabulary
from floorcast.models import Model
from floorcast.models.calibration import Calibration
from floorcast.training.blend_members import fit_members
from floorcast.training.examples import Examples
from floorcast.training.fitting import fit
from floorcast.training.retraining.pool import KnownCases
from floorcast.training.sampling import draw, sample_to_keep, spread
from floorcast.training.shortlisting import fit_shortlist

ROUNDS = 8
LEARNING_RATE_SHARE = 0.15  # of the learning rate that the model was first trained at
HALF_LIVES = 3  # in the recent period
PAST_WEIGHT = 0.25  # of all events together, regardless of age, beside that of the recent ones


def challenge(champion: Model, known: KnownCases, allowed: Ints, events: int, seed: int) -> Model:
    """Trains a challenger on about so many `events` of the `allowed` cases.

    It is not calibrated, and the members of its blend have no weights yet.
    """
    device = next(champion.parameters()).device
    chosen = _sample(known, allowed, events, seed)
    history, cases = known.history.only(chosen), np.arange(len(chosen))
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        model = _in_working_time(_with_new_names(champion, history.traces)).to(device)
        examples = Examples(history, model, device)
        examples.rows.weight.copy_(torch.as_tensor(_weights(known, chosen, examples)))
        config = model.card.config
        config = config.model_copy(
            update={"learning_rate": LEARNING_RATE_SHARE * config.learning_rate}
        )
        rounds = islice(fit(model.network, examples, cases, config, seed), ROUNDS)
        model.network = deque(rounds, maxlen=1).pop()
        fit_shortlist(model, examples, cases, seed)
        # Under the weights by age, the table and the trees would learn the last weeks by heart.
        examples.rows.weight.fill_(1)
        model.blend = fit_members(model, examples, cases, seed)

    seen = champion.training_sample().seen_with(known.hashes[chosen])
    model.training_sample = lambda: replace(
        sample_to_keep(known.history.only(allowed), seed), seen=seen
    )
    return model.for_serving(device)


def _sample(known: KnownCases, allowed: Ints, events: int, seed: int) -> Ints:
    """The cases that have moved lately, then the rare routes and an even draw of the rest."""
    history = known.history
    last = np.array([history.traces[case][-1].timestamp.timestamp() for case in allowed])
    is_live = known.is_gathered[allowed] & (last >= history.horizon - known.recent_seconds)
    live = spread(history, allowed[is_live], events * 2 // 3)
    if not len(rest := allowed[~is_live]):
        return live
    share = min(1, max(events - history.event_count(live), events / 3) / history.event_count(rest))
    past = history.only(rest)
    return np.union1d(live, rest[draw(past.traces, past.unfinished, share, seed=seed).cases])


def _weights(known: KnownCases, chosen: Ints, examples: Examples) -> Floats:
    """A weight for each event, by its own age. By its case's end, slow cases would weigh more."""
    time = np.array([event.timestamp.timestamp() for event in examples.events])
    age = (known.history.horizon - time).clip(0) / known.recent_seconds
    is_gathered = known.is_gathered[chosen][examples.case]
    # A stored case that ran beside the gathered ones and is not among them is from another log.
    is_ours = is_gathered | (time <= time[is_gathered].min())
    recency = is_ours * 0.5 ** (HALF_LIVES * age)
    weights: Floats = (recency / recency.mean() + PAST_WEIGHT) / (1 + PAST_WEIGHT)
    return weights


def _with_new_names(champion: Model, traces: Sequence[Trace]) -> Model:
    """The champion, with room for the activities, resources and values that are new."""
    old, found = champion.card.vocabulary, Vocabulary.learn(traces)
    new = old.model_copy(
        update={
            "activities": _joined(old.activities, found.activities),
            "resources": _joined(old.resources, found.resources),
            "categories": {
                name: _joined(values, found.categories.get(name, []))
                for name, values in old.categories.items()
            },
        }
    )
    model = Model(
        champion.card.model_copy(update={"vocabulary": new, "calibration": Calibration()})
    )
    places = {
        "table": _places(_codes(old), _codes(new)),
        "step_head": _places([*old.activities, None], [*new.activities, None]),  # None: the end
        "resource_head": _places([None, *old.resources], [None, *new.resources]),
    }
    weights = model.network.state_dict()
    for name, learned in champion.network.state_dict().items():
        layer, tensor = f".{name}".split(".")[-2], weights[name]
        if layer in places:
            # A new value starts as an unknown one reads, and as an unlikely answer.
            tensor.fill_(learned.min().item() if name.endswith("bias") else 0)
            tensor[places[layer]] = learned.to(tensor)
        else:
            tensor.copy_(learned)
    return model


def _in_working_time(model: Model) -> Model:
    """A model of format 1 made to count seconds of work, roughly. Training does the rest."""
    if model.card.forecasts_work:
        return model
    update = {"forecasts_work": True, "closed_hours": model.closed_hours()}
    moved = Model(model.card.model_copy(update=update))
    moved.network = model.network
    for head in (moved.network.next_time_head, moved.network.remaining_head):
        head.unit.mul_(moved.working_time().timetable.open_share)
    return moved


def _joined(old: list[str], found: list[str]) -> list[str]:
    """The old names, then the commonest of the new ones, up to a limit."""
    return list(dict.fromkeys([*old, *found]))[: 2 * MAX_VALUES]


def _codes(vocabulary: Vocabulary) -> list[object]:
    """What each row of an embedding stands for, in the featurizer's order."""
    return [
        None,
        *vocabulary.activities,
        START,
        *range(7),
        *((None, resource) for resource in vocabulary.resources),
        *((name, value) for name, values in vocabulary.categories.items() for value in values),
    ]


def _places(old: Sequence[object], new: Sequence[object]) -> list[int]:
    place = {name: number for number, name in enumerate(new)}
    return [place[name] for name in old]
