"""A model and its rows as something to maximise: an objective, its coordinates and their bounds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import LikelyError
from ..families import GARCH, MultivariateNormal
from ..families.parts import Support
from ..optimize import Affine, Objective, Space, Sum, apply, pick
from .far_rows import FarRows, far_rows
from .gaussian import GaussianVectors
from .marginal import Marginal
from .model import Model
from .parameters import Parameters
from .priors import Prior
from .row_sum import RowSum
from .rows import Rows
from .whitening import conditioned_root, triangular, whiten


@dataclass(frozen=True)
class Coordinates:
    """theta = origin + basis @ u, for each set or for all alike. No `basis` means that u is theta.

    A `held` entry of theta stays at its origin: it is fixed, left out, or `aliased`. The non-zero columns
    of `null` are the changes of theta that aliasing leaves open.
    """

    origin: np.ndarray
    held: np.ndarray
    aliased: np.ndarray
    basis: np.ndarray | None = None
    null: np.ndarray | None = None
    rising: Sequence[int] = ()  # the coordinates that are an entry's rise from the one before

    def theta(self, points: np.ndarray, sets: np.ndarray) -> np.ndarray:
        return (
            points if self.basis is None else pick(self.origin, sets) + apply(pick(self.basis, sets), points)
        )

    def carry(self, directions: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """Directions of u, (batch, size, m), as directions of theta."""
        return directions if self.basis is None else pick(self.basis, sets) @ directions

    def locate(self, theta: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The point u whose free entries of theta are these."""
        if self.basis is None:
            return theta
        gap = np.where(pick(self.held, sets), 0.0, theta - pick(self.origin, sets))
        return apply(pick(self._inverse, sets), gap)

    def of_entries(self, sets: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """For each of `sets`, the direction of u that raises one entry of theta by 1, and no other."""
        if self.basis is None:
            return np.eye(self.held.shape[1])[entries]
        return self._inverse[sets % len(self._inverse), :, entries]

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.basis + np.eye(self.held.shape[1]) * self.held[:, None, :])


@dataclass(frozen=True)
class Problem:
    """`likelihood` and `objective`, which adds any prior, are in the coordinates u. Members are sets.

    A function given to `maximize` has no `model` and no `rows`. Otherwise `stored` is the likelihood in
    the coefficients of the stored columns, which `to_stored` gives as (origin, basis).
    """

    parameters: Parameters
    sets: int
    coordinates: Coordinates
    space: Space
    likelihood: Objective
    prior: Prior | None = None
    model: Model | None = None
    rows: Rows | None = None
    stored: Any = None
    to_stored: tuple[np.ndarray, np.ndarray] | None = None
    pilot: Problem | None = None  # on a sample, where the rows are in parts and so `rows` is None

    @property
    def length(self) -> int:
        return self.rows.length if self.rows is not None else self.stored.length if self.pilot else 0

    @property
    def objective(self) -> Objective:
        if self.prior is None:
            return self.likelihood
        return Sum(self.likelihood, self.prior.objective(self))

    def stored_point(self, points: np.ndarray, sets: np.ndarray) -> np.ndarray:
        if self.to_stored is None:
            return points
        return pick(self.to_stored[0], sets) + apply(pick(self.to_stored[1], sets), points)

    def stored_directions(self, directions: np.ndarray) -> np.ndarray:
        """Directions of the first set's u, (size, m), as those of the stored coefficients."""
        return directions if self.to_stored is None else self.to_stored[1][0] @ directions

    def with_likelihood(self, stored: Objective, rows: Rows) -> Problem:
        """The same coordinates on other rows, such as a subsample."""
        likelihood = stored if self.to_stored is None else Affine(stored, *self.to_stored)
        return replace(self, likelihood=likelihood, stored=stored, rows=rows)


def likelihood_of(model: Model, rows: Rows, cells: int = 0, scale: float = 1.0) -> Objective:
    """The log-likelihood in the coefficients of the stored columns."""
    if model.random is not None:
        return Marginal(model, rows, cells)
    if isinstance(model.family, GARCH):
        from .series import Series  # it alone needs scipy.linalg

        return Series(model, rows, cells, scale)
    if isinstance(model.family, MultivariateNormal):
        return GaussianVectors(model, rows, cells, scale)
    return RowSum(model, rows.tallied() if model.family.support.discrete else rows, cells, scale)


