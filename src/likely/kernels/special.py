"""The gamma and normal families of special functions, of vectors.

Functions of one family repeat the same first steps, so a kernel that needs several pays for those once.
"""

from __future__ import annotations

import math

from likely.kernels import coefficients
from likely.kernels.code import Mask, Vector, fma, where
from likely.kernels.elementary import at_most, exp, log, polynomial, product_and_error

# Digamma's positive root, as the sum of two parts.
DIGAMMA_ROOT = (1.4616321449683622, 9.549995429965697e-17)


class _GammaArgument:
    """x >= 0, ready for Stirling's form if it is `large`, and else for a polynomial in t.

    Gamma(x) is Gamma(2 + t) divided by `factor` if x is `low`, and times it otherwise. t runs from -3/4
    to 1/4, which takes in the root of digamma.
    """

    def __init__(self, x: Vector) -> None:
        self.lowest, self.low, self.high, self.large = x < 0.25, x < 1.25, x >= 2.25, x >= 3.25
        self.t = x - where(self.low, where(self.lowest, 0, 1), where(self.high, 3, 2))
        below = where(self.lowest, fma(x, x, x), x)
        self.factor = where(self.low, below, where(self.large, x, where(self.high, x - 1, 1)))
        self.inverse = 1 / self.factor


def is_negative(x: Vector) -> Mask:
    """Where the gamma functions below do not apply. Negative zero is included."""
    return (x.bits() < 0) & (x == x)


def gammaln(x: Vector) -> Vector:
    a = _GammaArgument(x)
    logarithm = log(a.factor)
    remainder = polynomial(a.inverse * a.inverse, coefficients.GAMMALN_LARGE)
    stirling = fma(x - 0.5, logarithm - 1, fma(a.inverse, remainder, 0.4189385332046727))  # log(2 pi / e) / 2
    near = fma(a.t, polynomial(a.t, coefficients.GAMMALN), where(a.low, -logarithm, logarithm))
    return where(a.large, stirling, near)


def digamma(x: Vector) -> Vector:
    a = _GammaArgument(x)
    remainder = polynomial(a.inverse * a.inverse, coefficients.DIGAMMA_LARGE)
    stirling = fma(a.inverse, fma(a.inverse, remainder, -0.5), log(a.factor))
    from_root = (a.t - (DIGAMMA_ROOT[0] - 2)) - DIGAMMA_ROOT[1]
    slope = where(a.low, where(a.lowest, fma(x, -2, -1), -1), where(a.high, 1, 0))
    near = fma(from_root, polynomial(a.t, coefficients.DIGAMMA), slope * a.inverse)
    return where(a.large, stirling, near)


def trigamma(x: Vector) -> Vector:
    a = _GammaArgument(x)
    square = a.inverse * a.inverse
    remainder = polynomial(square, coefficients.TRIGAMMA_LARGE)
    stirling = fma(square, fma(a.inverse, remainder, 0.5), a.inverse)
    curvature = where(a.low, where(a.lowest, fma(a.factor, 2, 1), 1), where(a.high, -1, 0))
    return where(a.large, stirling, fma(curvature, square, polynomial(a.t, coefficients.TRIGAMMA)))


def _erfcx_of_size(x: Vector) -> Vector:
    """erfcx(|x|). Times |x| + 1/2 it is nearly flat, and w maps the half line to [0, 1]."""
    size = at_most(abs(x), 1e300)
    w = size / (size + 4)
    return fma(w, polynomial(w - 0.5, coefficients.ERFCX), 0.5) / (abs(x) + 0.5)


def erfcx(x: Vector) -> Vector:
    return where(x < 0, fma(exp(*product_and_error(x, x)), 2, -_erfcx_of_size(x)), _erfcx_of_size(x))


def _scaled_tail(x: Vector) -> Vector:
    # The negative factor makes this the argument that the inverse Mills ratio gives to erfcx.
    return 0.5 * _erfcx_of_size(x * -math.sqrt(0.5))


def _tail(x: Vector) -> Vector:
    """Phi(-|x|)."""
    return _scaled_tail(x) * exp(*product_and_error(-0.5 * x, x))


def ndtr(x: Vector) -> Vector:
    return where(x < 0, _tail(x), 1 - _tail(x))


def log_ndtr(x: Vector) -> Vector:
    rounded = 1 - _tail(x)
    lost = (1 - rounded) - _tail(x)
    return log(where(x < 0, _scaled_tail(x), rounded)) + where(x < 0, -0.5 * x * x, lost)
