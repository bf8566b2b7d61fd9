"""The state of the plant: its cases, their alerts and how they ended."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from prometheus_client.core import Metric

from floorcast.rules.rulebook import NO_RULES
from floorcast.stream.engine.floor import FloorState
from floorcast.stream.engine.step import Engine, Step
from floorcast.stream.metrics.families import counter, gauge, single
from floorcast.stream.outputs import CASE_ALERTS, RULE_VIOLATED

MAX_RULES = 20  # A mined file may have thousands.

_DELIVERY = {False: "on_time", True: "late", None: "undated"}
_COMPLIANCE = {True: "kept", False: "broken", None: "none"}


def current_floor(engine: Engine) -> FloorState:
    """A worker that has lost its partitions hears nothing more, so what it knew does not count."""
    return engine.floor if engine.cases.partitions else FloorState()


class FloorMetrics:
    def __init__(self) -> None:
        self._endings: Counter[tuple[bool | None, bool | None]] = Counter()

    def record(self, step: Step) -> None:
        self._endings.update(step.scores.endings)

    def collect(self, engine: Engine) -> Iterator[Metric]:
        held = {"open": engine.cases.open_count, "resting": len(engine.cases.resting)}
        yield gauge("cases", "Cases that are open, or resting: ended or dormant.", "state", held)

        alerted = engine.alert_counts.cases
        by_kind = {kind: alerted[kind] for kind in CASE_ALERTS}
        yield gauge(
            "alerted_cases",
            "Cases that have not ended and have an open alert of a kind.",
            "kind",
            by_kind,
        )
        names = sorted(rule.name for rule in (engine.rules or NO_RULES).rules)
        by_rule = Counter({name: alerted[f"{RULE_VIOLATED}:{name}"] for name in names})
        worst = dict(by_rule.most_common(MAX_RULES))
        yield gauge(
            "rule_breaking_cases",
            "Open cases that have broken a rule, for the 20 rules that most have.",
            "rule",
            worst,
        )
        digests = {engine.rules.digest: 1} if engine.rules else {}
        yield gauge("rules_info", "The rules in force, by their file's SHA-256.", "digest", digests)
        endings: dict[tuple[str, ...], float] = {
            (delivery, compliance): self._endings[is_late, is_compliant]
            for is_late, delivery in _DELIVERY.items()
            for is_compliant, compliance in _COMPLIANCE.items()
        }
        yield counter(
            "finished_cases",
            "Scored cases that ended on_time, late or undated, with rules kept, broken or none.",
            ["delivery", "rules"],
            endings,
        )

        clock = current_floor(engine).clock
        latest = clock.last_step if clock.last_step > -inf else None
        yield single("last_event_timestamp_seconds", "The latest event's own time.", latest)
        is_silent = clock.silent_since is not None
        yield single("feed_silent", "1 while no event has come for unusually long.", is_silent)
