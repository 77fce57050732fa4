"""Summaries of many samples at once, from which families make their starting values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# A density that falls away from a jump has its median within this many interquartile ranges of it. The room
# for chance, over the root of the sample's size, also covers what a trend or censoring has blurred.
_NEAR_THE_END, _BY_CHANCE = 0.9, 20.0
_TOO_FEW = 50  # values to rule out a jump


@dataclass
class Sample:
    """`values` has shape (data sets, rows), as have `weights` if any. Each summary has (data sets, 1).

    Rows of weight 0 are padding: they hold valid values and count for nothing.
    """

    values: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> Sample:
        """From values and weights of which either may be shared by all data sets."""
        if weights is not None and len(weights) != len(values) and values.ndim == 2:
            values, weights = np.broadcast_arrays(values, weights)
        return cls(values, weights)

    def average(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean of any per-row quantity."""
        if self.weights is None:
            return np.add.reduce(values, axis=1, keepdims=True) / values.shape[1]
        return (values * self.weights).sum(axis=1, keepdims=True) / self.weights.sum(axis=1, keepdims=True)

    def typical(self, value: np.ndarray | float) -> np.ndarray:
        """One number per data set for a parameter that may vary from row to row."""
        if np.ndim(value) and np.shape(value)[-1] > 1:
            return self.average(np.broadcast_to(value, self.values.shape))
        return np.broadcast_to(value, (len(self.values), 1))

    @cached_property
    def size(self) -> np.ndarray:
        if self.weights is None:
            return np.full((len(self.values), 1), float(self.values.shape[1]))
        return self.weights.sum(axis=1, keepdims=True)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.average(self.values)

    @cached_property
    def sd(self) -> np.ndarray:
        """The standard deviation, kept above zero so that constant data still give a valid start."""
        sd = np.sqrt(self.average((self.values - self.mean) ** 2))
        size = np.abs(self.mean)
        return np.where(sd > 1e-15 * size, sd, 1e-3 * np.where(size > 0, size, 1.0))

    @cached_property
    def min(self) -> np.ndarray:
        return np.min(self.values, axis=1, keepdims=True, initial=np.inf, where=self._counted)

    @cached_property
    def max(self) -> np.ndarray:
        return np.max(self.values, axis=1, keepdims=True, initial=-np.inf, where=self._counted)

    @property
    def _counted(self) -> np.ndarray | bool:
        return True if self.weights is None else self.weights > 0

    @cached_property
    def _ordered(self) -> tuple[np.ndarray, np.ndarray | None]:
        if self.weights is None:
            return np.sort(self.values, axis=1), None
        order = np.argsort(self.values, axis=1)
        running = np.take_along_axis(self.weights, order, axis=1).cumsum(axis=1)
        return np.take_along_axis(self.values, order, axis=1), running

    def quantile(self, q: float) -> np.ndarray:
        """The least value with a share `q` or more at or below it, so weights act exactly as repeats."""
        ordered, running = self._ordered
        if running is None:
            return ordered[:, [max(int(np.ceil(q * ordered.shape[1])) - 1, 0)]]
        position = (running < q * running[:, -1:]).sum(axis=1, keepdims=True)
        return np.take_along_axis(ordered, position, axis=1)

    @cached_property
    def interquartile_range(self) -> np.ndarray:
        """The interquartile range, or the standard deviation where ties make that zero."""
        width = self.quantile(0.75) - self.quantile(0.25)
        return np.where(width > 0, width, self.sd)

    def may_end_sharply(self, side: float) -> bool:
        """Whether any data set may have a density that jumps at its least value, or with a positive `side`
        at its greatest."""
        distance = np.abs((self.max if side > 0 else self.min) - self.quantile(0.5))
        reach = _NEAR_THE_END + _BY_CHANCE / np.sqrt(self.size)
        return bool(np.any((distance < reach * self.interquartile_range) | (self.size < _TOO_FEW)))

    def nonzero(self, width: np.ndarray) -> np.ndarray:
        """A measure of spread, or the standard deviation where it is lost in rounding."""
        return np.where(width > 1e-15 * np.abs(self.mean), width, self.sd)

    def only(self, wanted: np.ndarray, stand_in: float, weights: np.ndarray | float = 1.0) -> Sample:
        """Just the `wanted` values. The rest become padding, and a sample left empty is `stand_in` alone."""
        filler = np.max(self.values, axis=1, keepdims=True, initial=-np.inf, where=wanted)
        weights = wanted * weights * (1.0 if self.weights is None else self.weights)
        values = np.where(wanted, self.values, np.where(filler > -np.inf, filler, stand_in))
        return Sample(values, np.where(weights.any(axis=1, keepdims=True), weights, 1.0))

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Sample:
        return Sample(function(self.values), self.weights)
