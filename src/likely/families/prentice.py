"""Prentice's (1974) log-gamma variable W: exp(q W) is a gamma variable with mean 1 and shape 1 / q^2.

At q = 0 it is standard normal, and its density and tails are smooth there.
"""

from __future__ import annotations

import functools
import math

import numpy as np
from scipy import special

from likely.families.incomplete import quick_gamma
from likely.families.sums import NODE, Arrays, take
from likely.families.tails import IntegralOdds
from likely.kernels import Kernel
from likely.symbolic import Expr, differentiate, symbol
from likely.symbolic.ops import exp, log, log1mexp, log1p, sign, softplus, where
from likely.symbolic.special import LOG_SQRT_2PI, gammaln, polynomial
from likely.symbolic.stable import exp_remainder, stirling_remainder_of_inverse

_LOG_GAMMA_1P = (0.0, -np.euler_gamma, *((-1) ** k * special.zeta(k) / k for k in range(2, 15)))
_UNDERFLOW = 800.0
_TERMS = 18  # of the lower tail's series, which is then exact to rounding up to 1


def log_prentice(w: Expr, q: Expr) -> Expr:
    return -exp_remainder(w, q) - (stirling_remainder_of_inverse(q * q) + LOG_SQRT_2PI)


def _odds_by_series(w: Expr, q: Expr) -> Expr:
    """From the series of the incomplete gamma function, for a shape and an end that are both below 1."""
    shape = 1 / (q * q)
    log_end = q * w + log(shape)
    end, total = exp(log_end), 0 * w
    for n in range(_TERMS, 0, -1):
        total = end * (total + (-1) ** n / math.factorial(n) / (shape + n))
    log_factorial = where(shape < 0.05, polynomial(shape, *_LOG_GAMMA_1P), gammaln(1 + shape))
    log_lower = w / q + shape * log(shape) - log_factorial + log1p(shape * total)
    return sign(q) * (log_lower - log1mexp(log_lower))


class _Odds(IntegralOdds):
    """With a large q the density is nearly level up to a cliff, which defeats quadrature."""

    @functools.cached_property
    def _series(self) -> tuple[Kernel, Kernel]:
        odds = _odds_by_series(NODE, symbol("@0"))
        slope = differentiate([odds], "@0")
        return Kernel([odds], []), Kernel([odds, *slope, *differentiate(slope, "@0")], [])

    def integrate(self, end: np.ndarray, parameters: Arrays, slopes: bool) -> np.ndarray:
        q, result = parameters[0], np.empty((len(self.entries) if slopes else 1, len(end)))
        level = (np.abs(q) > 1) & (q * end < np.log(q * q))
        if count := int(level.sum()):
            inputs = self.inputs(end[level, None], take(parameters, level))
            rows = {name: np.transpose(values) for name, values in inputs.items()}
            result[:, level] = self._series[slopes](rows, (1, count))[0][:, 0]
        if count < len(end):
            result[:, ~level] = super().integrate(end[~level], take(parameters, ~level), slopes)
        return result


def _quick(q: np.ndarray, end: np.ndarray) -> np.ndarray:
    return np.sign(q) * quick_gamma(1 / (q * q), q * end)


# log(cdf / sf) of (q, w).
_odds = _Odds("prentice_odds", log_prentice, 1, shortcut=_quick)


def log_prentice_tail(w: Expr, q: Expr, side: float) -> Expr:
    """log P(W > w) for the `side` 1, and log P(W < w) for -1."""
    # Behind the cliff the odds overflow, although this tail is simply 1.
    certain = (side * w < 0) & (exp_remainder(w, q) > _UNDERFLOW)
    return where(certain, 0.0, -softplus(side * _odds(q, where(certain, math.nan, w))))
