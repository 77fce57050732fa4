"""From a model and its checked table to the record of one fit."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from likely.errors import LikelyError, joined, warn
from likely.estimation.result import Result
from likely.estimation.solutions import Solutions
from likely.estimation.source import Source
from likely.families.custom import Custom
from likely.formula.frame import Frame
from likely.formula.frames import describe_row
from likely.kernels import numerics
from likely.models.assembly import assemble, assemble_parts, parts_for
from likely.models.independent_rows import IndependentRows
from likely.models.protocols import Likelihood
from likely.models.regression_model import RegressionModel, RowLikelihood
from likely.regression.distributions import RowDistributions
from likely.regression.row_sum import RowSum
from likely.regression.rows import Rows
from likely.regression.specification import Specification
from likely.tables.sources import as_table
from likely.tables.spacing import evenly_spaced
from likely.tables.table import Table

Fitted = TypeVar("Fitted", bound=Result)


def fit_data(
    kind: type[Fitted],
    data: object,
    formula: str | None,
    specification: Specification,
    weights: object,
    missing: str,
) -> Fitted:
    """Any table, in memory or in parts. Irregular statuses are left for the caller to warn of."""
    if (parts := parts_for(data, formula, specification, weights)) is not None:
        model, partitions, sample = assemble_parts(parts, formula, specification, weights, missing)
        with numerics(partitions.length, model.parameters.size):
            source = Source.of(model, partitions, sample, None)
            return fit_source(kind, source, sample.notes + _tracing_notes(model), sample.n_missing)
    table = as_table(data)
    return fit_frame(kind, *assemble(table, formula, specification, weights, missing), table)


def fit_frame(kind: type[Fitted], model: RegressionModel, frame: Frame, table: Table | None) -> Fitted:
    with numerics(frame.n_rows, model.parameters.size):
        source = Source.of(model, model.rows_of(frame), frame, table)
        problem, solutions = source.solved
        if not solutions.value[0] > -np.inf:
            _refuse_impossible(problem.likelihood, solutions, frame)
        at_maximum = solutions.point[0], solutions.point_factor[0]
        cautions = problem.likelihood.cautions(*at_maximum) if solutions.usable[0] else ()
    notes = frame.notes + _tracing_notes(model)
    for caution in cautions:
        notes += (caution.text,)
        if caution.matters:
            warn(caution.text)
    if isinstance(model.family, Custom) and solutions.usable[0] and isinstance(model, IndependentRows):
        notes += _mass_notes(model, model.family, source.require_rows("fit"), solutions.theta)
    return fit_source(kind, source, notes, frame.n_missing)


def fit_source(kind: type[Fitted], source: Source, notes: tuple[str, ...] = (), n_missing: int = 0) -> Fitted:
    problem, solutions = source.solved
    return kind.of(solutions, 0, source, problem.likelihood.nobs(), notes, n_missing)


def _mass_notes(model: RegressionModel, family: Custom, rows: Rows, theta: np.ndarray) -> tuple[str, ...]:
    """A user's density that lacks a constant would sway comparisons. One row is enough to show it."""
    some = rows.at(evenly_spaced(rows.length, 15))
    distributions, y = RowDistributions(model, some, (some.length,)), some.typical_values()[0]
    middle = int(np.argsort(y)[len(y) // 2])
    with np.errstate(all="ignore"):
        response_scale = distributions.response_scale(
            distributions.inputs() | distributions.predictors(theta)
        )
        params = {name: values.flat[middle % values.size] for name, values in response_scale.items()}
        mass = family.total_mass(y[middle], float(np.ptp(y)) / 3 or 1.0, params)
    if not abs(mass - 1) > 0.02:
        return ()
    note = (
        f"The density of {family.name} integrates to {mass:.4g}, not 1. Add its missing constant, or state "
        "its `support`: until then its log-likelihood cannot be compared with another family's."
    )
    warn(note)
    return (note,)


def _tracing_notes(model: RegressionModel) -> tuple[str, ...]:
    return tuple(
        f"`{name}` could not be traced, as {obstacle}. Its derivatives come from differences, which is "
        "slower."
        for name, obstacle in model.obstacles.items()
    )


def _refuse_impossible(likelihood: Likelihood, solutions: Solutions, frame: Frame) -> None:
    """No start gave the data any likelihood: say which row, and whose fault it is."""
    if not isinstance(likelihood, RowLikelihood) or not isinstance(likelihood.centred, RowSum):
        return
    model, stated = likelihood.model, likelihood.model.specification
    culprits = [f"`{option}`" for option in ("start", "fixed", "bounds", "priors") if getattr(stated, option)]
    if model.constants or stated.expressions(model.columns):
        culprits.append("the family's given parameters")
    point = likelihood.standardised.centred_point(solutions.point, np.zeros(1, int))[0]
    impossible = ~(RowSum(model, likelihood.rows).by_row(point)[0] > -np.inf)
    if culprits and impossible.any():
        raise LikelyError(
            "The likelihood is zero or undefined at every start tried, first in "
            f"{describe_row(frame, int(impossible.argmax()))}: the value lies outside the support, or a "
            "parameter outside its range.",
            f"Check {joined(culprits)}.",
        )
