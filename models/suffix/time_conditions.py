"""Fits repaired routes to the rules' time conditions.

These concern one case's own times, so cases cannot share the work. Moments are epoch microseconds.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from floorcast.eventlog.arrays import Floats
from floorcast.models.inference import WorkEstimates
from floorcast.models.suffix.effects import DELAY
from floorcast.models.suffix.route_repair import RepairedRoute, RouteRepair, RuleResult
from floorcast.models.suffix.timing import RouteTimer
from floorcast.models.suffix.untimed_route import UntimedRoute, UntimedStep
from floorcast.rules.monitor import RuleState
from floorcast.rules.rule import SECOND
from floorcast.rules.timing import StepTimer


def meet_time_conditions(
    repair: RouteRepair,
    routes: Sequence[RepairedRoute],
    rule_states: Sequence[RuleState],
    expected: Sequence[UntimedRoute],
    ends: Sequence[bool],
    nows: list[int],
    estimates: WorkEstimates,
    timer: RouteTimer,
) -> tuple[list[RepairedRoute], dict[int, Floats]]:
    """The routes as they turn out, and by row the steps' seconds where a rule has moved them.

    `expected` are the routes that the cases would take with no regard for rules, and `ends` says
    which of them the model expects to end here. `estimates` hold the delays of the repairs.
    """
    rules, usual = repair.rulebook.rules, partial(_usual_times, timer, estimates, nows)
    delays = np.array([each.effects[DELAY] for each in routes])
    usual_times = usual(slice(None), [each.route for each in routes], 0 * delays)
    expected_times = usual(slice(None), expected, -delays)
    fitted, moved = [], {}
    for row, repaired in enumerate(routes):
        now, times, solver = nows[row], usual_times[row], repaired.options.solver
        held = rule_states[row].states
        states = {rule: held[rule] for rule in repair.monitor.timed if held[rule] is not None}
        timing, at_risk = StepTimer(solver, rules, states, now), repaired.result.at_risk
        breaches = timing.breaches(repaired.choices, times)
        if not ends[row]:
            choices = repair.as_choices(expected[row], solver.alphabet)
            at_risk |= timing.breaches(choices, expected_times[row])
        if breaches and repair.steers:
            alone = slice(row, row + 1)
            repaired, times = _rescheduled(
                repair,
                repaired,
                timing,
                times,
                partial(usual, alone, delays=0 * delays[alone]),
            )
            breaches = timing.breaches(repaired.choices, times)
            opened = _in_open_time(timer, row, now, times)
            if opened != times and timing.breaches(repaired.choices, opened) <= breaches:
                times = opened
            if times:
                moved[row] = (np.array(times) - now) / SECOND
        route, result, options, choices, effects = repaired
        compliant = result.compliant and repair.rulebook.expected.isdisjoint(breaches)
        result = RuleResult(rule_states[row], compliant, at_risk)
        fitted.append(RepairedRoute(route, result, options, choices, effects))
    return fitted, moved


def _rescheduled(
    repair: RouteRepair,
    repaired: RepairedRoute,
    timing: StepTimer,
    times: list[int],
    usual_times: Callable[[list[UntimedRoute]], list[list[int]]],
) -> tuple[RepairedRoute, list[int]]:
    """The route with other times that keep the rules or, if there are none, with other steps."""
    _, result, options, choices, _ = repaired
    rulebook, solver = repair.rulebook, options.solver
    goal = set(options.goal)
    aimed = {number for number in repair.monitor.timed if options.nodes.get(number) in goal}
    if (fitted := timing.schedule(aimed, choices, times)) is not None:
        return repaired, fitted
    untimed = tuple(node for node in options.goal if not node.table.automaton.window)
    if not (detour := timing.witness(aimed, untimed)):
        return repaired, times
    choices = tuple(detour[0])
    steps = tuple(UntimedStep(*solver.alphabet.choices[choice][:3]) for choice in choices)
    route = repair.builder.from_steps(steps)
    times = timing.schedule(aimed, choices, usual_times([route])[0]) or detour[1]
    effects = repair.effects(options, route, repaired.effects[DELAY])
    compliant = rulebook.expected.isdisjoint(options.broken | options.breaches(choices))
    result = result._replace(compliant=compliant)
    return RepairedRoute(route, result, options, choices, effects), times


def _usual_times(
    timer: RouteTimer,
    estimates: WorkEstimates,
    nows: list[int],
    rows: slice,
    routes: Sequence[UntimedRoute],
    delays: Floats,
) -> list[list[int]]:
    """The moments of the steps of these rows' routes, if no time condition moves them."""
    timer = timer._replace(starts=timer.starts[rows], own_steps=timer.own_steps[rows])
    remaining = estimates.remaining_work[rows] + delays[:, None] * timer.work_scale
    seconds = timer.seconds(routes, timer.work(routes, estimates.next_work[rows], remaining)).steps
    lengths = [len(route.activities) for route in routes]
    ahead = (seconds * SECOND).round().astype(np.int64)
    moments = iter((np.repeat(nows[rows], lengths) + ahead).tolist())
    return [list(islice(moments, length)) for length in lengths]


def _in_open_time(timer: RouteTimer, row: int, now: int, times: list[int]) -> list[int]:
    """The times, with those that are closed for this row's case moved to the next opening."""
    dates = timer.starts[row] + (np.array(times) - now) / SECOND
    own_steps = np.full(len(times), timer.own_steps[row])
    waits = timer.working_time.date_after(dates, np.zeros(len(times)), own_steps) - dates
    return [
        time + round(wait * 1000) * 1000 for time, wait in zip(times, waits.tolist(), strict=True)
    ]
