"""Fits a plan to the time conditions. They concern one case's own times, so nothing is shared."""

import numpy as np

from floorcast.models.decoding.drafts import Draft, Drafter, Stop, step_seconds
from floorcast.models.decoding.guide import DELAY, Finding, Guide, Plan
from floorcast.models.features import Floats
from floorcast.models.rules.monitor import Standing
from floorcast.models.rules.rule import SECOND
from floorcast.models.rules.timing import Timing


def scheduled(
    guide: Guide,
    drafter: Drafter,
    plan: Plan,
    standing: Standing,
    unguided: Draft | None,
    now: int,
    forecast: Floats,
) -> tuple[Plan, Floats]:
    """The plan as it turns out, and its steps' times in seconds from `now`.

    `forecast` is the seconds to the next event and to the end. `unguided` is None for a case
    that the model expects to end here.
    """
    rules, outlook = guide.rulebook.rules, plan.outlook
    solver, draft, choices, delay = outlook.solver, plan.draft, plan.choices, plan.effects[DELAY]
    states = {
        n: s for n, s in enumerate(standing.states) if rules[n].automaton.window and s is not None
    }
    watched = Timing(solver, rules, states, now)

    def usual(route: Draft, longer: float) -> list[int]:
        seconds = step_seconds([route], forecast[:1], forecast[1:] + longer)
        return [now + round(each * SECOND) for each in seconds.tolist()]

    times = usual(draft, delay)
    if guide.steers and watched.breaches(choices, times):
        aimed = {node.table.rule for node in outlook.aim}
        timing = Timing(solver, rules, {n: s for n, s in states.items() if n in aimed}, now)
        untimed = tuple(node for node in outlook.aim if not node.table.automaton.window)
        if (fitted := timing.schedule(choices, times)) is not None:
            times = fitted
        elif detour := timing.witness(untimed):
            choices = tuple(detour[0])
            draft = drafter.draft(tuple(Stop(*solver.alphabet.choices[c][:3]) for c in choices))
            times = timing.schedule(choices, usual(draft, delay)) or detour[1]

    breaches = outlook.broken | outlook.breaches(choices) | watched.breaches(choices, times)
    at_risk = plan.finding.at_risk
    if unguided:
        at_risk |= watched.breaches(guide.spell(unguided, solver.alphabet), usual(unguided, 0))
    seconds = (np.array(times, dtype=np.int64) - now) / SECOND
    effects = plan.effects.copy() if draft is plan.draft else guide.effects(outlook, draft, delay)
    effects[DELAY] = max(delay, seconds.max(initial=0) - forecast[1].round(3))
    finding = Finding(standing, not breaches & guide.expected, at_risk)
    return Plan(draft, finding, outlook, choices, effects), seconds
