"""The generalised gamma family in Prentice's (1974) form: its logarithm is mu + sigma W."""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from scipy import special

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.incomplete import LARGE_SHAPE
from likely.families.inversion import invert
from likely.families.parts import POSITIVE, Known, Limit, Shape, Start, positive, real
from likely.families.prentice import log_prentice, log_prentice_tail
from likely.families.real_line import signed
from likely.families.sample import Sample
from likely.kernels import evaluate
from likely.symbolic import Expr, symbol
from likely.symbolic.ops import log
from likely.symbolic.stable import log_gamma_ratio
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

# Below this size of q, a draw from `_nearly_normal` errs by less than the rounding of a gamma draw.
_NEARLY_NORMAL = 1e-5
# A gamma quantile whose logarithm is below this is the first term of its series, to rounding.
_TINY = -40.0
# The size of q at which its limits are tried. The log-likelihood is then within 1e-8 a row.
_FAR = 1e5
_LOG_GAMMA_RATIO = log_gamma_ratio(symbol("inverse"), symbol("step"))


def _nearly_normal(z: Numbers, q: Numbers) -> Numbers:
    """The Cornish-Fisher quantile of W that matches the normal quantile z."""
    return z - q * (z * z + 2) / 6


def _log_moment(power: Numbers, q: Numbers) -> np.ndarray:
    """log E exp(power W)."""
    ratio = evaluate(_LOG_GAMMA_RATIO, {"inverse": q * q, "step": np.where(q < 0, -power, power)})
    return np.where(power * q > -1, ratio, math.inf)


def _mean_and_sd(q: Numbers) -> tuple[np.ndarray, np.ndarray]:
    """Of W, well enough for a start."""
    q = np.copysign(np.maximum(np.abs(q), 1e-3), q)
    shape = 1 / (q * q)
    return (special.digamma(shape) - np.log(shape)) / q, np.sqrt(shape * special.zeta(2, shape))


