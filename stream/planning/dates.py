"""The orders' dates in a situation, and how they differ from those in another.

A scenario's forecast is the order's own, moved by what the simulation gives with the scenario less
what it gives without. Both have the same luck, so whatever the scenario does not touch stays.
"""

from functools import cached_property
from itertools import compress
from math import inf

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats
from floorcast.eventlog.durations import DAY, HOUR, as_datetime
from floorcast.models.floor.snapshot import Walk, trimmed_mean
from floorcast.models.quantiles import LEVELS, MEDIAN, late_probability
from floorcast.stream.engine.outlook import (
    LATEST,
    CurrentForecasts,
    Outlook,
    current_forecasts,
    outlooks_with,
)
from floorcast.stream.planning.answers import Lateness, OrderChange
from floorcast.stream.planning.situation import Situation

LEAST_CHANGE = HOUR
"""An order that moves by less is not listed among the gains and losses."""
EARLY_RUN = 0.1
_SHARES = np.diff(np.r_[0, (LEVELS[1:] + LEVELS[:-1]) / 2, 1])  # What each quantile stands for.


class OrderDates:
    """Arrays have a row for each of the situation's cases."""

    def __init__(self, situation: Situation, current: CurrentForecasts, threshold: float) -> None:
        self.situation, self.current, self._threshold = situation, current, threshold
        self._due = np.array([times.due for times in situation.times])
        self.counts: Bools = np.isin(situation.states, ("open", "held"))
        """A dormant or probably done order would only add days late that no move can save."""

    @classmethod
    def on_the_board(cls, situation: Situation, threshold: float) -> "OrderDates":
        """The dates that the board shows, which need no simulation."""
        forecasts = [case.forecast for case in situation.cases if case.forecast]
        now, snapshot = (
            np.full(len(forecasts), situation.clock.timestamp()),
            situation.floor.snapshot,
        )
        current = current_forecasts(forecasts, situation.times, now, situation.hours, snapshot)
        return cls(situation, current, threshold)

    def moved(self, plain: Situation, scenario: Situation) -> "OrderDates":
        """These dates, which hold on the `plain` floor, as the scenario would change them."""
        own, times = self.current, self.situation.times
        if scenario is plain or not times:
            return OrderDates(scenario, own, self._threshold)
        work = moved = plain.hours.work_between(own.start, own.finish, own.own_steps)
        current = own
        if plain.simulation.floor.centres:
            moved, walk = self._moved_work(work, plain, scenario)
            current = own._replace(walked_rows=np.arange(len(times)), walk=walk)

        was, will_be = self._on_clock(plain, work), self._on_clock(scenario, moved)
        is_moved = (abs(will_be[0] - was[0]) >= 1).any(1, keepdims=True)
        finish = np.where(is_moved, will_be[0].round(), own.finish)
        goes_on = 1 - np.array([each.end_probability for each in times])
        risk = (own.late_probability + goes_on * (will_be[1] - was[1])).clip(0, 1).round(4)
        current = current._replace(finish=finish, late_probability=risk)
        return OrderDates(scenario, current, self._threshold)

    def _moved_work(
        self, work: Floats, plain: Situation, scenario: Situation
    ) -> tuple[Floats, Walk]:
        """The quantiles of the work to each order's end under the scenario, and its walk there."""
        starts, own = self.current.start, self.situation
        is_held, places = np.array([each.held for each in own.times]), plain.rows_of(own.cases)
        was_held = np.append(plain.states == "held", False)[places]
        walk = scenario.walk(scenario.jobs, starts, is_held)
        before = plain.walk(own.jobs, starts, is_held).next_and_last()[1]
        after, earliest = walk.next_and_last()[1], walk.next_and_last()[1]
        rows = np.flatnonzero(scenario.first_steps >= 0)
        ends = scenario.ends(rows, starts[rows])
        earliest[rows] = np.quantile(ends, EARLY_RUN, axis=0)

        # A snapshot blurs the edge of an outage, so an order that is in both is read off the runs.
        was_running = set(map(id, compress(plain.cases, plain.first_steps >= 0)))
        is_same = np.array([id(own.cases[row]) in was_running for row in rows], bool)
        same, runs = rows[is_same], min(len(ends), len(plain.turns))
        before[same] = trimmed_mean(plain.ends(places[same], starts[same])[:runs])
        after[same] = trimmed_mean(ends[:runs, is_same])
        # A new order has no forecast on the board, so its runs count as far as the floor is proven.
        if (is_new := places[rows] < 0).any():
            new, share = rows[is_new], plain.simulation.floor.remaining.share
            before[new] += share * (work[new, MEDIAN] - before[new])
            after[new] = trimmed_mean(ends[:, is_new]) + share * plain.unseen_work

        # An order that is put on hold must not gain from its own absence in the queues.
        after = np.where(is_held & ~was_held, np.maximum(after, before), after)

        delay, median = (after - before)[:, None], work[:, [MEDIAN]]
        # The range widens as a sum of chance waits does, but no luck gets an order past an outage.
        later = median + delay + (work - median) * np.sqrt(1 + delay.clip(0) / (median + HOUR))
        later = np.maximum(later, np.minimum(earliest[:, None], work + 2 * delay))
        # A gain is a share of the work that is left, so that it cannot exceed that.
        sooner = work * ((after + 1) / (before + 1))[:, None]
        return np.where(delay < 0, sooner, later), walk

    def _on_clock(self, situation: Situation, work: Floats) -> tuple[Floats, Floats]:
        """The finishes and the risks that this work has in the situation's working hours."""
        start, own_steps, hours = self.current.start, self.current.own_steps, situation.hours
        slack = hours.work_between(start, np.maximum(self._due, start), own_steps)
        risk = late_probability(work, np.where(self._due < start, -1, slack), np.ones(len(start)))
        return hours.date_after(start, work, own_steps), risk

    def outlooks(self) -> list[Outlook]:
        situation = self.situation
        return outlooks_with(situation.cases, situation.clock, self.current, situation.hours)

    @cached_property
    def days_late(self) -> Floats:
        """The days by which each order is expected to miss its due date."""
        past_due = (self.current.finish - self._due[:, None]).clip(0)
        return np.asarray(past_due @ _SHARES / DAY * self.counts)

    @cached_property
    def is_late(self) -> Bools:
        is_risky = self.current.late_probability >= self._threshold
        return np.asarray(is_risky & (self._due < inf) & self.counts)

    def lateness(self) -> Lateness:
        days = round(float(self.days_late.sum()), 2)
        return Lateness(int(self.counts.sum()), int(self.is_late.sum()), days)