def pose(
    model: Model,
    rows: Rows,
    left_out: np.ndarray | None = None,
    cells: int = 0,
    spans: Mapping[str, np.ndarray] | None = None,
) -> Problem:
    """`left_out`, of shape (sets, size), marks coefficients that are zero in each set's own model.

    Where `rows` are a sample of a larger table, `spans` may give that table's columns as `whiten` takes them.
    """
    parameters, specification = model.parameters, model.specification
    prior = Prior.of(specification.priors, parameters, model.family)
    origin, held, lower, upper = constraints(parameters, specification.fixed, specification.bounds, prior)
    held = held if left_out is None else held | left_out
    lower, upper = _within_edges(model, rows, lower, upper)
    unit = np.full((1, parameters.size), np.nan)
    for slot in model.slots:
        if slot.link.unitless or (slot.parameter is not None and slot.parameter.angle):
            unit[0, slot.entries] = 1.0

    coordinates, to_stored = Coordinates(origin, held, np.zeros_like(held)), None
    far = far_rows(model, rows)
    if rows.matrices:
        bounded = (np.isfinite(lower) | np.isfinite(upper)).any(axis=0)
        apart = bounded if prior is None else bounded | (prior.kink_rate > 0)
        rows, coordinates, to_stored = _standardised(model, rows, coordinates, apart, prior, spans, far)
    if rising := _unordered_cuts(model, rows):
        sums = np.eye(parameters.size)
        sums[rising[0] : rising[-1] + 1, rising[0] - 1 : rising[-1] + 1] = np.tri(
            len(rising), len(rising) + 1, 1
        )
        basis = sums[None] if coordinates.basis is None else coordinates.basis @ sums
        to_stored = (origin, basis) if to_stored is None else (to_stored[0], to_stored[1] @ sums)
        coordinates, lower[:, rising] = replace(coordinates, basis=basis, rising=rising), 0.0
    space = space_of(coordinates, rows.total(), unit, lower, upper, prior)
    if model.nonlinear:
        written = np.full(parameters.size, np.nan)
        for slot in model.slots:
            if slot.parameter is None:
                written[slot.entries] = specification.start[slot.name]
        space = space.around(written)
    stored = likelihood_of(model, rows, cells)
    inequalities = bool(model.guarded) and isinstance(stored, RowSum)
    if inequalities or far:
        space = replace(space, inequalities=inequalities, far_rows=bool(far))
    return Problem(
        parameters, rows.sets, coordinates, space, stored, prior, model, to_stored=to_stored
    ).with_likelihood(stored, rows)


def _unordered_cuts(model: Model, rows: Rows) -> list[int]:
    """Rows of each level keep an ordinal model's cuts in order. If a set lacks a level, bounds must."""
    if model.family.response != "ordered" or model.specification.bounds or model.fixed:
        return []
    y, weights = rows.columns["y"], 1.0 if rows.weights is None else rows.weights
    if all(((y == level) * weights).any(axis=1).all() for level in range(1, int(model.family.support.upper))):
        return []
    return [slot.entries.start for slot in model.slots if slot.name.startswith("cut[")][1:]


def constraints(
    parameters: Parameters,
    fixed: Mapping[str, float],
    bounds: Mapping[str, tuple[float, float]],
    prior: Prior | None,
) -> tuple[np.ndarray, ...]:
    """Origin, held, lower and upper of theta, each (1, size), from what the user and the ranges say."""
    shape = (1, parameters.size)
    origin, held = np.zeros(shape), np.zeros(shape, bool)
    lower, upper = np.full(shape, -np.inf), np.full(shape, np.inf)
    for name, value in fixed.items():
        if name in parameters.positions:
            parameter = parameters.direct(name, "fixed")
            origin[0, parameter.index], held[0, parameter.index] = parameter.to_link(value, "fixed"), True
    ranges = [(parameters.direct(name, "bounds"), *ends) for name, ends in bounds.items()]
    ranges += [
        (p, p.lower, p.upper) for p in parameters.reported if p.link.name == "identity" and p.column is None
    ]
    for parameter, low, high in ranges + (prior.ranges if prior else []):
        low, high = max(low, parameter.lower), min(high, parameter.upper)
        if low < high:
            low, high = sorted(parameter.link.forward(np.array([low, high])))
        index = parameter.index
        lower[0, index], upper[0, index] = max(lower[0, index], low), min(upper[0, index], high)
        if not lower[0, index] < upper[0, index]:
            raise LikelyError(
                f"No value of `{parameter.name}` is left: its bounds, its prior and its own range "
                f"({parameter.lower:g} to {parameter.upper:g}) do not overlap."
            )
    return origin, held, lower, upper


