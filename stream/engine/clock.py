"""The second stage: the engine's one clock, which keeps event time in epoch seconds.

Accepted steps move it, never past the wall clock. While none comes, it runs on with the wall
clock. A step that lies far ahead may be mistyped or in the wrong zone, so the clock follows it
only once steps of other cases bear it out, or once the wall clock has run that long.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats
from floorcast.eventlog.durations import DAY, HOUR
from floorcast.eventlog.working_time import WorkingTime
from floorcast.stream.engine.floor import ClockState, Outage, StepTime
from floorcast.stream.engine.updates import CaseUpdates
from floorcast.stream.settings import EngineSettings

JUMP = 3 * HOUR
"""A step is far ahead if more working time than this lies before it. A weekend holds none."""
WITNESSES = 3
"""So many cases must have a step at or after a jump."""
GRACE = HOUR / 4
"""After a late message, the rest of its backlog has this long to arrive."""
KEPT = 100  # This bounds the steps ahead and the outages, and with them the floor's record.


class Watermark(NamedTuple):
    """What a runner says of the whole feed, when the engine sees only a part of it."""

    time: float = inf
    """Steps after this time may still be on their way. It is inf when no input waits."""
    latest_steps: Sequence[StepTime] = ()
    """The feed's last few steps, whichever engine has their cases."""


class FeedChange(NamedTuple):
    """The feed has fallen silent, or come back."""

    is_silent: bool
    silent_since: float
    time: float


@dataclass
class ClockReading:
    """What the clock tells the later stages about one batch."""

    now: float = -inf
    feed_times: Floats = field(default_factory=lambda: np.zeros(0))
    """By row, the time of the latest step that had moved the clock."""
    judged_at: Floats = field(default_factory=lambda: np.zeros(0))
    """By row, the time for which its case is judged. That is the message's own, if plausible."""
    silent_until: Floats = field(default_factory=lambda: np.zeros(0))
    """By row, how far its case is known to have been silent. An order does not show that, since
    the steps before it may not have been exported yet."""
    clock_times: Floats = field(default_factory=lambda: np.zeros(0))
    """By row, what the clock read just after it."""
    in_backlog: Bools = field(default_factory=lambda: np.zeros(0, bool))
    backfill_ends: Floats = field(default_factory=lambda: np.zeros(0))
    """As in the updates, but never past the wall clock."""
    silences_until: float = -inf
    """A case's silence up to this time is its own, and not the feed's."""
    deadlines_until: float = -inf
    backfills_until: float = -inf
    """A backfill that ends before this time has arrived whole."""
    outages: list[Outage] = field(default_factory=list)
    outages_ahead: dict[int, list[Outage]] = field(default_factory=dict)
    """For a row whose step is ahead of the clock, the outages before it if its time is right."""
    feed_changes: list[FeedChange] = field(default_factory=list)

    def sent_at(self, time: float, row: float) -> float:
        """The clock when an alert is sent: after its row or, for a timer, after `time`."""
        if 0 <= row < inf:
            return float(max(self.clock_times[int(row)], self.judged_at[int(row)]))
        first = self.passed_times.searchsorted(time, "right")
        return float(self.clock_times[first]) if first < len(self.clock_times) else self.now

    @cached_property
    def passed_times(self) -> Floats:
        return np.maximum.accumulate(self.feed_times)

    def outages_before(self, row: int) -> list[Outage]:
        known = [outage for outage in self.outages if outage.start < self.feed_times[row]]
        return known + self.outages_ahead.get(row, [])


