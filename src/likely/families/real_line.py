"""Symmetric families on the whole real line."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from scipy import special

from likely.families.base import Family
from likely.families.incomplete import log_student, student_odds
from likely.families.inversion import invert
from likely.families.parts import RESOLVED, Known, Limit, Shape, Start, location, positive
from likely.families.sample import Sample
from likely.symbolic import Expr, ops
from likely.symbolic.ops import log, softplus, where
from likely.symbolic.special import LOG_SQRT_2PI, log_ndtr
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen


def signed(z: Numbers, above: bool) -> Numbers:
    """A symmetric distribution's lower quantile, mirrored if the upper one is wanted."""
    return -z if above else z


def normal_estimates(sample: Sample, known: Known) -> dict[str, Numbers]:
    if "mu" not in known:
        return {"mu": sample.mean, "sigma": sample.sd}
    sigma = sample.nonzero(np.sqrt(sample.average((sample.values - known["mu"]) ** 2)))
    return {"mu": sample.typical(known["mu"]), "sigma": sigma}


def either_side(centre: float, mean: float, square: float, unit: float = 0.0) -> np.ndarray | None:
    """Two values with this mean and mean square about the `centre`. They round as finely as a `unit`."""
    sd = np.sqrt(square - mean**2)
    is_resolved = sd > RESOLVED * max(abs(centre), unit) and sd > abs(mean) / 10 and sd > 1e-140
    return centre + mean + np.array([-sd, sd]) if is_resolved else None


def median_and_deviation(sample: Sample, mu: Numbers | None) -> tuple[Numbers, Numbers]:
    """The median, unless `mu` is given, and the mean distance from it."""
    mu = sample.quantile(0.5) if mu is None else mu
    return sample.typical(mu), sample.nonzero(sample.average(np.abs(sample.values - mu)))


def _peaks(sample: Sample, scale: Numbers, nu: Numbers) -> Sequence[Numbers]:
    """The best four places for a t distribution of known scale: each cluster can be a maximum."""
    places = np.concatenate([sample.quantile(q) for q in np.arange(0.5, 64) / 64], axis=1)
    losses = [sample.average(np.log1p(((sample.values - p[:, None]) / scale) ** 2 / nu)) for p in places.T]
    loss, peaks = np.concatenate(losses, axis=1), []
    for _ in range(4):
        peaks.append(np.take_along_axis(places, loss.argmin(axis=1)[:, None], axis=1))
        loss = np.where(np.abs(places - peaks[-1]) <= sample.typical(scale), math.inf, loss)
    return peaks


def _tightest(sample: Sample) -> tuple[Numbers, Numbers]:
    """The middle and the half-width of the shortest stretch that holds two fifths of the values."""
    marks = np.concatenate([sample.quantile(q) for q in np.arange(0.5, 10) / 10], axis=1)
    first = (marks[:, 4:] - marks[:, :-4]).argmin(axis=1)[:, None]
    low, middle, high = (np.take_along_axis(marks, first + k, axis=1) for k in (0, 2, 4))
    return middle, np.where(high > low, high - low, sample.interquartile_range) / 2


class Normal(Family):
    """The normal distribution with mean `mu` and standard deviation `sigma`."""

    closed_form = True
    parameters = (location("mu"), positive("sigma"))
    precision = ("sigma", -0.5)
    least_squares = True

    def log_density(self, y: Expr, mu: Expr, sigma: Expr) -> Expr:
        z = (y - mu) / sigma
        return -0.5 * (z * z) - (log(sigma) + LOG_SQRT_2PI)

    def log_cdf(self, y: Expr, mu: Expr, sigma: Expr) -> Expr:
        return log_ndtr((y - mu) / sigma)

    def log_sf(self, y: Expr, mu: Expr, sigma: Expr) -> Expr:
        return log_ndtr((mu - y) / sigma)

    def tail_quantile(self, q: Numbers, above: bool, mu: Numbers, sigma: Numbers) -> Numbers:
        return mu + signed(sigma, above) * special.ndtri(q)

    def expectation(self, mu: Numbers, sigma: Numbers) -> Numbers:
        return mu

    def variance(self, mu: Numbers, sigma: Numbers) -> Numbers:
        return sigma**2

    def draw(self, rng: Generator, shape: Shape, mu: Numbers, sigma: Numbers) -> Numbers:
        return mu + sigma * rng.standard_normal(shape)

    def as_scipy(self, stats: ModuleType, mu: Numbers, sigma: Numbers) -> rv_frozen:
        return stats.norm(loc=mu, scale=sigma)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        return [Start(normal_estimates(sample, known))]

    def statistics(self, y: np.ndarray, centre: float) -> tuple[np.ndarray, ...]:
        gaps = y - centre
        return gaps, gaps * gaps

    def stand_ins(self, centre: float, mean: float, square: float) -> np.ndarray | None:
        return either_side(centre, mean, square)


