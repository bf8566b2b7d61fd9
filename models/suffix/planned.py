"""An order's planned route: how far the case has come along it, and what that makes of a suffix."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from floorcast.eventlog.arrays import Floats
from floorcast.models.suffix.effects import CHANCES, DELAY, DISPLACED, FIRST, MAY_END
from floorcast.models.suffix.transition_stats import END, TransitionStats
from floorcast.models.suffix.untimed_route import (
    CACHED_ROUTES,
    RouteBuilder,
    UntimedRoute,
    UntimedStep,
)

OFF_PLAN_SHARE = 0.05  # What is left of the chance of a step that would leave the plan.
# This share of a planned step's usual time is added if the model's route lacks the step. The model
# gave it up to even odds, so its times already hold about a quarter of it.
DELAY_SHARE = 0.75


class PlanProgress(NamedTuple):
    """How far a case has come along its planned route."""

    route: tuple[str, ...]
    done: int = 0
    """How many of its steps lie behind."""
    skipped: tuple[str, ...] = ()
    """Those of them that have not been booked."""
    unplanned: str | None = None
    """The first step that was neither planned nor rework."""


class PlanFollower:
    """Tracks cases along their planned routes, and fits the model's routes to those plans."""

    def __init__(
        self,
        stats: TransitionStats,
        builder: RouteBuilder,
        activities: Sequence[str],
    ) -> None:
        self._builder, self._activities = builder, activities
        self._usual_next = {
            activity: max(sorted(then.keys() - {activity}), key=then.__getitem__, default=activity)
            for activity, then in stats.follows.items()
        }
        self._follows = stats.follows
        self.follow = lru_cache(CACHED_ROUTES)(self._follow)

    def after(self, progress: PlanProgress, activity: str, has_order: bool = True) -> PlanProgress:
        """The progress after one more step.

        A step that has no order within its day skips nothing, since the others may yet be booked.
        """
        route, done, skipped, unplanned = progress
        if activity in skipped:
            return progress._replace(skipped=tuple(s for s in skipped if s != activity))
        if route[done : done + 1] == (activity,):
            return PlanProgress(route, done + 1, skipped, unplanned)
        if self._allows(progress, activity):
            return progress
        if activity in route:
            place = route.index(activity)
            return PlanProgress(
                route, place + 1, skipped + route[done:place] * has_order, unplanned
            )
        return PlanProgress(route, done, skipped, unplanned or activity)

    def _allows(self, progress: PlanProgress, activity: str) -> bool:
        """Whether the activity is the plan's next step, a repeat, rework or scrapping.

        Rework usually leads back to a step that is done, and scrapping to the end of the case.
        """
        route, done, _, _ = progress
        if activity in route:
            return activity in route[: done + 1]
        leads_to, behind = self._usual_next.get(activity), route[:done]
        if leads_to not in behind:
            return leads_to == END
        # Rework comes after the steps that it has done again. A step that the plan merely left out
        # leads to one of them too, but never comes after them.
        redone = behind[behind.index(leads_to) :]
        return any(activity in self._follows.get(step, ()) for step in redone)

    def _follow(
        self, progress: PlanProgress, proposed: UntimedRoute
    ) -> tuple[UntimedRoute, Floats]:
        """The model's route brought into line, and its row of effects."""
        route = self._builder.from_steps(tuple(self._steps_in_line(progress, proposed)))
        effects = np.ones(CHANCES + len(self._activities))
        effects[[DELAY, FIRST, DISPLACED]] = 0, -1, -1
        if not route.activities:  # The plan is done, and says nothing of a case that goes on.
            route = proposed
        else:
            effects[DELAY] = DELAY_SHARE * (route.usual_seconds - proposed.usual_seconds)
            # A planned step that the floor has never booked does not keep a case from ending.
            owed = self._usual_next.keys() & progress.route[progress.done :]
            effects[MAY_END] = OFF_PLAN_SHARE if owed else 1
            effects[CHANCES:] = [
                self._allows(progress, a) or OFF_PLAN_SHARE for a in self._activities
            ]
        known = (activity for activity in route.activities if activity in self._activities)
        effects[FIRST] = self._activities.index(next(known, self._activities[0]))
        return route, effects

    def _steps_in_line(
        self, progress: PlanProgress, proposed: UntimedRoute
    ) -> Iterator[UntimedStep]:
        """The proposed steps that the plan allows, with the planned ones that they lack."""
        route, is_astray = progress.route, False
        for activity, resource in zip(proposed.activities, proposed.resources, strict=True):
            follows_dropped = is_astray
            if activity in route:
                # After a dropped step, the repeats that it would have caused are dropped too.
                is_astray &= activity not in route[progress.done :]
            else:
                is_astray = not self._allows(progress, activity)
            if is_astray:
                continue
            done, progress = progress.done, self.after(progress, activity)
            yield from map(self._builder.usual_step, route[done : progress.done][:-1])
            ends = activity not in route and self._usual_next[activity] == END
            if ends and follows_dropped:  # It is the usual last step, and scraps nothing.
                yield from map(self._builder.usual_step, route[progress.done :])
            yield UntimedStep(activity, resource)
            if ends:
                return
        yield from map(self._builder.usual_step, route[progress.done :])
