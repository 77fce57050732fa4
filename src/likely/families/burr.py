"""The Burr family, of type XII (Burr 1942)."""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from likely.families.base import Family
from likely.families.extremes import hazard_at, log_cdf_of_hazard, smallest_extreme_estimates
from likely.families.parts import FAR_ON_A_LINK, POSITIVE, Known, Limit, Start, positive
from likely.families.real_line import median_and_deviation
from likely.families.sample import Sample
from likely.kernels import evaluate
from likely.symbolic import Expr, symbol
from likely.symbolic.ops import exp, log, softplus, where
from likely.symbolic.stable import log_gamma_ratio
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

# The values of `tail` at which the two limits are tried. The log-likelihood is then within 1e-9 a row.
_LIGHT, _HEAVY = math.exp(FAR_ON_A_LINK), 1e-11
_LOG_GAMMA_RATIO = log_gamma_ratio(symbol("inverse"), symbol("step"))


def _scale_like(weibull_scale: Numbers, shape: Numbers) -> Numbers:
    """The scale that gives a Weibull distribution where `tail` is as good as infinite."""
    return weibull_scale * _LIGHT ** (1 / shape)


def _log_moment(power: float, shape: Numbers, tail: Numbers) -> np.ndarray:
    """log E (Y / scale) ** power, less its first order in log(tail), which is -power / shape * log(tail)."""
    s = power / shape
    ratio = evaluate(_LOG_GAMMA_RATIO, {"inverse": 1 / tail, "step": -s / np.sqrt(tail)})
    return np.where(tail > s, special.gammaln(1 + s) + ratio, math.inf)


class Burr(Family):
    """The distribution with P(Y > y) = (1 + (y / scale) ** shape) ** -tail."""

    parameters = (positive("scale", role="scale"), positive("shape"), positive("tail"))
    support = POSITIVE
    limits = (
        Limit("tail", math.inf, "Weibull", (("scale", math.inf),)),
        Limit("tail", 0.0, "Pareto", (("shape", math.inf),), sharp=True),
    )
    contains = {
        "LogLogistic": {"tail": 1.0},
        "Weibull": {"scale": lambda v: _scale_like(v["scale"], v["shape"]), "tail": math.inf},
        "Exponential": {"scale": lambda v: _scale_like(v["mean"], 1.0), "shape": 1.0, "tail": math.inf},
    }

    def log_density(self, y: Expr, scale: Expr, shape: Expr, tail: Expr) -> Expr:
        t = shape * (log(y) - log(scale))
        return (log(tail) + log(shape)) - softplus(-t) - tail * softplus(t) - log(y)

    def log_cdf(self, y: Expr, scale: Expr, shape: Expr, tail: Expr) -> Expr:
        t = shape * (log(y) - log(scale))
        return log_cdf_of_hazard(log(tail) + where(t < -20, t - 0.5 * exp(t), log(softplus(t))))

    def log_sf(self, y: Expr, scale: Expr, shape: Expr, tail: Expr) -> Expr:
        return -tail * softplus(shape * (log(y) - log(scale)))

    def tail_quantile(
        self, q: Numbers, above: bool, scale: Numbers, shape: Numbers, tail: Numbers
    ) -> Numbers:
        h = hazard_at(q, above) / tail
        return scale * np.exp((h + np.log(-np.expm1(-h))) / shape)

    @np.errstate(all="ignore")
    def expectation(self, scale: Numbers, shape: Numbers, tail: Numbers) -> Numbers:
        return scale * np.exp(_log_moment(1, shape, tail) - np.log(tail) / shape)

    @np.errstate(all="ignore")
    def variance(self, scale: Numbers, shape: Numbers, tail: Numbers) -> Numbers:
        excess = np.expm1(_log_moment(2, shape, tail) - 2 * _log_moment(1, shape, tail))
        return np.where(shape * tail > 2, self.expectation(scale, shape, tail) ** 2 * excess, math.inf)

    def as_scipy(self, stats: ModuleType, scale: Numbers, shape: Numbers, tail: Numbers) -> rv_frozen:
        return stats.burr12(shape, tail, scale=scale)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        logs = sample.map(np.log)

        def matching(tail: Numbers) -> Start:
            """By the mean and the variance of the logarithms."""
            shape = np.sqrt(special.zeta(2, tail) + math.pi**2 / 6) / logs.sd
            offset = (special.digamma(tail) + np.euler_gamma) / sample.typical(known.get("shape", shape))
            if "scale" in known:
                shape = np.minimum(shape, math.log(4) / median_and_deviation(logs, np.log(known["scale"]))[1])
            return Start({"scale": _finite_exp(logs.mean + offset), "shape": shape, "tail": tail})

        def weibull() -> Start:
            centre, shape = smallest_extreme_estimates(logs, None, known.get("shape"))
            scale = _finite_exp(centre + FAR_ON_A_LINK / shape)
            return Start({"scale": scale, "shape": shape, "tail": _LIGHT}, self.limits[0])

        def pareto() -> Start:
            shape = 1 / (_HEAVY * logs.nonzero(logs.mean - logs.min))
            scale = np.exp(logs.min + np.log(_HEAVY * sample.size) / shape)
            return Start({"scale": scale, "shape": shape, "tail": _HEAVY}, self.limits[1])

        if "tail" in known:
            return [matching(sample.typical(known["tail"]))]
        starts = [matching(1.0)]
        if "scale" not in known:
            starts.append(weibull())
        if "shape" not in known and logs.may_end_sharply(-1):
            starts.append(pareto())
        return starts


def _finite_exp(x: Numbers) -> np.ndarray:
    return np.exp(np.clip(x, -700, 700))
