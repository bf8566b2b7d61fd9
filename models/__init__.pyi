from .config import ModelConfig as ModelConfig
from .model import Model as Model
from .presets import PRESETS as PRESETS
from .presets import preset as preset
from .store import load_model as load_model
from .store import save_model as save_model
