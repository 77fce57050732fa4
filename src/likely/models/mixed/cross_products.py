"""What a normal model needs of its rows: products within groups, made in one pass.

With the data D = [X y], and V = I + Z L L' Z' as the covariance of the rows over that of their errors, the
likelihood depends on log |V| and on the form D' V^-1 D alone. A step then costs groups, and not rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likely.models.mixed.cholesky import Cholesky, scaled, standardised
from likely.models.mixed.determinant import Determinant
from likely.models.mixed.layout import Blocks, Layout, Vectors, sloped
from likely.models.mixed.structure import Entry
from likely.optimize import pick
from likely.regression.centred_design import Matrix

# Where the effects explain all but this share of a column, differences of products have lost too many digits.
_CANCELLED = 1e-5


def _members(array: np.ndarray, members: np.ndarray) -> np.ndarray:
    return array if array.shape[-2] == 1 else array[..., members, :]


@dataclass(frozen=True)
class CrossProducts:
    """Z'WZ as `effects`, Z'WD as `mixed`, and D'WD as `data`, for each set or for all alike."""

    layout: Layout
    matrix: Matrix
    response: np.ndarray
    weights: np.ndarray | None
    effects: Blocks
    mixed: Vectors
    data: np.ndarray

    @classmethod
    def of(
        cls, layout: Layout, matrix: Matrix, response: np.ndarray, weights: np.ndarray | None
    ) -> CrossProducts:
        each = np.ones((1, layout.length)) if weights is None else weights
        weighted = response if weights is None else response * weights
        sets = max(len(weighted), len(matrix.dense))
        mixed = []
        for tier in layout.tiers:
            mixed.append(own := np.empty((tier.size, matrix.size + 1, sets, tier.groups.count)))
            for target, slope in zip(own, tier.slopes):
                for j, totals in enumerate(tier.groups.products(matrix, sloped(each, slope))):
                    target[j] = totals
                target[-1] = tier.groups.totals(sloped(weighted, slope))
        data = np.empty((sets, matrix.size + 1, matrix.size + 1))
        data[:, :-1, :-1] = matrix.gram(weights, matrix)
        data[:, -1, :-1] = data[:, :-1, -1] = matrix.project(weighted)
        data[:, -1, -1] = np.vecdot(weighted, response)
        return cls(
            layout, matrix, response, weights, layout.cross_products({(0, 0): each}, len(each)), mixed, data
        )

    def factor(self, factors: Sequence[np.ndarray], members: np.ndarray) -> Cholesky:
        return Cholesky(
            self.layout, {pair: _members(own, members) for pair, own in self.effects.items()}, factors
        )


def _products(left: Vectors, right: Vectors) -> np.ndarray:
    """From (effects, a, members, groups) and (effects, b, members, groups) to (members, a, b)."""
    parts = [(a.swapaxes(1, 2) @ b.transpose(0, 2, 3, 1)).sum(axis=0) for a, b in zip(left, right)]
    return sum(parts[1:], parts[0])


class Forms:
    """The `log_determinant` and the `form`, (members, columns, columns), at the `values` of these entries."""

    def __init__(
        self, products: CrossProducts, values: np.ndarray, members: np.ndarray, entries: Sequence[Entry]
    ) -> None:
        self.products, self.values, self.members, self.entries = products, values, members, entries
        self.layout = layout = products.layout
        self.factors = layout.factors(values, entries)
        self.factor = products.factor(self.factors, members)
        self.log_determinant = self.factor.log_determinant.sum(axis=1)
        self._mixed = [_members(own, members) for own in products.mixed]
        sides, whole = standardised(self.factors, self._mixed), pick(products.data, members)
        self._standard = self.factor.solve(sides)
        self.form = whole - _products(sides, self._standard)
        self._cancelled = bool((self.form.diagonal(0, 1, 2) < _CANCELLED * whole.diagonal(0, 1, 2)).any())
        if self._cancelled:
            self.form = self._form_from_rows()

    def _form_from_rows(self) -> np.ndarray:
        """The penalised sum of squares of the residuals themselves."""
        products, members = self.products, self.members
        (fitted,) = self.layout.to_rows(scaled(self.factors, self._standard))
        fitted[:-1] -= pick(products.matrix.spread_out(), members).swapaxes(0, 1)
        fitted[-1] -= pick(products.response, members)
        weighted = fitted if products.weights is None else fitted * pick(products.weights, members)
        return _products([weighted[None], *self._standard], [fitted[None], *self._standard])

    def _projected(self, mixed: Vectors, standard: Vectors | None = None) -> tuple[Vectors, Vectors]:
        """From Z'v, both Z' V^-1 v and its product with L'."""
        factors, factor = self.factors, self.factor
        standard = factor.solve(standardised(factors, mixed)) if standard is None else standard
        left = [
            a - b for a, b in zip(mixed, self.layout.multiplied(factor.products, scaled(factors, standard)))
        ]
        if not self._cancelled:
            return left, standard
        # One step of iterative refinement restores the digits.
        step = factor.solve([a - b for a, b in zip(standardised(factors, left), standard)])
        moved = self.layout.multiplied(factor.products, scaled(factors, step))
        return [a - b for a, b in zip(left, moved)], [a + b for a, b in zip(standard, step)]

    @cached_property
    def _residuals(self) -> tuple[Vectors, Vectors]:
        return self._projected(self._mixed, self._standard)

    @cached_property
    def _places(self) -> list[tuple[int, int, int]]:
        return [(self.layout.tier_of[grouping], row, column) for grouping, row, column in self.entries]

    def form_slopes(self) -> np.ndarray:
        """(members, entries, columns, columns)"""
        left, standard = self._residuals
        half = np.array(
            [left[s][i].swapaxes(0, 1) @ standard[s][j].transpose(1, 2, 0) for s, i, j in self._places]
        )
        return -(half + half.mT).swapaxes(0, 1)

    def form_bends(self, columns: np.ndarray) -> np.ndarray:
        """The Hessian of the trace of K' form K, for K of (members, columns, any): (members, entries,
        entries)."""
        left, standard = (
            [(columns.mT @ own.swapaxes(1, 2)).swapaxes(1, 2) for own in vectors]
            for vectors in self._residuals
        )
        # The derivative of V by an entry, times V^-1 D K, is Z times these.
        moves = [np.zeros((len(own), len(self.entries), *own.shape[1:])) for own in left]
        for a, (s, i, j) in enumerate(self._places):
            moves[s][:, a] = self.factors[s][:, j, None] * left[s][i]
            moves[s][i, a] += standard[s][j]
        projected = self._projected(self.layout.multiplied(self.factor.products, moves))[0]
        bends = np.sum([np.einsum("dakmg,dbkmg->mab", a, b) for a, b in zip(moves, projected)], axis=0)
        squares = [np.einsum("ikmg,jkmg->mij", own, own) for own in left]
        for s, (among, rows, across) in enumerate(self._by_tier):
            bends[:, among[:, None], among] -= squares[s][:, rows[:, None], rows] * (
                across[:, None] == across
            )
        return 2 * bends

    @cached_property
    def _by_tier(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The positions, rows and columns of each tier's entries."""
        tier, rows, columns = np.array(self._places).T
        found = (np.flatnonzero(tier == s) for s in range(len(self.factors)))
        return [(among, rows[among], columns[among]) for among in found]

    def determinant(self) -> Determinant:
        def factor_at(values: np.ndarray) -> Cholesky:
            members = np.tile(self.members, len(values) // len(self.members))
            return self.products.factor(self.layout.factors(values, self.entries), members)

        return Determinant(self.factor, self.values, self.entries, factor_at)
