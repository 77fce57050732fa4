"""The Gompertz family: lifetimes whose hazard rises exponentially."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from scipy import special

from likely.families.base import Family
from likely.families.extremes import hazard_at, log_cdf_of_hazard, smallest_extreme_estimates
from likely.families.parts import NONNEGATIVE, Known, Limit, Shape, Start, positive
from likely.families.sample import Sample
from likely.symbolic import Expr
from likely.symbolic.ops import exp, log, where
from likely.symbolic.stable import log_exprel
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

# The exponential of more than this is close to overflow.
_LARGEST_EXPONENT = 600.0
# x exp(x) E1(x) in powers of 1 / x, right to rounding from `_LARGEST_EXPONENT` on.
_MEAN_SERIES = (1, -1, 2, -6, 24, -120, 720, -5040)


def _log_cumulative_hazard(y: Expr, rate: Expr, shape: Expr) -> Expr:
    return log(rate) + log(y) + log_exprel(shape * y)


def _time_to(hazard: Numbers, rate: Numbers, shape: Numbers) -> np.ndarray:
    """When the cumulative hazard reaches a value."""
    growth = hazard * shape / rate
    return np.where(growth > 1e-17, np.log1p(growth) / shape, hazard / rate)


class Gompertz(Family):
    """Lifetimes with the hazard `rate` * exp(`shape` * y). Terms of `rate` are proportional hazards."""

    parameters = (positive("rate"), positive("shape", closed=True))
    support = NONNEGATIVE
    limits = (Limit("shape", 0.0, "Exponential"),)
    contains = {"Exponential": {"rate": lambda v: 1 / v["mean"], "shape": 0.0}}

    def log_density(self, y: Expr, rate: Expr, shape: Expr) -> Expr:
        return log(rate) + shape * y + self.log_sf(y, rate, shape)

    def log_cdf(self, y: Expr, rate: Expr, shape: Expr) -> Expr:
        return log_cdf_of_hazard(_log_cumulative_hazard(y, rate, shape))

    def log_sf(self, y: Expr, rate: Expr, shape: Expr) -> Expr:
        # A rate that has underflowed could not be reported, so no fit may end there.
        return where(rate > np.finfo(float).tiny, -exp(_log_cumulative_hazard(y, rate, shape)), np.nan)

    def tail_quantile(self, q: Numbers, above: bool, rate: Numbers, shape: Numbers) -> Numbers:
        return _time_to(hazard_at(q, above), rate, shape)

    @np.errstate(all="ignore")
    def expectation(self, rate: Numbers, shape: Numbers) -> Numbers:
        x = np.divide(rate, shape)
        nearly_exponential = np.polynomial.polynomial.polyval(1 / x, _MEAN_SERIES) / rate
        return np.where(x < _LARGEST_EXPONENT, np.exp(x) * special.exp1(x) / shape, nearly_exponential)

    def draw(self, rng: Generator, size: Shape, rate: Numbers, shape: Numbers) -> Numbers:
        return _time_to(rng.standard_exponential(size), rate, shape)

    def as_scipy(self, stats: ModuleType, rate: Numbers, shape: Numbers) -> rv_frozen:
        shape = np.maximum(shape, 1e-100 * rate)  # SciPy's has no exponential case
        return stats.gompertz(rate / shape, scale=1 / shape)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        # Far from time 0 it is the distribution of smallest extremes, and near it the exponential.
        variation = sample.sd / np.maximum(sample.mean, sample.sd)
        shape = smallest_extreme_estimates(sample, None, None)[1] * np.maximum(1 - variation**2, 0.1)
        shape = np.minimum(shape, _LARGEST_EXPONENT / np.maximum(sample.max, sample.sd))
        if "rate" in known:
            # The cumulative hazard of the longest life stays moderate.
            longest = np.maximum(sample.max, sample.sd)
            shape = np.minimum(shape, np.log1p(shape / sample.typical(known["rate"])) / longest)
        exposure = sample.average(sample.values * special.exprel(known.get("shape", shape) * sample.values))
        exposure = np.where(exposure > 0, np.minimum(exposure, 1e300), sample.sd)
        return [Start({"rate": 1 / exposure, "shape": shape})]
