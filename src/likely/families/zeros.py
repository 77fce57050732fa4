"""Families with a chance of zero that has a parameter of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.combinators import Combinator
from likely.families.parts import NONNEGATIVE, Known, Limit, Shape, Start, Values, probability
from likely.families.sample import Sample
from likely.symbolic import ZERO, Expr, ops
from likely.symbolic.expr import Value
from likely.types import Numbers


class _WithZeros(Combinator):
    """With chance `zero` the value is 0. Otherwise it comes from the inner family, given that it exceeds
    `cut`: -1 lets the inner family's own zeros through, and 0 does not."""

    cut: float

    def __init__(self, inner: Family | str, *, zero: object = None) -> None:
        super().__init__(inner)
        self._zero = self._add(probability("zero"), "zero", zero)
        self.response = "number"
        self.parameters = tuple(replace(parameter, role=None) for parameter in self.parameters)

    def _log_kept(self, inside: Known) -> Value:
        """The log of the inner family's mass above the cut."""
        if self.cut < 0 or not self.inner.support.discrete:
            return 0.0
        return ops.log1mexp(self.inner.anywhere("log_density", ZERO, inside))

    def _kept(self, inside: Known) -> Numbers:
        return 1.0 if self.cut < 0 else np.exp(self.inner.at("log_sf", 0.0, inside))

    def log_sf(self, y: Expr, **params: Expr) -> Expr:
        inside = self._inside(params)
        return (
            ops.log1p(-params[self._zero]) + self.inner.anywhere("log_sf", y, inside) - self._log_kept(inside)
        )

    def log_cdf(self, y: Expr, **params: Expr) -> Expr:
        inside, zero = self._inside(params), params[self._zero]
        rest = self.inner.log_between(ZERO if self.cut == 0 and self.support.discrete else None, y, inside)
        total = ops.log_sum_exp(ops.log(zero), ops.log1p(-zero) + rest - self._log_kept(inside))
        return ops.where(y <= self.cut, ops.log(zero), total)

    def tail_quantile(self, q: Numbers, above: bool, /, **params: Numbers) -> Numbers:
        inside = self._inside(params)
        share = (q if above else 1 - q) / (1 - params[self._zero])
        rest = self.inner.tail_quantile(np.minimum(share, 1.0) * self._kept(inside), True, **inside)
        return np.where(share >= 1 - 1e-15, 0.0, rest)

    def ends(self, **params: Numbers) -> tuple[Numbers, Numbers]:
        return 0.0, self.inner.ends(**self._inside(params))[1]

    def _scale(self, params: Known) -> Numbers:
        return (1 - params[self._zero]) / self._kept(self._inside(params))

    def expectation(self, **params: Numbers) -> Numbers:
        return self._scale(params) * self.inner.expectation(**self._inside(params))

    def variance(self, **params: Numbers) -> Numbers:
        inside, scale = self._inside(params), self._scale(params)
        return scale * (self.inner.variance(**inside) + (1 - scale) * self.inner.expectation(**inside) ** 2)

    def draw(self, rng: np.random.Generator, size: Shape, /, **params: Numbers) -> Numbers:
        inside = self._inside(params)
        values = np.array(self.inner.draw(rng, size, **inside))
        if self.cut == 0 and (again := values == 0).any():
            own = {name: np.broadcast_to(value, size)[again] for name, value in inside.items()}
            chance = (1 - rng.random(again.sum())) * self._kept(own)
            values[again] = np.maximum(self.inner.tail_quantile(chance, True, **own), 1)
        return np.where(rng.random(size) < params[self._zero], 0.0, values)

    def violations(self, y: np.ndarray, known: Known) -> Iterator[tuple[np.ndarray, str]]:
        for mask, needs in self.inner.violations(y, self._inside(known)):
            yield mask & (y != 0), needs if self.support.discrete else f"zeros or {needs}"

    def _start(self, sample: Sample, known: Known, zero: Numbers) -> list[Start]:
        starts = self.inner.starts(sample, self._inside(known))
        return [
            Start({**start.values, self._zero: np.clip(zero, 1e-3, 1 - 1e-3)}, start.limit)
            for start in starts
        ]


class ZeroInflated(_WithZeros):
    """A count family with extra zeros: `zero` is the chance of one."""

    cut = -1.0

    def __init__(self, inner: Family | str, *, zero: object = None) -> None:
        super().__init__(inner, zero=zero)
        if not self.inner.support.discrete or self.inner.support.lower != 0:
            raise LikelyError(
                f"ZeroInflated needs a family of counts. For {self.inner.name} with zeros, use Hurdle."
            )
        self.limits = (*self.limits, Limit(self._zero, 0.0, f"plain {self.inner.name}"))

    def neutral(self, small: Family, values: Values) -> float:
        return 0.0

    def special_value(self, small: Family, name: str) -> float | None:
        return 0.0 if name == self._zero else None

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        zero = params[self._zero]
        own = ops.log1p(-zero) + self.inner.log_density(y, **self._inside(params))
        return ops.where(y == 0, ops.log_sum_exp(ops.log(zero), own), own)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        # The zeros may be nearly all extra, or nearly all the family's own.
        share = sample.average(sample.values == 0)
        return (
            self._start(sample.only(sample.values > 0, 1.0), known, 0.8 * share)
            + self._start(sample, known, 0.1 * share)[:1]
        )


class Hurdle(_WithZeros):
    """Zero with chance `zero`, and otherwise a positive value from a count or positive family."""

    cut = 0.0

    def __init__(self, inner: Family | str, *, zero: object = None) -> None:
        super().__init__(inner, zero=zero)
        support = self.inner.support
        if support.lower != 0 or support.atom:
            raise LikelyError(
                f"Hurdle needs a family of counts or of positive numbers, not {self.inner.name}."
            )
        if not support.discrete:
            self.support = replace(NONNEGATIVE, upper=support.upper, atom=True)

    def neutral(self, small: Family, values: Values) -> Numbers:
        return np.exp(small.at("log_density", 0.0, values)) if small.support.discrete else 0.0

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        inside, zero = self._inside(params), params[self._zero]
        rest = ops.log1p(-zero) + self.inner.log_density(y, **inside) - self._log_kept(inside)
        return ops.where(y == 0, ops.log(zero), rest)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        stand_in = 1.0 if self.support.discrete or self.support.upper == math.inf else self.support.upper / 2
        return self._start(
            sample.only(sample.values > 0, stand_in), known, sample.average(sample.values == 0)
        )
