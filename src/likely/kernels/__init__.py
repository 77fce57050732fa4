"""Evaluating expressions over rows: on NumPy arrays, and compiled."""

from likely.kernels.kernel import Kernel, evaluate, worth_compiling
from likely.kernels.linear import gram, predictor, project
from likely.kernels.threads import map_blocks, numerics, thread_count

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
