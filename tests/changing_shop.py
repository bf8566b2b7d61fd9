"""The shop of the `model` fixture, in another period: as it was, or with a change part-way."""

from collections import defaultdict
from functools import cache
from statistics import mean

from floorcast.eventlog import simulate


@cache
def later_shop(change_at=None, cases=600):
    return simulate(cases=cases, seed=2, change_at=change_at)


def errors(predictions, events):
    """Of predictions as JSON has them: the share of wrong next steps, and the miss in seconds."""
    traces, wrong, misses = defaultdict(list), [], []
    for event in events:
        traces[event.case_id].append(event)
    for prediction in predictions:
        trace, at = traces[prediction["case_id"]], prediction["position"]
        if at < len(trace):
            left = (trace[-1].timestamp - trace[at - 1].timestamp).total_seconds()
            wrong.append(prediction["next_activities"][0]["activity"] != trace[at].activity)
            misses.append(abs(left - prediction["remaining_seconds"]["p50"]))
    return mean(wrong), mean(misses)
