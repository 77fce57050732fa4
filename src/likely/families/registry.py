"""Families by name."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..errors import unknown
from .base import Family
from .bounded import Beta, Uniform, VonMises
from .categories import Categorical, Ordinal
from .counts import Bernoulli, BetaBinomial, Binomial, Geometric, NegativeBinomial, Poisson
from .extremes import GEV, GPD, Gumbel, Pareto
from .positive import Exponential, Gamma, InverseGaussian, LogLogistic, LogNormal, Weibull
from .real_line import Cauchy, Laplace, Logistic, Normal, StudentT
from .skew_normal import SkewNormal
from .tweedie import Tweedie
from .vectors import Dirichlet, MultivariateNormal

FAMILIES: dict[str, Callable[..., Family]] = {}


def register(*families: type[Family]) -> None:
    """List each class under its name in snake case."""
    for family in families:
        FAMILIES[re.sub("(?<=[a-z])(?=[A-Z])", "_", family.__name__).lower()] = family


def family_class(text: str) -> Callable[..., Family]:
    """The family of this name, whatever its case and underscores."""
    for name, family in FAMILIES.items():
        if name.replace("_", "") == re.sub(r"[\s_-]", "", str(text)).lower():
            return family
    raise unknown("family", text, FAMILIES)


def family_named(text: str) -> Family:
    """The family of this name with every parameter free."""
    return family_class(text)()


register(Normal, StudentT, Logistic, Laplace, Cauchy, SkewNormal, Gumbel, GEV)
register(Exponential, Gamma, Weibull, LogNormal, LogLogistic, InverseGaussian, GPD, Pareto, Tweedie)
register(Uniform, Beta, VonMises)
register(Bernoulli, Binomial, BetaBinomial, Poisson, NegativeBinomial, Geometric)
register(Categorical, Ordinal, Dirichlet, MultivariateNormal)
