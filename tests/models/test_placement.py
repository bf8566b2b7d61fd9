"""Without a GPU: a tensor that does not follow the model lands on "meta", and so fails."""

import pytest
import torch

from floorcast.stream import Engine, EngineSettings, replay


@pytest.mark.parametrize("decoder", ["shortlist", "beam"])
def test_serving_makes_no_tensor_on_the_default_device(model, shop_events, decoder):
    def predictions():
        engine = Engine(model, EngineSettings(decoder=decoder))
        return [step.predictions for step in replay(engine, shop_events[:60], batch=20)]

    want = predictions()
    with torch.device("meta"):
        assert predictions() == want
