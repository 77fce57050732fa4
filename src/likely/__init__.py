"""Likelihood inference: fit any model, get honest intervals, then test, rank, average and simulate.

Names are imported when first used, so that a command's help, or a fit of a plain sample, starts at once.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .errors import FitWarning, LikelyError

if TYPE_CHECKING:
    from .api.bayes import Posterior
    from .api.choosing import Average, Choice, Comparison, Test, choose, compare, lrt, power, rank, selection_rates, subsets
    from .api.fit import Fit, Profile, Quantity
    from .api.fitting import fit, fit_groups, maximize
    from .api.many import Bootstrap, GroupFits, Study, study
    from .api.saving import load
    from .data import example_path as example
    from .data import read_table as read
    from .families import *  # noqa: F403
    from .families.custom import family

__version__ = "0.1.0"

# Where each public name lives; "name as alias" renames it.
_HOMES = {
    "api.bayes": "Posterior",
    "api.choosing": "Average, Choice, Comparison, Fork, GoodnessOfFit, TermTests, Test, choose, compare, lrt, power, rank, selection_rates, subsets",
    "api.saving": "load",
    "api.fit": "Fit, Profile, Quantity",
    "api.fitting": "fit, fit_groups, maximize",
    "api.many": "Bootstrap, GroupFits, Study, study",
    "data": "example_path as example, read_table as read",
    "families": (
        "Family, Normal, StudentT, Logistic, Laplace, Cauchy, SkewNormal, Gumbel, GEV, Exponential, Gamma, "
        "Weibull, LogNormal, LogLogistic, InverseGaussian, GPD, Pareto, Tweedie, Uniform, Beta, VonMises, "
        "Bernoulli, Binomial, BetaBinomial, Poisson, NegativeBinomial, Geometric, Categorical, Ordinal, "
        "Dirichlet, MultivariateNormal, Shifted, Truncated, ZeroInflated, Hurdle, Mixture, GARCH"
    ),
    "families.custom": "family",
}
_PUBLIC = {
    entry.split()[-1]: (home, entry.split()[0])
    for home, entries in _HOMES.items()
    for entry in entries.split(",")
}
__all__ = ["FitWarning", "LikelyError", *_PUBLIC]


def _load(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'likely' has no attribute {name!r}")
    home, original = _PUBLIC[name]
    globals()[name] = value = getattr(importlib.import_module(f".{home}", __name__), original)
    return value


if not TYPE_CHECKING:
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted(__all__)
