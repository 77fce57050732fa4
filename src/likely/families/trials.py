"""Families for successes among trials."""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from likely.families.base import Family
from likely.families.counts import cornish_fisher
from likely.families.incomplete import (
    beta_odds,
    share_of,
)
from likely.families.inversion import invert
from likely.families.parts import (
    BINARY,
    COUNTS,
    Known,
    Limit,
    Shape,
    Start,
    positive,
    probability,
    real,
)
from likely.families.sample import Sample
from likely.families.tails import SumOdds
from likely.symbolic import Expr
from likely.symbolic.ops import expit, log, log1p, logit, where, xlog1py, xlogy
from likely.symbolic.stable import (
    factorial_remainder,
    log1pmx,
    log_ratio,
    negative_deviance,
    rising_remainder,
    sloped,
)
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

_TRIALS = real("n", lower=0.0, closed=True, required=True, whole=True)


def _proportion(sample: Sample, trials: Numbers) -> np.ndarray:
    """The share of successes, moved just inside where there are none or no others."""
    trials = sample.typical(trials)
    trials = np.where(trials > 0, trials, 1.0)
    p, margin = sample.mean / trials, np.clip(0.1 / (trials * sample.size), 1e-15, 0.1)
    return np.where(p <= 0, margin, np.where(p >= 1, 1 - margin, p))


def _log_choose_remainder(y: Expr, n: Expr) -> Expr:
    return factorial_remainder(n) - factorial_remainder(y) - factorial_remainder(n - y)


def _log_binomial_deviances(y: Expr, n: Expr, gap: Expr, log_p: Expr, log_q: Expr) -> Expr:
    """Minus half the deviance of y successes, which is `gap` more than expected."""
    successes = negative_deviance(y, -gap, log_p + log(n / y))
    return successes + negative_deviance(n - y, gap, log_q + log(n / (n - y)))


def _log_binomial(y: Expr, p: Expr, n: Expr) -> Expr:
    deviances = _log_binomial_deviances(y, n, y * (1 - p) - (n - y) * p, log(p), log1p(-p))
    return sloped(deviances, (xlogy(y, p) + xlog1py(n - y, -p), 1.0))


def _log_beta_binomial(y: Expr, p: Expr, precision: Expr, n: Expr) -> Expr:
    """Four deviances about the posterior mean of p. Those of the prior give the slopes as well."""
    q, total = 1 - p, precision + n
    a, b = p * precision, q * precision
    gap = (y * q - (n - y) * p) * share_of(precision, n)
    relative = (y * q - (n - y) * p) / total
    log_a = log_ratio(relative / p, (a + y) / (total * p))
    log_b = log_ratio(-relative / q, (b + (n - y)) / (total * q))
    of_a, of_b = a * log1pmx(relative / p, log_a), b * log1pmx(-relative / q, log_b)
    of_counts = _log_binomial_deviances(y, n, gap, log_a + log(p), log_b + log(q))
    deviances = sloped(
        of_a + of_b + of_counts, (logit(p), q * of_a - p * of_b + gap), (log(precision), of_a + of_b)
    )
    # At y = 0 or n one remainder nearly equals the last, so those two are subtracted first.
    rising_a, rising_b, rising = (
        rising_remainder(a, y),
        rising_remainder(b, n - y),
        rising_remainder(precision, n),
    )
    remainders = where(y == 0, rising_b - rising, (rising_a - rising) + rising_b)
    inside = where((p == 0) | (q == 0) | (n == 0), _log_binomial(y, p, n), deviances + remainders)
    return where((y < 0) | (y > n), -math.inf, inside + _log_choose_remainder(y, n))


def _beta_binomial_term(y: Expr, logit_p: Expr, precision: Expr, n: Expr) -> Expr:
    return _log_beta_binomial(y, expit(logit_p), precision, n)


_beta_binomial_odds = SumOdds(
    "beta_binomial_odds",
    _beta_binomial_term,
    3,
    free=2,
)


class Bernoulli(Family):
    """One with probability `p`, otherwise zero."""

    parameters = (probability("p"),)
    support = BINARY
    response = "binary"
    linear_in_y = True

    def log_density(self, y: Expr, p: Expr) -> Expr:
        return where(y == 0, log1p(-p), log(p))

    def log_cdf(self, y: Expr, p: Expr) -> Expr:
        return where(y < 1, log1p(-p), 0.0)

    def log_sf(self, y: Expr, p: Expr) -> Expr:
        return where(y < 1, log(p), -math.inf)

    def tail_quantile(self, q: Numbers, above: bool, p: Numbers) -> Numbers:
        # The slack makes the quantile of cdf(0) be 0 despite rounding.
        one = q < p * (1 - 1e-14) if above else q > (1 - p) * (1 + 1e-14)
        return np.where(np.isnan(q + p), np.nan, one | ((q == float(not above)) & (p > 0)))

    def expectation(self, p: Numbers) -> Numbers:
        return p

    def variance(self, p: Numbers) -> Numbers:
        return p * (1 - p)

    def draw(self, rng: Generator, size: Shape, p: Numbers) -> Numbers:
        return 1.0 * (rng.random(size) < p)

    def as_scipy(self, stats: ModuleType, p: Numbers) -> rv_frozen:
        return stats.bernoulli(p)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        return [Start({"p": _proportion(sample, 1.0)})]


