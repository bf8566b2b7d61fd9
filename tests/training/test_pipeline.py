import pytest
import torch
from msgspec.structs import replace

from floorcast.eventlog import SHOP_CALENDAR, FloorcastError, read_log
from floorcast.models import ModelConfig, load_model, save_model
from floorcast.stream import Engine, replay
from floorcast.training import train

BRIEF = ModelConfig(max_rounds=2)


def predictions(model, events):
    return [each for step in replay(Engine(model), events) for each in step.predictions]


def test_the_model_beats_the_naive_baseline_on_held_out_cases(shop_events):
    trained = train(shop_events, device="cpu")
    ours, naive = trained.scores, trained.naive_scores
    assert ours.accuracy > naive.accuracy + 0.1
    assert ours.next_error_seconds < 0.8 * naive.next_error_seconds
    assert ours.remaining_error_seconds < 0.8 * naive.remaining_error_seconds
    assert ours.suffix_similarity > naive.suffix_similarity + 0.1
    assert 0.65 < ours.remaining_coverage < 0.95
    assert "part" in trained.model.card.leans_on


def test_a_model_answers_the_same_once_stored_with_its_calendar(shop_events, tmp_path):
    model = train(shop_events, config=BRIEF, calendar=SHOP_CALENDAR, device="cpu").model
    save_model(model, tmp_path)
    want = predictions(model, shop_events[:100])
    assert predictions(load_model(tmp_path, "cpu"), shop_events[:100]) == want
    assert 0 < want[0].remaining_working_seconds.p90 < want[0].remaining_seconds.p90


@pytest.mark.parametrize("keep", [[], ["x7"]])
def test_a_column_filled_in_afterwards_is_left_out_unless_asked_for(shop_events, keep):
    ends = {event.case_id: event.timestamp for event in shop_events}
    starts = {event.case_id: event.timestamp for event in reversed(shop_events)}
    lead = {case: (ends[case] - starts[case]).total_seconds() / 3600 for case in ends}
    export = [replace(e, attributes=e.attributes | {"x7": lead[e.case_id]}) for e in shop_events]
    trained = train(export, config=BRIEF, keep_attributes=keep, device="cpu")
    assert ("x7" in trained.model.card.vocabulary.attributes) == bool(keep)
    assert any("'x7'" in note for note in trained.notes) != bool(keep)


def test_helpdesk_with_its_variant_columns_scores_like_helpdesk_without(shared):
    with_variants, without = (
        train(
            read_log(shared / "data" / name),
            config=ModelConfig(max_rounds=6, floor=False),
            device="cpu",
        )
        for name in ("helpdesk_finale.csv.gz", "helpdesk.xes.gz")
    )
    assert with_variants.scores.accuracy == pytest.approx(without.scores.accuracy, abs=0.02)
    assert with_variants.scores.suffix_similarity == pytest.approx(
        without.scores.suffix_similarity, abs=0.02
    )


@pytest.mark.parametrize("count", [0, 3])
def test_too_few_events_get_a_clear_message(shop_events, count):
    with pytest.raises(FloorcastError):
        train(shop_events[:count])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_model_trained_on_cuda_is_as_good_and_serves_on_the_cpu(shop_events, tmp_path):
    on_gpu, on_cpu = (train(shop_events, device=device) for device in ("cuda", "cpu"))
    assert all(weight.is_cuda for weight in on_gpu.model.parameters())
    assert on_gpu.scores.accuracy == pytest.approx(on_cpu.scores.accuracy, abs=0.03)
    save_model(on_gpu.model, tmp_path)
    got, want = (predictions(m, shop_events) for m in (on_gpu.model, load_model(tmp_path, "cpu")))
    assert got == want
