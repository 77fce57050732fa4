"""The mathematics of each family, links, and the combinators."""

from .base import Family
from .bounded import Beta, Uniform, VonMises
from .categories import Categorical, Ordinal
from .combinators import Shifted, Truncated
from .counts import Bernoulli, BetaBinomial, Binomial, Geometric, NegativeBinomial, Poisson
from .extremes import GEV, GPD, Gumbel, Pareto
from .garch import GARCH
from .mixture import Mixture
from .positive import Exponential, Gamma, InverseGaussian, LogLogistic, LogNormal, Weibull
from .real_line import Cauchy, Laplace, Logistic, Normal, StudentT
from .registry import FAMILIES, as_family, family_class
from .skew_normal import SkewNormal
from .tweedie import Tweedie
from .vectors import Dirichlet, MultivariateNormal
from .zeros import Hurdle, ZeroInflated

__all__ = [
    "FAMILIES",
    "GARCH",
    "GEV",
    "GPD",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Dirichlet",
    "Exponential",
    "Family",
    "Gamma",
    "Geometric",
    "Gumbel",
    "Hurdle",
    "InverseGaussian",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "Mixture",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Ordinal",
    "Pareto",
    "Poisson",
    "Shifted",
    "SkewNormal",
    "StudentT",
    "Truncated",
    "Tweedie",
    "Uniform",
    "VonMises",
    "Weibull",
    "ZeroInflated",
    "as_family",
    "family_class",
]
