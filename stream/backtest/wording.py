"""A track record in a planner's words, for the terminal, the report and the board alike."""

from zoneinfo import ZoneInfo

from floorcast.eventlog.durations import in_words, unit_for
from floorcast.stream.backtest.results import Backtest, DateSource, RivalScore, TrackRecord
from floorcast.training.evaluation.splits import MIN_CASES

NAMES: dict[DateSource, str] = {
    "floorcast": "floorcast",
    "due_date": "the due dates",
    "lead_time": "start plus the usual lead time",
}
WARNING_NAMES: dict[DateSource, str] = {**NAMES, "due_date": "never warning"}
OUTCOMES = {
    "worse": "and than",
    "no better": "or",
    "not clearly better": "or",
    "better": "and than",
}
"""From the worst news to the best, each with the word that joins two rivals."""
HONEST_RANGE = 0.7, 0.9
MANY_UNFINISHED = 0.25  # A date that is far too late is never found out while its order is open.


def summary(result: Backtest) -> list[str]:
    if result.verdict == "too few orders":
        return [
            "There are too few orders to tell whether floorcast is better.",
            f"It takes {MIN_CASES} later orders that were in progress overnight, and the log has "
            f"{result.orders:,}. Export a longer period. If most orders are done within a day, "
            "`floorcast evaluate` scores the forecast after each step.",
        ]
    return findings(result, result.is_short)


def findings(result: TrackRecord, is_short: bool = False) -> list[str]:
    verdict = f"floorcast's finish dates were {_compared(result.dates, NAMES)}."
    if is_short:
        verdict += f" The log is short, so take that as a hint: it rests on {result.orders} orders."
    elif result.unfinished_orders > MANY_UNFINISHED * result.orders:
        verdict += " Many of the orders were unfinished, so take that as a hint."
    return [verdict, _dates(result), _range(result), _warnings(result)]


def method(result: Backtest, allowed_seconds: float, zone: ZoneInfo) -> list[str]:
    """How the test was made, and what limits it."""
    cut, end = (f"{each.astimezone(zone):%d %b %Y}" for each in (result.cut, result.last_event))
    notes = [
        f"floorcast learned from the {result.training_orders:,} orders that were known on {cut}, "
        f"and was not trained again. It then made {result.mornings:,} forecasts, one each midnight "
        f"for each of {result.orders:,} later orders while it was in progress.",
        f"Only orders that started {in_words(allowed_seconds)} or more before the log's end on "
        f"{end} count. The usual lead time of the earlier ones was "
        f"{in_words(result.usual_lead_seconds, 1)}.",
    ]
    if result.is_short:
        notes.append(
            "The log is short, so that time allows for the usual order and not for a slow one, and "
            "no morning within it counts. A longer log gives a fairer test."
        )
    return notes


def notes_on_messages(future: int, rejected: int) -> list[str]:
    counts = {
        f"Left out {future:,} events that are dated in the future.": future,
        f"The engine rejected {rejected:,} messages; `floorcast replay` says why.": rejected,
    }
    return [note for note, count in counts.items() if count]


def error_unit(result: TrackRecord) -> tuple[str, int]:
    """One unit for all errors, so that they can be compared at a glance."""
    return unit_for(max((max(s.error, s.rival_error) for s in result.dates), default=0))


def outcome(score: RivalScore) -> str:
    """The verdict, which in words tells a lead that chance could explain from none at all."""
    if score.verdict == "no better" and score.error < score.rival_error:
        return "not clearly better"
    return "not judged" if score.verdict == "too few orders" else score.verdict


def _compared(scores: list[RivalScore], names: dict[DateSource, str]) -> str:
    """Such as "no better than A, but better than B". The bad news comes first."""
    rivals = {each: [names[s.rival] for s in scores if outcome(s) == each] for each in OUTCOMES}
    parts = [f"{o} than {f' {OUTCOMES[o]} '.join(found)}" for o, found in rivals.items() if found]
    return (", but " if rivals["better"] else ", and ").join(parts)


def _dates(result: TrackRecord) -> str:
    unit, size = error_unit(result)
    *due, usual = result.dates
    text = (
        f"They were off by {usual.error / size:.1f} {unit} on average, and {NAMES[usual.rival]} "
        f"by {usual.rival_error / size:.1f}."
    )
    for each in due:
        text += f" The due dates were off by {each.rival_error / size:.1f}"
        if each.orders != usual.orders:
            text += f" for the {each.orders:,} orders that had one"
        if each.error != usual.error:
            text += f", and floorcast, scored in the same way, by {each.error / size:.1f}"
        text += "."
    if result.unfinished_orders:
        text += (
            f" The true errors are larger: {result.unfinished_orders:,} of the {result.orders:,} "
            "orders were still unfinished, and no date counts past the last booking."
        )
    return text


def _range(result: TrackRecord) -> str:
    if not (score := result.range):
        return "No 80% range had reached its last date, so it is too early to judge them."
    low, high = HONEST_RANGE
    judgement, caution = ", about as often as it should", ""
    if score.orders < MIN_CASES:
        judgement = ""
        caution = (
            " Take that as a hint: a range can be judged only once its last date has passed, and "
            f"those forecasts are of only {score.orders} order{'s' * (score.orders != 1)}."
        )
    elif round(score.within, 2) < low:
        judgement = ", which is too seldom to rely on"
    elif round(score.within, 2) > high:
        judgement = ", so it is wider than it need be"
    return (
        f"The 80% range held in {score.within:.0%} of the forecasts{judgement}. The order finished "
        f"earlier in {score.early:.0%} of them, and later in {score.late:.0%}.{caution}"
    )


def _warnings(result: TrackRecord) -> str:
    if not any(score.rival == "due_date" for score in result.dates):
        return (
            "No order had a due date, so late warnings were not tested. "
            "A column of due dates, an orders file or the setting target_days gives them one."
        )
    alerts = result.alerts.get("floorcast")
    if not alerts or all(score.verdict == "too few orders" for score in result.warnings):
        return "Too few orders had come due to judge the late warnings."
    seconds = alerts.notice_seconds
    notice = f", {in_words(seconds, 1)} ahead on average" if seconds else ""
    rates = {s.rival: f"{WARNING_NAMES[s.rival]} ({s.rival_error:.0%})" for s in result.warnings}
    return (
        f"floorcast warned of {alerts.caught:,} of the {alerts.late:,} late orders{notice}, and "
        f"falsely of {alerts.false_alarms:,} of the {alerts.on_time:,} that were on time. Asked "
        "each day whether an order would be late, it was wrong "
        f"{result.warnings[0].error:.0%} of the time. That is {_compared(result.warnings, rates)}."
    )
