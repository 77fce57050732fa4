"""Intervals for a new response, which allow for the error of the estimates.

Unless exact theory applies, the rows' distributions are averaged over the parameters' likelihood, taken as a
distribution on the link scales. That is exact for a family of locations and scales. To second order only its
mean and covariance matter, so those are all that is kept, and all that a saved fit needs.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from likely.errors import LikelyError
from likely.estimation.degrees import Constant
from likely.estimation.problem import Problem
from likely.estimation.result import Result
from likely.estimation.source import Maximum, Remembered
from likely.inference.methods import Method, default_method
from likely.optimize import VALUE
from likely.regression.coordinates import Restrictions
from likely.regression.distributions import RowDistributions
from likely.types import Numbers

# Draws from which the likelihood's moments are taken, in each of so many rounds of importance sampling.
_DRAWS, _ROUNDS = 2048, 3
# Draws stay within this many errors of their usual distance. A plateau would otherwise have no moments.
_REACH = 3.0
_HEAVY_DF = 8
# With fewer effective draws than this for each parameter, moments are too noisy to improve on the fit's.
_LEAST_PER_PARAMETER = 10
# Values of theta over which distributions are averaged.
_POINTS = 256
# The estimates' error is left out where it changes the chance outside an end by less than this share.
_NEGLIGIBLE = 0.02


def prediction_interval(
    result: Result, distributions: RowDistributions, level: float
) -> tuple[Numbers, Numbers]:
    fitted = distributions.distribution(result.theta)
    if fitted.response != "number" or not distributions.by_row:
        raise LikelyError(
            "A prediction interval is for a number in a row of its own.",
            "Use `predict` for the chances of categories, or `forecast` for a series.",
        )
    with np.errstate(all="ignore"):
        if result.ml is not None and isinstance(result.degrees, Constant):
            ends = _of_least_squares(result, distributions, level, result.degrees.df)
        else:
            ends = np.reshape(fitted.interval(level), (2, -1)).astype(float)
            _widen(ends, result, distributions, level)
    low, high = (end.reshape(distributions.shape)[()] for end in ends)
    return low, high


def _of_least_squares(result: Result, distributions: RowDistributions, level: float, df: float) -> np.ndarray:
    assert result.ml is not None
    family, factor = distributions.model.family, result.cov_factor
    steps = _SLOPE_STEP * np.c_[np.zeros(len(factor)), factor, -factor].T
    params = distributions.response_scale(
        distributions.inputs() | distributions.predictors(result.ml.theta + steps)
    )
    means = np.broadcast_to(params["mu"], (len(steps), distributions.rows.length))
    ahead, behind = np.split(means[1:], 2)
    variance = (((ahead - behind) / (2 * _SLOPE_STEP)) ** 2).sum(axis=0)
    variance += np.atleast_2d(params["sigma"])[0] ** 2 * (df + result.k - 1) / df
    tail = (1 - level) / 2
    sigma = np.sqrt(variance) * special.stdtrit(df, tail) / special.ndtri(tail)
    return np.array(family.given(**(params | {"mu": means[0], "sigma": sigma})).interval(level))


# In standard errors: short enough for the slope of a curve, and long enough to outweigh rounding.
_SLOPE_STEP = 0.01


def _widen(ends: np.ndarray, result: Result, distributions: RowDistributions, level: float) -> None:
    """From the ends of the fitted distributions, in the rows where that makes a difference."""
    centre, factor = predictive_moments(result)
    factor = factor[:, factor.any(axis=0)]
    if not factor.size:
        return
    tail, size = (1 - level) / 2, factor.shape[1]
    around = _admitted(result, distributions, centre + np.c_[np.zeros(len(centre)), factor, -factor].T)
    matters = np.ones(ends.shape[1], bool)
    if len(around) == 2 * size + 1 and not (distributions.averages or distributions.conditional):
        here = _outside(distributions, result.theta, ends)
        # The mean of a function over a normal distribution, from its second differences.
        change = sum(_outside(distributions, theta, ends) for theta in around[1:]) / 2
        change = change + (1 - size) * _outside(distributions, centre, ends) - here
        matters = ~(np.abs(change) < _NEGLIGIBLE * tail).all(axis=0)
    if matters.any():
        some = distributions.at(np.flatnonzero(matters))
        points = _admitted(result, some, centre + _normal_points(max(_POINTS, 8 * size), size) @ factor.T)
        ends[:, matters] = np.reshape(
            some.blended(points, np.full(len(points), 1 / len(points))).interval(level), (2, -1)
        )


def _outside(distributions: RowDistributions, theta: np.ndarray, ends: np.ndarray) -> np.ndarray:
    fitted = distributions.distribution(theta)
    return np.array([fitted.cdf(ends[0]), fitted.sf(ends[1])])


def _admitted(result: Result, distributions: RowDistributions, points: np.ndarray) -> np.ndarray:
    """Those that the bounds allow, and that keep every row's parameters in their ranges."""
    model = distributions.model
    stated = Restrictions.of(model.parameters, model.specification.fixed, model.specification.bounds)
    points = points.clip(stated.lower, stated.upper)
    if not model.guarded:
        return points
    params = distributions.nodes(points)[1]
    inside = np.all(
        [np.broadcast_to(p.admits(params[p.name]).all(axis=(1, 2)), len(points)) for p in model.guarded],
        axis=0,
    )
    return points[inside] if np.any(inside) else result.theta[None]


