"""Maximising an objective and diagnosing the result. Nothing here knows a family."""

from likely.optimize.batch import Batch
from likely.optimize.diagnosis import Curvature, examine
from likely.optimize.objective import FULL, VALUE, Affine, Evaluation, Objective, Request, Sum, apply, pick
from likely.optimize.solver import maximise
from likely.optimize.space import Space
from likely.optimize.state import Outcome, SearchEnd

__all__ = [
    "FULL",
    "VALUE",
    "Affine",
    "Batch",
    "Curvature",
    "Evaluation",
    "Objective",
    "Outcome",
    "Request",
    "SearchEnd",
    "Space",
    "Sum",
    "apply",
    "examine",
    "maximise",
    "pick",
]
