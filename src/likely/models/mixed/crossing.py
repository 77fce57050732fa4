"""The dense matrix that crossed groupings leave, once the largest is eliminated."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from likely.kernels.sparse import Pattern
from likely.models.mixed.layout import Blocks, Layout, Vectors

# So many effects, besides those of the largest grouping, make a matrix of 0.5 GB that takes seconds to
# factor.
MOST_CROSSED = 8000


class Crossing:
    """Where each block's numbers lie: in the `border` between the first tier and the rest, or in the rest."""

    def __init__(self, layout: Layout) -> None:
        tiers = layout.tiers
        sizes = [tier.size * tier.groups.count for tier in tiers]
        self.ends, self.size = np.cumsum(sizes[1:]), sum(sizes[1:])
        starts = [0, 0, *self.ends]

        def places(s: int, t: int) -> tuple[np.ndarray, np.ndarray]:
            own = np.arange(tiers[s].groups.count)
            groups = (own, own) if s == t else (codes.codes for codes in layout.cells[s, t][1:])
            row, column = (
                starts[v] + np.arange(tiers[v].size)[:, None] * tiers[v].groups.count + codes
                for v, codes in zip((s, t), groups)
            )
            rows, columns = np.broadcast_arrays(row[:, None], column[None])
            return rows, columns

        later = range(1, len(tiers))
        self.places = {(s, t): places(s, t) for s in later for t in range(s, len(tiers))}
        rows, columns = (np.concatenate(side, axis=None) for side in zip(*(places(0, t) for t in later)))
        self.border = Pattern(rows, columns, (sizes[0], self.size))

    def factor(self, left: Blocks, reduced: Mapping[int, np.ndarray]) -> Remainder:
        """Of the later tiers' blocks, less the products of the `reduced` border."""
        matrices = self.border.negative_gram(flattened(list(reduced.values())))
        for pair, (rows, columns) in self.places.items():
            matrices[:, rows, columns] += np.moveaxis(left[pair], 2, 0)
        return Remainder(self, matrices)


def flattened(blocks: list[np.ndarray]) -> np.ndarray:
    """(members, all their numbers)"""
    return np.concatenate([np.moveaxis(block, 2, 0).reshape(block.shape[2], -1) for block in blocks], axis=1)


class Remainder:
    """Cholesky factors of (members, size, size), of which only the upper triangles are read."""

    def __init__(self, crossing: Crossing, matrices: np.ndarray) -> None:
        from scipy.linalg import lapack

        self._crossing, self._lapack, self._factors = crossing, lapack, matrices
        for matrix in matrices:
            # Transposed, it is in Fortran's order, so LAPACK works in place.
            if lapack.dpotrf(matrix.T, lower=True, clean=True, overwrite_a=True)[1]:
                matrix[:] = np.nan
        self.log_determinant = 2 * np.log(matrices.diagonal(0, 1, 2)).sum(axis=1)

    def solve(self, vectors: Vectors, half: bool = False) -> Vectors:
        """With `half`, by the transposed factor alone."""
        # As (members, columns, effects and groups).
        turned = [own.reshape(len(own), -1, *own.shape[-2:]).transpose(2, 1, 0, 3) for own in vectors]
        sides = np.concatenate([own.reshape(*own.shape[:2], -1) for own in turned], axis=2)
        for factor, side in zip(self._factors, sides):
            solver = functools.partial(self._lapack.dtrtrs, trans=1) if half else self._lapack.dpotrs
            side[:] = solver(factor.T, side.T, lower=True)[0].T
        parts = np.split(sides, self._crossing.ends[:-1], axis=2)
        return [
            part.reshape(own.shape).transpose(2, 1, 0, 3).reshape(given.shape)
            for part, own, given in zip(parts, turned, vectors)
        ]

    @functools.cached_property
    def _inverses(self) -> np.ndarray:
        """Their upper triangles, with zeros below."""
        inverses = self._factors.copy()
        for matrix in inverses:
            self._lapack.dpotri(matrix.T, lower=True, overwrite_c=True)
        return inverses

    def squares_of_inverse(self, s: int, t: int) -> np.ndarray:
        """The sum of squares of its whole block for the tiers 0 < s <= t."""
        ends = [0, *self._crossing.ends]
        block = self._inverses[:, ends[s - 1] : ends[s], ends[t - 1] : ends[t]]
        total = np.vecdot(block, block).sum(axis=1)
        return 2 * total - (block.diagonal(0, 1, 2) ** 2).sum(axis=1) if s == t else total

    def inverse(self, regressions: Blocks) -> Blocks:
        """All blocks of the whole inverse but the first tier's own, in the cells that have rows."""
        inverses = self._inverses
        found = {
            pair: np.moveaxis(inverses[:, np.minimum(*places), np.maximum(*places)], 0, 2)
            for pair, places in self._crossing.places.items()
        }
        border, first = self._crossing.border.sampled(flattened(list(regressions.values())), inverses), 0
        for pair, block in regressions.items():
            own = border[:, first : (first := first + block[:, :, 0].size)]
            found[pair] = -np.moveaxis(own.reshape(-1, *block[:, :, 0].shape), 0, 2)
        return found


_KNOWN: WeakKeyDictionary[Layout, Crossing] = WeakKeyDictionary()


def crossing_of(layout: Layout) -> Crossing:
    if layout not in _KNOWN:
        _KNOWN[layout] = Crossing(layout)
    return _KNOWN[layout]
