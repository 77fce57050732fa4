"""A mixed model's likelihood in the coordinates that all searches, profiles and posteriors share."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from likely.models.mixed.accuracy import missing_gradient, of_laplace, of_quadrature
from likely.models.mixed.base import WithEffects
from likely.models.mixed.engine import Engine
from likely.models.mixed.layout import with_whitened_slopes
from likely.models.mixed.marginal import Marginal
from likely.models.mixed.normal import NormalEngine
from likely.models.mixed.objective import MixedObjective
from likely.models.mixed.starts import Starter
from likely.models.protocols import Caution, Likelihood
from likely.optimize import FULL, Evaluation, Objective, Request, pick
from likely.regression.coordinates import Coordinates, Restrictions
from likely.regression.data_summary import DataSummary
from likely.regression.row_sum import Scores
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint

# A slope whose mean is this many of its standard deviations from 0 ties the intercept's parameters to its
# own.
_OFF_CENTRE = 30.0
# A table this long, of which one evaluation costs this much, saves its last Hessian.
_LONG, _COSTLY = 20_000, 1e6
# Steps of differences of the information, in standard errors: where it is exact, and where it is not.
_FORWARD, _CENTRAL = 1e-5, 1e-2
# On a unitless scale, a parameter whose error is below this is in a limit, and has none.
_NO_ERROR = 1e-6


class MixedLikelihood(Likelihood):
    """Its coordinates are the family's, then those of each term's standard deviations and correlations."""

    kinked = False
    has_own_search = True
    mean_coordinates: np.ndarray

    def __init__(self, model: WithEffects, rows: Rows, restrictions: Restrictions, cells: int = 0) -> None:
        self.model, self._restrictions, self.first = model, restrictions, model.family_size
        self.standardised = Standardised.of(model, rows, restrictions)
        self.rows, self.triangles = with_whitened_slopes(model.structure, self.standardised.rows)
        self.sets, self.length, self.mean_coordinates = rows.sets, rows.length, model.mean_entries
        self.engine = engine = self._engine(cells)
        self.cost, self.differenced = engine.cost, engine.differenced
        self.has_costly_hessian = self.length > _LONG and self.cost > _COSTLY
        space = self.standardised.space
        self.space = replace(space, value_noise=max(engine.noise, space.value_noise))
        # Whether the covariances can take any value, with no prior.
        self.is_free = restrictions.covered is None and not (
            restrictions.apart[self.first :].any() or model.fixed.keys() & model.own.keys()
        )
        self.own_basis = self._conditioning()
        self.coordinates = self._coordinates(self.standardised.coordinates)
        self._objective = MixedObjective(model, self.rows, self.triangles, engine, self.own_basis)
        self._constant, self._starter = np.zeros(1), Starter(self)

    def _to_centred(self) -> tuple[np.ndarray, np.ndarray]:
        first, found = self.first, self.standardised.to_centred
        if found is not None:
            return found[0][:, :first], found[1][:, :first, :first]
        is_fixed = self._restrictions.is_fixed[:, :first]
        return self._restrictions.origin[:, :first] * is_fixed, np.eye(first) * ~is_fixed[:, None]

    def _engine(self, cells: int) -> Engine:
        if self.model.has_cross_products(self.rows):
            return NormalEngine(self.model, self.model.structure, self.rows, self._to_centred())
        return self._marginal(self.model.specification.quadrature, cells)

    def _marginal(self, quadrature: int | None, cells: int = 0) -> Marginal:
        return Marginal(self.model, self.model.structure, self.rows, self._to_centred(), quadrature, cells)

    def _conditioning(self) -> np.ndarray:
        """Far from the origin, the intercept's effect is nearly a multiple of the slope's. So the one's
        parameters follow the other's, and their own coordinates take short steps."""
        basis = np.eye(self.model.parameters.size - self.first)
        for (term, span), triangle in zip(self.model.structure.spans(), self.triangles):
            distances = np.abs(triangle[0, 1:] / np.linalg.norm(triangle[1:, 1:], axis=0))
            if not self.is_free or distances.max(initial=0.0) < _OFF_CENTRE:
                continue
            j, place = 1 + int(distances.argmax()), dict(zip(term.pairs, range(span.start, span.stop)))
            for own, leader in [((0, 0), (j, j)), *(((0, k), (j, k)) for k in range(j + 1, term.size))]:
                sign = 1.0 if own == (0, 0) else -np.sign(triangle[0, j])
                basis[place[own], place[own]], basis[place[own], place[leader]] = 1 / distances.max(), sign
        return basis

    def _coordinates(self, plain: Coordinates) -> Coordinates:
        if np.array_equal(self.own_basis, np.eye(len(self.own_basis))):
            return plain
        unchanged = np.eye(self.model.parameters.size) * ~plain.is_fixed[:, None]
        basis = unchanged if plain.basis is None else plain.basis.copy()
        basis[:, self.first :, self.first :] = self.own_basis
        return replace(plain, basis=basis)

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        found = self._objective(points, members, request)
        return found._replace(value=found.value + pick(self._constant, members))

    def starts(self, objective: Objective, warm: bool = False) -> Sequence[StartingPoint]:
        return self._starter.starts(self._objective.call.restricted)

    def nobs(self) -> float:
        return float(self.rows.total(self.rows.observations(self.model))[0])

    def summary(self) -> DataSummary:
        return DataSummary.of(self.model, self.rows)

    def restricted(self) -> Self | None:
        if not isinstance(self.engine, NormalEngine):
            return None
        size, restricted = self.engine.mean_size, copy.copy(self)
        is_fixed, basis = self.coordinates.is_fixed[:, :size], self.coordinates.basis
        restricted._objective = copy.copy(self._objective)
        restricted._objective.call = self._objective.call._replace(restricted=True)
        # The coefficients are integrated out in their own units, as in lme4.
        restricted._constant = 0.5 * np.log(2 * np.pi) * (~is_fixed).sum(axis=1)
        if basis is not None:
            own = basis[:, :size, :size] + np.eye(size) * is_fixed[:, None]
            restricted._constant = restricted._constant + np.linalg.slogdet(own)[1]
        return restricted

    def information(
        self, points: np.ndarray, members: np.ndarray, directions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        exact, count = isinstance(self.engine, NormalEngine), directions.shape[2]
        # A variance that is barely determined has an error of many units on its log scale.
        units = np.where(self.space.scale > 0, self.space.scale, np.inf)[:, :, None]
        steps = (_FORWARD if exact else _CENTRAL) / np.abs(directions / units).max(axis=1).clip(1.0)
        moves = np.moveaxis(directions * steps[:, None], 2, 0)
        moves = np.concatenate([0 * points[None], moves, *[-moves] * (not exact)])
        inner = self._objective.engine_points((points + moves).reshape(-1, points.shape[1]))[0]
        found = self.engine.information(
            inner, np.tile(members, len(moves)), self._objective.call, self.mean_coordinates
        )
        found = found.reshape(len(moves), len(points), *found.shape[1:])
        changes = found[1:] - found[0] if exact else (found[1 : 1 + count] - found[1 + count :]) / 2
        return found[0], changes.swapaxes(0, 1) / steps[:, :, None, None]

    def scores(self, point: np.ndarray, directions: np.ndarray) -> Scores:
        marginal = self.engine if isinstance(self.engine, Marginal) else self._marginal(1)
        return self._objective.scores_by(marginal, point, directions)

    def cautions(self, point: np.ndarray, factor: np.ndarray) -> Sequence[Caution]:
        engine, call, parameters = self.engine, self._objective.call, self.model.parameters
        if not isinstance(engine, Marginal) or self.model.specification.quadrature == 1:
            return ()
        (inner, slopes, _), first = self._objective.engine_points(point[None]), np.zeros(1, int)
        if engine.accurate:
            lacking = not self.is_free or any(part.lacks_nodes for part in engine.parts[0])
            return of_quadrature(engine.error(inner, call) if lacking else 0.0)
        gradient = missing_gradient(engine, inner, call)[0] @ self._objective.jacobian(slopes)[0]
        theta = self.coordinates.theta(point[None], first)
        spread = parameters.carry(theta, self.coordinates.carry(factor[None], first))[0]
        errors = np.linalg.norm(spread, axis=1)
        has_error = errors > [_NO_ERROR * parameter.link.unitless for parameter in parameters.reported]
        return of_laplace(parameters.names, np.where(has_error, spread @ (gradient @ factor) / errors, 0.0))
