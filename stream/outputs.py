"""What the engine answers with: predictions, alerts and rejections."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from floorcast.eventlog.messages.schema import Timestamp
from floorcast.models.suffix.route import RouteStep

AlertStatus = Literal["raised", "resolved"]

CASE_ALERTS = (
    "late_risk", "overdue", "stalled", "unusual_step", "off_plan", "rule_violated", "rule_at_risk",
)  # fmt: skip
LATE_RISK, OVERDUE, STALLED, UNUSUAL_STEP, OFF_PLAN, RULE_VIOLATED, RULE_AT_RISK = CASE_ALERTS
FLOOR_ALERTS = FEED_SILENT, DRIFT = "feed_silent", "drift"


class NextActivity(Struct, gc=False):
    activity: str
    probability: float


class Quantiles(Struct, gc=False):
    p10: float
    p50: float
    p90: float


class Prediction(Struct, omit_defaults=True, gc=False):
    """Times run from `timestamp`. They and both lists assume that the case goes on."""

    id: str
    """It is the same whenever this prediction is sent again."""
    case_id: str
    """The work order."""
    position: int
    """How many events the case has."""
    timestamp: Timestamp
    """The time of the latest of them."""
    model: str
    """The model's version."""
    next_activities: tuple[NextActivity, ...]
    """Up to five, the likeliest first, each with its `activity` and `probability`."""
    end_probability: float
    """The chance that the case ends here. It is 0 until the case has met the end rule, if there is
    one."""
    next_event_seconds: Quantiles
    """The time to the next step, as `p10`, `p50` and `p90`."""
    remaining_seconds: Quantiles
    """The time to the last step, in the same form."""
    late_probability: float | None
    """The chance that the case goes on and finishes after its due date. It is 1 once that has
    passed, and null if there is none."""
    suffix: tuple[RouteStep, ...]
    """The remaining route, of at most 200 steps."""
    compliant: bool | None
    """Whether the case and its suffix keep the rules. It is null if there are none."""
    remaining_working_seconds: Quantiles | None = None
    """The remaining time in working time. It is there only with a calendar."""


class Alert(Struct, omit_defaults=True, gc=False):
    id: str
    """It is the same whenever this alert is delivered again."""
    kind: str
    """What it is about, such as `late_risk` or `stalled`."""
    status: AlertStatus
    """An alert is raised once, and resolved when it no longer holds."""
    case_id: str
    """The work order. It is empty for `feed_silent`."""
    timestamp: Timestamp
    """The event time. A resolve is never dated before its raise."""
    message: str
    """The facts in a sentence."""
    rule: str | None = None
    """The rule that a rule alert is about, as its file spells it."""


class OpenAlert(Struct, omit_defaults=True, gc=False):
    """An alert that is raised and not resolved, as its case keeps it."""

    id: str
    kind: str
    since: datetime
    message: str
    rule: str | None = None
    withheld: bool = False
    """It arose in a backfill, and has not been sent."""
    acknowledged: bool = False
    snoozed_until: datetime | None = None


class Rejection(Struct, gc=False):
    index: int
    """The message's place in its batch."""
    field: str | None
    reason: str
