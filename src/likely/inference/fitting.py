"""From a model and its checked table to the record of one fit."""

from __future__ import annotations

import re
from typing import Any, TypeVar

import numpy as np

from ..data import Frame, Table, as_table, describe_row
from ..data.parts import Parts, as_parts
from ..data.spreading import spread
from ..errors import LikelyError, listed, warn
from ..families.custom import Custom
from ..kernels import numerics
from ..model import Model, Problem, Rows, Solutions, Specification, assemble, checked_rows, estimate, pose
from ..model.assembly import assemble_parts
from ..model.row_sum import RowSum
from .prediction import Predictor
from .result import Result
from .source import Source

Fitted = TypeVar("Fitted", bound=Result)


def fit_data(
    kind: type[Fitted],
    data: Any,
    formula: str | None,
    specification: Specification,
    weights: Any,
    missing: str,
) -> Fitted:
    """Any table, in memory or in parts. Irregular statuses are left for the caller to warn of."""
    splits = specification.family.independent and not (
        isinstance(formula, str) and re.search(r"\(\s*1\s*\|", formula)
    )
    if (parts := as_parts(data, may_load=not splits)) is not None:
        return _fit_parts(kind, parts, formula, specification, weights, missing)
    table = as_table(data)
    return fit_frame(kind, *assemble(table, formula, specification, weights, missing), table)


def fit_frame(kind: type[Fitted], model: Model, frame: Frame, table: Table | None) -> Fitted:
    with numerics(frame.n_rows, model.parameters.size):
        problem = pose(model, checked_rows(model, frame))
        solutions = estimate(problem)
        if not solutions.value[0] > -np.inf:
            _refuse_impossible(problem, solutions, frame)
    assert problem.rows is not None
    source = Source.of(model, problem.rows, frame, table, (problem, solutions))
    nobs = problem.rows.total(problem.rows.trials(model))[0]
    notes = frame.notes + _tracing_notes(model)
    if isinstance(model.family, Custom) and solutions.usable[0] and model.random is None:
        notes += _mass_notes(model, model.family, problem.rows, solutions.theta)
    return kind.of(solutions, 0, source, nobs, notes, frame.n_missing)


def _fit_parts(
    kind: type[Fitted],
    parts: Parts,
    formula: str | None,
    specification: Specification,
    weights: Any,
    missing: str,
) -> Fitted:
    from ..model.partitioned import pose_parts

    model, parts, sample, survey = assemble_parts(parts, formula, specification, weights, missing)
    with numerics(survey.n_rows, model.parameters.size):
        try:
            rows = checked_rows(model, sample)
        except LikelyError as error:
            # The row that the message names is one of the sample, which means nothing to the caller.
            raise LikelyError(
                re.sub(r"has [\d,]+ (impossible value)s?, first in row \d+", r"has an \1", str(error))
            ) from None
        problem = pose_parts(model, parts, rows, survey.n_rows)
        solutions = estimate(problem)
    source = Source.of(model, None, sample, None, (problem, solutions))
    nobs = problem.stored.census.observations
    return kind.of(solutions, 0, source, nobs, sample.notes + _tracing_notes(model), sample.n_missing)


def _mass_notes(model: Model, family: Custom, rows: Rows, theta: np.ndarray) -> tuple[str, ...]:
    """A user's density that lacks a constant would sway comparisons. One row is enough to show it."""
    some = rows.at(spread(rows.length, 15))
    predictor, y = Predictor(model, some, (some.length,)), some.typical_values()[0]
    middle = int(np.argsort(y)[len(y) // 2])
    with np.errstate(all="ignore"):
        natural = predictor.natural(predictor.inputs() | predictor.slots(theta))
        params = {name: values.flat[middle % values.size] for name, values in natural.items()}
        mass = family.total_mass(y[middle], float(np.ptp(y)) / 3 or 1.0, params)
    if not abs(mass - 1) > 0.02:
        return ()
    note = (
        f"The density of {family.name} integrates to {mass:.4g}, not 1. Add its missing constant, or state "
        "its `support`: until then its log-likelihood cannot be compared with another family's."
    )
    warn(note)
    return (note,)


def _tracing_notes(model: Model) -> tuple[str, ...]:
    return tuple(
        f"`{name}` could not be traced, as {obstacle}. Its derivatives come from differences, which is "
        "slower."
        for name, obstacle in model.obstacles.items()
    )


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
            f"{describe_row(frame, int(impossible.argmax()))}: the value lies outside the support, or a "
            "parameter outside its range. Check "
            f"{listed(culprits).replace('`the', 'the').replace('parameters`', 'parameters')}."
        )
