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
from likely.optimize import Affine, Objective, Space, maximise, pick
from likely.regression.least_squares import refined_starts
from likely.regression.row_sum import RowSum
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint, candidates

# A first guess at each standard deviation, in units.
_FIRST_GUESS = 0.7
# A singular covariance is a limit. One that has this many units added to each standard deviation, over the root
# of the number of rows, is lower by less than any search can see.
_FLOOR = 1e-6
_POOLED_PRECISION, _POOLED_PASSES = 0.05, 8
_ROUGH_PRECISION, _ROUGH_PASSES = 0.05, 10


class Searched(Protocol):
    model: WithEffects
    standardised: Standardised
    rows: Rows
    triangles: list[np.ndarray]
    engine: Engine
    space: Space
    is_free: bool
    is_relative: bool
    own_basis: np.ndarray


class Starter:
    """All candidates of all sets are one batch: candidate i of set s is at i * sets + s."""

    def __init__(self, likelihood: Searched) -> None:
        self.model, self.standardised, self.rows = likelihood.model, likelihood.standardised, likelihood.rows
        self.engine, self.triangles, self.space = likelihood.engine, likelihood.triangles, likelihood.space
        self.is_free, self.is_relative = likelihood.is_free, likelihood.is_relative
        self.own_basis = likelihood.own_basis
        self.structure, self.first = self.model.structure, self.model.family_size
        self.call = Call([entry.mirrored for entry in self.structure.entries], searching=True)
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
        """The candidates, with the coefficients of a fit that has no effects. Other parameters stay, as such a
        fit may take them to a limit from which they would not return."""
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
        if restricted in self._found:
            return self._found[restricted]
        engine, call = self.engine, self.call._replace(restricted=restricted)
        profiled = isinstance(engine, NormalEngine) and not engine.has_terms
        search, skipped = self._search(profiled), self.first * profiled
        objective: Objective = Called(engine, call)
        if isinstance(engine, NormalEngine) and profiled:
            objective = Of(
                lambda values, sets, order: engine.profiled(values, sets, call._replace(order=order))
            )
        rough = Called(engine, call._replace(roughly=True)) if engine.noise else objective
        if restricted:
            points = search.clear_of_zero(self._maxima(False)[:, skipped:])
        else:
            points = search.by_moments(rough, self._cold[:, skipped:])
        search = search.rescaled(points)
        if isinstance(engine, Marginal) and engine.accurate:
            if len(self.structure.entries) > 1:
                ended = search.maximum(rough, points, _ROUGH_PRECISION, _ROUGH_PASSES)
                points = np.where(
                    np.isfinite(ended.value)[:, None], search.clear_of_zero(ended.point), points
                )
            engine.forget_best()
        points = search.with_zeros_tried(objective, search.maximum(objective, points), rough)
        if isinstance(engine, NormalEngine) and profiled:
            points = engine.completed(points, self._members, call)
        self._found[restricted] = np.where(np.isfinite(points).all(axis=1)[:, None], points, self._cold)
        return self._found[restricted]

    def own_coordinates(self, theta: np.ndarray) -> np.ndarray:
        """From the entries of theta that follow the family's."""
        return np.linalg.solve(self.own_basis, theta.T).T

    def _in_public(self, points: np.ndarray) -> np.ndarray:
        """From the engine's coordinates to those of the likelihood, less what is fixed."""
        model, family = self.model, points[:, : self.first]
        sigma = np.exp(family[:, -1, None, None]) if self.is_relative else 1.0
        floors = _FLOOR * self._units / np.sqrt(self.rows.length)
        theta = []
        factors = lower_factors(self.structure, points[:, self.first :])
        for (term, span), factor, triangle in zip(self.structure.spans(), factors, self.triangles):
            floor = floors[:, span.start, None, None] * np.eye(term.size)
            theta.append(
                parameters_of(term, sigma * np.linalg.solve(triangle, np.concatenate([factor, floor], 2)))
            )
        is_free = [name not in model.fixed for term in self.structure.terms for name in term.names]
        return np.hstack([family, self.own_coordinates(np.hstack(theta)[:, is_free])])

    def starts(self, restricted: bool, warm: bool) -> Sequence[StartingPoint]:
        cold = self._in_public(self._cold)
        points = self._in_public(self._maxima(restricted)) if self.is_free else cold
        by_candidate = (np.split(own, len(self._candidates)) for own in (points, cold))
        found = [
            replace(start, points=own, origin=far) for start, own, far in zip(self._candidates, *by_candidate)
        ]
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
