"""The search for a posterior's mode: the likelihood's search, and what a prior adds to it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from likely.estimation.priors import support_of
from likely.estimation.problem import Problem
from likely.estimation.sharp_limits import searched
from likely.estimation.solutions import ParameterStatus, Solutions, Status
from likely.families import Categorical, Cauchy, Dirichlet, Family, Laplace, Normal, StudentT, Uniform
from likely.families.foreign import Foreign
from likely.models.regression_model import RegressionModel, RowLikelihood
from likely.optimize import FULL, VALUE, Evaluation, Objective, Request, Sum, maximise, pick
from likely.regression.parameters import Reported
from likely.regression.starts import StartingPoint

_HEAVY_TAILED = (Cauchy, StudentT, Foreign)
# On a link scale this far out, a parameter cannot be told from the end of its range.
_FAR = 35.0


def find_mode(problem: Problem, starts: Sequence[StartingPoint]) -> Solutions:
    """The best regular maximum of the objective, with or without a prior."""
    if problem.prior is None:
        return searched(problem, starts)
    if emptied := _with_empty_levels(problem, starts):
        return emptied
    if problem.prior.ranges:
        starts = [replace(start, points=_inside(problem, start.points)) for start in starts]
    solutions = searched(problem, starts)
    if competing := _competing_starts(problem, solutions, starts[0].points):
        again = searched(problem, [StartingPoint(points) for points in competing])
        better = again.is_above(solutions)
        solutions.put(better, again.take(better))
    if not solutions.usable.all():
        _settle_on_edges(problem, solutions)
    return solutions


class _Landmarks(NamedTuple):
    median: float
    height: float  # the log density there
    width: float  # between the quartiles


@functools.lru_cache(maxsize=256)
def _landmarks(distribution: Family) -> _Landmarks:
    low, median, high = distribution.ppf(np.array([0.25, 0.5, 0.75])).tolist()
    return _Landmarks(median, float(distribution.logpdf(median)), high - low)


def _single_priors(problem: Problem) -> list[tuple[Reported, int, Family]]:
    assert problem.prior is not None
    found = ((problem.parameters.named(name), prior) for name, prior in problem.prior.distributions.items())
    return [
        (p, p.index, prior) for p, prior in found if p.index is not None and not isinstance(prior, Dirichlet)
    ]


def at_prior_medians(problem: Problem, points: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
    """These points, with the entries that have priors (and are marked in `which`) moved to their medians."""
    sets = np.arange(problem.sets)
    theta = problem.coordinates.theta(points, sets).copy()
    for parameter, index, distribution in _single_priors(problem):
        if np.isfinite(median := parameter.link.forward(_landmarks(distribution).median)):
            theta[slice(None) if which is None else which[:, index], index] = median
    return problem.space.clip(problem.coordinates.locate(theta, sets))


def _inside(problem: Problem, points: np.ndarray) -> np.ndarray:
    """At an end of its support a prior's density is often zero or infinite, so no search can start there."""
    assert problem.prior is not None
    lower, upper = problem.space.box()
    ends = np.zeros(problem.parameters.size, bool)
    for parameter, *_ in problem.prior.ranges:
        ends[parameter.index] = type(problem.prior.distributions[parameter.name]) is not Uniform
    outside = ((points <= lower) | (points >= upper)) & ends
    return at_prior_medians(problem, points, outside) if outside.any() else points


def _competing_starts(problem: Problem, solutions: Solutions, start: np.ndarray) -> list[np.ndarray]:
    """More starts, where prior and data disagree enough for each to hold a maximum of its own."""
    assert problem.prior is not None
    prior, model, sets = problem.prior, problem.model, np.arange(problem.sets)
    kinds = set(map(type, prior.distributions.values()))
    usable = solutions.usable.all()
    simple = len(model.predictors) == 1 and model.predictors[0].parameter is not None
    if not kinds or (usable and simple and kinds <= {Normal, Laplace, Uniform}):
        return []
    # A second maximum needs a prior that pulls about as hard as the data do.
    is_fixed = np.logical_and.reduce(problem.coordinates.is_fixed)
    singles = [entry for entry in _single_priors(problem) if not is_fixed[entry[1]]]
    shortfall = sum(_landmarks(one).height for *_, one in singles) - (solutions.value - solutions.loglik)
    conflict = not usable or (shortfall > 2 + problem.space.observations / 32).any()
    errors = solutions.se.max(axis=0, where=np.isfinite(solutions.se), initial=0.0).tolist()
    sharp = any(
        errors[problem.parameters.positions[p.name]] > 0.15 * _landmarks(one).width
        for p, _, one in singles
        if type(one) in _HEAVY_TAILED
    )
    competing = []
    if conflict or sharp:
        known = np.where(solutions.usable[:, None], solutions.point, start)
        competing.append(at_prior_medians(problem, known))
    if sharp:
        space = replace(problem.space, kink_at=None, kink_rate=None)
        competing.append(
            _inside(problem, maximise(problem.log_likelihood, start, sets, space, 1e-2, 8).point)
        )
    return competing


