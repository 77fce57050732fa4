"""The gamma, beta, Student and negative binomial densities in steady forms, and their tail integrals.

SciPy gives a tail's value where it is accurate. The far tails and most derivatives by shape come from
quadrature. Each integral is taken at a fixed mean, so that large shapes cause no cancellation.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from likely.families.tails import IntegralOdds
from likely.symbolic.expr import Expr
from likely.symbolic.ops import cosh, exp, expit, expm1, log, log1p, sinh, where
from likely.symbolic.special import LOG_SQRT_2PI
from likely.symbolic.stable import (
    factorial_remainder,
    log1pmx,
    negative_deviance,
    rising_remainder,
    sloped,
    stirling_remainder,
)
from likely.types import Numbers

LARGE_SHAPE = 1e5  # beyond it SciPy's series for the incomplete gamma function stops too soon
# Student's odds are interpolated within this share of 1 / nu, or this much over 1 + z^2 if that is more. The
# nearest singularity is then so far off that the slopes keep 9 digits, beyond a z of `_OFF_CENTRE`.
_SHARE_OF_INVERSE, _NEAR_THE_NORMAL, _OFF_CENTRE = 0.15, 0.02, 0.01
_NODES = chebyshev.chebpts1(13)
# From values at the nodes to the Chebyshev series of the polynomial and of its first two derivatives.
_TO_SERIES = np.array(
    [np.pad(chebyshev.chebder(np.eye(len(_NODES)), order), ((0, order), (0, 0))) for order in range(3)]
) @ np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))


def log_gamma_constant(shape: Expr) -> Expr:
    return 0.5 * log(shape) - LOG_SQRT_2PI - stirling_remainder(shape)


def log_beta_of_logit(y: Expr, p: Expr, q: Expr, precision: Expr) -> Expr:
    """The log-density of logit(y) for a beta variable with mean p = 1 - q."""
    a, b = p * precision, q * precision
    gap = where(y < 0.5, y - p, q - (1 - y))
    constant = log_gamma_constant(a) + log_gamma_constant(b) - log_gamma_constant(precision)
    return a * log1pmx(gap / p, log(y) - log(p)) + b * log1pmx(-gap / q, log1p(-y) - log(q)) + constant


def log_student(z: Expr, nu: Expr) -> Expr:
    """The standard t density. Its slope by log(nu) keeps its relative accuracy as it vanishes."""
    inverse = 1 / nu
    ratio = z * z * inverse
    logarithm, damping = log1p(ratio), 1 / (1 + ratio)
    share = ratio * damping
    kernel = sloped(
        (-0.5 * (nu + 1)) * logarithm,
        (z, -(1 + inverse) * (z * damping)),
        (log(nu), 0.5 * (nu * log1pmx(-share, -logarithm) + share)),
    )
    return kernel + log_student_peak(nu)


def log_student_peak(nu: Expr) -> Expr:
    """The standard t density at 0."""
    inverse = 1 / nu
    remainders = stirling_remainder(0.5 * nu + 0.5) - stirling_remainder(0.5 * nu)
    return 0.5 * nu * log1pmx(inverse, log1p(inverse)) + remainders - LOG_SQRT_2PI


def share_of(part: Expr, rest: Expr) -> Expr:
    """part / (part + rest), with slopes that stay accurate as it nears 1."""
    inverse = 1 / (part + rest)
    return sloped(part * inverse, (log(part) - log(rest), (part * inverse) * (rest * inverse)))


def _log_posterior_ratio(y: Expr, mean: Expr, size: Expr) -> Expr:
    """log((size + y) / (size + mean))."""
    inverse = 1 / (size + mean)
    by_size = (mean - y) * inverse * (size / (size + y))
    return sloped(log((size + y) * inverse), (log(size), by_size), (log(mean), -mean * inverse))


def log_negative_binomial(y: Expr, mean: Expr, size: Expr) -> Expr:
    """As two deviances (Loader 2000), of which the first is also the slope by log(size)."""
    log_ratio = _log_posterior_ratio(y, mean, size)
    score = (y - mean) * share_of(size, mean)
    of_size = size * log1pmx((y - mean) * (1 / (size + mean)), log_ratio)
    of_count = negative_deviance(y, -score, log_ratio + (log(mean) - log(y)))
    deviances = sloped(of_size + of_count, (log(mean), score), (log(size), of_size))
    return deviances + rising_remainder(size, y) - factorial_remainder(y)


def _odds(lower: np.ufunc, upper: np.ufunc, *arguments: np.ndarray) -> np.ndarray:
    """log(cdf / sf) from SciPy's two tails, or NaN where one is close to underflow."""
    below = lower(*arguments)
    above = 1 - below
    if (far := below > 0.99).any():
        above[far] = upper(*(value[far] if np.ndim(value) else value for value in arguments))
    return np.where(np.minimum(below, above) > 1e-250, np.log(below / above), np.nan)


