"""One flat set of settings. A flag beats a FLOORCAST_* variable, which beats the TOML file."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from floorcast.eventlog import FloorcastError, LogFormat
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.settings import EngineSettings
from floorcast.training.retraining.settings import TrainerSettings


class Settings(
    BaseSettings, LogFormat, EngineSettings, KafkaSettings, ServerSettings, TrainerSettings
):
    model_config = SettingsConfigDict(env_prefix="FLOORCAST_", env_nested_delimiter="__")

    device: Literal["auto", "cpu", "cuda"] = "auto"
    keep_attributes: list[str] = []
    rules: Path | None = None


def load_settings(config: Path | None, **flags: Any) -> Settings:
    """Flags that are None were not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        stored = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
        return Settings(**_merged(stored, EnvSettingsSource(Settings)(), given))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FloorcastError(f"{config} is not valid TOML: {error}") from None
    except SettingsError as error:
        raise FloorcastError(f"{error}; lists and tables are written as JSON") from None
    except ValidationError as error:
        # The values stay out of the message: one may be a secret.
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise FloorcastError(f"bad setting {'; '.join(faults)}") from None


def _merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """A later layer wins key by key, also inside a table such as `columns`."""
    merged: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merged[name] | value if both_tables else value
    return merged
