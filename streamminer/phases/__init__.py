"""Program phases: train a hidden Markov model on one run, then name and forecast the phases of the next."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
