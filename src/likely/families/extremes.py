"""Families for extremes: block maxima, and excesses over a threshold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from scipy import special

from likely.families.base import Family
from likely.families.parts import NONNEGATIVE, POSITIVE, Known, Shape, Start, location, positive, real
from likely.families.sample import Sample
from likely.symbolic import Expr
from likely.symbolic.ops import exp, log, log1mexp, where
from likely.symbolic.stable import generalized_log, log_quotient
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen


def hazard_at(q: Numbers, above: bool) -> Numbers:
    """-log sf at the quantile."""
    return -np.log(q) if above else -np.log1p(-q)


def log_cdf_of_hazard(log_hazard: Expr) -> Expr:
    """log(1 - exp(-H)) from log H, also where H underflows or overflows."""
    hazard = exp(log_hazard)
    return where(log_hazard < -20, log_hazard - 0.5 * hazard, where(hazard > 745, 0.0, log1mexp(-hazard)))


def smallest_extreme_estimates(
    sample: Sample, loc: Numbers | None, rate: Numbers | None
) -> tuple[Numbers, Numbers]:
    """Nearly the MLE for the density of exp(t - exp(t)), t = rate (x - loc). Either may be given, or None."""
    if loc is not None:
        distance = sample.map(lambda x: np.abs(x - loc))
        return loc, 1 / sample.nonzero(np.maximum(distance.mean, distance.max / 10))
    below_top = np.minimum(sample.values - sample.max, 0.0)
    if rate is not None:
        rate = sample.typical(rate)
        return sample.max + np.log(sample.average(np.exp(rate * below_top))) / rate, rate
    # One Newton step from the moment estimate, on the likelihood with `loc` profiled out.
    rate = (math.pi / math.sqrt(6)) / sample.sd
    t = rate * below_top
    tilt = np.exp(t)
    mass = sample.average(tilt)
    tilt *= t
    first = sample.average(tilt) / mass
    second = sample.average(tilt * t) / mass - first * first
    change = np.maximum((1 - first + rate * (sample.mean - sample.max)) / (1 + second), -0.7)
    rate = rate * (1 + change)
    return sample.max + (np.log(mass) + change * (first + 0.5 * change * second)) / rate, rate


def _generalized_exp(h: Numbers, xi: Numbers) -> Numbers:
    """(exp(xi h) - 1) / xi, which is h at xi = 0."""
    return np.where(np.abs(xi) < 1e-100, h, np.expm1(xi * h) / xi)


def _log_gamma_series(xi: Numbers, weights: Numbers) -> Numbers:
    """The sum over k >= 2 of weights[k] zeta(k) xi^(k - 2) / k, from the series of log Gamma(1 - xi)."""
    return np.polynomial.polynomial.polyval(xi, weights * special.zeta(_ORDERS) / _ORDERS)


_ORDERS = np.arange(2.0, 20)


def _log_gamma_over_xi(xi: Numbers) -> Numbers:
    """log Gamma(1 - xi) / xi."""
    series = np.euler_gamma + xi * _log_gamma_series(xi, 1.0)
    return np.where(np.abs(xi) < 0.05, series, special.gammaln(1 - xi) / xi)


def _past_minus_one(values: Known, observations: np.ndarray) -> np.ndarray:
    """From xi = -1 down, the density is infinite at the upper end, which can be put on the largest value."""
    return np.broadcast_to(values.get("xi", 0.0) < -0.999, observations.shape)


class Gumbel(Family):
    """The Gumbel distribution for maxima, with mode `loc`."""

    parameters = (location("loc"), positive("scale"))

    def log_density(self, y: Expr, loc: Expr, scale: Expr) -> Expr:
        t = (loc - y) / scale
        return t - exp(t) - log(scale)

    def log_cdf(self, y: Expr, loc: Expr, scale: Expr) -> Expr:
        return -exp((loc - y) / scale)

    def log_sf(self, y: Expr, loc: Expr, scale: Expr) -> Expr:
        return log_cdf_of_hazard((loc - y) / scale)

    def tail_quantile(self, q: Numbers, above: bool, loc: Numbers, scale: Numbers) -> Numbers:
        return loc - scale * np.log(hazard_at(q, not above))

    def expectation(self, loc: Numbers, scale: Numbers) -> Numbers:
        return loc + np.euler_gamma * scale

    def variance(self, loc: Numbers, scale: Numbers) -> Numbers:
        return (math.pi * scale) ** 2 / 6

    def as_scipy(self, stats: ModuleType, loc: Numbers, scale: Numbers) -> rv_frozen:
        return stats.gumbel_r(loc=loc, scale=scale)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        loc = -known["loc"] if "loc" in known else None
        rate = 1 / known["scale"] if "scale" in known else None
        loc, rate = smallest_extreme_estimates(sample.map(np.negative), loc, rate)
        return [Start({"loc": -sample.typical(loc), "scale": 1 / rate})]


class GEV(Family):
    """The generalised extreme-value distribution: `xi` > 0 has a heavy tail, `xi` < 0 an upper end."""

    spurious, spikes_below = staticmethod(_past_minus_one), MappingProxyType({"xi": -1.0})
    parameters = (location("loc"), positive("scale"), real("xi"))
    contains = {"Gumbel": {"xi": 0.0}}

    def log_density(self, y: Expr, loc: Expr, scale: Expr, xi: Expr) -> Expr:
        z = (y - loc) / scale
        h = generalized_log(z, xi)
        return where(xi * z <= -1, -math.inf, -(1 + xi) * h - exp(-h) - log(scale))

    def slack(self, y: Expr, loc: Expr, scale: Expr, xi: Expr) -> Expr:
        return 1 + xi * ((y - loc) / scale)

    def log_cdf(self, y: Expr, loc: Expr, scale: Expr, xi: Expr) -> Expr:
        z = (y - loc) / scale
        return where(xi * z <= -1, where(z < 0, -math.inf, 0.0), -exp(-generalized_log(z, xi)))

    def log_sf(self, y: Expr, loc: Expr, scale: Expr, xi: Expr) -> Expr:
        z = (y - loc) / scale
        return where(xi * z <= -1, where(z < 0, 0.0, -math.inf), log_cdf_of_hazard(-generalized_log(z, xi)))

    def tail_quantile(self, q: Numbers, above: bool, loc: Numbers, scale: Numbers, xi: Numbers) -> Numbers:
        return loc + scale * _generalized_exp(-np.log(hazard_at(q, not above)), xi)

    @np.errstate(all="ignore")
    def ends(self, loc: Numbers, scale: Numbers, xi: Numbers) -> tuple[Numbers, Numbers]:
        end = loc - np.divide(scale, xi)
        return np.where(xi > 0, end, -math.inf), np.where(xi < 0, end, math.inf)

    @np.errstate(all="ignore")
    def expectation(self, loc: Numbers, scale: Numbers, xi: Numbers) -> Numbers:
        return np.where(xi < 1, loc + scale * _generalized_exp(_log_gamma_over_xi(xi), xi), math.inf)

    @np.errstate(all="ignore")
    def variance(self, loc: Numbers, scale: Numbers, xi: Numbers) -> Numbers:
        return scale**2 * gamma_spread(xi)

    def as_scipy(self, stats: ModuleType, loc: Numbers, scale: Numbers, xi: Numbers) -> rv_frozen:
        return stats.genextreme(-xi, loc=loc, scale=scale)

    @np.errstate(all="ignore")
    def starts(self, sample: Sample, known: Known) -> list[Start]:
        # These three quantiles are evenly spaced on the Gumbel scale, so their gaps give xi.
        low, middle, high = (sample.quantile(0.5**power) for power in (3, 1, 1 / 3))
        matched = np.clip(np.nan_to_num(np.log((high - middle) / (middle - low)) / math.log(3)), -0.7, 3)
        shapes = [sample.typical(known["xi"])] if "xi" in known else [matched, 0.0, -0.5, 0.7]
        return [self._start(sample, known, xi) for xi in shapes]

    def _start(self, sample: Sample, known: Known, xi: Numbers) -> Start:
        low, middle, high = (self.quantile(q, loc=0.0, scale=1.0, xi=xi) for q in (0.25, 0.5, 0.75))
        scale = known.get("scale", sample.interquartile_range / (high - low))
        loc = known.get("loc", sample.quantile(0.5) - sample.typical(scale) * middle)
        # Keep every value inside the support, and out of the left tail, which falls doubly exponentially.
        floor = np.maximum(_generalized_exp(-2.5, xi), -0.95 / np.maximum(xi, 1e-9))
        ceiling = 0.95 / np.maximum(-xi, 1e-300)
        if "scale" not in known:
            offsets = sample.map(lambda y: y - loc)
            scale = np.maximum(scale, np.maximum(offsets.min / floor, offsets.max / ceiling))
        elif "loc" not in known:
            loc = np.minimum(loc, sample.map(lambda y: y - floor * scale).min)
            loc = np.maximum(loc, sample.map(lambda y: y - ceiling * scale).max)
        if "xi" not in known:
            z = sample.map(lambda y: (y - loc) / scale)
            xi = np.clip(xi, -0.96 / np.maximum(z.max, 1e-9), 0.96 / np.maximum(-z.min, 1e-9))
        return Start({"loc": sample.typical(loc), "scale": sample.typical(scale), "xi": xi})


def gamma_spread(xi: Numbers) -> Numbers:
    """(Gamma(1 - 2 xi) - Gamma(1 - xi)^2) / xi^2, the variance of a standard GEV."""
    direct = (special.gammaln(1 - 2 * xi) - 2 * special.gammaln(1 - xi)) / np.square(xi)
    excess = np.where(np.abs(xi) < 0.05, _log_gamma_series(xi, 2**_ORDERS - 2), direct)
    return np.where(xi < 0.5, special.gamma(1 - xi) ** 2 * _generalized_exp(excess, np.square(xi)), math.inf)


class GPD(Family):
    """The generalised Pareto distribution of excesses: `xi` > 0 has a heavy tail, `xi` < 0 an upper end."""

    spurious, spikes_below = staticmethod(_past_minus_one), MappingProxyType({"xi": -1.0})
    parameters = (positive("scale", role="scale"), real("xi"))
    support = NONNEGATIVE
    contains = {"Exponential": {"scale": "mean", "xi": 0.0}}

    def log_density(self, y: Expr, scale: Expr, xi: Expr) -> Expr:
        z = y / scale
        return where(xi * z <= -1, -math.inf, -(1 + xi) * generalized_log(z, xi) - log(scale))

    def slack(self, y: Expr, scale: Expr, xi: Expr) -> Expr:
        return 1 + xi * (y / scale)

    def log_cdf(self, y: Expr, scale: Expr, xi: Expr) -> Expr:
        z = y / scale
        return where(xi * z <= -1, 0.0, log1mexp(-generalized_log(z, xi)))

    def log_sf(self, y: Expr, scale: Expr, xi: Expr) -> Expr:
        z = y / scale
        return where(xi * z <= -1, -math.inf, -generalized_log(z, xi))

    def tail_quantile(self, q: Numbers, above: bool, scale: Numbers, xi: Numbers) -> Numbers:
        return scale * _generalized_exp(hazard_at(q, above), xi)

    def ends(self, scale: Numbers, xi: Numbers) -> tuple[Numbers, Numbers]:
        return 0.0, self.quantile(1.0, scale=scale, xi=xi)

    @np.errstate(divide="ignore")
    def expectation(self, scale: Numbers, xi: Numbers) -> Numbers:
        return scale / np.maximum(1 - xi, 0)

    @np.errstate(divide="ignore")
    def variance(self, scale: Numbers, xi: Numbers) -> Numbers:
        return self.expectation(scale, xi) ** 2 / np.maximum(1 - 2 * xi, 0)

    def as_scipy(self, stats: ModuleType, scale: Numbers, xi: Numbers) -> rv_frozen:
        return stats.genpareto(xi, scale=scale)

    @np.errstate(all="ignore")
    def starts(self, sample: Sample, known: Known) -> list[Start]:
        median = sample.quantile(0.5)
        median = np.where(median > 0, median, sample.sd)
        # Pickands's (1975) estimate.
        matched = np.clip(np.log2(np.maximum(sample.quantile(0.75) / median - 1, 0.1)), -0.7, 3)
        starts = []
        for xi in [sample.typical(known["xi"])] if "xi" in known else [matched, -0.5, 1.5]:
            if "scale" in known:
                xi = np.maximum(xi, -0.95 / sample.map(lambda y: y / known["scale"]).max)
            scale = np.maximum(median / _generalized_exp(math.log(2), xi), -1.05 * xi * sample.max)
            starts.append(Start({"scale": scale, "xi": xi}))
        return starts


class Pareto(Family):
    """The power law with P(Y > y) = (xmin / y) ** alpha from `xmin` up."""

    closed_form = True
    parameters = (positive("alpha"), real("xmin", lower=0.0, edge="lower"))
    support = replace(POSITIVE, closed=True)

    def log_density(self, y: Expr, alpha: Expr, xmin: Expr) -> Expr:
        return where(y < xmin, -math.inf, log(alpha) - alpha * log_quotient(y, xmin) - log(y))

    def log_cdf(self, y: Expr, alpha: Expr, xmin: Expr) -> Expr:
        return where(y <= xmin, -math.inf, log1mexp(-alpha * log_quotient(y, xmin)))

    def log_sf(self, y: Expr, alpha: Expr, xmin: Expr) -> Expr:
        return where(y < xmin, 0.0, -alpha * log_quotient(y, xmin))

    def tail_quantile(self, q: Numbers, above: bool, alpha: Numbers, xmin: Numbers) -> Numbers:
        return xmin * np.exp(hazard_at(q, above) / alpha)

    def ends(self, alpha: Numbers, xmin: Numbers) -> tuple[Numbers, Numbers]:
        return xmin, math.inf

    @np.errstate(divide="ignore")
    def expectation(self, alpha: Numbers, xmin: Numbers) -> Numbers:
        return xmin * alpha / np.maximum(alpha - 1, 0)

    @np.errstate(divide="ignore")
    def variance(self, alpha: Numbers, xmin: Numbers) -> Numbers:
        return self.expectation(alpha, xmin) ** 2 / (alpha * np.maximum(alpha - 2, 0))

    def draw(self, rng: Generator, shape: Shape, alpha: Numbers, xmin: Numbers) -> Numbers:
        return xmin * np.exp(rng.standard_exponential(shape) / alpha)

    def as_scipy(self, stats: ModuleType, alpha: Numbers, xmin: Numbers) -> rv_frozen:
        return stats.pareto(alpha, scale=xmin)

    def violations(self, y: np.ndarray, known: Known) -> Iterator[tuple[np.ndarray, str]]:
        yield y <= 0, self.support.needs
        if "xmin" in known:
            yield y < known["xmin"], "numbers from `xmin` up"

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        excess = sample.average(np.log(sample.values / known.get("xmin", sample.min)))
        return [Start({"alpha": 1 / np.where(excess > 0, excess, 1e-3), "xmin": sample.min})]
