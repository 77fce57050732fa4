"""A probability plot: the share of the data up to each value, on paper where the fit is straight."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from likely.diagnostics.observed import Observed, thinned
from likely.diagnostics.survival import Empirical, empirical, estimator_of
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families import Family
from likely.inference.derived import Derived
from likely.inference.quantities import OfRows
from likely.inference.references import Confidence

_GRID, _POINTS, _MARKS = 60, 500, 300
# The paper reaches no nearer to 0 or 1 than this.
_EDGE = 1e-12


@dataclass(frozen=True)
class Paper:
    """The height of a share is the `reference`'s quantile, or its logarithm if the values' axis is one too.

    For Weibull's family that is log(-log(1 - share)), up to its origin and its unit.
    """

    reference: Family
    logarithmic: bool

    def height(self, shares: np.ndarray) -> np.ndarray:
        clipped = np.clip(np.nan_to_num(np.ravel(shares), nan=0.5), _EDGE, 1 - _EDGE)
        values = np.maximum(self.reference.ppf(clipped), 1e-300 if self.logarithmic else -math.inf)
        return np.reshape(np.log(values) if self.logarithmic else values, np.shape(shares))

    def share(self, heights: np.ndarray) -> np.ndarray:
        flat = np.nan_to_num(np.ravel(heights))
        with np.errstate(all="ignore"):
            return np.reshape(
                self.reference.cdf(np.exp(flat) if self.logarithmic else flat), np.shape(heights)
            )


@dataclass(frozen=True)
class ProbabilityLine:
    """The data are at (`values`, `shares`), and the fit at (`quantiles`, `grid`), from `low` to `high`.

    `censored` are the values at which rows were censored on the right.
    """

    values: np.ndarray
    shares: np.ndarray
    censored: np.ndarray
    grid: np.ndarray
    quantiles: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class ProbabilityPlot:
    paper: Paper
    estimator: str
    reach: tuple[float, float]  # the least and the greatest share to show
    lines: dict[str, ProbabilityLine]


def probability_plot(result: Result, by: str | None, level: float) -> ProbabilityPlot:
    observed = Observed.of(result, "probability plot")
    support = observed.model.family.support
    if support.discrete or support.atom:
        raise LikelyError('A probability plot is for a continuous response. Plot "density" or "qq".')
    strata = observed.strata(by)
    with np.errstate(all="ignore"):
        curves = {name: _while_some_survive(empirical(observed, among)) for name, among in strata.items()}
        shares = np.concatenate([_midpoints(curve) for curve in curves.values()])
        reach = (
            max(min(shares.min(initial=1.0) / 2, 0.01), _EDGE),
            max((1 + shares.max(initial=0.0)) / 2, 0.99),
        )
        grid = special.expit(np.linspace(special.logit(reach[0]), special.logit(reach[1]), _GRID))
        lines = {name: _line(observed, strata[name], curve, grid, level) for name, curve in curves.items()}
    reference = min(curves.values(), key=lambda curve: curve.start).given_entry(
        observed.fitted(observed.sample(1))
    )
    logarithmic = (support.lower, support.upper) == (0, math.inf) and not (observed.y <= 0).any()
    return ProbabilityPlot(Paper(reference, logarithmic), estimator_of(observed), reach, lines)


def _while_some_survive(curve: Empirical) -> Empirical:
    """With delayed entry there can be events after the estimate has fallen to 0."""
    count = np.count_nonzero(curve.shares > _EDGE) + 1
    return replace(curve, begins=curve.begins[:count], ends=curve.ends[:count], shares=curve.shares[:count])


def _midpoints(curve: Empirical) -> np.ndarray:
    """The middle of each step, as in Meeker and Escobar (1998): (i - 1/2) / n without censoring."""
    return 1 - (np.r_[1.0, curve.shares[:-1]][: len(curve.shares)] + curve.shares) / 2


def _spread_out(shares: np.ndarray) -> np.ndarray:
    """The positions of a few of many rising shares, at even steps in the log odds."""
    if len(shares) <= _POINTS:
        return np.arange(len(shares))
    log_odds = special.logit(np.clip(shares, _EDGE, 1 - _EDGE))
    return np.unique(np.searchsorted(log_odds, np.linspace(log_odds[0], log_odds[-1], _POINTS)))


def _line(
    observed: Observed, among: np.ndarray, curve: Empirical, grid: np.ndarray, level: float
) -> ProbabilityLine:
    # Inspections tell the share at each one, but not where in between the steps are.
    inspected = (curve.begins < curve.ends) & (curve.shares > _EDGE)
    shares = np.where(inspected, 1 - curve.shares, _midpoints(curve))
    kept, fitted = _spread_out(shares), curve.given_entry(observed.typical(among))
    each = np.atleast_2d(fitted.ppf(grid[:, None]))
    low = high = np.full(len(grid), np.nan)
    if np.allclose(each, each[:, :1], rtol=1e-9, atol=0):
        quantiles = each[:, 0]
        if curve.entry is None:
            functional = OfRows(observed.result, observed.distributions(among[:1]), "ppf", grid)
            quantity = Derived(observed.result, functional, "quantile")
            low, high = quantity.ends(Confidence(level), quantity.quick_method)
    else:
        quantiles = np.unique(np.quantile(each, np.linspace(0, 1, 4 * _GRID)))
        grid, low, high = fitted.cdf(quantiles[:, None]).mean(axis=1), quantiles * np.nan, quantiles * np.nan
    censored = np.unique(curve.censored)
    return ProbabilityLine(
        curve.ends[kept], shares[kept], censored[thinned(len(censored), _MARKS)], grid, quantiles, low, high
    )
