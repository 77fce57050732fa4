"""Least squares on the dummy columns of some factors, which are never written out."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from likely.kernels import map_blocks

# The error of a solution's sum of squares is about the square of this, as a share of the column's own.
EXACT = 1e-9
# A residual that is this share of its column's variation, or of its size, is no residual.
_SPANNED, _ROUNDING = 1e-7, 1e-14
_MOST_STEPS = 10_000
# From so many rows on, threads pay. A table of two factors with up to so many cells is written out.
MANY_ROWS, _SMALL_TABLE = 100_000, 20_000
# Beside the largest factor, up to so many levels of three or more have their rank worked out.
_MOST_RANKED = 3000
# On the scale of correlations, a pivot that is the rounding of 0.
_NO_PIVOT = 1e-9


class Factors:
    """Effects are one array, (any, levels), in which each factor has its own of the `places`."""

    def __init__(self, codes: Sequence[np.ndarray], counts: Sequence[int] | None = None) -> None:
        self.codes = [np.ascontiguousarray(own, np.intp) for own in codes]
        self.counts = list(counts or (int(own.max()) + 1 for own in self.codes))
        ends = np.cumsum([0, *self.counts]).tolist()
        self.places, self.size = [slice(*pair) for pair in itertools.pairwise(ends)], ends[-1]
        self.largest = int(np.argmax(self.counts))
        self.others = [i for i in range(len(self.codes)) if i != self.largest]

    def by_row(self, effects: np.ndarray) -> np.ndarray:
        """The sum of each row's effects."""
        first, *others = (
            effects[..., place].take(own, axis=-1) for place, own in zip(self.places, self.codes)
        )
        for other in others:
            first += other
        return first

    def totals(self, values: np.ndarray) -> np.ndarray:
        """From (any, rows) to (any, levels)."""
        found = np.empty((len(values), self.size))

        def fill(task: tuple[int, int]) -> None:
            row, factor = task
            found[row, self.places[factor]] = self._summing[factor] @ values[row]

        tasks = list(itertools.product(range(len(values)), range(len(self.codes))))
        if values.shape[1] > MANY_ROWS:
            map_blocks(fill, tasks)
        else:
            for row, factor in tasks:
                found[row, self.places[factor]] = np.bincount(
                    self.codes[factor], values[row], self.counts[factor]
                )
        return found

    @cached_property
    def _summing(self) -> list[sparse.csc_array]:
        """These let other threads run, as `bincount` does not."""
        ones, starts = np.ones(len(self.codes[0])), np.arange(len(self.codes[0]) + 1, dtype=np.int32)
        return [
            sparse.csc_array((ones, own, starts), (count, len(ones)))
            for own, count in zip(self._narrow, self.counts)
        ]

    @cached_property
    def _narrow(self) -> list[np.ndarray]:
        return [own.astype(np.int32) for own in self.codes]

    def crossed(self, first: int, second: int, weights: np.ndarray) -> np.ndarray | sparse.coo_array:
        """The total weight of each two levels."""
        shape = self.counts[first], self.counts[second]
        if shape[0] * shape[1] <= max(len(weights), _SMALL_TABLE):
            cells = self.codes[first] * shape[1] + self.codes[second]
            return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        table = sparse.coo_array(shape)
        table.data, table.coords = weights, (self._narrow[first], self._narrow[second])
        return table

    def components(self, present: np.ndarray, among: Sequence[int]) -> np.ndarray:
        """A label for each level. Levels that no chain of `present` rows joins have different ones."""
        first, *others = (self.codes[i][present] + self.places[i].start for i in among)
        labels = np.arange(self.size)
        if not others:
            return labels
        # Each row links its levels. Some rows settle nearly all, and the rest are then checked at once.
        step = max(1, len(first) // (8 * self.size))
        heads, tails = np.tile(first[::step], len(others)), np.concatenate([own[::step] for own in others])
        while len(heads):
            graph = sparse.coo_array(
                (np.ones(len(heads), bool), (labels[heads], labels[tails])), (self.size,) * 2
            )
            labels = csgraph.connected_components(graph, directed=False)[1][labels]
            apart = [np.flatnonzero(labels[first] != labels[own]) for own in others]
            heads, tails = (
                first[np.concatenate(apart)],
                np.concatenate([own[rows] for own, rows in zip(others, apart)]),
            )
        return labels

    def rank(self, present: np.ndarray) -> int:
        """How many effects the `present` rows identify. It may be overstated unless `has_known_rank`."""
        seen = self.totals(present[None] * 1.0)[0] > 0
        if len(self.codes) > 2 and self.has_known_rank:
            return (
                int(seen[self.places[self.largest]].sum())
                + NormalEquations(self, present * 1.0).rank_of_rest()
            )
        rank = int(seen.sum())
        order = [self.largest, *self.others]
        for position, factor in enumerate(order[1:], 1):
            labels = (
                self.components(present, (earlier, factor))[self.places[factor]]
                for earlier in order[:position]
            )
            rank -= max(len(np.unique(own[seen[self.places[factor]]])) for own in labels)
        return rank

    @property
    def has_known_rank(self) -> bool:
        return len(self.codes) < 3 or self.size - self.counts[self.largest] <= _MOST_RANKED


class NormalEquations:
    """Those of the effects, for rows with these `weights`.

    The largest factor is eliminated. What is left is solved by conjugate gradients, which need no constraint
    on effects that are not identified.
    """

    def __init__(self, factors: Factors, weights: np.ndarray, diagonal: np.ndarray | None = None) -> None:
        self.factors, self.diagonal = (
            factors,
            factors.totals(weights[None])[0] if diagonal is None else diagonal,
        )
        self.inverse = np.divide(1, self.diagonal, out=np.zeros(factors.size), where=self.diagonal > 0)
        pairs = itertools.combinations([factors.largest, *factors.others], 2)
        self._crossed = {pair: factors.crossed(*pair, weights) for pair in pairs}
        self._first = factors.places[factors.largest]

    def _onto_first(self, effects: np.ndarray) -> np.ndarray:
        places, first = self.factors.places, self.factors.largest
        parts = (self._crossed[first, other] @ effects[places[other]] for other in self.factors.others)
        return functools.reduce(np.add, parts)

    def _from_first(self, first: np.ndarray) -> np.ndarray:
        found = np.zeros(self.factors.size)
        for other in self.factors.others:
            found[self.factors.places[other]] = (
                _transposed(self._crossed[self.factors.largest, other]) @ first
            )
        return found

    def _schur(self, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reduced matrix times effects of the other factors, and the first's that go with those."""
        places, first = self.factors.places, -self.inverse[self._first] * self._onto_first(effects)
        found = self.diagonal * effects + self._from_first(first)
        for one, two in itertools.combinations(self.factors.others, 2):
            found[places[one]] += self._crossed[one, two] @ effects[places[two]]
            found[places[two]] += _transposed(self._crossed[one, two]) @ effects[places[one]]
        return found, first

    def solve(self, totals: np.ndarray, negligible: np.ndarray) -> np.ndarray:
        """For each row of `totals`, until what its sum of squares has yet to gain is `negligible`."""
        tasks = list(zip(totals, np.broadcast_to(negligible, len(totals))))
        if len(self.factors.codes[0]) > MANY_ROWS:
            return np.array(map_blocks(lambda task: self._solve(*task), tasks)).reshape(totals.shape)
        return np.array([self._solve(*task) for task in tasks]).reshape(totals.shape)

    def _solve(self, totals: np.ndarray, negligible: float) -> np.ndarray:
        effects = np.zeros(len(totals))
        effects[self._first] = self.inverse[self._first] * totals[self._first]
        if not self.factors.others or not totals**2 @ self.inverse > negligible:
            return effects
        residual = totals - self._from_first(effects[self._first])
        residual[self._first] = 0.0
        direction, last = np.zeros(len(totals)), np.inf
        for _ in range(_MOST_STEPS):
            scaled = self.inverse * residual
            if not (size := residual @ scaled) > negligible:
                break
            direction, last = scaled + size / last * direction, size
            product, first = self._schur(direction)
            # What is left lies along effects that are not identified, where it is rounding.
            if not (curvature := direction @ product) > _NO_PIVOT**1.5 * (direction**2 @ self.diagonal):
                break
            effects += size / curvature * direction
            effects[self._first] += size / curvature * first
            residual -= size / curvature * product
        return effects

    def rank_of_rest(self) -> int:
        factors = self.factors
        blocks = {pair: sparse.csr_array(table) for pair, table in self._crossed.items()}
        blocks |= {(two, one): table.T for (one, two), table in blocks.items()}
        blocks |= {(i, i): sparse.diags_array(self.diagonal[factors.places[i]]) for i in factors.others}
        across = sparse.hstack([blocks[factors.largest, other] for other in factors.others])
        rest = sparse.block_array([[blocks[one, two] for two in factors.others] for one in factors.others])
        reduced = (rest - across.T @ sparse.diags_array(self.inverse[self._first]) @ across).toarray()
        scale = np.sqrt(np.concatenate([self.inverse[factors.places[i]] for i in factors.others]))
        reduced *= np.outer(scale, scale)
        return int(linalg.lapack.dpstrf(reduced, tol=_NO_PIVOT)[2]) * bool(
            reduced.diagonal().max() > _NO_PIVOT
        )


def _transposed(table: np.ndarray | sparse.coo_array) -> np.ndarray | sparse.coo_array:
    """SciPy's own checks every entry again."""
    if isinstance(table, np.ndarray):
        return table.T
    turned = sparse.coo_array(table.shape[::-1])
    turned.data, turned.coords = table.data, table.coords[::-1]
    return turned


def regressed(factors: Factors, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and the residuals of (any, rows) on all the dummies."""
    normal, place = NormalEquations(factors, np.ones(columns.shape[1])), factors.places[factors.largest]
    # A first sweep, so that the tolerance is of a column's variation and not of its distance from 0.
    effects = np.zeros((len(columns), factors.size))
    effects[:, place] = (factors.totals(columns) * normal.inverse)[:, place]
    left = columns - effects[:, place].take(factors.codes[factors.largest], axis=1)
    squares = np.vecdot(left, left)
    if factors.others:
        more = normal.solve(factors.totals(left), (EXACT / 100) ** 2 * squares)
        effects, left = effects + more, left - factors.by_row(more)
    # What is left of a column that the effects span is rounding.
    left[
        np.vecdot(left, left) < np.maximum(_SPANNED**2 * squares, _ROUNDING**2 * np.vecdot(columns, columns))
    ] = 0.0
    return effects, left
