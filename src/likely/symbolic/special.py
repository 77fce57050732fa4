"""The functions of `scipy.special` that densities use, each with its derivative."""

from __future__ import annotations

import math
from typing import Any

from scipy import special

from .expr import TRACED
from .ops import define, exp

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)

gammaln = define("gammaln", special.gammaln, lambda _, x: (digamma(x),))
digamma = define("digamma", special.digamma, lambda _, x: (trigamma(x),))
trigamma = define("trigamma", lambda x: special.zeta(2, x), lambda _, x: (tetragamma(x),))
tetragamma = define("tetragamma", lambda x: -2 * special.zeta(3, x))

erfcx = define("erfcx", special.erfcx, lambda r, x: (2 * x * r - 2 / math.sqrt(math.pi),))
ndtr = define("ndtr", special.ndtr, lambda _, x: (exp(-0.5 * x * x - LOG_SQRT_2PI),))
log_ndtr = define("log_ndtr", special.log_ndtr, lambda _, x: (inverse_mills(x),))
# phi(x) / Phi(x)
inverse_mills = define(
    "inverse_mills",
    lambda x: math.sqrt(2 / math.pi) / special.erfcx(-x / math.sqrt(2)),
    lambda r, x: (-r * (x + r),),
    expansion=lambda x: math.sqrt(2 / math.pi) / erfcx(x * -math.sqrt(0.5)),
)


def betaln(a: Any, b: Any) -> Any:
    return gammaln(a) + gammaln(b) - gammaln(a + b)


TRACED |= {
    special.betaln: betaln,
    special.loggamma: gammaln,
    special.erfc: lambda x: 2 * ndtr(-math.sqrt(2) * x),
}
