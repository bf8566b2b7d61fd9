"""Any number of alerts as one notification."""

from uuid import uuid4

from floorcast.stream import outputs
from floorcast.stream.notify.notification import Line, LineGroup, Notification, order_page
from floorcast.stream.outputs import FLOOR_ALERTS, Alert

HEADINGS = {
    outputs.FEED_SILENT: "Event feed",
    outputs.OVERDUE: "Overdue",
    outputs.LATE_RISK: "Likely late",
    outputs.STALLED: "Stalled",
    outputs.RULE_VIOLATED: "Rule broken",
    outputs.RULE_AT_RISK: "Rule at risk",
    outputs.OFF_PLAN: "Off plan",
    outputs.UNUSUAL_STEP: "Unusual step",
    outputs.DRIFT: "Drift",
}


class AlertSummary:
    """Keeps only what still holds, so that a backlog of days tells how things stand now.

    The end of an order's alert is no news, but the end of the floor's is.
    """

    def __init__(self, kinds: list[str]) -> None:
        self._kinds: dict[str, dict[tuple[str, str | None], Alert]] = {
            kind: {} for kind in HEADINGS if kind in kinds
        }

    def add(self, alert: Alert) -> None:
        if (latest := self._kinds.get(alert.kind)) is None:
            return
        if alert.kind in FLOOR_ALERTS:
            latest["", None] = alert
        elif alert.status == "raised":
            latest[alert.case_id, alert.rule] = alert
        else:
            latest.pop((alert.case_id, alert.rule), None)

    def notification(self) -> Notification | None:
        groups = [
            LineGroup.of(HEADINGS[kind], len(alerts), map(_line, alerts.values()))
            for kind, alerts in self._kinds.items()
            if alerts
        ]
        title = ", ".join(group.heading for group in groups[:3]) + " and more" * (len(groups) > 3)
        return Notification(f"alerts.{uuid4().hex}", title, "", groups) if groups else None


def _line(alert: Alert) -> Line:
    if alert.kind in FLOOR_ALERTS:
        return Line("", alert.message)
    return Line(alert.case_id, alert.message.removeprefix(alert.case_id), order_page(alert.case_id))
