"""Inequalities among a few coordinates, such as those that keep an autoregression stationary."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from likely.optimize import tolerances as tol
from likely.optimize.objective import FULL, Evaluation, Objective, Request
from likely.optimize.sum_bounds import SumBound


@dataclass(frozen=True)
class Inequality:
    """A symmetric matrix that must have no negative eigenvalue, and is of about size 1 well inside.

    With x the coordinates `entries`, it is `constant + x[i] linear[i] + x[i] x[j] quadratic[i, j]`, summed
    over i and j. `quadratic` is symmetric in i and j.
    """

    entries: np.ndarray
    constant: np.ndarray
    linear: np.ndarray
    quadratic: np.ndarray

    @classmethod
    def of_sum(cls, bound: SumBound) -> Inequality:
        count = len(bound.entries)
        linear, quadratic = np.full((count, 1, 1), bound.sign), np.zeros((count, count, 1, 1))
        return cls(np.array(bound.entries), np.array([[bound.constant]]), linear, quadratic)

    def _at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrices, and their slopes by each entry."""
        x = points[:, self.entries]
        bend = (x @ self.quadratic.reshape(len(self.entries), -1)).reshape(len(x), *self.linear.shape)
        matrices = self.constant + (x[:, :, None, None] * (self.linear + bend)).sum(axis=1)
        return np.where(np.isfinite(matrices), matrices, -1.0), self.linear + 2 * bend

    def slack(self, points: np.ndarray) -> np.ndarray:
        """The least eigenvalue: 0 on the edge, and negative outside."""
        matrices, _ = self._at(points)
        return matrices[:, 0, 0] if len(self.constant) == 1 else np.linalg.eigvalsh(matrices)[:, 0]

    def _on_axes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The eigenvalues, their axes, and the slopes of the matrices on those axes."""
        matrices, slopes = self._at(points)
        values, axes = np.linalg.eigh(matrices)
        return values, axes, axes.mT[:, None] @ slopes @ axes[:, None]

    def barrier(self, points: np.ndarray) -> Evaluation:
        """The log determinant."""
        values, axes, slopes = self._on_axes(points)
        values = np.where(np.abs(values) <= tol.SLACK_ROUNDING, tol.LEAST_SLACK, values)
        relative, inverse = slopes / values[:, None, :, None], (axes / values[:, None, :]) @ axes.mT
        hessian = 2 * np.einsum("sab,ijab->sij", inverse, self.quadratic)
        hessian -= np.einsum("siab,sjba->sij", relative, relative)
        return self._among(points, np.log(values).sum(axis=1), relative.trace(0, 2, 3), hessian)

    def penalty(self, points: np.ndarray, margin: float) -> Evaluation:
        """On the eigenvalues that are below `margin`, with the curvature of Gauss and Newton."""
        values, _, slopes = self._on_axes(points)
        shortfall = np.maximum(1 - values / margin, 0.0)
        rises = slopes.diagonal(0, 2, 3) * (shortfall > 0)[:, None, :] / margin
        parts = (
            -np.vecdot(shortfall, shortfall),
            2 * np.vecdot(rises, shortfall[:, None]),
            -2 * rises @ rises.mT,
        )
        return self._among(points, *(tol.MARGIN_PENALTY * part for part in parts))

    def _among(
        self, points: np.ndarray, value: np.ndarray, slope: np.ndarray, bend: np.ndarray
    ) -> Evaluation:
        found = Evaluation(value, np.zeros(points.shape), np.zeros((*points.shape, points.shape[1])))
        found.gradient[:, self.entries] = slope
        found.hessian[:, self.entries[:, None], self.entries] = bend
        return found


class Confined:
    """An objective that is -inf wherever an inequality fails, and offers the solver a barrier there."""

    def __init__(self, inner: Objective, inequalities: Sequence[Inequality]) -> None:
        self.inner, self.inequalities = inner, inequalities
        self._last: tuple[object, Evaluation] | None = None

    @property
    def kinked(self) -> bool:
        return self.inner.kinked

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        if request.margin:
            penalties = [each.penalty(points, request.margin) for each in self.inequalities]
            return functools.reduce(Evaluation.plus, penalties)
        found = self._inside(points, members, request._replace(barrier=0.0))
        for each in self.inequalities if request.barrier else ():
            found = found.plus(Evaluation(*(request.barrier * part for part in each.barrier(points))))
        return found

    def _inside(self, points: np.ndarray, members: np.ndarray, request: Request) -> Evaluation:
        """The solver asks for each end of a search twice, with and without the barrier."""
        asked, last = (points.tobytes(), members.tobytes(), request), self._last
        if last is None or last[0] != asked:
            inside = np.all([each.slack(points) >= -tol.SLACK_ROUNDING for each in self.inequalities], axis=0)
            count, size = points.shape
            found = Evaluation(
                np.full(count, -np.inf), np.zeros((count, size)), np.zeros((count, size, size))
            )
            if inside.any():
                for whole, part in zip(found, self.inner(points[inside], members[inside], request)):
                    whole[inside] = part
            self._last = last = asked, found
        return Evaluation(*(part.copy() for part in last[1]))
