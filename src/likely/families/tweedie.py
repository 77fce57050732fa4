"""The Tweedie family for 1 < power < 2: a Poisson number of gamma amounts, added up."""

from __future__ import annotations

import functools
import math
import threading
from typing import Any

import numpy as np
from numpy.random import Generator

from likely.families.base import Family
from likely.families.counts import poisson_draws
from likely.families.incomplete import gamma_odds, log_gamma_constant
from likely.families.inversion import invert
from likely.families.links import excess_over
from likely.families.parts import Known, Limit, Shape, Start, Support, positive, real
from likely.families.sample import Sample
from likely.families.sums import Arrays, LogSum, whole_numbers
from likely.families.tabulated import Places, stretch_of_table
from likely.symbolic import Expr
from likely.symbolic.ops import exp, expm1, log, log1mexp, softplus, where
from likely.symbolic.special import digamma, trigamma
from likely.symbolic.stable import factorial_remainder, log1pmx, log_quotient, relative_gap
from likely.types import Numbers

# From so many rows with one shape, the series is interpolated in a table. It covers rates within this factor
# of 1, wherever it errs by less than these in the value, the slopes and the curvatures.
_WORTH_A_TABLE, _TABLE_REACH, _TABLE_ERRORS = 2000, math.exp(15), (1e-13, 1e-11, 1e-9)