class Differences:
    """A scenario's dates beside the plain ones. Rows are the scenario's orders."""

    def __init__(self, plain: OrderDates, scenario: OrderDates) -> None:
        self._plain, self.scenario = plain, scenario
        self._rows = plain.situation.rows_of(scenario.situation.cases)
        self._is_known = self._rows >= 0
        finish = scenario.current.finish[:, MEDIAN]
        self._slip = (finish - self._before(plain.current.finish[:, MEDIAN])) * self._is_known
        self.added_days: Floats = (
            scenario.days_late - self._before(plain.days_late)
        ) * self._is_known
        """The days late that each order gains. A new order has none."""

    def _before(self, values: np.ndarray) -> np.ndarray:
        return np.append(values, 0).take(self._rows)

    def gains(self) -> list[OrderChange]:
        return self._largest_first(self.scenario.counts & (self._slip <= -LEAST_CHANGE))

    def losses(self) -> list[OrderChange]:
        return self._largest_first(self.scenario.counts & (self._slip >= LEAST_CHANGE))

    def new_orders(self) -> list[OrderChange]:
        return self._largest_first(~self._is_known)

    def made_late(self) -> list[OrderChange]:
        was_on_time = self._is_known & (self._before(self._plain.is_late) == 0)
        return self._largest_first(self.scenario.is_late & was_on_time)

    def _largest_first(self, is_listed: Bools) -> list[OrderChange]:
        rows = np.flatnonzero(is_listed)
        return list(map(self.of_order, rows[np.argsort(-abs(self._slip[rows]), kind="stable")]))

    def of_order(self, row: int) -> OrderChange:
        def figures(dates: OrderDates, row: int) -> tuple[float, float | None]:
            finish, risk = dates.current.finish[row, MEDIAN], dates.current.late_probability[row]
            return min(finish, LATEST), float(risk) if dates.situation.cases[row].due else None

        case, (finish, risk) = self.scenario.situation.cases[row], figures(self.scenario, row)
        change = OrderChange(case.id, case.due, None, as_datetime(finish), 0, None, risk)
        if self._is_known[row]:
            finish, change.late_probability_before = figures(self._plain, self._rows[row])
            change.finish_before = as_datetime(finish)
            change.days = round(float(self._slip[row]) / DAY, 2)
        return change
