"""From a log to a model, with its errors on cases that it was not shown."""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from itertools import islice
from math import ceil, inf
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch

from floorcast.eventlog import (
    Calendar,
    Event,
    FloorcastError,
    Log,
    LogFormat,
    hindsight_attributes,
)
from floorcast.eventlog.arrays import Ints
from floorcast.eventlog.censoring import usual_silence
from floorcast.eventlog.history import settled_traces
from floorcast.eventlog.vocabulary import Vocabulary
from floorcast.models import Model, ModelConfig
from floorcast.models.floor.settings import FloorSettings
from floorcast.models.model import ModelCard, pick_device
from floorcast.models.network.network import Network
from floorcast.training import scoring
from floorcast.training.blend_members import fit_members
from floorcast.training.calibrating import calibrate
from floorcast.training.ends import training_ends
from floorcast.training.examples import Examples, History, first_and_last_times
from floorcast.training.fitting import fit, initialise, mean_losses
from floorcast.training.floor import wording
from floorcast.training.floor.evidence import fit_floor, with_floor
from floorcast.training.held_out import HeldOutForecasts
from floorcast.training.long_cases import are_long, scored_share
from floorcast.training.sampling import (
    DEFAULT_SAMPLER,
    NO_SAMPLE_SIZE,
    sample_to_keep,
    select_cases,
)
from floorcast.training.scoring import Scores
from floorcast.training.search import differences
from floorcast.training.shortlisting import fit_shortlist
from floorcast.training.weighing import Evidence
from floorcast.training.working_hours import learn_working_hours

MIN_FINISHED_CASES = 5
HELD_OUT_SHARE = 0.15
MIN_ROUNDS = 6  # An earlier round can have the least loss by luck, with the routes half learned.
FINAL_FORGETTING = 2  # The last stage starts from good weights, so its average forgets little.
MIN_LOSS_RATIO = 1.02  # The model leans on an attribute if hiding it raises a loss so much.
FAR_WORSE = 1.5  # times the naive error. A smaller gap can be luck on a few cases.
LEFT_OUT = "Left out {name!r}: {why}. --keep-attribute brings it back."
SEARCHED = (
    "Tried {count} other settings. The best: {best}. "
    "The held-out cases chose them, so their figures flatter a little."
)

ProgressCallback = Callable[[str, int, int | None], None]
"""It is told the stage, the rounds done and, where it is known, how many there will be."""


@dataclass(frozen=True)
class Trained:
    """A new model, with its scores and the naive forecast's on the held-out cases."""

    model: Model
    held_out_cases: int
    scores: Scores
    naive_scores: Scores
    notes: list[str]

    @property
    def is_far_worse_than_naive(self) -> bool:
        ours, naive = self.scores, self.naive_scores
        return (
            ours.accuracy < naive.accuracy / FAR_WORSE
            or ours.next_error_seconds > FAR_WORSE * naive.next_error_seconds + 1
            or ours.remaining_error_seconds > FAR_WORSE * naive.remaining_error_seconds + 1
        )


