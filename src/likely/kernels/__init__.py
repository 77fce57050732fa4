"""Evaluating expressions over rows: on NumPy arrays, and compiled."""

from .kernel import Kernel, evaluate

__all__ = ["Kernel", "evaluate"]
