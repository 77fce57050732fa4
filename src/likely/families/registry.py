"""Families by name."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..arguments import ANYTHING, FUNCTION, NUMBERS, TEXT, Door, either, shown, such_that
from ..errors import LikelyError, unknown
from .base import Family
from .bounded import Beta, Uniform, VonMises
from .categories import Categorical, Ordinal
from .combinators import Shifted, Truncated
from .counts import Bernoulli, BetaBinomial, Binomial, Geometric, NegativeBinomial, Poisson
from .custom import Definition
from .extremes import GEV, GPD, Gumbel, Pareto
from .garch import GARCH
from .mixture import Mixture
from .positive import Exponential, Gamma, InverseGaussian, LogLogistic, LogNormal, Weibull
from .real_line import Cauchy, Laplace, Logistic, Normal, StudentT
from .skew_normal import SkewNormal
from .tweedie import Tweedie
from .vectors import Dirichlet, MultivariateNormal
from .zeros import Hurdle, ZeroInflated

FAMILIES: dict[str, Callable[..., Family]] = {}
# What R, SciPy and textbooks call the very same distributions.
_ALSO_CALLED = {
    **dict.fromkeys(("gaussian", "norm"), "normal"),
    **dict.fromkeys(("t", "student"), "student_t"),
    **dict.fromkeys(("lognorm", "lnorm"), "log_normal"),
    **dict.fromkeys(("exp", "expon"), "exponential"),
    **dict.fromkeys(("negbin", "nbinom", "nbinom2"), "negative_binomial"),
    "binom": "binomial",
    "multinomial": "categorical",
    "zip": "zero_inflated(poisson)",
    "zinb": "zero_inflated(negative_binomial)",
}
# A parameter's range and shape are for its family to check.
_PARAMETER = either(
    "a number, an array, text or a function",
    TEXT,
    FUNCTION,
    such_that("", lambda value: value is None or NUMBERS.convert(value) is not None),
)
_checked = Door(
    **dict.fromkeys(("inner", "components", "unnamed", "p", "q", "weight"), ANYTHING),
    **dict.fromkeys(("given", "shift", "lower", "upper", "zero", "mu", "cov", "alpha"), _PARAMETER),
    noise=TEXT,
)


def register(*families: type[Family]) -> None:
    """List each class under its name in snake case, and check the arguments of its own constructor."""
    for family in families:
        if (constructor := vars(family).get("__init__")) is not None:
            setattr(family, "__init__", _checked(constructor))  # noqa: B010 - mypy forbids the assignment
        FAMILIES[re.sub("(?<=[a-z])(?=[A-Z])", "_", family.__name__).lower()] = family


def family_class(text: str) -> Callable[..., Family]:
    """The family of this name, whatever its case and underscores."""
    for name, family in FAMILIES.items():
        if name.replace("_", "") == re.sub(r"[\s_-]", "", str(text)).lower():
            return family
    raise unknown("family", text, FAMILIES, _ALSO_CALLED)


def as_family(family: str | Family | Definition | type[Family]) -> Family:
    """A family from any way of naming one: text, a class, a user's definition, or itself."""
    if isinstance(family, str):
        if family in FAMILIES and family not in _WRAPPERS:
            return FAMILIES[family]()
        from .text import parse_family

        return parse_family(family)
    if isinstance(family, Definition) or (isinstance(family, type) and issubclass(family, Family)):
        return family()
    if not isinstance(family, Family):
        raise LikelyError(
            'A family is a name such as "gamma", an object such as lk.Gamma(), or a function decorated with '
            f"`@lk.family`; {shown(family)} is none of these."
        )
    return family


_WRAPPERS = ("shifted", "truncated", "zero_inflated", "hurdle", "mixture")
register(Normal, StudentT, Logistic, Laplace, Cauchy, SkewNormal, Gumbel, GEV)
register(Exponential, Gamma, Weibull, LogNormal, LogLogistic, InverseGaussian, GPD, Pareto, Tweedie)
register(Uniform, Beta, VonMises)
register(Bernoulli, Binomial, BetaBinomial, Poisson, NegativeBinomial, Geometric)
register(Categorical, Ordinal, Dirichlet, MultivariateNormal)
register(Shifted, Truncated, ZeroInflated, Hurdle, Mixture, GARCH)
