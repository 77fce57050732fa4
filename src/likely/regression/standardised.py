"""A regression's rows in coordinates that suit the optimiser: orthonormal in each design, and within
bounds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.families.parts import Support
from likely.optimize import Space, apply, pick
from likely.regression.blocks import Ordered
from likely.regression.centred_design import Matrix
from likely.regression.coordinates import Coordinates, Restrictions
from likely.regression.far_rows import FarRows, far_rows
from likely.regression.regression import Regression
from likely.regression.rows import Rows
from likely.regression.whitening import Whitening, conditioned_root, triangular, whiten


@dataclass(frozen=True)
class Standardised:
    """`rows` may have other centred columns than they came with. Their coefficients are `origin + basis @ u`,
    where `to_centred` is (origin, basis), or else u itself."""

    model: Regression
    rows: Rows
    coordinates: Coordinates
    space: Space
    to_centred: tuple[np.ndarray, np.ndarray] | None

    @classmethod
    def of(
        cls,
        model: Regression,
        rows: Rows,
        restrictions: Restrictions,
        spans: Mapping[str, np.ndarray] | None = None,
    ) -> Standardised:
        """Where `rows` are a sample of a larger table, `spans` may give its columns as `whiten` takes
        them."""
        restrictions = _within_edges(model, rows, restrictions)
        coordinates, to_centred, far = restrictions.plain_coordinates(), None, far_rows(model, rows)
        if rows.matrices:
            rows, coordinates, to_centred = _whitened(model, rows, restrictions, spans, far)
        if rising := _unordered_cuts(model, rows):
            sums = np.eye(model.parameters.size)
            sums[rising[0] : rising[-1] + 1, rising[0] - 1 : rising[-1] + 1] = np.tri(
                len(rising), len(rising) + 1, 1
            )
            basis = sums[None] if coordinates.basis is None else coordinates.basis @ sums
            to_centred = (
                (restrictions.origin, basis) if to_centred is None else (to_centred[0], to_centred[1] @ sums)
            )
            coordinates, lower = replace(coordinates, basis=basis, rising=rising), restrictions.lower.copy()
            lower[:, rising] = 0.0
            restrictions = replace(restrictions, lower=lower)
        space = restrictions.space(coordinates, rows.total(), _known_scales(model))
        if model.nonlinear:
            space = space.around(_written_start(model))
        return cls(model, rows, coordinates, replace(space, far_rows=True) if far else space, to_centred)

    def centred_point(self, points: np.ndarray, sets: np.ndarray) -> np.ndarray:
        if self.to_centred is None:
            return points
        return pick(self.to_centred[0], sets) + apply(pick(self.to_centred[1], sets), points)

    def centred_directions(self, directions: np.ndarray) -> np.ndarray:
        """Directions of the first set's u, (size, m), as those of the centred coefficients."""
        return directions if self.to_centred is None else self.to_centred[1][0] @ directions


def _known_scales(model: Regression) -> np.ndarray:
    scale = np.full((1, model.parameters.size), np.nan)
    for predictor in model.predictors:
        if predictor.link.unitless or (predictor.parameter is not None and predictor.parameter.angle):
            scale[0, predictor.entries] = 1.0
    return scale


def _written_start(model: Regression) -> np.ndarray:
    written = np.full(model.parameters.size, np.nan)
    for predictor in model.predictors:
        if predictor.parameter is None:
            written[predictor.entries] = model.specification.start[predictor.name]
    return written


def _unordered_cuts(model: Regression, rows: Rows) -> list[int]:
    """Rows of each level keep an ordinal model's cuts in order. If a set lacks a level, bounds must."""
    cuts = next((block.names for block in model.blocks if isinstance(block, Ordered)), ())
    if not cuts or model.specification.bounds or model.fixed:
        return []
    y, weights = rows.columns["y"], 1.0 if rows.weights is None else rows.weights
    if all(((y == level) * weights).any(axis=1).all() for level in range(1, len(cuts))):
        return []
    return [predictor.entries.start for predictor in model.predictors if predictor.name in cuts[1:]]