def _window(centre: np.ndarray, shape: Numbers, width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a sum over the number of amounts starts, and its stride. A smooth bell needs few of its terms."""
    stride = np.maximum(np.floor(np.sqrt(centre / (1 + shape)) / 3), 1.0)
    return np.floor(centre - 9 * width - 1), stride


class _Series(LogSum):
    """log(y times the density at y = mean), of (expected number of amounts, their shape)."""

    def compute(self, arguments: Arrays, lanes: int, slopes: bool) -> np.ndarray:
        rate, shape = np.broadcast_to(arguments[0], lanes), arguments[1]
        first, stride = _window(rate, shape, np.sqrt(rate / (1 + shape)))
        result, settled = self.total(np.maximum(first, 1.0), stride, whole_numbers()[:5], arguments, slopes)
        return np.where(settled, result, np.nan)

    def entry(self, by: tuple[int, ...], rate: Numbers, shape: Numbers) -> np.ndarray:
        """Rows that share their shape are points of one curve, which is summed at far fewer."""
        rate, shape = np.asarray(rate, np.float64), np.asarray(shape, np.float64)
        if (
            rate.ndim != 2
            or rate.shape[1] < _WORTH_A_TABLE
            or shape.shape not in ((), (1, 1), (len(rate), 1))
        ):
            return super().entry(by, rate, shape)
        found, shapes = np.full(rate.shape, np.nan), np.broadcast_to(shape, (len(rate), 1))[:, 0].tolist()
        for own, places, one in zip(found, _latest.places_of(rate), shapes):
            if one > 0:
                values = places.interpolated(functools.partial(_table, self.entries.index(by), one))
                own[places.covered] = values / places.values ** by.count(0) if 0 in by else values
        if (left := np.isnan(found) != np.isnan(rate)).any():
            found[left] = super().entry(by, rate[left], np.broadcast_to(shape, rate.shape)[left])
        return found


class _Latest(threading.local):
    """A graph asks for one entry after another at the very same rates."""

    rate: np.ndarray | None = None

    def places_of(self, rate: np.ndarray) -> list[Places]:
        if rate is not self.rate:
            self.rate, self.places = rate, [Places(own, _TABLE_REACH) for own in rate]
        return self.places


_latest = _Latest()


def _table(entry: int, shape: float, stretch: int) -> np.ndarray:
    return _tables(shape, stretch)[entry]


@functools.lru_cache(maxsize=128)
def _tables(shape: float, stretch: int) -> np.ndarray:
    """Of each entry, with the derivatives by the rate made free of its unit."""
    orders = np.array([[by.count(0)] for by in _series.entries])
    relative = np.array([_TABLE_ERRORS[len(by)] for by in _series.entries])[:, None, None]

    def entries(rate: np.ndarray) -> np.ndarray:
        return _series.compute([rate, np.array(shape)], len(rate), True) * rate**orders

    with np.errstate(all="ignore"):
        return stretch_of_table(entries, stretch, lambda values: relative * (1 + np.abs(values)))


class _Odds(LogSum):
    """log(cdf / sf), of (expected number of amounts, their shape, log(y / mean), whether to sum the sf)."""

    def compute(self, arguments: Arrays, lanes: int, slopes: bool) -> np.ndarray:
        rate, shape, end, upper = (np.broadcast_to(argument, lanes) for argument in arguments)
        centre = rate * np.exp(end * shape / (1 + shape))  # the likeliest number of amounts, given y
        first, stride = _window(centre, shape, np.sqrt(centre))
        tail, settled = self.total(np.maximum(first, 0.0), stride, whole_numbers()[:-3], arguments, slopes)
        return np.where(settled, self.odds_of(tail, upper > 0), np.nan)


def _series_term(count: Expr, rate: Expr, shape: Expr) -> Expr:
    deviance = count * log1pmx(relative_gap(rate, count), log(rate) - log(count))
    return (1 + shape) * deviance + log_gamma_constant(count * shape) - factorial_remainder(count)


def _tail_term(count: Expr, rate: Expr, shape: Expr, end: Expr, upper: Expr) -> Expr:
    log_ratio = log_quotient(rate, count)
    chance = count * log1pmx(relative_gap(rate, count), log_ratio) - factorial_remainder(count)
    odds = gamma_odds(count * shape, end + log_ratio)
    return where(count == 0, where(upper, -math.inf, -rate), chance - softplus(where(upper, odds, -odds)))


_series = _Series("tweedie_series", _series_term, 2)
_odds = _Odds("tweedie_odds", _tail_term, 4, free=3)


def _amounts(mean: Any, dispersion: Any, power: Any) -> tuple[Any, Expr]:
    """The expected number of gamma amounts, and the shape of each."""
    excess = excess_over(power, 1.0) if type(power) is Expr else power - 1
    rest = 1 - excess
    return exp(rest * log(mean) - log(dispersion) - log(rest)), rest / excess


class Tweedie(Family):
    """Amounts with exact zeros, and variance `dispersion` * `mean` ** `power` for 1 < `power` < 2."""

    parameters = (
        positive("mean", role="scale"),
        positive("dispersion"),
        real("power", link="logit_1_to_2", lower=1.0, upper=2.0),
    )
    support = Support("numbers from zero up, none negative", lower=0.0, closed=True, atom=True)
    limits = (Limit("power", 2.0, "Gamma"), Limit("power", 1.0, "a multiple of a Poisson count"))
    contains = {
        "Exponential": {"dispersion": 1.0, "power": 2.0},
        "Gamma": {"dispersion": lambda v: 1 / v["shape"], "power": 2.0},
    }
    precision = ("dispersion", -1.0)

    def log_density(self, y: Expr, mean: Expr, dispersion: Expr, power: Expr) -> Expr:
        rate, shape = _amounts(mean, dispersion, power)
        t = log_quotient(y, mean)
        tilt = t * (shape / (1 + shape))
        # Minus the deviance over twice the dispersion, with its first-order terms cancelled.
        deviance = rate * (shape * log1pmx(expm1(t), t) - (1 + shape) * log1pmx(expm1(tilt), tilt))
        own_rate = _amounts(where(y == 0, math.nan, y), dispersion, power)[0]
        # With very many tiny amounts the series' derivatives drown in rounding, and its expansion takes over.
        near_gamma = (shape < 1e-4) & (own_rate > 1e4)
        total = where(near_gamma, own_rate * shape, math.nan)
        expansion = log_gamma_constant(total) + 0.5 * total * shape * (
            (log(total) - digamma(total)) ** 2 - trigamma(total)
        )
        series = where(near_gamma, expansion, _series(where(near_gamma, math.nan, own_rate), shape))
        return where(y == 0, -rate, deviance + series - log(y))

    def log_odds(self, y: Expr, mean: Expr, dispersion: Expr, power: Expr) -> Expr:
        rate, shape = _amounts(mean, dispersion, power)
        end = log_quotient(where((y <= 0) | (y == math.inf), math.nan, y), mean)
        upper = (end > 0) | (rate < 1)
        return where(y == 0, -rate - log1mexp(-rate), _odds(rate, shape, end, upper))

    def tail_quantile(self, q: Numbers, above: bool, **params: Numbers) -> Numbers:
        return invert(self, q, above, params, params["mean"])

    def expectation(self, mean: Numbers, dispersion: Numbers, power: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, dispersion: Numbers, power: Numbers) -> Numbers:
        return dispersion * mean**power

    def draw(
        self, rng: Generator, size: Shape, mean: Numbers, dispersion: Numbers, power: Numbers
    ) -> Numbers:
        rate, shape = _amounts(mean, dispersion, power)
        return mean / (rate * shape) * rng.standard_gamma(shape * poisson_draws(rng, size, rate))

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        mean = np.where(sample.mean > 0, sample.mean, sample.sd)
        squared_variation = (sample.sd / mean) ** 2
        # The share of zeros gives the Poisson rate, and with the variance, the power.
        zeros = np.clip(sample.average(1.0 * (sample.values == 0)), 0.5 / (sample.size + 1), 0.999)
        power = np.clip(2 + 1 / (np.log(zeros) * squared_variation), 1.2, 1.8)
        powers = [sample.typical(known["power"])] if "power" in known else [power, 1.1]
        return [Start({"mean": mean, "dispersion": sample.sd**2 / mean**p, "power": p}) for p in powers]
