"""The degrees of freedom of a fit's standard errors."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from likely.types import Numbers

# Given directions of theta, (size, m), the slopes of some quantities along them, (quantities, m).
Slopes = Callable[[np.ndarray], np.ndarray]

# A parameter that moves a quantity by less than this share of the most that any does is no part of it.
_NO_PART = 1e-6


class Degrees(Protocol):
    def of(self, slopes: Slopes) -> Numbers:
        """Those of each quantity's t distribution."""
        ...

    def jointly(self, slopes: Slopes) -> tuple[float, float]:
        """For uncorrelated quantities: their Wald statistic is so many times that of F with these df."""
        return 1.0, float(np.min(self.of(slopes)))


@dataclass(frozen=True)
class Constant(Degrees):
    """Infinite where the errors are taken as known."""

    df: float = math.inf

    def of(self, slopes: Slopes) -> float:
        return self.df


@dataclass(frozen=True, eq=False)
class ByEntry(Degrees):
    """All that a saved fit knows. A quantity has the fewest among the entries of theta that it depends on."""

    df: np.ndarray
    errors: np.ndarray

    def of(self, slopes: Slopes) -> np.ndarray:
        parts = np.abs(slopes(np.diag(self.errors)))
        involved = parts > _NO_PART * parts.max(axis=1, keepdims=True, initial=0.0)
        return np.where(involved, self.df, np.inf).min(axis=1, initial=np.inf)
