"""A design as the engine stores it: a private, centred copy, with wide factors left as codes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from likely import kernels
from likely.formula.frame import Design, Indicators
from likely.optimize import pick
from likely.tables.spacing import evenly_spaced

# A factor stays as codes once its dummies would fill this many cells, in at least this many columns.
_SPARSE_CELLS, _SPARSE_COLUMNS = 2_000_000, 12


@dataclass(frozen=True)
class Factor:
    """Dummy columns `at`. Code 0 is a row in none of them. Arrays have shape (sets or 1, rows)."""

    at: slice
    codes: np.ndarray
    values: np.ndarray | None

    @property
    def count(self) -> int:
        return self.at.stop - self.at.start

    def weigh(self, by: np.ndarray) -> np.ndarray:
        return by if self.values is None else by * self.values

    def totals(self, by: np.ndarray) -> np.ndarray:
        return _totals(self.codes, self.weigh(by), self.count + 1)[:, 1:]


def _totals(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(c, v, count) for c, v in zip(*np.broadcast_arrays(codes, values))])


@dataclass(frozen=True)
class Matrix:
    """Coefficients `theta` of the design's own columns are `mixing @ theta` on the centred columns.

    `dense` has shape (sets or 1, columns, rows) and holds the columns at `dense_at`. `mixing` is upper
    triangular, of shape (sets or 1, size, size).
    """

    dense: np.ndarray
    dense_at: np.ndarray
    factors: tuple[Factor, ...]
    mixing: np.ndarray
    intercept: bool
    tame: bool = False  # known to have no far rows; once orthogonalised, its rounding could pass for them
    orthogonal: bool = False

    @classmethod
    def of(cls, design: Design, n_rows: int, intercept: bool) -> Matrix:
        columns: list[tuple[int, np.ndarray | Indicators, int]] = []
        factors, size = [], int(intercept)
        for block in design.blocks:
            count = block.count if isinstance(block, Indicators) else 1
            if isinstance(block, Indicators) and count >= _SPARSE_COLUMNS and count * n_rows >= _SPARSE_CELLS:
                values = None if block.values is None else np.array(block.values)[None]
                factors.append(
                    Factor(slice(size, size + count), block.codes.astype(np.intp)[None] + 1, values)
                )
            else:
                columns += [(size + level, block, level) for level in range(count)]
            size += count
        dense = np.empty((1, intercept + len(columns), n_rows))
        dense[0, :intercept] = 1.0
        mixing = np.eye(size)[None]
        some = evenly_spaced(n_rows, 101)

        def fill(batch: range) -> None:
            for row in batch:
                position, source, level = columns[row]
                target = dense[0, row + intercept]
                if isinstance(source, Indicators):
                    np.multiply(
                        source.codes == level, 1.0 if source.values is None else source.values, out=target
                    )
                    source = target
                # A median, since an outlier would drag a mean far from the other values and drown them.
                centre = (
                    np.partition(source[some], len(some) // 2)[len(some) // 2]
                    if intercept and n_rows
                    else 0.0
                )
                np.subtract(source, centre, out=target)
                mixing[0, 0, position] += centre

        per_task = max(1, 500_000 // max(n_rows, 1))
        kernels.map_blocks(
            fill, [range(len(columns))[i : i + per_task] for i in range(0, len(columns), per_task)]
        )
        dense_at = np.array([0] * intercept + [position for position, *_ in columns], int)
        return cls(dense, dense_at, tuple(factors), mixing, intercept)

    @property
    def size(self) -> int:
        return self.mixing.shape[1]

    def block(self, sets: np.ndarray | slice, rows: slice | np.ndarray) -> Matrix:
        """Some rows of some sets. `mixing` is left whole: evaluation does not use it."""

        def cut(array: np.ndarray) -> np.ndarray:
            return pick(array[..., rows] if isinstance(rows, slice) else array.take(rows, axis=-1), sets)

        factors = tuple(
            Factor(f.at, cut(f.codes), None if f.values is None else cut(f.values)) for f in self.factors
        )
        return Matrix(
            cut(self.dense), self.dense_at, factors, self.mixing, self.intercept, self.tame, self.orthogonal
        )

    def gather(self, rows: np.ndarray, centre: bool = True) -> Matrix:
        """One set from each row of positions, centred afresh: a group may lie far from the others."""
        dense = np.ascontiguousarray(self.dense[0][:, rows].swapaxes(0, 1))
        factors = tuple(
            Factor(f.at, f.codes[0][rows], None if f.values is None else f.values[0][rows])
            for f in self.factors
        )
        mixing = np.repeat(self.mixing, len(rows), axis=0)
        if self.intercept and centre:
            middle = dense[:, 1:, rows.shape[1] // 2].copy()
            dense[:, 1:] -= middle[:, :, None]
            mixing[:, 0] += (middle[:, None, :] @ mixing[:, self.dense_at[1:]])[:, 0]
        return Matrix(dense, self.dense_at, factors, mixing, self.intercept, self.tame, self.orthogonal)

    def orthogonalised(self) -> Matrix:
        """The same design on orthogonal centred columns. Products of nearly collinear ones lose all
        digits."""
        first, (_, columns, n_rows) = int(self.intercept), self.dense.shape
        q, r = np.linalg.qr(self.dense.mT)
        # Scaled so that an intercept stays a column of ones.
        scale = np.where(r[:, :1, :1] < 0, -1.0, 1.0) * np.sqrt(n_rows)
        dense = np.zeros_like(self.dense)
        dense[:, : q.shape[2]] = q.mT * scale
        dense[:, :first] = 1.0
        mixing = np.broadcast_to(self.mixing, (len(dense), self.size, self.size)).copy()
        turned = np.zeros((len(dense), columns, self.size))
        turned[:, : r.shape[1]] = (r / scale) @ mixing[:, self.dense_at]
        mixing[:, self.dense_at] = turned
        return replace(self, dense=dense, mixing=mixing, orthogonal=True)

    def times(self, coefficients: np.ndarray, compiled: bool = False) -> np.ndarray:
        """The predictor, (members, rows), from coefficients of the centred columns."""
        if not self.factors:
            return kernels.predictor(self.dense, coefficients, compiled)
        eta = kernels.predictor(self.dense, coefficients[:, self.dense_at], compiled)
        for factor in self.factors:
            effects = np.pad(coefficients[:, factor.at], ((0, 0), (1, 0)))
            codes = np.broadcast_to(factor.codes, eta.shape)
            eta += factor.weigh(np.stack([effect.take(code) for effect, code in zip(effects, codes)]))
        return eta

    def spread_out(self) -> np.ndarray:
        """All the centred columns, (sets or 1, size, rows), with a factor's as dummies."""
        if not self.factors:
            return self.dense
        sets = max(len(self.dense), *(len(factor.codes) for factor in self.factors))
        return np.stack([self.times(np.tile(unit, (sets, 1))) for unit in np.eye(self.size)], axis=1)

    def project(self, values: np.ndarray, compiled: bool = False) -> np.ndarray:
        """The product of each column with `values`, (members, size)."""
        dense = kernels.project(self.dense, values, compiled)
        if not self.factors:
            return dense
        products = np.empty((len(dense), self.size))
        products[:, self.dense_at] = dense
        for factor in self.factors:
            products[:, factor.at] = factor.totals(values)
        return products

    def gram(self, weights: np.ndarray | None, other: Matrix, compiled: bool = False) -> np.ndarray:
        """The weighted products of these columns with those of `other`, (members, size, other's size)."""
        dense = kernels.gram(self.dense, weights, other.dense, compiled)
        if not self.factors and not other.factors:
            return dense
        weights = np.ones((1, self.dense.shape[2])) if weights is None else weights
        products = np.zeros((len(dense), self.size, other.size))
        products[:, self.dense_at[:, None], other.dense_at] = dense
        for factor in self.factors:
            for position, column in zip(other.dense_at, other.dense.swapaxes(0, 1)):
                products[:, factor.at, position] = factor.totals(weights * column)
        for theirs in other.factors:
            for position, column in zip(self.dense_at, self.dense.swapaxes(0, 1)):
                mirrored = other is self
                products[:, position, theirs.at] = (
                    products[:, theirs.at, position] if mirrored else theirs.totals(weights * column)
                )
            for mine in self.factors:
                products[:, mine.at, theirs.at] = _crossed(mine, theirs, weights)
        return products

    def rows_times(self, directions: np.ndarray) -> np.ndarray:
        """Each row of a single set times the (size, m) matrix of centred coefficients: (rows, m)."""
        return self.times(np.ascontiguousarray(directions.T)).T


def _crossed(first: Factor, second: Factor, weights: np.ndarray) -> np.ndarray:
    if first is second:
        return np.eye(first.count) * first.totals(first.weigh(weights))[:, None, :]
    shape = (first.count + 1, second.count + 1)
    totals = _totals(
        first.codes * shape[1] + second.codes, first.weigh(second.weigh(weights)), shape[0] * shape[1]
    )
    return totals.reshape(-1, *shape)[:, 1:, 1:]
