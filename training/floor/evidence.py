"""Learns the floor, and lets it count as far as it helps on cases that training held out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.models import Model
from floorcast.models.floor.floor_model import FloorModel, FloorWeight, Spread
from floorcast.models.floor.settings import FloorSettings
from floorcast.models.floor.snapshot import blended
from floorcast.models.quantiles import LEVELS, MEDIAN, REPORTED
from floorcast.training.examples import History
from floorcast.training.floor.centres import learn_floor
from floorcast.training.floor.playing import Played, play_floor
from floorcast.training.floor.surprises import learn_surprises
from floorcast.training.scoring import ForecastTable, Outcomes

PLAYED_EVENTS = 12_000
MIN_HELD_OUT_EVENTS = 200
MIN_GAIN = 0.05  # The simulation takes time, so it must lower the error by this share.
SHARES = np.arange(11) / 10
EVENTS_A_KNOT, MOST_KNOTS = 400, 8


class WeighedFloor(NamedTuple):
    floor: FloorModel
    on_trial: FloorModel
    """The same as it was learned before the held-out cases, so that they can score it."""


def fit_floor(
    model: Model,
    history: History,
    held_out: Ints,
    released: Mapping[str, float],
    settings: FloorSettings,
) -> WeighedFloor:
    """`history` must have every case of its time, and `model` must not know those held out."""
    traces, hours, vocabulary = history.traces, model.working_time(), model.card.vocabulary
    floor = learn_floor(traces, history.unfinished, released, vocabulary, hours, settings)
    if not can_be_tried(floor, history, held_out):
        return WeighedFloor(floor, floor)
    cut = traces[held_out[0]][0].timestamp
    before = [[e for e in trace if e.timestamp <= cut] for trace in traces[: held_out[0] + 1]]
    unfinished = [
        history.unfinished[n] or len(each) < len(traces[n]) for n, each in enumerate(before)
    ]
    on_trial = learn_floor(before, unfinished, released, vocabulary, hours, settings)
    return weigh_floor(model, history, held_out, floor, on_trial)


def can_be_tried(floor: FloorModel, history: History, held_out: Ints) -> bool:
    return bool(floor.centres) and history.event_count(held_out) >= MIN_HELD_OUT_EVENTS


def weigh_floor(
    model: Model, history: History, held_out: Ints, floor: FloorModel, on_trial: FloorModel
) -> WeighedFloor:
    """Gives both floors the weights that `on_trial` earns on the held-out cases."""
    traces = history.traces
    finished = [traces[case] for case in range(held_out[0]) if not history.unfinished[case]]
    floor.surprises = on_trial.surprises = learn_surprises(model, finished)
    times = np.sort([event.timestamp.timestamp() for trace in traces for event in trace])
    until = max(traces[case][-1].timestamp.timestamp() for case in held_out)
    last = times.searchsorted(traces[held_out[-1]][0].timestamp.timestamp())
    since = times[max(last - PLAYED_EVENTS, len(times) // 10)]
    played = play_floor(model, on_trial, traces, since, min(until, times[-1]))
    truths = _truths(model, history, played)
    is_known = ~np.isnan(truths[1]) & (played.case <= held_out[-1])
    is_held_out = is_known & np.isin(played.case, held_out)
    is_earlier = is_known & ~is_held_out
    if not (on_trial.centres and is_held_out.any()):
        return WeighedFloor(floor, floor)

    tried, final, gains = [], [], []
    for own, simulated, usual, truth in zip(*played[2:], truths, strict=True):
        spread, usual_spread = (_fit_spread(each, truth, is_earlier) for each in (simulated, usual))
        share, gain = _fit_share(
            own, spread(simulated), usual_spread(usual), truth, is_held_out, is_earlier
        )
        tried.append(FloorWeight(share, spread))
        final.append(FloorWeight(share, _fit_spread(simulated, truth, is_known)))
        gains.append(gain)
    floor.gain = gains[1]
    if tried[1].share:
        (on_trial.next_time, on_trial.remaining), (floor.next_time, floor.remaining) = tried, final
    return WeighedFloor(floor, on_trial)


def with_floor(
    table: ForecastTable, model: Model, floor: FloorModel | None, outcomes: Outcomes
) -> ForecastTable:
    """The model's forecasts for these outcomes, with the share that this floor has in them."""
    if not (floor and floor.is_proven and len(outcomes)):
        return table
    traces, cases, hours = outcomes.history.traces, outcomes.cases, model.working_time()
    times = np.array(
        [outcomes.traces[t][p - 1].timestamp.timestamp() for t, p in outcomes.prefixes()]
    )
    played = play_floor(model, floor, traces, times.min(), times.max())
    row_of = {pair: row for row, pair in enumerate(zip(played.case, played.position, strict=True))}
    rows = [row_of[cases[trace], position] for trace, position in outcomes.prefixes()]
    seconds, works = [], []
    for own, simulated, weight in zip(played.own, played.simulated, floor.weights, strict=True):
        work = blended(own[rows], weight.spread(simulated[rows]), weight.share)[:, REPORTED]
        works.append(work)
        seconds.append(hours.date_after(times, work, times) - times[:, None])
    table = table._replace(next_work=np.minimum(*works), remaining_work=works[1])
    return table._replace(next_seconds=np.minimum(*seconds), remaining_seconds=seconds[1])


