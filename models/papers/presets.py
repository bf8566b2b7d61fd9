"""Named settings of the one config: the default, and the models of the papers.

The presets train for far fewer epochs than the papers did, so that two cores take minutes.
Their windows bound a case's state. Comments give each further difference from a paper.
"""

from typing import Any

from pydantic import ValidationError

from floorcast.eventlog import FloorcastError
from floorcast.models.config import ModelConfig

# The weight of a task that a paper lacks. It fits that task's head, and hardly moves the trunk.
ADDED_TASK = 0.1


def _changed(config: ModelConfig, **settings: Any) -> ModelConfig:
    return ModelConfig(**config.model_dump() | settings)


# This turns off what the default does and no paper did.
_PAPER = ModelConfig(
    inputs=(),
    shortcut=False,
    experts=0,
    dropout=0.1,
    rhythm=False,
    blend=False,
    floor=False,
    patience=6,
    blanking=0,
    weight_decay=0,
    recency=0,
    embedding_scale=1,
    resource_weight=ADDED_TASK,
)
_NEXT_STEP_PAPER = _changed(_PAPER, task_weights=(1, ADDED_TASK, ADDED_TASK))

# The paper gives neither its widths nor its three times. The times are ProcessTransformer's.
_MMOTE = _changed(
    _PAPER,
    side_inputs=("gap", "two_gaps", "elapsed"),
    encoding="index",
    width=16,
    trunk="encoder",
    window=32,
    positions="learned",
    experts=16,
    expert_width=32,
    step_tower=(64, 32),
    time_tower=(64, 32),
    time_loss="log-cosh",
    task_weights=(0.6, 2, 0.3),
    learning_rate=2e-3,
    batch_events=128,
    max_rounds=40,
)
_CNN_DAEE = _changed(
    _PAPER,
    inputs=("resource", "categories"),
    side_inputs=("elapsed", "numbers"),
    encoding="combination",
    width=50,
    trunk="flat",
    dense=(500, 250, 100, 50),
    chart_size=32,  # The paper's 150 pixels cost 30 times as much.
    fusion=(512, 100),
    shortcut=True,  # The latest event's place moves in a flattened prefix. This goes for mmoe too.
    step_tower=(100,),
    time_tower=(10,),
    time_loss="absolute",
    embedding_scale=0.1,
    task_weights=(1, ADDED_TASK, 1),  # The remaining time alone overfits within a few rounds.
    learning_rate=1e-3,
    batch_events=64,
    max_rounds=15,
    patience=3,
)
# The attribute layer is 128 wide and not 1,024. It reads each event's own attributes, since cached
# keys cannot depend on later ones.
_GPT = _changed(
    _NEXT_STEP_PAPER,
    side_inputs=("resource", "categories", "numbers"),
    encoding="index",
    width=128,
    trunk="decoder",
    layers=8,
    window=16,
    attention_heads=8,
    feedforward=1024,
    dropout=0.05,
    learning_rate=3e-4,  # At 30 times the paper's rate, 15 rounds stand in for 200 epochs.
    batch_events=128,
    max_rounds=15,
    patience=3,
)
_SANEP = _changed(
    _NEXT_STEP_PAPER,
    inputs=("position", "gap", "time_of_day", "time_of_week"),
    width=128,
    layers=3,
    learning_rate=1e-3,
    batch_events=64,
    max_rounds=20,
    patience=3,
)
# An event is one token, since every trunk takes one vector for each event.
_NESY = _changed(
    _NEXT_STEP_PAPER,
    inputs=("resource",),
    width=32,
    trunk="encoder",
    window=16,
    pooling="max",
    resource_weight=1,
    dropout=0,
    learning_rate=2e-3,
    batch_events=64,
    max_rounds=30,
    patience=4,
)

PRESETS: dict[str, ModelConfig] = {
    "default": ModelConfig(),
    "mmote": _MMOTE,
    "mmoe": _changed(_MMOTE, trunk="flat", window=16, shortcut=True),
    "mtlformer": _changed(_MMOTE, experts=0),
    "stlformer": _changed(_MMOTE, experts=0, net_per_task=True, task_weights=(1, 1, 1)),
    "cnn-daee": _CNN_DAEE,
    "gpt": _GPT,
    "lstm": _changed(_SANEP, trunk="lstm"),
    "gru": _changed(_SANEP, trunk="gru"),
    "bilstm": _changed(_SANEP, trunk="bilstm", window=8, max_rounds=8),
    "bigru": _changed(_SANEP, trunk="bigru", window=8, max_rounds=8),
    "rnn": _changed(_SANEP, trunk="rnn"),
    "transformer": _changed(
        _SANEP, trunk="decoder", width=256, layers=4, window=16, feedforward=256
    ),
    "nesy-one-hot": _NESY,
    "nesy-index": _changed(_NESY, encoding="index"),
    "nesy-shrunk-index": _changed(_NESY, encoding="combination"),
    "nesy-multi-encoder": _changed(_NESY, encoding="multi-encoder"),
}


def preset(name: str, /, **overrides: Any) -> ModelConfig:
    """A preset's config, with any of its settings changed."""
    if name not in PRESETS:
        raise FloorcastError(f"there is no preset {name!r}; choose from {', '.join(PRESETS)}")
    if unknown := [key for key in overrides if key not in ModelConfig.model_fields]:
        known = ", ".join(ModelConfig.model_fields)
        raise FloorcastError(f"a model has no setting {unknown[0]!r}; choose from {known}")
    try:
        return _changed(PRESETS[name], **overrides)
    except ValidationError as error:
        faults = (
            ": ".join([*map(str, fault["loc"][:1]), fault["msg"].removeprefix("Value error, ")])
            for fault in error.errors()
        )
        raise FloorcastError(f"bad model setting: {'; '.join(faults)}") from None
