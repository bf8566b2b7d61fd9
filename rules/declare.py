"""Reads Declare, MP-Declare and ProbDeclare, in Declare4Py's syntax."""

import re
from collections.abc import Callable, Iterator
from hashlib import sha256
from math import isnan

from rapidfuzz.process import extract

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.durations import DAY, HOUR
from floorcast.rules.conditions import (
    ALWAYS,
    RESOURCE,
    as_number,
    fields_of,
    parse_condition,
)
from floorcast.rules.rule import SECOND, Rule, TimeWindow
from floorcast.rules.templates import CHOICES, COUNTED, SENTENCES, UNARY, Constraint

MAX_RULES = 1000
MAX_LINE = 4000  # characters
MAX_TIMES = 100  # the N of a template such as ExistenceN
MAX_NAME = 120  # Names are kept short, since a case's record holds those of its broken rules.
MAX_WINDOW = 100 * 365 * DAY * SECOND
UNITS = {"s": ("seconds", 1), "m": ("minutes", 60), "h": ("hours", HOUR), "d": ("days", DAY)}

_CONSTRAINT = re.compile(r"([A-Za-z][A-Za-z _-]*?) *(\d*) *\[([^|]*)\]\s*(\|.*?)?(?:;([^;|]*))?")
_DOMAIN = re.compile(r"bind\s[^|]*|[^\[\]|]+:(\s[^|]*)?")
_COMMAS = "a name with a comma needs a line 'activity NAME'"


def _normalised(template: str) -> str:
    return re.sub(r"[ _-]", "", template).lower()


_TEMPLATES = {_normalised(template): template for template in SENTENCES}


def parse_declare(text: str, rename: Callable[[str], str]) -> list[Rule]:
    """The rules in a file's text. `rename` turns a field's name there into its name in a step."""
    declared = {name.strip() for name in re.findall(r"^activity[ \t](.+)", text, re.MULTILINE)}
    rules: dict[str, Rule] = {}
    for number, line in _constraint_lines(text):
        try:
            rule = _rule(number, line, declared, rename)
            if rules.setdefault(rule.name, rule).probability != rule.probability:
                raise ValueError(f"line {rules[rule.name].line} gives it another probability")
            if len(rules) > MAX_RULES:
                raise ValueError(f"a file holds at most {MAX_RULES} rules")
        except ValueError as error:
            raise FloorcastError(f"line {number}: {error}") from None
    return list(rules.values())


def _constraint_lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that hold rules. The model knows what the declarations would say."""
    list_goes_on = False
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith(("#", "//")) or re.match(r"activity\s", line):
            continue
        if _DOMAIN.fullmatch(line) or (list_goes_on and "[" not in line):
            list_goes_on = line.endswith(",")
        else:
            list_goes_on = False
            yield number, line


def _rule(number: int, line: str, declared: set[str], rename: Callable[[str], str]) -> Rule:
    if len(line) > MAX_LINE:
        raise ValueError(f"a rule has at most {MAX_LINE} characters")
    if not (found := _CONSTRAINT.fullmatch(line)):
        raise ValueError(f"{line[:60]!r} is not a rule; one reads: Response[Weld, Inspect] | | |")
    spelled, count, listed, tail, chance = found.groups()
    if not (template := _TEMPLATES.get(_normalised(spelled))):
        nearest = extract(spelled.title(), list(SENTENCES))[0]
        raise ValueError(f"there is no template {spelled!r}; did you mean {nearest[0]}?")
    times = int(count or 1)
    if (count and template not in COUNTED) or not 1 <= times <= MAX_TIMES:
        raise ValueError(f"only {', '.join(COUNTED)} take a number, from 1 to {MAX_TIMES}")
    activities = _activities(template, listed, declared)
    activation, correlation, period = _conditions(template, tail or "")
    constraint = Constraint(
        template,
        times,
        activities,
        parse_condition(activation, rename),
        parse_condition(correlation, rename),
        _window(period) if period else None,
    )
    if fields_of(constraint.activation, "T"):
        raise ValueError("the first condition reads A alone; put what reads T in the second")
    if template in CHOICES and fields_of(constraint.correlation, "A"):
        raise ValueError(
            f"{template} cannot compare two events; its second condition reads T alone"
        )
    if not 0 <= (probability := as_number(chance or 1)) <= 1:
        raise ValueError(f"after ';' comes a probability from 0 to 1, not {chance.strip()!r}")

    name = f"{template}{times if times > 1 else ''}[{', '.join(activities)}]"
    parts = [activation, *([] if template in UNARY else [correlation]), period]
    name = " |".join([name, *parts]).rstrip(" |")
    if len(name) > MAX_NAME:
        name = f"{name[: MAX_NAME - 12]}... {sha256(name.encode()).hexdigest()[:8]}"
    sentence = _sentence(constraint, activation, correlation, period)
    comparisons = (*constraint.activation.comparisons(), *constraint.correlation.comparisons())
    is_shared = period and probability == 1  # A scenario may give up one rule and keep its like.
    form = (template, times, activities, activation, correlation) if is_shared else None
    automaton = constraint.compile()
    return Rule(name, sentence, number, automaton, activities, comparisons, probability, form)


def _activities(template: str, listed: str, declared: set[str]) -> tuple[str, ...]:
    """Splits a rule's activities. A name may hold commas if an `activity` line declares it."""
    if template in UNARY:
        if not listed.strip() or ("," in listed and listed.strip() not in declared):
            raise ValueError(f"{template} takes one activity; {_COMMAS}")
        return (listed.strip(),)
    commas = [comma.start() for comma in re.finditer(",", listed)]
    pairs = [(listed[:comma].strip(), listed[comma + 1 :].strip()) for comma in commas]
    if len(pairs) > 1:
        pairs = [pair for pair in pairs if declared.intersection(pair)]
    if len(pairs) != 1 or not all(pairs[0]):
        raise ValueError(f"{template} takes two activities; {_COMMAS}")
    return pairs[0]


