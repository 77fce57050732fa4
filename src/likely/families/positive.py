"""Families for positive amounts and lifetimes."""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from scipy import special

from likely.families.base import Family
from likely.families.extremes import gamma_spread, hazard_at, log_cdf_of_hazard, smallest_extreme_estimates
from likely.families.incomplete import LARGE_SHAPE, gamma_odds, log_gamma_constant
from likely.families.inversion import invert
from likely.families.parts import NONNEGATIVE, POSITIVE, RESOLVED, Known, Limit, Shape, Start, positive, real
from likely.families.real_line import either_side, median_and_deviation, normal_estimates, signed
from likely.families.sample import Sample
from likely.symbolic import Expr
from likely.symbolic.ops import exp, log, log1p, softplus, sqrt
from likely.symbolic.special import LOG_SQRT_2PI, inverse_mills, log_ndtr
from likely.symbolic.stable import log1pmx, log_quotient, relative_gap
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen


def _inverse_of(dispersion: np.ndarray) -> np.ndarray:
    """1 / dispersion, or a large shape where constant data leave only rounding error."""
    return 1 / np.where(dispersion > 1e-30, dispersion, 1e-6)


class Exponential(Family):
    """The exponential distribution, whose rate is 1 / `mean`."""

    closed_form = True
    parameters = (positive("mean", role="scale"),)
    support = NONNEGATIVE

    def log_density(self, y: Expr, mean: Expr) -> Expr:
        return -(y / mean) - log(mean)

    def log_cdf(self, y: Expr, mean: Expr) -> Expr:
        return log_cdf_of_hazard(log(y) - log(mean))

    def log_sf(self, y: Expr, mean: Expr) -> Expr:
        return -(y / mean)

    def tail_quantile(self, q: Numbers, above: bool, mean: Numbers) -> Numbers:
        return mean * hazard_at(q, above)

    def expectation(self, mean: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers) -> Numbers:
        return mean**2

    def draw(self, rng: Generator, size: Shape, mean: Numbers) -> Numbers:
        return mean * rng.standard_exponential(size)

    def as_scipy(self, stats: ModuleType, mean: Numbers) -> rv_frozen:
        return stats.expon(scale=mean)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        return [Start({"mean": np.where(sample.mean > 0, sample.mean, sample.sd)})]

    def statistics(self, y: np.ndarray, centre: float) -> tuple[np.ndarray, ...]:
        return (y,)

    def stand_ins(self, centre: float, mean: float) -> np.ndarray | None:
        return np.array([mean])


class Gamma(Family):
    """The gamma distribution, with variance `mean` ** 2 / `shape`."""

    parameters = (positive("mean", role="scale"), positive("shape"))
    support = POSITIVE
    contains = {"Exponential": {"shape": 1.0}}
    precision = ("shape", 1.0)

    def log_density(self, y: Expr, mean: Expr, shape: Expr) -> Expr:
        return shape * log1pmx(relative_gap(y, mean), log(y) - log(mean)) + log_gamma_constant(shape) - log(y)

    def log_odds(self, y: Expr, mean: Expr, shape: Expr) -> Expr:
        return gamma_odds(shape, log_quotient(y, mean))

    def tail_quantile(self, q: Numbers, above: bool, mean: Numbers, shape: Numbers) -> Numbers:
        y = mean / shape * (special.gammainccinv if above else special.gammaincinv)(shape, q)
        if np.any(shape > LARGE_SHAPE):
            return invert(self, q, above, {"mean": mean, "shape": shape}, y)
        return y

    def expectation(self, mean: Numbers, shape: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, shape: Numbers) -> Numbers:
        return mean**2 / shape

    def draw(self, rng: Generator, size: Shape, mean: Numbers, shape: Numbers) -> Numbers:
        return mean / shape * rng.standard_gamma(shape, size)

    def as_scipy(self, stats: ModuleType, mean: Numbers, shape: Numbers) -> rv_frozen:
        return stats.gamma(shape, scale=mean / shape)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        mean = known.get("mean", sample.mean)
        gaps = log1pmx((sample.values - mean) / mean, np.log(sample.values) - np.log(mean))
        s = 1 / _inverse_of(-sample.average(gaps))
        # Minka's (2002) solution of log(shape) - digamma(shape) = s, within 1.5%.
        return [Start({"mean": sample.mean, "shape": (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)})]

    def statistics(self, y: np.ndarray, centre: float) -> tuple[np.ndarray, ...]:
        ratios = y * (1 / centre)
        return ratios, np.log(ratios)

    def stand_ins(self, centre: float, ratio: float, log_ratio: float) -> np.ndarray | None:
        """The mean times 1 + d and 1 - d, whose product is that of two geometric means."""
        log_product = 2 * (log_ratio - np.log(ratio))
        d = np.sqrt(-np.expm1(log_product))
        values = centre * ratio * np.array([np.exp(log_product) / (1 + d), 1 + d])
        # The sums have rounding of 1e-16, beside a difference of d squared.
        return values if d * d > RESOLVED and values[0] > 1e-290 else None


