"""Tail probabilities from a density alone, as log(cdf / sf): the smaller tail is integrated or summed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from likely.families.distribution import Distribution
from likely.families.sums import HALF_LINE, NODE, Arrays, LogSum, take, whole_numbers
from likely.kernels import Kernel
from likely.symbolic import Expr, as_expr, differentiate, ops, substitute, symbol
from likely.symbolic.expr import Value

_MOST = math.log(0.99)  # the complement of a larger tail has lost digits
_MANY_LANES = 5000  # from which a compiled quadrature is the quicker way to slopes


class IntegralOdds(LogSum):
    """The log odds that a variable with the log-density `term`, on the whole line, is below an end.

    Called as (*parameters, end). A `shortcut` with the same arguments gives the value quickly, or a
    non-finite number where it cannot be trusted. `quick_slopes` does the same for all the `entries`.
    """

    def __init__(
        self,
        name: str,
        term: Callable[..., object],
        count: int,
        free: int | None = None,
        shortcut: Any = None,
        quick_slopes: Any = None,
    ) -> None:
        super().__init__(name, term, count, free)
        self.shortcut, self.quick_slopes = shortcut, quick_slopes

    def partials(self, by: tuple[int, ...], result: Expr, *arguments: Expr) -> list[Value]:
        partials = super().partials(by, result, *arguments)
        odds = self(*arguments)
        at_end = dict(zip([*self.names, "@node"], arguments))
        partials[-1] = ops.exp(substitute(self.summand, at_end) + ops.softplus(odds) + ops.softplus(-odds))
        if by:
            score = substitute(differentiate([self.summand], self.names[by[0]])[0], at_end)
            partials[-1] = partials[-1] * (score + (ops.expit(odds) - ops.expit(-odds)) * result)
        return partials

    def compute(self, arguments: Arrays, lanes: int, slopes: bool) -> np.ndarray:
        end = np.broadcast_to(arguments[-1], lanes)
        result = np.zeros((len(self.entries) if slopes else 1, lanes))
        if slopes and self.quick_slopes and lanes < _MANY_LANES:
            quick = self.quick_slopes(*arguments[:-1], end)
            sound = np.isfinite(quick).all(axis=0)
            result[:, sound], result[0, ~sound] = quick[:, sound], np.nan
        else:
            result[0] = self.shortcut(*arguments[:-1], end) if self.shortcut and not slopes else np.nan
        if np.isfinite(result[0]).all():
            return result
        result[0] = np.where(np.isinf(end), end, result[0])
        pending = ~np.isfinite(result[0]) & np.isfinite(end)
        if pending.any():
            result[:, pending] = self.integrate(end[pending], take(arguments[:-1], pending), slopes)
        return result

    @functools.cached_property
    def _shape_kernel(self) -> Kernel:
        slope = differentiate([self.summand], "@node")
        return Kernel(slope + differentiate(slope, "@node"), [])

    def downhill(self, end: np.ndarray, parameters: Arrays) -> np.ndarray:
        """A step, with its sign, over which the density falls appreciably."""
        slope, bend = self._shape_kernel(self.inputs(end[:, None], parameters), (len(end), 1))[0][:, :, 0]
        width = 1 / (np.abs(slope) + np.sqrt(np.abs(bend)))
        width = np.where((width > 0) & (width < math.inf), width, 1.0)
        return np.where((slope < 0) | (np.isnan(slope) & (end > 0)), width, -width)

    def integrate(self, end: np.ndarray, parameters: Arrays, slopes: bool) -> np.ndarray:
        step = self.downhill(end, parameters)
        tail, settled = self.total(end, step, HALF_LINE, parameters, slopes)
        if (doubtful := np.flatnonzero(~settled | (tail[0] > _MOST))).size:
            other, sound = self.total(
                end[doubtful], -step[doubtful], HALF_LINE, take(parameters, doubtful), slopes
            )
            first = tail[0, doubtful]
            better = np.where(first > _MOST, other[0] < first, sound & (other[0] < 0.1 * _MOST))
            tail[:, doubtful[better]] = other[:, better]
            step[doubtful[better]] *= -1
        return self.odds_of(tail, step > 0)


class SumOdds(LogSum):
    """The log odds that a count with the log-mass `term` is at most `end`; called as (*parameters, end)."""

    def compute(self, arguments: Arrays, lanes: int, slopes: bool) -> np.ndarray:
        end, parameters = np.broadcast_to(arguments[-1], lanes), arguments[:-1]
        here, beyond = self.logs(end[:, None] + np.arange(2.0), parameters).T
        upper = (beyond < here) | ((here == -math.inf) & (beyond == -math.inf) & (end > 0))
        step = np.where(upper, 1.0, -1.0)
        tail, settled = self.total(end + upper, step, whole_numbers()[:-2], parameters, slopes)
        if (doubtful := np.flatnonzero(~settled | (tail[0] > _MOST))).size:
            origin, rest = (end + ~upper)[doubtful], take(parameters, doubtful)
            other, sound = self.total(origin, -step[doubtful], whole_numbers(), rest, slopes)
            better = sound & (~settled[doubtful] | (other[0] < tail[0, doubtful]))
            tail[:, doubtful[better]] = other[:, better]
            upper[doubtful[better]] ^= True
            settled[doubtful[better]] = True
        return np.where(settled, self.odds_of(tail, upper), np.nan)


@functools.lru_cache(maxsize=64)
def _odds_of_term(term: Expr, count: int, discrete: bool) -> LogSum:
    return (SumOdds if discrete else IntegralOdds)(f"odds{term.key:x}", lambda *_: term, count)


def odds_from_density(family: Distribution, y: Expr, params: Mapping[str, Expr]) -> Expr:
    """log(cdf / sf) for any family. A bounded variable is first stretched over the whole line."""
    support, names = family.support, sorted(params)
    lower, upper = support.lower, support.upper
    stand_ins = {name: symbol(f"@{i}") for i, name in enumerate(names)}
    log_stretch: object
    if support.discrete or (lower == -math.inf and upper == math.inf):
        end, value, log_stretch = y, NODE, 0.0
    elif upper == math.inf:
        end, value, log_stretch = ops.log(y - lower), lower + ops.exp(NODE), NODE
    elif lower == -math.inf:
        end, value, log_stretch = -ops.log(upper - y), upper - ops.exp(-NODE), -NODE
    else:
        end, value = ops.log(y - lower) - ops.log(upper - y), lower + (upper - lower) * ops.expit(NODE)
        log_stretch = math.log(upper - lower) - ops.softplus(NODE) - ops.softplus(-NODE)
    term = as_expr(family.anywhere("log_density", value, stand_ins) + log_stretch)
    return _odds_of_term(term, len(names), support.discrete)(*(params[name] for name in names), end)
