"""Likelihood inference: fit any model, get honest intervals, then test, rank, average and simulate.

The names in `__init__.pyi` are imported when first used, so that a command's help starts at once.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
