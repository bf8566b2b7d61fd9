"""Alerts for rules that a case has broken or is expected to, and for deadlines that pass."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from heapq import heapify, heappop, heappush
from typing import Literal, NamedTuple
from zlib import crc32

from floorcast.models.decoding.guide import Finding
from floorcast.models.rules.monitor import Standing, cache_size
from floorcast.models.rules.rulebook import Rulebook
from floorcast.stream.case import Case
from floorcast.stream.floor import Floor
from floorcast.stream.forecaster import Question
from floorcast.stream.outputs import Alert

VIOLATED, AT_RISK = "rule_violated", "rule_at_risk"
NONE: frozenset[int] = frozenset()

_NEWS = {
    (VIOLATED, "raised"): "has broken a rule",
    (VIOLATED, "resolved"): "no longer breaks a rule",
    (AT_RISK, "raised"): "is likely to break a rule",
    (AT_RISK, "resolved"): "is no longer likely to break a rule",
}


class _Change(NamedTuple):
    kind: str
    status: Literal["raised", "resolved"]
    rule: str
    tag: str  # for the alert's id
    news: str


class RuleAlerts:
    """A case lists each that is raised as `kind:rule`, so it is raised once, restarts or not."""

    def __init__(self, rulebook: Rulebook, floor: Floor) -> None:
        self._floor, self._digest, self._rules = floor, rulebook.digest, rulebook.rules
        # A ProbDeclare rule that only some cases keep is no rule to a planner.
        self._numbers = {r.name: n for n, r in enumerate(rulebook.rules) if r.probability == 1}
        self._certain = frozenset(self._numbers.values())
        self._changes = lru_cache(cache_size(rulebook.rules))(self._compare)
        self._deadlines: list[tuple[float, str, str]] = []  # a heap: time, case id, rule
        self._crowded = 0

    def check(self, case: Case, question: Question, finding: Finding | None) -> list[Alert]:
        """After a message. `finding` is None where there were rules and now are none."""
        violated = at_risk = NONE
        if finding and question.ended:
            violated = finding.standing.broken if question.cancelled else finding.standing.unmet
        elif finding:
            violated, at_risk = finding.standing.broken, finding.at_risk
        dues = finding.standing.deadlines if finding and not question.ended else ()
        if dues or case.deadlines:
            violated |= self._set_deadlines(case, dues, question.clock)
        case.rulebook = self._digest
        case.alerts, changes = self._changes(case.alerts, violated, at_risk)
        if not changes:
            return []
        return _alerts(case, changes, max(question.asked.astimezone(UTC), question.timestamp))

    def review(self, case: Case, standing: Standing, clock: float) -> list[Alert]:
        """For a case that has had no message since the rules changed."""
        case.rulebook, case.reviews = self._digest, case.reviews + 1
        violated = standing.broken | self._set_deadlines(case, standing.deadlines, clock)
        return self._without_message(case, violated, clock)

    def watch(self, case: Case) -> None:
        for due, rule in case.deadlines:
            self._push(due, case.id, rule)

    def overdue(self, clock: float) -> Iterator[Alert]:
        while self._deadlines and self._deadlines[0][0] < clock:
            due, case_id, rule = heappop(self._deadlines)
            case = self._floor.get(case_id)
            if case and (due, rule) in case.deadlines and rule in self._numbers:
                violated = self._raised(case, VIOLATED) | {self._numbers[rule]}
                yield from self._without_message(case, violated, due)

    def _without_message(self, case: Case, violated: frozenset[int], time: float) -> list[Alert]:
        case.alerts, changes = self._changes(case.alerts, violated, self._raised(case, AT_RISK))
        return _alerts(case, changes, datetime.fromtimestamp(time, UTC))

    def _set_deadlines(
        self, case: Case, dues: Sequence[tuple[float, int]], clock: float
    ) -> frozenset[int]:
        """Returns the rules whose deadline has passed already."""
        dues = [(due, number) for due, number in dues if number in self._certain]
        known, raised, missed = set(case.deadlines), self._raised(case, VIOLATED), set()
        case.deadlines = tuple((due, self._rules[number].name) for due, number in dues)
        for (due, number), deadline in zip(dues, case.deadlines, strict=True):
            # After a restart the clock may stand before a deadline that has fired.
            if due < clock or (deadline in known and number in raised):
                missed.add(number)
            elif deadline not in known:
                self._push(due, case.id, deadline[1])
        return frozenset(missed)

    def _push(self, due: float, case_id: str, rule: str) -> None:
        if len(self._deadlines) > self._crowded:  # those that were met stay until they pass
            cases = ((entry, self._floor.get(entry[1])) for entry in set(self._deadlines))
            self._deadlines = [e for e, case in cases if case and (e[0], e[2]) in case.deadlines]
            heapify(self._deadlines)
            self._crowded = 2 * len(self._deadlines) + 1000
        heappush(self._deadlines, (due, case_id, rule))

    def _raised(self, case: Case, kind: str) -> frozenset[int]:
        names = (key.removeprefix(f"{kind}:") for key in case.alerts)
        return frozenset(self._numbers[name] for name in names if name in self._numbers)

    def _compare(
        self, raised: tuple[str, ...], violated: frozenset[int], at_risk: frozenset[int]
    ) -> tuple[tuple[str, ...], list[_Change]]:
        wanted = {key for key in raised if not key.startswith((VIOLATED, AT_RISK))}
        for kind, numbers in ((VIOLATED, violated), (AT_RISK, at_risk - violated)):
            wanted |= {f"{kind}:{self._rules[n].name}" for n in numbers & self._certain}
        changes = []
        for key in sorted(wanted ^ set(raised)):
            kind, _, rule = key.partition(":")
            status: Literal["raised", "resolved"] = "raised" if key in wanted else "resolved"
            if (number := self._numbers.get(rule)) is None:
                news = f"is no longer held to the rule {rule}"
            elif kind == AT_RISK and number in violated:
                news = (
                    f"has now broken the rule that it was likely to: {self._rules[number].sentence}"
                )
            else:
                news = f"{_NEWS[kind, status]}: {self._rules[number].sentence}"
            tag = f"{kind}/{crc32(rule.encode()):08x}/{status}"
            changes.append(_Change(kind, status, rule, tag, f" {news}."))
        return tuple(sorted(wanted)), changes


def _alerts(case: Case, changes: list[_Change], moment: datetime) -> list[Alert]:
    assert case.prediction  # a case is stored only with its answer
    name, case_id = f"{case.prediction.id}/{case.reviews}/", case.id
    return [
        Alert(name + tag, kind, status, case_id, moment, case_id + news, rule)
        for kind, status, rule, tag, news in changes
    ]