class Weibull(Family):
    """The Weibull distribution, with P(Y > y) = exp(-(y / scale) ** shape)."""

    parameters = (positive("scale", role="scale"), positive("shape"))
    support = POSITIVE
    contains = {"Exponential": {"scale": "mean", "shape": 1.0}}

    def log_density(self, y: Expr, scale: Expr, shape: Expr) -> Expr:
        t = shape * (log(y) - log(scale))
        return t - exp(t) + log(shape) - log(y)

    def log_cdf(self, y: Expr, scale: Expr, shape: Expr) -> Expr:
        return log_cdf_of_hazard(shape * (log(y) - log(scale)))

    def log_sf(self, y: Expr, scale: Expr, shape: Expr) -> Expr:
        return -exp(shape * (log(y) - log(scale)))

    def tail_quantile(self, q: Numbers, above: bool, scale: Numbers, shape: Numbers) -> Numbers:
        return scale * hazard_at(q, above) ** (1 / shape)

    def expectation(self, scale: Numbers, shape: Numbers) -> Numbers:
        return scale * special.gamma(1 + 1 / shape)

    @np.errstate(all="ignore")
    def variance(self, scale: Numbers, shape: Numbers) -> Numbers:
        return (scale / shape) ** 2 * gamma_spread(-1 / shape)

    def draw(self, rng: Generator, size: Shape, scale: Numbers, shape: Numbers) -> Numbers:
        return scale * rng.standard_exponential(size) ** (1 / shape)

    def as_scipy(self, stats: ModuleType, scale: Numbers, shape: Numbers) -> rv_frozen:
        return stats.weibull_min(shape, scale=scale)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        loc = np.log(known["scale"]) if "scale" in known else None
        centre, shape = smallest_extreme_estimates(sample.map(np.log), loc, known.get("shape"))
        return [
            Start({"scale": np.exp(sample.typical(centre) if "scale" in known else centre), "shape": shape})
        ]


class LogNormal(Family):
    """The distribution whose logarithm is normal with mean `mu` and standard deviation `sigma`."""

    closed_form = True
    parameters = (real("mu", role="log_location"), positive("sigma"))
    support = POSITIVE
    precision = ("sigma", -0.5)
    least_squares = True

    def log_density(self, y: Expr, mu: Expr, sigma: Expr) -> Expr:
        z = (log(y) - mu) / sigma
        return -0.5 * (z * z) - (log(sigma) + LOG_SQRT_2PI) - log(y)

    def log_cdf(self, y: Expr, mu: Expr, sigma: Expr) -> Expr:
        return log_ndtr((log(y) - mu) / sigma)

    def log_sf(self, y: Expr, mu: Expr, sigma: Expr) -> Expr:
        return log_ndtr((mu - log(y)) / sigma)

    def tail_quantile(self, q: Numbers, above: bool, mu: Numbers, sigma: Numbers) -> Numbers:
        return np.exp(mu + signed(sigma, above) * special.ndtri(q))

    def expectation(self, mu: Numbers, sigma: Numbers) -> Numbers:
        return np.exp(mu + sigma**2 / 2)

    def variance(self, mu: Numbers, sigma: Numbers) -> Numbers:
        return np.expm1(sigma**2) * np.exp(2 * mu + sigma**2)

    def draw(self, rng: Generator, size: Shape, mu: Numbers, sigma: Numbers) -> Numbers:
        return np.exp(mu + sigma * rng.standard_normal(size))

    def as_scipy(self, stats: ModuleType, mu: Numbers, sigma: Numbers) -> rv_frozen:
        return stats.lognorm(sigma, scale=np.exp(mu))

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        return [Start(normal_estimates(sample.map(np.log), known))]

    def statistics(self, y: np.ndarray, centre: float) -> tuple[np.ndarray, ...]:
        gaps = np.log(y) - np.log(centre)
        return gaps, gaps * gaps

    def stand_ins(self, centre: float, mean: float, square: float) -> np.ndarray | None:
        logs = either_side(np.log(centre), mean, square, unit=1.0)
        return None if logs is None else np.exp(logs)


