"""An engine's likelihood as a function of standard deviations and correlations."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from likely.errors import LikelyError
from likely.models.mixed.base import WithEffects
from likely.models.mixed.engine import Call, Engine
from likely.models.mixed.factors import WhitenedFactors
from likely.models.mixed.layout import Order, codes_of, with_whitened_slopes
from likely.models.mixed.marginal import Marginal
from likely.optimize import FULL, Evaluation, Request, apply
from likely.regression.row_sum import Scores
from likely.regression.rows import Rows
from likely.symbolic.numeric import along_lines, stencil

_SCORE_STEP = 0.01  # in standard errors


class MixedObjective:
    """Points are the engine's first coordinates, then those that `own_basis` takes to the rest of theta."""

    kinked = False

    def __init__(
        self,
        model: WithEffects,
        rows: Rows,
        triangles: Sequence[np.ndarray],
        engine: Engine,
        own_basis: np.ndarray,
    ) -> None:
        self.model, self.rows, self.engine, self.first = model, rows, engine, engine.first
        self.cost, self.differenced, self.call = (
            engine.cost,
            engine.differenced,
            Call(model.structure.entries),
        )
        self._factors = WhitenedFactors(model, triangles, engine.relative)
        self._to_theta = np.eye(self._factors.size)
        self._to_theta[engine.relative :, engine.relative :] = own_basis

    @classmethod
    def centred(cls, model: WithEffects, rows: Rows, cells: int) -> MixedObjective:
        """In the coefficients of the centred columns, for any rows at all."""
        (rows, triangles), first = with_whitened_slopes(model.structure, rows), model.family_size
        quadrature = 1 if model.has_cross_products(rows) else model.specification.quadrature
        engine = Marginal(
            model, model.structure, rows, (np.zeros((1, first)), np.eye(first)[None]), quadrature, cells
        )
        return cls(model, rows, triangles, engine, np.eye(model.parameters.size - first))

    def engine_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The engine's coordinates, then the slopes and the bends of its entries."""
        own = points[:, points.shape[1] - len(self._to_theta) :]
        values, slopes, bends = self._factors(own @ self._to_theta.T)
        return np.hstack([points[:, : self.first], values]), slopes, bends

    def jacobian(self, slopes: np.ndarray) -> np.ndarray:
        """Of the engine's coordinates, from the slopes of its entries."""
        first, size = self.first, self.model.parameters.size
        jacobian = np.zeros((len(slopes), first + slopes.shape[1], size))
        jacobian[:, :first, :first] = np.eye(first)
        jacobian[:, first:, size - len(self._to_theta) :] = slopes @ self._to_theta
        return jacobian

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        count, size = points.shape
        found = Evaluation(np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size)))
        if not count:
            return found
        inner, slopes, bends = self.engine_points(points)
        own = self.engine(inner, members, self.call._replace(order=request.order))
        if not request.order:
            return found._replace(value=own.value)
        if request.order == 1:
            return found._replace(value=own.value, gradient=apply(self.jacobian(slopes).mT, own.gradient))
        found, moving = own.through(self.jacobian(slopes)), slice(size - len(self._to_theta), size)
        bent = self._factors.bent(bends, own.gradient[:, self.first :])
        found.hessian[:, moving, moving] += self._to_theta.T @ bent @ self._to_theta
        return found

    def scores_by(self, marginal: Marginal, point: np.ndarray, directions: np.ndarray) -> Scores:
        """The slopes of each group of the top tier."""
        codes = codes_of(self.model.structure, self.rows)
        if not (order := Order.of(self.model.structure, codes)).nested:
            raise LikelyError(
                "Crossed groupings leave no rows independent of the others, so there are no robust errors.",
                "Use `bootstrap`.",
            )
        slopes = []
        for direction in directions.T:
            inner = self.engine_points(point + _SCORE_STEP * stencil(1)[1:] * direction)[0]
            if self.engine.relative:
                inner[:, self.first :] *= np.exp(inner[:, self.first - 1, None])
            slopes.append(along_lines(marginal.by_unit(inner, self.call)[None])[0] / _SCORE_STEP)
        return Scores(np.array(slopes).T, 1.0, codes[order.groupings[-1]].codes)

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        assert isinstance(self.engine, Marginal)
        return self.scores_by(self.engine, point, directions)
