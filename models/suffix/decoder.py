"""Turns a batch's estimates into forecasts: a route, the plan and the rules, then step times."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from floorcast.eventlog import Event
from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.end_rule import EndRule
from floorcast.models.dating import around_median
from floorcast.models.floor.blending import FloorBlend
from floorcast.models.inference import WorkEstimates
from floorcast.models.model import Model
from floorcast.models.quantiles import MEDIAN
from floorcast.models.suffix.effects import DELAY, adjusted_chances
from floorcast.models.suffix.ending import RouteEnding
from floorcast.models.suffix.planned import PlanFollower, PlanProgress
from floorcast.models.suffix.route import Route
from floorcast.models.suffix.route_repair import RouteRepair, RuleResult
from floorcast.models.suffix.search import BeamSearch, SearchRows
from floorcast.models.suffix.settings import DecodingSettings
from floorcast.models.suffix.time_conditions import meet_time_conditions
from floorcast.models.suffix.timing import RouteTimer, Times
from floorcast.models.suffix.untimed_route import RouteBuilder, UntimedRoute, with_times
from floorcast.rules.monitor import RuleState, microseconds
from floorcast.rules.rulebook import NO_RULES, Rulebook

NEXT_ACTIVITIES = 5


class Forecasts(NamedTuple):
    """A batch's forecasts, as columns.

    Seconds are on the wall clock, from each event. Work is the same times before they were dated.
    Closures ahead do not change it, unless a rule's time condition has set the dates.
    """

    next_activities: Ints  # [events, ranks]: indices into `SuffixDecoder.activities`, best first.
    next_probabilities: Floats  # [events, ranks]: zero for what the rules do not allow.
    end_probability: Floats
    next_seconds: Floats  # [events, levels]
    remaining_seconds: Floats  # [events, levels]
    routes: list[UntimedRoute]
    step_seconds: Floats  # The times of all the routes' steps, end to end.
    rule_results: list[RuleResult] | None
    next_work: Floats
    remaining_work: Floats
    step_work: Floats
    own_steps: Floats  # Each event's time, or NaN if it opens no shift. See `own_step_times`.
    moved_rows: Collection[int]  # Those whose steps a rule's time condition has dated.

    @property
    def suffixes(self) -> list[Route]:
        return list(self.each_suffix())

    def each_suffix(self) -> Iterator[Route]:
        return with_times(self.routes, self.step_seconds)


class UnmetEnd(NamedTuple):
    """An end rule, and which of a batch's cases have not met it."""

    rule: EndRule
    rows: Bools


class SuffixDecoder:
    """Chooses each case's remaining route, and makes the rest of its forecast agree with it."""

    def __init__(self, model: Model, rules: Rulebook | None, settings: DecodingSettings) -> None:
        vocabulary, stats = model.card.vocabulary, model.card.habits
        self.rules = rules
        self._resources = np.array([None, *vocabulary.resources], dtype=object)
        self._builder = RouteBuilder(model.shortlist.routes, stats, settings.suffix_resources)
        self._repair = RouteRepair(rules or NO_RULES, vocabulary, stats, self._builder, settings)
        self.monitor = self._repair.monitor
        self.activities = np.array(self._repair.activities, dtype=object)
        self.plan_follower = PlanFollower(stats, self._builder, vocabulary.activities)
        self._ending = lru_cache(1)(lambda rule: RouteEnding(rule, stats, self._builder))
        self.search = (
            None if settings.decoder == "shortlist" else BeamSearch(model, self._repair, settings)
        )

    def decode(
        self,
        estimates: WorkEstimates,
        timer: RouteTimer,
        events: Sequence[Event],
        rule_states: Sequence[RuleState],
        search_from: SearchRows | None,
        plans: Mapping[int, PlanProgress] | None = None,
        unmet: UnmetEnd | None = None,
        floor: FloorBlend | None = None,
    ) -> Forecasts:
        """The forecast after each event. Rules need `rule_states`, and a search `search_from`."""
        last_activities = [event.activity for event in events]
        # `expected` takes no account of the rules, and so shows which of them are at risk.
        routes = expected = list(
            map(
                self._builder.from_shortlist,
                estimates.route.tolist(),
                last_activities,
                [event.resource for event in events],
                self._resources[estimates.next_resource].tolist(),
            )
        )
        untimed_states = rule_states if self.rules else [self.monitor.start] * len(events)
        if self.monitor.is_timed:
            nows = [microseconds(event.timestamp) for event in events]
            untimed_states = list(map(self.monitor.untimed, rule_states, nows))
        if self.search and search_from:
            options = {state: self._repair.options(state) for state in set(untimed_states)}
            found = self.search.routes(search_from, [options[state] for state in untimed_states])
            routes = list(map(self._builder.from_steps, found))
        if unmet:
            estimates = estimates._replace(end_probability=estimates.end_probability * ~unmet.rows)
            complete = self._ending(unmet.rule).complete
            for row in np.flatnonzero(unmet.rows).tolist():
                routes[row] = complete(routes[row], last_activities[row])
                if expected is not routes:
                    expected[row] = complete(expected[row], last_activities[row])
        # A planned route comes before the rules, so that the rules have the last word.
        if plans:
            estimates, routes = self._follow_plans(estimates, timer, routes, plans)
            expected = [routes[row] if row in plans else each for row, each in enumerate(expected)]
        if not self.rules or not events:
            estimates, routes = floor(estimates, routes, timer) if floor else (estimates, routes)
            return _forecasts(estimates, timer, routes, None, {})

        ends = (estimates.end_probability > 0.5).tolist()
        repaired = list(
            map(self._repair.repair, untimed_states, routes, expected, last_activities, ends)
        )
        delays = np.array([[each.effects[DELAY]] for each in repaired]) * timer.work_scale
        estimates = estimates._replace(remaining_work=estimates.remaining_work + delays)
        if floor:
            estimates, routes = floor(estimates, [each.route for each in repaired], timer)
            repaired = [each._replace(route=r) for each, r in zip(repaired, routes, strict=True)]
        moved: dict[int, Floats] = {}
        if self.monitor.is_timed:
            repaired, moved = meet_time_conditions(
                self._repair, repaired, rule_states, expected, ends, nows, estimates, timer
            )
        routes, results, _, _, effects = map(list, zip(*repaired, strict=True))
        estimates = _under_rules(estimates, np.array(effects), routes)
        return _forecasts(estimates, timer, routes, results, moved)

    def _follow_plans(
        self,
        estimates: WorkEstimates,
        timer: RouteTimer,
        routes: list[UntimedRoute],
        plans: Mapping[int, PlanProgress],
    ) -> tuple[WorkEstimates, list[UntimedRoute]]:
        """The estimates and the routes, with the rows that have a plan brought into line."""
        rows, routes, effect_rows = list(plans), routes.copy(), []
        for row, progress in plans.items():
            routes[row], effect_row = self.plan_follower.follow(progress, routes[row])
            effect_rows.append(effect_row)
        effects = np.array(effect_rows)
        chances, end = estimates.chances.copy(), estimates.end_probability.copy()
        chances[rows], end[rows] = adjusted_chances(chances[rows], end[rows], effects)

        remaining, delays = estimates.remaining_work.copy(), effects[:, DELAY, None]
        # A short plan takes off half of the model's time at most.
        remaining[rows] += np.maximum(delays * timer.work_scale, -remaining[rows] / 2)
        adjusted = estimates._replace(
            chances=chances, end_probability=end, remaining_work=remaining
        )
        return adjusted, routes


