"""A family, its predictors and its rows as an objective, and the search for that objective's maximum."""

from .assembly import assemble, checked_rows
from .estimation import estimate
from .model import Model, Slot
from .parameters import Parameters, Reported
from .problem import Problem, pose
from .rows import Rows
from .solutions import Solutions, Status, Trouble
from .specification import MAIN, Specification

__all__ = [
    "MAIN",
    "Model",
    "Parameters",
    "Problem",
    "Reported",
    "Rows",
    "Slot",
    "Solutions",
    "Specification",
    "Status",
    "Trouble",
    "assemble",
    "checked_rows",
    "estimate",
    "pose",
]
