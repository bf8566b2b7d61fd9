"""A trained model: its weights, and all else that it needs to read events and to answer."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel, field_validator
from torch import nn

from floorcast.eventlog import Calendar, Event, FloorcastError, LogFormat
from floorcast.eventlog.calendar import Timetable
from floorcast.eventlog.censoring import WEEKEND
from floorcast.eventlog.end_rule import InferredEnd
from floorcast.eventlog.vocabulary import Vocabulary
from floorcast.eventlog.week import Week, is_idle, shifts_around
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.blend import Blend
from floorcast.models.calibration import Calibration
from floorcast.models.config import ModelConfig
from floorcast.models.features.featurizer import Featurizer
from floorcast.models.floor.floor_model import FloorModel
from floorcast.models.floor.settings import FloorSettings
from floorcast.models.network.network import Network
from floorcast.models.suffix.shortlist import Activities, Shortlist
from floorcast.models.suffix.transition_stats import TransitionStats
from floorcast.models.training_sample import TrainingSample, start_hash


class ModelCard(BaseModel):
    """All of a model but its weights. It is stored as JSON, so its field names are a format."""

    config: ModelConfig
    vocabulary: Vocabulary
    log_format: LogFormat
    calendar: Calendar | None = None
    habits: TransitionStats = TransitionStats()
    calibration: Calibration = Calibration()
    usual_silence: float = WEEKEND
    """The seconds for which the whole plant falls silent in an ordinary week, or else a weekend."""
    leans_on: list[str] = []
    """The attributes without which held-out forecasts were clearly worse."""
    forecasts_work: bool = False
    """Whether its times are seconds of working time.

    In a model of format 1 they are not: its network counts on the clock of `Model.week`, and its
    calibration and its `habits` on the wall clock.
    """
    closed_hours: list[int] = []
    """The hours of the week in which the log shows the plant shut, counted from Thursday."""
    unattended: list[str] = []
    """The activities that go on outside working hours, such as an oven's."""
    inferred_end: InferredEnd | None = None
    """The end rule that the log supports, if it marks no ends and has no rule set."""
    floor: FloorModel | None = None
    floor_settings: FloorSettings = FloorSettings()

    @field_validator("config", mode="before")
    @classmethod
    def _with_blend_and_floor(cls, config: Any) -> Any:
        """A card of format 1 lacks these. There, a paper's preset is one that has no `rhythm`."""
        if not isinstance(config, dict):
            return config
        return dict.fromkeys(["blend", "floor"], config.get("rhythm", True)) | config


class Model(nn.Module):
    """A card, and the featurizer, the network, the shortlist and the blend that it describes."""

    def __init__(self, card: ModelCard, routes: list[Activities] | None = None) -> None:
        super().__init__()
        self.card = card
        self.version = "unsaved"
        self.saved: datetime | None = None
        self.training_sample: Callable[[], TrainingSample] = TrainingSample
        """It is read from the store when it is first called, since serving does not need it."""
        self.learned_until = -np.inf
        """The time of the last step in its training sample, in epoch seconds."""
        self.learned_hashes = np.zeros(0, np.uint64)
        """The sorted `seen` of that sample, if the model was loaded from a store."""
        self.featurizer = Featurizer(
            card.config,
            card.vocabulary,
            card.log_format.timezone,
            card.calendar,
            sees_holidays=not card.forecasts_work,
        )
        self.network = Network(card.config, self.featurizer.layout)
        activities = len(card.vocabulary.activities)
        self.shortlist = Shortlist(routes or [()], self.network.context_size, activities)
        self.blend = Blend()

    @property
    def log_format(self) -> LogFormat:
        return self.card.log_format

    def cases(self) -> list[list[Event]]:
        """A bounded sample of its training cases, unfinished ones too, in order of their start."""
        return self.training_sample().traces

    def has_learned(self, case_id: str, first_step: float) -> bool:
        """Whether it was trained on the case that began at this time, in epoch seconds."""
        hashes, wanted = self.learned_hashes, np.uint64(start_hash(case_id, first_step))
        place = hashes.searchsorted(wanted)
        return bool(place < len(hashes) and hashes[place] == wanted)

    def week(self) -> Week:
        """The clock that runs at the pace of the log's week, in the log's zone."""
        return Week(self.network.rhythm.to_numpy(), self.log_format.timezone)

    def working_time(
        self, calendar: Calendar | None = None, timezone: str | None = None
    ) -> WorkingTime:
        """The clock of this calendar, or else of the card's, or else of the log's open hours.

        `timezone` is for a calendar that has none. The log's hours stay in the log's zone.
        """
        card, log_zone = self.card, self.log_format.timezone
        if calendar := calendar or card.calendar:
            return WorkingTime(calendar.timetable(timezone or log_zone))
        return WorkingTime(Timetable(shifts_around(self.closed_hours()), log_zone))

    def closed_hours(self) -> list[int]:
        """Those of the card. For a model of format 1 they are the idle hours of its `week`."""
        idle: list[int] = np.flatnonzero(is_idle(self.network.rhythm.to_numpy())).tolist()
        return self.card.closed_hours if self.card.forecasts_work else idle

    def for_serving(self, device: torch.device) -> Self:
        """The same model, on this device and in double precision."""
        _keep_freed_memory()
        # In single precision, rounding depends on the batch and now and then tips a close call
        # between two routes. In double precision every runner gives the same answer.
        return self.to(device, torch.float64).eval().requires_grad_(False)


def _keep_freed_memory() -> None:
    """Stops glibc from giving a batch's arrays back to the system, only to fault them in again.

    Once a block of up to 32 MB has been freed, glibc keeps twice as much for reuse; see
    M_MMAP_THRESHOLD in mallopt(3). The block is never touched, so it costs nothing elsewhere.
    """
    np.empty(30 * 2**20, np.uint8)


def check_device(name: str) -> None:
    if name == "cuda" and not torch.cuda.is_available():
        raise FloorcastError("PyTorch finds no CUDA device here; use --device cpu")


def pick_device(name: str, config: ModelConfig) -> torch.device:
    """The device for a `--device` setting, which may be `auto`."""
    check_device(name)
    if name == "auto":
        # A recurrent network is too small a part of an event's cost for a GPU to gain much.
        is_heavy = config.has_attention or config.chart_size
        return torch.device("cuda" if is_heavy and torch.cuda.is_available() else "cpu")
    return torch.device(name)
