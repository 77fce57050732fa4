"""Which part of a family each independent row came from: a mixture's component, or the extra zeros."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from likely.errors import LikelyError
from likely.families import Family, Hurdle, Mixture, Shifted, Truncated, ZeroInflated
from likely.kernels import evaluate
from likely.models.abilities import Membership
from likely.models.independent_rows import IndependentRows
from likely.models.protocols import Estimate
from likely.regression.distributions import RowDistributions
from likely.regression.regression import Regression
from likely.symbolic import Expr, as_expr, ops, symbol
from likely.tables.table import Table


class Seen(NamedTuple):
    """What a row says: its value `y` or, where that is NaN, lower < Y <= upper. None if none is censored."""

    y: Expr
    ends: tuple[Expr, Expr] | None

    @classmethod
    def of(cls, columns: Collection[str]) -> Seen:
        def end(names: tuple[str, ...], otherwise: float) -> Expr:
            found = as_expr(otherwise)
            for given in (symbol(name) for name in names if name in columns):
                found = ops.where(given == given, given, found)
            return found

        ends = end(("above", "from"), -math.inf), end(("below", "to"), math.inf)
        return cls(symbol("y"), ends if any(each.symbols for each in ends) else None)

    def either(self, exact: Expr, censored: Expr) -> Expr:
        return ops.where(self.y == self.y, exact, censored)

    def log_likelihood(self, family: Family, params: Mapping[str, Expr]) -> Expr:
        exact = family.anywhere("log_density", self.y, params)
        if self.ends is None:
            return exact
        lower, upper = self.ends
        return self.either(
            exact, ops.where(lower < upper, family.log_between(lower, upper, params), -math.inf)
        )

    def within(self, least: Expr | float | None, most: Expr | None) -> Seen:
        """Given that least < Y <= most."""
        if self.ends is None:
            return self
        lower, upper = self.ends
        lower = lower if least is None else ops.maximum(lower, least)
        return Seen(self.y, (lower, upper if most is None else ops.minimum(upper, most)))


def _log_joint(family: Family, params: Mapping[str, Expr], seen: Seen) -> list[Expr]:
    """For each part, the logarithm of the chance or density that a row comes from it and is as seen."""
    if isinstance(family, Mixture):
        parts = zip(family.log_weights(params), family.split(params))
        return [weight + seen.log_likelihood(*part) for weight, part in parts]
    if isinstance(family, Shifted):
        shift = params[family._shift]
        moved = Seen(seen.y - shift, seen.ends and (seen.ends[0] - shift, seen.ends[1] - shift))
        return _log_joint(family.inner, family._inside(params), moved)
    if isinstance(family, Truncated):
        inside = _log_joint(family.inner, family._inside(params), seen.within(*family._range(params)))
        return [term - family._log_mass(params) for term in inside]
    if not isinstance(family, ZeroInflated | Hurdle):
        return [seen.log_likelihood(family, params)]
    own, zero, is_zero = family._inside(params), params[family._zero], seen.y == 0
    terms = _log_joint(family.inner, own, seen.within(family.cut, None))
    if isinstance(family, Hurdle):
        terms = [ops.where(is_zero, -math.inf, term) for term in terms]
    if seen.ends is not None:
        is_zero = is_zero | (seen.y != seen.y) & (seen.ends[0] < 0) & (seen.ends[1] >= 0)
    kept = ops.log1p(-zero) - family._log_kept(own)
    return [*(kept + term for term in terms), ops.where(is_zero, ops.log(zero), -math.inf)]


def membership_expressions(model: Regression, columns: Collection[str]) -> list[Expr]:
    """The chance that a row came from each part, given its response. Any extra zeros come last."""
    joint = _log_joint(model.family, model.response_scale, Seen.of(columns))
    if len(joint) == 1:
        raise LikelyError(Membership.refusal)
    total = ops.log_sum_exp(*joint)
    return [ops.exp(term - total) for term in joint]


class RowMembership(IndependentRows, Membership):
    def membership(self, estimate: Estimate, newdata: Table | None) -> np.ndarray:
        membership_expressions(self, ())  # refuses before any rows are asked for
        rows, theta = self.distributions(estimate, newdata, response=True).rows, estimate.theta
        inputs = rows.inputs(self) | RowDistributions(self, rows, (rows.length,)).predictors(theta[None])
        chances = membership_expressions(self, rows.columns)
        return np.column_stack([evaluate(chance, inputs)[0] for chance in chances])