def train(
    log: Log | Iterable[Event],
    *,
    config: ModelConfig | None = None,
    rivals: Sequence[ModelConfig] = (),
    sample: float = 1,
    sampler: str = DEFAULT_SAMPLER,
    seed: int = 0,
    device: str = "auto",
    calendar: Calendar | None = None,
    keep_attributes: Collection[str] = (),
    floor_settings: FloorSettings | None = None,
    progress: ProgressCallback = lambda stage, done, total: None,
) -> Trained:
    """Learns a model from a log.

    A first stage holds out the latest cases to find how long to train, how to weigh the blend and
    how to calibrate. A second stage goes on with every case, for half as long. Of `config` and its
    `rivals`, the one with the least loss on the held-out cases is taken.
    """
    if sample == 1 and sampler != DEFAULT_SAMPLER:
        raise FloorcastError(NO_SAMPLE_SIZE)
    config, floor_settings = config or ModelConfig(), floor_settings or FloorSettings()
    place = pick_device(device, config)
    log_format = log.format if isinstance(log, Log) else LogFormat()
    traces = (
        log.traces()
        if isinstance(log, Log)
        else settled_traces(sorted(log, key=attrgetter("timestamp")))
    )
    floor_settings.check_activities({event.activity for trace in traces for event in trace})
    ends, inferred_end = training_ends(traces, log_format, calendar)
    history = whole_history = History.of(traces, ends.unfinished)
    period, training_sample = _held_out(history), sample_to_keep(history, seed)
    known = history.only(np.delete(np.arange(len(traces)), period))
    history, everything, to_learn, held_out, weights = select_cases(
        history, period, sample, sampler, seed, whole_floor=bool(config.chart_size)
    )
    lengths = np.array([len(trace) for trace in history.traces])
    share = scored_share(lengths[held_out]) if are_long(lengths) else 1
    outcomes = scoring.Outcomes(history, held_out, share)
    leaking = hindsight_attributes(traces, ends.unfinished, log_format.timezone)
    left_out = {name: why for name, why in leaking.items() if name not in keep_attributes}
    notes = [f"{ends}.", *(LEFT_OUT.format(name=name, why=why) for name, why in left_out.items())]
    if inferred_end:
        notes.insert(1, str(inferred_end))
    notes += _notes_on_variety(traces)
    if sample < 1:
        notes.append(f"Trained on a sample of {len(everything):,} cases, drawn by {sampler}.")
    card = ModelCard(
        config=config,
        vocabulary=Vocabulary.learn(history.only(everything).traces, left_out),
        log_format=log_format,
        calendar=calendar,
        usual_silence=usual_silence(traces),
        forecasts_work=True,
        inferred_end=inferred_end,
        floor_settings=floor_settings,
    )
    floor_settings.check_priority(card.vocabulary.steady)
    hours = learn_working_hours(traces, log_format.timezone, calendar)

    def new_model(config: ModelConfig) -> tuple[Model, Examples]:
        torch.manual_seed(seed)
        learned = hours._asdict() if config.rhythm else {}
        model = Model(card.model_copy(update={"config": config, **learned})).to(place)
        examples = Examples(history, model, place)
        examples.rows.weight.copy_(torch.as_tensor(weights[examples.case]))
        initialise(model.network, examples)
        return model, examples

    with torch.random.fork_rng([place] if place.type == "cuda" else []):
        if rivals:
            losses = {}
            for done, each in enumerate([config, *rivals]):
                progress("Trying settings", done, len(rivals) + 1)
                model, examples = new_model(each)
                networks = fit(model.network, examples, to_learn, each, seed, sample)
                losses[each] = _stop_early(networks, examples, held_out, each.patience).loss
            progress("Trying settings", len(rivals) + 1, len(rivals) + 1)
            given, config = config, min(losses, key=losses.__getitem__)
            best = differences(given, config) or "the ones given"
            notes.append(SEARCHED.format(count=len(rivals), best=best))

        model, examples = new_model(config)
        networks = fit(model.network, examples, to_learn, config, seed, sample)
        loss, rounds, model.network = _stop_early(
            networks, examples, held_out, config.patience, progress
        )
        if loss == inf:
            raise FloorcastError("training diverged; try a lower --set learning_rate=...")
        fit_shortlist(model, examples, to_learn, seed)
        model.blend = fit_members(model, examples, to_learn, seed)
        evidence = Evidence(model, examples, held_out)
        forecasts = HeldOutForecasts(model, evidence, outcomes)
        table = forecasts.calibrated()
        usual = scoring.after_the_last_step(known, outcomes)
        model.card.calibration = calibrate(model, forecasts.raw(), usual, outcomes)
        if config.floor:
            progress("Simulating the floor", 0, 1)
            weighted = copy(model)
            weighted.blend = model.blend.weighted(evidence.weights())
            released = log.release_times() if isinstance(log, Log) else {}
            ids = {history.traces[case][0].case_id for case in held_out}
            cases = np.flatnonzero([trace[0].case_id in ids for trace in traces])
            floor, on_trial = fit_floor(weighted, whole_history, cases, released, floor_settings)
            on_the_floor = scoring.Outcomes(whole_history, cases, share)
            table = with_floor(table, weighted, on_trial, on_the_floor)
            model.card.floor = floor
            notes += wording.summary(floor)
            progress("Simulating the floor", 1, 1)
        if config.reads_attributes:
            some = history.only(examples.sample(held_out, 4000))
            model.card.leans_on = _leaned_on(model, some, place)

        examples.favour_recent_steps(config.recency)
        rounds = ceil(rounds / 2)
        final = fit(model.network, examples, everything, config, seed, sample, FINAL_FORGETTING)
        for done, model.network in enumerate(islice(final, rounds), 1):
            progress("Training on all cases", done, rounds)
        fit_shortlist(model, examples, everything, seed)
        model.blend = fit_members(model, examples, everything, seed).weighted(evidence.weights())
    model.training_sample = lambda: training_sample
    scores, naive = scoring.score(table, outcomes), scoring.score(usual, outcomes)
    return Trained(model.for_serving(place), len(held_out), scores, naive, notes)


