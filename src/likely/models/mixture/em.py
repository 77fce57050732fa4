"""The EM algorithm for mixtures of normal vectors, on many trials at once (Dempster, Laird and Rubin 1977).

A log density is linear in the products of a row's columns, and so are the moments that the M step needs. Each
step of all trials is therefore one matrix product.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from likely.families.components import is_chance_cluster
from likely.kernels import map_blocks
from likely.models.mixture.vector_likelihood import normalised
from likely.models.normals import inverted, swept, triangle

# A width below this share of the others' is a collapse onto a point, a line or a plane.
COLLAPSED = 1e-5
# Added to the moments of standardised columns: above their rounding. A collapse ends there.
_FLOOR = 1e-13
# Keeps the regression of a component solvable where it has no row of some level.
_RIDGE = 1e-9
# Sets times trials times components times rows in one block of work: few enough to stay in cache.
_BLOCK_CELLS = 150_000


def narrowness(cov: np.ndarray) -> np.ndarray:
    """Each component's least width in any direction, as a share of the usual one there, in any units.

    `cov` is (..., components, columns, columns). It is 0 for all where all lie in one plane.
    """
    usual = cov.mean(axis=-3, keepdims=True)
    sd = np.sqrt(usual.diagonal(0, -2, -1))
    outer = sd[..., :, None] * sd[..., None, :]
    values, axes = np.linalg.eigh(np.nan_to_num(usual / outer, posinf=0.0, neginf=0.0))
    whitening = axes / np.sqrt(values[..., None, :])
    relative = np.nan_to_num(whitening.mT @ (cov / outer) @ whitening, posinf=0.0, neginf=0.0)
    least = np.where(values[..., 0] > 10 * _FLOOR, np.linalg.eigvalsh(relative)[..., 0], 0.0)
    return np.sqrt(np.maximum(least, 0.0))


def is_spurious(cov: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which components have collapsed, or are a chance cluster. `counts` are the rows that each takes."""
    narrow = narrowness(cov)
    return is_chance_cluster(narrow, counts, cov.shape[-1]) | (narrow < COLLAPSED)


class Mixtures(NamedTuple):
    """Each is (sets, trials, components, ...). `slopes` take 1 and the terms to the means."""

    shares: np.ndarray
    slopes: np.ndarray
    cov: np.ndarray

    def take(self, trials: np.ndarray) -> Mixtures:
        """Each set's own `trials`."""
        return Mixtures(*(part[np.arange(len(trials))[:, None], trials] for part in self))

    @classmethod
    def joined(cls, parts: list[Mixtures]) -> Mixtures:
        return cls(*(np.concatenate(each, axis=1) for each in zip(*parts)))


class Cloud:
    """`x` is (sets, terms, rows), `y` (sets, columns, rows), both standardised, and `weights` (sets, rows).

    What is `held` has a single trial, and is NaN where it is free.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, held: Mixtures) -> None:
        self.x, self.y, self.weights, self.held = x, y, weights, held
        self.terms, self.count, both = x.shape[1], held.shares.shape[2], np.concatenate([x, y], axis=1)
        a, b, self._places = triangle(both.shape[1])
        self._products = both[:, a] * both[:, b]
        self._weighted = self._products * weights[:, None]
        self._holds = not all(np.isnan(part).all() for part in held)
        self.pooled = self._maximised(self._weighted.sum(axis=2)[:, None, None])

    def holding(self, free: Mixtures) -> Mixtures:
        return Mixtures(*(np.where(np.isnan(held), own, held) for held, own in zip(self.held, free)))

    def log_joint(self, now: Mixtures) -> np.ndarray:
        """Of each row and component, less a constant: (sets, trials, components, rows)."""
        (precision, log_determinant), residual = inverted(now.cov), _residual(now.slopes)
        a, b, _ = triangle(len(self._places))
        factors = (residual @ precision @ residual.mT)[..., a, b] * np.where(a == b, -0.5, -1.0)
        factors[..., 0] += np.log(now.shares) - 0.5 * log_determinant
        return (factors.reshape(len(factors), -1, len(a)) @ self._products).reshape(*now.shares.shape, -1)

    def _maximised(self, sums: np.ndarray, hold: bool = False) -> Mixtures:
        moments, terms = sums[..., self._places], self.terms
        counts, diagonal = sums[..., 0], np.arange(len(self._places))
        moments = moments / counts[..., None, None]
        moments[..., diagonal, diagonal] += np.where(diagonal < terms, _RIDGE * (diagonal > 0), _FLOOR)
        solved = swept(moments, terms)[0]
        shares = counts / counts.sum(axis=2, keepdims=True)
        found = Mixtures(shares, solved[..., :terms, terms:], solved[..., terms:, terms:])
        if not hold:
            return found
        residual = _residual((found := self.holding(found)).slopes)
        return self.holding(found._replace(cov=residual.mT @ moments @ residual))

    def stepped(self, now: Mixtures, steps: int) -> tuple[Mixtures, np.ndarray]:
        """After so many steps, with the log-likelihoods of the last E step: -inf for a spurious trial."""
        sets, trials, count = now.shares.shape
        size = max(1, _BLOCK_CELLS // (sets * count * self.y.shape[2]))
        parts = [
            Mixtures(*(part[:, first : first + size] for part in now)) for first in range(0, trials, size)
        ]
        found = map_blocks(lambda part: self._stepped(part, steps), parts)
        return Mixtures.joined([part for part, _ in found]), np.concatenate([v for _, v in found], axis=1)

    def _stepped(self, now: Mixtures, steps: int) -> tuple[Mixtures, np.ndarray]:
        for _ in range(steps):
            chances, log_density = normalised(self.log_joint(now), axis=2)
            sums = chances.reshape(len(chances), -1, chances.shape[3]) @ self._weighted.mT
            now = self._maximised(sums.reshape(*now.shares.shape, -1), self._holds)
        value = np.vecdot(log_density[:, :, 0], self.weights[:, None])
        # A subsample's rare rows have weights below 1.
        counts = np.vecdot(
            chances, np.where(self.weights > 0, np.maximum(self.weights, 1.0), 0.0)[:, None, None]
        )
        estimated = np.isnan(self.held.cov).any(axis=(3, 4))
        floored = np.linalg.eigvalsh(np.nan_to_num(now.cov))[..., 0] < 10 * _FLOOR
        lost = ((is_spurious(now.cov, counts) | floored) & estimated).any(axis=2) | ~np.isfinite(value)
        return now, np.where(lost, -np.inf, value)


def _residual(slopes: np.ndarray) -> np.ndarray:
    """What takes a row's terms and columns to its residuals."""
    size = slopes.shape[-1]
    return np.concatenate([-slopes, np.broadcast_to(np.eye(size), (*slopes.shape[:-2], size, size))], axis=-2)
