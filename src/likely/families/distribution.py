"""A family with every parameter fixed is a distribution, with SciPy's methods."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..errors import LikelyError, listed
from ..kernels import evaluate
from ..symbolic import Expr, symbol
from .parts import Known, Numbers

if TYPE_CHECKING:
    from .base import Family


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise LikelyError(f"{what} must be a number or an array of numbers, not {values!r}.") from None


class Distribution:
    """Parameters may be arrays, which broadcast against each other and against the argument."""

    @property
    def _family(self) -> Family:
        return cast("Family", self)

    @functools.cached_property
    def _expressions(self) -> dict[str, Expr]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_expressions"}

    def at(self, method: str, y: Numbers, params: Known) -> np.ndarray:
        """`log_density`, `log_cdf` or `log_sf` on numbers, anywhere on the line."""
        if method not in self._expressions:
            symbols = {name: symbol(name) for name in params}
            self._expressions[method] = self._family.anywhere(method, symbol("@y"), symbols)
        return evaluate(self._expressions[method], {"@y": y, **params})

    def _fixed(self, *arguments: np.ndarray) -> tuple[dict[str, Any], tuple[int, ...]]:
        """The parameters as numbers, and the shape that they and the arguments broadcast to."""
        family = self._family
        given = family.params
        values = {parameter.name: given.get(parameter.name) for parameter in family.parameters}
        if loose := [name for name, v in values.items() if v is None or isinstance(v, str) or callable(v)]:
            raise LikelyError(
                f"{family!r} is not yet a distribution: give a number for {listed(loose)}, "
                "or fit it and use the fit's `predict()`."
            )
        arrays = {name: np.asarray(value, np.float64)[()] for name, value in values.items()}
        try:
            return arrays, np.broadcast(0.0, *arguments, *arrays.values()).shape
        except ValueError:
            shapes = ", ".join(str(np.shape(value)) for value in (*arguments, *arrays.values()))
            raise LikelyError(
                f"The values and the parameters of {family.name} have shapes that do not match: {shapes}."
            ) from None

    def _log(self, method: str, y: Any) -> Numbers:
        y = _numbers(y, "The value")
        params = self._fixed(y)[0]
        if self._family.support.discrete and y.size > 500 and not any(map(np.ndim, params.values())):
            # Many counts of one distribution repeat a few values.
            least, span = y.min(), np.ptp(y)
            if span < y.size / 4 and np.array_equal(np.floor(y), y):
                return self.at(method, least + np.arange(span + 1), params)[(y - least).astype(np.intp)]
        return np.where(np.isnan(y), np.nan, self.at(method, y, params))[()]

    def logpdf(self, y: Any) -> Numbers:
        """The logarithm of the density or, for counts, of the probability."""
        return self._log("log_density", y)

    def pdf(self, y: Any) -> Numbers:
        """The density or, for counts, the probability."""
        return np.exp(self.logpdf(y))

    def logcdf(self, y: Any) -> Numbers:
        return self._log("log_cdf", y)

    def cdf(self, y: Any) -> Numbers:
        """P(Y <= y)."""
        return np.exp(self.logcdf(y))

    def logsf(self, y: Any) -> Numbers:
        return self._log("log_sf", y)

    def sf(self, y: Any) -> Numbers:
        """P(Y > y)."""
        return np.exp(self.logsf(y))

    def _inverse(self, q: Any, above: bool) -> Numbers:
        q = _numbers(q, "The probability")
        params, shape = self._fixed(q)
        if (outside := (q < 0) | (q > 1)).any():
            raise LikelyError(f"A probability must be between 0 and 1; {q[outside].flat[0]:g} is not.")
        with np.errstate(all="ignore"):
            return _filled(self._family.tail_quantile(q, above, **params), shape)

    def ppf(self, q: Any) -> Numbers:
        """The least y with P(Y <= y) >= q."""
        return self._inverse(q, False)

    def isf(self, q: Any) -> Numbers:
        """The least y with P(Y > y) <= q."""
        return self._inverse(q, True)

    def median(self) -> Numbers:
        return self.ppf(0.5)

    def interval(self, level: Any = 0.95) -> tuple[Numbers, Numbers]:
        """The range that holds this much probability, with equal tails outside it."""
        level = _numbers(level, "The level")
        if not np.all((level >= 0) & (level <= 1)):
            raise LikelyError(f"The level must be between 0 and 1, such as 0.95; it is {level}.")
        return self.ppf((1 - level) / 2), self.isf((1 - level) / 2)

    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Any = None) -> Numbers:
        """Random values; counts come as integers. `rng` is a seed or a NumPy generator."""
        params, shape = self._fixed()
        try:
            wanted = shape if size is None else np.broadcast_shapes(size)
            fits = np.broadcast_shapes(wanted, shape) == wanted
        except (TypeError, ValueError):
            fits = False
        if not fits:
            ending = f" that ends in the parameters' shape {shape}" if shape else ""
            raise LikelyError(f"`size` must be a whole number or a shape{ending}; it is {size!r}.")
        with np.errstate(all="ignore"):
            draws = np.asarray(self._family.draw(np.random.default_rng(rng), wanted, **params))
        if self._family.support.discrete and np.abs(draws).max(initial=0) < 2.0**63:
            draws = draws.astype(np.int64)
        return draws[()]

    def mean(self) -> Numbers:
        params, shape = self._fixed()
        with np.errstate(all="ignore"):
            return _filled(self._family.expectation(**params), shape)

    def var(self) -> Numbers:
        params, shape = self._fixed()
        with np.errstate(all="ignore"):
            return _filled(self._family.variance(**params), shape)

    def std(self) -> Numbers:
        return np.sqrt(self.var())

    def to_scipy(self) -> Any:
        """The same distribution, frozen, from `scipy.stats`."""
        from scipy import stats

        return self._family.as_scipy(stats, **self._fixed()[0])


def _filled(values: Numbers, shape: tuple[int, ...]) -> Numbers:
    """A new array of this shape, never a view of a parameter, or a scalar."""
    return np.full(shape, values, np.float64)[()]
