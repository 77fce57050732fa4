"""Families on an interval or on the circle."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from scipy import special

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.incomplete import LARGE_SHAPE, beta_odds, log_beta_of_logit
from likely.families.inversion import invert
from likely.families.parts import (
    REAL,
    UNIT_INTERVAL,
    Known,
    Limit,
    Parameter,
    Shape,
    Start,
    positive,
    probability,
    real,
)
from likely.families.real_line import signed
from likely.families.sample import Sample
from likely.families.tails import IntegralOdds
from likely.symbolic import Expr, ops
from likely.symbolic.expr import Operand
from likely.symbolic.ops import cos, cosh, log, log1p, sin, where
from likely.symbolic.stable import log_i0e, log_ratio
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

_TURN = 2 * math.pi


class Uniform(Family):
    """Equal density from `lower` to `upper`, both included."""

    closed_form = True
    parameters = (real("lower", edge="lower"), real("upper", edge="upper"))
    support = replace(REAL, closed=True)

    def __init__(self, *unnamed: object, **given: object) -> None:
        super().__init__(*unnamed, **given)
        require_order(self.name, self._given.get("lower"), self._given.get("upper"))

    def log_density(self, y: Expr, lower: Expr, upper: Expr) -> Expr:
        return where((y < lower) | (y > upper), -math.inf, -log(upper - lower))

    def log_cdf(self, y: Expr, lower: Expr, upper: Expr) -> Expr:
        inside = log_ratio((y - upper) / (upper - lower), (y - lower) / (upper - lower))
        return where(y <= lower, -math.inf, where(y > upper, 0.0, inside))

    def log_sf(self, y: Expr, lower: Expr, upper: Expr) -> Expr:
        return self.log_cdf(-y, -upper, -lower)

    def tail_quantile(self, q: Numbers, above: bool, lower: Numbers, upper: Numbers) -> Numbers:
        first, last = (upper, lower) if above else (lower, upper)
        return np.where(q == 1, last, first + q * (last - first))

    def ends(self, lower: Numbers, upper: Numbers) -> tuple[Numbers, Numbers]:
        return lower, upper

    def expectation(self, lower: Numbers, upper: Numbers) -> Numbers:
        return (lower + upper) / 2

    def variance(self, lower: Numbers, upper: Numbers) -> Numbers:
        return (upper - lower) ** 2 / 12

    def draw(self, rng: Generator, size: Shape, lower: Numbers, upper: Numbers) -> Numbers:
        return lower + (upper - lower) * rng.random(size)

    def as_scipy(self, stats: ModuleType, lower: Numbers, upper: Numbers) -> rv_frozen:
        return stats.uniform(loc=lower, scale=upper - lower)

    def violations(self, y: np.ndarray, known: Known) -> Iterator[tuple[np.ndarray, str]]:
        if "lower" in known:
            yield y < known["lower"], "numbers from `lower` up"
        if "upper" in known:
            yield y > known["upper"], "numbers no greater than `upper`"

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        margin = np.where(sample.max > sample.min, 0.0, sample.sd)
        return [Start({"lower": sample.min - margin, "upper": sample.max + margin})]


def require_order(name: str, lower: object, upper: Any, strict: bool = True) -> None:
    """Refuse ends that are both numbers and leave nothing between them."""
    if all(isinstance(end, float | np.ndarray) for end in (lower, upper)) and np.any(
        lower >= upper if strict else lower > upper
    ):
        raise LikelyError(f"`lower` of {name} must be below `upper`; they are {lower} and {upper}.")


class Beta(Family):
    """Proportions with a `mean` and a `precision` a + b; or, if either is named, the shapes `a` and `b`."""

    parameters: tuple[Parameter, ...] = (probability("mean", closed=False), positive("precision"))
    support = UNIT_INTERVAL
    contains = {
        "Beta": {
            "a": lambda v: v["mean"] * v["precision"],
            "b": lambda v: (1 - v["mean"]) * v["precision"],
            "mean": lambda v: v["a"] / (v["a"] + v["b"]),
            "precision": lambda v: v["a"] + v["b"],
        }
    }

    def __init__(self, *unnamed: object, **given: object) -> None:
        if given.keys() & {"a", "b"}:
            if given.keys() & {"mean", "precision"}:
                raise LikelyError("Beta takes `mean` and `precision`, or `a` and `b`, but not some of each.")
            self.parameters = (positive("a"), positive("b"))
        super().__init__(*unnamed, **given)

    def __repr__(self) -> str:
        return "Beta(a=None, b=None)" if self._by_shapes and not self._given else super().__repr__()

    @property
    def _by_shapes(self) -> bool:
        return self.parameters[0].name == "a"

    def _moments(self, params: Mapping[str, Operand]) -> tuple[Any, Any, Any]:
        """The mean, its complement and the precision."""
        if self._by_shapes:
            total = params["a"] + params["b"]
            return params["a"] / total, params["b"] / total, total
        return params["mean"], 1 - params["mean"], params["precision"]

    def _shapes(self, params: Known) -> tuple[Numbers, Numbers]:
        if self._by_shapes:
            return params["a"], params["b"]
        p, q, precision = self._moments(params)
        return p * precision, q * precision

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        return log_beta_of_logit(y, *self._moments(params)) - (log(y) + log1p(-y))

    def log_odds(self, y: Expr, **params: Expr) -> Expr:
        p, q, precision = self._moments(params)
        return beta_odds(log(p) - log(q), precision, ops.logit(y))

    def tail_quantile(self, q: Numbers, above: bool, **params: Numbers) -> Numbers:
        a, b = self._shapes(params)
        y = (special.betainccinv if above else special.betaincinv)(a, b, q)
        if np.any((a + b > LARGE_SHAPE) | (q < 1e-30) | np.isnan(y)):
            return invert(self, q, above, params, y)
        return y

    def expectation(self, **params: Numbers) -> Numbers:
        return self._moments(params)[0]

    def variance(self, **params: Numbers) -> Numbers:
        p, q, precision = self._moments(params)
        return p * q / (precision + 1)

    def draw(self, rng: Generator, size: Shape, **params: Numbers) -> Numbers:
        # Small shapes put mass within rounding of the ends, which are not themselves possible.
        return np.clip(rng.beta(*self._shapes(params), size), 5e-324, 1 - 2.0**-53)

    def as_scipy(self, stats: ModuleType, **params: Numbers) -> rv_frozen:
        return stats.beta(*self._shapes(params))

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        p, q = sample.mean, sample.average(1 - sample.values)
        precision = np.maximum(p / sample.sd * (q / sample.sd) - 1, 0.05)
        if not self._by_shapes:
            return [Start({"mean": np.minimum(p, 1 - 2.0**-53), "precision": precision})]
        for name, share in (("a", p), ("b", q)):
            precision = sample.typical(known[name]) / share if name in known else precision
        return [Start({"a": p * precision, "b": q * precision})]


def _von_mises_term(u: Expr, kappa: Expr) -> Expr:
    """The log-density of u, where sinh(u) = tan(angle / 2)."""
    sine = where(ops.magnitude(u) > 20, 1.0, ops.sinh(u) / cosh(u))
    return (-2 * kappa) * (sine * sine) - log(cosh(u)) - (log_i0e(kappa) + math.log(math.pi))


_von_mises_odds = IntegralOdds("von_mises_odds", _von_mises_term, 1)


def _wrapped(angle: Expr) -> Expr:
    """The same direction, between -pi and pi."""
    return where(ops.magnitude(angle) <= math.pi, angle, angle - _TURN * ops.floor(angle / _TURN + 0.5))


class VonMises(Family):
    """Angles in radians, with mean direction `mu` and concentration `kappa`.

    Any real number is an angle. Tails, quantiles and moments cut the circle opposite `mu`.
    """

    parameters = (real("mu", angle=True), positive("kappa"))
    limits = (Limit("kappa", 0.0, "uniform on the circle"),)

    def log_density(self, y: Expr, mu: Expr, kappa: Expr) -> Expr:
        sine = sin(0.5 * (y - mu))  # cos - 1 would cancel
        return (-2 * kappa) * (sine * sine) - (log_i0e(kappa) + math.log(_TURN))

    def log_odds(self, y: Expr, mu: Expr, kappa: Expr) -> Expr:
        half = 0.5 * _wrapped(y - mu)
        return _von_mises_odds(kappa, ops.arcsinh(sin(half) / ops.magnitude(cos(half))))

    def log_between(self, lower: Expr | None, upper: Expr | None, params: Mapping[str, Expr]) -> Expr:
        """An arc may pass the cut."""
        plain = super().log_between(lower, upper, params)
        if lower is None or upper is None:
            return plain
        around = ops.log_sum_exp(
            self.anywhere("log_sf", lower, params), self.anywhere("log_cdf", upper, params)
        )
        passes = (lower < upper) & (_wrapped(upper - params["mu"]) < _wrapped(lower - params["mu"]))
        return where((upper - lower >= _TURN) & (upper - lower < math.inf), 0.0, where(passes, around, plain))

    def tail_quantile(self, q: Numbers, above: bool, mu: Numbers, kappa: Numbers) -> Numbers:
        guess = 2 * np.arctan(special.ndtri(q) / np.sqrt(4 * kappa + 0.6))
        return mu + signed(invert(self, q, False, {"mu": 0.0, "kappa": kappa}, guess), above)

    def ends(self, mu: Numbers, kappa: Numbers) -> tuple[Numbers, Numbers]:
        return mu - math.pi, mu + math.pi

    def expectation(self, mu: Numbers, kappa: Numbers) -> Numbers:
        return mu

    def draw(self, rng: Generator, size: Shape, mu: Numbers, kappa: Numbers) -> Numbers:
        return mu + rng.vonmises(0.0, kappa, size)

    def as_scipy(self, stats: ModuleType, mu: Numbers, kappa: Numbers) -> rv_frozen:
        return stats.vonmises(kappa, loc=mu)

    def canonical(self, values: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        if "mu" not in values:
            return values
        return {**values, "mu": values["mu"] - _TURN * np.ceil(values["mu"] / _TURN - 0.5)}

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        mu = np.arctan2(sample.average(np.sin(sample.values)), sample.average(np.cos(sample.values)))
        scatter = sample.average(2 * np.sin((sample.values - known.get("mu", mu)) / 2) ** 2)
        scatter = np.where(scatter > 1e-30, np.minimum(scatter, 0.999), 1e-6)
        length = 1 - scatter  # Banerjee and others (2005) approximate kappa from this mean resultant
        return [Start({"mu": mu, "kappa": length * (2 - length**2) / (scatter * (1 + length))})]