def _settle_on_edges(problem: Problem, solutions: Solutions) -> None:
    """Where a prior's density is infinite at an end of a range and the data do not hold the parameter back,
    the mode is at that end. That is a boundary, not a likelihood without a maximum."""
    sets, lost, ended = np.arange(problem.sets), ~solutions.usable, solutions
    edges, is_fixed = np.full(solutions.se.shape, np.nan), np.zeros(solutions.point.shape, bool)
    for _ in range(problem.parameters.size):
        at, before = ended.point.copy(), is_fixed.sum()
        _hold_at_edges(problem, ended, edges, is_fixed, at)
        is_fixed &= lost[:, None]
        if is_fixed.sum() == before:
            break
        confined = replace(problem, space=problem.space.fixing(is_fixed, at))
        ended = searched(confined, [StartingPoint(at)])
    if not is_fixed.any():
        return
    outward = problem.log_likelihood(ended.point, sets, Request(order=1)).gradient * np.sign(ended.point)
    drawn_on = (is_fixed & (np.abs(ended.point) == _FAR) & ~(outward < 1e-6)).any(axis=1)
    settled, on_edge = is_fixed.any(axis=1) & ended.usable & ~drawn_on, ~np.isnan(edges)
    ended.estimates, ended.se = np.where(on_edge, edges, ended.estimates), np.where(on_edge, np.nan, ended.se)
    ended.parameter_status[on_edge], ended.value[:] = ParameterStatus.BOUND, np.inf
    ended.status = np.maximum(ended.status, Status.boundary)
    solutions.put(settled, ended.take(settled))


def _hold_at_edges(
    problem: Problem, ended: Solutions, edges: np.ndarray, is_fixed: np.ndarray, at: np.ndarray
) -> None:
    """Enter the reported `edges` that searches ran to, and the coordinates that are to stay `at` points
    nearby."""
    assert problem.prior is not None
    basis, reported, point = problem.coordinates.basis, problem.parameters.reported, ended.point
    for position, parameter in enumerate(reported):
        if (index := parameter.index) is None:
            continue
        if parameter.link.unitless:
            limit = parameter.link.inverse(np.copysign(np.inf, point[:, index]))
            there = (np.abs(point[:, index]) > _FAR) & np.isfinite(limit)
            edges[there, position], at[there, index] = limit[there], np.copysign(_FAR, point[there, index])
            is_fixed[there, index] = True
        elif distribution := problem.prior.distributions.get(parameter.name):
            scale, typical_step = 1.0 if basis is None else basis[:, index, index], ended.scale[:, index]
            for end, inward in zip(support_of(distribution), (1e-10, -1e-10)):
                there = np.abs(point[:, index] - end / scale) < 1e-10 * typical_step
                edges[there, position], at[there, index] = end, (end / scale + inward * typical_step)[there]
                is_fixed[there, index] = True


@dataclass(frozen=True)
class _Tally:
    """The log-likelihood of `counts` of each level, (sets, levels), as an `Objective` in the log odds."""

    counts: np.ndarray
    kinked = False

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        counts, logs = (
            pick(self.counts, members),
            special.log_softmax(np.c_[np.zeros(len(points)), points], 1),
        )
        total, p = counts.sum(axis=1, keepdims=True), np.exp(logs[:, 1:])
        hessian = (total * p)[:, :, None] * (p[:, None, :] - np.eye(p.shape[1]))
        return Evaluation(np.vecdot(counts, logs), counts[:, 1:] - total * p, hessian)


def _with_empty_levels(problem: Problem, starts: Sequence[StartingPoint]) -> Solutions | None:
    """A Dirichlet density with concentrations below 1 is infinite wherever the share of an unseen level is 0.
    The mode is then the limit as those levels' counts rise to where it is finite."""
    likelihood, prior = problem.likelihood, problem.prior
    assert prior is not None
    if not isinstance(likelihood, RowLikelihood) or not isinstance(
        family := likelihood.model.family, Categorical
    ):
        return None
    model, rows = likelihood.model, likelihood.rows
    stated = next(iter(prior.distributions.values()), None)
    if any(predictor.design for predictor in model.predictors) or not (
        prior.jeffreys or isinstance(stated, Dirichlet)
    ):
        return None
    counts = np.stack([rows.total(rows.columns["y"] == j) for j in range(len(family.levels))], axis=1)
    powers = counts - 1 + (stated.concentration if isinstance(stated, Dirichlet) else 0.5)
    if not (lacking := powers < 0).any():
        return None
    solutions = find_mode(
        replace(problem, log_likelihood=_Tally(np.maximum(powers, 0.0)), prior=None), starts
    )
    sets = np.arange(problem.sets)
    solutions.loglik = problem.log_likelihood(solutions.point, sets, VALUE).value
    finite = problem.objective(solutions.point, sets, VALUE).value
    solutions.value = np.where(lacking.any(axis=1), np.inf, finite)
    return solutions


@dataclass(frozen=True)
class _Tilt:
    """A plane through each set's `point`."""

    point: np.ndarray
    slope: np.ndarray
    kinked = False

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        slope = self.slope[members]
        level = np.zeros((*points.shape, points.shape[1]))
        return Evaluation(np.vecdot(points - self.point[members], slope), slope, level)


def with_finite_tops(problem: Problem, solutions: Solutions) -> tuple[Objective, np.ndarray]:
    """The objective to profile, and its value at each top.

    A prior that is infinite at an edge rises towards it in a straight line on the link scale. Every interval
    would shrink to that edge, so the line is taken out.
    """
    infinite = (solutions.value == np.inf) & solutions.usable
    if problem.prior is None or not infinite.any():
        return problem.objective, solutions.value
    with np.errstate(all="ignore"):
        value, gradient, _ = problem.objective(solutions.point, np.arange(problem.sets))
    model = problem.model
    linked = (problem.space.scale > 0) | (
        isinstance(model, RegressionModel) and isinstance(model.family, Categorical)
    )
    tilt = _Tilt(solutions.point, np.where(infinite[:, None] & linked, -gradient, 0.0))
    return Sum(problem.objective, tilt), np.where(infinite, value, solutions.value)
