"""The distributions against which every test statistic is held, and from which every interval takes its
width."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

# Statistics closer than this are equal, as far as two searches can tell.
TIE = 1e-6


class Reference(Protocol):
    """The null distribution of a statistic on the scale of twice a log-likelihood: a squared z, for one
    df."""

    @property
    def words(self) -> str: ...

    def pvalue(self, statistic: float | np.ndarray) -> np.ndarray: ...

    def critical(self, alpha: float) -> float:
        """The statistic whose p-value is `alpha`."""
        ...


@dataclass(frozen=True)
class ChiSquare:
    """With `edge`, an equal mixture of those with `df` and `df` - 1 (Self and Liang 1987)."""

    df: int
    edge: bool = False

    @property
    def words(self) -> str:
        if self.edge:
            return f"an equal mixture of chi-square with {self.df - 1} and {self.df} df"
        return f"chi-square with {self.df} df"

    def pvalue(self, statistic: float | np.ndarray) -> np.ndarray:
        tail = special.chdtrc(self.df, statistic)
        if self.edge:
            tail = (tail + (special.chdtrc(self.df - 1, statistic) if self.df > 1 else 0.0)) / 2
        return np.where(statistic > TIE * self.edge, tail, 1.0)

    def critical(self, alpha: float) -> float:
        low, high = 0.0, float(special.chdtri(self.df, alpha))
        for _ in range(60 if self.edge else 0):
            middle = (low + high) / 2
            low, high = (middle, high) if self.pvalue(middle) > alpha else (low, middle)
        return high


@dataclass(frozen=True)
class Simulated:
    """The observed statistic counts as one more draw, so that the test's size is at most its level."""

    draws: np.ndarray

    @property
    def words(self) -> str:
        return f"{len(self.draws):,} simulations of the simple model"

    def pvalue(self, statistic: float | np.ndarray) -> np.ndarray:
        below = np.searchsorted(np.sort(self.draws), statistic - TIE)
        return np.asarray((1 + len(self.draws) - below) / (1 + len(self.draws)))

    def critical(self, alpha: float) -> float:
        beyond = math.floor(alpha * (len(self.draws) + 1) + 1e-9)
        return float(np.sort(self.draws)[-beyond]) if beyond else math.inf
