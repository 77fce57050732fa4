"""The coefficients with which a model's predictors take given values, if there are any."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from likely.models.regression_model import RegressionModel
from likely.regression.centred_design import Matrix
from likely.regression.distributions import RowDistributions
from likely.regression.rows import Rows
from likely.regression.whitening import conditioned_root, whiten
from likely.tables.spacing import evenly_spaced
from likely.types import Numbers

# Values agree when they differ by less than these shares of their spread and of their size.
_OF_SPREAD, _OF_SIZE = 1e-7, 1e-12


def slack(values: np.ndarray) -> float:
    return float(_OF_SPREAD * np.ptp(values) + _OF_SIZE * np.abs(values).max())


def agree(found: Numbers, wanted: np.ndarray) -> bool:
    return bool(np.all(found == wanted) or np.abs(found - wanted).max() <= slack(wanted) + _OF_SIZE)


class Span:
    """The columns that are not `is_fixed`. Coefficients `basis @ u` move the predictor by about |u|."""

    def __init__(self, matrix: Matrix, is_fixed: np.ndarray) -> None:
        self.matrix, root = conditioned_root(matrix, None)
        self.basis = whiten(
            self.matrix,
            root @ self.matrix.mixing,
            is_fixed[None],
            np.zeros(len(is_fixed), bool),
            np.zeros(matrix.size, bool),
        ).basis[0]
        self._stored = self.matrix.mixing[0] @ self.basis

    def distributions(self, coefficients: np.ndarray) -> np.ndarray:
        return self.matrix.times(np.atleast_2d(coefficients) @ self.matrix.mixing[0].T)

    def matching(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients for each row of `targets`, and what they leave of the first."""
        stored, length = self._stored, targets.shape[1]
        # A few rows settle the coefficients, unless they miss a rare level.
        for rows in (evenly_spaced(length, max(2048, 12 * len(stored))), slice(None)):
            matrix = self.matrix.block(slice(None), rows)
            normal = stored.T @ matrix.gram(None, matrix)[0] @ stored
            if np.linalg.matrix_rank(normal, rtol=1e-4, hermitian=True) == stored.any(axis=0).sum():
                break
        inverse, points = np.linalg.pinv(normal, hermitian=True), np.zeros((len(targets), len(stored)))
        for _ in range(2):  # once more removes what rounding left
            points += matrix.project(targets[:, rows] - matrix.times(points @ stored.T)) @ stored @ inverse
        return points @ self.basis.T, targets[:1] - self.matrix.times(points[:1] @ stored.T)


class Curve:
    """The parameters that a model computes from names in expressions, which are theta at `entries`."""

    def __init__(self, model: RegressionModel, rows: Rows, theta: np.ndarray, entries: Sequence[int]) -> None:
        self._model, self._rows, self._theta, self._entries = model, rows, theta, entries
        self._some = evenly_spaced(rows.length, 500)
        self._few = rows.at(self._some)

    def _misses(
        self, point: np.ndarray, wanted: Mapping[str, np.ndarray], everywhere: bool = False
    ) -> np.ndarray:
        """In units of each parameter's slack."""
        theta = self._theta.copy()
        theta[self._entries] = point
        distributions = RowDistributions(self._model, self._rows if everywhere else self._few, ())
        found, misses = (
            distributions.response_scale(
                distributions.inputs() | distributions.predictors(theta[None]) | self._model.nothing_unseen
            ),
            [],
        )
        for name, values in wanted.items():
            column = np.broadcast_to(values, (1, self._rows.length))[
                :, slice(None) if everywhere else self._some
            ]
            misses.append(((found[name] - column) / (slack(values) + 1e-300)).ravel())
        return np.nan_to_num(np.concatenate(misses), nan=1e100).clip(-1e100, 1e100)

    def through(self, wanted: Mapping[str, np.ndarray], starts: Sequence[np.ndarray]) -> np.ndarray | None:
        from scipy.optimize import least_squares

        def fits(point: np.ndarray) -> bool:
            return all(
                np.abs(self._misses(point, wanted, everywhere)).max() <= 1 for everywhere in (False, True)
            )

        for start in starts:
            if fits(start):
                return start
        for start in starts:
            tolerances = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
            point = least_squares(
                self._misses, start, args=(wanted,), x_scale="jac", max_nfev=200, **tolerances
            ).x
            if fits(point):
                return point
        return None

    def identified_at(self, point: np.ndarray, wanted: Mapping[str, np.ndarray], sizes: np.ndarray) -> bool:
        """Whether each name has an effect of its own there. `sizes` are their typical magnitudes."""
        steps = np.diag(1e-5 * np.maximum(np.abs(point), sizes))
        slopes = np.array(
            [self._misses(point + step, wanted) - self._misses(point, wanted) for step in steps]
        )
        lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
        if not (lengths > 1e-6 * lengths.max()).all():
            return False
        return bool(np.linalg.matrix_rank(slopes / lengths, 1e-4) == len(point))
