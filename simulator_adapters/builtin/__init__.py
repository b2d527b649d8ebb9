"""The built-in simulator: an RV32IM interpreter that feeds an out-of-order timing model."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
