"""Products of sparse matrices that share one pattern, with dense symmetric ones."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from likely.kernels.code import LANES, Bits, Code, Integer, Pointer, Vector, fma, lane_sums, where
from likely.kernels.machine import Function, array_argument, building, can_compile

# BLAS does this many multiplications of a dense product in the time that one of a sparse product takes.
_DENSE_ADVANTAGE = 15
# A dense product smaller than this takes less time than the compiler, however often a fit repeats it.
_SMALL = 5_000_000


class Pattern:
    """The distinct places at which each matrix A of a batch has its values, which are (members, places).

    Of a symmetric matrix, only the upper triangle counts.
    """

    def __init__(self, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> None:
        self.shape, self._flat = shape, rows * shape[1] + columns
        self._order = np.argsort(self._flat)
        self._columns = columns[self._order].astype(np.int64)
        self._ends = np.searchsorted(rows[self._order], np.arange(shape[0] + 1)).astype(np.int64)
        if np.diff(self._ends).min() < 1:
            raise ValueError("a row has no place")
        dense, sparse = shape[0] * shape[1] ** 2, (np.diff(self._ends) ** 2).sum()
        self._is_dense = dense < max(_DENSE_ADVANTAGE * sparse, _SMALL)

    def _dense(self, values: np.ndarray) -> np.ndarray:
        dense = np.zeros((len(values), self.shape[0] * self.shape[1]))
        dense[:, self._flat] = values
        return dense.reshape(-1, *self.shape)

    def _run(self, function: Function, values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        ordered, found = np.ascontiguousarray(values[self._order], np.float64), np.zeros(len(values))
        if (
            matrix.shape != (self.shape[1],) * 2
            or not matrix.flags.c_contiguous
            or matrix.dtype != np.float64
        ):
            raise ValueError("the matrix does not suit the pattern")
        function([*self.shape, *map(id, (self._ends, self._columns, ordered, matrix, found))])
        return found

    def _sparse(self, values: np.ndarray) -> np.ndarray:
        from scipy import sparse

        return sparse.csr_array((values[self._order], self._columns, self._ends), self.shape)

    def negative_gram(self, values: np.ndarray) -> np.ndarray:
        """-A'A"""
        if self._is_dense:
            dense = self._dense(values)
            return -(dense.mT @ dense)
        found = np.zeros((len(values), self.shape[1], self.shape[1]))
        for own, matrix in zip(values, found):
            if (function := _compiled(_gram_row)) is not None:
                self._run(function, own, matrix)
            else:
                matrix -= self._sparse(own).T @ self._sparse(own)
        return found

    def sampled(self, values: np.ndarray, symmetric: np.ndarray) -> np.ndarray:
        """A S, at the pattern's own places."""
        if self._is_dense:
            return (self._dense(values) @ _mirrored(symmetric)).reshape(len(values), -1)[:, self._flat]
        found = np.empty(values.shape)
        for own, matrix, target in zip(values, symmetric, found):
            if (function := _compiled(_sampled_row)) is not None:
                target[self._order] = self._run(function, own, matrix)
            else:
                target[:] = (self._sparse(own) @ _mirrored(matrix)).ravel()[self._flat]
        return found


def _mirrored(upper: np.ndarray) -> np.ndarray:
    return np.where(np.tri(upper.shape[-1], dtype=bool), upper.mT, upper)


class _Row:
    """One place of a row of A, and the row of the symmetric matrix that its column picks."""

    def __init__(
        self, code: Code, place: Integer, stop: Integer, arrays: list[Pointer], size: Integer
    ) -> None:
        self.code, self.place, self.stop = code, place, stop
        self.columns, self.values, matrix, self.found = arrays
        self.value = (self.values + place).read_one()
        self.line = matrix + (self.columns + place).read(Integer) * size


def _gram_row(row: _Row) -> None:
    with row.code.loop(row.place, row.stop, LANES) as later:
        inside, zero = (row.stop - later.index).lanes(), row.code.constant(0.0)
        offsets = (row.columns + later.index).read_some(inside, zero).bits()
        values = (row.values + later.index).read_some(inside, zero)
        row.line.scatter(fma(-row.value, values, row.line.gather(offsets)), offsets, inside)


def _sampled_row(row: _Row) -> None:
    """Each number of the upper triangle is read once, and serves both of its places."""
    with row.code.loop(row.place, row.stop, LANES, sums=1) as later:
        inside, zero = (row.stop - later.index).lanes(), row.code.constant(0.0)
        offsets: Bits = (row.columns + later.index).read_some(inside, zero).bits()
        entries: Vector = where(inside, row.line.gather(offsets), 0)
        later.sums = [fma(entries, (row.values + later.index).read_some(inside, zero), later.sums[0])]
        target, off_diagonal = row.found + later.index, ~(row.place + 1 - later.index).lanes()
        added = fma(where(off_diagonal, entries, 0), row.value, target.read_some(inside, zero))
        target.write(added, inside)
    own = row.found + row.place
    own.write_one(own.read_one() + lane_sums(later.sums))


@functools.cache
def _compiled(write: Callable[[_Row], None]) -> Function | None:
    code = Code()
    count, size = code.argument(Integer), code.argument(Integer)
    ends, *arrays = (array_argument(code) for _ in range(5))
    with code.loop(0, count) as row:
        first, stop = ((ends + (row.index + side)).read(Integer) for side in (0, 1))
        with code.loop(first, stop) as place:
            write(_Row(code, place.index, stop, arrays, size))
    with building:
        return Function(code.text()) if can_compile() else None