class Clock:
    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings
        self.state = ClockState()
        # The rest holds for one call of `advance`.
        self._projected_now = -inf  # This is where the clock would be if it had only run on.
        self._sees_all = True  # It is False for an engine that has only a part of the feed.
        self._is_backfill = False  # This says whether the latest step was part of a backfill.
        self._has_arrival = False  # This says whether a plausible step has come.
        self._feed_changes: list[FeedChange] = []

    def use(self, working_time: WorkingTime, usual_silence: float) -> None:
        """`usual_silence` is the longest time with no step in an ordinary week."""
        self._working_time, self._usual_silence = working_time, usual_silence
        hours = self._settings.feed_silent_hours
        # The default adds a day, since a nightly export is up to a day behind.
        self._patience = hours * HOUR if hours else 1.5 * usual_silence + DAY

    def restore(self, stored: ClockState, is_alone: bool, was_stored: bool) -> None:
        """Takes up a partition's clock. `is_alone` says that the engine holds no other partition.

        The slowest stored clock counts, even one that has not started, since that partition's input
        is yet to come. A clock that was only worked out from its last steps is a lower bound.
        """
        own = self.state
        is_better = stored.last_step < own.last_step if was_stored else stored.now > own.now
        if is_alone or is_better:
            self.state = stored

    def advance(
        self, updates: CaseUpdates, wall: float, watermark: Watermark | None
    ) -> ClockReading:
        state, reading = self.state, ClockReading()
        limit = min(wall, watermark.time) if watermark else wall
        state.last_step = min(state.last_step, wall)
        state.last_arrival = min(state.last_arrival, wall)
        self._projected_now = min(max(state.now, state.last_step + wall - state.last_arrival), wall)
        self._feed_changes, self._sees_all = reading.feed_changes, watermark is None
        self._is_backfill = False
        self._follow_wall_clock(wall)
        self._has_arrival = False

        reading.in_backlog = self._find_backlog(updates, wall)
        elsewhere = sorted(watermark.latest_steps) if watermark else []
        newest = elsewhere[-1].time if elsewhere else -inf
        self._follow_rows(updates, limit, newest, reading)
        self._limit_rows(updates, wall, newest, reading)
        ahead = self._follow_elsewhere([step for step in elsewhere if step.time <= limit])
        self._release(ahead)

        if self._has_arrival:
            state.last_arrival = wall
        elif limit == wall:
            state.now = state.running(wall)
        state.now, state.wall = min(max(state.now, state.last_step), wall), wall
        self._set_limits(reading, wall - state.last_arrival, limit, ahead)
        if wall < state.backlog_until:  # Another source may yet bring the steps of silent cases.
            reading.silences_until = reading.deadlines_until = reading.backfills_until = -inf
        reading.backfill_ends = np.minimum(updates.backfill_ends, wall)
        return reading

    def _follow_wall_clock(self, wall: float) -> None:
        """Follows the steps ahead that the wall clock has reached, as if they had come on time."""
        state = self.state
        while state.steps_ahead and state.steps_ahead[0].time <= self._projected_now:
            time = state.steps_ahead.pop(0).time
            state.last_arrival = wall - (self._projected_now - time)
            self._move(time)

    def _follow_rows(
        self, updates: CaseUpdates, limit: float, newest: float, reading: ClockReading
    ) -> None:
        """`newest` is the feed's latest step, which a watermark may keep from the clock."""
        state, feed_times, unordered = self.state, [], list[StepTime]()
        judged_at = reading.judged_at = np.maximum(updates.since, updates.message_times)
        is_step = (updates.is_event & updates.is_message).tolist()
        is_backfill = (updates.backfill_ends > -inf).tolist()
        for row, time in enumerate(updates.message_times.tolist()):
            case_id = updates.cases[row].id
            if row in updates.notes.mended:  # It may have taken a step back that still waits.
                last = updates.times[row] if updates.positions[row] else -inf
                for waiting in (state.steps_ahead, unordered):
                    waiting[:] = [s for s in waiting if s.case_id != case_id or s.time <= last]
            if is_step[row]:
                self._is_backfill = is_backfill[row]
                if self._sees_all:
                    self._take(min(time, limit), case_id)
                else:  # Partitions take turns, so these move the clock only after the whole batch.
                    unordered.append(StepTime(time, case_id))
                if time > state.last_step and (self._sees_all or state.silent_since is not None):
                    reading.outages_ahead[row] = self._outages_until(time)
            elif self._is_far_ahead(judged_at[row]) and self._is_jump(newest, judged_at[row]):
                # An order that is dated far ahead is judged for the present.
                last = updates.times[row] if updates.positions[row] else -inf
                judged_at[row] = max(self._projected_now, state.last_step, last)
            feed_times.append(state.last_step)
        reading.feed_times = np.array(feed_times)
        reading.clock_times = np.maximum(np.maximum.accumulate(reading.feed_times), state.now)
        # A case that is mended or dated again is judged for the present, and a replayed copy for
        # the time of each of its messages.
        rows = [*updates.notes.mended, *updates.is_redated.nonzero()[0]]
        judged_at[rows] = np.maximum(updates.since[rows], reading.feed_times[rows])
        reading.feed_times[updates.is_replayed] = judged_at[updates.is_replayed]
        for time, case_id in sorted(unordered):
            self._take(min(time, limit), case_id)

    def _limit_rows(
        self, updates: CaseUpdates, wall: float, newest: float, reading: ClockReading
    ) -> None:
        """No case is judged for a time that has not come, or for a silence that is the feed's."""
        reading.silent_until = reading.judged_at = np.minimum(reading.judged_at, wall)
        if len(orders := (updates.is_message & ~updates.is_event).nonzero()[0]):
            latest_step = np.maximum(reading.feed_times[orders], newest)
            trusted = latest_step + self._settings.quiet_feed_hours * HOUR
            reading.silent_until = reading.judged_at.copy()
            reading.silent_until[orders] = np.minimum(
                reading.judged_at[orders], np.maximum(trusted, updates.since[orders])
            )

    def _find_backlog(self, updates: CaseUpdates, wall: float) -> Bools:
        """The rows of a backlog, which begins when old steps come after a wait, as in an export."""
        state, lag = self.state, max(self._settings.quiet_feed_hours, 1) * HOUR
        if wall - state.last_arrival > lag:
            steps = updates.message_times[updates.is_message & updates.is_event]
            if (steps < self._projected_now - lag).any():
                state.backlog_until, state.now = wall + GRACE, self._projected_now
        return np.asarray(updates.is_message & (wall < state.backlog_until))

    def _take(self, time: float, case_id: str) -> None:
        state = self.state
        if state.unconfirmed or state.last_step == -inf:
            self._confirm_start(time, case_id)
        # No step follows a backfill's last ones, so any gap short of `feed_silent` is accepted.
        is_ordinary = self._is_backfill and time - state.last_step <= self._patience
        if self._is_far_ahead(time) and not is_ordinary:
            state.steps_ahead = sorted([*state.steps_ahead, StepTime(time, case_id)])[-KEPT:]
            self._release([])
            return
        self._has_arrival = True
        if time > state.last_step:
            state.steps_ahead.clear()  # The plant is still at this time, so those steps were wrong.
            self._move(time)

    def _confirm_start(self, time: float, case_id: str) -> None:
        """The very first step sets the clock, but several cases far behind it take it back."""
        state = self.state
        if state.last_step == -inf:
            state.unconfirmed = {case_id: time}
        elif case_id not in state.unconfirmed:
            state.unconfirmed[case_id] = time
            if not self._is_jump(time, state.last_step):
                state.unconfirmed = {}
            elif len(state.unconfirmed) > WITNESSES:
                self._projected_now = state.now = state.last_step = time
                state.unconfirmed, state.steps_ahead, state.outages = {}, [], []

    def _follow_elsewhere(self, steps: list[StepTime]) -> list[StepTime]:
        """Follows steps of other engines' cases, and returns those that are far ahead."""
        ahead = []
        for step in steps:
            if self._is_far_ahead(step.time):
                ahead.append(step)
            else:
                self._move(step.time)
        return ahead

    def _release(self, others: list[StepTime]) -> None:
        """Follows each step ahead that is borne out, and then those that lie close after it."""
        waiting, has_moved = sorted([*self.state.steps_ahead, *others]), False
        while waiting and (
            waiting[0].time <= self.state.last_step
            or len({step.case_id for step in waiting}) >= WITNESSES
            or (has_moved and not self._is_far_ahead(waiting[0].time))
        ):
            self._move(waiting.pop(0).time)
            has_moved = True
        self.state.steps_ahead = [
            step for step in self.state.steps_ahead if step.time > self.state.last_step
        ]

    def _move(self, time: float) -> None:
        state = self.state
        if time <= state.last_step:
            return
        if time > self._feed_silent_at(state.last_step, time):
            # Under a watermark, a gap between this engine's steps may be filled elsewhere.
            if self._sees_all and not self._is_backfill:
                self._fall_silent()
            if self._sees_all or state.silent_since is not None:
                state.outages = [*state.outages, self._outage(state.last_step, time)][-KEPT:]
        if (since := state.silent_since) is not None:
            self._feed_changes.append(
                FeedChange(False, since, max(time, self._feed_silent_at(since, inf)))
            )
            state.silent_since = None
        state.last_step, self._has_arrival = time, True

    def _set_limits(
        self, reading: ClockReading, idle: float, limit: float, ahead: list[StepTime]
    ) -> None:
        """`idle` is the wall-clock seconds since a step arrived."""
        state = self.state
        reached = max(state.last_step, min(state.last_step + idle, limit))
        silent_at = self._feed_silent_at(state.last_step, reached)
        if reached > silent_at:
            self._fall_silent()
        reading.now, reading.outages = state.now, state.outages
        reading.deadlines_until = min(reached, silent_at)
        # One silent case shows little while all are: the feed may be down, or come in batches.
        trusted = state.last_step + self._settings.quiet_feed_hours * HOUR
        reading.silences_until = min(reading.deadlines_until, trusted)
        newest = max([state.last_step, *(step.time for step in [*state.steps_ahead, *ahead])])
        reading.backfills_until = max(state.last_step, min(newest + idle, limit))

    def _fall_silent(self) -> None:
        if self.state.silent_since is None:
            since = self.state.silent_since = self.state.last_step
            self._feed_changes.append(FeedChange(True, since, self._feed_silent_at(since, inf)))

    def _outages_until(self, time: float) -> list[Outage]:
        times = [
            self.state.last_step,
            *(s.time for s in self.state.steps_ahead if s.time < time),
            time,
        ]
        return [self._outage(a, b) for a, b in pairwise(times) if b > self._feed_silent_at(a, b)]

    def _outage(self, start: float, end: float) -> Outage:
        before, after = self._working_time.around_the_clock.worked([start, end]).tolist()
        return Outage(start, end, max(after - before - self._usual_silence, 0))

    def _feed_silent_at(self, last_step: float, time: float) -> float:
        """When the feed counts as silent. It is exact only if `time` is past it."""
        if last_step == -inf:
            return inf
        if time <= last_step + self._patience:
            return last_step + self._patience
        # A declared closure does not count.
        start, patience, no_step = np.array([[last_step], [self._patience], [np.nan]])
        return float(self._working_time.around_the_clock.date_after(start, patience, no_step)[0])

    def _is_far_ahead(self, time: float) -> bool:
        last = self.state.last_step
        return (
            time - last > JUMP
            and last > -inf
            and self._is_jump(max(last, self._projected_now), time)
        )

    def _is_jump(self, start: float, end: float) -> bool:
        if not JUMP < end - start < inf:
            return end - start > JUMP
        before, after = self._working_time.worked(np.array([start, end]))
        return bool(after - before > JUMP)
