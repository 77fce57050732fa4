"""Pieces of log-densities whose values and derivatives stay accurate where the textbook forms cancel."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import zeta

from likely.symbolic.expr import Expr, Operand, Value
from likely.symbolic.ops import define, exp, expm1, log, log1p, magnitude, sqrt, where
from likely.symbolic.special import LOG_SQRT_2PI, gammaln, polynomial

_sloped = define(
    "sloped",
    lambda value, *_: value,
    lambda _, value, *pairs: [0, *(partial for slope in pairs[1::2] for partial in (slope, 0))],
    expansion=lambda value, *_: value,
)


def sloped(value: Expr, *differential: tuple[Value, Value]) -> Expr:
    """`value`, differentiated as the sum of slope * dx over the pairs (x, slope).

    The form that keeps a value accurate is seldom the one that keeps its derivatives accurate.
    """
    return _sloped(value, *(part for pair in differential for part in pair))


def relative_gap(x: Expr, reference: Expr) -> Expr:
    """x / reference - 1."""
    return sloped((x - reference) / reference, (x / reference, 1.0))


def log_ratio(gap: Expr, ratio: Expr) -> Expr:
    """log(ratio), where `gap` is ratio - 1 and each is accurate when it is small."""
    return where(gap > -0.5, log1p(gap), log(ratio))


def log_quotient(x: Expr, reference: Expr) -> Expr:
    """log(x / reference), accurate also where the two are close."""
    plain = log(x) - log(reference)
    return sloped(where(magnitude(plain) < 0.5, log1p((x - reference) / reference), plain), (plain, 1.0))


def _log1pmx(x: Operand, logarithm: Operand) -> Operand:
    s = x / (2 + x)  # log(1 + x) = 2 artanh(s)
    square = s * s
    series = s * (square * polynomial(square, 2 / 3, 2 / 5, 2 / 7, 2 / 9, 2 / 11, 2 / 13) - x)
    return where(square < 0.003, series, logarithm - x)


# log(1 + x) - x, given x and log(1 + x): the caller can form that logarithm even where x rounds to -1.
log1pmx = define("log1pmx", _log1pmx, lambda _, x, logarithm: (0, -x), expansion=_log1pmx)


def negative_deviance(count: Expr, excess: Expr, logarithm: Expr) -> Expr:
    """k log(m / k) - (m - k) for a count k, given the `excess` m - k and log(m / k) (Loader 2000)."""
    return where(count == 0, -excess, count * log1pmx(excess / count, logarithm))


_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400)


def stirling_remainder(x: Expr) -> Expr:
    """log Gamma(x) less Stirling's approximation (x - 1/2) log x - x + log sqrt(2 pi)."""
    return _stirling_remainder(x, 1 / x)


def stirling_remainder_of_inverse(inverse: Expr) -> Expr:
    """The same at 1 / `inverse`, smooth through `inverse` = 0."""
    return _stirling_remainder(1 / inverse, inverse)


def _stirling_remainder(x: Expr, inverse: Expr) -> Expr:
    direct = gammaln(x) - (x - 0.5) * log(x) + (x - LOG_SQRT_2PI)
    return where(x < 10, direct, inverse * polynomial(inverse * inverse, *_STIRLING))


def factorial_remainder(count: Expr) -> Expr:
    """log k! - (k log k - k)."""
    return where(count == 0, 0.0, stirling_remainder(count) + 0.5 * log(count) + LOG_SQRT_2PI)


def rising_remainder(x: Expr, count: Expr) -> Expr:
    """log Gamma(x + k) - log Gamma(x), less the same difference of x log x - x."""
    return (stirling_remainder(x + count) - stirling_remainder(x)) - 0.5 * log1p(count / x)


def log_gamma_ratio(inverse: Expr, step: Expr) -> Expr:
    """log(Gamma(k + s) / (Gamma(k) k^s)) for k = 1 / `inverse` and s = `step` sqrt(k), also as k grows
    without limit."""
    x = step * sqrt(inverse)  # s / k
    logarithm = log1p(x)
    deviance = where(magnitude(x) < 1e-17, 0.5, (log1pmx(x, logarithm) / x + logarithm) / x)
    remainders = stirling_remainder_of_inverse(inverse / (1 + x)) - stirling_remainder_of_inverse(inverse)
    return step * step * deviance - 0.5 * logarithm + remainders


_EXP_REMAINDER = tuple(1 / math.factorial(k) for k in range(2, 18))


def exp_remainder(w: Expr, q: Expr) -> Expr:
    """(exp(q w) - 1 - q w) / q^2, which is w^2 / 2 at q = 0."""
    x = q * w
    return where(magnitude(x) < 0.5, w * w * polynomial(x, *_EXP_REMAINDER), (expm1(x) - x) / (q * q))


# log(sinh(x / 2) / (x / 2)) in powers of x^2.
_LOG_SINHC = (0.0, *((-1) ** (k + 1) * zeta(2 * k) / (k * (2 * math.pi) ** (2 * k)) for k in range(1, 12)))


def log_exprel(x: Expr) -> Expr:
    """log((exp(x) - 1) / x) for x >= 0."""
    return where(x < 1, 0.5 * x + polynomial(x * x, *_LOG_SINHC), x + log1p(-exp(-x)) - log(x))


_LOG1P_OVER_X_SLOPE = tuple((-1) ** k * k / (k + 1) for k in range(1, 15))


def generalized_log(z: Expr, xi: Expr) -> Expr:
    """log(1 + xi z) / xi, which is z at xi = 0."""
    x = xi * z
    logarithm, inverse = log1p(x), 1 / (1 + x)
    by_xi = where(
        magnitude(x) < 0.05,
        z * z * polynomial(x, *_LOG1P_OVER_X_SLOPE),
        (x * inverse - logarithm) / (xi * xi),
    )
    return sloped(where(magnitude(x) < 1e-17, z, logarithm / xi), (z, inverse), (xi, by_xi))


_I0_SERIES = tuple(1 / math.factorial(k) ** 2 for k in range(38))
_I0_ASYMPTOTIC = tuple(np.cumprod([1.0, *((2 * k - 1) ** 2 / (8 * k) for k in range(1, 26))]))


def log_i0e(x: Expr) -> Expr:
    """log I0(x) - x for x >= 0, where I0 is the modified Bessel function."""
    return where(
        x < 20,
        log(polynomial(0.25 * (x * x), *_I0_SERIES)) - x,
        log(polynomial(1 / x, *_I0_ASYMPTOTIC)) - 0.5 * log(x) - LOG_SQRT_2PI,
    )
