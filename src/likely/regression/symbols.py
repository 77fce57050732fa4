"""The names by which a row's log-likelihood refers to its inputs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from likely.kernels import evaluate
from likely.symbolic import Expr

# Values by input name: numbers, or arrays that broadcast against (members, rows).
Inputs = Mapping[str, np.ndarray | np.float64]
_PREDICTOR, _THETA, _COLUMN, _OFFSET, _FIXED = "predictor:", "theta:", "column:", "offset:", "fixed:"


PRECISION = _COLUMN + "~precision"  # each row's precision weight


def predictor_input(parameter: str) -> str:
    """A linear predictor, or a free parameter on its link scale."""
    return _PREDICTOR + parameter


def fixed_input(parameter: str) -> str:
    return _FIXED + parameter


def column_input(column: str) -> str:
    return _COLUMN + column


def slope_input(column: str) -> str:
    """A column of a random term."""
    return f"{_COLUMN}|{column}"


def offset_input(design: str | None) -> str:
    return f"{_OFFSET}{design}"


def theta_input(index: int) -> str:
    return f"{_THETA}{index}"


def theta_entries(expression: Expr) -> list[int]:
    """The entries of theta that it depends on, in order."""
    return sorted(int(name.removeprefix(_THETA)) for name in expression.symbols if name.startswith(_THETA))


def is_estimated(expression: Expr) -> bool:
    """Whether it moves with the free parameters."""
    return any(name.startswith((_PREDICTOR, _THETA)) for name in expression.symbols)


def reads_the_table(expression: Expr) -> bool:
    return any(name.startswith((_COLUMN, _OFFSET)) for name in expression.symbols)


def evaluated(expression: Expr, inputs: Inputs) -> np.ndarray:
    """In the shape of just those inputs that it reads."""
    return evaluate(expression, {name: inputs[name] for name in expression.symbols})
