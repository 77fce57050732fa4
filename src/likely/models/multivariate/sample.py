"""A plain sample of normal vectors, whose maximum is its moments."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from likely.families.vectors import NUDGE
from likely.models.multivariate.likelihood import GaussianVectors
from likely.models.normals import Moments, swept, triangle
from likely.models.protocols import Likelihood
from likely.models.regression_model import RegressionModel, RowLikelihood
from likely.optimize import FULL, Evaluation, Objective, Request, Space, pick
from likely.regression.row_sum import Scores
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint

# A column with less than this share of its variance left by the columns before it follows from them.
_COLLINEAR = 1e-12


class SampleLikelihood(RowLikelihood):
    """It works on whitened columns, where it can. The curvature in the covariance itself has the square of
    its condition, so a correlation of 0.999999 would leave it no digits."""

    centred: GaussianVectors

    def __init__(self, model: RegressionModel, standardised: Standardised, cells: int = 0) -> None:
        super().__init__(model, standardised, cells)
        self._n, mean, squares = (part[:, 0] for part in self.centred.sample_moments)
        cov, size = squares / self._n, mean.shape[1]
        (a, b, _), variance = triangle(size), cov.diagonal(0, 1, 2)
        varies = variance > (1e-15 * mean[..., 0]) ** 2
        self._whitened = bool((varies & (swept(cov, size)[1] > _COLLINEAR * variance)).all())
        if not self._whitened:
            # A constant column has no spread to be nudged by.
            nudge = NUDGE * np.where(varies, variance, 1e-6 * np.where(mean == 0, 1.0, mean)[..., 0] ** 2)
            self._start = np.c_[mean[..., 0], cov[:, a, b] + (a == b) * nudge[:, a]]
            return
        root, basis = np.linalg.cholesky(cov), np.zeros((len(cov), *[size + len(a)] * 2))
        basis[:, :size, :size] = root
        products = root[:, a][:, :, a] * root[:, b][:, :, b] + root[:, a][:, :, b] * root[:, b][:, :, a]
        basis[:, size:, size:] = products * self.centred.normals.half
        origin = np.c_[mean[..., 0], np.zeros((len(cov), len(a)))]
        self.coordinates = replace(self.coordinates, origin=origin, basis=basis)
        self.space = Space(self.space.observations, self.space.scale)
        self._start = np.tile(np.r_[np.zeros(size), a == b], (len(cov), 1))
        self._root = root

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        if not self._whitened:
            return super().__call__(points, members, request)
        size = self._root.shape[1]
        n = np.broadcast_to(pick(self._n, members)[:, None], (len(points), 1, 1, 1))
        off = -points[:, None, :size, None]
        moments = Moments(n[..., 0, 0], n, n * off, n * (np.eye(size) + off @ off.mT))
        found = self.centred.from_moments(moments, points, members, request.order)
        log_root = np.log(pick(self._root, members).diagonal(0, 1, 2)).sum(axis=1)
        return found._replace(value=found.value - n.ravel() * log_root)

    def starts(self, objective: Objective, warm: bool = False) -> list[StartingPoint]:
        return [StartingPoint(self._start)]

    def subsamples(self) -> list[Likelihood]:
        return []

    def for_many_passes(self, passes: int) -> Likelihood:
        return self

    def scores(self, point: np.ndarray, directions: np.ndarray) -> Scores:
        if not self._whitened:
            return super().scores(point, directions)
        root, y = self._root[0], self.rows.typical_values()[0]
        y = np.linalg.solve(root, (y - self.coordinates.origin[0, : len(root)]).T)
        white = self.rows.with_columns(1, **{f"y[{j}]": column[None] for j, column in enumerate(y)})
        return GaussianVectors(self.model, white).scores(point, directions, white)
