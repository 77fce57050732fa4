"""Responses that were rounded: each row is one cell of an even grid."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from likely.regression.rows import STATED

# As a share of a cell: ends that were written in decimals lie this near to the grid.
_ON_GRID = 1e-6


class Rounding(NamedTuple):
    """The cells' ends are `origin` plus multiples of `step`."""

    origin: float
    step: float

    @classmethod
    def of(cls, columns: Mapping[str, np.ndarray]) -> Rounding | None:
        """From the response columns of one set of rows; None unless all of them are such cells."""
        if not all(name in columns for name in STATED):
            return None
        lower, upper = (columns[name][0] for name in STATED)
        step = float(upper[0] - lower[0])
        cells = (lower - lower[0]) / step
        off = np.maximum(np.abs((upper - lower) / step - 1), np.abs(cells - np.round(cells)))
        return cls(float(lower[0]), step) if (off < _ON_GRID).all() else None

    def cells_of(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        upper = self.origin + self.step * np.ceil((y - self.origin) / self.step)
        return upper - self.step, upper


def middles(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """The values that rounded rows were rounded to."""
    return (columns[STATED[0]] + columns[STATED[1]]) / 2
