"""A mixed model's likelihood in the coordinates that all searches, profiles and posteriors share."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from likely.errors import LikelyError
from likely.models.mixed.accuracy import missing_gradient, of_laplace, of_quadrature
from likely.models.mixed.base import WithEffects
from likely.models.mixed.engine import Call, Engine
from likely.models.mixed.factors import WhitenedFactors
from likely.models.mixed.layout import Order, codes_of, with_whitened_slopes
from likely.models.mixed.marginal import Marginal
from likely.models.mixed.normal import NormalEngine
from likely.models.mixed.starts import Starter
from likely.models.protocols import Caution, Likelihood
from likely.optimize import FULL, Evaluation, Objective, Request, apply, pick
from likely.regression.coordinates import Coordinates, Restrictions
from likely.regression.data_summary import DataSummary
from likely.regression.row_sum import Scores
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint
from likely.symbolic.numeric import along_lines, stencil

# A slope whose mean is this many of its standard deviations from 0 ties the intercept's parameters to its
# own.
_OFF_CENTRE = 30.0
# A table this long, of which one evaluation costs this much, saves its last Hessian.
_LONG, _COSTLY = 20_000, 1e6
# Steps of differences, in standard errors: of the information where it is exact and where not, and of scores.
_FORWARD, _CENTRAL, _SCORE_STEP = 1e-5, 1e-2, 0.05
# On its link's scale, a parameter whose error is below this is in a limit, and has none.
_NO_ERROR = 1e-6


class MixedLikelihood(Likelihood):
    """Its coordinates are the family's, then those of each term's standard deviations and correlations."""

    kinked = False
    has_own_search = True

    def __init__(self, model: WithEffects, rows: Rows, restrictions: Restrictions, cells: int = 0) -> None:
        self.model, self._restrictions = model, restrictions
        self.standardised = standardised = Standardised.of(model, rows, restrictions)
        self.rows, self.triangles = with_whitened_slopes(model.structure, standardised.rows)
        self.sets, self.length, self.first = rows.sets, rows.length, model.family_size
        self.engine = self._engine(cells)
        self.is_relative = isinstance(self.engine, NormalEngine) and self.engine.relative
        self.cost, self.differenced = self.engine.cost, self.engine.differenced
        self.has_costly_hessian = self.length > _LONG and self.cost > _COSTLY
        self.space = replace(
            standardised.space, value_noise=max(self.engine.noise, standardised.space.value_noise)
        )
        # Whether the covariances can take any value, with no prior.
        self.is_free = restrictions.covered is None and not (
            restrictions.apart[self.first :].any() or model.fixed.keys() & model.own.keys()
        )
        self.own_basis = self._conditioning()
        self.coordinates = self._coordinates(standardised.coordinates)
        self._factors = WhitenedFactors(model, self.triangles, self.is_relative)
        self._to_theta = np.eye(self._factors.size)
        self._to_theta[self.is_relative :, self.is_relative :] = self.own_basis
        self.call, self._constant = Call(model.structure.entries), np.zeros(1)
        self.mean_coordinates = model.mean_entries
        self._starter = Starter(self)

    def _to_centred(self) -> tuple[np.ndarray, np.ndarray]:
        first, found = self.first, self.standardised.to_centred
        if found is not None:
            return found[0][:, :first], found[1][:, :first, :first]
        is_fixed = self._restrictions.is_fixed[:, :first]
        return self._restrictions.origin[:, :first] * is_fixed, np.eye(first) * ~is_fixed[:, None]

    def _engine(self, cells: int) -> Engine:
        if self.model.has_cross_products(self.rows):
            return NormalEngine(self.model, self.model.structure, self.rows, self._to_centred())
        return self.marginal(self.model.specification.quadrature, cells)

    def marginal(self, quadrature: int | None, cells: int = 0) -> Marginal:
        return Marginal(self.model, self.model.structure, self.rows, self._to_centred(), quadrature, cells)

    def _conditioning(self) -> np.ndarray:
        """Far from the origin, the intercept's effect is nearly a multiple of the slope's. So the one's
        parameters follow the other's, and their own coordinates take short steps."""
        basis = np.eye(self.model.parameters.size - self.first)
        for (term, span), triangle in zip(self.model.structure.spans(), self.triangles):
            distances = np.abs(triangle[0] / np.linalg.norm(triangle[1:], axis=0))[1:]
            if not self.is_free or not len(distances) or distances.max() < _OFF_CENTRE:
                continue
            j, place = 1 + int(distances.argmax()), dict(zip(term.pairs, range(span.start, span.stop)))
            for own, leader in [((0, 0), (j, j)), *(((0, k), (j, k)) for k in range(j + 1, term.size))]:
                sign = 1.0 if own == (0, 0) else -np.sign(triangle[0, j])
                basis[place[own], place[own]], basis[place[own], place[leader]] = 1 / distances.max(), sign
        return basis

    def _coordinates(self, plain: Coordinates) -> Coordinates:
        if np.array_equal(self.own_basis, np.eye(len(self.own_basis))):
            return plain
        basis = (
            np.eye(len(plain.origin.T)) * ~plain.is_fixed[:, None]
            if plain.basis is None
            else plain.basis.copy()
        )
        basis[:, self.first :, self.first :] = self.own_basis
        return replace(plain, basis=basis)

    def engine_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The engine's coordinates, then the slopes and the bends of its entries."""
        values, slopes, bends = self._factors(
            points[:, points.shape[1] - len(self._to_theta) :] @ self._to_theta.T
        )
        return np.hstack([points[:, : self.first], values]), slopes, bends

    def _jacobian(self, slopes: np.ndarray) -> np.ndarray:
        """Of the engine's coordinates, from the slopes of its entries."""
        first, size = self.first, self.model.parameters.size
        jacobian = np.zeros((len(slopes), first + slopes.shape[1], size))
        jacobian[:, :first, :first] = np.eye(first)
        jacobian[:, first:, size - len(self._to_theta) :] = slopes @ self._to_theta
        return jacobian

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        (count, size), first = points.shape, self.first
        if not count:
            return Evaluation(np.zeros(0), np.zeros((0, size)), np.zeros((0, size, size)))
        inner, slopes, bends = self.engine_points(points)
        value, gradient, hessian = self.engine(inner, members, self.call._replace(order=request.order))
        value, moving = value + pick(self._constant, members), slice(size - len(self._to_theta), size)
        if not request.order:
            return Evaluation(value, np.zeros((count, size)), np.zeros((count, size, size)))
        jacobian = self._jacobian(slopes)
        if request.order == 1:
            return Evaluation(value, apply(jacobian.mT, gradient), np.zeros((count, size, size)))
        found = Evaluation(value, gradient, hessian).through(jacobian)
        bent = self._factors.bent(bends, gradient[:, first:])
        found.hessian[:, moving, moving] += self._to_theta.T @ bent @ self._to_theta
        return found

    def starts(self, objective: Objective, warm: bool = False) -> Sequence[StartingPoint]:
        return self._starter.starts(self.call.restricted)

    def information(
        self, points: np.ndarray, members: np.ndarray, directions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        exact = isinstance(self.engine, NormalEngine)
        # A variance that is barely determined has an error of many units on its log scale.
        units = np.where(self.space.scale > 0, self.space.scale, np.inf)[:, :, None]
        steps = (_FORWARD if exact else _CENTRAL) / np.abs(directions / units).max(axis=1).clip(1.0)
        moves = np.moveaxis(directions * steps[:, None], 2, 0)
        moves = np.concatenate([0 * points[None], moves, *[-moves] * (not exact)])
        inner = self.engine_points((points + moves).reshape(-1, points.shape[1]))[0]
        found = self.engine.information(inner, np.tile(members, len(moves)), self.call, self.mean_coordinates)
        found, count = found.reshape(len(moves), len(points), *found.shape[1:]), directions.shape[2]
        changes = found[1:] - found[0] if exact else (found[1 : 1 + count] - found[1 + count :]) / 2
        return found[0], changes.swapaxes(0, 1) / steps[:, :, None, None]

    def scores(self, point: np.ndarray, directions: np.ndarray) -> Scores:
        structure, engine = self.model.structure, self.engine
        codes = codes_of(structure, self.rows)
        if not (order := Order.of(structure, codes)).nested:
            raise LikelyError(
                "Crossed groupings leave no rows independent of the others, so there are no robust errors.",
                "Use `bootstrap`.",
            )
        marginal = engine if isinstance(engine, Marginal) else self.marginal(1)
        slopes = []
        for direction in directions.T:
            inner = self.engine_points(point + _SCORE_STEP * stencil(1)[1:] * direction)[0]
            if self.is_relative:
                inner[:, self.first :] *= np.exp(inner[:, self.first - 1, None])
            slopes.append(along_lines(marginal.by_unit(inner, self.call)[None])[0] / _SCORE_STEP)
        return Scores(np.array(slopes).T, 1.0, codes[order.groupings[-1]].codes)

    def cautions(self, point: np.ndarray, factor: np.ndarray) -> Sequence[Caution]:
        engine = self.engine
        if not isinstance(engine, Marginal):
            return ()
        inner, slopes, _ = self.engine_points(point[None])
        if engine.accurate:
            lacking = not self.is_free or any(part.lacks_nodes for part in engine.parts[0])
            return of_quadrature(engine.error(inner, self.call) if lacking else 0.0)
        if self.model.specification.quadrature == 1:
            return ()
        gradient = missing_gradient(engine, inner, self.call) @ self._jacobian(slopes)[0]
        theta = self.coordinates.theta(point[None], np.zeros(1, int))
        spread = self.model.parameters.carry(theta, self.coordinates.carry(factor[None], np.zeros(1, int)))[0]
        errors = np.linalg.norm(spread, axis=1)
        is_linked = np.array([parameter.link.unitless for parameter in self.model.parameters.reported])
        shifts = np.where(errors > _NO_ERROR * is_linked, spread @ (gradient @ factor)[0] / errors, 0.0)
        return of_laplace(self.model.parameters.names, np.nan_to_num(shifts))

    def nobs(self) -> float:
        return float(self.rows.total(self.rows.observations(self.model))[0])

    def summary(self) -> DataSummary:
        return DataSummary.of(self.model, self.rows)

    def restricted(self) -> Self | None:
        if not isinstance(self.engine, NormalEngine):
            return None
        size, restricted = self.engine.mean_size, copy.copy(self)
        is_fixed, basis = self.coordinates.is_fixed[:, :size], self.coordinates.basis
        restricted.call = self.call._replace(restricted=True)
        restricted._constant = 0.5 * np.log(2 * np.pi) * (~is_fixed).sum(axis=1)
        if basis is not None:
            own = basis[:, :size, :size] + np.eye(size) * is_fixed[:, None]
            restricted._constant = restricted._constant + np.linalg.slogdet(own)[1]
        return restricted
