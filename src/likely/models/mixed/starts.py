"""Where the general search starts: at the maxima that the search in factors has found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from likely.models.mixed.base import WithEffects
from likely.models.mixed.covariance import parameters_of
from likely.models.mixed.engine import Call, Called, Engine
from likely.models.mixed.integrand import Density, row_inputs
from likely.models.mixed.marginal import Marginal
from likely.models.mixed.normal import NormalEngine
from likely.models.mixed.search import Of, Search, lower_factors
from likely.models.mixed.structure import effect_input
from likely.optimize import Affine, Objective, SearchEnd, Space, maximise, pick
from likely.regression.least_squares import refined_starts
from likely.regression.row_sum import RowSum
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint, candidates

# A first guess at each standard deviation, in units.
_FIRST_GUESS = 0.7
# A singular covariance is a limit. One that has this many units added to each standard deviation, over the
# root of the number of rows, is lower by less than any search can see.
_FLOOR = 1e-6
# The last step is taken too, which leaves about the square of this for the general search to verify.
_PRECISION, _COSTLY_PRECISION = 3e-5, 3e-3
_POOLED_PRECISION, _POOLED_PASSES = 0.05, 8
_ROUGH_PRECISION, _ROUGH_PASSES = 0.02, 15
# A candidate that a rough search leaves this far below another is given up.
_HOPELESS = 3.0


class Searched(Protocol):
    model: WithEffects
    standardised: Standardised
    rows: Rows
    triangles: list[np.ndarray]
    engine: Engine
    space: Space
    is_free: bool
    has_costly_hessian: bool
    own_basis: np.ndarray


class Starter:
    """All candidates of all sets are one batch: candidate i of set s is at i * sets + s."""

    def __init__(self, likelihood: Searched) -> None:
        self.model, self.standardised, self.rows = likelihood.model, likelihood.standardised, likelihood.rows
        self.engine, self.triangles, self.space = likelihood.engine, likelihood.triangles, likelihood.space
        self.is_free, self.is_relative = likelihood.is_free, likelihood.engine.relative
        self.own_basis = likelihood.own_basis
        self._precision = _COSTLY_PRECISION if likelihood.has_costly_hessian else _PRECISION
        self.structure, self.first = self.model.structure, self.model.family_size
        self.call = Call([entry.mirrored for entry in self.structure.entries], searching=True)
        self._zeros_compete = True
        self._found: dict[bool, np.ndarray] = {}

    @cached_property
    def _candidates(self) -> list[StartingPoint]:
        """The family's, as if there were no effects."""
        standardised, rule = self.standardised, self.model.family.starts
        found = candidates(standardised, rule)
        if self.model.nonlinear:
            found += [
                own for start in refined_starts(standardised) for own in candidates(standardised, rule, start)
            ]
        return found

    @cached_property
    def _members(self) -> np.ndarray:
        return np.arange(len(self._candidates) * self.rows.sets) % self.rows.sets

    @cached_property
    def _kept(self) -> np.ndarray:
        """The positions in the batch that are still searched."""
        return np.arange(len(self._members))

    @cached_property
    def _family_space(self) -> Space:
        """With the limits that candidates pin, and with all that is not the family's fixed."""
        points = np.concatenate([candidate.points for candidate in self._candidates])
        pinned = [-1 if candidate.limit is None else candidate.pinned for candidate in self._candidates]
        space, positions = self.space.take(self._members), np.arange(points.shape[1])
        is_pinned = (positions == np.repeat(pinned, self.rows.sets)[:, None]) & (space.clip(points) == points)
        return space.fixing(is_pinned | (positions >= self.first), points)

    @cached_property
    def _without_effects(self) -> RowSum:
        nothing = dict.fromkeys(self.model.nothing_unseen, np.zeros((1, 1)))
        return RowSum(self.model, self.rows.with_columns(self.rows.sets, **nothing))

    @cached_property
    def _pooled(self) -> np.ndarray:
        """The candidates, with the coefficients of a fit that has no effects. Other parameters stay, as such
        a fit may take them to a limit from which they would not return."""
        points = self._family_space.clip(np.concatenate([candidate.points for candidate in self._candidates]))
        if (
            isinstance(self.engine, NormalEngine) and not self.engine.has_terms
        ) or self._without_effects.kinked:
            return points
        stays, objective = np.ones(points.shape[1], bool), self._in_coordinates(self._without_effects)
        for predictor in self.model.predictors:
            stays[predictor.entries] = predictor.design is None and predictor.parameter is not None
        space = self._family_space.fixing(stays, points)
        if self.model.nonlinear:
            space = self._family_space
        ended = maximise(objective, points, self._members, space, _POOLED_PRECISION, _POOLED_PASSES)
        return np.where(np.isfinite(ended.value)[:, None], ended.point, points)

    def _in_coordinates(self, centred: Objective) -> Objective:
        to_centred = self.standardised.to_centred
        return centred if to_centred is None else Affine(centred, *to_centred)

    @cached_property
    def _units(self) -> np.ndarray:
        """Of each entry of the engine's factors: (batch, entries)."""
        designs, count = self.structure.designs, len(self._members)
        if self.is_relative:
            return np.ones((count, len(self.structure.entries)))
        units = np.ones((count, len(designs)))
        for k, design in enumerate(designs):
            link, in_expression = self.model.link_of(design), design in self.model.specification.name_terms
            if in_expression or not link.unitless:
                own = self._slope_sizes(effect_input(design)) ** -0.5
                units[:, k] = np.where(np.isfinite(own) & ((own < 1) | (not link.unitless)), own, 1.0)
        terms = self.structure.terms
        return units[:, [designs.index(term.design) for term in terms for _ in term.pairs]]

    def _slope_sizes(self, effect: str) -> np.ndarray:
        """The mean square of the rows' slopes in an effect, with none."""
        points = self.standardised.centred_point(self._pooled, self._members)
        density = Density(self.model, self.structure, self.rows, False)
        inputs = row_inputs(density, self._without_effects.rows, points, self._members)[0]
        slopes = density.kernel((effect,), 1).kernel(inputs, (len(points), self.rows.length))[0][1]
        return np.vecdot(slopes, slopes) / self.rows.length

    @cached_property
    def _cold(self) -> np.ndarray:
        """In the engine's coordinates."""
        on_diagonal = [row == column for _, row, column in self.structure.entries]
        return np.hstack([self._pooled[:, : self.first], _FIRST_GUESS * self._units * on_diagonal])

    def _search(self, profiled: bool) -> Search:
        space, count, first = self._family_space, len(self._members), 0 if profiled else self.first

        def with_entries(own: np.ndarray | float, entries: np.ndarray | float) -> np.ndarray:
            family = np.broadcast_to(own, self._pooled.shape)[:, :first]
            return np.hstack([family, np.broadcast_to(entries, self._units.shape)])

        lower, upper = space.box()
        own = Space(space.observations, with_entries(space.scale, self._units), value_noise=space.value_noise)
        if not profiled:
            own = replace(own, lower=with_entries(lower, -np.inf), upper=with_entries(upper, np.inf))
            own = replace(own, largest_scale=with_entries(space.largest_scale, np.inf))
        groups = [
            self.engine.groups[:, self.structure.groupings.index(t.grouping)] for t in self.structure.terms
        ]
        return Search(
            self.structure,
            self._members,
            own,
            pick(np.column_stack(groups), self._members) + np.zeros((count, 1)),
        )

    def _maxima(self, restricted: bool) -> np.ndarray:
        """In the engine's coordinates. REML's are sought from those of the whole likelihood."""
        if restricted not in self._found:
            engine, call = self.engine, self.call._replace(restricted=restricted)
            if isinstance(engine, NormalEngine) and not engine.has_terms:
                points = self._of_least_squares(engine, call)
            else:
                points = self._of_any_family(call)
            self._found[restricted] = np.where(np.isfinite(points), points, self._cold[self._kept])
        return self._found[restricted]

    def _first_points(self, search: Search, restricted: bool) -> np.ndarray:
        skipped = self.first - search.first
        if restricted:
            return search.clear_of_zero(self._maxima(False)[:, skipped:])
        return self._cold[:, skipped:]

    def _of_least_squares(self, engine: NormalEngine, call: Call) -> np.ndarray:
        """The coefficients and sigma are profiled out."""
        objective = Of(lambda values, sets, order: engine.profiled(values, sets, call._replace(order=order)))
        search = self._search(profiled=True)
        search = search.rescaled(points := self._first_points(search, call.restricted))
        return engine.completed(
            self._finished(search, objective, objective, points, call), self._members, call
        )

    def _finished(
        self, search: Search, objective: Objective, rough: Objective, points: np.ndarray, call: Call
    ) -> np.ndarray:
        """REML favours larger variances than ML does, so a zero that ML has ruled out stays so."""
        ended = search.maximum(objective, points, self._precision)
        if call.restricted and not self._zeros_compete:
            return ended.point
        points, self._zeros_compete = search.with_zeros_tried(objective, ended, rough)
        return points

    def _of_any_family(self, call: Call) -> np.ndarray:
        """Laplace's method leads the way, and shows which candidates are worth a quadrature."""
        engine, search = self.engine, self._search(profiled=False).take(self._kept)
        objective = rough = Called(engine, call)
        if accurate := isinstance(engine, Marginal) and engine.accurate:
            rough = Called(engine, call._replace(roughly=True))
        search = search.rescaled(points := self._first_points(search, call.restricted))
        several = len(self._candidates) > 1 and not call.restricted
        if several or (accurate and len(self.structure.entries) > 1):
            ended = search.maximum(rough, points, _ROUGH_PRECISION, _ROUGH_PASSES)
            points = np.where(np.isfinite(ended.value)[:, None], search.clear_of_zero(ended.point), points)
            if several:
                self._kept = self._promising(ended)
                search, points = search.take(self._kept), points[self._kept]
        if isinstance(engine, Marginal):
            engine.forget_best()
        return self._finished(search, objective, rough, points, call)

    def _promising(self, ended: SearchEnd) -> np.ndarray:
        """The positions in the batch of the candidates that may lead some set to a maximum of their own."""
        count = len(self._candidates)
        values = np.nan_to_num(ended.value, nan=-np.inf, neginf=-np.inf).reshape(count, -1)
        points = (ended.point / ended.scale[: self.rows.sets][self._members]).reshape(
            count, self.rows.sets, -1
        )
        points[:, :, self.first :] = np.abs(points[:, :, self.first :])
        is_free = [candidate.limit is None for candidate in self._candidates]
        kept: list[int] = []
        for i in sorted(range(count), key=lambda i: (not is_free[i], -np.median(values[i]))):
            wanted = values[i] > values.max(axis=0) - _HOPELESS
            for other in (other for other in kept if is_free[i]):
                wanted &= np.abs(points[i] - points[other]).max(axis=1) > _ROUGH_PRECISION
            if not kept or wanted.any():
                kept.append(i)
        return np.arange(len(self._members)).reshape(count, -1)[kept].ravel()

    def own_coordinates(self, theta: np.ndarray) -> np.ndarray:
        """From the entries of theta that follow the family's."""
        return np.linalg.solve(self.own_basis, theta.T).T

    def _in_public(self, points: np.ndarray) -> np.ndarray:
        """From the engine's coordinates to those of the likelihood, less what is fixed."""
        model, family = self.model, points[:, : self.first]
        sigma = np.exp(family[:, -1, None, None]) if self.is_relative else 1.0
        floors = _FLOOR * self._units[self._kept] / np.sqrt(self.rows.length)
        theta = []
        factors = lower_factors(self.structure, points[:, self.first :])
        for (term, span), factor, triangle in zip(self.structure.spans(), factors, self.triangles):
            floor = floors[:, span.start, None, None] * np.eye(term.size)
            theta.append(
                parameters_of(term, sigma * np.linalg.solve(triangle, np.concatenate([factor, floor], 2)))
            )
        is_free = [name not in model.fixed for term in self.structure.terms for name in term.names]
        return np.hstack([family, self.own_coordinates(np.hstack(theta)[:, is_free])])

    def starts(self, restricted: bool) -> Sequence[StartingPoint]:
        maxima = self._maxima(restricted) if self.is_free else None
        cold = self._in_public(self._cold[self._kept])
        points = cold if maxima is None else self._in_public(maxima)
        kept = [self._candidates[position // self.rows.sets] for position in self._kept[:: self.rows.sets]]
        by_candidate = (np.split(own, len(kept)) for own in (points, cold))
        found = [replace(start, points=own, origin=far) for start, own, far in zip(kept, *by_candidate)]
        stated = [
            self.model.parameters.named(name).index or 0
            for name in self.model.specification.start
            if name in self.model.own
        ]
        if stated:
            # The user's own variances are one more start.
            sets = np.arange(self.rows.sets)
            theta = self.standardised.coordinates.theta(self._candidates[0].points, sets)[:, self.first :]
            own = np.where(
                np.isin(np.arange(self.first, cold.shape[1]), stated),
                theta,
                found[0].cold[:, self.first :] @ self.own_basis.T,
            )
            found.append(
                replace(
                    found[0], points=np.hstack([found[0].cold[:, : self.first], self.own_coordinates(own)])
                )
            )
        return found