def _truths(model: Model, history: History, played: Played) -> Floats:
    """[2, events]: the work to the next step and to the end, or NaN if there is no such end."""
    moments = []
    for case, position in zip(played.case.tolist(), played.position.tolist(), strict=True):
        trace = history.traces[case]
        goes_on = position < len(trace) and not history.unfinished[case]
        steps = (position - 1, position, -1) if goes_on else ()
        moments.append([trace[step].timestamp.timestamp() for step in steps] or [np.nan] * 3)
    worked = model.working_time().worked(np.transpose(moments))
    truths: Floats = worked[1:] - worked[0]
    return truths


def _fit_spread(simulated: Floats, truth: Floats, is_used: Bools) -> Spread:
    """The quantiles of the truth over the simulated time, for short times and for long ones."""
    rows = np.flatnonzero(is_used & (simulated > 0))
    if len(rows) < EVENTS_A_KNOT:
        return Spread()
    groups = np.array_split(
        rows[simulated[rows].argsort()], min(len(rows) // EVENTS_A_KNOT, MOST_KNOTS)
    )
    ratios = [np.quantile(truth[each] / simulated[each], LEVELS).round(4) for each in groups]
    seconds = tuple(float(np.median(simulated[each])) for each in groups)
    return Spread(seconds, tuple(tuple(each.tolist()) for each in ratios))


def _fit_share(
    own: Floats,
    simulated: Floats,
    usual: Floats,
    truth: Floats,
    is_held_out: Bools,
    is_earlier: Bools,
) -> tuple[float, float]:
    """The floor's share, or 0 if it does not clearly help, and its gain on the held-out cases.

    The other members have learned the earlier cases. What the floor wins even there, it keeps.
    A gain that the `usual` load brings as well is luck or drift, and says nothing for the queues.
    """
    errors, blind_errors = (
        np.abs([blended(own, each, share)[:, MEDIAN] - truth for share in SHARES])
        for each in (simulated, usual)
    )
    held_out, earlier = errors[:, is_held_out].sum(1), errors[:, is_earlier].sum(1)
    best = max(held_out.argmin(), earlier.argmin())
    gain = _gain(held_out[best], blind_errors[:, is_held_out].sum(1).min())
    # The held-out cases may be few, so the queues must also explain the whole time that was played.
    overall = _gain(held_out[-1] + earlier[-1], blind_errors[-1, is_held_out | is_earlier].sum())
    return float(SHARES[best] * (min(gain, overall) >= MIN_GAIN)), gain


def _gain(error: float, other: float) -> float:
    return float((other - error) / max(other, 1))
