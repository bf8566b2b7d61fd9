from collections import defaultdict
from datetime import UTC, datetime
from hashlib import sha256
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from floorcast.eventlog import SHOP_CALENDAR, Event, FloorcastError, simulate
from floorcast.eventlog.shop import simulation


def grouped(events, field):
    groups = defaultdict(list)
    for event in events:
        groups[getattr(event, field)].append(event)
    return groups


def lead_days(traces):
    return np.mean([(t[-1].timestamp - t[0].timestamp).total_seconds() / 86400 for t in traces])


@pytest.fixture(scope="module")
def events():
    return simulate(4000)


@pytest.fixture(scope="module")
def traces(events):
    return list(grouped(events, "case_id").values())


def test_a_seed_fixes_the_log():
    assert simulate(50, seed=1) == simulate(50, seed=1)
    assert simulate(50, seed=1) != simulate(50, seed=-1)


def test_a_seed_gives_the_log_that_it_always_gave():
    log = msgspec.json.encode(simulate(600, seed=2, change_at=0.6))
    assert sha256(log).hexdigest().startswith("9b783bb5ac8646c8")


def test_events_are_valid_in_time_order_and_have_their_own_ids(events):
    assert msgspec.json.decode(msgspec.json.encode(events), type=list[Event]) == events
    assert all(one.timestamp <= other.timestamp for one, other in pairwise(events))
    assert len({event.event_id for event in events}) == len(events)


def test_every_order_runs_step_after_step_to_one_final_event(traces):
    assert len(traces) == 4000
    for trace in traces:
        assert [event.final for event in trace] == [False] * (len(trace) - 1) + [True]
        assert all(one.timestamp <= other.start_timestamp for one, other in pairwise(trace))
    assert {trace[-1].activity for trace in traces} == {"Packing", "Scrapping"}


def test_a_machine_does_one_job_at_a_time(events):
    machines = [jobs for name, jobs in grouped(events, "resource").items() if name[-1].isdigit()]
    assert len(machines) > 15
    for jobs in machines:
        assert all(one.timestamp <= other.start_timestamp for one, other in pairwise(jobs))


def test_steps_end_within_shifts(events):
    last_seconds = [event.timestamp.timestamp() - 1 for event in events]
    assert not SHOP_CALENDAR.clock().until_work(last_seconds).any()


def test_about_a_fifth_of_the_orders_is_late(traces):
    assert 0.15 < np.mean([trace[-1].timestamp > trace[-1].due for trace in traces]) < 0.25


def test_queues_do_not_grow(traces):
    assert lead_days(traces[-1000:]) == pytest.approx(lead_days(traces[:1000]), rel=0.15)


def test_with_swings_queues_come_and_go_and_machines_fail_for_days(events):
    def swing_and_long_jobs(events):
        by_id = grouped(events, "case_id")
        traces = [by_id[case_id] for case_id in sorted(by_id)]
        leads = [lead_days(traces[first : first + 100]) for first in range(0, len(traces), 100)]
        turned = [event for event in events if event.activity == "Turning"]
        days = [(event.timestamp - event.start_timestamp).days for event in turned]
        return max(leads) / min(leads[np.argmax(leads) :]), sum(day >= 7 for day in days)

    swing, long_jobs = swing_and_long_jobs(simulate(4000, swings=True))
    steady_swing, steady_long_jobs = swing_and_long_jobs(events)
    assert swing > 2 > steady_swing
    assert long_jobs > 0 == steady_long_jobs


def test_attributes_bear_on_route_and_time(traces):
    def having(**wanted):
        return [trace for trace in traces if wanted.items() <= trace[0].attributes.items()]

    assert lead_days(having(priority="rush")) < 0.85 * lead_days(having(priority="low"))
    titanium = having(family="Housing", material="Titanium")
    assert lead_days(titanium) > 1.2 * lead_days(having(family="Housing", material="Aluminium"))
    for trace in traces:
        for step, following in pairwise(trace):
            mended = following.activity in ("Rework", "Scrapping")
            assert mended == (step.attributes["rejected"] > 0)


def test_the_process_changes_where_asked():
    by_id = grouped(simulate(400, change_at=0.75), "case_id")
    traces = [by_id[f"WO-{1001 + number}"] for number in range(400)]
    coated = [any(event.activity == "Coating" for event in trace) for trace in traces]
    assert coated == [False] * 300 + [True] * 100
    assert lead_days(traces[300:]) > 1.5 * lead_days(traces[:300])


@pytest.mark.parametrize("cases", [1, 2000])
def test_more_cases_get_more_halls_and_stay_in_the_recent_past(cases, monkeypatch):
    monkeypatch.setattr(simulation, "CASES_A_HALL", 200)
    events = simulate(cases)
    assert datetime(2025, 11, 1, tzinfo=UTC) < events[0].timestamp
    assert events[-1].timestamp < datetime(2025, 12, 20, tzinfo=UTC)
    assert sum(event.final for event in events) == cases


@pytest.mark.parametrize("asked", [{"cases": 0}, {"cases": 10**9}, {"change_at": 60}])
def test_an_impossible_request_is_refused(asked):
    with pytest.raises(FloorcastError, match=r"ask for 1 to|give 0 to 1"):
        simulate(**asked)
