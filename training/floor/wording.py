"""A learned floor in plain words, for `train` and `inspect`."""

from collections.abc import Iterable, Iterator

from floorcast.eventlog.durations import HOUR, in_words
from floorcast.eventlog.messages.values import shown
from floorcast.models.floor.floor_model import FloorModel, Priority, WorkCentre

MOST_NAMES = 6
MOST_CENTRES = 30
_RULES = {"arrival": "in order of arrival", "due": "by due date", "start": "the oldest order first"}
NO_QUEUE = "No step was found to queue for a machine"


def summary(floor: FloorModel) -> list[str]:
    """What was found, and whether forecasts use it."""
    if not floor.centres:
        return [f"{NO_QUEUE}, so the floor does not count in forecasts."]
    machines = sum(len(centre.machines) for centre in floor.centres)
    found = f"{_counted(len(floor.centres), 'work centre')} with {_counted(machines, 'machine')}"
    rules = sorted({_RULES[centre.served_by] for centre in floor.centres})
    service = " or ".join(rules)
    if floor.priority:
        service = f"by {shown(floor.priority.attribute)}, then {service}"
    return [
        f"The floor has {found}, serving {service}.",
        _verdict(floor),
    ]


def details(floor: FloorModel) -> Iterator[str]:
    """A line or two for each work centre, and then what holds for all."""
    if not floor.centres:
        yield f"{NO_QUEUE}."
        return
    for centre in floor.centres[:MOST_CENTRES]:
        yield f"{_names(centre.activities)}: {_machines(centre)}"
        yield f"    {'; '.join(_how_it_serves(centre))}"
    if more := floor.centres[MOST_CENTRES:]:
        yield f"and {_counted(len(more), 'more work centre')}"
    if free := [name for name, each in floor.operations.items() if not each.machines]:
        yield f"No queue was seen at: {_names(free)}"
    yield _priority(floor.priority)
    yield (
        f"A new order comes every {_work(floor.arrival_gap)} and usually takes "
        f"{_work(floor.lead_time)}. About {floor.usual_orders:,.0f} are open."
    )
    yield "Times are in working hours. A [floor] table in --config FILE corrects what is wrong."


def _verdict(floor: FloorModel) -> str:
    if floor.gain is None:
        return "Its simulation does not count: the log is too short to try it on held-out cases."
    lowered = f"on the held-out cases it lowered the remaining time's error by {floor.gain:.0%}"
    if floor.is_proven:
        return f"Its simulation counts for {floor.remaining.share:.0%} of each finish: {lowered}."
    if round(floor.gain, 2) > 0:
        return f"Its simulation does not count: {lowered}, which may be luck."
    return "Its simulation does not count: it did not improve the held-out cases' forecasts."


def _machines(centre: WorkCentre) -> str:
    count = _counted(len(centre.machines), "machine")
    return f"{count}, {_names(centre.machines) if centre.has_resources else 'not named in the log'}"


def _how_it_serves(centre: WorkCentre) -> Iterator[str]:
    yield f"serves {_RULES[centre.served_by]}"
    if centre.batch > 1:
        yield f"takes up to {centre.batch} orders at once"
    if centre.setup_attribute:
        change = f"{shown(centre.setup_attribute)} changes"
        yield f"sets up for {_work(centre.setup_seconds)} when {change}"
    if centre.breakdown_chance:
        steps = 1 / centre.breakdown_chance
        yield f"stops for {_work(centre.repair_seconds)} once in {steps:,.0f} steps"


def _priority(priority: Priority | None) -> str:
    if not priority:
        return "No attribute lets an order jump the queues."
    ranks = priority.ranks
    groups = (_names(v for v in ranks if ranks[v] == rank) for rank in sorted(set(ranks.values())))
    return f"Served first everywhere, by {shown(priority.attribute)}: {', then '.join(groups)}"


def _work(seconds: float) -> str:
    """Never in days, since a day of working hours is no day in the calendar."""
    return f"{seconds / HOUR:,.1f} hours" if seconds >= 2 * HOUR else in_words(seconds)


def _names(names: Iterable[str]) -> str:
    quoted = list(map(shown, names))
    more = f" and {len(quoted) - MOST_NAMES} more" * (len(quoted) > MOST_NAMES)
    return ", ".join(quoted[:MOST_NAMES]) + more


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
