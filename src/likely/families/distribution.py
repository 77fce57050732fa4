"""A family with every parameter fixed is a distribution, with SciPy's methods."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from likely.arguments import NUMBERS, SEED, Door, array, either, several, whole
from likely.errors import LikelyError, listed
from likely.families.parts import REAL, Known, Parameter, Support
from likely.kernels import evaluate
from likely.symbolic import Expr, symbol
from likely.types import Numbers, Seed

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

_MOST_DRAWS = 10**10
_LENGTH = whole(0)
_PROBABILITIES = array("a probability, between 0 and 1, or an array of them", lambda q: ~((q < 0) | (q > 1)))
checked = Door(
    y=NUMBERS,
    q=_PROBABILITIES,
    level=array("between 0 and 1, such as 0.95", lambda level: (level >= 0) & (level <= 1)),
    size=either("a whole number or a shape", _LENGTH, several("", _LENGTH, most=32)),
    rng=SEED,
)


class Distribution:
    """Parameters may be arrays, which broadcast against each other and against the argument.

    Where all are single numbers, so is the result: a NumPy scalar.
    """

    parameters: tuple[Parameter, ...] = ()
    support: Support = REAL

    # What `Family` supplies, and describes.

    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...
        @property
        def params(self) -> Mapping[str, Any]: ...
        @property
        def shared(self) -> Distribution | None: ...
        def anywhere(self, method: str, y: object, params: Mapping[str, object]) -> Expr: ...
        def tail_quantile(self, q: Numbers, above: bool, /, **params: Numbers) -> Numbers: ...
        def quantile(self, q: Numbers, /, **params: Numbers) -> np.ndarray: ...
        def ends(self, **params: Numbers) -> tuple[Numbers, Numbers]: ...
        def expectation(self, **params: Numbers) -> Numbers: ...
        def variance(self, **params: Numbers) -> Numbers: ...
        def draw(self, rng: np.random.Generator, shape: tuple[int, ...], /, **params: Numbers) -> Numbers: ...
        def as_scipy(self, stats: ModuleType, /, **params: Numbers) -> rv_frozen: ...

    @functools.cached_property
    def _expressions(self) -> dict[str, Expr]:
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_expressions"}

    def at(self, method: str, y: Numbers, params: Known) -> np.ndarray:
        """`log_density`, `log_cdf` or `log_sf` on numbers, anywhere on the line."""
        expressions = (self.shared or self)._expressions
        if method not in expressions:
            symbols = {name: symbol(name) for name in params}
            expressions[method] = self.anywhere(method, symbol("@y"), symbols)
        return evaluate(expressions[method], {"@y": y, **params})

    def _fixed(self, *arguments: np.ndarray) -> tuple[dict[str, Any], tuple[int, ...]]:
        """The parameters as numbers, and the shape that they and the arguments broadcast to."""
        given = self.params
        values = {parameter.name: given.get(parameter.name) for parameter in self.parameters}
        if loose := [name for name, v in values.items() if v is None or isinstance(v, str) or callable(v)]:
            raise LikelyError(
                f"{self!r} is not yet a distribution: give a number for {listed(loose)}, "
                "or fit it and use the fit's `predict()`."
            )
        arrays = {name: np.asarray(value, np.float64)[()] for name, value in values.items()}
        return arrays, common_shape(self.name, *(value.shape for value in (*arguments, *arrays.values())))

    def _log(self, method: str, y: np.ndarray) -> np.ndarray:
        params = self._fixed(y)[0]
        if self.support.discrete and y.size > 500 and not any(map(np.ndim, params.values())):
            # Many counts of one distribution repeat a few values.
            least, span = y.min(), np.ptp(y)
            if span < y.size / 4 and np.array_equal(np.floor(y), y):
                return self.at(method, least + np.arange(span + 1), params)[(y - least).astype(np.intp)]
        return np.where(np.isnan(y), np.nan, self.at(method, y, params))[()]

    @checked
    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """The logarithm of the density or, for counts, of the probability."""
        return self._log("log_density", np.asarray(y))

    @checked
    def pdf(self, y: ArrayLike) -> np.ndarray:
        """The density or, for counts, the probability."""
        return np.exp(self.logpdf(y))

    @checked
    def logcdf(self, y: ArrayLike) -> np.ndarray:
        """The log of the chance of `y` or less, which keeps its digits in the lower tail."""
        return self._log("log_cdf", np.asarray(y))

    @checked
    def cdf(self, y: ArrayLike) -> np.ndarray:
        """P(Y <= y)."""
        return np.exp(self.logcdf(y))

    @checked
    def logsf(self, y: ArrayLike) -> np.ndarray:
        """The log of the chance of more than `y`, which keeps its digits in the upper tail."""
        return self._log("log_sf", np.asarray(y))

    @checked
    def sf(self, y: ArrayLike) -> np.ndarray:
        """P(Y > y)."""
        return np.exp(self.logsf(y))

    @checked
    def hazard(self, y: ArrayLike) -> np.ndarray:
        """The density over P(Y > y). For counts, the probability over P(Y >= y)."""
        with np.errstate(all="ignore"):
            return np.exp(self.logpdf(y) - self.logsf(np.subtract(y, self.support.discrete * 1.0)))

    def _inverse(self, q: np.ndarray, above: bool) -> np.ndarray:
        params, shape = self._fixed(q)
        with np.errstate(all="ignore"):
            return _filled(self.tail_quantile(q, above, **params), shape)

    @checked
    def ppf(self, q: ArrayLike) -> np.ndarray:
        """The least y with P(Y <= y) >= q."""
        return self._inverse(np.asarray(q), False)

    @checked
    def isf(self, q: ArrayLike) -> np.ndarray:
        """The least y with P(Y > y) <= q."""
        return self._inverse(np.asarray(q), True)

    @checked
    def median(self) -> np.ndarray:
        """The value with half the responses below it."""
        return self.ppf(0.5)

    @checked
    def interval(self, level: Numbers = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The range that holds this much probability, with equal tails outside it."""
        return self.ppf((1 - level) / 2), self.isf((1 - level) / 2)

    @checked
    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> np.ndarray:
        """Random values; counts come as integers. `rng` is a seed or a NumPy generator."""
        params, shape = self._fixed()
        wanted = shape_of_draws(size, shape)
        with np.errstate(all="ignore"):
            draws = np.asarray(self.draw(np.random.default_rng(rng), wanted, **params))
        if self.support.discrete and np.abs(draws).max(initial=0) < 2.0**63:
            draws = draws.astype(np.int64)
        return draws[()]

    @checked
    def mean(self) -> np.ndarray:
        """The expected value."""
        params, shape = self._fixed()
        with np.errstate(all="ignore"):
            return _filled(self.expectation(**params), shape)

    @checked
    def var(self) -> np.ndarray:
        """The variance."""
        params, shape = self._fixed()
        with np.errstate(all="ignore"):
            return _filled(self.variance(**params), shape)

    @checked
    def std(self) -> np.ndarray:
        """The standard deviation."""
        return np.sqrt(self.var())

    @checked
    def to_scipy(self) -> rv_frozen:
        """The same distribution, frozen, from `scipy.stats`."""
        from scipy import stats

        return self.as_scipy(stats, **self._fixed()[0])


def common_shape(name: str, *shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes) if any(shapes) else ()
    except ValueError:
        found = ", ".join(map(str, shapes))
        raise LikelyError(
            f"The values and the parameters of {name} have shapes that do not match: {found}."
        ) from None


def shape_of_draws(size: int | Sequence[int] | None, shape: tuple[int, ...]) -> tuple[int, ...]:
    """`size`, which must hold the parameters' `shape`; by default, that shape."""
    wanted = shape if size is None else (size,) if isinstance(size, int) else tuple(size)
    if len(wanted) < len(shape) or any(own not in (1, n) for own, n in zip(shape[::-1], wanted[::-1])):
        raise LikelyError(
            f"`size` must be a shape that ends in the parameters' shape {shape}; it is {wanted}."
        )
    if math.prod(wanted) > _MOST_DRAWS or max(wanted, default=0) > _MOST_DRAWS:
        raise LikelyError(f"`size` asks for more than {_MOST_DRAWS:,} values.")
    return wanted


def _filled(values: Numbers, shape: tuple[int, ...]) -> np.ndarray:
    """A new array of this shape, never a view of a parameter, or a scalar."""
    return np.full(shape, values, np.float64)[()]
