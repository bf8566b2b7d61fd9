from datetime import UTC, datetime
from statistics import mean

from floorcast.eventlog import simulate
from floorcast.eventlog.history import settled_traces
from floorcast.models import preset
from floorcast.stream import Engine
from floorcast.training import train


def test_routes_follow_a_change_in_the_latest_cases():
    traces = settled_traces(simulate(cases=1100, seed=3, change_at=0.83))
    history = [event for trace in traces[:1000] for event in trace]
    engine = Engine(
        train(history, config=preset("default", max_rounds=6, floor=False), device="cpu").model
    )
    firsts = engine.step([trace[0] for trace in traces[1000:]], datetime.now(UTC)).predictions
    assert mean(any(step.activity == "Washing" for step in p.suffix) for p in firsts) > 0.8
