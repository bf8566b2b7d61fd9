"""The fifth stage: judges each updated case, and each silent one whose timer has run out.

Masks over the whole batch tell which rows could change an alert, and only those are judged.
"""

from collections.abc import Sequence
from itertools import compress, product
from math import inf
from operator import or_
from zoneinfo import ZoneInfo

import numpy as np

from floorcast.eventlog import LogFormat
from floorcast.eventlog.arrays import Bools, Floats
from floorcast.eventlog.date_only import DateOnly
from floorcast.eventlog.durations import as_datetime
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models import Model
from floorcast.models.floor.snapshot import Snapshot
from floorcast.rules.rulebook import NO_RULES, Rulebook
from floorcast.stream.engine.accuracy import ScoredStep
from floorcast.stream.engine.alerts.delays import KINDS, DelayAlerts
from floorcast.stream.engine.alerts.drift import DriftAlert
from floorcast.stream.engine.alerts.log import (
    AT_THE_END,
    AlertChange,
    AlertLog,
    CaseAsOf,
    local_time,
)
from floorcast.stream.engine.alerts.rules import RuleAlerts
from floorcast.stream.engine.alerts.silent_cases import SilentCases, TimePassed
from floorcast.stream.engine.alerts.steps import StepAlerts
from floorcast.stream.engine.case import AlertTimes, Case
from floorcast.stream.engine.cases import CaseStore
from floorcast.stream.engine.clock import GRACE, ClockReading, FeedChange
from floorcast.stream.engine.floor import Outage
from floorcast.stream.engine.forecasts import CaseForecasts
from floorcast.stream.engine.updates import CaseUpdates
from floorcast.stream.outputs import (
    FEED_SILENT,
    OVERDUE,
    STALLED,
    Alert,
    AlertStatus,
    Rejection,
)
from floorcast.stream.settings import EngineSettings

MAX_REVIEWS = 2000  # A step reviews so many cases, so that new rules do not hold up the stream.
_KIND_SETS = [frozenset(compress(KINDS, bits)) for bits in product((0, 1), repeat=len(KINDS))]
_KIND_BITS = np.array([4, 2, 1])  # With these, a column of a mask is an index into the sets.