def _within_edges(
    model: Model, rows: Rows, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An end of the support cannot pass the data."""
    for slot in model.slots:
        if slot.parameter is None or slot.parameter.edge is None:
            continue
        entry = np.arange(lower.shape[1]) == slot.entries.start
        if slot.parameter.edge == "lower":
            limit = _extreme(rows, ("y", "below", "to"), np.fmin, np.inf, model.family.support)
            upper = np.where(entry, np.minimum(upper, limit), upper)
        else:
            limit = _extreme(rows, ("y", "above", "from"), np.fmax, -np.inf, model.family.support)
            lower = np.where(entry, np.maximum(lower, limit), lower)
        if rows.sets == 1 and (lower > upper).any():
            raise LikelyError(
                f"`{slot.name}` is the {slot.parameter.edge} end of the support, so it cannot pass the value "
                f"{limit.item():g} in the data; its bounds or its prior leave it no room, and the data no "
                "support."
            )
    return lower + np.zeros(upper.shape), upper + np.zeros(lower.shape)


def _extreme(rows: Rows, names: tuple[str, ...], choose: Any, nothing: float, support: Support) -> np.ndarray:
    extreme: Any = nothing
    for name in names:
        if name in rows.columns:
            values = rows.columns[name]
            values = np.where(values == support.lower, np.nan, values) if support.atom else values
            values = values if rows.weights is None else np.where(rows.weights > 0, values, np.nan)
            found = choose.reduce(values, axis=1, keepdims=True, initial=nothing)
            extreme = choose(
                extreme, found if support.closed and name == "y" else np.nextafter(found, -nothing)
            )
    return extreme


def _standardised(
    model: Model,
    rows: Rows,
    plain: Coordinates,
    apart: np.ndarray,
    prior: Prior | None,
    spans: Mapping[str, np.ndarray] | None,
    far: Mapping[str, FarRows],
) -> tuple[Rows, Coordinates, tuple[np.ndarray, np.ndarray]]:
    conditioned = {
        key: conditioned_root(matrix, rows.weights)
        if (found := far.get(key)) is None
        else conditioned_root(found.matrix, found.shrinkage * (1.0 if rows.weights is None else rows.weights))
        for key, matrix in rows.matrices.items()
    }
    size = model.parameters.size
    parts = []
    for slot in model.slots:
        if slot.by_row:
            matrix, root = conditioned[slot.design or ""]
            columns = root @ matrix.mixing if spans is None else spans[slot.design or ""]
            columns = columns if far.get(slot.design or "") is None else triangular(columns)
            covered = np.zeros(matrix.size, bool) if prior is None else prior.covers[slot.entries]
            whitening = whiten(matrix, columns, plain.held[:, slot.entries], apart[slot.entries], covered)
            if (found := far.get(slot.design or "")) is not None:
                whitening = found.isolating(whitening, apart[slot.entries])
            parts.append((slot.entries, matrix, whitening))

    def assemble(blank: np.ndarray, part: Callable[..., np.ndarray | None]) -> np.ndarray:
        blocks = [(entries, block) for entries, *rest in parts if (block := part(*rest)) is not None]
        whole = np.repeat(blank, max(len(blank), *(len(block) for _, block in blocks)) // len(blank), axis=0)
        for entries, block in blocks:
            whole[(slice(None), *[entries] * (whole.ndim - 1))] = block
        return whole

    free = np.eye(size) * ~plain.held[:, None, :]
    aliased = assemble(plain.aliased, lambda _, whitening: whitening.aliased)
    basis = assemble(free, lambda _, whitening: whitening.basis)
    stored = assemble(free, lambda _, whitening: whitening.stored)
    null = assemble(0 * free, lambda _, whitening: whitening.null) if aliased.any() else None
    mixing = assemble(np.eye(size)[None], lambda matrix, _: matrix.mixing)
    rows = replace(rows, matrices={key: matrix for key, (matrix, _) in conditioned.items()})
    coordinates = Coordinates(plain.origin, plain.held | aliased, aliased, basis, null)
    return rows, coordinates, (apply(mixing, plain.origin), stored)


def space_of(
    coordinates: Coordinates,
    observations: np.ndarray,
    unit: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    prior: Prior | None,
) -> Space:
    """From bounds and kinks of theta to those of u. Each such entry is a multiple of its own coordinate."""
    held, basis = coordinates.held, coordinates.basis
    scale = 1.0 if basis is None else np.where(held, 1.0, basis.diagonal(0, 1, 2))
    space = Space(observations, unit)
    if (lower > -np.inf).any() or (upper < np.inf).any():
        space = replace(space, lower=lower / scale, upper=upper / scale)
    if prior is not None and prior.kink_rate.any():
        space = replace(
            space, kink_at=prior.kink_at[None] / scale, kink_rate=prior.kink_rate[None] * scale * ~held
        )
    return space.holding(held, coordinates.origin if basis is None else 0.0) if held.any() else space
