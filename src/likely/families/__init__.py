"""The mathematics of each family, links, and the combinators."""

from likely.families.base import Family
from likely.families.bounded import Beta, Uniform, VonMises
from likely.families.burr import Burr
from likely.families.categories import Categorical, Ordinal
from likely.families.com_poisson import COMPoisson
from likely.families.combinators import Shifted, Truncated
from likely.families.counts import (
    Geometric,
    NegativeBinomial,
    NegativeBinomial1,
    Poisson,
)
from likely.families.extremes import GEV, GPD, Gumbel, Pareto
from likely.families.generalized_gamma import GeneralizedGamma
from likely.families.gompertz import Gompertz
from likely.families.mixture import Mixture
from likely.families.names import FAMILIES, family_class, register
from likely.families.positive import Exponential, Gamma, InverseGaussian, LogLogistic, LogNormal, Weibull
from likely.families.quasi import QuasiBinomial, QuasiPoisson
from likely.families.real_line import Cauchy, Laplace, Logistic, Normal, StudentT
from likely.families.skew_normal import SkewNormal
from likely.families.skew_t import SkewT
from likely.families.text import as_family
from likely.families.trials import Bernoulli, BetaBinomial, Binomial
from likely.families.tweedie import Tweedie
from likely.families.vectors import Dirichlet, MultivariateNormal
from likely.families.zeros import Hurdle, ZeroInflated

__all__ = [
    "FAMILIES",
    "GEV",
    "GPD",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Burr",
    "COMPoisson",
    "Categorical",
    "Cauchy",
    "Dirichlet",
    "Exponential",
    "Family",
    "Gamma",
    "GeneralizedGamma",
    "Geometric",
    "Gompertz",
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
    "NegativeBinomial1",
    "Normal",
    "Ordinal",
    "Pareto",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "Shifted",
    "SkewNormal",
    "SkewT",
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

register(Normal, StudentT, Logistic, Laplace, Cauchy, SkewNormal, SkewT, Gumbel, GEV)
register(Exponential, Gamma, Weibull, LogNormal, LogLogistic, InverseGaussian, GPD, Pareto, Tweedie)
register(Gompertz, GeneralizedGamma, Burr)
register(Uniform, Beta, VonMises)
register(Bernoulli, Binomial, BetaBinomial)
register(Poisson, NegativeBinomial, NegativeBinomial1, COMPoisson, Geometric)
register(QuasiPoisson, QuasiBinomial)
register(Categorical, Ordinal, Dirichlet, MultivariateNormal)
register(Shifted, Truncated, ZeroInflated, Hurdle, Mixture)
