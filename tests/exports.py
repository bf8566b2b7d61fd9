"""Logs as an export would hold them: grouped by case, cut at a date, with columns added."""

from functools import cache

from msgspec.structs import replace

from floorcast.eventlog import read_log


def traces_of(events):
    """With no `final` marks."""
    traces = {}
    for event in events:
        traces.setdefault(event.case_id, []).append(replace(event, final=False))
    return list(traces.values())


@cache
def public_traces(path):
    return traces_of(read_log(path).events())


def cut(traces, moment):
    """The export made at `moment`, and which of its cases go on afterwards."""
    started = [trace for trace in traces if trace[0].timestamp < moment]
    export = [[event for event in trace if event.timestamp < moment] for trace in started]
    return export, [trace[-1].timestamp >= moment for trace in started]


def moment_after(traces, share):
    """When this share of the events had happened."""
    moments = sorted(event.timestamp for trace in traces for event in trace)
    return moments[int(share * len(moments))]


def with_columns(traces, columns):
    """`columns` maps each name to a function of a trace and a position in it."""
    return [
        [
            replace(
                event, attributes=event.attributes | {n: f(trace, at) for n, f in columns.items()}
            )
            for at, event in enumerate(trace)
        ]
        for trace in traces
    ]
