"""The skew-normal family (Azzalini 1985)."""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from scipy import special

from likely.families.base import Family
from likely.families.inversion import invert
from likely.families.parts import Known, Limit, Shape, Start, location, positive, real
from likely.families.sample import Sample
from likely.families.sums import HALF_LINE
from likely.families.tails import IntegralOdds
from likely.symbolic import Expr
from likely.symbolic.ops import cosh, define, exp, log, log1mexp, log1p, softplus
from likely.symbolic.special import LOG_SQRT_2PI, log_ndtr
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

_HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)
_FAR = 1e8

# The thin tail is an integral over slants sinh(u) steeper than alpha.
_wedge = IntegralOdds("wedge", lambda u, z: -0.5 * (z * cosh(u)) ** 2 - log(math.pi * cosh(u)), 1)


def _log_standard(z: Expr, alpha: Expr) -> Expr:
    return log_ndtr(alpha * z) - 0.5 * (z * z) + (math.log(2) - LOG_SQRT_2PI)


def _log_thin_tail(distance: np.ndarray, slant: np.ndarray) -> np.ndarray:
    """log P(Z < -distance) for a slant >= 0: by Owen's T function until that cancels."""
    normal = special.ndtr(-distance)
    tail = normal - 2 * special.owens_t(distance, slant)
    result = np.log(tail)
    if (far := (tail <= 1e-3 * normal + 1e-250) & (distance < math.inf)).any():
        origin, parameters = np.arcsinh(slant[far]), [distance[far]]
        step = np.abs(_wedge.downhill(origin, parameters))
        result[far] = _wedge.total(origin, step, HALF_LINE, parameters, False)[0][0]
    return result


def _odds(z: Numbers, alpha: Numbers) -> np.ndarray:
    shape = np.broadcast(z, alpha).shape
    z, alpha = (np.broadcast_to(value, shape).ravel() for value in (z, alpha))
    side = np.where(alpha < 0, -1.0, 1.0)
    z = side * z
    thin = _log_thin_tail(np.abs(z), np.abs(alpha))
    half_normal = math.log(2) + special.log_ndtr(-z)
    below = np.logaddexp(np.log(special.erf(z / math.sqrt(2))), thin)
    above = half_normal + np.log1p(-np.exp(np.fmin(thin - half_normal, -math.log(2))))
    return (side * np.where(z > 0, below - above, thin - log1mexp(thin))).reshape(shape)


def _odds_partials(odds: Expr, z: Expr, alpha: Expr) -> tuple[Expr, Expr]:
    log_tails = -(softplus(odds) + softplus(-odds))
    by_alpha = -0.5 * (z * z) * (1 + alpha * alpha) - log1p(alpha * alpha) - math.log(math.pi)
    return exp(_log_standard(z, alpha) - log_tails), -exp(by_alpha - log_tails)


skew_normal_odds = define("skew_normal_odds", _odds, _odds_partials)


def _offset(alpha: Numbers) -> Numbers:
    """The mean of the standard distribution."""
    return _HALF_NORMAL_MEAN * alpha / np.hypot(1, alpha)


class SkewNormal(Family):
    """A normal density times 2 Phi(alpha z): `alpha` > 0 skews it to the right."""

    parameters = (location("loc"), positive("scale"), real("alpha", link="asinh"))
    limits = (Limit("alpha", math.inf, "half-normal"), Limit("alpha", -math.inf, "half-normal"))
    contains = {"Normal": {"loc": "mu", "scale": "sigma", "alpha": 0.0}}

    def log_density(self, y: Expr, loc: Expr, scale: Expr, alpha: Expr) -> Expr:
        return _log_standard((y - loc) / scale, alpha) - log(scale)

    def log_odds(self, y: Expr, loc: Expr, scale: Expr, alpha: Expr) -> Expr:
        return skew_normal_odds((y - loc) / scale, alpha)

    def tail_quantile(self, q: Numbers, above: bool, loc: Numbers, scale: Numbers, alpha: Numbers) -> Numbers:
        guess = _offset(alpha) + np.sqrt(1 - _offset(alpha) ** 2) * special.ndtri(q) * (-1 if above else 1)
        return loc + scale * invert(self, q, above, {"loc": 0.0, "scale": 1.0, "alpha": alpha}, guess)

    def expectation(self, loc: Numbers, scale: Numbers, alpha: Numbers) -> Numbers:
        return loc + scale * _offset(alpha)

    def variance(self, loc: Numbers, scale: Numbers, alpha: Numbers) -> Numbers:
        return scale**2 * (1 - _offset(alpha) ** 2)

    def draw(self, rng: Generator, shape: Shape, loc: Numbers, scale: Numbers, alpha: Numbers) -> Numbers:
        z = alpha * np.abs(rng.standard_normal(shape)) + rng.standard_normal(shape)
        return loc + scale / np.hypot(1, alpha) * z

    def as_scipy(self, stats: ModuleType, loc: Numbers, scale: Numbers, alpha: Numbers) -> rv_frozen:
        return stats.skewnorm(alpha, loc=loc, scale=scale)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        def matching(alpha: Numbers) -> Start:
            scale = sample.sd / np.sqrt(1 - _offset(alpha) ** 2)
            return Start({"loc": sample.mean - scale * _offset(alpha), "scale": scale, "alpha": alpha})

        def half_normal(limit: Limit) -> Start:
            side, edge = (1, sample.min) if limit.value > 0 else (-1, sample.max)
            scale = sample.nonzero(np.sqrt(sample.average((sample.values - known.get("loc", edge)) ** 2)))
            gap = np.maximum(6 / _FAR * sample.typical(known.get("scale", scale)), np.spacing(np.abs(edge)))
            return Start({"loc": edge - side * gap, "scale": scale, "alpha": side * _FAR}, limit)

        if "alpha" in known:
            return [matching(sample.typical(known["alpha"]))]
        # The method of moments, kept away from alpha = 0, which is always a stationary point.
        skewness = sample.average(((sample.values - sample.mean) / sample.sd) ** 3)
        ratio = np.cbrt(np.clip(np.abs(skewness), 0.02, 0.9) * 2 / (4 - math.pi))
        delta = ratio / np.hypot(1, ratio) / _HALF_NORMAL_MEAN
        side = np.where(skewness < 0, -1.0, 1.0)
        slants = (side * delta / np.sqrt(1 - delta**2), -1.5 * side, 12 * side)
        return [*map(matching, slants), *map(half_normal, self.limits)]
