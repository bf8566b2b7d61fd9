"""The obvious moves against lateness, of which the planner tries each as a scenario."""

from collections import Counter
from datetime import datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from floorcast.eventlog import Availability
from floorcast.eventlog.durations import DAY, as_datetime
from floorcast.eventlog.working_time import OWN_SHIFT
from floorcast.stream.planning.capacity import total_waits, waits_of
from floorcast.stream.planning.dates import OrderDates
from floorcast.stream.planning.messages import Rush
from floorcast.stream.planning.situation import Situation

TRIED_CENTRES, TRIED_ORDERS = 3, 3


class TriedMove(NamedTuple):
    title: str
    message: Rush | Availability


def moves_for_floor(dates: OrderDates, zone: ZoneInfo) -> list[TriedMove]:
    """Extra shifts where orders wait most, and rushing the orders that will be latest."""
    situation = dates.situation
    names = [centre.name for centre in situation.simulation.floor.centres]
    waits = Counter(dict(zip(names, total_waits(situation).tolist(), strict=True)))
    now = situation.clock.timestamp()
    # A rush cannot save more days than the order has before it.
    to_save = np.minimum(dates.days_late, (dates.current.finish.mean(1) - now) / DAY)
    to_save *= situation.first_steps >= 0
    latest = [row for row in np.argsort(-to_save, kind="stable")[:TRIED_ORDERS] if to_save[row] > 0]
    return _shifts(situation, waits, zone) + [_rush(situation.cases[row].id) for row in latest]


def moves_for_order(situation: Situation, row: int, zone: ZoneInfo) -> list[TriedMove]:
    """Rushing it, and extra shifts where it stays longest."""
    stays = Counter[str]()
    for step in waits_of(situation, row):
        if step.centre:
            stays.update({step.centre: step.wait_hours + step.work_hours})
    return [_rush(situation.cases[row].id), *_shifts(situation, stays, zone)]


def _rush(case_id: str) -> TriedMove:
    return TriedMove(f"Rush {case_id}", Rush(case_id))


def _shifts(situation: Situation, waits: Counter[str], zone: ZoneInfo) -> list[TriedMove]:
    if not (start := _next_free_day(situation, zone)):
        return []
    end = start + timedelta(seconds=OWN_SHIFT)
    when = f"on {start:%A, %Y-%m-%d} from {start:%H:%M} to {end:%H:%M}"
    return [
        TriedMove(
            f"Work an extra shift at {name} {when}",
            Availability(situation.clock, True, start, end, name),
        )
        for name, wait in waits.most_common(TRIED_CENTRES)
        if wait > 0
    ]


def _next_free_day(situation: Situation, zone: ZoneInfo) -> datetime | None:
    """The usual opening time on the week's first day with no work and no declared closure."""
    hours, today = situation.hours, situation.clock.astimezone(zone).date()
    dates = [today + timedelta(number) for number in range(9)]
    midnights = np.array([datetime.combine(date, time(), zone).timestamp() for date in dates])
    work, no_step = np.diff(hours.worked(midnights)), np.array([np.nan])
    opens = hours.date_after(midnights[[work.argmax()]], np.ones(1), no_step)[0] - 1
    for date, seconds in zip(dates, work, strict=False):
        start = datetime.combine(date, as_datetime(round(opens), zone).time(), zone)
        is_free = not (seconds or hours.is_closed_by_declaration(start.timestamp()))
        if is_free and start > situation.clock:
            return start
    return None
