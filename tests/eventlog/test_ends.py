from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from exports import cut, moment_after, public_traces, traces_of
from msgspec.structs import replace

from floorcast.eventlog import SHOP_CALENDAR, Event, FloorcastError, simulate, unfinished_cases

START = datetime(2025, 1, 6, tzinfo=UTC)


@pytest.fixture(scope="module")
def shop(shop_events):
    return traces_of(shop_events)


def precision_and_recall(export, truth, **options):
    said, truth = np.array(unfinished_cases(export, **options).unfinished), np.array(truth)
    return truth[said].mean(), said[truth].mean()


def steps(case, activities, day=0):
    return [Event(str(case), a, START + timedelta(day + n)) for n, a in enumerate(activities)]


def test_final_marks_decide():
    done = [replace(event, final=event.activity == "B") for event in steps(1, "AB")]
    ends = unfinished_cases([done, steps(2, "AB"), steps(3, "A", day=900)])
    assert (ends.unfinished, ends.probabilities) == ([False, True, True], [0, 1, 1])
    assert str(ends) == "2 of 3 cases are unfinished, by their final marks or quantities"


def test_end_activities_decide(shop):
    export, truth = cut(shop, moment_after(shop, 0.5))
    ends = unfinished_cases(export, ["Packing", "Scrapping"])
    assert (ends.unfinished, ends.basis) == (truth, "end_activities")


def test_a_case_that_went_on_after_its_end_is_judged_by_its_silence():
    usual = [steps(n, "ABCDE", day=n) for n in range(100)]
    ends = unfinished_cases([steps("old", "ABCDEB"), steps("new", "ABCDEB", 99), *usual], ["E"])
    assert not ends.unfinished[0]
    assert ends.probabilities[1] > ends.probabilities[0]


def test_an_end_activity_that_never_occurs_is_refused(shop):
    with pytest.raises(FloorcastError, match=r"no case reaches an end activity \(packing\)"):
        unfinished_cases(shop, ["packing"])


@pytest.mark.parametrize("calendar", [None, SHOP_CALENDAR])
@pytest.mark.parametrize("seed", range(8))
def test_a_shop_with_a_third_of_its_orders_open(seed, calendar):
    traces = traces_of(simulate(200, seed))
    export, truth = cut(traces, traces[100 + 7 * seed][0].timestamp)
    assert np.mean(truth) > 0.18
    assert min(precision_and_recall(export, truth, calendar=calendar)) > 0.9


def test_one_row_dated_years_ahead_does_not_end_every_case(shop):
    export, truth = cut(shop, moment_after(shop, 0.7))
    export[0][-1] = replace(export[0][-1], timestamp=datetime(2052, 1, 1, tzinfo=UTC))
    assert min(precision_and_recall(export, truth)) > 0.9


@pytest.mark.parametrize("cases", [1, 10, 30, 300])
def test_a_shop_that_finished_everything_has_none(cases):
    assert not any(unfinished_cases(traces_of(simulate(cases))).unfinished)


def test_where_the_steps_say_nothing_silence_decides():
    random = np.random.default_rng(0)
    traces = [steps(n, "A" * random.integers(2, 12), day=n / 3) for n in range(600)]
    export, truth = cut(traces, START + timedelta(150))
    precision, recall = precision_and_recall(export, truth)
    assert precision > 0.75
    assert recall > 0.9


@pytest.mark.parametrize(
    "traces",
    [[], [steps(n, "A", n) for n in range(9)], [steps(n, "A") + steps(n, "B") for n in range(9)]],
)
def test_logs_with_no_gaps_have_none(traces):
    assert unfinished_cases(traces).unfinished == [False] * len(traces)


def test_production_on_the_first_of_march(shared):
    traces = public_traces(shared / "data/Production_Data.csv.gz")
    export, truth = cut(traces, datetime(2012, 3, 1, tzinfo=UTC))
    assert sum(truth) == 49
    assert min(precision_and_recall(export, truth)) > 0.7


@pytest.mark.parametrize("log", ["helpdesk_finale.csv.gz", "RequestForPayment.xes.gz"])
def test_public_logs_cut_halfway(shared, log):
    traces = public_traces(shared / "data" / log)
    assert min(precision_and_recall(*cut(traces, moment_after(traces, 0.5)))) > 0.85


@pytest.mark.parametrize("log", ["helpdesk_finale.csv.gz", "WTMP_event_log.csv.gz"])
def test_public_logs_of_complete_cases_have_none(shared, log):
    assert not any(unfinished_cases(public_traces(shared / "data" / log)).unfinished)


def test_an_export_of_finished_orders_only_has_none(shared):
    traces = public_traces(shared / "data/Production_Data.csv.gz")
    finished = [trace for trace in traces if trace[-1].timestamp < moment_after(traces, 0.6)]
    assert not any(unfinished_cases(finished).unfinished)
