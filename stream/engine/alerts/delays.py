"""The alerts that time alone can raise: `late_risk`, `overdue` and `stalled`.

Each forecast gives the times at which they would begin if the case stayed silent. Judging a case
then only compares those times with the clock, and needs no model.
"""

from collections.abc import Iterator, Sequence
from math import inf
from zoneinfo import ZoneInfo

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats
from floorcast.eventlog.durations import DAY, HOUR, in_words
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.snapshot import Snapshot
from floorcast.models.quantiles import LEVELS, MEDIAN, P90, wait_with_chance
from floorcast.stream.engine.alerts.log import AlertChange, CaseAsOf, Unworded, local_time
from floorcast.stream.engine.case import AlertTimes, Case
from floorcast.stream.engine.clock import GRACE, ClockReading
from floorcast.stream.engine.floor import Outage
from floorcast.stream.engine.forecasts import CaseForecasts
from floorcast.stream.engine.outlook import LATEST, current_forecasts
from floorcast.stream.engine.silence import silence_until_ended, silence_until_risk
from floorcast.stream.engine.updates import CaseUpdates
from floorcast.stream.outputs import LATE_RISK, OVERDUE, STALLED, Prediction
from floorcast.stream.settings import EngineSettings

KINDS = LATE_RISK, OVERDUE, STALLED
BACK_ON_TRACK = 0.2  # This is a share of the threshold, since a risk near one line would flap.
LIKELY_LATE = "is likely to be late"  # `word_late_risks` adds the figures.
SECOND = 1  # A case is overdue so long after its due date, so that one done just then is not.
# An unannounced end that is rarer than the longest forecast wait never explains a silence.
MIN_END_PROBABILITY = 1 - LEVELS[-1]
PROBABLY_AND_SURELY = np.array([0.5, 0.9])  # These are chances that a silent case has ended.

TIMES = np.dtype([(n, bool if n == "held" else float) for n in AlertTimes.__struct_fields__])
"""A batch's `AlertTimes` as a table."""


