"""A term's covariance, from standard deviations and correlations to a triangular factor and back.

The parameters are the logs of the standard deviations, and the atanh of partial correlations: that of two
columns given all that follow both. Any values are a covariance, and a singular one is a limit. Correlations
with the last column are thus parameters themselves.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from likely.families.links import LINKS
from likely.kernels.interpreted import numpy_program
from likely.models.mixed.structure import Term
from likely.regression.parameters import Reported, theta
from likely.symbolic import ONE, ZERO, Expr, derivatives, ops

ATANH = LINKS["atanh"]


def correlation_factor(size: int, partials: Mapping[tuple[int, int], Expr]) -> dict[tuple[int, int], Expr]:
    """Upper triangular, from partial correlations on the atanh scale. Each row has length 1."""
    factor = {}
    for i in range(size):
        rest = ONE
        for j in range(size - 1, i, -1):
            factor[i, j], rest = rest * ATANH.inverse(partials[i, j]), rest / ops.cosh(partials[i, j])
        factor[i, i] = rest
    return factor


def covariance_factor(term: Term, values: Sequence[Expr]) -> list[Expr]:
    """Its entries, from each standard deviation and each partial correlation on the atanh scale."""
    rows = correlation_factor(term.size, dict(zip(term.pairs, values)))
    return [values[i] * rows[i, j] for i, j in term.pairs]


def parameters_of(term: Term, factor: np.ndarray) -> np.ndarray:
    """The term's entries of theta, from (batch, size, any) factors of covariances of full rank."""
    upper = triangular(factor[:, ::-1])[:, ::-1, ::-1]
    lengths = np.sqrt(np.cumsum(upper**2, axis=2))
    return np.column_stack(
        [
            np.log(lengths[:, i, -1]) if i == j else np.arcsinh(upper[:, i, j] / lengths[:, i, j - 1])
            for i, j in term.pairs
        ]
    )


def triangular(factor: np.ndarray) -> np.ndarray:
    """The lower triangular factors of the same covariances, with no negative number on the diagonal."""
    lower = np.linalg.qr(factor.mT, mode="r").mT
    return lower * np.where(lower.diagonal(0, 1, 2) < 0, -1.0, 1.0)[:, None, :]


@dataclass(frozen=True)
class Correlations:
    """The block of a term of three columns or more."""

    term: Term

    @property
    def size(self) -> int:
        return len(self.term.pairs) - self.term.size

    def reported(self, first: int) -> list[Reported]:
        size = self.term.size
        pairs, names = self.term.pairs[size:], self.term.names[size:]
        partials = {pair: theta(index) for index, pair in enumerate(pairs, first)}
        rows = correlation_factor(size, partials)

        def log_slope(i: int, j: int) -> Expr:
            later = [partials[row, k] for row in (i, j) for k in range(j + 1, size)]
            return -sum((ops.log(ops.cosh(own)) for own in [partials[i, j], partials[i, j], *later]), ZERO)

        def on_atanh_scale(i: int, j: int) -> Expr:
            # The lengths of the rows' sum and difference give 1 + r and 1 - r with all their digits.
            sums = [
                sum(((rows[i, k] + sign * rows.get((j, k), ZERO)) ** 2 for k in range(i, size)), ZERO)
                for sign in (1.0, -1.0)
            ]
            return 0.5 * (ops.log(sums[0]) - ops.log(sums[1]))

        return [
            Reported(name, index, ATANH, -1.0, 1.0)
            if j == size - 1
            else Reported(
                name, None, ATANH, -1.0, 1.0, expression=on_atanh_scale(i, j), log_slope=log_slope(i, j)
            )
            for index, (name, (i, j)) in enumerate(zip(names, pairs), first)
        ]


class Transformation:
    """Expressions in some `names`, with their first two derivatives."""

    def __init__(self, expressions: tuple[Expr, ...], names: tuple[str, ...]) -> None:
        found = [derivatives(expression, names) for expression in expressions]
        slopes = {(a, i): e for a, (own, _) in enumerate(found) for i, e in enumerate(own) if e is not ZERO}
        bends = {(a, *pair): e for a, (_, own) in enumerate(found) for pair, e in own.items()}
        bends |= {(a, j, i): e for (a, i, j), e in bends.items()}
        self._shape = len(expressions), len(names)
        self._slopes = np.array(list(slopes), int).reshape(-1, 2).T
        self._bends = np.array(list(bends), int).reshape(-1, 3).T
        self._program = numpy_program([*expressions, *slopes.values(), *bends.values()])

    def __call__(self, inputs: Mapping[str, object], count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values (count, expressions), their slopes (count, expressions, names), and what `bent`
        takes."""
        outputs = self._program(inputs)
        table = np.empty((len(outputs), count))
        for row, output in zip(table, outputs):
            row[:] = output
        size, end = self._shape[0], self._shape[0] + self._slopes.shape[1]
        slopes = np.zeros((count, *self._shape))
        slopes[:, *self._slopes] = table[size:end].T
        return table[:size].T, slopes, table[end:].T

    def bent(self, bends: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The sum of the expressions' Hessians, each times its weight."""
        total = np.zeros((len(weights), self._shape[1], self._shape[1]))
        np.add.at(total, (slice(None), *self._bends[1:]), bends * weights[:, self._bends[0]])
        return total


transformation = functools.lru_cache(maxsize=128)(Transformation)
