"""Which observations each fold of a cross-validation holds out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from likely.errors import LikelyError

# More observations than this are not dealt out one by one: each goes to a fold at random.
_MOST_DEALT = 20_000_000
# The most folds times rows.
MAX_CELLS = 10_000_000_000


@dataclass(frozen=True)
class Folds:
    """Each entry is a row that a fold holds out, in the order of the folds.

    `held` is the weight that it takes from the row, and `counted` how many times its log-likelihood counts.
    They differ in leave-one-out, where one fold stands for all repeats of a row. `group` is the entry's unit
    if rows are held out in groups; otherwise each of its repeats is a unit.
    """

    count: int
    fold: np.ndarray
    row: np.ndarray
    held: np.ndarray
    counted: np.ndarray
    group: np.ndarray | None

    @cached_property
    def firsts(self) -> np.ndarray:
        """Where each fold's entries start, and then where the last one's end."""
        return np.searchsorted(self.fold, np.arange(self.count + 1))

    @property
    def repeats(self) -> np.ndarray:
        """Of each unit."""
        return self.counted if self.group is None else np.ones(self.group.max() + 1)

    def part(self, first: int, last: int) -> Folds:
        """These folds, numbered from 0."""
        own = slice(self.firsts[first], self.firsts[last])
        group = None if self.group is None else self.group[own]
        return Folds(
            last - first, self.fold[own] - first, self.row[own], self.held[own], self.counted[own], group
        )

    def training_weights(self, weights: np.ndarray | None, length: int) -> np.ndarray:
        """(folds, rows), from the rows' own weights."""
        kept = np.ones((self.count, length)) if weights is None else np.repeat(weights, self.count, axis=0)
        kept[self.fold, self.row] -= self.held
        return kept


def whole_groups(groupings: Sequence[np.ndarray]) -> np.ndarray:
    """Codes of the smallest sets of rows that split no level of any grouping."""
    joined = np.unique(groupings[0], return_inverse=True)[1]
    for codes in groupings[1:]:
        others = np.unique(codes, return_inverse=True)[1] + joined.max() + 1
        links = sparse.coo_array((np.ones(len(codes), bool), (joined, others)), (others.max() + 1,) * 2)
        joined = connected_components(links, directed=False)[1][joined]
    return joined


def make_folds(
    length: int,
    frequencies: np.ndarray | None,
    groups: np.ndarray | None,
    wanted: int | str,
    rng: np.random.Generator,
) -> Folds:
    """`wanted` is a number of folds or "loo". With fewer units than folds, each is a fold of its own."""
    weights = np.ones(length) if frequencies is None else frequencies
    rows = np.flatnonzero(weights)
    if groups is not None:
        groups = np.unique(groups[rows], return_inverse=True)[1]
    units = int(weights.sum() if groups is None else groups.max() + 1)
    if units < 2:
        raise LikelyError("One row, or one group, cannot be split into folds.")
    count = units if isinstance(wanted, str) else min(wanted, units)
    if (fits := len(rows) if count == units and groups is None else count) * length > MAX_CELLS:
        raise LikelyError(
            f"{fits:,} fits of {length:,} rows are more than {MAX_CELLS:,} rows in all, the limit.",
            "Use fewer folds, such as folds=10.",
        )
    if count == units and groups is None:
        return Folds(len(rows), np.arange(len(rows)), rows, np.ones(len(rows)), weights[rows], None)
    if groups is None and frequencies is not None:
        held = _shared_out(frequencies.astype(np.int64), count, rng)
        fold, row = np.nonzero(held)
        return Folds(count, fold, row, held[fold, row] * 1.0, held[fold, row] * 1.0, None)
    dealt = _dealt(units, count, rng)
    fold = dealt if groups is None else dealt[groups]
    order = np.argsort(fold, kind="stable")
    held = weights[rows[order]]
    return Folds(count, fold[order], rows[order], held, held, None if groups is None else groups[order])


def _dealt(units: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each unit, as evenly as can be. Short integers sort in linear time."""
    return rng.permutation(np.resize(np.arange(count, dtype=np.min_scalar_type(count)), units))


def _shared_out(frequencies: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """How many repeats of each row each fold holds: (folds, rows)."""
    if frequencies.sum() > _MOST_DEALT:
        return rng.multinomial(frequencies, np.full(count, 1 / count)).T
    length = len(frequencies)
    cells = _dealt(frequencies.sum(), count, rng).astype(np.intp) * length + np.repeat(
        np.arange(length), frequencies
    )
    return np.bincount(cells, minlength=count * length).reshape(count, length)
