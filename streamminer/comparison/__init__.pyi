from .comparer import Comparer as Comparer
from .comparer import compare as compare
from .estimating import estimate as estimate
from .model import SpeedModel as SpeedModel
from .model import learn as learn
from .model import load_model as load_model
