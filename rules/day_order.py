"""Orders a day's steps that were booked by date only, so that they break the fewest rules."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from floorcast.eventlog import Event
from floorcast.eventlog.date_only import DateOnly
from floorcast.rules.monitor import Monitor, RuleState

BEAM_WIDTH = 32
MAX_DAY_STEPS = 60  # A longer day is taken in the order in which it was booked.


class DayOrder(NamedTuple):
    """A case's rule state, with its date-only steps in their best order."""

    rule_state: RuleState
    until: float | None = None
    """The end of the case's last day, if that has date-only steps and is not over yet."""
    doubtful: frozenset[int] = frozenset()
    """The rules that break at `until` unless more steps come. `rule_state` has them unbroken."""


def order_days(
    monitor: Monitor, events: Sequence[Event], date_only: DateOnly, now: float, ended: bool
) -> DayOrder:
    """Runs a case's events through the rules, a day at a time. `now` is in epoch seconds."""
    if not any(map(date_only.holds_for, events)):
        return DayOrder(monitor.run(events))
    rule_states = before = [monitor.start]
    day_end, timed, by_date = now, list[Event](), list[Event]()
    for day_end, group in groupby(events, date_only.end_of_day):  # noqa: B007
        steps = list(group)
        by_date = list(filter(date_only.holds_for, steps)) if len(steps) <= MAX_DAY_STEPS else []
        timed = [step for step in steps if not (by_date and date_only.holds_for(step))]
        before, rule_states = rule_states, _through_day(monitor, rule_states, timed, by_date)
    best = rule_states[0]
    if not by_date or day_end <= now:
        return DayOrder(best)
    without = _through_day(monitor, before, timed, [])[0]
    doubtful = (best.unmet if ended else best.broken) - without.broken
    pairs = enumerate(zip(best.states, without.states, strict=True))
    states = tuple(unbroken if n in doubtful else state for n, (state, unbroken) in pairs)
    return DayOrder(RuleState(monitor.rules, states, best.facts), day_end, doubtful)


def _through_day(
    monitor: Monitor, rule_states: list[RuleState], timed: list[Event], by_date: list[Event]
) -> list[RuleState]:
    """A beam search over the orders that keep `timed` as it is. The best state comes first."""
    beam = [(state, 0, tuple(range(len(by_date)))) for state in rule_states]
    for _ in range(len(timed) + len(by_date)):
        extended: dict[tuple[RuleState, int, tuple[int, ...]], None] = {}
        for state, taken, left in beam:
            for number in left:
                step = by_date[number]
                if taken and step.timestamp < timed[taken - 1].timestamp:
                    step = replace(step, timestamp=timed[taken - 1].timestamp)
                rest = tuple(other for other in left if other != number)
                extended[monitor.after(state, step), taken, rest] = None
            if taken < len(timed):
                extended[monitor.after(state, timed[taken]), taken + 1, left] = None
        ranked = sorted(extended, key=lambda entry: (len(entry[0].broken), len(entry[0].unmet)))
        beam = ranked[:BEAM_WIDTH]
    return [state for state, _, _ in beam]
