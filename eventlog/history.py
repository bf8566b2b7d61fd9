"""A case's history: its steps and orders, with corrections, voids and ends applied.

Training and serving both come here, so a model is asked about cases as it learned them.
"""

from bisect import bisect, bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from math import inf
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from floorcast.eventlog.end_rule import EndRule
from floorcast.eventlog.errors import MessageError
from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.messages.schema import (
    Attributes,
    Event,
    Message,
    Order,
    PlannedStep,
    Status,
    Value,
    Void,
)
from floorcast.eventlog.vocabulary import Vocabulary

NO_END_RULE = EndRule(LogFormat())
OLD_VALUES = 8  # A step's copy of the order may be so many changes behind.
LONGEST_OLD_VALUE = 200  # Longer texts are notes, which would only swell the summary.
NO_SUCH_STEP = "the case has no event with this id"

_time = attrgetter("timestamp")


class CaseSummary(Struct, array_like=True, gc=False):
    """Where a history has left its case. It holds enough to take the next step without the rest.

    An order and a step may disagree on the due date or on an attribute. The later change wins:
    many systems copy the order onto each booking, and a stale copy must not undo a change.
    """

    position: int = 0
    """How many steps the case has."""
    last_time: datetime | None = None
    last_activity: str | None = None
    due: datetime | None = None
    booked_due: datetime | None = None
    """The due date on the latest step that had one."""
    ended: bool = False
    ended_until: float = -inf
    """A step before this time, in epoch seconds, does not reopen the case."""
    order_time: datetime | None = None
    """The time of the latest order message."""
    status: Status | None = None
    resumed: float = -inf
    """When the case was last taken off hold, in epoch seconds."""
    new_attributes: Attributes = {}
    """What orders have changed since the last step."""
    overrides: dict[str, tuple[tuple[Value, ...], Value]] = {}
    """For each attribute that an order has changed, its old values and the order's."""
    old_dues: tuple[datetime, ...] = ()
    """The due dates that orders have replaced."""

    @property
    def is_empty(self) -> bool:
        """Whether every step was voided and no order was given, as after a mistyped id."""
        return not (self.position or self.order_time)

    @property
    def is_cancelled(self) -> bool:
        return self.status == "cancelled" or self.is_empty

    def is_before(self, step: Event) -> bool:
        """Whether the step comes after all that the case has."""
        time = step.timestamp
        return (not self.last_time or self.last_time <= time) and (
            not self.order_time or self.order_time < time
        )

    def add_step(self, step: Event, end_rule: EndRule) -> Event:
        """Takes the next step, and returns it with the attributes that orders have given."""
        self.position += 1
        self.last_time, self.last_activity = step.timestamp, step.activity
        if step.due and step.due != self.booked_due and step.due not in self.old_dues:
            self.old_dues = self.old_dues if step.due == self.due else ()
            self.due = self.booked_due = step.due
        self.ended = step.final or step.activity in end_rule.activities or self.stays_ended()
        if not (self.new_attributes or self.overrides):
            return step
        attributes, self.new_attributes = self.new_attributes | step.attributes, {}
        for name in self.overrides.keys() & step.attributes.keys():
            stale, ordered = self.overrides[name]
            if step.attributes[name] in (*stale, ordered):
                attributes[name] = ordered
            else:
                del self.overrides[name]
        return replace(step, attributes=attributes)

    def add_order(self, order: Order, ordered: Attributes, booked: Attributes) -> None:
        """`ordered` is what earlier orders last said, and `booked` what the steps last said."""
        if order.due and self.due and order.due != self.due:
            self.old_dues = (*self.old_dues, self.due)[-OLD_VALUES:]
        self.order_time, self.due = order.timestamp, order.due or self.due
        if order.status and self.status == "held":
            self.resumed = order.timestamp.timestamp()
        self.status = order.status or self.status
        for name, value in order.attributes.items():
            if ordered.get(name) != value:
                self.new_attributes[name] = value
                stale, _ = self.overrides.pop(name, ((), None))
                known = dict.fromkeys([*stale, booked.get(name), ordered.get(name)])
                changed = (old for old in known if old not in (None, value))
                if stale := tuple(old for old in changed if len(str(old)) <= LONGEST_OLD_VALUE):
                    self.overrides[name] = stale[-OLD_VALUES:], value

    def stays_ended(self) -> bool:
        """Whether an earlier end outlasts the last step."""
        if self.ended_until == -inf or not self.last_time:
            return False
        return self.last_time.timestamp() < self.ended_until


