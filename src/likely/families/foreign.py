"""SciPy's distributions as ours, for use as priors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import LikelyError, listed
from ..symbolic import Expr
from ..symbolic.numeric import numeric_operation
from . import Beta, Cauchy, Dirichlet, Exponential, Gamma, Laplace, LogNormal, Normal, StudentT, Uniform
from .base import Family
from .parts import Known

# Our twins have exact derivatives, and the rest of the library knows which are conjugate or a lasso.
_TWINS: dict[str, Callable[..., Family | None]] = {
    "norm": lambda loc=0, scale=1: Normal(mu=loc, sigma=scale),
    "laplace": lambda loc=0, scale=1: Laplace(mu=loc, scale=scale),
    "cauchy": lambda loc=0, scale=1: Cauchy(mu=loc, scale=scale),
    "t": lambda df, loc=0, scale=1: StudentT(mu=loc, sigma=scale, nu=df),
    "uniform": lambda loc=0, scale=1: Uniform(lower=loc, upper=loc + scale),
    "beta": lambda a, b, loc=0, scale=1: Beta(a=a, b=b) if (loc, scale) == (0, 1) else None,
    "gamma": lambda a, loc=0, scale=1: Gamma(mean=a * scale, shape=a) if loc == 0 else None,
    "expon": lambda loc=0, scale=1: Exponential(mean=scale) if loc == 0 else None,
    "lognorm": lambda s, loc=0, scale=1: LogNormal(mu=np.log(scale), sigma=s) if loc == 0 else None,
}


class Foreign(Family):
    """Any other object with SciPy's `logpdf` and `support`. Its derivatives come from differences."""

    def __init__(self, frozen: Any) -> None:
        super().__init__()
        self.frozen = frozen
        self._log_density = numeric_operation("opaque prior", frozen.logpdf)

    def __repr__(self) -> str:
        if not hasattr(self.frozen, "dist"):
            return repr(self.frozen)
        arguments = [*map(repr, self.frozen.args), *(f"{k}={v!r}" for k, v in self.frozen.kwds.items())]
        return f"scipy.stats.{self.frozen.dist.name}({', '.join(arguments)})"

    def log_density(self, y: Expr) -> Expr:
        return self._log_density(y)

    def at(self, method: str, y: Any, params: Known) -> np.ndarray:
        # SciPy's newer random variables have `ccdf` and `icdf` where the frozen ones have `sf` and `ppf`.
        above = "logsf" if hasattr(self.frozen, "logsf") else "logccdf"
        return getattr(self.frozen, {"log_density": "logpdf", "log_cdf": "logcdf", "log_sf": above}[method])(
            y
        )

    def tail_quantile(self, q: Any, above: bool) -> Any:
        names = ("ppf", "isf") if hasattr(self.frozen, "ppf") else ("icdf", "iccdf")
        return getattr(self.frozen, names[above])(q)


def as_distribution(given: Any, role: str) -> Family:
    """`given`, checked to be one fully specified distribution. `role` opens the message if it is not."""
    if isinstance(given, Dirichlet):
        return given
    if isinstance(given, Family):
        open_ = [p.name for p in given.parameters if not isinstance(given.params.get(p.name), float)]
        if open_:
            raise LikelyError(f"{role} needs one number for {listed(open_)} of {given.name}.")
        return given
    if type(given).__name__ == "dirichlet_frozen":
        return Dirichlet(alpha=given.alpha)
    if (
        not (hasattr(given, "logpdf") and hasattr(given, "support"))
        or hasattr(given, "freeze")
        or _counts(given)
    ):
        raise LikelyError(
            f"{role} must be a continuous distribution with its parameters given, such as "
            "lk.Normal(mu=0, sigma=2) or scipy.stats.norm(0, 2)."
        )
    if np.ndim(low := given.support()[0]) or np.isnan(low):
        raise LikelyError(f"{role} needs one valid number for each of its parameters.")
    twin = _TWINS.get(getattr(getattr(given, "dist", None), "name", ""))
    return (twin and twin(*given.args, **given.kwds)) or Foreign(given)


def _counts(given: Any) -> bool:
    return any(
        kind.__name__ in ("rv_discrete_frozen", "DiscreteDistribution") for kind in type(given).__mro__
    )
