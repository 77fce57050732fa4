"""Whether the intervals of a batch of fits cover some values."""

from __future__ import annotations

import numpy as np

from likely.estimation.estimate import restricted_maximum
from likely.estimation.satterthwaite import satterthwaite_df
from likely.estimation.solutions import ParameterStatus
from likely.inference.intervals import has_t_statistic, variance_ends, wald_ends
from likely.inference.methods import Method
from likely.inference.profiles import constraint_for, surface_of
from likely.inference.references import Confidence
from likely.inference.signed_roots import Theory

# On a link scale this far out, a value cannot be told from the end of its range.
_FAR = 60.0


def covers(theory: Theory, targets: np.ndarray, level: float) -> np.ndarray:
    """`targets` are (sets, reported parameters), on the response scale."""
    reported = theory.problem.parameters.reported
    linked = np.column_stack([p.link.forward(values) for p, values in zip(reported, targets.T)])
    linked = np.nan_to_num(linked, posinf=_FAR, neginf=-_FAR)
    if theory.method == Method.SATTERTHWAITE:
        return _in_two_ways(theory, linked, level)
    if theory.method.profiles:
        return np.column_stack([_passes(theory, i, at, level) for i, at in enumerate(linked.T)])
    low, high = _ends(theory, Confidence(level))
    return (low <= linked) & (linked <= high)


def _in_two_ways(theory: Theory, linked: np.ndarray, level: float) -> np.ndarray:
    """Coefficients by t, and variances by the profile that gave their estimates."""
    solutions, parameters = theory.solutions, theory.problem.parameters
    spread = parameters.carry(solutions.theta, solutions.cov_factor)
    errors = np.where(np.isnan(solutions.se), np.nan, np.linalg.norm(spread, axis=2))
    df = satterthwaite_df(spread, solutions.variance_slopes)
    low, high = wald_ends(parameters.linked(solutions.theta), errors, Confidence(level), df)
    found = (low <= linked) & (linked <= high)
    restricted = Theory(*restricted_maximum(theory.problem, solutions), Method.PROFILE)
    for position in np.flatnonzero(~has_t_statistic(parameters)).tolist():
        found[:, position] = _passes(restricted, position, linked[:, position], level)
    return found


def _ends(theory: Theory, confidence: Confidence) -> np.ndarray:
    """(2, sets, reported parameters), from standard errors."""
    solutions, model = theory.solutions, theory.problem.model
    large = theory.method == Method.WALD
    theta, factor = (
        (solutions.ml_theta, solutions.ml_cov_factor)
        if large and not model.why_no_likelihood
        else (solutions.theta, solutions.cov_factor)
    )
    errors = np.linalg.norm(model.parameters.carry(theta, factor), axis=2)
    errors = np.where(np.isnan(solutions.se), np.nan, errors)
    df = np.inf if large else np.broadcast_to(solutions.residual_df[:, None], errors.shape)
    ends = wald_ends(model.parameters.linked(theta), errors, confidence, df)
    if not large and (dispersion := model.variance_parameter) is not None:
        left, entry = solutions.residual_df, dispersion.entry
        unbiased = (
            solutions.theta[:, entry]
            if model.why_no_likelihood
            else (solutions.ml_theta[:, entry] + np.log1p((solutions.k - 1) / left) / dispersion.power)
        )
        position = model.parameters.position_of_entry(entry)
        ends[:, :, position] = variance_ends(unbiased, left, dispersion.power, confidence)
    return ends


def _passes(theory: Theory, position: int, at: np.ndarray, level: float) -> np.ndarray:
    """An interval covers a value if the test of that value passes: one constrained fit, not two searches."""
    problem, solutions = theory.problem, theory.solutions
    parameter, statuses = problem.parameters.reported[position], solutions.parameter_status[:, position]
    estimated = (statuses != ParameterStatus.FIXED) & ~np.isnan(solutions.estimates[:, position])
    passed, dispersion = np.zeros(problem.sets, bool), problem.model.variance_parameter
    if len(sets := np.flatnonzero(solutions.usable & estimated)):
        roots = theory.signed_roots(
            constraint_for(problem, surface_of(problem, solutions, sets), position, len(sets)),
            parameter.edge & (statuses[sets] == ParameterStatus.BOUND),
            of_variance=dispersion is not None and parameter.index == dispersion.entry,
        )
        passed[sets] = ~(roots.pvalues(at[sets]) < 1 - level)
    return passed
