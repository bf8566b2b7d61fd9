"""The settings that `inspect` tests against a log, and those that it proposes."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from floorcast.eventlog.date_only import DateOnly
from floorcast.eventlog.end_rule import reached_at
from floorcast.eventlog.log_format import EndQuantity, LogFormat
from floorcast.eventlog.messages.values import shown
from floorcast.eventlog.vocabulary import Trace

EndSetting = Collection[str] | EndQuantity

SEPARATORS = (" - ", " \u2013 ", " @ ", " / ", " | ", ": ")
SHARES = (1, 0.9)
MAX_CASES = 2000  # A rule is searched for in at most this many cases.
MAX_NUMBERS = 12  # At most this many attributes are tried as quantities.


class EndRuleScore(NamedTuple):
    """How many cases reach an end rule, and how many of them have later steps."""

    reached: int
    went_on: int

    @property
    def net(self) -> int:
        """A case that is ended too early counts against the rule as much as two never ended."""
        return self.reached - 3 * self.went_on

    def __str__(self) -> str:
        return f"{self.reached:,} cases reach it, and {self.went_on:,} of them go on after it"


def end_rules(traces: Sequence[Trace], log_format: LogFormat) -> Iterator[str]:
    """Lines on how well the end rule that is set fits, or else on the best that can be found."""
    date_only = DateOnly(log_format)
    given: list[EndSetting | None] = [log_format.end_activities, log_format.end_quantity]
    for rule in filter(None, given):
        yield from (_setting(rule), f"  {_score(rule, traces, date_only)}")
    if any(given) or any(trace[-1].final for trace in traces):
        return
    if best := best_end_rule(traces, log_format):
        score = _score(best, traces, date_only)
        yield from ("None is set. This one fits best:", _setting(best), f"  {score}")
    else:
        yield "None is set, and none fits: a silent case counts as done when the model thinks so."


def best_end_rule(traces: Sequence[Trace], log_format: LogFormat) -> EndSetting | None:
    """The end activities or the end quantity that fit the log best, if any fit."""
    date_only, some = DateOnly(log_format), traces[:: len(traces) // MAX_CASES + 1]
    rules = _candidates(some, log_format, date_only)
    best = max(rules, key=lambda rule: _score(rule, some, date_only).net)
    score = _score(best, traces, date_only)
    return best if score.net > 0 and score.reached >= len(traces) / 10 else None


def activity_mapping(traces: Sequence[Trace], log_format: LogFormat) -> Iterator[str]:
    """Lines that propose an activity separator, if none is set and one fits."""
    if log_format.activity_separator or not (separator := best_separator(traces)):
        return
    split = LogFormat(activity_separator=separator).split
    names = {event.activity for trace in traces for event in trace}
    example, operations = min(n for n in names if split(n)[1]), {split(n)[0] for n in names}
    yield f"Names such as {shown(example)} hold a resource. This setting takes it out,"
    yield f"and leaves {len(operations):,} activities of {len(names):,}:"
    yield f"activity_separator = {_toml(separator)}"


def best_separator(traces: Sequence[Trace]) -> str | None:
    """One that merges some of the activities' names, where the rest names the resource."""
    steps = {(event.activity, event.resource) for trace in traces for event in trace}
    names = {activity for activity, _ in steps}
    has_resources = any(resource for _, resource in steps)
    for separator in SEPARATORS:
        splitting = LogFormat(activity_separator=separator)
        parts = [(splitting.split(activity), resource) for activity, resource in steps]
        tails = [(tail, resource or "") for (_, tail), resource in parts if tail]
        named = sum(tail in own if has_resources else tail[-1].isdigit() for tail, own in tails)
        operations = {operation for (operation, _), _ in parts}
        if len(operations) <= 0.8 * len(names) and named > len(tails) / 2:
            return separator
    return None


def _candidates(
    traces: Sequence[Trace], log_format: LogFormat, date_only: DateOnly
) -> Iterator[EndSetting]:
    """End rules worth scoring: the usual last activities, alone or with a quantity."""
    lasts = [name for name, _ in Counter(t[-1].activity for t in traces).most_common(10)]
    yield lasts[:1]
    scores = {name: _score([name], traces, date_only) for name in lasts}
    if sound := [name for name, score in scores.items() if score.net > score.reached / 2]:
        yield sound
    numbers = [name for name, kind in log_format.attribute_types.items() if kind == "number"]
    numbers = numbers[:MAX_NUMBERS]
    steady = [name for name in numbers if _is_steady(name, traces)]
    varying = [name for name in numbers if name not in steady]
    for activity, done, ordered, share in product(lasts[:3], varying, steady, SHARES):
        yield EndQuantity(activity=activity, done=done, ordered=ordered, share=share)


def _is_steady(name: str, traces: Sequence[Trace]) -> bool:
    """Whether the attribute has one value within nearly every case."""
    changing = sum(len({e.attributes.get(name) for e in trace} - {None}) > 1 for trace in traces)
    return changing <= len(traces) / 20


def _score(rule: EndSetting, traces: Sequence[Trace], date_only: DateOnly) -> EndRuleScore:
    reached = went_on = 0
    for trace in traces:
        if isinstance(rule, EndQuantity):
            index = reached_at(rule, trace)
        else:
            index = next((i for i, event in enumerate(trace) if event.activity in rule), None)
        if index is not None:
            end, last = trace[index], trace[-1]
            reached += 1
            if date_only.holds_for(end):
                went_on += last.timestamp.timestamp() >= date_only.end_of_day(end)
            else:
                went_on += last.timestamp > end.timestamp
    return EndRuleScore(reached, went_on)


def _setting(rule: EndSetting) -> str:
    if not isinstance(rule, EndQuantity):
        return f"end_activities = {_toml(list(rule))}"
    return f"end_quantity = {{ {', '.join(f'{name} = {_toml(value)}' for name, value in rule)} }}"


def _toml(value: object) -> str:
    """TOML spells texts and lists as JSON does."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)