class LogLogistic(Family):
    """The distribution with median `scale` and odds (y / scale) ** shape of being below y."""

    parameters = (positive("scale", role="scale"), positive("shape"))
    support = POSITIVE

    def log_density(self, y: Expr, scale: Expr, shape: Expr) -> Expr:
        t = self.log_odds(y, scale, shape)
        return log(shape) - (softplus(t) + softplus(-t)) - log(y)

    def log_odds(self, y: Expr, scale: Expr, shape: Expr) -> Expr:
        return shape * (log(y) - log(scale))

    def tail_quantile(self, q: Numbers, above: bool, scale: Numbers, shape: Numbers) -> Numbers:
        return scale * (q / (1 - q)) ** signed(1 / shape, above)

    def expectation(self, scale: Numbers, shape: Numbers) -> Numbers:
        return np.where(shape > 1, scale / np.sinc(1 / shape), math.inf)

    def variance(self, scale: Numbers, shape: Numbers) -> Numbers:
        b = math.pi / shape
        series = b**2 * (1 / 3 + b**2 * (2 / 15 + b**2 * 17 / 315))
        excess = np.where(b < 0.01, series, np.tan(b) / b - 1)
        return np.where(shape > 2, self.expectation(scale, shape) ** 2 * excess, math.inf)

    def as_scipy(self, stats: ModuleType, scale: Numbers, shape: Numbers) -> rv_frozen:
        return stats.fisk(shape, scale=scale)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        centre = np.log(known["scale"]) if "scale" in known else None
        median, deviation = median_and_deviation(sample.map(np.log), centre)
        return [Start({"scale": np.exp(median), "shape": math.log(4) / deviation})]


class InverseGaussian(Family):
    """The inverse Gaussian distribution, with variance `mean` ** 3 / `shape`."""

    closed_form = True
    parameters = (positive("mean", role="scale"), positive("shape"))
    support = POSITIVE
    limits = (Limit("mean", math.inf, "Levy"),)
    precision = ("shape", 1.0)

    def log_density(self, y: Expr, mean: Expr, shape: Expr) -> Expr:
        gap = relative_gap(y, mean)
        return (-0.5 * shape) * (gap * gap / y) + (0.5 * log(shape) - LOG_SQRT_2PI) - 1.5 * log(y)

    def log_cdf(self, y: Expr, mean: Expr, shape: Expr) -> Expr:
        z, reflected = self._scores(y, mean, shape)
        return log_ndtr(z) + log1p(inverse_mills(z) / reflected)

    def log_sf(self, y: Expr, mean: Expr, shape: Expr) -> Expr:
        z, reflected = self._scores(y, mean, shape)
        return log_ndtr(-z) + log1p(-inverse_mills(-z) / reflected)

    @staticmethod
    def _scores(y: Expr, mean: Expr, shape: Expr) -> tuple[Expr, Expr]:
        """The usual term exp(2 shape / mean) Phi(-v) overflows: it is phi(z) over the normal hazard at v."""
        root = sqrt(shape / y)
        return root * relative_gap(y, mean), inverse_mills(-root * (y / mean + 1))

    def tail_quantile(self, q: Numbers, above: bool, mean: Numbers, shape: Numbers) -> Numbers:
        half = signed(special.ndtri(q), above) * np.sqrt(mean / shape) / 2
        guess = mean * np.exp(2 * np.arcsinh(half)) / np.sqrt(1 + mean / shape)
        return invert(self, q, above, {"mean": mean, "shape": shape}, guess)

    def expectation(self, mean: Numbers, shape: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, shape: Numbers) -> Numbers:
        return mean**3 / shape

    def draw(self, rng: Generator, size: Shape, mean: Numbers, shape: Numbers) -> Numbers:
        # Michael, Schucany and Haas (1976), by the larger root: the smaller one cancels.
        w = rng.standard_normal(size) ** 2 * (0.5 * mean / shape)
        root = 1 + w + np.sqrt(w * (2 + w))
        return mean * np.where(rng.random(size) * (1 + root) < 1, root, 1 / root)

    def as_scipy(self, stats: ModuleType, mean: Numbers, shape: Numbers) -> rv_frozen:
        return stats.invgauss(mean / shape, scale=shape)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        mean = known.get("mean", sample.mean)
        dispersion = sample.average(((sample.values - mean) / mean) ** 2 * (sample.mean / sample.values))
        return [Start({"mean": sample.mean, "shape": sample.mean * _inverse_of(dispersion)})]
