"""Families for counts with no upper limit."""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from scipy import special

from likely.families.base import Family
from likely.families.extremes import hazard_at
from likely.families.incomplete import (
    gamma_odds,
    log_negative_binomial,
    negative_binomial_odds,
    share_of,
)
from likely.families.inversion import invert
from likely.families.parts import (
    COUNTS,
    Known,
    Limit,
    Shape,
    Start,
    Values,
    positive,
    probability,
)
from likely.families.real_line import signed
from likely.families.sample import Sample
from likely.symbolic import Expr, constant
from likely.symbolic.ops import log, log1mexp, log1p, where, xlog1py
from likely.symbolic.stable import (
    factorial_remainder,
    generalized_log,
    log1pmx,
    log_quotient,
    negative_deviance,
    sloped,
)
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen


def poisson_draws(rng: Generator, size: Shape, mean: Numbers) -> np.ndarray:
    """NumPy's sampler loses accuracy for huge means, where a normal draw is exact to rounding in the cdf."""
    if np.all(mean < 1e12):
        return np.asarray(rng.poisson(mean, size), np.float64)
    z = rng.standard_normal(size)
    huge = np.rint(mean + np.sqrt(mean) * z + (z * z - 1) / 6)
    return np.where(mean < 1e12, rng.poisson(np.fmin(mean, 1e12), size), huge)


def cornish_fisher(q: Numbers, above: bool, mean: Numbers, variance: Numbers, lean: Numbers) -> Numbers:
    """The Cornish-Fisher quantile, where `lean` is the third cumulant over the variance."""
    z = signed(special.ndtri(q), above)
    return mean + np.sqrt(variance) * z + lean * (z * z - 1) / 6 + 0.5


def positive_mean(sample: Sample) -> np.ndarray:
    return np.where(sample.mean > 0, sample.mean, 0.1 / sample.size)


def mean_of_geometric(values: Values) -> Numbers:
    return (1 - values["p"]) / values["p"]


def beyond_zero(y: Expr, log_zero: Expr, odds: Any) -> Expr:
    """log(cdf / sf) by `odds(y)`, except at 0, where truncation so often needs it and it is elementary."""
    return where(y == 0, log_zero - log1mexp(log_zero), odds(where(y <= 0, math.nan, y)))


class Poisson(Family):
    """Counts of independent events, with variance equal to the `mean`."""

    parameters = (positive("mean", role="scale", closed=True),)
    support = COUNTS
    linear_in_y = True

    def log_density(self, y: Expr, mean: Expr) -> Expr:
        return negative_deviance(y, mean - y, log(mean) - log(y)) - factorial_remainder(y)

    def log_odds(self, y: Expr, mean: Expr) -> Expr:
        return beyond_zero(y, -mean, lambda k: -gamma_odds(k + 1, log_quotient(mean, k + 1)))

    def tail_quantile(self, q: Numbers, above: bool, mean: Numbers) -> Numbers:
        return invert(self, q, above, {"mean": mean}, cornish_fisher(q, above, mean, mean, 1.0))

    def expectation(self, mean: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers) -> Numbers:
        return mean

    def draw(self, rng: Generator, size: Shape, mean: Numbers) -> Numbers:
        return poisson_draws(rng, size, mean)

    def as_scipy(self, stats: ModuleType, mean: Numbers) -> rv_frozen:
        return stats.poisson(mean)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        return [Start({"mean": positive_mean(sample)})]


class NegativeBinomial(Family):
    """Overdispersed counts, with variance `mean` + `mean` ** 2 / `size`."""

    parameters = (positive("mean", role="scale"), positive("size"))
    support = COUNTS
    limits = (Limit("size", math.inf, "Poisson"),)
    contains = {
        "Poisson": {"size": math.inf},
        "Geometric": {"mean": mean_of_geometric, "size": 1.0},
        "NegativeBinomial1": {"size": lambda v: v["mean"] / v["dispersion"]},
    }

    def log_density(self, y: Expr, mean: Expr, size: Expr) -> Expr:
        return log_negative_binomial(y, mean, size)

    def log_odds(self, y: Expr, mean: Expr, size: Expr) -> Expr:
        log_share = -log1p(mean / size)
        by_size = size * log1pmx(-share_of(mean, size), log_share)
        log_zero = sloped(size * log_share, (log(mean), -mean * share_of(size, mean)), (log(size), by_size))
        return beyond_zero(y, log_zero, lambda k: -negative_binomial_odds(size, k, log_quotient(mean, k + 1)))

    def tail_quantile(self, q: Numbers, above: bool, mean: Numbers, size: Numbers) -> Numbers:
        guess = cornish_fisher(q, above, mean, self.variance(mean, size), 1 + 2 * mean / size)
        return invert(self, q, above, {"mean": mean, "size": size}, guess)

    def expectation(self, mean: Numbers, size: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, size: Numbers) -> Numbers:
        return mean + mean**2 / size

    def draw(self, rng: Generator, shape: Shape, mean: Numbers, size: Numbers) -> Numbers:
        return poisson_draws(rng, shape, mean / size * rng.standard_gamma(size, shape))

    def as_scipy(self, stats: ModuleType, mean: Numbers, size: Numbers) -> rv_frozen:
        if np.all(size > 1e8 * np.maximum(mean, 1)):  # SciPy's p = size / (size + mean) would round to 1
            return stats.poisson(mean)
        return stats.nbinom(size, size / (size + mean))

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        mean = positive_mean(sample)
        excess = sample.average((sample.values - known.get("mean", mean)) ** 2) - mean
        return [
            Start({"mean": mean, "size": mean**2 / np.maximum(excess, 0.02 * mean * np.minimum(mean, 1))})
        ]


