"""What `inspect` tells of a log."""

from collections import Counter
from collections.abc import Collection, Iterator
from zoneinfo import ZoneInfo

from floorcast.eventlog.calendar import Calendar
from floorcast.eventlog.ends import unfinished_cases
from floorcast.eventlog.files.advice import activity_mapping, end_rules
from floorcast.eventlog.files.log import ColumnUse, Log
from floorcast.eventlog.leakage.detection import hindsight_attributes
from floorcast.eventlog.messages.schema import Event
from floorcast.eventlog.messages.values import shown

_ROUTES = 5
_STEPS = 8


def describe(
    log: Log, calendar: Calendar | None = None, keep_attributes: Collection[str] = ()
) -> str:
    """A log's size and period, each column's role, the usual routes, and what is left out."""
    traces, zone = log.traces(), log.format.timezone
    sections = {"": [f"{len(log):,} events in {len(traces):,} cases"]}
    hindsight: dict[str, str] = {}
    if traces:
        ends = unfinished_cases(traces, log.format.end_activities, calendar, zone)
        found = hindsight_attributes(traces, ends.unfinished, zone)
        hindsight = {name: why for name, why in found.items() if name not in keep_attributes}
        sections[""] += [_period(log), str(ends)]
    availability = len(log.availability())
    if orders := len(log.other_messages) - availability:
        sections[""].append(f"{orders:,} order and void messages")
    if availability:
        sections[""].append(f"{availability:,} availability messages")
    sections["Columns"] = _aligned(list(_columns(log, hindsight)))
    sections["Columns of the orders file"] = _aligned(log.order_columns)
    if traces:
        sections["Routes"] = list(_routes(traces))
        sections["End rule"] = list(end_rules(traces, log.format))
        sections["Activities"] = list(activity_mapping(traces, log.format))
    if by_date := ", ".join(map(shown, log.format.date_only_activities)):
        sections["Booked by date only, so in no order within their day"] = [by_date]
    sections["Left out of training, since a live event could not know it yet"] = [
        *(f"{shown(name)}: {why}" for name, why in hindsight.items()),
        *(["--keep-attribute NAME brings one back."] if hindsight else []),
    ]
    sections["Notes"] = log.notes
    sections["Next"] = ["floorcast train LOG --out model, with any setting above in --config FILE"]
    return "\n\n".join(
        "\n  ".join([title, *lines]) if title else "\n".join(lines)
        for title, lines in sections.items()
        if lines
    )


def _period(log: Log) -> str:
    zone, times = log.format.timezone, log.frame["timestamp"]
    first, last = (f"{times[end].astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M}" for end in (0, -1))
    order = {None: "", True: ", dates read day first", False: ", dates read month first"}
    return f"from {first} to {last} ({zone}{order[log.format.day_first]})"


def _columns(log: Log, hindsight: Collection[str]) -> Iterator[ColumnUse]:
    names: dict[str, str] = dict(log.format.columns.items())
    for column in log.frame:
        if column.name in log.attributes:
            use = "left out" if column.name in hindsight else "attribute"
            role = f"{use} ({log.format.attribute_types[column.name]})"
        else:
            role = column.name
        yield ColumnUse.of(names.get(column.name, column.name), role, column)


def _routes(traces: list[list[Event]]) -> Iterator[str]:
    routes = Counter(tuple(event.activity for event in trace) for trace in traces)
    yield f"{len(routes):,} different; the most usual, with their cases:"
    for route, cases in routes.most_common(_ROUTES):
        steps = " > ".join(shown(activity)[1:-1] for activity in route[:_STEPS])
        more = f" > {len(route) - _STEPS} more" if route[_STEPS:] else ""
        yield f"{cases:>7,}  {steps}{more}"


def _aligned(rows: list[ColumnUse]) -> list[str]:
    names, roles = (max((len(row[place]) for row in rows), default=0) for place in (0, 1))
    return [f"{name:{names}}  {role:{roles}}  {about}" for name, role, about in rows]
