"""How much of a fit's information each row or cluster holds, and what follows for robust errors.

The residuals of a unit with much leverage are too small. HC2 and CR2 undo that (Bell and McCaffrey 2002), for
any family through its own information. That between its parameters is left out, as it is 0 on average in the
normal model, which makes these the usual formulas there.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from likely.estimation.degrees import Degrees, Slopes
from likely.optimize import apply
from likely.tables.spacing import evenly_spaced

# A leverage that is 1 but for rounding. Such a unit has no residual, and is left out.
WHOLE = 1 - 1e-8
# Information this small, in units of the model's own errors, is what rounding leaves of zero.
_NO_INFORMATION = 1e-12
# The clusters, times the parameters cubed, up to which each one's leverage is worked out.
_MOST_WORK, _MOST_CLUSTERS = 3e9, 50_000
# For very many quantities, units with less leverage than this move a t quantile by under 1% together.
_LIGHT, _FEW_CELLS = 1 / 150, 5e7


@dataclass(frozen=True)
class Leverages(Degrees):
    """Each unit holds the `shares`, (units, r), of the information along its orthonormal `axes`, (units, r,
    m).

    The axes are in coordinates in which all the information is 1. A gradient along the columns of `factor` is
    put in those by `whitening`. A unit stands for `counts` alike, or with sampling weights has that
    `emphasis`.
    """

    axes: np.ndarray
    shares: np.ndarray
    factor: np.ndarray
    whitening: np.ndarray
    counts: np.ndarray
    emphasis: np.ndarray | None = None

    def _inflation(self, power: float) -> np.ndarray:
        return np.where(self.shares < WHOLE, 1 - self.shares, np.inf) ** -power

    def adjusted(self, scores: np.ndarray, power: float) -> np.ndarray:
        """The units' scores, (units, m), over 1 less their leverage to this power."""
        along = apply(self.axes, scores @ self.whitening) * (self._inflation(power) - 1)
        return scores + apply(self.axes.mT, along) @ np.linalg.pinv(self.whitening)

    def of(self, slopes: Slopes) -> np.ndarray:
        directions = np.nan_to_num(slopes(self.factor)) @ self.whitening
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        units = np.arange(len(self.axes))
        rest = 0.0
        if len(directions) * self.axes.size > _FEW_CELLS and len(directions) > 2 * directions.shape[1]:
            units = units[self.shares.max(axis=1) > _LIGHT]
            some = directions[evenly_spaced(len(directions), 8)]
            rest = np.nanmean(self._variances(some, slice(None)) - self._variances(some, units))
        chunks = np.array_split(directions, 1 + len(directions) * self.axes[units].size // 4_000_000)
        variances = np.concatenate([self._variances(some, units) for some in chunks]) + rest
        return np.where(variances > 0, 1 / variances, np.inf)

    def _variances(self, directions: np.ndarray, units: np.ndarray | slice) -> np.ndarray:
        """What these units add to 1 / df, which is half the relative variance of an estimated variance."""
        axes, shares, counts = self.axes[units], self.shares[units], self.counts[units]
        along = np.einsum("urm,tm->tur", axes, directions) * self._inflation(0.5)[units]
        own = (shares * along**2).sum(axis=2)
        shared = np.einsum("urm,tur->tum", axes, shares * along)
        crossed = (shared.mT * counts) @ shared
        squares = (own * (own - 2 * np.vecdot(shared, shared))) @ counts + (crossed**2).sum(axis=(1, 2))
        # The variance is unbiased, but for the share that rests on units with no residual.
        lost = np.einsum("um,tm->tu", self.axes[self.shares >= WHOLE], directions)
        variances = squares / (1 - (lost**2).sum(axis=1)) ** 2
        if self.emphasis is None:
            return variances
        stressed = own * self.emphasis[units]
        return variances * _concentration(stressed) / _concentration(own)

    def jointly(self, slopes: Slopes) -> tuple[float, float]:
        """Hotelling's, for the Wishart whose entries vary as much in all (Pustejovsky and Tipton 2018)."""
        directions = np.linalg.qr((np.nan_to_num(slopes(self.factor)) @ self.whitening).T)[0].T
        variance, count = self._variances(directions, slice(None)).mean(), len(directions)
        if count > 1 and len(self.axes) * directions.size**2 <= _MOST_WORK:
            # Whatever else widens the variances, such as sampling weights, widens the covariances alike.
            alone = np.mean([self._total_variance(one[None]) for one in directions])
            variance *= self._total_variance(directions) / alone
        if not variance > 0:
            return 1.0, math.inf
        left = 1 / variance - count + 1
        return 1 / variance / left, left if left > 0 else math.nan

    def _total_variance(self, directions: np.ndarray) -> float:
        """That of all entries of the estimated covariance, over what it is with one degree of freedom."""
        count, size = directions.shape
        along = np.einsum("urm,tm->utr", self.axes, directions) * self._inflation(0.5)[:, None]
        own, shared = (along * self.shares[:, None]) @ along.mT, (along * self.shares[:, None]) @ self.axes
        flat = shared.reshape(len(shared), -1)
        crossed = ((flat.T * self.counts) @ flat).reshape(count, size, count, size)
        rest = own - 2 * shared @ shared.mT
        within = (own * rest).sum(axis=(1, 2)) + np.einsum("uss,utt->u", own, rest)
        between = (crossed * (crossed + crossed.transpose(2, 1, 0, 3))).sum()
        return float(within @ self.counts + between) / (count * (count + 1))


def _concentration(parts: np.ndarray) -> np.ndarray:
    return np.nan_to_num((parts**2).sum(axis=1) / parts.sum(axis=1) ** 2, nan=1.0)


def is_affordable(clusters: np.ndarray, size: int) -> bool:
    count = int(clusters.max()) + 1
    return count <= _MOST_CLUSTERS and count * size**3 <= _MOST_WORK


def leverages(roots: np.ndarray, units: Units, factor: np.ndarray, clusters: np.ndarray | None) -> Leverages:
    """`roots`, (rows, the family's parameters, m), square to each row's information."""
    weighted = roots * np.sqrt(units.weights)[:, None, None]
    flat = weighted.reshape(-1, roots.shape[2])
    values, axes = np.linalg.eigh(flat.T @ flat)
    whitening = axes[:, values > _NO_INFORMATION] / np.sqrt(values[values > _NO_INFORMATION])
    if clusters is None:
        whitened = (roots if units.are_counted else weighted) @ whitening
        shares = np.vecdot(whitened, whitened)
        directions = whitened / np.sqrt(np.where(shares > 0, shares, 1.0))[:, :, None]
        emphasis = None if units.are_counted else units.weights
        return Leverages(directions, shares, factor, whitening, units.counts, emphasis)
    whitened, sizes = weighted @ whitening, np.bincount(clusters)
    members = np.split(whitened[np.argsort(clusters, kind="stable")], np.cumsum(sizes)[:-1])
    blocks = (rows.reshape(-1, whitening.shape[1]) for rows in members)
    shares, directions = np.linalg.eigh([block.T @ block for block in blocks])
    emphasis = None if units.are_counted else np.bincount(clusters, units.weights) / sizes
    return Leverages(directions.mT, shares.clip(0.0), factor, whitening, np.ones(len(sizes)), emphasis)


@dataclass(frozen=True)
class Units:
    """The `weights` of independent units, which `are_counted` unless they are sampling weights."""

    weights: np.ndarray
    are_counted: bool

    @property
    def counts(self) -> np.ndarray:
        return self.weights if self.are_counted else np.ones(len(self.weights))
