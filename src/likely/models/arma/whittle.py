"""Whittle's (1953) approximate likelihood, from bands of the periodogram. It costs the same at any length."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likely.models.series.lags import radius
from likely.optimize import FULL, Evaluation, Request


def powers(frequencies: np.ndarray, order: int) -> np.ndarray:
    """z, z^2, ... on the unit circle: (order, frequencies)."""
    return np.exp(1j * np.outer(np.arange(1, order + 1), frequencies))


@dataclass(frozen=True)
class Whittle:
    """An `Objective` in the coefficients of the AR polynomial, which are `p`, and then of the MA one.

    `periodogram` is (sets, frequencies), of series with `count` values. `z` has `powers` of those
    frequencies, up to twice the larger order. The innovations' variance is at its best.
    """

    periodogram: np.ndarray
    count: np.ndarray
    z: np.ndarray
    p: int
    kinked = False

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        parts = np.split(points, [self.p], axis=1)
        ar, ma = (1 + part @ self.z[: part.shape[1]] for part in parts)
        power = self.periodogram[members] * np.abs(ar / ma) ** 2
        total = power.sum(axis=1)
        shares, half = power / total[:, None], -0.5 * self.count[members]
        stable = np.maximum(*map(radius, parts)) < 1

        # The derivatives of log(power), of which those of log(total) are the mean and the covariance.
        slopes, bend = [], np.zeros((*points.shape, points.shape[1]))
        for sign, polynomial, own in ((2, ar, slice(self.p)), (-2, ma, slice(self.p, None))):
            lags = np.arange(points[:, own].shape[1])
            slopes.append(sign * (self.z[lags] * (1 / polynomial)[:, None]).real)
            bend[:, own, own] = (
                -sign * ((shares / polynomial**2) @ self.z.T).real[:, lags[:, None] + lags + 1]
            )
        slope = np.concatenate(slopes, axis=1)
        mean = np.vecdot(slope, shares[:, None])
        bend += (slope * shares[:, None]) @ slope.mT - mean[:, :, None] * mean[:, None]
        value = np.where(stable, half * np.log(total), -np.inf)
        return Evaluation(value, half[:, None] * mean, half[:, None, None] * bend)