class StudentT(Family):
    """Student's t with centre `mu`, scale `sigma` and `nu` degrees of freedom."""

    parameters = (location("mu"), positive("sigma"), positive("nu"))
    limits = (Limit("nu", math.inf, "Normal"),)
    contains = {"Normal": {"nu": math.inf}, "Cauchy": {"sigma": "scale", "nu": 1.0}}
    precision = ("sigma", -0.5)

    def log_density(self, y: Expr, mu: Expr, sigma: Expr, nu: Expr) -> Expr:
        return log_student((y - mu) / sigma, nu) - log(sigma)

    def log_odds(self, y: Expr, mu: Expr, sigma: Expr, nu: Expr) -> Expr:
        return student_odds(nu, ops.arcsinh((y - mu) / sigma))

    def tail_quantile(self, q: Numbers, above: bool, mu: Numbers, sigma: Numbers, nu: Numbers) -> Numbers:
        z = special.stdtrit(nu, q)
        if not np.all((np.abs(z) < 1e30) & (q > 1e-100)):  # SciPy's inverse overflows far out
            z = invert(self, q, False, {"mu": 0.0, "sigma": 1.0, "nu": nu}, z)
        return mu + signed(sigma, above) * z

    def expectation(self, mu: Numbers, sigma: Numbers, nu: Numbers) -> Numbers:
        return np.where(nu > 1, mu, np.nan)

    def variance(self, mu: Numbers, sigma: Numbers, nu: Numbers) -> Numbers:
        with np.errstate(divide="ignore"):
            return np.where(nu > 1, sigma**2 * nu / np.maximum(nu - 2, 0), np.nan)

    def draw(self, rng: Generator, shape: Shape, mu: Numbers, sigma: Numbers, nu: Numbers) -> Numbers:
        return mu + sigma * rng.standard_t(nu, shape)

    def as_scipy(self, stats: ModuleType, mu: Numbers, sigma: Numbers, nu: Numbers) -> rv_frozen:
        return stats.t(nu, loc=mu, scale=sigma)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        starts = [Start({"mu": sample.quantile(0.5), "sigma": sample.interquartile_range / 1.5, "nu": 4.0})]
        if "sigma" in known and "mu" not in known:
            peaks = _peaks(sample, known["sigma"], known.get("nu", 1.0))
            starts += [Start({"mu": mu, "sigma": sample.interquartile_range, "nu": 1.0}) for mu in peaks]
        elif np.any(known.get("nu", 0.0) < 1):  # otherwise there is one maximum (Kent and Tyler 1991)
            mu, sigma = _tightest(sample)
            starts.append(Start({"mu": mu, "sigma": sigma, "nu": 1.0}))
        if "nu" not in known:
            starts.append(Start(normal_estimates(sample, known) | {"nu": 1e12}, self.limits[0]))
        return starts


class Logistic(Family):
    """The logistic distribution with centre `mu`."""

    parameters = (location("mu"), positive("scale"))

    def log_density(self, y: Expr, mu: Expr, scale: Expr) -> Expr:
        z = (y - mu) / scale
        return -(softplus(z) + softplus(-z)) - log(scale)

    def log_odds(self, y: Expr, mu: Expr, scale: Expr) -> Expr:
        return (y - mu) / scale

    def tail_quantile(self, q: Numbers, above: bool, mu: Numbers, scale: Numbers) -> Numbers:
        return mu + signed(scale, above) * np.log(q / (1 - q))

    def expectation(self, mu: Numbers, scale: Numbers) -> Numbers:
        return mu

    def variance(self, mu: Numbers, scale: Numbers) -> Numbers:
        return (math.pi * scale) ** 2 / 3

    def as_scipy(self, stats: ModuleType, mu: Numbers, scale: Numbers) -> rv_frozen:
        return stats.logistic(loc=mu, scale=scale)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        mu, deviation = median_and_deviation(sample, known.get("mu"))
        return [Start({"mu": mu, "scale": deviation / math.log(4)})]


