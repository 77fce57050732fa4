"""The exponential family that touches a model at its fit, whose canonical parameter is called phi.

See Davison and Reid, "The tangent exponential model" (arXiv 2106.10496).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likely.inference.neighbours import Neighbours, RowsAt, with_slopes
from likely.kernels import map_blocks, worth_compiling
from likely.optimize import apply, pick
from likely.regression.density import row_log_likelihood
from likely.regression.regression import LinearPredictor
from likely.regression.row_sum import predictor_inputs, summed_over_rows
from likely.regression.standardised import Standardised

# So many cells at a time stay in the cache.
_BLOCK_CELLS = 40_000


@dataclass(frozen=True)
class TangentModel:
    """Phi is along the columns of each set's `point_factor`, in which the information at the fit is 1."""

    standardised: Standardised
    neighbours: Neighbours
    directions: np.ndarray  # those columns, in centred coefficients

    @classmethod
    def at_fit(
        cls, standardised: Standardised, points: np.ndarray, point_factor: np.ndarray, count: int
    ) -> TangentModel | None:
        """The most accurate one, if there is any. `count` quantiles stand for a row that cannot move."""
        directions, predictors = _centred(standardised, point_factor), standardised.model.predictors
        errors = np.column_stack([_typical_error(standardised, p, directions) for p in predictors])
        found = _rows_at(standardised, points).neighbours(errors, count)
        return found and cls(standardised, found, directions)

    @classmethod
    def in_expectation(
        cls, standardised: Standardised, points: np.ndarray, point_factor: np.ndarray, count: int
    ) -> TangentModel:
        """One whose slope, at the `points` where it touches, is the expected information."""
        found = _rows_at(standardised, points).in_expectation(count)
        return cls(standardised, found, _centred(standardised, point_factor))

    def __call__(self, points: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Phi at a batch of points, and its slopes. What is not estimated is its own phi."""
        cells = self.neighbours.weights.shape[2] * self.standardised.rows.length
        step, compiled = max(1, _BLOCK_CELLS // cells), worth_compiling(cells * len(points))
        blocks = map_blocks(
            lambda first: self._block(points[first : first + step], sets[first : first + step], compiled),
            range(0, len(points), step),
        )
        phi, slopes = map(np.concatenate, zip(*blocks))
        directions = pick(self.directions, sets)
        return apply(directions.mT, phi), completed(directions.mT @ slopes @ directions, directions)

    def _block(self, points: np.ndarray, sets: np.ndarray, compiled: bool) -> tuple[np.ndarray, np.ndarray]:
        model, rows = self.standardised.model, self.standardised.rows.take(sets)
        centred = self.standardised.centred_point(points, sets)
        inputs = rows.inputs(model) | predictor_inputs(model.predictors, rows.matrices, centred)
        columns = {name: pick(values, sets) for name, values in self.neighbours.columns.items()}
        found = with_slopes(model, row_log_likelihood(model, columns), inputs, columns, compiled)
        weights = pick(self.neighbours.weights, sets)
        weights = weights if rows.weights is None else weights * rows.weights[:, None, None]
        # What has no weight may be impossible.
        found = np.where(weights.any(axis=1, keepdims=True), found, 0.0)
        by_row = np.einsum("makn,mbkn->abmn", weights, found)
        phi, slopes = np.zeros(points.shape), np.zeros((*points.shape, points.shape[1]))
        for a, first in enumerate(model.predictors):
            total = summed_over_rows([first], rows.matrices, by_row[a, 0], compiled)
            phi[:, first.entries] = total.reshape(len(points), -1)
            for b, second in enumerate(model.predictors):
                block = slopes[:, first.entries, second.entries]
                total = summed_over_rows([first, second], rows.matrices, by_row[a, 1 + b], compiled)
                block[:] = total.reshape(block.shape)
        return phi, slopes


def completed(matrices: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Matrices along the columns of `factor`, made regular by a 1 for each of its empty columns."""
    return matrices + np.eye(factor.shape[2]) * ~factor.any(axis=1, keepdims=True)


def _centred(standardised: Standardised, point_factor: np.ndarray) -> np.ndarray:
    return point_factor if standardised.to_centred is None else standardised.to_centred[1] @ point_factor


def _typical_error(
    standardised: Standardised, predictor: LinearPredictor, directions: np.ndarray
) -> np.ndarray:
    own = directions[:, predictor.entries]
    if not predictor.by_row:
        return np.linalg.norm(own[:, 0], axis=1)
    matrix = standardised.rows.matrices[predictor.design or ""]
    return np.sqrt((own * (matrix.gram(None, matrix) @ own)).sum(axis=(1, 2)) / standardised.rows.length)


def _rows_at(standardised: Standardised, points: np.ndarray) -> RowsAt:
    model, rows = standardised.model, standardised.rows
    centred = standardised.centred_point(points, np.arange(len(points)))
    return RowsAt(
        model, rows, rows.inputs(model) | predictor_inputs(model.predictors, rows.matrices, centred)
    )
