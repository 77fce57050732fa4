"""Which theory gives a fit's intervals and p-values."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum

import numpy as np

from likely.errors import LikelyError, listed, unknown
from likely.estimation.estimate import has_t_statistics_of_groups
from likely.estimation.problem import Problem
from likely.estimation.result import Result
from likely.estimation.satterthwaite import FewGroups, Satterthwaite
from likely.estimation.solutions import ParameterStatus, Solutions, Status
from likely.estimation.source import Remembered
from likely.models.independent_rows import IndependentRows
from likely.models.regression_model import RowLikelihood

CHOICES = ("calibrated", "profile", "wald", "bootstrap")
# The correction moves an end by about 1 / sqrt(n) of its error, and by k / n. With more observations than
# this, and than this many times k squared, that is under a tenth of the error.
_MANY, _MANY_PER_SQUARE = 2000, 50
# More rows than this make a large table, however many of them are censored.
_MOST_ROWS = 20_000

TOO_LARGE = "the sample is too large for it to matter"


class Method(StrEnum):
    EXACT = "exact"  # t, and chi-square for the variance, in a linear normal model
    T = "t"  # the estimate and its error, with degrees of freedom
    PROFILE_T = "profile_t"  # the profile of a sum of squares, against t
    CORRECTED = "corrected"  # the profile, corrected to second order
    SATTERTHWAITE = (
        "satterthwaite"  # t for coefficients; for variances, the profile that gave their estimates
    )
    FEW_GROUPS = "few_groups"  # the profile, against t with the degrees of freedom that the groups leave
    PROFILE = "profile"
    WALD = "wald"
    BOOTSTRAP = "bootstrap"

    @property
    def profiles(self) -> bool:
        return self not in (Method.EXACT, Method.T, Method.WALD, Method.BOOTSTRAP)


def checked_method(result: Result, method: str | None, options: Mapping[str, object] | None = None) -> Method:
    """That which a user's word stands for."""
    if options and method != "bootstrap":
        raise LikelyError(f'{listed(options)} can only be given with method="bootstrap".')
    if method in (None, "calibrated"):
        return default_method(result)
    if method not in CHOICES:
        raise unknown("interval method", method, CHOICES)
    if method == "profile" and result.sandwich is not None:
        raise LikelyError(
            "Profile intervals assume that the model is right, and a robust fit does not.",
            'Leave `method` out, or give method="wald".',
        )
    return Method(method)


def default_method(result: Result) -> Method:
    if isinstance(result.source, Remembered):
        return Method(result.source.default_method)
    if result.sandwich is not None or result.model.why_no_likelihood:
        return Method.T
    if isinstance(result.degrees, Satterthwaite | FewGroups):
        return Method.FEW_GROUPS if result.ml is None else Method.SATTERTHWAITE
    if result.ml is not None:
        return Method.EXACT if result.model.has_t_statistics else Method.PROFILE_T
    return Method.PROFILE if why_uncorrected(result) else Method.CORRECTED


def method_of_batch(problem: Problem, solutions: Solutions) -> Method:
    """As `default_method`. `Theory` decides for each set whether its profile is corrected."""
    if problem.model.why_no_likelihood:
        return Method.T
    if has_groups(problem):
        return Method.SATTERTHWAITE if has_t_statistics_of_groups(problem) else Method.FEW_GROUPS
    if np.isfinite(solutions.residual_df).any():
        return Method.EXACT if problem.model.has_t_statistics else Method.PROFILE_T
    return Method.CORRECTED


def quick_method(result: Result) -> Method:
    """The best that needs neither rows nor profiles."""
    if not (default := default_method(result)).profiles:
        return default
    with_df = result.ml is not None or (
        default == Method.FEW_GROUPS and np.isfinite(result.reported_df).any()
    )
    return Method.T if with_df else Method.WALD


def has_groups(problem: Problem) -> bool:
    """Whether profiles allow for the number of groups that share effects."""
    return problem.likelihood.mean_coordinates is not None and problem.prior is None


def why_uncorrected(result: Result) -> str:
    """Why the second-order correction is not made, if it is not."""
    if result.rows is None or not result.usable:
        return "that needs a family and a table of rows in memory"
    problem, solutions = result.require_source("corrections").solved
    if obstacle := why_never_corrected(problem):
        return obstacle
    if not is_regular(solutions)[0]:
        return "the maximum is on an edge, or is no single peak"
    return TOO_LARGE * bool(is_large(problem, solutions)[0])


def why_never_corrected(problem: Problem) -> str:
    model = problem.model
    if problem.prior is not None:
        return "the fit has priors"
    if not isinstance(model, IndependentRows) or not isinstance(problem.likelihood, RowLikelihood):
        return "the rows depend on each other"
    if model.family.response == "vector":
        return "the response is a vector"
    if problem.likelihood.kinked or any(parameter.edge for parameter in model.parameters.reported):
        return "the likelihood has a kink, or an estimated end of the support"
    return ""


def is_regular(solutions: Solutions) -> np.ndarray:
    """Whether each set has a plain peak, but for any aliased columns."""
    harmless = (ParameterStatus.NONE, ParameterStatus.FIXED, ParameterStatus.ALIASED, ParameterStatus.LOOSE)
    aliased = (solutions.parameter_status == ParameterStatus.ALIASED).any(axis=1)
    explained = aliased & np.isin(solutions.parameter_status, harmless).all(axis=1)
    return (solutions.status == Status.converged) | explained & (solutions.status == Status.unidentified)


def is_large(problem: Problem, solutions: Solutions) -> np.ndarray:
    """A row that is censored on one side may tell next to nothing, so it does not count."""
    assert isinstance(problem.likelihood, RowLikelihood)
    rows = problem.likelihood.rows
    if rows.length > _MOST_ROWS:
        return np.ones(problem.sets, bool)
    sides = [rows.columns[side] for side in ("above", "below") if side in rows.columns]
    counted = rows.total(np.asarray(np.isnan(sides).all(axis=0)) if sides else 1.0)
    if sides and np.isnan(rows.columns["y"]).all():
        counted = rows.total()
    return counted > np.clip(_MANY_PER_SQUARE * solutions.k**2, _MANY, _MOST_ROWS)
