"""Which cases are scored, and what training may know. A case is never on both sides."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from floorcast.eventlog import Availability, Calendar, Log, unfinished_cases
from floorcast.eventlog.arrays import Ints
from floorcast.eventlog.durations import in_words
from floorcast.eventlog.messages.schema import LogMessage
from floorcast.training.ends import training_ends
from floorcast.training.examples import History, first_and_last_times
from floorcast.training.pipeline import finished_cases

SplitKind = Literal["time", "case"]

FOLDS = 5  # A split in time also scores one case in so many.
MIN_CASES = 20  # on each side of a cut in time
MAX_RUNNING_SHARE = 0.5  # of the cases that started before the cut
# A case had time to finish if the log goes on for as long as this share of the earlier half took.
NEARLY_ALL, HALF = 0.95, 0.5
TRAINING_PART = "the training part of the log"


class Fold(NamedTuple):
    """The part of the log that training may know, and the numbers of the cases to score."""

    known: Log
    scored: Ints


class Split(NamedTuple):
    kind: SplitKind
    description: str
    folds: list[Fold]


class TimeCut(NamedTuple):
    """A moment that training knows nothing past, and the cases from then on that are scored."""

    moment: datetime
    scored: Ints
    allowed_seconds: float
    """The time that each scored case had at least, from its start to the log's end."""
    obstacle: str | None
    """Why the log is too short for a cut that gives nearly every case time to finish."""

    def __str__(self) -> str:
        return (
            f"Split forward in time: trained on what was known on {self.moment:%Y-%m-%d at %H:%M} "
            f"UTC, and scored on the {len(self.scored):,} cases that started from then on and had "
            f"{in_words(self.allowed_seconds)} or more to finish."
        )


def history_of(log: Log, calendar: Calendar | None, whose: str = "the log") -> History:
    """The log's cases, and which of them are unfinished. Too few to learn from are refused.

    Training may also go by an end rule that it has inferred. The truth does not rest on that guess.
    """
    traces, log_format = log.traces(), log.format
    if log_format.end_quantity:  # An order may be closed short of it.
        ends, _ = training_ends(traces, log_format, calendar)
    else:
        ends = unfinished_cases(traces, log_format.end_activities, calendar, log_format.timezone)
    history = History.of(traces, ends.unfinished)
    finished_cases(history, whose)
    return history


def split_log(log: Log, history: History, kind: SplitKind | None) -> Split:
    """Splits the log in time or by case. With no `kind`, in time if the log is long enough."""
    cut = cut_in_time(history)
    if kind == "time" or not (kind or cut.obstacle):
        return Split("time", str(cut), [Fold(log_before(log, cut.moment), cut.scored)])

    description = (
        f"Split by case into {FOLDS} folds: each is scored by a model of the others, which ran "
        "at the same time. So live figures may be worse."
    )
    if not kind:
        description = f"The log is too short to split in time: {cut.obstacle}. {description}"
    folds = range(min(FOLDS, len(history.traces)))
    return Split("case", description, [_fold(log, history, number) for number in folds])


def cut_in_time(history: History) -> TimeCut:
    """Cuts before the last fifth of the cases that had time to finish.

    A case that starts near the log's end is cut short, or is there only because it was quick. A
    log that is too short to allow for the slow cases allows for the usual one.
    """
    cut = _cut(history, NEARLY_ALL)
    return _cut(history, HALF)._replace(obstacle=cut.obstacle) if cut.obstacle else cut


def log_before(log: Log, moment: datetime) -> Log:
    """The log as an export would have had it at that moment."""
    return _only(log, lambda message: message.timestamp < moment)


def _cut(history: History, share: float) -> TimeCut:
    traces = history.traces
    starts, ends = first_and_last_times(traces)
    allowed = float(np.quantile((ends - starts)[starts <= np.median(starts)], share))
    had_time = max(int(np.count_nonzero(starts <= ends.max() - allowed)), 1)
    first = ceil((had_time - 1) * (1 - 1 / FOLDS))
    earlier = int(np.count_nonzero(starts < starts[first]))
    scored = np.arange(earlier, had_time)
    running = np.count_nonzero(ends[:earlier] >= starts[first])
    obstacle = None
    if min(earlier, len(scored)) < MIN_CASES:
        obstacle = (
            f"{earlier:,} cases would start before the cut and {len(scored):,} after it with "
            "time to finish"
        )
    elif running > MAX_RUNNING_SHARE * earlier:
        obstacle = f"{running:,} of the {earlier:,} earlier cases would still be running"
    return TimeCut(traces[first][0].timestamp, scored, allowed, obstacle)


def _fold(log: Log, history: History, number: int) -> Fold:
    scored = np.arange(number, len(history.traces), FOLDS)
    names = {history.traces[case][0].case_id for case in scored.tolist()}
    return Fold(_only(log, lambda m: isinstance(m, Availability) or m.case_id not in names), scored)


def _only(log: Log, keep: Callable[[LogMessage], bool]) -> Log:
    """The log as it would be had only these messages been sent."""
    kept = np.fromiter(map(keep, log.events()), dtype=bool)
    kept_before = np.append(0, kept.cumsum()).tolist()
    others = [(kept_before[before], other) for before, other in log.other_messages if keep(other)]
    return replace(log, frame=log.frame.filter(kept), other_messages=others)
