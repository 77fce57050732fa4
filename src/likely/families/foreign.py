"""SciPy's distributions as ours, for use as priors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from likely.errors import LikelyError, listed
from likely.families import (
    Beta,
    Cauchy,
    Dirichlet,
    Exponential,
    Gamma,
    Laplace,
    LogNormal,
    Normal,
    StudentT,
    Uniform,
)
from likely.families.base import Family
from likely.families.links import between
from likely.families.parts import Known
from likely.symbolic import Expr
from likely.symbolic.numeric import numeric_operation
from likely.types import Numbers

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
_TAIL_METHODS = (("logcdf", "logsf", "ppf", "isf"), ("logcdf", "logccdf", "icdf", "iccdf"))
# A table of probabilities starts with this many points on each side. A cell is halved while the density's
# change across it leaves more than `_CELL_ERROR` of the whole mass in doubt.
_NODES, _HALVINGS, _CELL_ERROR = 10_000, 40, 1e-7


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
        name = _scipy_name(self.frozen)
        return f"{f'scipy.stats.{name}' if name else type(self.frozen.dist).__name__}({', '.join(arguments)})"

    def log_density(self, y: Expr) -> Expr:
        return self._log_density(y)

    def at(self, method: str, y: np.ndarray, params: Known) -> np.ndarray:
        # SciPy's newer random variables have `ccdf` and `icdf` where the frozen ones have `sf` and `ppf`.
        above = "logsf" if hasattr(self.frozen, "logsf") else "logccdf"
        return getattr(self.frozen, {"log_density": "logpdf", "log_cdf": "logcdf", "log_sf": above}[method])(
            y
        )

    def tail_quantile(self, q: np.ndarray, above: bool) -> Numbers:
        names = ("ppf", "isf") if hasattr(self.frozen, "ppf") else ("icdf", "iccdf")
        return getattr(self.frozen, names[above])(q)


class DensityOnly(Foreign):
    """One that states no tails. SciPy's own integration steps over a narrow peak, so they are tabulated."""

    @functools.cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """Points, and the probability below each, by the trapezoid rule."""
        link = between(*map(float, self.frozen.support()))
        reach = np.linspace(0, 30, _NODES)[1:] if link.unitless else np.geomspace(1e-12, 1e12, _NODES)
        points, middles = link.inverse(np.r_[-reach, 0.0, reach]), np.empty(0)
        for _ in range(_HALVINGS):
            points = np.union1d(points, middles)
            with np.errstate(all="ignore"):
                density = np.nan_to_num(np.exp(self.frozen.logpdf(points)), posinf=0.0)
            masses = np.diff(points) * (density[1:] + density[:-1]) / 2
            if not masses.sum() > 0:
                raise LikelyError(
                    f"The density of the prior {self!r} is 0 wherever it was tried. Narrow its support, or "
                    "give it a distribution function too."
                )
            coarse = np.diff(points) * np.abs(np.diff(density)) > _CELL_ERROR * masses.sum()
            if not coarse.any():
                break
            middles = (points[1:] + points[:-1])[coarse] / 2
        return points, np.r_[0.0, masses.cumsum()] / masses.sum()

    def at(self, method: str, y: Numbers, params: Known) -> np.ndarray:
        if method == "log_density":
            return self.frozen.logpdf(y)
        below = np.interp(y, *self._table).clip(0.0, 1.0)
        with np.errstate(divide="ignore"):
            return np.log(below) if method == "log_cdf" else np.log1p(-below)

    def tail_quantile(self, q: Numbers, above: bool) -> Numbers:
        (points, below), (low, high) = self._table, self.frozen.support()
        share = 1 - q if above else q
        return np.select([share == 0, share == 1], [low, high], np.interp(share, below, points))


def _scipy_name(frozen: object) -> str | None:
    """The name in `scipy.stats` of the distribution that was frozen. Anyone's own can claim such a name."""
    from scipy import stats

    own: Any = getattr(frozen, "dist", None)
    name = getattr(own, "name", None)
    listed_one: Any = getattr(stats, name, None) if isinstance(name, str) else None
    same = listed_one is not None and type(own) is type(listed_one)
    return name if same and (own.a, own.b) == (listed_one.a, listed_one.b) else None


def _states_tails(given: object) -> bool:
    from scipy import stats

    if isinstance(own := getattr(given, "dist", None), stats.rv_continuous):
        return type(own)._cdf is not stats.rv_continuous._cdf
    return any(all(hasattr(given, name) for name in names) for names in _TAIL_METHODS)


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
        isinstance(given, type)
        or not (hasattr(given, "logpdf") and callable(getattr(given, "support", None)))
        or hasattr(given, "freeze")
        or _counts(given)
    ):
        raise LikelyError(
            f"{role} must be a continuous distribution with its parameters given, such as "
            "lk.Normal(mu=0, sigma=2) or scipy.stats.norm(0, 2)."
        )
    if np.ndim(low := given.support()[0]) or np.isnan(low):
        raise LikelyError(f"{role} needs one valid number for each of its parameters.")
    twin = _TWINS.get(_scipy_name(given) or "")
    if twin and (ours := twin(*given.args, **given.kwds)):
        return ours
    return Foreign(given) if _states_tails(given) else DensityOnly(given)


def _counts(given: object) -> bool:
    return any(
        kind.__name__ in ("rv_discrete_frozen", "DiscreteDistribution") for kind in type(given).__mro__
    )
