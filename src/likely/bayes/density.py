"""The posterior as a density on the whole of real space, which is where samplers work best."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy import special

from likely.bayes.expansion import expanded
from likely.estimation.jacobian import Jacobian
from likely.estimation.problem import Problem
from likely.estimation.solutions import Solutions
from likely.families import Dirichlet
from likely.models.abilities import labels_of
from likely.optimize import FULL, VALUE, Evaluation, Request, Space
from likely.regression.symbols import theta_entries

# A bound so many units away is never met, and measuring from it would cost digits.
_OUT_OF_SIGHT = 1e7


class Density:
    """An `Objective` in z: the free coordinates of the problem, with each bounded one opened out by a log or
    a logit. It includes every Jacobian, so its integral is that of likelihood times prior.

    At order 2 the kinks of Laplace priors are rounded off, as those values only guide a proposal.
    """

    def __init__(self, problem: Problem, solutions: Solutions, evaluations: int) -> None:
        self.problem = problem = problem.on(problem.likelihood.for_many_passes(evaluations))
        self.kinked = problem.likelihood.kinked
        self.free = np.flatnonzero(~problem.coordinates.is_fixed[0])
        self._terms = [expanded(problem.likelihood, solutions, self.free)]
        if problem.prior is not None:
            self._terms.append(problem.prior.objective(problem.model, problem.likelihood))
        self._jacobian = Jacobian(problem.parameters, problem.coordinates)
        self._mode = solutions.point[0]
        lower, upper = (end[0].copy() for end in problem.space.box())
        for predictor in problem.model.predictors:
            index = predictor.entries.start
            if (
                predictor.parameter
                and predictor.parameter.angle
                and not predictor.by_row
                and not self._has_prior(index)
            ):
                turn = self._mode[index] + np.array([-math.pi, math.pi])
                lower[index], upper[index] = max(lower[index], turn[0]), min(upper[index], turn[1])
        self._box = lower, upper
        self._unit = np.where(solutions.usable[0], solutions.scale[0], 1.0)[self.free]
        ends = np.array(self._box)[:, self.free]
        self._lower, self._upper = ends
        self._below, self._above = np.abs(ends - self._mode[self.free]) < _OUT_OF_SIGHT * self._unit
        self.opened, self.upper_bounded = self._below | self._above, self._above
        self.logarithmic = self.opened | (problem.space.scale[0, self.free] > 0)
        observations = problem.space.observations
        scale = self._unit if solutions.usable[0] else np.nan
        self.space = Space(observations, np.where(self.logarithmic, 1.0, scale)[None])
        self._batch = int(np.clip(4_000_000 // max(problem.likelihood.length, 1), 16, 4096))

    @cached_property
    def labellings(self) -> int:
        """How many orders of a mixture's components are one model. The density keeps to the reported one."""
        labels = labels_of(self.problem.model)
        return labels.count if labels is not None and labels.sorted else 1

    def _has_prior(self, index: int) -> bool:
        return self.problem.prior is not None and bool(self.problem.prior.covers[index])

    def _open(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """u, and the logarithm of du/dz with its first two derivatives."""
        u, (logs, slope, bend) = np.tile(self._mode, (len(z), 1)), np.zeros((3, *z.shape))
        u[:, self.free] = z
        for j in np.flatnonzero(self.opened):
            x, low, high = z[:, j], self._lower[j], self._upper[j]
            if self._below[j] and self._above[j]:
                p, q = special.expit(x), special.expit(-x)
                u[:, self.free[j]] = np.where(x < 0, low + (high - low) * p, high - (high - low) * q)
                logs[:, j], slope[:, j], bend[:, j] = np.log((high - low) * p * q), q - p, -2 * p * q
            else:
                end, side = (low, 1.0) if self._below[j] else (high, -1.0)
                u[:, self.free[j]] = end + side * np.exp(side * x)
                logs[:, j], slope[:, j] = side * x, side
        return u, logs, slope, bend

    def locate(self, points: np.ndarray) -> np.ndarray:
        """From u to z. A point on a bound moves a little inside."""
        z = points[:, self.free]
        margin = 0.01 * np.minimum(self._unit / np.sqrt(self.space.observations), self._upper - self._lower)
        below, above = (np.log(np.maximum(gap, margin)) for gap in (z - self._lower, self._upper - z))
        return np.where(self.opened, np.where(self._below, below, 0.0) - np.where(self._above, above, 0.0), z)

    def theta(self, z: np.ndarray) -> np.ndarray:
        return self.problem.coordinates.theta(self._open(z)[0], np.zeros(len(z), int))

    def log(self, z: np.ndarray) -> np.ndarray:
        """Values alone, for any number of points. Outside the domain they are -inf."""
        parts = np.split(z, range(self._batch, len(z), self._batch))
        values = np.concatenate([self(part, np.zeros(len(part), int), VALUE).value for part in parts])
        if self.labellings > 1:
            labels, theta = labels_of(self.problem.model), self.theta(z)
            assert labels is not None
            in_order = labels.relabelled(theta, labels.by_location(theta))
            ordered = np.isclose(in_order, theta, 1e-12, 1e-12).all(axis=1)
            values = np.where(ordered, values + math.log(self.labellings), -np.inf)
        return np.where(np.isfinite(values), values, -np.inf)

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        u, logs, slope, bend = self._open(points)
        members, space, free = np.zeros(len(u), int), self.problem.space, self.free
        terms = [term(u, members, request) for term in self._terms]
        terms.append(self._jacobian(u, members, request.order))
        if space.kink_rate is not None:
            gap = space.kink_rate * (u - space.kink_at)
            size = np.hypot(gap, 1.0) if request.order == 2 else np.abs(gap)
            curvature = (
                np.eye(u.shape[1]) * (space.kink_rate**2 / size**3)[:, None] if request.order == 2 else 0 * u
            )
            terms.append(
                Evaluation(-size.sum(axis=1), -space.kink_rate * np.nan_to_num(gap / size), -curvature)
            )
        inside = ((u >= self._box[0]) & (u <= self._box[1]))[:, free].all(axis=1)
        value = np.where(inside, sum(term.value for term in terms) + logs.sum(axis=1), -np.inf)
        if not request.order:
            return Evaluation(value, slope, slope[:, :0, None])
        stretch = np.exp(logs)
        gradient = np.sum([term.gradient for term in terms], axis=0)[:, free] * stretch
        if request.order == 1:
            return Evaluation(value, gradient + slope, slope[:, :0, None])
        hessian = np.sum([term.hessian for term in terms], axis=0)[:, free[:, None], free]
        hessian = hessian * stretch[:, :, None] * stretch[:, None, :]
        return Evaluation(
            value, gradient + slope, hessian + np.eye(len(free)) * (gradient * slope + bend)[:, None]
        )


def log_joint(problem: Problem, theta: np.ndarray) -> float:
    """Log likelihood plus log prior, at one theta."""
    member = np.zeros(1, int)
    point = problem.coordinates.locate(theta[None], member)
    return float((problem.objective(point, member, VALUE).value - problem.space.penalty(point))[0])


def log_prior_mass(problem: Problem) -> float | None:
    """How much of the prior lies within the parameters' ranges and bounds; None unless it is proper.

    A normal prior on a scale is thus a half-normal one.
    """
    prior, total = problem.prior, 0.0
    if prior is None:
        return None
    bounds = problem.model.specification.bounds
    bounds = {problem.parameters.named(name).name: ends for name, ends in bounds.items()}
    is_fixed, normalised = problem.coordinates.is_fixed[0], np.zeros(problem.parameters.size, int)
    for name, distribution in prior.distributions.items():
        parameter = problem.parameters.named(name)
        entries = theta_entries(parameter.response_scale)
        if isinstance(distribution, Dirichlet):
            normalised[entries] = 1
        elif parameter.index is not None and not is_fixed[parameter.index]:
            normalised[entries] += 1
            low, high = bounds.get(name, (-math.inf, math.inf))
            low, high = max(low, parameter.lower), min(high, parameter.upper)
            if (low, high) != (-math.inf, math.inf):
                upper_tail = distribution.cdf(low) > 0.5
                ends = distribution.sf([high, low]) if upper_tail else distribution.cdf([low, high])
                total += math.log(ends[1] - ends[0])
    # A joint constraint cuts the priors off where no range says so.
    return total if (normalised == 1)[~is_fixed].all() and not problem.model.jointly_constrained else None
