"""The multivariate normal likelihood."""

from __future__ import annotations

import functools

import numpy as np

from likely.kernels import map_blocks
from likely.models.normals import ALL, LOG_2PI, Moments, Normals, by_entry, inverted, places_of
from likely.optimize import FULL, Evaluation, Request, pick
from likely.regression.regression import Regression
from likely.regression.row_sum import Scores
from likely.regression.rows import Rows
from likely.tables.spacing import evenly_spaced

# Members times rows times columns in one block of work: few enough to stay in cache.
_BLOCK_CELLS = 100_000
_FIRST = np.zeros(1, int)


class GaussianVectors:
    """Stands in for `RowSum`. All means share one design, or none."""

    kinked = differenced = False

    def __init__(self, model: Regression, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> None:
        self.rows, self.multiplier = rows, multiplier
        self.normals = Normals(model, rows, [model.family.names])
        self.cost = rows.length * self.normals.size
        self._places = places_of(self.normals.entries, model.parameters.size)

    def _blocks(self, width: int) -> list[slice]:
        step = max(_BLOCK_CELLS // width, 256)
        return [slice(first, first + step) for first in range(0, self.rows.length, step)]

    @functools.cached_property
    def sample_moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each set's total weight, mean and sum of squares about it: all that matters of a sample."""
        normals, sets = self.normals, np.arange(self.rows.sets)
        # About a middle value, so that taking out the mean cancels few digits.
        middle = np.sort(normals.responses(ALL, evenly_spaced(self.rows.length, 101)))
        middle = middle[..., middle.shape[3] // 2, None]

        def of(block: slice) -> Moments:
            y = normals.responses(ALL, block)
            y -= middle
            y = np.broadcast_to(y, (len(sets), *y.shape[1:]))
            return normals.moments(y, normals.weights(ALL, block), sets, block)

        blocks = self._blocks(len(sets) * normals.size)
        _, n, sums, squares = functools.reduce(Moments.plus, map_blocks(of, blocks))
        return n, middle + sums / n, squares - sums @ sums.mT / n

    def _moments(self, points: np.ndarray, members: np.ndarray) -> Moments:
        normals = self.normals
        if not normals.means.by_row:
            n, mean, squares = (pick(values, members) for values in self.sample_moments)
            off = mean - normals.means(points, members)
            n = np.broadcast_to(n, (len(points), 1, 1, 1))
            return Moments(n[..., 0, 0], n, n * off, squares + n * off @ off.mT)

        def of(block: slice) -> Moments:
            residuals = normals.residuals(points, members, block)
            return normals.moments(residuals, normals.weights(members, block), members, block)

        width = len(points) * normals.size
        wide = normals.means.matrix is not None and normals.means.matrix.factors
        blocks = [ALL] if wide else self._blocks(width)
        return functools.reduce(Moments.plus, map_blocks(of, blocks))

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        return self.from_moments(self._moments(points, members), points, members, request.order)

    def from_moments(
        self, moments: Moments, points: np.ndarray, members: np.ndarray, order: int
    ) -> Evaluation:
        count, size = points.shape
        precision, log_determinant = inverted(self.normals.covariances(points, members))
        squares = (precision * moments.rr).sum(axis=(2, 3))
        value = -0.5 * (moments.n * (self.normals.size * LOG_2PI + log_determinant) + squares)[:, 0]
        if not order:
            return Evaluation(self.multiplier * value, np.zeros((count, size)), np.zeros((count, size, size)))
        gradient, hessian = self.normals.derivatives(moments, precision)
        found = by_entry(Evaluation(value, gradient[:, 0], hessian[:, 0]), self._places)
        return Evaluation(*(self.multiplier * part for part in found))

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        normals, precision = self.normals, inverted(self.normals.covariances(point[None], _FIRST))[0]

        def of(block: slice) -> np.ndarray:
            z = precision @ normals.residuals(point[None], _FIRST, block)
            return normals.scores(z, precision, _FIRST, block)[0, 0, self._places].T @ directions

        scores = np.concatenate(map_blocks(of, self._blocks(normals.entries.size)))
        return Scores(scores, 1.0 if rows.weights is None else rows.weights[0])
