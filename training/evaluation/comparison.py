"""Trains each contender on each fold, and scores them all on the same events."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch

from floorcast.eventlog import Calendar, FloorcastError, Log
from floorcast.eventlog.vocabulary import Vocabulary
from floorcast.models import Model, preset
from floorcast.models.floor.settings import FloorSettings
from floorcast.models.model import check_device
from floorcast.models.suffix.settings import DecodingSettings
from floorcast.rules import Rulebook
from floorcast.training import sampling, scoring
from floorcast.training.evaluation.fold_scores import FoldScorer
from floorcast.training.evaluation.results import Contender, Evaluation, Result
from floorcast.training.evaluation.splits import (
    TRAINING_PART,
    Split,
    SplitKind,
    history_of,
    split_log,
)
from floorcast.training.floor.evidence import with_floor
from floorcast.training.pipeline import Trained, train

UNFINISHED = (
    "{count:,} scored cases are unfinished. They count for as much as was seen of them, so errors "
    "are measured up to the end of the log, and the full ones are larger."
)
NO_FLOOR = "The floor is left out, since a fold lacks some of the orders that made its queues."


def evaluate(
    log: Log,
    *,
    presets: Sequence[str] = ("default",),
    overrides: Mapping[str, Any] = {},
    samples: Sequence[float] = (1,),
    samplers: Sequence[str] = (sampling.DEFAULT_SAMPLER,),
    split: SplitKind | None = None,
    rules: Rulebook | None = None,
    decoding: DecodingSettings | None = None,
    seed: int = 0,
    device: str = "auto",
    calendar: Calendar | None = None,
    keep_attributes: Collection[str] = (),
    floor_settings: FloorSettings | None = None,
    progress: Callable[[str, int, int], None] = lambda name, done, total: None,
) -> Evaluation:
    """Compares every preset at every sample size by every sampler, and the baselines."""
    configs = {name: preset(name, **overrides) for name in presets}
    contenders = _contenders(presets, samples, samplers)
    check_device(device)

    history = history_of(log, calendar)
    chosen = split_log(log, history, split)
    if floor_settings:
        floor_settings.check_activities(set(log.frame["activity"]))
        for fold in chosen.folds:
            floor_settings = floor_settings.only_for(set(fold.known.frame["activity"]))
    outcomes = [scoring.Outcomes(history, fold.scored) for fold in chosen.folds]
    if not any(activity for each in outcomes for activity in each.next_activity):
        raise FloorcastError("no scored case has a second step to forecast; try --split case")
    known = [history_of(fold.known, calendar, TRAINING_PART) for fold in chosen.folds]
    vocabulary = Vocabulary.learn(history.traces if rules else [])
    scorer = FoldScorer(known, outcomes, rules, vocabulary.steady)

    scored = np.concatenate([fold.scored for fold in chosen.folds])
    unfinished = sum(history.unfinished[case] for case in scored)
    notes = [chosen.description, *[UNFINISHED.format(count=unfinished)] * bool(unfinished)]
    if chosen.kind == "case" and any(config.floor for config in configs.values()):
        configs = {name: each.model_copy(update={"floor": False}) for name, each in configs.items()}
        notes.append(NO_FLOOR)
    if changed := ", ".join(f"{key}={value}" for key, value in overrides.items()):
        notes.append(f"Every preset was changed: {changed}.")
    if rules:
        notes += [f"In the rules, {note}." for note in rules.absent_names(history.traces)]
    serve = partial(scoring.served, rules=rules, settings=decoding)
    torch.optim.AdamW([torch.zeros(1)])  # The first optimizer loads code, which must not be timed.
    models, refusals = [], []
    for done, contender in enumerate(contenders):
        progress(contender.name, done, len(contenders))
        learn = partial(
            train,
            config=configs[contender.preset],
            sample=contender.sample,
            sampler=contender.sampler or sampling.DEFAULT_SAMPLER,
            seed=seed,
            device=device,
            calendar=calendar,
            keep_attributes=keep_attributes,
            floor_settings=floor_settings,
        )
        try:
            models.append(_train_and_score(contender, learn, serve, chosen, scorer))
        except FloorcastError as error:  # The others may have taken hours, so their results stay.
            refusals.append(f"{contender.name} could not be trained: {error}")
    if not models:
        raise FloorcastError(refusals[0])
    return Evaluation(
        cases=len(history.traces),
        events=sum(map(len, history.traces)),
        first_event=history.traces[0][0].timestamp,
        last_event=max(trace[-1].timestamp for trace in history.traces),
        seed=seed,
        split=chosen.kind,
        scored_cases=len(scored),
        unfinished_scored_cases=unfinished,
        notes=log.notes + notes + [f"{refusal}." for refusal in refusals],
        results=models + scorer.baselines(),
    )


def _contenders(
    presets: Sequence[str], samples: Sequence[float], samplers: Sequence[str]
) -> list[Contender]:
    for sample, sampler in product(samples, samplers):
        sampling.check(sample, sampler)
    if set(samples) == {1} and set(samplers) != {sampling.DEFAULT_SAMPLER}:
        raise FloorcastError(sampling.NO_SAMPLE_SIZE)
    contenders = (
        Contender(name, sample, sampler) if sample < 1 else Contender(name)
        for name, sample, sampler in product(presets, sorted(samples, reverse=True), samplers)
    )
    return list(dict.fromkeys(contenders))


def _train_and_score(
    contender: Contender,
    learn: Callable[[Log], Trained],
    serve: Callable[[Model, scoring.Outcomes], scoring.ForecastTable],
    split: Split,
    scorer: FoldScorer,
) -> Result:
    forecasts, spent = [], np.zeros(2)
    for fold, outcomes in zip(split.folds, scorer.folds, strict=True):
        spent -= time.perf_counter(), time.process_time()
        model = learn(fold.known).model
        spent += time.perf_counter(), time.process_time()
        forecasts.append(with_floor(serve(model, outcomes), model, model.card.floor, outcomes))
    result = scorer.result(contender.name, forecasts)
    result.model = contender
    result.training_seconds, result.training_cpu_seconds = (spent / len(forecasts)).tolist()
    return result
