"""Evaluating expressions over rows: on NumPy arrays, and compiled."""

from .kernel import Kernel, evaluate, worth_compiling
from .linear import gram, predictor, project
from .threads import map_blocks, numerics, thread_count

__all__ = [
    "Kernel",
    "evaluate",
    "gram",
    "map_blocks",
    "numerics",
    "predictor",
    "project",
    "thread_count",
    "worth_compiling",
]
