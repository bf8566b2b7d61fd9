"""Named settings of the one config: the default, and the models of the papers."""

from typing import Any

from pydantic import ValidationError

from floorcast.eventlog import FloorcastError
from floorcast.models.config import ModelConfig

PRESETS: dict[str, ModelConfig] = {"default": ModelConfig()}


def preset(name: str, /, **overrides: Any) -> ModelConfig:
    """A preset's config, with any of its settings changed."""
    if name not in PRESETS:
        raise FloorcastError(f"there is no preset {name!r}; choose from {', '.join(PRESETS)}")
    if unknown := [key for key in overrides if key not in ModelConfig.model_fields]:
        known = ", ".join(ModelConfig.model_fields)
        raise FloorcastError(f"a model has no setting {unknown[0]!r}; choose from {known}")
    try:
        return ModelConfig(**PRESETS[name].model_dump() | overrides)
    except ValidationError as error:
        faults = (": ".join([*map(str, e["loc"][:1]), e["msg"]]) for e in error.errors())
        raise FloorcastError(f"bad model setting: {'; '.join(faults)}") from None
