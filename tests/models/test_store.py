import json
import shutil

import pytest
import torch

from floorcast.eventlog import FloorcastError
from floorcast.models import load_model, save_model


@pytest.fixture
def store(model_store, tmp_path):
    return shutil.copytree(model_store, tmp_path / "store [copy]")


@pytest.mark.parametrize("place", ["{tmp}/line [2]", "memory://plant/models"])
def test_a_model_comes_back_whole(model_store, tmp_path, place):
    model, place = load_model(model_store, "cpu"), place.format(tmp=tmp_path)
    assert [save_model(model, place) for _ in range(2)] == ["1", "2"]
    loaded = load_model(place, "cpu")
    assert loaded.version == "2"
    assert loaded.card.model_dump() == model.card.model_dump()
    assert loaded.shortlist.routes == model.shortlist.routes
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_half_written_version_is_neither_served_nor_overwritten(store):
    (store / "versions" / "2").mkdir()
    model = load_model(store, "cpu")
    assert model.version == "1"
    assert save_model(model, store) == "3"


def test_a_missing_model_says_how_to_make_one(tmp_path):
    with pytest.raises(FloorcastError, match="floorcast train"):
        load_model(tmp_path / "nothing")


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_a_cut_file_is_called_damaged(store, name):
    path = store / "versions" / "1" / name
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(FloorcastError, match="damaged"):
        load_model(store)


def test_a_newer_format_asks_for_an_upgrade(store):
    (store / "versions" / "1" / "model.json").write_text(json.dumps({"format": 999}))
    with pytest.raises(FloorcastError, match=r"format 999.*upgrade"):
        load_model(store)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_asking_for_an_absent_gpu_is_refused(model_store):
    with pytest.raises(FloorcastError, match="--device cpu"):
        load_model(model_store, "cuda")


def test_a_version_keeps_its_cases_and_serves_without_reading_them(store, shop_events):
    model = load_model(store, "cpu")
    assert sorted(e.event_id for case in model.cases() for e in case) == sorted(
        event.event_id for event in shop_events
    )
    (store / "versions" / "1" / "cases.msgpack.gz").write_bytes(b"torn")
    model = load_model(store, "cpu")
    with pytest.raises(FloorcastError, match="damaged"):
        model.cases()
