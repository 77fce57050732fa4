"""What the data of one replicate, or one group, leave open.

Where a set lacks a factor's baseline, its `Intercept` is the mean of another level. Such a number has no
place beside those of the other sets.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from likely.estimation.problem import Problem
from likely.estimation.solutions import ParameterStatus, Solutions, Status, undetermined
from likely.models.protocols import Model

# Lengths of a probe, in standard errors. Aliasing leaves a straight line open, and a long step along it moves
# even a quantile of counts. Any other ridge may curve, and is only left alone by a short step.
_ALONG_ALIASING, _ALONG_A_RIDGE = 30.0, 1e-4
# A short probe changes an open quantity by about 1e-4 of its spread, and a determined one by about 1e-8.
_MOVED = 1e-6


def left_open(
    model: Model, names: Sequence[str], parameter_status: np.ndarray, status: np.ndarray
) -> np.ndarray:
    """Which estimates, (sets, reported), are one arbitrary choice among many that fit as well."""
    # In one of its limits a family is another, whose parameters have estimates, if no errors.
    limits = [limit.parameter for limit in model.limits]
    at_limit = (_running(parameter_status) & np.isin(names, limits)).any(axis=1) & (status == Status.boundary)
    return (parameter_status == ParameterStatus.LOOSE) & ~at_limit[:, None]


def _running(parameter_status: np.ndarray) -> np.ndarray:
    return (parameter_status == ParameterStatus.RUNS_UP) | (parameter_status == ParameterStatus.RUNS_DOWN)


def blank_undetermined(problem: Problem, solutions: Solutions) -> None:
    """Make each estimate that the data leave open NaN."""
    if not solutions.status.any():
        return
    parameters, parameter_status = problem.parameters, solutions.parameter_status
    blank = left_open(problem.model, parameters.names, parameter_status, solutions.status)
    if problem.coordinates.null is not None:
        # An estimate that runs to infinity may do so as another level's.
        null = np.broadcast_to(problem.coordinates.null, solutions.cov_factor.shape)
        along = undetermined(
            *(parameters.carry(solutions.theta, part) for part in (solutions.cov_factor, null))
        )
        blank |= along & _running(parameter_status)
    parameter_status[blank], solutions.estimates[blank] = ParameterStatus.LOOSE, np.nan


def probes(problem: Problem, solutions: Solutions, errors: np.ndarray) -> np.ndarray:
    """For each set, a step of theta that changes all that its data leave open, and nothing else.

    `errors` are typical standard errors of theta. The estimates must have been blanked.
    """
    steps, blank = np.zeros_like(solutions.theta), np.isnan(solutions.estimates)
    if not len(sets := np.flatnonzero(blank.any(axis=1))):
        return steps
    entries = np.zeros((len(sets), len(errors)), bool)
    for position, parameter in enumerate(problem.parameters.reported):
        if parameter.index is not None:
            entries[:, parameter.index] = blank[sets, position]
    steps[sets] = _ALONG_A_RIDGE * _combined(solutions.null_directions[sets] * entries[:, :, None], errors)
    if problem.coordinates.null is not None:
        null = np.broadcast_to(problem.coordinates.null, solutions.cov_factor.shape)[sets]
        steps[sets] += long_probe(null, errors)
    return steps


def long_probe(directions: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """For directions, (sets, size, m), along which the rows' predictors change in a straight line."""
    return _ALONG_ALIASING * _combined(directions, errors)


def _combined(directions: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """One direction from (sets, size, m). Its shares are irrational, so that no contrast of them cancels."""
    reach = (np.abs(directions) / np.where(errors > 0, errors, 1.0)[:, None]).max(axis=1, keepdims=True)
    shares = 1 / np.sqrt(np.pi + np.arange(directions.shape[2]))
    return directions / np.where(reach > 0, reach, 1.0) @ shares


def moved(values: np.ndarray, probed: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Whether a quantity is another at the end of a probe."""
    return ~np.isclose(probed, values, 1e-10, _MOVED * spread)
