"""Families made from another: moved along the line, or seen only between two bounds."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.bounded import require_order
from likely.families.inversion import invert
from likely.families.parts import REAL, Embedding, Known, Limit, Parameter, Shape, Start, Values, real
from likely.families.positive import Gamma, LogLogistic, LogNormal, Weibull
from likely.families.real_line import Normal
from likely.families.sample import Sample
from likely.families.text import as_family
from likely.symbolic import Expr, ops
from likely.symbolic.expr import Operand, Value
from likely.symbolic.ops import where
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

_FAR = 1e6  # in spreads of the data: far enough to be a limit, near enough to leave ten digits
_FAR_GAPS = (4.0, 12.0, 36.0, 108.0, 324.0)


class Combinator(Family):
    """A family around an `inner` one. Its parameters are the inner family's, followed by its own."""

    wraps = True

    def __init__(self, inner: Family | str) -> None:
        inner = as_family(inner)
        if inner.response not in ("number", "binary") or not inner.has_row_density:
            raise LikelyError(
                f"{type(self).__name__} needs a family of single numbers, such as Gamma(), not {inner!r}."
            )
        self.inner = inner
        self.parameters, self.support, self.limits = inner.parameters, inner.support, inner.limits
        self.response, self.trials = inner.response, inner.trials
        self.shares, self.traced, self.spurious = inner.shares, dict(inner.traced), inner.spurious
        self._given, self.spikes_below = dict(inner._given), dict(inner.spikes_below)
        self._keywords: dict[str, str] = {}  # the constructor's word for each parameter of its own

    def _add(self, parameter: Parameter, keyword: str, value: object) -> str:
        """Append a parameter, numbered if an inner combinator has one of that name, and return its name."""
        taken = sum(other.name.startswith(parameter.name) for other in self.parameters)
        name = f"{parameter.name}_{taken + 1}" if taken else parameter.name
        self.parameters = (*self.parameters, replace(parameter, name=name))
        self._keywords[name] = keyword
        if value is not None:
            computed = isinstance(value, str) or callable(value)
            self._given[name] = (
                value if computed else self.checked_number(replace(parameter, name=keyword), value)
            )
        return name

    def _inside(self, params: Mapping[str, Operand | None]) -> dict[str, Any]:
        """Those of `params` that belong to the inner family."""
        return {name: value for name, value in params.items() if name not in self._keywords}

    @property
    def name(self) -> str:
        return f"{type(self).__name__}({self.inner.name})"

    @property
    def main(self) -> tuple[str, ...]:
        return self.inner.main

    @property
    def innermost(self) -> Family:
        return self.inner.innermost

    def given(self, **values: Numbers | None) -> Self:
        family = super().given(**values)
        family.inner = self.inner.given(**self._inside(values))
        return family

    def __repr__(self) -> str:
        own = [
            f"{word}={self._given[name]!r}" for name, word in self._keywords.items() if name in self._given
        ]
        return f"{type(self).__name__}({', '.join([repr(self.inner), *own])})"

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        return [self.inner], {word: self.params.get(name) for name, word in self._keywords.items()}

    def neutral(self, small: Family, values: Values) -> Numbers | None:
        """The value of its own parameter at which it leaves the family `small` at `values` as it is."""
        return None

    def embeddings(self, small: Family, values: Values) -> Iterator[Embedding]:
        own = list(self._keywords)
        if isinstance(small, Combinator) and type(small) is type(self) and list(small._keywords) == own:
            for found in self.inner.embeddings(small.inner, small._inside(values)):
                yield found._replace(values={**found.values, **{name: values[name] for name in own}})
        for found in self.inner.embeddings(small, values):
            if (neutral := self.neutral(small, values)) is not None:
                yield found._replace(values={**found.values, own[0]: neutral})

    def slack(self, y: Expr, **params: Expr) -> Expr | None:
        return self.inner.slack(y, **self._inside(params))

    def canonical(self, values: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        return {**values, **self.inner.canonical(self._inside(values))}


class Shifted(Combinator):
    """The `inner` family plus `shift`: for a positive family, a threshold below which nothing falls."""

    def __init__(self, inner: Family | str, *, shift: object = None) -> None:
        super().__init__(inner)
        support = self.inner.support
        has_masses = support.discrete or support.atom
        if has_masses and shift is None:
            raise LikelyError(
                f"The shift of {self.inner.name} cannot be estimated, because it moves values that have a "
                "probability of their own: give `shift` a number or the name of a column."
            )
        self.response = "number"
        # The data bound the inner family's edges, and are multiplied by its scale, only after the shift.
        self.parameters = tuple(
            replace(p, edge=None, role=p.role if p.role == "location" else None) for p in self.parameters
        )
        threshold = support.lower == 0 and not has_masses
        own = real("shift", edge="lower" if threshold else None, required=has_masses, whole=support.discrete)
        self._shift = self._add(own, "shift", shift)
        needs = "whole numbers" if support.discrete else REAL.needs
        self.support = replace(support, needs=needs, lower=-math.inf, upper=math.inf)
        self._receding = Limit(self._shift, -math.inf, "a distribution with no threshold")
        if threshold and not support.closed and support.upper == math.inf:
            self.limits = (*self.limits, self._receding)
            if shift is None and type(self.inner) in (Gamma, LogLogistic, Weibull):
                self.spikes_below = {
                    "shape": 1.0
                }  # from there down, the density is infinite at the threshold

    def neutral(self, small: Family, values: Values) -> float:
        return 0.0

    def _moved(self, method: str, y: Expr, params: Mapping[str, Expr]) -> Expr:
        return self.inner.anywhere(method, y - params[self._shift], self._inside(params))

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        return self._moved("log_density", y, params)

    def curvature_density(self, y: Expr, **params: Expr) -> Expr | None:
        return self.inner.curvature_density(y - params[self._shift], **self._inside(params))

    def slack(self, y: Expr, **params: Expr) -> Expr | None:
        return super().slack(y - params[self._shift], **params)

    def log_cdf(self, y: Expr, **params: Expr) -> Expr:
        return self._moved("log_cdf", y, params)

    def log_sf(self, y: Expr, **params: Expr) -> Expr:
        return self._moved("log_sf", y, params)

    def tail_quantile(self, q: Numbers, above: bool, /, **params: Numbers) -> Numbers:
        return params[self._shift] + self.inner.tail_quantile(q, above, **self._inside(params))

    def ends(self, **params: Numbers) -> tuple[Numbers, Numbers]:
        lowest, highest = self.inner.ends(**self._inside(params))
        return lowest + params[self._shift], highest + params[self._shift]

    def expectation(self, **params: Numbers) -> Numbers:
        return params[self._shift] + self.inner.expectation(**self._inside(params))

    def variance(self, **params: Numbers) -> Numbers:
        return self.inner.variance(**self._inside(params))

    def draw(self, rng: Generator, size: Shape, /, **params: Numbers) -> Numbers:
        return params[self._shift] + self.inner.draw(rng, size, **self._inside(params))

    def as_scipy(self, stats: ModuleType, /, **params: Numbers) -> rv_frozen:
        frozen = self.inner.as_scipy(stats, **self._inside(params))
        return frozen.dist(
            *frozen.args, **frozen.kwds | {"loc": frozen.kwds.get("loc", 0) + params[self._shift]}
        )

    def violations(self, y: np.ndarray, known: Known) -> Iterator[tuple[np.ndarray, str]]:
        if self._shift in known:
            for mask, needs in self.inner.violations(y - known[self._shift], self._inside(known)):
                yield mask, f"{needs}, once `shift` is subtracted"

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        inside, support = self._inside(known), self.inner.support

        def at(shift: Numbers, limit: Limit | None = None) -> list[Start]:
            starts = self.inner.starts(sample.map(lambda y: y - shift), inside)
            own = {self._shift: sample.typical(shift)}
            return [Start({**start.values, **own}, limit or start.limit) for start in starts]

        def below(gap: Numbers) -> Numbers:
            return sample.min - support.lower - np.maximum(gap, 2 * np.spacing(np.abs(sample.min)))

        if self._shift in known:
            return at(known[self._shift])
        if support.lower == -math.inf:
            return at(0.0)
        if support.upper < math.inf:
            room = support.upper - support.lower - (sample.max - sample.min)
            return [at(below(share * room))[0] for share in (0.5, 0.1, 0.9)]
        edges = [p.name for p in self.inner.parameters if p.edge == "lower"]
        if edges:
            return at(below(sample.typical(known.get(edges[0], sample.interquartile_range)) * (1 + 1e-9)))
        if support.closed:
            return at(sample.min - support.lower)

        def height(gap: float) -> np.ndarray:
            values = {**at(below(gap * sample.interquartile_range))[0].values, **known}
            return np.nan_to_num(sample.average(self.at("log_density", sample.values, values)), nan=-np.inf)

        # Far from the data the likelihood is a curved ridge, slow to follow: start near its highest point.
        far = np.take(_FAR_GAPS, np.argmax([height(gap) for gap in _FAR_GAPS], axis=0))
        starts = [at(below(gap * sample.interquartile_range))[0] for gap in (0.3, 0.02, 2.0, far)]
        return starts if inside else [*starts, at(below(_FAR * sample.sd), self._receding)[0]]


class Truncated(Combinator):
    """The `inner` family, seen only from `lower` to `upper`, ends included. Each is a number or a column."""

    def __init__(self, inner: Family | str, lower: object = None, upper: object = None) -> None:
        super().__init__(inner)
        if lower is None and upper is None:
            raise LikelyError("Truncated needs `lower` or `upper`: give a number or the name of a column.")
        self._lower = self._bound("truncated_below", "lower", lower, -math.inf)
        self._upper = self._bound("truncated_above", "upper", upper, math.inf)
        masses = self.support.discrete or self.support.atom
        require_order(
            self.name, self._given.get(self._lower), self._given.get(self._upper), strict=not masses
        )
        bounds = self._given.get(self._lower, -math.inf), self._given.get(self._upper, math.inf)
        if self.inner.shares and self.spurious is not None:
            # Bounds that vary by row leave the shares of the values that were seen unknown.
            plain = all(isinstance(bound, float) for bound in bounds)
            self.spurious = functools.partial(self.spurious, seen=bounds) if plain else None  # type: ignore[call-arg]
        self._receding = {}
        if type(self.inner) in (Normal, LogNormal):
            becomes = "an exponential distribution" if type(self.inner) is Normal else "a power law"
            sides = [side for side, name in ((-1, self._lower), (1, self._upper)) if name]
            self._receding = {side: Limit("mu", side * math.inf, becomes) for side in sides}
            self.limits = (*self.limits, *self._receding.values())

    def _bound(self, name: str, keyword: str, value: object, open_end: float) -> str:
        """The name of the bound's parameter, which is empty for an open end."""
        if value is None or (isinstance(value, float) and value == open_end):
            return ""
        return self._add(_Bound(name, required=True), keyword, value)

    def _range(self, params: Mapping[str, Operand]) -> tuple[Any, Any]:
        """The bounds as lower < Y <= upper. None is an open end."""
        lower, support = params.get(self._lower), self.support
        if lower is not None and support.discrete:
            lower = ops.ceil(lower) - 1
        elif lower is not None and support.atom:
            lower = where(lower <= support.lower, -math.inf, lower)
        return lower, params.get(self._upper)

    def _log_mass(self, params: Mapping[str, Expr]) -> Value:
        lower, upper = self._range(params)
        if lower is None and upper is None:
            return 0.0
        return self.inner.log_between(lower, upper, self._inside(params))

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        density = self.inner.log_density(y, **self._inside(params)) - self._log_mass(params)
        outside = (y < params.get(self._lower, -math.inf)) | (y > params.get(self._upper, math.inf))
        return where(outside, -math.inf, density)

    def curvature_density(self, y: Expr, **params: Expr) -> Expr | None:
        density = self.inner.curvature_density(y, **self._inside(params))
        return None if density is None else density - self._log_mass(params)

    def log_between(self, lower: Expr | None, upper: Expr | None, params: Mapping[str, Expr]) -> Expr:
        least, most = self._range(params)
        if least is not None:
            lower = least if lower is None else ops.maximum(lower, least)
        if most is not None:
            upper = most if upper is None else ops.minimum(upper, most)
        share = self.inner.log_between(lower, upper, self._inside(params)) - self._log_mass(params)
        return share if lower is None or upper is None else where(upper <= lower, -math.inf, share)

    def log_cdf(self, y: Expr, **params: Expr) -> Expr:
        return self.log_between(None, y, params)

    def log_sf(self, y: Expr, **params: Expr) -> Expr:
        return self.log_between(y, None, params)

    def ends(self, **params: Numbers) -> tuple[Numbers, Numbers]:
        lowest, highest = self.inner.ends(**self._inside(params))
        lowest = np.maximum(lowest, params.get(self._lower, -math.inf))
        highest = np.minimum(highest, params.get(self._upper, math.inf))
        return (np.ceil(lowest), np.floor(highest)) if self.support.discrete else (lowest, highest)

    def tail_quantile(self, q: Numbers, above: bool, /, **params: Numbers) -> Numbers:
        inside, (lower, upper) = self._inside(params), self._range(params)
        lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
        (under, up_to), (beyond, over) = (
            [np.exp(self.inner.at(tail, end, inside)) for end in (lower, upper)]
            for tail in ("log_cdf", "log_sf")
        )
        mass = np.where(under < 0.5, up_to - under, beyond - over)
        shares = (1 - q, q) if above else (q, 1 - q)
        from_below, from_above = under + shares[0] * mass, over + shares[1] * mass
        y: Numbers = np.where(
            from_below < 0.5,
            self.inner.tail_quantile(np.minimum(from_below, 0.5), False, **inside),
            self.inner.tail_quantile(np.minimum(from_above, 0.5), True, **inside),
        )
        lowest, highest = self.ends(**params)
        y = np.where(shares[0] == 0, lowest, np.where(shares[1] == 0, highest, np.clip(y, lowest, highest)))
        # That is exact unless the inner tails underflow, or round away the little mass between the bounds.
        if self.support.discrete or not np.all(mass > 1e-3 * np.minimum(up_to, beyond) + 1e-250):
            return invert(self, q, above, params, y)
        return y

    def as_scipy(self, stats: ModuleType, /, **params: Numbers) -> rv_frozen:
        if type(self.inner) is not Normal:
            return super().as_scipy(stats, **params)
        mu, sigma = params["mu"], params["sigma"]
        return stats.truncnorm(*((end - mu) / sigma for end in self.ends(**params)), loc=mu, scale=sigma)

    def violations(self, y: np.ndarray, known: Known) -> Iterator[tuple[np.ndarray, str]]:
        yield from self.inner.violations(y, self._inside(known))
        if self._lower in known:
            yield y < known[self._lower], "values at or above the `lower` bound of the truncation"
        if self._upper in known:
            yield y > known[self._upper], "values at or below the `upper` bound of the truncation"

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        inside = self._inside(known)
        starts = list(self.inner.starts(sample, inside))[:5]
        if not self.support.discrete and not any(p.edge for p in self.parameters):
            starts.append(self.inner.starts(self._widened(sample), inside)[0])
        if not inside:
            starts += [self._exponential(sample, known, side) for side in self._receding]
        return starts

    def _widened(self, sample: Sample) -> Sample:
        """The sample with a copy of itself on the side that was cut off: what may have been lost."""
        side, edge = (-1, sample.min) if self._lower else (1, sample.max)
        if self.support.lower == -math.inf:
            lost = 2 * edge - sample.values
        else:
            reach = sample.values - self.support.lower
            wider = self.support.lower + reach * 3.0**side
            lost = np.where(wider < self.support.upper, wider, sample.values)
        weights = None if sample.weights is None else np.tile(sample.weights, 2)
        return Sample(np.concatenate([sample.values, lost], axis=1), weights)

    def _exponential(self, sample: Sample, known: Known, side: int) -> Start:
        """A normal whose centre lies so far beyond the bound that what is left of it is exponential."""
        bound = known.get(self._lower if side < 0 else self._upper, sample.min if side < 0 else sample.max)
        if type(self.inner) is LogNormal:
            with np.errstate(divide="ignore"):
                sample, bound = sample.map(np.log), np.log(np.maximum(bound, 0.0))
        distance = np.abs(sample.values - bound)
        excess = sample.nonzero(sample.average(np.where(distance < math.inf, distance, sample.sd)))
        values = {"mu": sample.mean + side * _FAR * excess, "sigma": math.sqrt(_FAR) * excess}
        return Start(values, self._receding[side])


class _Bound(Parameter):
    """A truncation bound, which may be infinite in rows that were not truncated."""

    def admits(self, value: Numbers) -> Numbers:
        return (value >= -math.inf) & (value <= math.inf)