def quick_gamma(shape: np.ndarray, end: np.ndarray) -> np.ndarray:
    x = np.where((shape < LARGE_SHAPE) & (end > -600), shape * np.exp(end), np.nan)
    return _odds(special.gammainc, special.gammaincc, shape, x)


def _quick_incomplete_beta(a: Numbers, b: Numbers, logit: np.ndarray) -> np.ndarray:
    flip, distance = logit > 0, np.abs(logit)
    x = np.where((np.minimum(a, b) < LARGE_SHAPE) & (distance < 600), special.expit(-distance), np.nan)
    odds = _odds(special.betainc, special.betaincc, np.where(flip, b, a), np.where(flip, a, b), x)
    return np.where(flip, -odds, odds)


def _quick_beta(logit_mean: Numbers, precision: Numbers, end: np.ndarray) -> np.ndarray:
    a, b = precision * special.expit(logit_mean), precision * special.expit(-logit_mean)
    return _quick_incomplete_beta(a, b, end)


def _quick_student(nu: Numbers, end: np.ndarray) -> np.ndarray:
    tail = special.stdtr(nu, -np.sinh(np.abs(end)))
    return np.where(tail > 1e-250, np.sign(end) * (np.log1p(-tail) - np.log(tail)), np.nan)


def _quick_student_slopes(nu: Numbers, end: np.ndarray) -> np.ndarray:
    """From a polynomial in 1 / nu, in which the odds are smooth right up to the normal distribution."""
    inverse, z = np.broadcast_to(1 / nu, end.shape), np.sinh(end)
    reach = np.maximum(_SHARE_OF_INVERSE * inverse, _NEAR_THE_NORMAL / (1 + z * z))
    middle = np.maximum(inverse, reach)
    odds = _quick_student(1 / (middle + reach * _NODES[:, None]), end)
    # Near the centre the odds vanish, and their rounding does not.
    odds = np.where(np.abs(z) > _OFF_CENTRE, odds, np.nan)
    level, at = odds[len(_NODES) // 2], (inverse - middle) / reach
    value, slope, bend = np.vecdot(
        chebyshev.chebvander(at, len(_NODES) - 1), (_TO_SERIES @ (odds - level)).mT
    )
    slope, bend = slope / reach, bend / reach**2
    return np.array([level + value, -(inverse**2) * slope, inverse**3 * (inverse * bend + 2 * slope)])


def _quick_negative_binomial(size: Numbers, y: Numbers, end: np.ndarray) -> np.ndarray:
    return _quick_incomplete_beta(y + 1, size, end + np.log((y + 1) / size))


def _gamma_term(u: Expr, shape: Expr) -> Expr:
    return shape * log1pmx(expm1(u), u) + log_gamma_constant(shape)


def _beta_term(u: Expr, logit_mean: Expr, precision: Expr) -> Expr:
    return log_beta_of_logit(expit(u), expit(logit_mean), expit(-logit_mean), precision)


def _student_term(u: Expr, nu: Expr) -> Expr:
    return log_student(sinh(u), nu) + log(cosh(u))


def _negative_binomial_term(u: Expr, size: Expr, y: Expr) -> Expr:
    """The rate at which P(Y > y) grows with log(mean)."""
    mean = (y + 1) * exp(u)
    return log_negative_binomial(y, mean, size) + _log_posterior_ratio(y, mean, size) + log(mean)


# log(cdf / sf) of (shape, log(y / mean)).
gamma_odds = IntegralOdds("gamma_odds", _gamma_term, 1, shortcut=quick_gamma)
# log(cdf / sf) of (logit(mean), precision, logit(y)).
beta_odds = IntegralOdds("beta_odds", _beta_term, 2, shortcut=_quick_beta)
# log(cdf / sf) of (nu, arcsinh(z)).
student_odds = IntegralOdds(
    "student_odds", _student_term, 1, shortcut=_quick_student, quick_slopes=_quick_student_slopes
)
# log(sf / cdf) of (size, y, log(mean / (y + 1))).
negative_binomial_odds = IntegralOdds(
    "negative_binomial_odds", _negative_binomial_term, 2, free=1, shortcut=_quick_negative_binomial
)
