"""From a model and its checked table to the record of one fit."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from ..data import Frame, Table, describe_row
from ..errors import LikelyError, listed
from ..model import Model, Problem, Solutions, checked_rows, estimate, pose
from ..model.row_sum import RowSum
from .result import Result
from .source import Source

Fitted = TypeVar("Fitted", bound=Result)


def fit_frame(kind: type[Fitted], model: Model, frame: Frame, table: Table | None) -> Fitted:
    """Irregular statuses are left for the caller to warn of."""
    with np.errstate(all="ignore"):
        problem = pose(model, checked_rows(model, frame))
        solutions = estimate(problem)
        if not solutions.value[0] > -np.inf:
            _refuse_impossible(problem, solutions, frame)
    assert problem.rows is not None
    source = Source.of(model, problem.rows, frame, table, (problem, solutions))
    notes = frame.notes + tuple(
        f"`{name}` could not be traced, as {obstacle}. Its derivatives come from differences, which is slower."
        for name, obstacle in model.obstacles.items()
    )
    nobs = problem.rows.total(problem.rows.trials(model))[0]
    return kind.of(solutions, 0, source, nobs, notes, frame.n_missing)


def _refuse_impossible(problem: Problem, solutions: Solutions, frame: Frame) -> None:
    """No start gave the data any likelihood: say which row, and whose fault it is."""
    model, rows = problem.model, problem.rows
    assert model is not None and rows is not None
    specification = model.specification
    culprits = [option for option in ("start", "fixed", "bounds", "priors") if getattr(specification, option)]
    culprits += ["the family's given parameters"] * bool(
        model.constants or specification.expressions(model.columns)
    )
    if not culprits or not isinstance(problem.stored, RowSum):
        return
    values = RowSum(model, rows).by_row(problem.stored_point(solutions.point, np.zeros(1, int))[0])[0]
    if (impossible := ~(values > -np.inf)).any():
        raise LikelyError(
            f"The likelihood is zero or undefined at every start tried, first in "
            f"{describe_row(frame, int(impossible.argmax()))}: the value lies outside the support, or a parameter "
            f"outside its range. Check {listed(culprits).replace('`the', 'the').replace('parameters`', 'parameters')}."
        )
