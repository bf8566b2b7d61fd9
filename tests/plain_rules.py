"""Declare as plain definitions over a whole trace, with no automaton: what the tests compare with.

An event is (activity, resource, hour).
"""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from floorcast.eventlog import Event

MIDNIGHT = datetime(2024, 1, 1, tzinfo=UTC)
UNARY = ["Existence", "Existence2", "Absence", "Absence2", "Exactly1", "Exactly2", "Init", "End"]
CHOICES = ["Choice", "Exclusive Choice"]
RELATIONS = [
    *(
        f"{how}{what}"
        for what in ("Response", "Precedence")
        for how in ("", "Alternate ", "Chain ")
    ),
    *(f"{how}Succession" for how in ("", "Alternate ", "Chain ", "Not ", "Not Chain ")),
    *(f"Not {how}{what}" for what in ("Response", "Precedence") for how in ("", "Chain ")),
    *(f"{how}{what} Existence" for how in ("", "Not ") for what in ("Responded",)),
    "Co-Existence",
    "Not Co-Existence",
]


class Plain(NamedTuple):
    template: str
    a: str
    b: str = ""
    by: str = ""  # the activation's resource
    target: str = ""  # the target's resource, or "same" or "different"
    hours: tuple[float, float] | None = None

    def __str__(self):
        activation = self.by and f"A.org:resource is {self.by}"
        compares = self.target in ("same", "different")
        target = f"{self.target} org:resource" if compares else f"T.org:resource is {self.target}"
        window = f"{self.hours[0]},{self.hours[1]},h" if self.hours else ""
        if self.template in UNARY:
            return f"{self.template}[{self.a}] |{activation} |{window}"
        return (
            f"{self.template}[{self.a}, {self.b}] |{activation} |{self.target and target} |{window}"
        )

    def holds(self, trace):
        if self.template in UNARY + CHOICES:
            return self._counts(trace)
        negative = self.template.startswith("Not")
        one, other = (self.b, self.a) if "Precedence" in self.template else (self.a, self.b)
        places = range(len(trace))
        activations = [i for i in places if trace[i][0] == one and self.by in ("", trace[i][1])]
        targets = [i for i in places if trace[i][0] == other]
        if self.target not in ("", "same", "different"):
            targets = [i for i in targets if trace[i][1] == self.target]
        pairs = {(i, j) for i in activations for j in targets if self._match(trace[i], trace[j])}

        def each_has_a_partner(own, pairs, way):
            return all(
                any((i, j) in pairs for j in self._reach(i, own, way, len(trace))) != negative
                for i in own
            )

        way = 0 if "Existence" in self.template else -1 if "Precedence" in self.template else 1
        if not each_has_a_partner(activations, pairs, way):
            return False
        both_ways = self.template.endswith(("Succession", "Co-Existence"))
        return not both_ways or each_has_a_partner(targets, {(j, i) for i, j in pairs}, -way)

    def _reach(self, i, activations, way, length):
        if not way:
            return [j for j in range(length) if j != i]
        further = list(range(i + 1, length) if way > 0 else range(i - 1, -1, -1))
        if "Chain" in self.template:
            return further[:1]
        if "Alternate" in self.template:
            stop = next((n + 1 for n, j in enumerate(further) if j in activations), None)
            return further[:stop]
        return further

    def _match(self, one, other):
        wanted = {"same": one[1] == other[1], "different": one[1] != other[1]}
        compared = self.target not in wanted or (wanted[self.target] and one[1] and other[1])
        return compared and self._within(one, other)

    def _within(self, one, other):
        if not self.hours:
            return True
        return self.hours[0] - 1e-9 <= abs(one[2] - other[2]) <= self.hours[1] + 1e-9

    def _counts(self, trace):
        def meets(event, name):
            return event[0] == name and self.by in ("", event[1]) and self._within(trace[0], event)

        a, b = (sum(meets(event, name) for event in trace) for name in (self.a, self.b))
        return {
            "Existence": a >= 1,
            "Existence2": a >= 2,
            "Absence": a == 0,
            "Absence2": a < 2,
            "Exactly1": a == 1,
            "Exactly2": a == 2,
            "Init": meets(trace[0], self.a),
            "End": meets(trace[-1], self.a),
            "Choice": a + b > 0,
            "Exclusive Choice": (a > 0) != (b > 0),
        }[self.template]


def as_events(trace, case_id="1", **fields):
    return [
        Event(case_id, activity, MIDNIGHT + timedelta(hours=hour), resource=resource, **fields)
        for activity, resource, hour in trace
    ]


def completed(trace, suffix):
    return [*trace, *((s.activity, s.resource, trace[-1][2] + s.seconds / 3600) for s in suffix)]
