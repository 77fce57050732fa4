"""The Conway-Maxwell-Poisson family, by its mean (Huang 2017)."""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator

from likely.families.base import Family
from likely.families.com_poisson_sums import cumulant, log_total, shortfall, tilt
from likely.families.counts import beyond_zero, cornish_fisher, mean_of_geometric, positive_mean
from likely.families.inversion import invert
from likely.families.parts import COUNTS, Known, Limit, Shape, Start, positive
from likely.families.sample import Sample
from likely.families.tails import odds_from_density
from likely.kernels import evaluate
from likely.symbolic import Expr, symbol
from likely.symbolic.ops import floor, where
from likely.symbolic.stable import sloped
from likely.types import Numbers


def _log_relative(y: Expr, c: Expr, nu: Expr, slope: Expr) -> Expr:
    """log(p(y) / p(c)), at the tilt `slope`."""
    return slope * (y - c) - nu * shortfall(y, c)


_LOG_RELATIVE = where(symbol("y") < 0, -math.inf, _log_relative(*map(symbol, ("y", "c", "nu", "tilt"))))


class COMPoisson(Family):
    """Counts with probabilities in proportion to rate ** y / y! ** `nu`, at the rate that gives the `mean`.

    They vary less than Poisson counts if `nu` > 1, and more if `nu` < 1.
    """

    parameters = (positive("mean", role="scale"), positive("nu"))
    support = COUNTS
    limits = (
        Limit("nu", 0.0, "Geometric"),
        Limit("nu", math.inf, "one of the two counts next to the mean", sharp=True),
    )
    contains = {"Poisson": {"nu": 1.0}, "Geometric": {"mean": mean_of_geometric, "nu": 0.0}}

    def log_density(self, y: Expr, mean: Expr, nu: Expr) -> Expr:
        c = floor(mean)
        by_mean = (y - mean) / cumulant(2, 0)(mean, nu)
        by_nu = -shortfall(y, c) - cumulant(0, 1)(mean, nu) - by_mean * cumulant(1, 1)(mean, nu)
        value = _log_relative(y, c, nu, tilt(mean, nu)) - log_total(mean, nu)
        return sloped(value, (mean, by_mean), (nu, by_nu))

    def log_odds(self, y: Expr, mean: Expr, nu: Expr) -> Expr:
        log_zero = self.log_density(0 * y, mean, nu)
        return beyond_zero(y, log_zero, lambda k: odds_from_density(self, k, {"mean": mean, "nu": nu}))

    def tail_quantile(self, q: Numbers, above: bool, mean: Numbers, nu: Numbers) -> Numbers:
        variance = self.variance(mean, nu)
        guess = cornish_fisher(q, above, mean, variance, cumulant(3, 0)(mean, nu) / variance)
        return invert(self, q, above, {"mean": mean, "nu": nu}, guess)

    def expectation(self, mean: Numbers, nu: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, nu: Numbers) -> Numbers:
        return cumulant(2, 0)(mean, nu)

    def draw(self, rng: Generator, size: Shape, mean: Numbers, nu: Numbers) -> Numbers:
        """By rejection, from Devroye's (1987) envelope for any log-concave count."""
        c, slope = np.floor(mean), tilt(mean, nu)
        given = {"c": c, "nu": nu, "tilt": slope}
        mode = np.floor((c + 1) * np.exp(slope / nu))
        mode = np.where(nu > 2 * (c + 1), c + (slope > 0), mode)
        log_top = evaluate(_LOG_RELATIVE, given | {"y": mode})
        known = given | {"mode": mode, "log_top": log_top, "top": np.exp(log_top - log_total(mean, nu))}
        flat = {name: np.broadcast_to(value, size).ravel() for name, value in known.items()}
        draws, pending = np.full(math.prod(size), np.nan), np.flatnonzero(np.isfinite(flat["top"]))
        while count := pending.size:
            own = {name: values[pending] for name, values in flat.items()}
            plateau = 1 + own["top"] / 2
            place = rng.random(count) * (plateau + 1)
            beyond = np.where(place < plateau, 0.0, rng.standard_exponential(count))
            distance = np.rint((np.minimum(place, plateau) + beyond) / own["top"])
            y = own["mode"] + np.where(rng.random(count) < 0.5, distance, -distance)
            log_ratio = evaluate(_LOG_RELATIVE, own | {"y": y}) - own["log_top"] + beyond
            accepted = log_ratio >= -rng.standard_exponential(count)
            draws[pending[accepted]], pending = y[accepted], pending[~accepted]
        return draws.reshape(size)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        mean = positive_mean(sample)
        variance = sample.average((sample.values - known.get("mean", mean)) ** 2)
        return [Start({"mean": mean, "nu": np.minimum(mean / np.maximum(variance, 1e-300), 2 + 2 * mean)})]