class GeneralizedGamma(Family):
    """Log-normal at `q` = 0, Weibull at 1 and gamma at `sigma`. Its logarithm has the location `mu`."""

    parameters = (
        real("mu", role="log_location"),
        positive("sigma"),
        real("q", link="asinh", link_of_terms="identity"),
    )
    support = POSITIVE
    limits = (
        Limit("q", math.inf, "a power law up to a greatest value", (("sigma", 0.0),), sharp=True),
        Limit("q", -math.inf, "Pareto", (("sigma", 0.0),), sharp=True),
    )
    contains = {
        "LogNormal": {"q": 0.0},
        "Weibull": {"mu": lambda v: np.log(v["scale"]), "sigma": lambda v: 1 / v["shape"], "q": 1.0},
        "Exponential": {"mu": lambda v: np.log(v["mean"]), "sigma": 1.0, "q": 1.0},
        "Gamma": {
            "mu": lambda v: np.log(v["mean"]),
            "sigma": lambda v: v["shape"] ** -0.5,
            "q": lambda v: v["shape"] ** -0.5,
        },
    }

    def log_density(self, y: Expr, mu: Expr, sigma: Expr, q: Expr) -> Expr:
        return log_prentice((log(y) - mu) / sigma, q) - log(sigma) - log(y)

    def log_cdf(self, y: Expr, mu: Expr, sigma: Expr, q: Expr) -> Expr:
        return log_prentice_tail((log(y) - mu) / sigma, q, -1)

    def log_sf(self, y: Expr, mu: Expr, sigma: Expr, q: Expr) -> Expr:
        return log_prentice_tail((log(y) - mu) / sigma, q, 1)

    def tail_quantile(
        self, chance: Numbers, above: bool, /, mu: Numbers, sigma: Numbers, q: Numbers
    ) -> Numbers:
        chance, q = np.broadcast_arrays(chance, q)
        shape, upper = 1 / (q * q), (q < 0) != above  # whether it is the gamma variable's upper tail
        w = (np.where(upper, np.log1p(-chance), np.log(chance)) + special.gammaln(1 + shape)) / shape
        w, near_zero = np.array(w), shape > LARGE_SHAPE
        for inverse, lanes in ((special.gammainccinv, upper), (special.gammaincinv, ~upper)):
            lanes = lanes & ~near_zero & (w > _TINY)
            w[lanes] = np.log(inverse(shape[lanes], chance[lanes]))
        w = np.array((w - np.log(shape)) / q)
        if near_zero.any():
            chance, q = chance[near_zero], q[near_zero]
            guess = np.exp(_nearly_normal(signed(special.ndtri(chance), above), q))
            w[near_zero] = np.log(invert(self, chance, above, {"mu": 0.0, "sigma": 1.0, "q": q}, guess))
        return np.exp(mu + sigma * w)

    @np.errstate(all="ignore")
    def expectation(self, mu: Numbers, sigma: Numbers, q: Numbers) -> Numbers:
        return np.exp(mu + _log_moment(sigma, q))

    @np.errstate(all="ignore")
    def variance(self, mu: Numbers, sigma: Numbers, q: Numbers) -> Numbers:
        excess = np.expm1(_log_moment(2 * sigma, q) - 2 * _log_moment(sigma, q))
        return np.where(2 * sigma * q > -1, self.expectation(mu, sigma, q) ** 2 * excess, math.inf)

    def draw(self, rng: Generator, size: Shape, /, mu: Numbers, sigma: Numbers, q: Numbers) -> Numbers:
        shape = np.maximum(np.abs(q), _NEARLY_NORMAL) ** -2.0
        # A gamma draw of a small shape underflows: it is one of shape + 1 times a power of a uniform draw.
        w = (np.log(rng.standard_gamma(shape + 1, size) / shape) - rng.standard_exponential(size) / shape) / q
        if np.any(near_zero := np.abs(q) < _NEARLY_NORMAL):
            w = np.where(near_zero, _nearly_normal(rng.standard_normal(size), q), w)
        return np.exp(mu + sigma * w)

    @np.errstate(all="ignore")
    def as_scipy(self, stats: ModuleType, mu: Numbers, sigma: Numbers, q: Numbers) -> rv_frozen:
        if np.all(q == 0):
            return stats.lognorm(sigma, scale=np.exp(mu))
        scale = np.exp(mu + sigma * np.log(q * q) / q)
        if not np.all((scale > 0) & (scale < math.inf)):
            raise LikelyError("SciPy has no generalised gamma so close to q = 0; use this one's own methods.")
        return stats.gengamma(1 / (q * q), q / sigma, scale=scale)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        logs = sample.map(np.log)

        def matching(q: Numbers) -> Start:
            mean, sd = _mean_and_sd(q)
            sigma = known.get("sigma", logs.sd / sd)
            mu = known.get("mu", logs.mean - sample.typical(sigma) * mean)
            # Keep every value out of the short tail, which falls doubly exponentially from about here.
            wall = np.log1p(2 * np.abs(q) + 5 * q * q + 1e-9) / (np.abs(q) + 1e-10) + 2 / (1 + q * q)
            reach = np.maximum(logs.map(lambda y: np.sign(q) * (y - mu) / sigma).max / wall, 1.0)
            if "mu" not in known:
                mu = mu + np.sign(q) * (reach - 1) * wall * sample.typical(sigma)
            elif "sigma" not in known:
                sigma = sigma * reach
            elif "q" not in known:
                q = np.where(reach > 1, 0.0, q)
            return Start({"mu": sample.typical(mu), "sigma": sample.typical(sigma), "q": q})

        def power_law(limit: Limit) -> Start:
            """The logarithm is exponential, up to its greatest value or from its least."""
            side, end = (1, logs.max) if limit.value > 0 else (-1, logs.min)
            sigma = logs.nonzero(np.abs(end - logs.mean)) / _FAR
            mu = end - side * sigma * np.log(sample.size) / _FAR
            return Start({"mu": mu, "sigma": sigma, "q": side * _FAR}, limit)

        if "q" in known:
            return [matching(sample.typical(known["q"]))]
        # The skewness of W is about -q.
        starts = [matching(np.clip(-logs.average(((logs.values - logs.mean) / logs.sd) ** 3), -1.0, 1.0))]
        if not known:
            starts += [power_law(limit) for limit in self.limits if logs.may_end_sharply(limit.value)]
        return starts
