"""The factor of H = I + L' Z' W Z L, the precision of the standardised effects given the rows.

The first tier's block is diagonal in small blocks, and is eliminated. Nested tiers stay so, and follow one by
one. What crossed ones leave is dense (Bates, Alday and Kokandakar 2025, arXiv 2505.11674).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from likely.models.mixed.crossing import crossing_of
from likely.models.mixed.layout import Blocks, Layout, Vectors
from likely.models.mixed.small import inverse_root, log_determinant, plus_identity, times, transposed


def scaled(factors: Sequence[np.ndarray], vectors: Vectors) -> Vectors:
    """L v"""
    return [times(factor, own) for factor, own in zip(factors, vectors)]


def standardised(factors: Sequence[np.ndarray], vectors: Vectors) -> Vectors:
    """L' v"""
    return [times(transposed(factor), own) for factor, own in zip(factors, vectors)]


def between(left: np.ndarray, matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A' M B"""
    if matrices.shape[:2] == (1, 1):
        return matrices * (left * right)
    return times(transposed(left), times(matrices, right))


class Cholesky:
    """`products` is Z' W Z. Where H is not positive definite, that unit's `log_determinant` is NaN.

    Given the later tiers, a tier's effects have the covariance `roots' roots`, and fall by `regressions`
    times those.
    """

    def __init__(self, layout: Layout, products: Blocks, factors: Sequence[np.ndarray]) -> None:
        self.layout, self.products, self.factors = layout, products, factors
        left = {(s, t): between(factors[s], block, factors[t]) for (s, t), block in products.items()}
        count = len(factors)
        for s in range(count):
            plus_identity(left[s, s])
        self.roots: list[np.ndarray] = []
        self.regressions: Blocks = {}
        self.log_determinant = np.zeros(1)
        for s in range(count if layout.nested else 1):
            self.roots.append(root := inverse_root(left[s, s]))
            self.log_determinant = self.log_determinant - 2 * layout.units[s].totals(log_determinant(root))
            reduced = {}
            for t in range(s + 1, count):
                own = layout.cells[s, t].first.spread(root)
                reduced[t] = times(own, left[s, t])
                self.regressions[s, t] = times(transposed(own), reduced[t])
            for t in reduced if layout.nested else ():
                for v in range(t, count):
                    removed = layout.cells[s, t].second.totals(times(transposed(reduced[t]), reduced[v]))
                    left[t, v] = left[t, v] - removed
        self.rest = None if layout.nested else crossing_of(layout).factor(left, reduced)
        if self.rest is not None:
            self.log_determinant = self.log_determinant + self.rest.log_determinant[:, None]

    def solve(self, vectors: Vectors) -> Vectors:
        cells, found = self.layout.cells, list(vectors)
        for (s, t), regression in self.regressions.items():
            _, first, second = cells[s, t]
            found[t] = found[t] - second.totals(times(transposed(regression), first.spread(found[s])))
        if self.rest is not None:
            found[1:] = self.rest.solve(found[1:])
        found[: len(self.roots)] = map(times, self.roots, found)
        return self._substituted_back(found)

    def draw(self, rng: np.random.Generator) -> Vectors:
        """From the normal distribution that has this precision."""
        found = [rng.standard_normal(own.shape) for own in self.layout.zeros(self.factors[0].shape[2])]
        if self.rest is not None:
            found[1:] = self.rest.solve(found[1:], half=True)
        return self._substituted_back(found)

    def _substituted_back(self, found: Vectors) -> Vectors:
        for s, root in reversed(list(enumerate(self.roots))):
            found[s] = times(transposed(root), found[s])
            for t in range(s + 1, len(found)):
                _, first, second = self.layout.cells[s, t]
                found[s] = found[s] - first.totals(times(self.regressions[s, t], second.spread(found[t])))
        return found

    @cached_property
    def inverse(self) -> Blocks:
        """Only in the cells that have rows (Takahashi's equations)."""
        cells, count = self.layout.cells, len(self.factors)
        found = {} if self.rest is None else self.rest.inverse(self.regressions)
        for s, root in reversed(list(enumerate(self.roots))):
            later = range(s + 1, count)
            for v in later if self.rest is None else ():
                found[s, v] = np.zeros(self.regressions[s, v].shape)
                for t in later:
                    known = found[t, v] if t <= v else transposed(found[v, t])
                    found[s, v] -= times(self.regressions[s, t], cells[s, min(t, v)].second.spread(known))
            found[s, s] = times(transposed(root), root)
            for t in later:
                found[s, s] -= cells[s, t].first.totals(
                    times(found[s, t], transposed(self.regressions[s, t]))
                )
        return found

    def determinant_slopes(self) -> list[np.ndarray]:
        """Of half the log determinant, in each tier's factor: (members, size, size)."""
        found = [np.zeros((factor.shape[2], *factor.shape[:2])) for factor in self.factors]
        for (s, t), block in self.products.items():
            inverse = self.inverse[s, t]
            found[s] += np.einsum("ikmc,jkmc->mij", times(block, self.factors[t]), inverse)
            if s != t:
                found[t] += np.einsum("ikmc,kjmc->mij", times(transposed(block), self.factors[s]), inverse)
        return found

    def covariance(self) -> Blocks:
        """Of the effects themselves: L H^-1 L'."""
        factors = [transposed(factor) for factor in self.factors]
        return {(s, t): between(factors[s], block, factors[t]) for (s, t), block in self.inverse.items()}
