"""The likelihood of normal vectors, for one family or for each component of a mixture.

Its derivatives are matrix algebra on the moments of the residuals, which scales where a graph of one
expression for each pair of entries of the covariance would not.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likely.optimize import Evaluation, pick
from likely.optimize.tolerances import SINGULAR
from likely.regression.regression import Regression
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised
from likely.tables.spacing import evenly_spaced

LOG_2PI = math.log(2 * math.pi)
ALL = slice(None)
_ROWS_FOR_A_SPREAD = 1000


@functools.cache
def triangle(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and columns of an upper triangle, and the place in it of each entry of a symmetric matrix."""
    rows, columns = np.triu_indices(size)
    places = np.empty((size, size), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places


def swept(matrices: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Symmetric matrices after Beaton's sweep of their first `count` columns, and the pivots.

    Swept whole, a matrix is minus its inverse. Unlike LAPACK, this lets some of a batch be singular.
    """
    work = np.moveaxis(matrices, (-2, -1), (0, 1)).copy()
    pivots = np.empty((count, *matrices.shape[:-2]))
    for j in range(count):
        pivots[j] = work[j, j]
        ratios = work[j] / pivots[j]
        work -= work[j][:, None] * ratios
        work[j] = work[:, j] = ratios
        work[j, j] = -1 / pivots[j]
    return np.ascontiguousarray(np.moveaxis(work, (0, 1), (-2, -1))), np.moveaxis(pivots, 0, -1)


def inverted(cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverses and the log determinants, which are NaN unless `cov` is positive definite."""
    minus_inverse, pivots = swept(cov, cov.shape[-1])
    return -minus_inverse, np.log(np.where(pivots > 0, pivots, np.nan)).sum(axis=-1)


class Linear:
    """A table of parameters, (components, each's), with the identity link and one design or none.

    `entries` adds an axis for the design's columns, and is -1 where a parameter is not estimated.
    """

    def __init__(self, model: Regression, rows: Rows, names: Sequence[Sequence[str]]) -> None:
        free = {predictor.name: predictor for predictor in model.predictors}
        own = [free[name] for row in names for name in row if name in free]
        self.matrix = next((rows.matrices[p.design or ""] for p in own if p.by_row), None)
        firsts = np.array([[free[n].entries.start if n in free else -1 for n in row] for row in names])
        width = 1 if self.matrix is None else self.matrix.size
        self.entries = np.where(firsts[..., None] < 0, -1, firsts[..., None] + np.arange(width))
        # What is fixed, or is an offset.
        known = rows.known(model, {predictor.symbol: np.float64(0.0) for predictor in own})
        rest = [np.atleast_2d(known.get(name, 0.0)) for row in names for name in row]
        shape = np.broadcast_shapes(*{values.shape for values in rest})
        table = np.empty((shape[0], len(rest), shape[1]))
        for place, values in enumerate(rest):
            table[:, place] = values
        self.rest: np.ndarray = table.reshape(shape[0], *firsts.shape, shape[1])

    @property
    def by_row(self) -> bool:
        return self.matrix is not None or self.rest.shape[3] > 1

    def __call__(self, points: np.ndarray, members: np.ndarray, block: slice = ALL) -> np.ndarray:
        """Their values: (members, components, each's, rows or 1)."""
        rest = pick(self.rest[..., block] if self.rest.shape[3] > 1 else self.rest, members)
        coefficients = np.where(self.entries < 0, 0.0, points[:, self.entries] if points.shape[1] else 0.0)
        coefficients = np.broadcast_to(coefficients, (len(points), *self.entries.shape))
        if self.matrix is None:
            return rest + coefficients
        matrix, flat = (
            self.matrix.block(members, block),
            coefficients.reshape(len(points), -1, self.matrix.size),
        )
        fitted = np.stack([matrix.times(own) for own in flat.swapaxes(0, 1)], axis=1)
        return rest + fitted.reshape(*coefficients.shape[:3], -1)

    def times_columns(self, slopes: np.ndarray, members: np.ndarray, block: slice) -> np.ndarray:
        """From slopes by the parameters, (members, components, each's, rows), to slopes by their entries."""
        if self.matrix is None:
            return slopes
        columns = self.matrix.block(members, block).spread_out()[:, None, None]
        products = slopes[..., None, :] * columns
        return products.reshape(*products.shape[:2], -1, products.shape[4])


class Moments(NamedTuple):
    """Weighted sums for each member and component: of 1, and of products of columns x and residuals r."""

    n: np.ndarray
    xx: np.ndarray
    rx: np.ndarray
    rr: np.ndarray

    def plus(self, other: Moments) -> Moments:
        return Moments(*map(np.add, self, other))


class Normals:
    """`names` has each component's means and then the upper triangle of its covariance.

    Derivatives are by all of those, free or not, and `entries` has their places in theta.
    """

    def __init__(self, model: Regression, rows: Rows, names: Sequence[Sequence[str]]) -> None:
        self.rows, self.size = rows, len(model.family.columns)
        self.means = Linear(model, rows, [own[: self.size] for own in names])
        self._covariances = Linear(model, rows, [own[self.size :] for own in names])
        parts = (part.entries.reshape(len(names), -1) for part in (self.means, self._covariances))
        self.entries = np.hstack(list(parts))
        a, b, _ = triangle(self.size)
        self.half = np.where(a == b, 0.5, 1.0)  # an entry off the diagonal stands in two places

    def covariances(self, points: np.ndarray, members: np.ndarray) -> np.ndarray:
        return self._covariances(points, members, slice(1))[..., triangle(self.size)[2], 0]

    def responses(self, members: np.ndarray | slice, block: np.ndarray | slice) -> np.ndarray:
        """(members or 1, 1, columns, rows)."""
        columns = (pick(self.rows.columns[f"y[{j}]"][:, block], members) for j in range(self.size))
        return np.stack(np.broadcast_arrays(*columns), axis=1)[:, None]

    def residuals(self, points: np.ndarray, members: np.ndarray, block: slice) -> np.ndarray:
        return self.responses(members, block) - self.means(points, members, block)

    def weights(self, members: np.ndarray | slice, block: slice) -> np.ndarray | None:
        """(members or 1, 1, rows)."""
        return None if self.rows.weights is None else pick(self.rows.weights[:, None, block], members)

    def moments(
        self, residuals: np.ndarray, weights: np.ndarray | None, members: np.ndarray, block: slice
    ) -> Moments:
        """`weights` broadcast against (members, components, rows)."""
        shape = (*residuals.shape[:2], residuals.shape[3])
        weighted = residuals if weights is None else residuals * weights[:, :, None]
        n = np.full(shape[:2], shape[2] if weights is None else weights.sum(axis=2), float)
        products = weighted @ residuals.mT
        if self.means.matrix is None:
            return Moments(n, n[..., None, None], weighted.sum(axis=3, keepdims=True), products)
        matrix, each = (
            self.means.matrix.block(members, block),
            np.full(shape, 1.0 if weights is None else weights),
        )
        xx = np.stack([matrix.gram(own, matrix) for own in each.swapaxes(0, 1)], axis=1)
        flat = weighted.reshape(shape[0], -1, shape[2]).swapaxes(0, 1)
        rx = np.stack([matrix.project(own) for own in flat], axis=1)
        return Moments(n, xx, rx.reshape(*residuals.shape[:3], -1), products)

    def derivatives(self, moments: Moments, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and Hessian of each member and component."""
        (a, b, _), lead, n = triangle(self.size), precision.shape[:2], moments.n[..., None, None]
        zx, zz = precision @ moments.rx, precision @ moments.rr @ precision
        width = self.size * zx.shape[3]
        of_means = -precision[..., :, None, :, None] * moments.xx[..., None, :, None, :]
        p, xz = precision[..., None, :], zx.mT[..., None, :, :]
        mixed = -((p[..., a] * xz[..., b] + p[..., b] * xz[..., a]) * self.half).reshape(*lead, width, -1)
        by_a, by_b = (np.take(precision, rows, axis=2) for rows in (a, b))
        rest_a, rest_b = (np.take(n / 2 * precision - zz, rows, axis=2) for rows in (a, b))
        of_cov = by_a[..., a] * rest_b[..., b] + by_a[..., b] * rest_b[..., a]
        of_cov += by_b[..., b] * rest_a[..., a] + by_b[..., a] * rest_a[..., b]
        of_cov *= np.outer(self.half, self.half)
        gradient = np.concatenate(
            [zx.reshape(*lead, -1), (zz - n * precision)[..., a, b] * self.half], axis=2
        )
        return gradient, np.block([[of_means.reshape(*lead, width, width), mixed], [mixed.mT, of_cov]])

    def scores(
        self, z: np.ndarray, precision: np.ndarray, members: np.ndarray, block: slice, spare: int = 0
    ) -> np.ndarray:
        """Each row's slopes, from z, the precision times its residuals: (members, components, slopes, rows).

        So many `spare` slopes at the end are left for the caller to fill.
        """
        scores = np.empty((*z.shape[:2], self.entries.shape[1] + spare, z.shape[3]))
        first = self.means.entries[0].size
        scores[:, :, :first] = self.means.times_columns(z, members, block)
        for j in range(self.size):
            own = scores[:, :, first : first + self.size - j]
            np.multiply(z[:, :, j, None], z[:, :, j:], out=own)
            own -= precision[:, :, j, j:, None]
            own[:, :, 0] *= 0.5
            first += self.size - j
        return scores


def in_own_units(standardised: Standardised) -> Standardised:
    """With steps measured in the columns' spreads.

    The curvature of one entry of a covariance is no guide to its scale: between columns that are nearly
    proportional it is huge, though all entries can move far together.
    """
    model, rows, space = standardised.model, standardised.rows, standardised.space
    columns, some = model.family.columns, evenly_spaced(rows.length, _ROWS_FOR_A_SPREAD)
    sd = np.stack([rows.columns[f"y[{j}]"][:, some].std(axis=1) for j in range(len(columns))], axis=1)
    a, b, _ = triangle(len(columns))
    own, logits = (
        np.c_[sd, sd[:, a] * sd[:, b]],
        len(model.family.shares.logits) if model.family.shares else 0,
    )
    each = np.c_[np.tile(own, logits + 1), np.ones((len(own), logits))]
    places = {name: place for place, name in enumerate(model.family.names)}
    scale = each[
        :, [places[p.name] for p in model.predictors for _ in range(p.entries.start, p.entries.stop)]
    ]
    return replace(standardised, space=replace(space, smallest_scale=scale, least_pivot=SINGULAR))


def places_of(entries: np.ndarray, size: int) -> np.ndarray:
    """Where each entry of theta is among `entries`."""
    return np.argsort(entries, axis=None)[entries.size - size :]


def by_entry(found: Evaluation, places: np.ndarray) -> Evaluation:
    return Evaluation(found.value, found.gradient[:, places], found.hessian.take(places, 1).take(places, 2))