def _within_edges(model: Regression, rows: Rows, restrictions: Restrictions) -> Restrictions:
    """An end of the support cannot pass the data."""
    lower, upper = restrictions.lower, restrictions.upper
    for predictor in model.predictors:
        if predictor.parameter is None or predictor.parameter.edge is None:
            continue
        entry = np.arange(lower.shape[1]) == predictor.entries.start
        if predictor.parameter.edge == "lower":
            limit = _extreme(rows, ("y", "below", "to"), np.fmin, np.inf, model.family.support)
            upper = np.where(entry, np.minimum(upper, limit), upper)
        else:
            limit = _extreme(rows, ("y", "above", "from"), np.fmax, -np.inf, model.family.support)
            lower = np.where(entry, np.maximum(lower, limit), lower)
        if rows.sets == 1 and (lower > upper).any():
            raise LikelyError(
                f"`{predictor.name}` is the {predictor.parameter.edge} end of the support, so it cannot "
                f"pass the value {limit.item():g} in the data; its bounds or its prior leave it no room, "
                "and the data no support."
            )
    if lower is restrictions.lower and upper is restrictions.upper:
        return restrictions
    return replace(restrictions, lower=lower + np.zeros(upper.shape), upper=upper + np.zeros(lower.shape))


def _extreme(
    rows: Rows, names: tuple[str, ...], choose: np.ufunc, nothing: float, support: Support
) -> np.ndarray:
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


def _whitened(
    model: Regression,
    rows: Rows,
    restrictions: Restrictions,
    spans: Mapping[str, np.ndarray] | None,
    far: Mapping[str, FarRows],
) -> tuple[Rows, Coordinates, tuple[np.ndarray, np.ndarray]]:
    conditioned = {
        key: _conditioned(matrix, rows.weights, far.get(key)) for key, matrix in rows.matrices.items()
    }
    size, is_fixed, apart = model.parameters.size, restrictions.is_fixed, restrictions.apart
    covered = np.zeros(size, bool) if restrictions.covered is None else restrictions.covered[0]
    parts: list[tuple[slice, Matrix, Whitening]] = []
    for predictor in model.predictors:
        if predictor.by_row and (key := predictor.design) is not None:
            (matrix, root), entries = conditioned[key], predictor.entries
            columns = root @ matrix.mixing if spans is None else spans[key]
            columns = triangular(columns) if key in far else columns
            whitening = whiten(matrix, columns, is_fixed[:, entries], apart[entries], covered[entries])
            parts.append(
                (entries, matrix, far[key].isolating(whitening, apart[entries]) if key in far else whitening)
            )

    def with_blocks(blank: np.ndarray, blocks: Sequence[np.ndarray | None]) -> np.ndarray:
        count = max(len(blank), *(len(block) for block in blocks if block is not None))
        whole = np.repeat(blank, count // len(blank), axis=0)
        for (entries, *_), block in zip(parts, blocks):
            if block is not None:
                whole[(slice(None), *[entries] * (whole.ndim - 1))] = block
        return whole

    free, whitenings = np.eye(size) * ~is_fixed[:, None, :], [whitening for *_, whitening in parts]
    aliased = with_blocks(np.zeros_like(is_fixed), [w.aliased for w in whitenings])
    basis, centred = (
        with_blocks(free, [w.basis for w in whitenings]),
        with_blocks(free, [w.centred for w in whitenings]),
    )
    null = with_blocks(0 * free, [w.null for w in whitenings]) if aliased.any() else None
    mixing = with_blocks(np.eye(size)[None], [matrix.mixing for _, matrix, _ in parts])
    rows = replace(rows, matrices={key: matrix for key, (matrix, _) in conditioned.items()})
    coordinates = Coordinates(restrictions.origin, is_fixed | aliased, aliased, basis, null)
    return rows, coordinates, (apply(mixing, restrictions.origin), centred)


def _conditioned(
    matrix: Matrix, weights: np.ndarray | None, far: FarRows | None
) -> tuple[Matrix, np.ndarray]:
    if far is None:
        return conditioned_root(replace(matrix, tame=True), weights)
    return conditioned_root(far.matrix, far.shrinkage * (1.0 if weights is None else weights))
