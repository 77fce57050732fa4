"""The functions of `scipy.special` that densities use, each with its derivative."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from likely.symbolic.expr import TRACED, Expr, Operand, Operation, Value
from likely.symbolic.ops import define, exp, where
from likely.types import Numbers

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def _horner(x: Operand, *coefficients: Expr) -> Operand:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _polynomial(x: Numbers, *coefficients: Any) -> Any:
    if type(x) is np.ndarray and x.size == 1:  # scalar arithmetic is twenty times quicker
        return np.full(x.shape, _horner(x.flat[0], *coefficients))
    return _horner(x, *coefficients)


def _polynomial_partials(_: Expr, x: Expr, *coefficients: Any) -> list[Value]:
    slopes = [power * coefficient.number for power, coefficient in enumerate(coefficients)][1:]
    return [polynomial(x, *slopes) if slopes else 0, *[0] * len(coefficients)]


# polynomial(x, c0, c1, ...) with constant coefficients, lowest power first.
polynomial = define("polynomial", _polynomial, _polynomial_partials, expansion=_horner)


def _zeta(order: int, x: Numbers) -> Any:
    """SciPy's is slowest at NaN, which marks the rows that another branch serves."""
    if np.ndim(x) == 0 or not (unused := np.isnan(x)).any():
        return special.zeta(order, x)
    found = np.full(np.shape(x), np.nan)
    found[~unused] = special.zeta(order, np.asarray(x)[~unused])
    return found


gammaln = define("gammaln", special.gammaln, lambda _, x: (digamma(x),))
digamma: Operation = define("digamma", special.digamma, lambda _, x: (trigamma(x),))
trigamma: Operation = define("trigamma", lambda x: _zeta(2, x), lambda _, x: (tetragamma(x),))
tetragamma: Operation = define("tetragamma", lambda x: -2 * _zeta(3, x), lambda _, x: (pentagamma(x),))
pentagamma: Operation = define("pentagamma", lambda x: 6 * _zeta(4, x))

erfcx = define("erfcx", special.erfcx, lambda r, x: (2 * x * r - 2 / math.sqrt(math.pi),))
ndtr = define("ndtr", special.ndtr, lambda _, x: (exp(-0.5 * x * x - LOG_SQRT_2PI),))
log_ndtr = define("log_ndtr", special.log_ndtr, lambda _, x: (inverse_mills(x),))
# phi(x) / Phi(x). Far below zero it cancels against x, so its slope takes the asymptotic series there.
inverse_mills: Operation = define(
    "inverse_mills",
    lambda x: math.sqrt(2 / math.pi) / special.erfcx(-x / math.sqrt(2)),
    lambda r, x: (-r * where(x < -100, polynomial(1 / (x * x), -1, 2, -10, 74, -706) / x, x + r),),
    expansion=lambda x: math.sqrt(2 / math.pi) / erfcx(x * -math.sqrt(0.5)),
)


def betaln(a: Expr, b: Expr) -> Expr:
    return gammaln(a) + gammaln(b) - gammaln(a + b)


TRACED |= {
    special.betaln: betaln,
    special.loggamma: gammaln,
    special.erfc: lambda x: 2 * ndtr(-math.sqrt(2) * x),
}
