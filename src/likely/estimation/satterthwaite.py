"""Degrees of freedom where the coefficients' errors depend on several estimated variances.

An estimated variance v is taken as a multiple of chi-square with 2 v^2 / var(v) degrees of freedom
(Satterthwaite 1946), and var(v) comes from the delta method.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from likely.estimation.degrees import Degrees, Slopes
from likely.estimation.problem import Problem
from likely.estimation.solutions import Solutions
from likely.optimize.tolerances import SINGULAR
from likely.types import Numbers

# More degrees of freedom than this are rounding, where there are none to count.
_AS_GOOD_AS_KNOWN = 1e9
# With so many degrees of freedom, a standard error is too small by less than a hundredth.
_MANY = 500.0


class Sensitivity(NamedTuple):
    """For a batch of fits, in the optimiser's coordinates.

    The columns of `coefficients` are a factor of their covariance given the variances, and those of
    `variances` of theirs. Along each of the latter, the former covariance changes by `slopes`: (sets,
    variances, coefficients, coefficients), in terms of its own factor.
    """

    coefficients: np.ndarray
    variances: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, problem: Problem, solutions: Solutions) -> Sensitivity:
        likelihood, factor = problem.likelihood, np.nan_to_num(solutions.point_factor)
        own = np.asarray(likelihood.mean_coordinates)
        others = np.delete(np.arange(factor.shape[1]), own)
        coefficients, variances = (np.zeros((*factor.shape[:2], len(some))) for some in (own, others))
        variances[:, others] = np.linalg.qr(factor[:, others].mT, mode="r").mT
        slopes = np.zeros((len(factor), len(others), len(own), len(own)))
        if len(sets := np.flatnonzero(solutions.usable)) and len(own):
            found = likelihood.information(solutions.point[sets], sets, variances[sets])
            root = _inverse_root(found[0], factor[sets][:, own].any(axis=2))
            coefficients[sets[:, None], own] = root
            slopes[sets] = -np.nan_to_num(root.mT[:, None] @ found[1] @ root[:, None])
        return cls(coefficients, variances, slopes)

    def of_ratio(
        self, sets: np.ndarray, gradients: np.ndarray, factors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The residual degrees of freedom, and the observations, of the least squares fit that has the same
        likelihood ratio. `gradients` are (targets, quantities, size), and `factors` the fits' own.

        The second is Satterthwaite's number for the ML variance. The first lacks the share by which one step
        towards REML would raise that. In a balanced normal design, this is exact.
        """
        spread = np.nan_to_num(gradients @ factors)
        lengths = np.linalg.norm(spread, axis=2, keepdims=True)
        lengths = np.where(lengths > 0, lengths, 1.0)
        whitening = _inverse_root((spread / lengths) @ (spread / lengths).mT, spread.any(axis=2)).mT
        own = whitening @ (np.nan_to_num(gradients) / lengths) @ self.coefficients[sets]
        slopes, count = self.slopes[sets], gradients.shape[1]
        changes = own[:, None] @ slopes @ own.mT[:, None]
        with np.errstate(divide="ignore"):
            observations = np.clip(2 * count / (changes**2).sum(axis=(1, 2, 3)), 2.0, _AS_GOOD_AS_KNOWN)
        rise = np.vecdot(slopes.trace(0, 2, 3) / 2, changes.trace(0, 2, 3)) / count
        return np.clip(observations * (1 - rise), 1.0, observations), observations


def _inverse_root(information: np.ndarray, free: np.ndarray) -> np.ndarray:
    """A factor of the inverse among the `free` coordinates. A direction that has no information has none."""
    information = np.where(free[:, :, None] & free[:, None] & np.isfinite(information), information, 0.0)
    diagonal = information.diagonal(0, 1, 2)
    scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    values, axes = np.linalg.eigh(information * scale[:, :, None] * scale[:, None])
    return scale[:, :, None] * axes * np.where(values > SINGULAR, values, np.inf)[:, None] ** -0.5


def with_errors_given_variances(problem: Problem, solutions: Solutions) -> Solutions:
    """The coefficients get the errors of generalised least squares. Theirs are the factor's first columns."""
    found, sets = Sensitivity.of(problem, solutions), np.arange(problem.sets)
    factor = problem.coordinates.carry(np.concatenate([found.coefficients, found.variances], axis=2), sets)
    parameters, theta = problem.parameters, solutions.theta
    errors = np.linalg.norm(parameters.carry(theta, factor), axis=2) * np.abs(
        parameters.slopes(parameters.linked(theta))
    )
    errors = np.where(np.isnan(solutions.se), np.nan, errors)
    return replace(solutions, cov_factor=factor, se=errors, variance_slopes=found.slopes)


def satterthwaite_df(spread: np.ndarray, variance_slopes: np.ndarray) -> np.ndarray:
    """Of quantities with the slopes `spread`, (..., quantities, size), along the columns of such a factor."""
    own = spread[..., None, :, : variance_slopes.shape[-1]]
    changes = np.vecdot(own @ variance_slopes, own)
    with np.errstate(all="ignore"):
        df = 2 * np.vecdot(spread, spread) ** 2 / (changes**2).sum(axis=-2)
    return np.where(df < _AS_GOOD_AS_KNOWN, df, np.inf)


@dataclass(frozen=True, eq=False)
class Satterthwaite(Degrees):
    cov_factor: np.ndarray
    variance_slopes: np.ndarray

    def of(self, slopes: Slopes) -> np.ndarray:
        return satterthwaite_df(slopes(self.cov_factor), self.variance_slopes)

    def jointly(self, slopes: Slopes) -> tuple[float, float]:
        """F has the mean of the average squared t (Fai and Cornelius 1996), if that has one."""
        df = self.of(slopes)
        if df.min() <= 2:
            return 1.0, float(min(df.mean(), 2.0))
        with np.errstate(divide="ignore"):
            return 1.0, float(2 + 1 / np.mean(1 / (df - 2)))


class FewGroups(Degrees):
    """For errors by ML, which are too small with few groups. With these degrees of freedom, t has the 95%
    interval that allowing for that gives. `solved` is only called when they are asked for."""

    def __init__(self, solved: Callable[[], tuple[Problem, Solutions]]) -> None:
        self._solved = solved

    @cached_property
    def _sensitivity(self) -> tuple[Sensitivity, np.ndarray]:
        problem, solutions = self._solved()
        with np.errstate(all="ignore"):
            axes = problem.coordinates.carry(np.eye(problem.parameters.size)[None], np.zeros(1, int))[0]
            return Sensitivity.of(problem, solutions), axes

    def of(self, slopes: Slopes) -> Numbers:
        found, axes = self._sensitivity
        factor = np.concatenate([found.coefficients, found.variances], axis=2)
        gradients = slopes(axes @ factor[0])[:, None]
        own = found._replace(coefficients=np.eye(len(axes), len(found.coefficients.T[:, :, 0]))[None])
        left, observations = own.of_ratio(np.zeros(1, int), gradients, np.eye(len(axes)))
        df = special.stdtridf(0.975, special.stdtrit(left, 0.975) * np.sqrt(observations / left))
        return np.where(df < _MANY, df, np.inf)
