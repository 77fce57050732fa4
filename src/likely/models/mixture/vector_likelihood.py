"""The likelihood of a mixture of normal vectors.

Its gradient is the expected score, were the components seen, and its Hessian is their expected curvature plus
the covariance of that score (Louis 1982).
"""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

import numpy as np

from likely.families.mixture import VectorMixture
from likely.kernels import gram, map_blocks, worth_compiling
from likely.models.normals import LOG_2PI, Linear, Moments, Normals, by_entry, inverted, places_of
from likely.optimize import FULL, Evaluation, Request
from likely.regression.regression import Regression
from likely.regression.row_sum import Scores
from likely.regression.rows import Rows

# Members times rows times slopes in one block of work, and the fewest rows in one.
_BLOCK_CELLS, _LEAST_ROWS = 500_000, 1024
# Where two components share a row by less than this, its part in the curvature is lost in rounding.
_NOT_SHARED = 1e-15
_FIRST = np.zeros(1, int)


class Expectation(NamedTuple):
    """The E step on a block: z is the precision times the residuals. All are (members, components, ...)."""

    residuals: np.ndarray
    z: np.ndarray
    shares: np.ndarray
    chances: np.ndarray
    log_density: np.ndarray


def normalised(logs: np.ndarray, axis: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Their exponentials over the sum of those, and its logarithm. `logs` is overwritten."""
    top = logs.max(axis=axis, keepdims=True)
    logs -= top
    total = np.exp(logs, out=logs).sum(axis=axis, keepdims=True)
    logs *= 1 / total
    return logs, top + np.log(total)


class NormalMixture:
    """Stands in for `RowSum`. It differentiates by each component's own parameters, and then its log odds."""

    kinked = differenced = False

    def __init__(self, model: Regression, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> None:
        family = model.family
        assert isinstance(family, VectorMixture)
        self.rows, self.multiplier = rows, multiplier
        self.normals = Normals(model, rows, family.names_by_component)
        self.logits = Linear(model, rows, [[name] for name in ("", *family.logits)])
        self.entries = np.hstack([self.normals.entries, self.logits.entries[:, 0]])
        self._places = places_of(self.entries, model.parameters.size)
        self.cost = rows.length * self.entries.size / 4
        self.compiled = worth_compiling(int(max(cells, rows.sets * rows.length) * self.entries.size / 20))

    def _blocks(self) -> list[slice]:
        step = max(_BLOCK_CELLS // self.entries.size, _LEAST_ROWS)
        return [slice(first, first + step) for first in range(0, self.rows.length, step)]

    def _expectation(
        self, points: np.ndarray, members: np.ndarray, block: slice, inverse: tuple[np.ndarray, np.ndarray]
    ) -> Expectation:
        (precision, log_determinant), residuals = inverse, self.normals.residuals(points, members, block)
        z, logits = precision @ residuals, self.logits(points, members, block)[:, :, 0]
        shares, total = normalised(logits.copy())
        logs = np.einsum("skdn,skdn->skn", z, residuals)
        logs *= -0.5
        logs += logits - total - 0.5 * (self.normals.size * LOG_2PI + log_determinant[..., None])
        return Expectation(residuals, z, shares, *normalised(logs))

    def _scores(
        self, found: Expectation, precision: np.ndarray, members: np.ndarray, block: slice
    ) -> np.ndarray:
        """Were each row known to come from each component, and the weights not scaled to sum to 1."""
        width = self.logits.entries.shape[2]
        scores = self.normals.scores(found.z, precision, members, block, spare=width)
        scores[:, :, -width:] = self.logits.times_columns(np.ones((1, 1, 1, 1)), members, block)
        return scores

    def _covariance(self, scores: np.ndarray, chances: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """That of a row's scores over its chances of the components, summed: (members, K, m, K, m)."""
        members, count, size, _ = scores.shape
        found, weighted = (
            np.zeros((members, count, size, count, size)),
            chances if weights is None else chances * weights,
        )
        for i, j in itertools.combinations_with_replacement(range(count), 2):
            shared, left = weighted[:, i] * ((i == j) - chances[:, j]), scores[:, i]
            if np.abs(shared).max() > _NOT_SHARED:
                found[:, i, :, j] = gram(left, shared, left if i == j else scores[:, j], self.compiled)
                found[:, j, :, i] = found[:, i, :, j].mT
        return found

    def _evaluate(self, points: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        normals, width, (count, size) = self.normals, self.logits.entries.shape[2], points.shape
        inverse = inverted(normals.covariances(points, members))

        def sums(block: slice) -> tuple[np.ndarray, ...]:
            found, weights = (
                self._expectation(points, members, block, inverse),
                normals.weights(members, block),
            )
            each = np.ones((1, 1, found.z.shape[3])) if weights is None else weights
            value = np.vecdot(found.log_density, each)[:, 0]
            if not order:
                return (value,)
            moments = normals.moments(found.residuals, found.chances * each, members, block)
            scores = self._scores(found, inverse[0], members, block)
            of_logits = np.vecdot(scores[:, :, -width:], ((found.chances - found.shares) * each)[:, :, None])
            hessian = self._covariance(scores, found.chances, weights)
            # Less the curvature of the sum that scales the weights, which is alike in all rows without terms.
            rows = slice(None if self.logits.by_row else 1)
            each = each if self.logits.by_row else each.sum(axis=2, keepdims=True)
            hessian[:, :, -width:, :, -width:] -= self._covariance(
                scores[:, :, -width:, rows], found.shares, each
            )
            return value, of_logits, hessian, *moments

        def added(blocks: list[slice]) -> tuple[np.ndarray, ...]:
            return functools.reduce(_plus, map(sums, blocks))

        blocks = self._blocks()
        stride = 1 + len(blocks) // 16  # bounds the number of Hessians held at once
        parts = map_blocks(added, [blocks[first : first + stride] for first in range(0, len(blocks), stride)])
        value, *rest = functools.reduce(_plus, parts)
        if not order:
            return Evaluation(value, np.zeros((count, size)), np.zeros((count, size, size)))
        of_logits, hessian, *moments = rest
        gradient, expected = normals.derivatives(Moments(*moments), inverse[0])
        for j, own in enumerate(expected.swapaxes(0, 1)):
            hessian[:, j, :-width, j, :-width] += own
        gradient = np.concatenate([gradient, of_logits], axis=2).reshape(count, -1)
        return by_entry(
            Evaluation(value, gradient, hessian.reshape(count, self.entries.size, -1)), self._places
        )

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        size = max(1, _BLOCK_CELLS // (self.entries.size * (self.rows.length + self.entries.size)))

        def some(first: int) -> Evaluation:
            return self._evaluate(points[first : first + size], members[first : first + size], request.order)

        found = map_blocks(some, range(0, len(points), size))
        return Evaluation(*(self.multiplier * np.concatenate(parts) for parts in zip(*found)))

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        inverse, width = inverted(self.normals.covariances(point[None], _FIRST)), self.logits.entries.shape[2]

        def of(block: slice) -> np.ndarray:
            found = self._expectation(point[None], _FIRST, block, inverse)
            scores = self._scores(found, inverse[0], _FIRST, block)[0]
            scores[:, :-width] *= found.chances[0, :, None]
            scores[:, -width:] *= (found.chances - found.shares)[0, :, None]
            return scores.reshape(self.entries.size, -1)[self._places].T @ directions

        scores = np.concatenate(map_blocks(of, self._blocks()))
        return Scores(scores, 1.0 if rows.weights is None else rows.weights[0])


def _plus(first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.add, first, second))
