"""One program on two machines: compare the runs, and estimate the second machine's IPC for a new program."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
