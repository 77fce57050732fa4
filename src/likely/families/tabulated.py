"""A costly smooth function of one positive number, by interpolation where that is right to rounding.

The pieces lie on a fixed lattice in the logarithm, so a value does not depend on what else was asked for.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

# Each piece is a polynomial through this many points. A table is made a stretch of pieces at a time.
_NODES, _PIECES_PER_UNIT, _PIECES = 7, 24, 72
_POINTS = np.cos(np.pi * (np.arange(_NODES) + 0.5) / _NODES) / 2
_TO_POWERS = np.linalg.inv(np.vander(_POINTS))
_AT_THE_ENDS = np.vander([-0.5, 0.5], _NODES)


def stretch_of_table(
    function: Callable[[np.ndarray], np.ndarray], stretch: int, tolerance: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Coefficients, (outputs, powers, pieces), of a `function` that gives (outputs, values).

    A piece is NaN if at its ends, where interpolation errs most, it is further off than the `tolerance` of
    the function's values there.
    """
    middles = _PIECES * stretch + np.arange(_PIECES) + 0.5
    places = np.exp((middles + np.r_[_POINTS, -0.5, 0.5][:, None]) / _PIECES_PER_UNIT)
    values = function(places.ravel()).reshape(-1, *places.shape)
    inner, ends = values[:, :_NODES], values[:, _NODES:]
    level = inner[:, _NODES // 2, None]  # taken out, so that its rounding is not magnified
    coefficients = _TO_POWERS @ (inner - level)
    coefficients[:, -1:] += level
    sound = (np.abs(_AT_THE_ENDS @ coefficients - ends) <= tolerance(ends)).all(axis=1, keepdims=True)
    return np.where(sound, coefficients, np.nan)


class Places:
    """Where the entries of `x` lie on the lattice: those that are `covered`, within a factor `reach` of 1."""

    def __init__(self, x: np.ndarray, reach: float) -> None:
        self.covered = np.flatnonzero((x > 1 / reach) & (x < reach))
        self.values = x.take(self.covered)
        place = np.log(self.values) * _PIECES_PER_UNIT
        piece = np.floor(place)
        first, last = (int(piece.min()) // _PIECES, int(piece.max()) // _PIECES) if len(piece) else (0, 0)
        self._stretches = range(first, last + 1)
        self._offset, self._index = place - piece - 0.5, piece.astype(np.intp) - first * _PIECES

    def interpolated(self, table: Callable[[int], np.ndarray]) -> np.ndarray:
        """`table(stretch)` is one output's (powers, pieces)."""
        coefficients = np.concatenate(list(map(table, self._stretches)), axis=1)
        total = coefficients[0].take(self._index)
        for row in coefficients[1:]:
            total *= self._offset
            total += row.take(self._index)
        return total
