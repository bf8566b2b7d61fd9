"""Counts a log's habits: what follows what, how soon, and done by whom."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from floorcast.models.decoding.habits import END, Assignment, Habits
from floorcast.training.examples import Examples

AHEAD = 12  # steps; further on, a case's present says little about who will work on it
MIN_SIGHTINGS = 10


def count_habits(examples: Examples, rows: Sequence[int], expected: Sequence[str | None]) -> Habits:
    """`rows` are those of finished cases. After each, the network expects this next resource."""
    events = examples.events
    follows: dict[str, Counter[str]] = defaultdict(Counter)
    seconds: dict[str, list[float]] = defaultdict(list)
    doers: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
    as_next: Counter[tuple[str, str]] = Counter()
    as_last: Counter[tuple[str, str]] = Counter()
    resources: dict[str, Counter[str | None]] = defaultdict(Counter)
    for event in events:
        if event.activity:
            resources[event.activity][event.resource] += 1
    for row, guess, last in zip(rows, expected, examples.last[rows].tolist(), strict=True):
        event, coming = events[row], events[row + 1 : min(last, row + AHEAD) + 1]
        follows[event.activity][coming[0].activity if coming else END] += 1
        if coming and event.activity:
            gap = coming[0].timestamp - event.timestamp
            seconds[coming[0].activity].append(gap.total_seconds())
        for later in coming:
            pair = event.activity, later.activity
            doers[pair][later.resource] += 1
            as_last[pair] += later.resource == event.resource
            as_next[pair] += later.resource == guess
    assignments: dict[str, dict[str, Assignment]] = defaultdict(dict)
    for pair, counts in doers.items():
        if counts.total() >= MIN_SIGHTINGS:
            [(usual, hits)] = counts.most_common(1)
            is_best = as_next[pair] > max(hits, as_last[pair])
            assignments[pair[0]][pair[1]] = Assignment(usual, is_best, as_last[pair] > hits)
    return Habits(
        follows={a: {b: n / seen.total() for b, n in seen.items()} for a, seen in follows.items()},
        seconds={activity: fmean(gaps) for activity, gaps in seconds.items()},
        resources={a: [name for name, _ in seen.most_common()] for a, seen in resources.items()},
        assignments=assignments,
    )