def _conditions(template: str, tail: str) -> tuple[str, str, str]:
    """The activation, correlation and time conditions. A time may stand in any later place."""
    activation, *rest = [part.strip() for part in tail.split("|")[1:]] or [""]
    while rest and not rest[-1]:
        rest.pop()
    period = rest.pop() if rest and (len(rest) > 1 or re.match(r"[-\d.]", rest[-1])) else ""
    if len(rest) > 1 or (template in UNARY and any(rest)):
        middle = "" if template in UNARY else " |correlation"
        raise ValueError(f"{template} takes its conditions as |activation{middle} |min,max,unit")
    if period and template in ("Init", "End"):
        raise ValueError(f"{template} takes no time condition")
    return activation, "".join(rest), period


def _window(text: str) -> TimeWindow:
    *bounds, unit = (part.strip() for part in text.lower().split(","))
    numbers = list(map(as_number, bounds))
    if len(numbers) != 2 or unit not in UNITS or any(map(isnan, numbers)):
        raise ValueError(f"a time condition reads min,max,unit with s, m, h or d, not {text!r}")
    if not 0 <= numbers[0] <= numbers[1]:
        raise ValueError(f"in {text!r}, min must be from 0 to max")
    return TimeWindow(*(round(min(n * UNITS[unit][1] * SECOND, MAX_WINDOW)) for n in numbers))


def _sentence(constraint: Constraint, activation: str, correlation: str, period: str) -> str:
    """Words a rule for a planner."""
    template, names = constraint.template, [*constraint.activities, ""][:2]
    activated = int(template.endswith("Precedence"))
    if template in CHOICES and constraint.correlation == ALWAYS:
        correlation = activation
    for place, text in ((activated, activation), (1 - activated, correlation)):
        if text:
            compares = place != activated and fields_of(constraint.correlation, "A")
            text = text.replace("A.", f"{constraint.activities[activated]}'s " if compares else "")
            text = re.sub(r"\b[TB]\.", "", text).replace(RESOURCE, "resource")
            by = re.fullmatch(r"resource is ((?!not )(?:(?! and | or ).)+)", text, re.IGNORECASE)
            names[place] += f" by {by[1]}" if by else f" ({text})"
    wording = SENTENCES[template]
    if template == "Absence" and constraint.times == 1:
        wording = "{a} must not happen"
    times = "once" if constraint.times == 1 else f"{constraint.times} times"
    sentence = wording.format(a=names[0], b=names[1], times=times)
    if period:
        least, most, unit = (part.strip() for part in period.lower().split(","))
        span = f"within {most}" if not float(least) else f"within {least} to {most}"
        since = " of the first step" if template in (*COUNTED, *CHOICES) else ""
        sentence += f" {span} {UNITS[unit][0]}{since}"
    return sentence
