"""What a model can tell apart: activities, resources and attributes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Self

from pydantic import BaseModel

from floorcast.eventlog import Event
from floorcast.eventlog.messages.schema import Value
from floorcast.eventlog.messages.values import as_text

START = ""  # the activity of a case with no step yet; no real one is empty
MAX_VALUES = 1000
MIN_CASES = 3  # a value that fewer cases share can only be memorised

Trace = Sequence[Event]


def as_category(value: Value) -> str:
    """One spelling for 7, 7.0 and "7", and for true, True and "TRUE"."""
    text = (as_text(value) or "").strip()
    return text.lower() if text.lower() in ("true", "false") else text


class Vocabulary(BaseModel):
    activities: list[str]
    resources: list[str]
    categories: dict[str, list[str]]
    numbers: list[str]
    steady: list[str]
    """The attributes that describe a case, such as its part, rather than one of its steps."""

    @property
    def attributes(self) -> list[str]:
        return sorted({*self.categories, *self.numbers})

    def start_event(self, case_id: str, time: datetime, attributes: dict[str, Value]) -> Event:
        """What the model is shown of a case with no step yet."""
        known = {name: attributes[name] for name in self.steady if name in attributes}
        return Event(case_id, START, time, attributes=known)

    @classmethod
    def learn(cls, traces: Sequence[Trace], without: Collection[str] = ()) -> Self:
        activities = Counter(event.activity for trace in traces for event in trace)
        resources = Counter(r for trace in traces for r in {e.resource for e in trace} if r)
        cases_by_value: dict[str, Counter[str]] = defaultdict(Counter)
        changing: Counter[str] = Counter()
        not_numbers: set[str] = set()
        for trace in traces:
            given = {p for event in trace for p in event.attributes.items() if p[1] is not None}
            not_numbers.update(name for name, value in given if type(value) not in (int, float))
            pairs = {(name, as_category(value)) for name, value in given}
            for name, text in pairs:
                cases_by_value[name][text] += 1
            changing.update(name for name, n in Counter(name for name, _ in pairs).items() if n > 1)

        categories, numbers = {}, []
        for name, cases in sorted(cases_by_value.items()):
            if name in without:
                continue
            if name not in not_numbers:
                numbers.append(name)
            elif values := _common(cases):
                categories[name] = values
        return cls(
            activities=_common(activities, least=1),
            resources=_common(resources),
            categories=categories,
            numbers=numbers,
            steady=[n for n in [*categories, *numbers] if changing[n] <= 0.05 * len(traces)],
        )


def _common(counts: Counter[str], least: int = MIN_CASES) -> list[str]:
    ranked = sorted(counts, key=lambda value: (-counts[value], value))
    return [value for value in ranked[:MAX_VALUES] if counts[value] >= least]
