"""How far fitted probabilities lie from uniform: Anderson-Darling, Kolmogorov-Smirnov and chi-square.

A count or a censored value stands for a stretch of probability. It is spread evenly over that stretch, as in
Czado, Gneiting and Held (2009), so that the statistics depend on the data alone.
"""

from __future__ import annotations

import functools

import numpy as np
from scipy import special

# Log odds at which stretches are added up: steps of 0.025 in the middle, and as far out as a float reaches.
_GRID = 2 * np.sinh(np.linspace(-6.5, 6.5, 1025))
# A stretch of less probability than this counts as a point: its density would drown the others' in rounding.
_POINT = 1e-7


def bins_for(length: int) -> int:
    """Moore's (1986) 2 n^0.4 equally likely bins, with at least five values expected in each."""
    return max(2, min(round(2 * length**0.4), length // 5))


def distances(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """(sets, tests), from the log odds at the ends of each row's stretch. Points have one array for both."""
    length = lower.shape[1]
    return _of_points(np.sort(lower, axis=1)) if lower is upper else _of_shares(_shares(lower, upper), length)


def probabilities_at(positions: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The fitted probability that has a share `positions` of the first set's rows below it."""
    length = lower.shape[1]
    if lower is upper:
        return special.expit(np.sort(lower[0])[(positions * length).astype(int)])
    shares = np.maximum.accumulate(_shares(lower, upper)[0])
    return np.interp(positions, shares, special.expit(_grid(length)[0]))


def _of_points(odds: np.ndarray) -> np.ndarray:
    length = odds.shape[1]
    ranks, bins = np.arange(1, length + 1), bins_for(length)
    below, above = special.log_expit(odds), special.log_expit(-odds)
    anderson = -length - (below + above[:, ::-1]) @ (2 * ranks - 1) / length
    shares = np.exp(below)
    kolmogorov = np.abs(shares - (ranks - 0.5) / length).max(axis=1) + 0.5 / length
    cells = np.minimum(np.nan_to_num(shares) * bins, bins - 1).astype(np.intp)
    return np.column_stack([anderson, kolmogorov, _chi_square(_totals(cells, None, bins), length)])


def _of_shares(shares: np.ndarray, length: int) -> np.ndarray:
    grid, edges = _grid(length)
    gaps = shares - special.expit(grid)
    # Anderson and Darling's weight, du / (u (1 - u)), is a plain step in the log odds.
    anderson = length * np.trapezoid(gaps**2, grid)
    counts = length * np.diff(shares[:, edges], prepend=0.0, append=1.0)
    return np.column_stack([anderson, np.abs(gaps).max(axis=1), _chi_square(counts, length)])


def _chi_square(counts: np.ndarray, length: int) -> np.ndarray:
    expected = length / counts.shape[1]
    return ((counts - expected) ** 2).sum(axis=1) / expected


@functools.lru_cache(maxsize=16)
def _grid(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Log odds, and the positions among them of the edges of the chi-square test's bins."""
    edges = special.logit(np.arange(1, bins_for(length)) / bins_for(length))
    grid = np.union1d(_GRID, edges)
    return grid, np.searchsorted(grid, edges)


def _shares(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The share of each set's rows that lies below each point of the grid."""
    grid = _grid(lower.shape[1])[0]
    start = special.expit(lower)
    width = special.expit(upper) - start
    point = ~(width > _POINT)
    nearer = np.where(np.abs(lower) < np.abs(upper), lower, upper)
    first, last = (np.searchsorted(grid, np.where(point, nearer, end)) for end in (lower, upper))
    # From `first` a row adds (u - start) / width, and from `last` on it adds 1.
    slope = np.where(point, 0.0, 1 / width)
    cells = len(grid) + 1
    slopes = _totals(first, slope, cells) - _totals(last, slope, cells)
    levels = _totals(last, 1 + slope * start, cells) - _totals(first, slope * start, cells)
    total = levels.cumsum(axis=1)[:, :-1] + slopes.cumsum(axis=1)[:, :-1] * special.expit(grid)
    return total / lower.shape[1]


def _totals(cells: np.ndarray, values: np.ndarray | None, count: int) -> np.ndarray:
    """For each set, the sum of `values` in each of `count` cells."""
    codes = cells + count * np.arange(len(cells))[:, None]
    totals = np.bincount(codes.ravel(), None if values is None else values.ravel(), len(cells) * count)
    return totals.reshape(-1, count)