def _under_rules(
    estimates: WorkEstimates, effects: Floats, routes: list[UntimedRoute]
) -> WorkEstimates:
    """The estimates after the rules' effects. A case with an empty route has no time left."""
    chances, end = adjusted_chances(estimates.chances, estimates.end_probability, effects)
    goes_on = np.array([[bool(route.activities)] for route in routes])
    return estimates._replace(
        chances=chances,
        end_probability=end,
        next_work=estimates.next_work * goes_on,
        remaining_work=estimates.remaining_work * goes_on,
    )


def _forecasts(
    estimates: WorkEstimates,
    timer: RouteTimer,
    routes: list[UntimedRoute],
    results: list[RuleResult] | None,
    moved: Mapping[int, Floats],
) -> Forecasts:
    """Ranks the next activities and dates the work. `moved` has the step times that rules set."""
    chances, end, next_work, remaining_work, *_ = estimates
    best = torch.from_numpy(chances).topk(min(NEXT_ACTIVITIES, chances.shape[1]))
    work = timer.work(routes, next_work, remaining_work)
    seconds = (
        _with_moved_steps(timer, routes, work, moved) if moved else timer.seconds(routes, work)
    )
    return Forecasts(
        best.indices.numpy(),
        best.values.numpy(),
        end,
        seconds.next_step,
        seconds.remaining,
        routes,
        seconds.steps,
        results,
        *work,
        timer.own_steps,
        moved.keys(),
    )


def _with_moved_steps(
    timer: RouteTimer, routes: list[UntimedRoute], work: Times, moved: Mapping[int, Floats]
) -> Times:
    """The seconds of forecasts in which rules have moved steps. `work` follows them, in place."""
    rows, ends = list(moved), np.cumsum([len(route.activities) for route in routes])
    lengths, given = np.array(list(map(len, moved.values()))), np.concatenate([*moved.values()])
    cases, lasts = np.repeat(rows, lengths), lengths.cumsum() - 1
    steps = np.arange(len(given)) + (ends[rows] - 1 - lasts).repeat(lengths)
    starts = timer.starts[cases]
    taken = timer.working_time.work_between(starts, starts + given, timer.own_steps[cases])
    work.steps[steps] = taken
    # A rule may put the finish off. A deadline does not make the case any quicker.
    delays = (taken[lasts] - work.remaining[rows, MEDIAN]).clip(0)
    work.remaining[rows] += delays[:, None]
    seconds = timer.seconds(routes, work)
    seconds.steps[steps] = given
    finish = np.where(delays > 0, given[lasts], seconds.remaining[rows, MEDIAN])
    seconds.remaining[rows] = around_median(seconds.remaining[rows], finish)
    np.minimum(seconds.next_step, seconds.remaining, out=seconds.next_step)
    return seconds
