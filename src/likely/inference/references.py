"""The distributions against which every test statistic is held, and from which every interval takes its
width."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from likely.types import Numbers

# Statistics closer than this are equal, as far as two searches can tell.
TIE = 1e-6


class Reference(Protocol):
    """The null distribution of a statistic on the scale of twice a log-likelihood: a squared z, for one
    df."""

    @property
    def words(self) -> str: ...

    def pvalue(self, statistic: Numbers) -> np.ndarray: ...

    def critical(self, alpha: float) -> Numbers:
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

    def pvalue(self, statistic: Numbers) -> np.ndarray:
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
class FRatio:
    """`multiple` times `df` times F, as a Wald statistic is with estimated errors: a squared t, for one
    df."""

    df: int
    residual_df: Numbers
    multiple: float = 1.0

    @property
    def words(self) -> str:
        if np.isinf(self.residual_df).all():
            return ChiSquare(self.df).words
        return f"F with {self.df} and {np.round(np.min(self.residual_df), 1):,g} df"

    def pvalue(self, statistic: Numbers) -> np.ndarray:
        ratio = statistic / self.multiple / self.df
        known = special.chdtrc(self.df, ratio * self.df)
        return np.where(np.isinf(self.residual_df), known, special.fdtrc(self.df, self.residual_df, ratio))

    def critical(self, alpha: float) -> Numbers:
        if self.df == 1:
            return self.multiple * special.stdtrit(self.residual_df, alpha / 2) ** 2
        estimated = self.df * special.fdtri(self.df, self.residual_df, 1 - alpha)
        return self.multiple * np.where(np.isinf(self.residual_df), special.chdtri(self.df, alpha), estimated)


@dataclass(frozen=True)
class SumsOfSquares:
    """The likelihood ratio of least squares, n log(RSS0 / RSS1), which rises with the F statistic."""

    df: int
    residual_df: Numbers
    observations: Numbers

    @property
    def _ratio(self) -> FRatio:
        return FRatio(self.df, self.residual_df)

    @property
    def words(self) -> str:
        return self._ratio.words

    def pvalue(self, statistic: Numbers) -> np.ndarray:
        return self._ratio.pvalue(self.df * self.f_statistic(statistic))

    def f_statistic(self, statistic: Numbers) -> Numbers:
        return self.residual_df / self.df * np.expm1(statistic / self.observations)

    def critical(self, alpha: float) -> Numbers:
        return self.observations * np.log1p(self._ratio.critical(alpha) / self.residual_df)


@dataclass(frozen=True)
class Corrected:
    """Chi-square, once the statistic's root is multiplied by `stretch` and raised by `shift`."""

    df: int
    shift: Numbers
    stretch: Numbers

    @property
    def words(self) -> str:
        return f"{ChiSquare(self.df).words}, corrected to second order"

    def pvalue(self, statistic: Numbers) -> np.ndarray:
        root = self.shift + self.stretch * np.sqrt(statistic)
        # Only with one df does a root have a sign, and so another side.
        return ChiSquare(self.df).pvalue((root if self.df == 1 else np.maximum(root, 0.0)) ** 2)

    def critical(self, alpha: float) -> Numbers:
        return ((np.sqrt(ChiSquare(self.df).critical(alpha)) - self.shift) / self.stretch) ** 2


@dataclass(frozen=True)
class Simulated:
    """The observed statistic counts as one more draw, so that the test's size is at most its level."""

    draws: np.ndarray

    @property
    def words(self) -> str:
        return f"{len(self.draws):,} simulations of the simple model"

    def pvalue(self, statistic: Numbers) -> np.ndarray:
        below = np.searchsorted(np.sort(self.draws), statistic - TIE)
        return np.asarray((1 + len(self.draws) - below) / (1 + len(self.draws)))

    def critical(self, alpha: float) -> float:
        beyond = math.floor(alpha * (len(self.draws) + 1) + 1e-9)
        return float(np.sort(self.draws)[-beyond]) if beyond else math.inf


def verdict(reference: Reference, statistic: float, alpha: float = 0.05) -> tuple[float, float]:
    """The p-value of one statistic, and the critical value at `alpha`."""
    return float(np.ravel(reference.pvalue(statistic))[0]), float(np.ravel(reference.critical(alpha))[0])


SIDES = ("both", "lower", "upper")


@dataclass(frozen=True)
class Confidence:
    """An interval's `level`. With the `side` "lower" or "upper", it is that one bound."""

    level: float
    side: str = "both"

    @property
    def tails(self) -> tuple[float, float]:
        """The chance that the truth lies below the interval, and that it lies above."""
        alpha = 1 - self.level
        return {"both": (alpha / 2, alpha / 2), "lower": (alpha, 0.0), "upper": (0.0, alpha)}[self.side]

    def roots(self, reference: Reference) -> np.ndarray:
        """The signed roots, (..., 2), of a statistic with one df at the ends of the interval."""
        # A bound with less than even confidence lies beyond the estimate.
        reaches = [
            np.copysign(np.sqrt(reference.critical(2 * min(tail, 1 - tail))), 0.5 - tail) if tail else np.inf
            for tail in self.tails
        ]
        return np.stack(np.broadcast_arrays(-reaches[0], reaches[1]), axis=-1)
