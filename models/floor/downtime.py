"""When each machine does not work although the plant is open, and when it works extra.

Times are seconds of work on the plant's clock, from the present.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from math import inf
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from floorcast.eventlog import Availability
from floorcast.eventlog.arrays import Bools, Floats
from floorcast.eventlog.durations import HOUR, WEEK, as_datetime
from floorcast.eventlog.week import HOURS_IN_WEEK
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.floor_model import WorkCentre
from floorcast.models.floor.kernels import PERIOD
from floorcast.models.floor.machines import KEPT_HOURS, MachineState, bookings_by_hour
from floorcast.models.floor.silences import active_hours, continued, silent_hours

MOST_WEEKS = 30  # Further ahead, the idle hours are not laid out.


class Downtime:
    """Gathers the periods of a floor's machines, which it knows by their numbers.

    One more number stands for the office, which releases no order while the floor is silent.
    """

    def __init__(self, machines: int, now: float, hours: WorkingTime) -> None:
        self._now, self._hours, self._origin = now, hours, hours.worked(now)
        self._periods: list[list[tuple[float, float, float]]] = [[] for _ in range(machines + 1)]
        self._extra_shifts: list[list[tuple[float, float]]] = [[] for _ in self._periods]

    def declare(self, machine: int, messages: Iterable[Availability]) -> None:
        """Takes all of a machine's messages. An extra hour counts once, and an outage wins."""
        shifts, outages = self._extra_shifts[machine], list[tuple[float, float]]()
        for each in messages:
            if each.start and each.end and not each.withdrawn:
                span = each.start.timestamp(), each.end.timestamp()
                (shifts if each.available else outages).append(span)
        # An outage while the plant is closed costs no work.
        worked = self._worked(np.reshape(outages, (-1, 2))).tolist()
        self._periods[machine] += [(start, end, 0) for start, end in worked if start < end]
        # Only what is left of an extra shift still adds work.
        edges = np.unique(np.clip([*shifts, *outages], self._now, None))
        is_extra = _is_within(edges[:-1], shifts) & ~_is_within(edges[:-1], outages)
        starts = self._worked(edges)
        gains = np.diff(edges) - np.diff(starts)
        for start, gain in zip(starts[:-1][is_extra], gains[is_extra], strict=True):
            self._periods[machine].append((start, start, gain))

    def outages_end(self, horizon: float) -> float:
        """The horizon, put off by the outages that begin before it and end in sight."""
        usual = horizon
        for start, end, _ in sorted({each for own in self._periods for each in own}):
            if start < horizon and max(start, 0) < end < horizon + 4 * WEEK:
                horizon = max(horizon, end + usual)
        return horizon

    def add_idle_hours(
        self,
        centres: Sequence[WorkCentre],
        states: Iterable[MachineState],
        period: float,
        horizon: float,
    ) -> None:
        """Adds the hours that machines have off, and those in which the whole floor is silent."""
        timetable = self._hours.timetable
        weeks = min(1 + 3 * horizon / timetable.open_share / WEEK, MOST_WEEKS)
        steps = np.arange(1 - KEPT_HOURS, int(weeks * HOURS_IN_WEEK))
        moments = (self._now // HOUR + steps) * HOUR
        offset = as_datetime(self._now).astimezone(ZoneInfo(timetable.timezone)).utcoffset()
        local = ((moments + (offset or timedelta()).total_seconds()) // HOUR).astype(np.int64)
        is_active = active_hours(bookings_by_hour(states, self._now))
        worked = self._worked(moments)
        is_silent = silent_hours(is_active, worked, period)
        if not (is_silent.any() or any(centre.off_hours for centre in centres)):
            return
        is_idle = continued(is_silent, is_active, local)
        habits = [(c.runs_alone, c.off_hours.get(name)) for c in centres for name in c.machines]
        machines = zip(self._periods, [*habits, (False, None)], self._extra_shifts, strict=True)
        for own, (runs_alone, off), extra in machines:
            is_off = is_idle & (not runs_alone)
            if off:
                is_off |= np.isin(local % HOURS_IN_WEEK, off)
            if extra:
                is_off &= ~_is_within(moments + HOUR / 2, extra)
            is_off[[0, -1]] = False
            edges = worked[1:][is_off[1:] != is_off[:-1]].reshape(-1, 2)
            own += [(start, end, 0) for start, end in edges.tolist() if start < end]

    def table(self) -> np.ndarray:
        """[machines + 1, any] of `PERIOD`s by their start. Each row ends with one at inf."""
        width = 1 + max(map(len, self._periods), default=0)
        table = np.full((len(self._periods), width, 3), inf)
        for row, own in zip(table, self._periods, strict=True):
            if own:
                row[: len(own)] = sorted(own)
        return table.view(PERIOD)[..., 0]

    def _worked(self, moments: ArrayLike) -> Floats:
        worked: Floats = self._hours.worked(moments) - self._origin
        return worked


def _is_within(moments: Floats, spans: list[tuple[float, float]]) -> Bools:
    starts, ends = np.sort(np.reshape(spans, (-1, 2)), axis=0).T
    return np.asarray(starts.searchsorted(moments, "right") > ends.searchsorted(moments, "right"))