class _Successes(Family):
    """A count out of `n` trials."""

    support = COUNTS
    trials = "n"

    def ends(self, n: Numbers, **_: Numbers) -> tuple[Numbers, Numbers]:
        return 0.0, n

    def expectation(self, p: Numbers, n: Numbers, **_: Numbers) -> Numbers:
        return n * p

    def tail_quantile(self, q: Numbers, above: bool, **params: Numbers) -> Numbers:
        mean, variance = self.expectation(**params), self.variance(**params)
        guess = cornish_fisher(q, above, mean, variance, 1 - 2 * params["p"])
        return invert(self, q, above, params, guess)

    def violations(self, y: np.ndarray, known: Known) -> Iterator[tuple[np.ndarray, str]]:
        yield from super().violations(y, known)
        if "n" in known:
            yield y > known["n"], "no more successes than the `n` trials"


class Binomial(_Successes):
    """The successes in `n` independent trials, each with probability `p`."""

    parameters = (probability("p"), _TRIALS)
    contains = {"Bernoulli": {"n": 1.0}}
    linear_in_y = True

    def log_density(self, y: Expr, p: Expr, n: Expr) -> Expr:
        return where(y > n, -math.inf, _log_binomial(y, p, n) + _log_choose_remainder(y, n))

    def log_odds(self, y: Expr, p: Expr, n: Expr) -> Expr:
        return where(y >= n, math.inf, -beta_odds(log((y + 1) / (n - y)), n + 1, logit(p)))

    def variance(self, p: Numbers, n: Numbers) -> Numbers:
        return n * p * (1 - p)

    def draw(self, rng: Generator, size: Shape, p: Numbers, n: Numbers) -> Numbers:
        return np.asarray(rng.binomial(np.asarray(n, np.int64), p, size), np.float64)

    def as_scipy(self, stats: ModuleType, p: Numbers, n: Numbers) -> rv_frozen:
        return stats.binom(np.asarray(n, np.int64), p)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        return [Start({"p": _proportion(sample, known.get("n", sample.max))})]


class BetaBinomial(_Successes):
    """The successes in `n` trials that share a probability drawn from Beta(mean=p, precision=precision)."""

    parameters = (probability("p"), positive("precision"), _TRIALS)
    limits = (Limit("precision", math.inf, "Binomial"), Limit("precision", 0.0, "all or nothing"))
    contains = {"Binomial": {"precision": math.inf}}

    def log_density(self, y: Expr, p: Expr, precision: Expr, n: Expr) -> Expr:
        return _log_beta_binomial(y, p, precision, n)

    def log_odds(self, y: Expr, p: Expr, precision: Expr, n: Expr) -> Expr:
        inside = _beta_binomial_odds(logit(p), precision, n, where((y < 0) | (y >= n), math.nan, y))
        return where((y >= n) | (p == 0), math.inf, where(1 - p == 0, -math.inf, inside))

    def variance(self, p: Numbers, precision: Numbers, n: Numbers) -> Numbers:
        return n * p * (1 - p) * (precision + n) / (precision + 1)

    def draw(self, rng: Generator, size: Shape, p: Numbers, precision: Numbers, n: Numbers) -> Numbers:
        chance = rng.beta(np.maximum(p * precision, 1e-300), np.maximum((1 - p) * precision, 1e-300), size)
        return np.asarray(rng.binomial(np.asarray(n, np.int64), chance, size), np.float64)

    def as_scipy(self, stats: ModuleType, p: Numbers, precision: Numbers, n: Numbers) -> rv_frozen:
        return stats.betabinom(np.asarray(n, np.int64), p * precision, (1 - p) * precision)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        n = known.get("n", sample.max)
        p = _proportion(sample, n)
        excess = sample.average((sample.values - n * p) ** 2) / (p * (1 - p)) - sample.typical(n)
        correlation = excess / np.maximum(sample.typical(n * (n - 1)), 1e-9)
        least = 0.05 / np.maximum(sample.typical(n), 1)
        starts = [Start({"p": p, "precision": 1 / np.clip(correlation, least, 0.9) - 1})]
        if "precision" not in known:
            starts.append(Start({"p": p, "precision": 1e12 / least}, self.limits[0]))
        return starts
