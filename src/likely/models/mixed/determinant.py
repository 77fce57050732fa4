"""The derivatives of log |V| by the entries of the factors, for a normal model.

With C = H^-1 and P = Z' V^-1 Z, the second derivative by the entries (i, j) and (k, l) is twice the sum, over
all pairs of groups, of P[i, k] C[j, l] - PL[i, l] PL[k, j]. One grouping has no pairs but each group with
itself. With more, the sum needs all of C, and differences of the gradient do not.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from likely.models.mixed.cholesky import Cholesky
from likely.models.mixed.small import plus_identity, times, transposed
from likely.models.mixed.structure import Entry

# Steps of differences, as shares of a standard deviation.
_CENTRAL, _FORWARD = 1e-4, 1e-6
# Up to so many rows, a batch of differences takes little longer than one evaluation.
_FEW_ROWS = 2000
# Effects that the rows determine to less than this share leave too few digits in I - C.
_SEEN = 1e-5


class Determinant:
    """At the `values` of these entries. `factor_at` takes any others, for the same members in turn."""

    def __init__(
        self,
        factor: Cholesky,
        values: np.ndarray,
        entries: Sequence[Entry],
        factor_at: Callable[[np.ndarray], Cholesky],
    ) -> None:
        self.factor, self.values, self.entries, self._factor_at = factor, values, entries, factor_at
        self.layout = factor.layout
        self.slopes = self._slopes(factor)
        self._tiers, self._rows, self._columns = np.array(
            [(self.layout.tier_of[g], i, j) for g, i, j in entries]
        ).T

    def _slopes(self, factor: Cholesky) -> np.ndarray:
        return 2 * self.layout.at_entries(factor.determinant_slopes(), self.entries)

    def bends(self, roughly: bool) -> np.ndarray:
        """`roughly` leaves out the pairs of groups that share no rows, which is good enough to search by."""
        count, size = self.values.shape
        if len(self.layout.tiers) == 1:
            return self._of_one_grouping()
        if self.layout.length <= _FEW_ROWS:
            return self._symmetric(self._central_differences())
        bends = self._from_cells() if roughly else np.zeros((count, size, size))
        known = self._put_among_crossed(bends)
        if not roughly:
            rest = np.delete(np.arange(size), known)
            bends[:, rest] = found = self._forward_differences(rest)
            bends[:, known[:, None], rest] = found[:, :, known].mT
        return self._symmetric(bends)

    @staticmethod
    def _symmetric(bends: np.ndarray) -> np.ndarray:
        return 0.5 * (bends + bends.mT)

    def _summed(self, s: int, t: int, *blocks: np.ndarray) -> np.ndarray:
        """From P, C, PL and the mirror image of PL, in the cells of two tiers."""
        mine, theirs = self._tiers == s, self._tiers == t
        i, j, k, m = (
            self._rows[mine, None],
            self._columns[mine, None],
            self._rows[theirs],
            self._columns[theirs],
        )
        first, second = (np.einsum("ijmg,klmg->mijkl", *pair) for pair in (blocks[:2], blocks[2:]))
        return 2 * (first[:, i, k, j, m] - second[:, i, m, k, j])

    def _of_one_grouping(self) -> np.ndarray:
        products, inverse = self.factor.products[0, 0], self.factor.inverse[0, 0]
        explained = times(products, self.factor.factors[0])
        slopes = times(explained, inverse)
        return self._summed(0, 0, products - times(slopes, transposed(explained)), inverse, slopes, slopes)

    def _from_cells(self) -> np.ndarray:
        """By L' P L = I - C."""
        bends = np.zeros((*self.values.shape, self.values.shape[1]))
        factors = (np.nan_to_num(np.moveaxis(own[..., 0], 2, 0)) for own in self.factor.factors)
        inverses = [np.linalg.pinv(own).transpose(2, 1, 0)[..., None] for own in factors]
        for (s, t), inverse in self.factor.inverse.items():
            seen = plus_identity(-inverse) if s == t else -inverse
            slopes, mirrored = times(inverses[s], seen), times(inverses[t], transposed(seen))
            found = self._summed(s, t, times(slopes, transposed(inverses[t])), inverse, slopes, mirrored)
            mine, theirs = (np.flatnonzero(self._tiers == own) for own in (s, t))
            bends[:, mine[:, None], theirs], bends[:, theirs[:, None], mine] = found, found.mT
        return bends

    def _put_among_crossed(self, bends: np.ndarray) -> np.ndarray:
        """Exactly, for the tiers of one effect whose part of C is dense already. Gives their entries."""
        if (rest := self.factor.rest) is None:
            return np.zeros(0, int)
        traces = {
            a: self.factor.inverse[s, s][0, 0].sum(axis=1)
            for a, s in enumerate(self._tiers.tolist())
            if s
            and self.layout.tiers[s].size == 1
            and (self.factor.inverse[s, s].mean(axis=3) < 1 - _SEEN).all()
        }
        for a, b in ((a, b) for a in traces for b in traces if a <= b):
            total = -2 * rest.squares_of_inverse(*sorted(self._tiers[[a, b]]))
            if a == b:
                total += 3 * traces[a] - self.layout.tiers[self._tiers[a]].groups.count
            bends[:, a, b] = bends[:, b, a] = 2 * total / (self.values[:, a] * self.values[:, b])
        return np.array(list(traces), int)

    def _moves(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """A step in each entry, (entries, members, entries), and its length."""
        factor = self.factor
        units = [
            np.sqrt(
                (factor.factors[s][i, :, :, 0] ** 2).sum(axis=0)
                + 1 / factor.products[s, s][i, i].mean(axis=1)
            )
            for s, i in zip(self._tiers, self._rows)
        ]
        steps = np.where(np.isfinite(units), units, 1.0)[:, :, None] * share
        return steps * np.eye(len(steps))[:, None], steps

    def _slopes_after(self, moves: np.ndarray) -> np.ndarray:
        return self._slopes(self._factor_at((self.values + moves).reshape(-1, moves.shape[2]))).reshape(
            moves.shape
        )

    def _central_differences(self) -> np.ndarray:
        moves, steps = self._moves(_CENTRAL)
        ahead, behind = np.split(self._slopes_after(np.concatenate([moves, -moves])), 2)
        return ((ahead - behind) / (2 * steps)).swapaxes(0, 1)

    def _forward_differences(self, among: np.ndarray) -> np.ndarray:
        moves, steps = self._moves(_FORWARD)
        ahead = np.concatenate([self._slopes_after(moves[[a]]) for a in among])
        return ((ahead - self.slopes) / steps[among]).swapaxes(0, 1)
