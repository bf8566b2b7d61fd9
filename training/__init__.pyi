from .pipeline import Trained as Trained
from .pipeline import train as train
