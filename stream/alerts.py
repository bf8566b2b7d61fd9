"""When a case needs a planner, and the sentence that tells them why."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from floorcast.stream.case import Case
from floorcast.stream.forecaster import Question
from floorcast.stream.outputs import Alert, Prediction

LATE_RISK = "late_risk"


class LateRisk:
    def __init__(self, threshold: float, timezone: str) -> None:
        self._threshold = threshold
        self._zone = ZoneInfo(timezone)

    def check(self, case: Case, question: Question, prediction: Prediction) -> Alert | None:
        risk = prediction.late_probability or 0
        raised = LATE_RISK in case.alerts
        # Two thresholds, so that a risk that hovers around one does not flap.
        at_risk = not question.ended and risk >= self._threshold / (2 if raised else 1)
        if at_risk == raised:
            return None
        case.alerts = tuple(sorted({*case.alerts} ^ {LATE_RISK}))
        return Alert(
            f"{prediction.id}/{LATE_RISK}",
            LATE_RISK,
            "raised" if at_risk else "resolved",
            case.id,
            max(question.asked.astimezone(UTC), question.timestamp),
            f"{case.id} {self._news(question, prediction, at_risk)}.",
        )

    def _news(self, question: Question, prediction: Prediction, at_risk: bool) -> str:
        if question.due is None:
            return "has no due date any more"
        if question.ended:
            return f"has ended {'after' if prediction.late_probability else 'by'} its due date"
        if not at_risk:
            return f"is back on track: its risk of being late is {prediction.late_probability:.0%}"
        finish = question.timestamp + timedelta(seconds=prediction.remaining_seconds.p50)
        due, expected = self._local(question.due), self._local(finish)
        if question.due < question.timestamp:
            return f"was due on {due} and is expected to finish on {expected}"
        return (
            f"is {prediction.late_probability:.0%} likely to be late: "
            f"it is due on {due} and expected to finish on {expected}"
        )

    def _local(self, moment: datetime) -> str:
        return f"{moment.astimezone(self._zone):%a %d %b %Y %H:%M}"