class NegativeBinomial1(Family):
    """Overdispersed counts, with variance `mean` * (1 + `dispersion`)."""

    parameters = (positive("mean", role="scale"), positive("dispersion"))
    support = COUNTS
    limits = (Limit("dispersion", 0.0, "Poisson"),)
    contains = {
        "Poisson": {"dispersion": 0.0},
        "Geometric": {"mean": mean_of_geometric, "dispersion": mean_of_geometric},
        "NegativeBinomial": {"dispersion": lambda v: v["mean"] / v["size"]},
    }
    _by_size = NegativeBinomial()

    def log_density(self, y: Expr, mean: Expr, dispersion: Expr) -> Expr:
        # At 0 the general form's slopes cancel only to rounding, which a tiny mean would be lost in.
        at_zero = -mean * generalized_log(constant(1.0), dispersion)
        return where(y == 0, at_zero, self._by_size.log_density(y, mean, mean / dispersion))

    def log_odds(self, y: Expr, mean: Expr, dispersion: Expr) -> Expr:
        return self._by_size.log_odds(y, mean, mean / dispersion)

    def tail_quantile(self, q: Numbers, above: bool, mean: Numbers, dispersion: Numbers) -> Numbers:
        return self._by_size.tail_quantile(q, above, mean, mean / dispersion)

    def expectation(self, mean: Numbers, dispersion: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, dispersion: Numbers) -> Numbers:
        return mean * (1 + dispersion)

    def draw(self, rng: Generator, shape: Shape, mean: Numbers, dispersion: Numbers) -> Numbers:
        return self._by_size.draw(rng, shape, mean, mean / dispersion)

    def as_scipy(self, stats: ModuleType, mean: Numbers, dispersion: Numbers) -> rv_frozen:
        return self._by_size.as_scipy(stats, mean, mean / dispersion)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        start = self._by_size.starts(sample, known)[0].values
        return [Start({"mean": start["mean"], "dispersion": start["mean"] / start["size"]})]


class Geometric(Family):
    """The failures before the first success, which has probability `p` at each trial."""

    parameters = (probability("p"),)
    support = COUNTS
    linear_in_y = True

    def log_density(self, y: Expr, p: Expr) -> Expr:
        return log(p) + xlog1py(y, -p)

    def log_cdf(self, y: Expr, p: Expr) -> Expr:
        return log1mexp(self.log_sf(y, p))

    def log_sf(self, y: Expr, p: Expr) -> Expr:
        return (y + 1) * log1p(-p)

    def tail_quantile(self, q: Numbers, above: bool, p: Numbers) -> Numbers:
        # The slack makes the quantile of cdf(k) be k despite rounding.
        hazard = hazard_at(q if above else np.where(q < 1, q * (1 - 4e-16), q), above) * (1 - 1e-14)
        return np.where(p == 1, 0 * q, np.maximum(np.ceil(hazard / -np.log1p(-p)) - 1, 0))

    @np.errstate(divide="ignore")
    def expectation(self, p: Numbers) -> Numbers:
        return np.divide(1 - p, p)

    @np.errstate(divide="ignore")
    def variance(self, p: Numbers) -> Numbers:
        return np.divide(1 - p, p**2)

    @np.errstate(divide="ignore")
    def draw(self, rng: Generator, size: Shape, p: Numbers) -> Numbers:
        return np.floor(rng.standard_exponential(size) / -np.log1p(-p))

    def as_scipy(self, stats: ModuleType, p: Numbers) -> rv_frozen:
        return stats.geom(p, loc=-1)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        return [Start({"p": 1 / (1 + np.maximum(positive_mean(sample), 1e-15))})]