class DelayAlerts:
    def __init__(self, settings: EngineSettings, working_time: WorkingTime, zone: ZoneInfo) -> None:
        self._settings, self._working_time, self._zone = settings, working_time, zone
        self._calm = settings.late_threshold * BACK_ON_TRACK

    def times(
        self, updates: CaseUpdates, forecasts: CaseForecasts, clock: ClockReading
    ) -> np.ndarray:
        """Each row's `AlertTimes`, as a table. Silence counts in working time."""
        since, due, gaps, settings = updates.since, updates.due, forecasts.next_work, self._settings
        at_work = (updates.positions > 0) & ~updates.held
        end = np.minimum(forecasts.end_probability * at_work, 1 - 1e-6)
        silences = np.zeros((len(updates), 4))
        is_risky = forecasts.late_probability >= settings.late_threshold
        if not (is_risky | (due == inf)).all():
            silences[:, 0] = self._until_risky(forecasts, end, at_work)
        silences[:, 1] = np.maximum(
            gaps[:, -1] * settings.stall_factor, settings.stall_hours * HOUR
        )
        goes_on = end < MIN_END_PROBABILITY
        if not goes_on.all():
            silences[:, 2:] = silence_until_ended(gaps, end, PROBABLY_AND_SURELY)
            # Alerts stay until the next step is unusually late, or a case that goes on would flap.
            silences[:, 3] = np.maximum(silences[:, 3], gaps[:, P90])
            silences[goes_on, 2:] = 0  # These may be centuries, which are slow to lay out.
        # A sum's last bit may depend on the batch, so these times are whole seconds.
        dates = np.ceil(self._working_time.date_after(since, silences, forecasts.own_steps))
        dates[goes_on, 2:] = inf
        is_out_of_order = (clock.judged_at < clock.feed_times) & (updates.backfill_ends == -inf)

        table = np.empty(len(updates), TIMES)
        table["since"], table["due"], table["held"] = since, due, updates.held
        # The risk of an order that walks the floor is looked at with each snapshot.
        dates[[each.floor is not None for each in forecasts.latest], 0] = inf
        risky_at = np.where(is_risky, -inf, np.minimum(dates[:, 0], due))
        table["risky_at"] = np.where(due < inf, risky_at, inf)
        table["stalls_at"] = np.where(at_work, dates[:, 1], inf)
        table["probably_done_at"], table["surely_done_at"] = dates[:, 2], dates[:, 3]
        table["dormant_at"] = np.ceil(since + settings.dormant_days * DAY)
        table["end_probability"] = end.round(6)
        table["not_before"] = np.where(is_out_of_order, clock.feed_times + GRACE, -inf)
        table["judged_until"] = clock.silent_until
        return table

    def masks(self, table: np.ndarray, late: Floats, ended: Bools) -> tuple[Bools, Bools, Floats]:
        """Which of `KINDS` must be open, which may stay open, and when each row is next judged.

        The masks are [kinds, rows]. They only tell which rows `judge` could change.
        """
        time, done_at = table["judged_until"], table["surely_done_at"]
        begins = np.array([table["risky_at"], table["due"] + SECOND, table["stalls_at"]])
        has_begun, is_waiting = begins <= time, ~ended & (time < done_at)
        can_begin = begins < table["probably_done_at"]
        must = has_begun & is_waiting & (time < table["probably_done_at"])
        may = has_begun & is_waiting
        may[0] |= is_waiting & (late >= self._calm)
        ahead = np.where(can_begin & ~has_begun, begins, inf).min(0)
        ahead[has_begun[2]] = -inf  # An outage may have put the stall off, so it is looked into.
        checks = np.maximum(np.minimum(ahead, done_at), table["not_before"])
        return must, may, np.where(is_waiting, checks, inf)

    def next_check(self, times: AlertTimes | None, outages: Sequence[Outage]) -> float:
        """When the case's silence next changes anything."""
        if times is None:
            return inf
        begins = (t for t in self._begins(times, outages) if t < times.probably_done_at)
        checks = (max(time, times.not_before) for time in (*begins, times.surely_done_at))
        return min((time for time in checks if time > times.judged_until), default=inf)

    def judge(
        self, of: CaseAsOf, time: float, outages: Sequence[Outage], is_cancelled: bool = False
    ) -> list[AlertChange]:
        """What changes in a case's open alerts at `time`."""
        alerts, prediction, times = of.case.alerts, of.forecast.prediction, of.times
        if times is None or time >= times.surely_done_at:
            news = "was cancelled" if is_cancelled else _ending(prediction, times)
            return [AlertChange(kind, False, news) for kind in KINDS if kind in alerts]
        changes = []
        for kind, begins in zip(KINDS, self._begins(times, outages), strict=True):
            if alert := alerts.get(kind):
                # A late message does not take back what was true when the alert was sent.
                true_at = -inf if alert.withheld else alert.since.timestamp() + SECOND
                if kind == OVERDUE:  # Nor does it turn the clock back before a due date.
                    true_at = max(true_at, times.not_before - GRACE)
                # A risk that nobody has been told of need not fall far to be dropped.
                is_calm = kind != LATE_RISK or alert.withheld or _risk(prediction) < self._calm
                if is_calm and begins > max(time, true_at):
                    changes.append(
                        AlertChange(kind, False, self._resolved_text(kind, prediction, times))
                    )
            elif begins <= time < times.probably_done_at:
                changes.append(AlertChange(kind, True, self._raised_text(kind, prediction, times)))
        return changes

    def reword(self, of: CaseAsOf, kind: str) -> None:
        """Has an open alert quote the case's present facts."""
        if of.times:
            news = self._raised_text(kind, of.forecast.prediction, of.times)
            of.case.alerts[kind].message = f"{of.case.id} {news}."

    def word_late_risks(
        self, alerts: list[Unworded], sent_at: Floats, snapshot: Snapshot | None
    ) -> None:
        """Gives each alert the finish and the risk that its case has when it is sent."""
        forecasts = [each.of.forecast for each in alerts]
        times = [each.of.times for each in alerts if each.of.times]
        current = current_forecasts(forecasts, times, sent_at, self._working_time, snapshot)
        figures = current.late_probability, current.finish[:, MEDIAN], sent_at
        for each, case_times, (risk, finish, now) in zip(
            alerts, times, np.transpose(figures).tolist(), strict=True
        ):
            news = late_risk_news(risk, case_times.due, finish, now, self._zone)
            each.alert.message = each.entry.message = f"{each.alert.case_id} {news}."

    def judge_risks(
        self, cases: list[Case], now: float, snapshot: Snapshot | None
    ) -> Iterator[tuple[Case, AlertChange]]:
        """The `late_risk` alerts that the floor raises or resolves, with no message of the case."""
        forecasts = [case.forecast for case in cases if case.forecast]
        times = [case.alert_times for case in cases if case.alert_times]
        moments = np.full(len(cases), now)
        current = current_forecasts(forecasts, times, moments, self._working_time, snapshot)
        for case, own, risk in zip(cases, times, current.late_probability.tolist(), strict=True):
            if LATE_RISK not in case.alerts and risk >= self._settings.late_threshold:
                if own.not_before <= now < own.probably_done_at:
                    own.risky_at, case.warned_at = now, min(case.warned_at, now)
                    yield case, AlertChange(LATE_RISK, True, LIKELY_LATE)
            elif LATE_RISK in case.alerts and risk < self._calm and now < own.due:
                own.risky_at = own.due
                yield case, AlertChange(LATE_RISK, False, _back_on_track(risk))

    def _begins(self, times: AlertTimes, outages: Sequence[Outage]) -> tuple[float, float, float]:
        """When each of `KINDS` begins. A shutdown puts off a stall that was not near its start."""
        stalls_at, quiet = times.stalls_at, self._settings.quiet_feed_hours * HOUR
        for start, end, excused in outages:
            if times.since < end and stalls_at >= start + quiet:
                stalls_at += min(excused, end - times.since)
        return times.risky_at, times.due + SECOND, stalls_at

    def _until_risky(self, forecasts: CaseForecasts, end: Floats, at_work: Bools) -> Floats:
        gaps, remaining = forecasts.next_work, forecasts.remaining_work
        slack = np.where(forecasts.slack < inf, forecasts.slack, 0)
        risk = np.minimum(self._settings.late_threshold / (1 - end), 1)
        silence = silence_until_risk(gaps, remaining, slack, risk)
        if not at_work.all():  # A case on hold or not begun has all of its work before it.
            untouched = slack - wait_with_chance(remaining, risk[:, None])[:, 0]
            silence = np.where(at_work, silence, untouched)
        return np.asarray(np.maximum(np.minimum(silence, slack), 1))

    def _raised_text(self, kind: str, prediction: Prediction, times: AlertTimes) -> str:
        """The alert's message, without the case id."""
        if kind == LATE_RISK:
            return LIKELY_LATE
        if kind == OVERDUE:
            return f"is overdue: it was due on {local_time(times.due, self._zone)}"
        booked = local_time(prediction.timestamp.timestamp(), self._zone)
        usual = in_words(prediction.next_event_seconds.p90)
        return f"has had no booking since {booked}, and its next step seldom takes over {usual}"

    def _resolved_text(self, kind: str, prediction: Prediction, times: AlertTimes) -> str:
        if kind == STALLED:
            return "is on hold" if times.held else "is no longer stalled"
        if times.due == inf:
            return "has no due date any more"
        if kind == OVERDUE:
            return f"is no longer overdue: it is now due on {local_time(times.due, self._zone)}"
        return _back_on_track(_risk(prediction))


def late_risk_news(risk: float, due: float, finish: float, now: float, zone: ZoneInfo) -> str:
    """A `late_risk` alert's message, without the case id. Times are epoch seconds."""
    due_on, finish_on = local_time(due, zone), local_time(min(finish, LATEST), zone)
    if due < now and risk == 1:
        return f"will be late: it was due on {due_on} and is expected to finish on {finish_on}"
    dates = f"it is due on {due_on} and expected to finish on {finish_on}"
    return f"is {risk:.0%} likely to be late: {dates}"


def _back_on_track(risk: float) -> str:
    return f"is back on track: its risk of being late is {risk:.0%}"


def _risk(prediction: Prediction) -> float:
    return prediction.late_probability or 0


def _ending(prediction: Prediction, times: AlertTimes | None) -> str:
    if times:
        return "has been silent for so long that it is probably done"
    if prediction.late_probability is None:
        return "has ended"
    return f"has ended {'after' if _risk(prediction) else 'by'} its due date"