def _shares(count: int, size: int) -> np.ndarray:
    """Points that fill the unit cube evenly, and are the same on every run."""
    from scipy.stats import qmc

    return qmc.Halton(size, rng=0).random(count)


def _normal_points(count: int, size: int) -> np.ndarray:
    """With a mean of exactly 0 and a covariance of exactly 1."""
    half = special.ndtri(_shares(count // 2, size))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.r_[half, -half]


def predictive_moments(result: Result) -> Maximum:
    """The mean of theta under its likelihood, and a factor of its covariance. The fit's own, if it is
    large."""
    own = Maximum(result.theta, result.cov_factor)
    if isinstance(result.source, Remembered):
        return result.source.predictive or own
    if default_method(result) != Method.CORRECTED:
        return own
    problem, solutions = result.source.solved
    estimated = solutions.point_factor[0].any(axis=0)
    with np.errstate(all="ignore"):
        found = _moments(problem, solutions.point[0], solutions.point_factor[0][:, estimated])
    if found is None:
        return own
    factor = np.zeros_like(result.cov_factor)
    factor[:, estimated] = result.cov_factor[:, estimated] @ found[1]
    return Maximum(result.theta + result.cov_factor[:, estimated] @ found[0], factor)


def _moments(problem: Problem, top: np.ndarray, factor: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Along the columns of `factor`, by importance sampling from Student's t."""
    size = factor.shape[1]
    shares = _shares(_DRAWS, size + 1)
    draws = special.ndtri(shares[:, 1:]) / np.sqrt(special.chdtri(_HEAVY_DF, shares[:, :1]) / _HEAVY_DF)
    draws = draws[np.linalg.norm(draws, axis=1) < np.sqrt(size) + _REACH]
    proposal = -(_HEAVY_DF + size) / 2 * np.log1p(np.vecdot(draws, draws) / _HEAVY_DF)
    mean, root = np.zeros(size), np.eye(size)
    for _ in range(_ROUNDS):
        steps = mean + draws @ root.T
        points = top + steps @ factor.T
        values = problem.objective(points, np.zeros(len(points), int), VALUE).value
        allowed = (problem.space.clip(points) == points).all(axis=1) & np.isfinite(values)
        weights = special.softmax(np.where(allowed, values - proposal, -np.inf))
        mean = weights @ steps
        if not 1 / (weights @ weights) > _LEAST_PER_PARAMETER * size:
            root = np.eye(size)
            continue
        root = np.linalg.cholesky((steps - mean).T * weights @ (steps - mean))
    return (mean, root) if np.isfinite(mean).all() and size else None
