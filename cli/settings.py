"""One flat set of settings. A flag beats a FLOORCAST_* variable, which beats the TOML file."""

import os
import sys
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from floorcast.eventlog import FloorcastError, LogFormat
from floorcast.models.floor.settings import FloorSettings
from floorcast.stream.kafka.settings import KafkaSettings
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.settings import EngineSettings
from floorcast.training.retraining.settings import TrainerSettings

if TYPE_CHECKING:
    from floorcast.rules import Rulebook

PREFIX = "FLOORCAST_"


class Settings(BaseSettings, EngineSettings, KafkaSettings, ServerSettings, TrainerSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter="__")

    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the weights and the cases' model state are held. `auto` takes a GPU, if there is one,
    only for a preset with attention or a chart."""
    floor: FloorSettings | None = None
    """Corrections to the floor that is learned from the log. The trainer and `backtest --model`
    keep to those that a model was trained with."""
    keep_attributes: list[str] = []
    """Columns to train on although they look filled in afterwards."""
    rules: Path | None = None
    """The file of the plant's rules: Declare, PNML or BPMN."""

    def training_options(self) -> dict[str, Any]:
        """The settings that training takes, under the names of its parameters."""
        return {
            "device": self.device,
            "calendar": self.calendar,
            "floor_settings": self.floor,
            "keep_attributes": self.keep_attributes,
        }

    def rulebook(self, log_format: LogFormat, steps: Iterable[str]) -> "Rulebook | None":
        """The compiled `rules`, if there are any. `steps` are the plant's activities."""
        from floorcast.rules import load_rules

        return load_rules(self.rules, log_format, steps) if self.rules else None


def load_settings(config: Path | None, **flags: Any) -> Settings:
    """The settings from the file, the environment and the flags. A flag that is None is unset."""
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        stored = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
        _check_names(stored, config)
        return Settings(**_merged(stored, EnvSettingsSource(Settings)(), given))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FloorcastError(f"{config} is not valid TOML: {error}") from None
    except SettingsError as error:
        raise FloorcastError(f"{error}; lists and tables are written as JSON") from None
    except ValidationError as error:
        # The values stay out of the message: one may be a secret.
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise FloorcastError(f"bad setting {'; '.join(faults)}") from None


def _check_names(stored: dict[str, Any], config: Path | None) -> None:
    """Refuses an unknown key in the file, and points out a variable that is nearly a setting.

    A variable is not refused, since flags and other programs use the prefix too.
    """
    known = Settings.model_fields
    for name in stored.keys() - known.keys():
        hint = "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, 1))
        raise FloorcastError(f"{config}: there is no setting {name!r}{hint}")
    for variable in filter(lambda name: name.startswith(PREFIX), os.environ):
        name = variable.removeprefix(PREFIX).partition("__")[0].lower()
        for near in get_close_matches(name, known, 1, 0.85) if name not in known else ():
            print(f"{variable} is ignored; did you mean {PREFIX}{near.upper()}?", file=sys.stderr)


def _merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """A later layer wins key by key, also inside a table such as `columns`."""
    merged: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merged[name] | value if both_tables else value
    return merged
