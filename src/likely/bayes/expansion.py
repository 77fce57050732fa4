"""A long table's log-likelihood near its mode, as a cubic: draws there then need no pass over the rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from likely.estimation.solutions import Solutions, Status
from likely.models.protocols import Likelihood
from likely.optimize import FULL, VALUE, Evaluation, Objective, Request

# The cubic's error falls as 1 / n. On fewer rows it seldom passes its check; with more parameters it is dear.
_LEAST_ROWS, _MOST_PARAMETERS = 10_000, 40
# In the log-likelihood, where it is largest. A weight is then off by far less than the Monte Carlo error.
_LARGEST_ERROR = 0.01
_RANDOM_CHECKS = 100


@dataclass(frozen=True)
class Expansion:
    """Taylor's series within `radius` standard errors of the `mode`, and the likelihood itself beyond.

    The `derivatives`, of orders 0 to 3, are along the columns of `root`.
    """

    likelihood: Objective
    mode: np.ndarray
    root: np.ndarray
    radius: float
    derivatives: tuple[np.ndarray, ...]
    kinked: bool = False

    def at(self, moves: np.ndarray) -> np.ndarray:
        value, first, second, third = self.derivatives
        bend = second / 2 + np.tensordot(moves, third, 1) / 6
        return value + moves @ first + np.einsum("ij,ijk,ik->i", moves, bend, moves)

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        if request.order:
            return self.likelihood(points, members, request)
        moves = (points - self.mode) @ np.linalg.pinv(self.root).T
        values = self.at(moves)
        if (far := ~(np.linalg.norm(moves, axis=1) <= self.radius)).any():
            values[far] = self.likelihood(points[far], members[far], request).value
        return Evaluation(values, np.zeros(points.shape), np.zeros((*points.shape, 1)))


def expanded(likelihood: Likelihood, solutions: Solutions, free: np.ndarray) -> Objective:
    """The expansion, if it is right all round its rim, and else the likelihood."""
    regular = solutions.status[0] == Status.converged and not (likelihood.kinked or likelihood.differenced)
    if not regular or likelihood.length < _LEAST_ROWS or len(free) > _MOST_PARAMETERS:
        return likelihood
    size, mode = len(free), solutions.point[0]
    axes, errors, _ = np.linalg.svd(solutions.point_factor[0])
    root = (axes * errors)[:, :size]
    if not errors[size - 1] > 1e-8 * errors[0]:  # as where a prior's kink holds a parameter
        return likelihood

    def evaluated(moves: np.ndarray, request: Request) -> Evaluation:
        return likelihood(mode + moves @ root.T, np.zeros(len(moves), int), request)

    value, gradient, hessian = evaluated(np.r_[np.zeros((1, size)), np.eye(size), -np.eye(size)], FULL)
    second = root.T @ hessian @ root
    third = (second[1 : size + 1] - second[size + 1 :]) / 2
    radius = 1.25 * (math.sqrt(size) + 1.5)  # which holds about nine draws in ten
    cubic = Expansion(likelihood, mode, root, radius, (value[0], gradient[0] @ root, second[0], third))
    # The principal axes and each coordinate's extremes show a rare level, which other directions may not.
    rim = np.r_[np.eye(size), root[free], np.random.default_rng(0).normal(size=(_RANDOM_CHECKS // 2, size))]
    rim = np.r_[rim, -rim]
    rim *= radius / np.linalg.norm(rim, axis=1, keepdims=True)
    return (
        cubic if (np.abs(cubic.at(rim) - evaluated(rim, VALUE).value) < _LARGEST_ERROR).all() else likelihood
    )
