"""Users' own families, from a log-density written with NumPy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely.arguments import ANYTHING, FINITE, FUNCTION, Door, by_name, either
from likely.errors import LikelyError, listed, unknown
from likely.families.base import Family
from likely.families.links import between
from likely.families.parts import (
    BINARY,
    COUNTS,
    NONNEGATIVE,
    POSITIVE,
    REAL,
    UNIT_INTERVAL,
    Parameter,
    Start,
    Support,
)
from likely.families.sample import Sample
from likely.kernels import evaluate
from likely.symbolic import Expr, ops, symbol
from likely.symbolic.tracing import Traced, trace
from likely.types import Numbers

_RANGES = {"real": (-math.inf, math.inf), "positive": (0.0, math.inf), "probability": (0.0, 1.0)}
_SUPPORTS = {
    "real": REAL,
    "positive": POSITIVE,
    "nonnegative": NONNEGATIVE,
    "unit": UNIT_INTERVAL,
    "counts": COUNTS,
    "binary": BINARY,
}
_MOST_GUESSES = 200
_checked = Door(
    **dict.fromkeys(("logpdf", "logcdf", "logsf", "ppf", "expectation"), FUNCTION),
    **dict.fromkeys(("support", "ranges"), ANYTHING),
    start=either("a mapping of names to numbers, or a function of the sample", FUNCTION, by_name("", FINITE)),
)


@dataclass(frozen=True)
class Definition:
    """What `@family` returns. Call it, as you would a built-in family, to fix parameters or give terms.

    `functions` holds "logpdf" and whichever of "logcdf", "logsf", "ppf" and "mean" were given.
    """

    name: str
    parameters: tuple[Parameter, ...]
    support: Support
    functions: Mapping[str, Traced]
    start: Mapping[str, float] | Callable[[np.ndarray], Mapping[str, float]] | None = None

    def __call__(self, *unnamed: object, **given: object) -> Custom:
        return Custom(self, given, unnamed)

    def __getstate__(self) -> dict[str, object]:
        """A function for `start` that cannot be pickled is left behind, and the general search used."""
        local = callable(self.start) and "<" in getattr(self.start, "__qualname__", "")
        return vars(self) | {"start": None} if local else vars(self)

    def __repr__(self) -> str:
        return f"<family {self.name}({', '.join(parameter.name for parameter in self.parameters)})>"


@_checked
def family(
    logpdf: Callable[..., object] | None = None,
    /,
    *,
    support: str | tuple[float | None, float | None] = "real",
    start: Mapping[str, float] | Callable[[np.ndarray], Mapping[str, float]] | None = None,
    logcdf: Callable[..., object] | None = None,
    logsf: Callable[..., object] | None = None,
    ppf: Callable[..., object] | None = None,
    expectation: Callable[..., object] | None = None,
    **ranges: str | tuple[float | None, float | None],
) -> object:
    """Make a family of a log-density `f(y, first, second, ...)` written with NumPy and `scipy.special`.

    Name each restricted parameter with its range: "positive", "probability" or (low, high). `support` is
    "real", "positive", "nonnegative", "unit", "counts", "binary" or (low, high). `start` is a mapping, or a
    function of the sample that returns one. Tails, quantiles and the mean are computed numerically unless
    `logcdf` or `logsf`, `ppf(q, ...)` and `expectation(...)` give them.

        @lk.family(support="positive", rate="positive", shape="positive")
        def Gompertz(y, rate, shape):
            return np.log(rate) + shape * y - rate / shape * np.expm1(shape * y)
    """

    @_checked(function=FUNCTION)
    def define(function: Callable[..., object]) -> Definition:
        functions = {"logpdf": trace(function)}
        names = functions["logpdf"].arguments[1:]
        if not functions["logpdf"].arguments:
            raise LikelyError(
                "A log-density takes the response and then its parameters, as in f(y, mu, sigma)."
            )
        for name in (*ranges, *(start if isinstance(start, Mapping) else ())):
            if name not in names:
                raise unknown("parameter of the log-density named", name, names)
        for role, extra in {"logcdf": logcdf, "logsf": logsf, "ppf": ppf, "mean": expectation}.items():
            if extra is not None:
                functions[role] = trace(extra, relative=role in ("ppf", "mean"))
                if functions[role].arguments[role != "mean" :] != names:
                    raise LikelyError(
                        f"The function for `{role}` must take the parameters {listed(names)}, in order."
                    )
        parameters = tuple(_parameter(name, ranges.get(name, "real")) for name in names)
        return Definition(
            getattr(function, "__name__", "Custom"), parameters, _support(support), functions, start
        )

    return define if logpdf is None else define(logpdf)


def _ends(stated: Any, subject: str) -> tuple[float, float]:
    try:
        low, high = (
            default if end is None else float(end)
            for end, default in zip(stated, _RANGES["real"], strict=True)
        )
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise LikelyError(f"{subject} is a name or (low, high) with low < high, not {stated!r}.")
    return low, high


def _parameter(name: str, stated: Any) -> Parameter:
    if isinstance(stated, str) and stated not in _RANGES:
        raise unknown("range", stated, _RANGES)
    low, high = _RANGES[stated] if isinstance(stated, str) else _ends(stated, f"The range of `{name}`")
    return Parameter(name, between(low, high).name, low, high, closed=stated == "probability")


def _support(stated: object) -> Support:
    if isinstance(stated, str):
        if stated not in _SUPPORTS:
            raise unknown("support", stated, _SUPPORTS)
        return _SUPPORTS[stated]
    low, high = _ends(stated, "`support`")
    return Support(f"numbers from {low:g} to {high:g}", low, high, closed=True)


class Custom(Family):
    """A user's definition, with some of its parameters given."""

    def __init__(
        self, definition: Definition, given: Mapping[str, object], unnamed: tuple[object, ...] = ()
    ) -> None:
        self.definition, self.parameters, self.support = definition, definition.parameters, definition.support
        self.traced = dict(definition.functions)
        self.response = "binary" if definition.support == BINARY else "number"
        super().__init__(*unnamed, **given)

    @property
    def name(self) -> str:
        return self.definition.name

    def has_the_form_of(self, other: Family) -> bool:
        return isinstance(other, Custom) and other.definition is self.definition

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        return self.traced["logpdf"](y, **params)

    def _tail(self, own: str, other: str, y: Expr, params: Mapping[str, Expr]) -> Expr | None:
        if own in self.traced:
            return self.traced[own](y, **params)
        return ops.log1mexp(self.traced[other](y, **params)) if other in self.traced else None

    def log_cdf(self, y: Expr, **params: Expr) -> Expr:
        stated = self._tail("logcdf", "logsf", y, params)
        return super().log_cdf(y, **params) if stated is None else stated

    def log_sf(self, y: Expr, **params: Expr) -> Expr:
        stated = self._tail("logsf", "logcdf", y, params)
        return super().log_sf(y, **params) if stated is None else stated

    def quantile(self, q: Numbers, **params: Numbers) -> np.ndarray:
        if "ppf" not in self.traced or not params:
            return super().quantile(q, **params)
        return evaluate(self.traced["ppf"].expression, {self.traced["ppf"].arguments[0]: q, **params})

    def expectation(self, **params: Numbers) -> Numbers:
        if "mean" not in self.traced:
            return super().expectation(**params)
        return evaluate(self.traced["mean"].expression, params)

    def total_mass(self, centre: float, width: float, params: Mapping[str, float]) -> float:
        """The sum or integral of the density, on a grid about `centre`. It is NaN if that does not settle."""
        low, high = self.support.lower, self.support.upper
        if self.support.discrete:
            y = np.arange(max(low, math.floor(centre - 2000)), min(high, centre + 2000) + 1)
            terms = np.exp(self.at("log_density", y, params))
            return (
                terms.sum() if len(y) < 2000 or max(terms[-1], terms[0] * (y[0] > low)) < 1e-9 else math.nan
            )
        link, t = between(low, high), np.linspace(-6, 6, 601)
        stretch = 1.0 if link.unitless else width
        eta = link.forward(centre) + stretch * np.sinh(t)
        terms = (
            np.exp(self.at("log_density", link.inverse(eta), params))
            * link.slope(eta)
            * stretch
            * np.cosh(t)
            * 0.02
        )
        terms = np.where(np.isfinite(terms), terms, 0.0)
        settled = abs(2 * terms[::2].sum() / terms.sum() - 1) < 1e-4 and max(terms[0], terms[-1]) < 1e-6
        return terms.sum() if settled else math.nan

    def starts(self, sample: Sample, known: Mapping[str, np.ndarray]) -> list[Start]:
        stated: Any = self.definition.start
        if callable(stated):
            weights = np.ones_like(sample.values) if sample.weights is None else sample.weights
            each = [stated(values[counted > 0]) for values, counted in zip(sample.values, weights)]
            stated = {name: np.array([[float(values[name])] for values in each]) for name in each[0]}
        known = {name: sample.average(np.broadcast_to(v, sample.values.shape)) for name, v in known.items()}
        return self._best_guesses(sample, {**(stated or {}), **known})

    def _best_guesses(self, sample: Sample, known: Mapping[str, np.ndarray]) -> list[Start]:
        """Nothing says what a parameter means, so each tries the sample's locations, scales and rates."""
        options = [[known[p.name]] if p.name in known else _guesses(p, sample) for p in self.parameters]
        picks = np.array(
            list(itertools.islice(itertools.product(*(range(len(o)) for o in options)), _MOST_GUESSES + 1))
        )
        if len(picks) > _MOST_GUESSES:
            picks = np.random.default_rng(0).integers(
                0, [len(o) for o in options], (_MOST_GUESSES, len(options))
            )
        guesses = {
            p.name: np.hstack(np.broadcast_arrays(sample.mean, *values)[1:])[:, chosen]
            for p, values, chosen in zip(self.parameters, options, picks.T)
        }
        y = np.hstack([sample.min, *map(sample.quantile, np.arange(0.5, 8) / 8), sample.max])
        density = self.log_density(symbol("y "), **{name: symbol(name) for name in guesses})
        values = evaluate(
            density, {"y ": y[:, None, :], **{name: v[:, :, None] for name, v in guesses.items()}}
        )
        # The extremes only have to be possible.
        score = values[:, :, 1:-1].sum(axis=2) + 0.01 * (values[:, :, 0] + values[:, :, -1])
        best = np.argsort(-np.where(np.isfinite(score), score, -np.inf), axis=1, kind="stable")[:, :2]
        return [
            Start({name: np.take_along_axis(v, order[:, None], axis=1) for name, v in guesses.items()})
            for order in best.T
        ]


def _guesses(parameter: Parameter, sample: Sample) -> list[Numbers]:
    link, median = between(parameter.lower, parameter.upper), sample.quantile(0.5)
    size = np.where(median != 0, np.abs(median), sample.interquartile_range)
    if link.name == "identity":
        return [median, np.log(size), 0.1, -0.1, 1 / size, sample.min - sample.interquartile_range]
    if math.isfinite(parameter.upper - parameter.lower):
        return [link.inverse(eta) for eta in (0.0, -2.0, 2.0)]
    amounts: list[Any] = [
        1.0,
        5.0,
        size,
        sample.interquartile_range,
        1 / size,
        1 / sample.interquartile_range,
        sample.interquartile_range**2,
    ]
    return [parameter.lower + a if parameter.upper == math.inf else parameter.upper - a for a in amounts]
