from .case import Case as Case
from .engine import Engine as Engine
from .engine import Step as Step
from .feeding import replay as replay
from .outputs import Alert as Alert
from .outputs import Prediction as Prediction
from .outputs import Rejection as Rejection
from .settings import EngineSettings as EngineSettings
