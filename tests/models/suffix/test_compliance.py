"""Random rule sets, judged by the plain definitions and by trying every short continuation."""

import random
from itertools import product

import pytest
from plain_rules import CHOICES, RELATIONS, UNARY, Plain, as_events, completed
from rule_files import rules_of

from floorcast.eventlog import FloorcastError
from floorcast.models.predictor import Predictor
from floorcast.models.suffix.settings import DecodingSettings
from floorcast.rules import timing
from floorcast.rules.automata import Relation

NAMES = ["Turning", "Packing", "Washing"]  # the model has never seen the last
RESOURCES = ["Lathe 1", "Robot"]
STEPS = [*product(NAMES, RESOURCES), ("Sawing", "Saw 1")]


def random_rule(draw, timed):
    template = draw.choice(UNARY + CHOICES + RELATIONS)
    by = draw.choice(["", "", *RESOURCES])
    target = draw.choice(["", "", "", *RESOURCES, "same", "different"]) * (template in RELATIONS)
    windows = [None, (0, 2), (2, 30)] if timed and template not in ("Init", "End") else [None]
    return Plain(template, *draw.sample(NAMES, 2), by, target, draw.choice(windows))


def can_comply(plains, trace, longest, gaps):
    moves = list(product(STEPS, gaps))
    for length in range(not trace, longest + 1):
        for continuation in product(moves, repeat=length):
            whole = list(trace)
            for step, gap in continuation:
                whole.append((*step, gap + (whole[-1][2] if whole else 0)))
            if all(plain.holds(whole) for plain in plains):
                return True
    return False


def forecast(model, rules, traces, **settings):
    predictor = Predictor(model, rules, DecodingSettings(**settings))
    slots = [slot for trace in traces for slot in [predictor.open()] * len(trace)]
    events = [event for trace in traces for event in as_events(trace)]
    lasts = [row for row, slot in enumerate(slots) if slots[row + 1 : row + 2] != [slot]]
    return predictor.predict(slots, events, lasts), predictor.decoder.activities


def trial(model, seed, timed=False, **settings):
    """Returns each prefix's verdict."""
    draw = random.Random(seed)
    plains = [random_rule(draw, timed) for _ in range(draw.randint(1, 5))]
    reach = (2, (0, 2)) if timed else (3, (1,))
    story = seed, list(map(str, plains))
    try:
        rules = rules_of(*plains)
    except FloorcastError:
        assert not can_comply(plains, [], *reach), story
        return []
    traces = [[(*draw.choice(STEPS), hour) for hour in range(length)] for length in (1, 1, 2, 3, 4)]
    forecasts, _ = forecast(model, rules, traces, **settings)
    for trace, suffix, result in zip(
        traces, forecasts.suffixes, forecasts.rule_results, strict=True
    ):
        whole = completed(trace, suffix)
        assert [step[2] for step in whole] == sorted(step[2] for step in whole), story
        assert result.compliant == all(plain.holds(whole) for plain in plains), (story, whole)
        if not result.compliant and settings.get("rule_mode") != "neural":
            assert not can_comply(plains, trace, *reach), (story, whole)
    return [result.compliant for result in forecasts.rule_results]


@pytest.mark.parametrize(
    ("trials", "settings"),
    [
        (120, {}),
        (120, {"timed": True}),
        (25, {"decoder": "beam"}),
        (15, {"decoder": "greedy", "timed": True}),
        (15, {"decoder": "beam", "rule_mode": "filtered"}),
        (15, {"decoder": "beam", "rule_mode": "neural"}),
        (20, {"suffix_resources": False}),
    ],
    ids=str,
)
def test_the_suffix_complies_whenever_any_can_and_says_so_truly(model, trials, settings):
    verdicts = [each for seed in range(trials) for each in trial(model, seed, **settings)]
    assert 0.1 < sum(verdicts) / len(verdicts) < 0.9


@pytest.mark.parametrize("seed", [134, 253, 587])
def test_a_resource_that_one_rule_names_can_be_the_same_in_another(model, seed):
    assert any(trial(model, seed))


def test_every_next_activity_leaves_a_way_to_comply(model):
    narrowed = 0
    for seed in range(60):
        draw = random.Random(seed)
        plains = [Plain(draw.choice(RELATIONS), *draw.sample(NAMES, 2)) for _ in range(4)]
        trace, rules = [("Sawing", "Saw 1", 0), (*draw.choice(STEPS), 1)], rules_of(*plains)
        got, names = forecast(model, rules, [trace])
        if got.rule_results[0].compliant:
            assert got.next_probabilities.sum() <= 1 + 1e-9
            listed = names[got.next_activities[got.next_probabilities > 0]]
            narrowed += len(listed) < 5
            traces = [[*trace, (activity, None, 2)] for activity in listed]
            for longer, suffix in zip(
                traces, forecast(model, rules, traces)[0].suffixes, strict=True
            ):
                assert all(plain.holds(completed(longer, suffix)) for plain in plains), seed
    assert narrowed


def test_hundreds_of_rules_with_one_narrow_way_through(model):
    draw, order = random.Random(0), [f"Step {number}" for number in range(40)]
    draw.shuffle(order)
    plains = [Plain("Exactly1", name) for name in order]
    for _ in range(300):
        first, later = (order[place] for place in sorted(draw.sample(range(40), 2)))
        kind = draw.choice(["Response", "Precedence", "Alternate Succession", "Not Succession"])
        plains.append(Plain(kind, later, first) if "Not" in kind else Plain(kind, first, later))
    draw.shuffle(plains)
    traces = [[(name, None, 0) for name in order[:length]] for length in (1, 20, 39)]
    got, _ = forecast(model, rules_of(*plains), traces)
    for trace, suffix in zip(traces, got.suffixes, strict=True):
        assert all(plain.holds(completed(trace, suffix)) for plain in plains)


def test_timing_by_a_few_rules_at_first_finds_what_all_together_would(model, monkeypatch):
    monkeypatch.setattr(timing, "FEW_RULES", 1)
    verdicts = [each for seed in range(120, 180) for each in trial(model, seed, timed=True)]
    assert 0.1 < sum(verdicts) / len(verdicts) < 0.9


def test_the_work_of_timing_a_route_grows_no_faster_than_the_rules(model, monkeypatch):
    steps, after = [], Relation.after
    monkeypatch.setattr(Relation, "after", lambda *given: steps.append(1) or after(*given))

    def work(count):
        """The tightest of these windows is that of the last rule."""
        windows = [(1000 + n, 2000 + count - n) for n in range(count)]
        plains = [Plain("Response", "Turning", "Packing", hours=each) for each in windows]
        plains += [Plain("Response", "Turning", "Washing", hours=(0, n + 1)) for n in range(count)]
        rules, trace = rules_of(*plains), [("Turning", "Lathe 1", 0)]
        steps.clear()
        [suffix] = forecast(model, rules, [trace])[0].suffixes
        assert all(plain.holds(completed(trace, suffix)) for plain in plains)
        return len(steps)

    assert work(300) < 12 * work(30)