def finished_cases(history: History, whose: str) -> Ints:
    """The finished cases of two steps or more. A history with too few is refused."""
    has_steps = np.array([len(trace) > 1 for trace in history.traces], dtype=bool)
    finished = np.flatnonzero(has_steps & ~np.array(history.unfinished, dtype=bool))
    if len(finished) < MIN_FINISHED_CASES:
        raise FloorcastError(
            f"{whose} has {len(finished)} finished cases of two steps or more, and learning takes "
            f"at least {MIN_FINISHED_CASES}; export a longer period, or check the case column"
        )
    return finished


def _held_out(history: History) -> Ints:
    """The latest cases that have had time to finish. Newer ones would show too little."""
    first, last = first_and_last_times(history.traces)
    finished = finished_cases(history, "the log")
    long_case = np.quantile((last - first)[finished], 0.8)
    old_enough = max(
        np.count_nonzero(first[finished] + long_case <= last.max()), len(finished) // 2
    )
    held = finished[:old_enough][-round(HELD_OUT_SHARE * len(finished)) :]
    return np.arange(held[0], held[-1] + 1)


def _notes_on_variety(traces: Sequence[Sequence[Event]]) -> list[str]:
    """Notes on what the log cannot teach, or an error if that is everything."""
    longest = [event.activity for event in max(traces, key=len)]
    one_route = all(
        event.activity == longest[step] for trace in traces for step, event in enumerate(trace)
    )
    no_time = all(trace[0].timestamp == trace[-1].timestamp for trace in traces)
    if one_route and no_time:
        raise FloorcastError(
            "the log is too uniform to learn from: every case takes the same steps, and no time "
            "passes between them; check the activity and timestamp columns"
        )
    if one_route:
        return ["Every case takes the same steps, so there is little but times to learn."]
    if no_time:
        return ["No time passes within a case, so all times will be 0; check the timestamp column."]
    return []


class BestRound(NamedTuple):
    loss: float
    rounds: int
    network: Network


def _stop_early(
    rounds: Iterable[Network],
    examples: Examples,
    cases: Ints,
    patience: int,
    progress: ProgressCallback = lambda stage, done, total: None,
) -> BestRound:
    """The round with the least loss on `cases`, once `patience` rounds have not beaten it."""
    best = None
    for done, network in enumerate(rounds, 1):
        progress("Finding how long to train", done, None)
        loss = float(mean_losses(network, examples, cases).sum().nan_to_num(inf, inf))
        if not best or loss < best.loss or best.rounds < MIN_ROUNDS:
            best = BestRound(loss, done, deepcopy(network))
        if done >= best.rounds + patience:
            break
    assert best
    return best


def _leaned_on(model: Model, history: History, device: torch.device) -> list[str]:
    """The attributes without which some task's loss is clearly higher."""

    def losses(hidden: str | None) -> torch.Tensor:
        examples = Examples(history, model, device, hidden)
        return mean_losses(model.network, examples, np.arange(len(history.traces)))

    usual = losses(None)
    return [
        name
        for name in model.featurizer.attributes
        if (losses(name) > MIN_LOSS_RATIO * usual).any()
    ]