class CaseHistory:
    """A case's steps and orders in time order. Those of one time stay in their order of arrival."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        """`messages` are in their order of arrival, and hold no repeat."""
        self.entries: list[Event | Order] = []
        self.orders: list[Order] = []
        self._steps_by_id: dict[str | None, Event] = {}
        self._old_versions: dict[str | None, list[Event]] = defaultdict(list)
        for message in messages:
            self.add(message)

    @property
    def position(self) -> int:
        return len(self.entries) - len(self.orders)

    def has_step(self, event_id: str | None) -> bool:
        return event_id in self._steps_by_id

    def has_step_after(self, time: datetime) -> bool:
        last = next((each for each in reversed(self.entries) if isinstance(each, Event)), None)
        return bool(last and last.timestamp > time)

    def is_repeat(self, message: Message) -> bool:
        """Whether the message would change nothing. A void of an unknown step is an error."""
        if isinstance(message, Order):
            # An export with no time of change may go back to what it said before.
            place = bisect(self.orders, message.timestamp, key=_time)
            return place > 0 and self.orders[place - 1] == message
        if known := self._steps_by_id.get(message.event_id):
            return known == message
        voided = self._old_versions.get(message.event_id, [])
        if isinstance(message, Void) and not voided:
            raise MessageError("event_id", NO_SUCH_STEP)
        return isinstance(message, Void) or message in voided

    def add(self, message: Message) -> None:
        """Puts a message that is no repeat in its place."""
        if isinstance(message, Void):
            step = self._steps_by_id.pop(message.event_id)
            self._old_versions[message.event_id].append(step)
            del self.entries[self._place(step)]
        elif isinstance(message, Order):
            if message in self.orders[bisect_left(self.orders, message.timestamp, key=_time) :]:
                self.orders.remove(message)
                del self.entries[self._place(message)]
            insort(self.orders, message, key=_time)
            insort(self.entries, message, key=_time)
        else:
            if corrected := self._steps_by_id.get(message.event_id):
                self._old_versions[message.event_id].append(corrected)
                self.entries[self._place(corrected)] = message
                if corrected.timestamp != message.timestamp:
                    self.entries.sort(key=_time)
            else:
                insort(self.entries, message, key=_time)
            if message.event_id:
                self._steps_by_id[message.event_id] = message

    def steps(self) -> list[Event]:
        """The steps as they were booked."""
        return [entry for entry in self.entries if isinstance(entry, Event)]

    def planned_steps(self) -> list[PlannedStep] | None:
        """The steps of the latest planned route, with any resources and hours that it gives."""
        route = next((each.route for each in reversed(self.orders) if each.route is not None), None)
        if route is None:
            return None
        return [PlannedStep(step) if isinstance(step, str) else step for step in route]

    def attributes(self) -> Attributes:
        """The value that each attribute has now."""
        summary, trace = self.summarise(NO_END_RULE)
        booked = {name: value for step in trace for name, value in step.attributes.items()}
        return booked | summary.new_attributes

    def summarise(self, end_rule: EndRule) -> tuple[CaseSummary, list[Event]]:
        """The case's summary, and its trace: each step with what orders had said by its time."""
        summary, trace = CaseSummary(), []
        ordered: Attributes = {}
        booked: Attributes = {}
        for entry in self.entries:
            if isinstance(entry, Order):
                summary.add_order(entry, ordered, booked)
                ordered |= entry.attributes
            elif self.orders:
                trace.append(replace(summary.add_step(entry, end_rule), due=summary.due))
                booked |= entry.attributes
            else:
                trace.append(summary.add_step(entry, end_rule))
        summary.ended_until = end_rule.holds_until(_up_to_date(trace, summary))
        summary.ended |= summary.stays_ended() or summary.is_empty or self._is_closed(summary)
        return summary, trace

    def training_trace(self, end_rule: EndRule) -> list[Event]:
        """The trace, with `final` on its last step if the case has ended."""
        summary, trace = self.summarise(end_rule)
        if trace and summary.ended and not trace[-1].final:
            trace[-1] = replace(trace[-1], final=True)
        return trace

    def serving_trace(self, vocabulary: Vocabulary, case_id: str, time: datetime) -> list[Event]:
        """The trace for a forecast made now. A case with no step is shown as starting at `time`."""
        if self.entries and not self.orders:  # Only an order changes how a step reads.
            return self.steps()
        summary, trace = self.summarise(NO_END_RULE)
        if not trace:
            return [vocabulary.start_event(case_id, time, summary.new_attributes)]
        return _up_to_date(trace, summary)

    def _is_closed(self, summary: CaseSummary) -> bool:
        """Whether the ERP has ended the case. A later step or a release takes that back."""
        if summary.status not in ("closed", "cancelled"):
            return False
        closing = next(order for order in reversed(self.orders) if order.status)
        return not summary.last_time or summary.last_time <= closing.timestamp

    def _place(self, entry: Event | Order) -> int:
        return self.entries.index(entry, bisect_left(self.entries, entry.timestamp, key=_time))


def _up_to_date(trace: list[Event], summary: CaseSummary) -> list[Event]:
    """The trace with what orders have changed since its last step put on that step."""
    if not (trace and summary.new_attributes):
        return trace
    last = trace[-1]
    return [*trace[:-1], replace(last, attributes=last.attributes | summary.new_attributes)]


def settled_traces(
    messages: Iterable[Message], end_rule: EndRule = NO_END_RULE
) -> list[list[Event]]:
    """Each case's trace for training, in the order in which the cases start."""
    histories: dict[str, CaseHistory] = defaultdict(CaseHistory)
    for message in messages:
        history = histories[message.case_id]
        with suppress(MessageError):  # The engine rejects such a message, and goes on.
            if not history.is_repeat(message):
                history.add(message)
    traces = filter(None, (history.training_trace(end_rule) for history in histories.values()))
    return sorted(traces, key=lambda trace: trace[0].timestamp)
