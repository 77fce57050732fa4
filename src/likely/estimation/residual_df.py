"""Errors from the residual degrees of freedom, n - p, where one sum of squares gives every row's variance."""

from __future__ import annotations

import numpy as np

from likely.errors import LikelyError
from likely.estimation.problem import Problem
from likely.estimation.solutions import Solutions


def with_residual_df(problem: Problem, solutions: Solutions) -> Solutions:
    """The maximum itself (`point`, `ml_theta`, `loglik`) stays that of the likelihood."""
    reml = problem.model.specification.reml
    if (dispersion := problem.likelihood.dispersion()) is None:
        if reml:
            raise LikelyError(
                "REML is for a Normal or LogNormal response with no censoring or priors, and either one `sigma` or a linear mean that has all the random effects.",
                "Leave `reml` out.",
            )
        return solutions
    entry = dispersion.entry
    observations = problem.space.observations if dispersion.observations is None else dispersion.observations
    left = observations - (solutions.k - 1)
    counted = solutions.usable & (left > 0)
    solutions.residual_df = np.where(counted, left, np.inf)
    ratio = observations / left
    if dispersion.pearson is not None:
        ratio = (
            dispersion.pearson(solutions.theta) / left / np.exp(dispersion.power * solutions.theta[:, entry])
        )
    ratio = np.where(counted, ratio, 1.0)  # of the unbiased variance to that of the likelihood
    position = problem.parameters.position_of_entry(entry)
    own = solutions.cov_factor[:, entry].copy(), solutions.se[:, position].copy()
    solutions.cov_factor = solutions.cov_factor * np.sqrt(ratio)[:, None, None]
    solutions.se = solutions.se * np.sqrt(ratio)[:, None]
    solutions.cov_factor[:, entry], solutions.se[:, position] = own
    if reml or dispersion.pearson is not None:
        _rescale(
            solutions,
            entry,
            position,
            ratio ** (1 / dispersion.power),
            np.sqrt(np.where(counted, observations / left, 1.0)),
        )
    return solutions


def _rescale(
    solutions: Solutions, entry: int, position: int, factor: np.ndarray, widening: np.ndarray
) -> None:
    """Report the dispersion times `factor`, with an error on the log scale that is `widening` times as
    large."""
    solutions.theta = solutions.theta.copy()
    solutions.theta[:, entry] += np.log(factor)
    solutions.estimates[:, position] *= factor
    solutions.cov_factor[:, entry] *= widening[:, None]
    solutions.se[:, position] *= factor * widening
