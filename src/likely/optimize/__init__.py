"""Maximising an objective and diagnosing the result. Nothing here knows a family."""

from .diagnosis import Shape, examine, look_beyond, runs_away
from .newton import Batch, Climb, Outcome, climb
from .objective import FULL, VALUE, Affine, Evaluation, Objective, Request, Sum, apply, pick
from .space import Space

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
    "look_beyond",
    "pick",
    "runs_away",
]
