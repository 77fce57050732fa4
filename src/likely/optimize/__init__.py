"""Maximising an objective and diagnosing the result. Nothing here knows a family."""

from .batch import Batch
from .diagnosis import Shape, examine
from .objective import FULL, VALUE, Affine, Evaluation, Objective, Request, Sum, apply, pick
from .solver import climb
from .space import Space
from .state import Climb, Outcome

__all__ = [
    "FULL",
    "VALUE",
    "Affine",
    "Batch",
    "Climb",
    "Evaluation",
    "Objective",
    "Outcome",
    "Request",
    "Shape",
    "Space",
    "Sum",
    "apply",
    "climb",
    "examine",
    "pick",
]
