"""Rows that lie so far out in some column that they would drown the others.

Such a row either holds that direction alone or drops out of the likelihood altogether. So coordinates are
scaled to the other rows, and arranged so that a far row depends on a single one of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely import kernels
from likely.errors import LikelyError
from likely.regression.centred_design import Matrix
from likely.regression.regression import Regression
from likely.regression.rows import Rows
from likely.regression.whitening import Whitening
from likely.tables.spacing import evenly_spaced

# From this many times the spread of the rest, the square of a value leaves their products half their digits.
_FAR = 1e4
# Further out, the other rows are less than its rounding error.
_TOO_FAR = 1e16
# How far a unit step may move a far row's predictor: its rounding must stay negligible there.
_LONGEST_REACH = 1e9
_CELLS_OF_A_TASK = 2_000_000


@dataclass(frozen=True)
class FarRows:
    """In `matrix`, each of the furthest rows is far in one stored column only.

    `pivots` list those columns, by set, and `reaches` the far rows' values in them, or 0 where a set has
    none. `shrinkage` is a weight that tames every far row.
    """

    matrix: Matrix
    pivots: list[np.ndarray]
    reaches: list[np.ndarray]
    shrinkage: np.ndarray

    @classmethod
    def of(cls, matrix: Matrix, names: Sequence[str]) -> FarRows | None:
        spreads = None if matrix.tame else _spreads_of_far_columns(matrix)
        if spreads is None:
            return None
        dense, sets = matrix.dense.copy(), np.arange(len(matrix.dense))
        mixing = np.broadcast_to(matrix.mixing, (len(dense), matrix.size, matrix.size)).copy()
        columns = np.flatnonzero(np.isfinite(spreads).any(axis=0))
        distance = np.abs(dense[:, columns]) / spreads[:, columns, None]
        _refuse_too_far(distance.max(axis=(0, 2)), [names[at] for at in matrix.dense_at[columns]])
        shrinkage = np.maximum(distance.max(axis=1), 1.0) ** -2
        pivots, reaches = [], []
        while (distance > _FAR).any():
            pivot, row = np.divmod(distance.reshape(len(sets), -1).argmax(axis=1), dense.shape[2])
            pivot, far = columns[pivot], distance[sets, pivot, row] > _FAR
            spreads[sets, pivot] = np.inf
            # Gaussian elimination of the far row from every other far column.
            values, others = dense[sets, :, row], far[:, None] & np.isfinite(spreads)
            multiples = np.where(others, values / values[sets, pivot, None], 0.0)
            dense -= multiples[:, :, None] * dense[sets, pivot][:, None, :]
            dense[sets, :, row] = np.where(others, 0.0, values)
            mixing[sets, matrix.dense_at[pivot]] += (multiples[:, None, :] @ mixing[:, matrix.dense_at])[:, 0]
            pivots.append(matrix.dense_at[pivot])
            reaches.append(values[sets, pivot] * far)
            distance = np.abs(dense[:, columns]) / spreads[:, columns, None]
        return cls(replace(matrix, dense=dense, mixing=mixing), pivots, reaches, shrinkage)

    def isolating(self, whitening: Whitening, apart: np.ndarray) -> Whitening:
        """Coordinates of which each of the furthest rows moves with one.

        Coefficients that are `apart` stay multiples of their own coordinates.
        """
        both = np.concatenate(np.broadcast_arrays(whitening.basis, whitening.centred), axis=1)
        basis, centred = np.split(both, 2, axis=1)
        sets, available = np.arange(len(both)), np.ones((len(both), len(apart)), bool)
        for column, reach in zip(self.pivots, self.reaches):
            loads = centred[sets, column] * reach[:, None]
            far = available & (np.abs(loads) > _FAR)
            pivot = np.abs(
                loads * np.where((far & ~apart).any(axis=1, keepdims=True), ~apart, 1) * far
            ).argmax(1)
            own, chosen = loads[sets, pivot], far.any(axis=1)
            others = (chosen & ~apart[pivot])[:, None] & (np.arange(len(apart)) != pivot[:, None])
            both -= both[sets, :, pivot, None] * np.where(others, loads / own[:, None], 0.0)[:, None, :]
            centred[sets, column] *= ~others
            both[sets, :, pivot] *= np.where(chosen, np.minimum(_LONGEST_REACH / np.abs(own), 1.0), 1.0)[
                :, None
            ]
            available[sets, pivot] &= ~chosen
        return replace(whitening, basis=basis, centred=centred)


def far_rows(model: Regression, rows: Rows) -> dict[str, FarRows]:
    """Of each design that has any."""
    found = {key: FarRows.of(m, model.design_spec.names(key)[-m.size :]) for key, m in rows.matrices.items()}
    return {key: far for key, far in found.items() if far is not None}


def _refuse_too_far(distances: np.ndarray, names: Sequence[str]) -> None:
    if distances.max() > _TOO_FAR:
        raise LikelyError(
            f"`{names[int(distances.argmax())]}` has a value {distances.max():.0e} times the spread of the "
            f"rest; the limit is {_TOO_FAR:.0e}. Is it a code for a missing value? If it is real, take "
            "logarithms."
        )


def _spreads_of_far_columns(matrix: Matrix) -> np.ndarray | None:
    """The typical size of each stored column that has a far row, and infinity for the others."""
    dense = matrix.dense
    sets, columns, length = dense.shape
    # A first look, which costs one pass: the least of a few values against the sum of squares.
    some = np.abs(dense[:, :, evenly_spaced(length, 17)])
    least = some.min(axis=2, where=some > 0, initial=np.inf)
    step = max(1, _CELLS_OF_A_TASK // max(sets * length, 1))
    parts = [dense[:, first : first + step] for first in range(0, max(columns, 1), step)]
    squares = np.concatenate(kernels.map_blocks(lambda part: np.vecdot(part, part), parts), axis=1)
    typical = np.maximum(least, np.sort(some, axis=2)[:, :, some.shape[2] // 2])
    if not (squares > (_FAR**2 + 100 * length) * typical**2).any():
        return None
    sizes = np.sort(np.abs(dense), axis=2)
    middle = length - 1 - np.count_nonzero(sizes, axis=2, keepdims=True) // 2
    typical = np.take_along_axis(sizes, middle, axis=2)[:, :, 0]
    far = sizes[:, :, -1] > _FAR * typical
    return np.where(far, typical, np.inf) if far.any() else None