class Laplace(Family):
    """The double exponential distribution with median `mu` and mean absolute deviation `scale`."""

    closed_form = True
    parameters = (location("mu"), positive("scale"))

    def log_density(self, y: Expr, mu: Expr, scale: Expr) -> Expr:
        return -ops.absolute((y - mu) / scale) - (log(scale) + math.log(2))

    def curvature_density(self, y: Expr, mu: Expr, scale: Expr) -> Expr:
        centre = ops.stop_gradient(mu)
        z = (mu - centre) / scale
        return -ops.magnitude(y - centre) / scale - 0.5 * (z * z) - (log(scale) + math.log(2))

    def log_cdf(self, y: Expr, mu: Expr, scale: Expr) -> Expr:
        z = (y - mu) / scale
        return where(z < 0, z - math.log(2), ops.log1p(-0.5 * ops.exp(-z)))

    def log_sf(self, y: Expr, mu: Expr, scale: Expr) -> Expr:
        return self.log_cdf(mu, y, scale)

    def tail_quantile(self, q: Numbers, above: bool, mu: Numbers, scale: Numbers) -> Numbers:
        return mu + signed(scale, above) * np.copysign(np.log(2 * np.minimum(q, 1 - q)), q - 0.5)

    def expectation(self, mu: Numbers, scale: Numbers) -> Numbers:
        return mu

    def variance(self, mu: Numbers, scale: Numbers) -> Numbers:
        return 2 * scale**2

    def draw(self, rng: Generator, shape: Shape, mu: Numbers, scale: Numbers) -> Numbers:
        return rng.laplace(mu, scale, shape)

    def as_scipy(self, stats: ModuleType, mu: Numbers, scale: Numbers) -> rv_frozen:
        return stats.laplace(loc=mu, scale=scale)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        # Every value between the two middle ones is a maximum. Their midpoint is the usual median.
        middle = 0.5 * (sample.quantile(0.5) + sample.quantile(0.5 + 1e-12))
        mu, deviation = median_and_deviation(sample, known.get("mu", middle))
        return [Start({"mu": mu, "scale": deviation})]


class Cauchy(Family):
    """The Cauchy distribution with median `mu` and quartiles `scale` to either side."""

    parameters = (location("mu"), positive("scale"))

    def log_density(self, y: Expr, mu: Expr, scale: Expr) -> Expr:
        z = (y - mu) / scale
        return -ops.log1p(z * z) - (log(scale) + math.log(math.pi))

    def log_cdf(self, y: Expr, mu: Expr, scale: Expr) -> Expr:
        z = (y - mu) / scale
        far = -ops.arctan(1 / z) / math.pi
        return where(z > 1, ops.log1p(far), log(where(z < -1, far, 0.5 + ops.arctan(z) / math.pi)))

    def log_sf(self, y: Expr, mu: Expr, scale: Expr) -> Expr:
        return self.log_cdf(mu, y, scale)

    def tail_quantile(self, q: Numbers, above: bool, mu: Numbers, scale: Numbers) -> Numbers:
        distance = np.where(q == 0.5, 0.0, 1 / np.tan(math.pi * np.minimum(q, 1 - q)))
        return mu + signed(scale, above) * np.copysign(distance, q - 0.5)

    def expectation(self, mu: Numbers, scale: Numbers) -> Numbers:
        return np.nan * mu

    def variance(self, **params: Numbers) -> Numbers:
        return self.expectation(**params)

    def as_scipy(self, stats: ModuleType, mu: Numbers, scale: Numbers) -> rv_frozen:
        return stats.cauchy(loc=mu, scale=scale)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        # With the scale free there is one maximum (Copas 1975).
        peaks = _peaks(sample, known["scale"], 1.0) if "scale" in known and "mu" not in known else []
        return [
            Start({"mu": mu, "scale": sample.interquartile_range / 2})
            for mu in [*peaks, sample.quantile(0.5)]
        ]