class AlertEvaluator:
    def __init__(
        self,
        cases: CaseStore,
        model: Model,
        rules: Rulebook | None,
        settings: EngineSettings,
        log_format: LogFormat,
    ) -> None:
        self._cases, self._settings = cases, settings
        self._zone, self._date_only = ZoneInfo(log_format.timezone), DateOnly(log_format)
        self._silent = SilentCases(cases)
        self._unreviewed: list[str] = []
        self.drift = DriftAlert(model)
        self.rules = RuleAlerts(rules or NO_RULES, model.card.vocabulary, self._date_only)

    def use(self, model: Model, rules: Rulebook | None, working_time: WorkingTime) -> None:
        if (rules or NO_RULES).digest != self.rules.digest:
            self._unreviewed = list(self._cases)
        self._delays = DelayAlerts(self._settings, working_time, self._zone)
        self._steps = StepAlerts(self._settings.unusual_threshold, model.card.habits.follows)
        self.rules = RuleAlerts(rules or NO_RULES, model.card.vocabulary, self._date_only)
        self._silent.use(self._delays, self.rules)
        self.drift.use(model)

    def reserve(self, slots: int) -> None:
        self._silent.reserve(slots)

    def restore(self, slot: int, case: Case, outages: Sequence[Outage]) -> None:
        self._silent.restore(slot, case, outages)
        if self.rules.needs_review(case):
            self._unreviewed.append(case.id)

    def forget(self, slots: list[int]) -> None:
        self._silent.forget(slots)

    def evaluate(
        self,
        updates: CaseUpdates,
        forecasts: CaseForecasts | None,
        scored: list[ScoredStep],
        clock: ClockReading,
        snapshot: Snapshot | None,
    ) -> AlertLog:
        log = AlertLog()
        for change in clock.feed_changes:
            log.send(self._feed_alert(change), (change.time, inf if change.is_silent else -1))
        if forecasts:
            self._judge_updates(updates, forecasts, clock, log)
            if 0 in self._cases.partitions:  # Any engine has a fair sample, and one is enough.
                self.drift.judge(scored, updates, forecasts, clock, log)
        self._silent.judge(clock, log)
        self._review_rules(clock, log)
        self._acknowledge(updates, log)
        self._word_late_risks(clock, snapshot, log)
        return log

    def follow_floor(
        self, case_ids: list[str], clock: ClockReading, snapshot: Snapshot | None, log: AlertLog
    ) -> None:
        """Judges these cases' risk as the snapshot has it. A backlog may yet bring their steps."""
        cases = self._cases
        held = (cases.peek(each) for each in case_ids if each in cases.slots)
        promised = [case for case in held if case.alert_times and case.alert_times.due < inf]
        if not promised or clock.silences_until == -inf:
            return
        for case, change in self._delays.judge_risks(promised, clock.now, snapshot):
            cases.keep(case)
            log.record(CaseAsOf.stored(case), [change], clock.now, AT_THE_END)
            self._silent.reset_timers(cases.slots[case.id], case, clock.outages)
        self._word_late_risks(clock, snapshot, log)

    def _word_late_risks(
        self, clock: ClockReading, snapshot: Snapshot | None, log: AlertLog
    ) -> None:
        if log.unworded:
            sent_at = np.array([clock.sent_at(*each.place) for each in log.unworded])
            self._delays.word_late_risks(log.unworded, sent_at, snapshot)
            log.unworded = []

    def _judge_updates(
        self, updates: CaseUpdates, forecasts: CaseForecasts, clock: ClockReading, log: AlertLog
    ) -> None:
        table = self._delays.times(updates, forecasts, clock)
        *masks, checks = self._delays.masks(table, forecasts.late_probability, updates.ended)
        must_be_open, may_stay_open = map(_as_sets, masks)
        if forecasts.rule_results:
            keys = self.rules.keys(updates, forecasts)
            must_be_open = list(map(or_, must_be_open, keys))
            may_stay_open = list(map(or_, may_stay_open, keys))
        # A case's own step shows how long it was silent, even if the clock has not come so far.
        reached = np.maximum(clock.feed_times, np.where(updates.is_event, clock.judged_at, -inf))
        is_suspect = self._suspect_rows(updates, forecasts, checks, reached).tolist()

        ends = clock.backfill_ends
        # Live steps may have passed the end of a backfill already.
        ends = np.where((ends > -inf) & (ends < clock.feed_times), clock.feed_times + GRACE, ends)
        withheld = np.where(
            clock.in_backlog & (ends == -inf), np.maximum(reached, clock.judged_at) + 1, ends
        )
        rows = zip(
            updates.cases, is_suspect, must_be_open, may_stay_open, withheld.tolist(), strict=True
        )
        for row, (case, suspect, must, may, until) in enumerate(rows):
            if until > case.withheld_until:
                case.withheld_until = until
                case.backfilled_until = max(case.backfilled_until, float(ends[row]))
            alerts = case.alerts
            if (
                suspect
                or (not must <= alerts.keys() <= may if alerts else must)
                or (alerts and case.withheld_until > -inf)
                or case.deadlines
            ):
                own_log = AlertLog() if updates.is_replayed[row] else log  # A copy sends nothing.
                self._judge_row(updates, forecasts, clock, table, row, reached[row], own_log)
        self._store(updates, table, checks)

    def _suspect_rows(
        self, updates: CaseUpdates, forecasts: CaseForecasts, checks: Floats, reached: Floats
    ) -> Bools:
        """The rows that follow a timer of their case, set a deadline, mend it or look odd."""
        before = updates.previous_rows
        timers = np.where(before < 0, self._silent.next_checks(updates.slots), checks[before])
        is_suspect = timers < reached
        is_suspect[self._steps.suspect_rows(updates, forecasts)] = True
        is_suspect[self.rules.timed_rows(forecasts)] = True
        is_suspect[list(updates.notes.mended)] = True
        return is_suspect

    def _judge_row(
        self,
        updates: CaseUpdates,
        forecasts: CaseForecasts,
        clock: ClockReading,
        table: np.ndarray,
        row: int,
        reached: float,
        log: AlertLog,
    ) -> None:
        """Lets time pass for the case up to its message, and then judges its new forecast."""
        case, before = updates.cases[row], updates.previous_rows[row]
        feed_time, time = float(clock.feed_times[row]), float(clock.judged_at[row])
        place, outages = (feed_time, row), clock.outages_before(row)
        times = case.alert_times if before < 0 else _times_at(table, before, updates.ended)
        if previous := forecasts.previous[row]:
            passed = TimePassed(reached, reached, reached, outages)
            self._silent.pass_time(CaseAsOf(case, previous, times), passed, place, log)

        of = CaseAsOf(case, forecasts.latest[row], _times_at(table, row, updates.ended))
        if copy := updates.notes.mended.get(row):
            # The case's timers may have run on with the wall clock, and so must the copy's.
            judged_until = min(times.judged_until if times else -inf, clock.clock_times[row])
            until = max(feed_time, judged_until) + 1e-3
            if copy.forecast:
                replayed = CaseAsOf(copy, copy.forecast, _times_at(table, row - 1, updates.ended))
                passed = TimePassed(until, until, -inf, outages)
                self._silent.pass_time(replayed, passed, place, AlertLog())
            case.deadlines, case.rules_digest = copy.deadlines, self.rules.digest
            changes = _differences(case, copy, times, of.times)
        else:
            changes = [
                *self._steps.judge(updates, forecasts, row),
                *self.rules.judge(updates, forecasts, row, min(feed_time, time)),
                *self._delays.judge(of, clock.silent_until[row], outages, updates.cancelled[row]),
            ]
        log.record(of, changes, time, place)
        if time >= case.withheld_until > -inf:
            self._silent.send_withheld(of, time, place, log)

    def _store(self, updates: CaseUpdates, table: np.ndarray, checks: Floats) -> None:
        """Leaves each case with the alert times of its last row, and sets its timers."""
        rows, cases, digest = updates.last_rows, updates.last_cases, self.rules.digest
        columns = (table[name][rows].tolist() for name in AlertTimes.__struct_fields__)
        for case, times in zip(cases, map(AlertTimes, *columns), strict=True):
            case.alert_times, case.rules_digest = None if case.summary.ended else times, digest
            for kind in case.alerts:
                if kind in (OVERDUE, STALLED):  # These may outlast a late step or a new due date.
                    self._delays.reword(CaseAsOf.stored(case), kind)
        self._silent.start_timers(updates.slots[rows], cases, checks[rows])

    def _review_rules(self, clock: ClockReading, log: AlertLog) -> None:
        """Judges by the rules in force some of the cases that were last judged by others."""
        for case in filter(None, map(self._cases.get, self._unreviewed[-MAX_REVIEWS:])):
            if self.rules.needs_review(case):
                time, log.changed[case.id] = max(clock.now, case.last_seen), case
                log.record(CaseAsOf.stored(case), self.rules.review(case, time), time, AT_THE_END)
                self._silent.reset_timers(self._cases.slots[case.id], case, clock.outages)
        del self._unreviewed[-MAX_REVIEWS:]

    def _acknowledge(self, updates: CaseUpdates, log: AlertLog) -> None:
        """This comes last, since an earlier message of the same batch may raise the alert."""
        for index, message in updates.notes.acknowledgements:
            case, drift = self._cases.get(message.case_id), self.drift.state
            alerts = [*case.alerts.values()] if case else []
            alerts += [drift.alert] if drift.alert and drift.case_id == message.case_id else []
            if alert := next((each for each in alerts if each.id == message.alert_id), None):
                alert.acknowledged, alert.snoozed_until = not message.until, message.until
                log.changed |= {case.id: case} if case else {}
            elif message.alert_id not in log.resolved_ids:
                reason = "the case has no open alert with this id"
                log.rejections.append(Rejection(index, "alert_id", reason))

    def _feed_alert(self, change: FeedChange) -> Alert:
        status: AlertStatus = "raised" if change.is_silent else "resolved"
        message = "Events are coming again."
        if change.is_silent:
            message = (
                f"No event has come since {local_time(change.silent_since, self._zone)}, which is "
                "unusually long. Check the feed; alerts about silent orders wait until it is back."
            )
        name = f"{FEED_SILENT}/{change.silent_since:.0f}/{status}"
        return Alert(name, FEED_SILENT, status, "", as_datetime(change.time), message)


def _differences(
    case: Case, copy: Case, before: AlertTimes | None, after: AlertTimes | None
) -> list[AlertChange]:
    """What gives a mended case its replayed copy's alerts. One that misquotes it is replaced."""
    changes = []
    for key in case.alerts | copy.alerts:
        old, new = case.alerts.get(key), copy.alerts.get(key)
        if old and new:
            if key in KINDS and before and after:
                is_true = before.since == after.since if key == STALLED else before.due == after.due
            else:
                is_true = old.message == new.message
            if is_true:
                continue
        if old:
            changes.append(
                AlertChange(key, False, "has been corrected, and this alert no longer holds")
            )
        if new:
            changes.append(AlertChange(key, True, new.message.removeprefix(f"{case.id} ")[:-1]))
    return changes


def _times_at(table: np.ndarray, row: int, ended: Bools) -> AlertTimes | None:
    return None if ended[row] else AlertTimes(*table.item(row))


def _as_sets(mask: Bools) -> list[frozenset[str]]:
    return [_KIND_SETS[index] for index in (_KIND_BITS @ mask).tolist()]
