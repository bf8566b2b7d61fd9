from .pipeline import Trained as Trained
from .pipeline import train as train
from .search import random_configs as random_configs
