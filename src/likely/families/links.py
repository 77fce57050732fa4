"""Links: maps between a parameter's own range and the whole real line."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from likely.errors import unknown
from likely.kernels.interpreted import Program, numpy_program
from likely.symbolic import Expr, differentiate, ops, symbol
from likely.symbolic.special import ndtr
from likely.types import Numbers


@dataclass(frozen=True)
class Link:
    """`forward` takes numbers to the link scale; `inverse` takes numbers or expressions back.

    On a `unitless` scale a step of 1 is a large step whatever the units of the data.
    """

    name: str
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    unitless: bool = True
    ends: tuple[float, float] | None = None  # of a link made by `between`

    def slope(self, eta: Numbers) -> np.ndarray:
        """The derivative of `inverse`, at numbers."""
        return _slope_program(self)({"eta": eta})[0]

    def __reduce__(self) -> tuple[object, ...]:
        return (link_named, (self.name,)) if self.ends is None else (between, self.ends)


@functools.cache
def _slope_program(link: Link) -> Program:
    return numpy_program(differentiate([link.inverse(symbol("eta"))], "eta"))


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda x: x, lambda eta: eta, unitless=False),
        Link("log", np.log, ops.exp),
        Link("logit", special.logit, ops.expit),
        Link("probit", special.ndtri, ndtr),
        # Capped where p has long been 1, so that the square of the exponential stays finite.
        Link(
            "cloglog",
            lambda p: np.log(-np.log1p(-p)),
            lambda eta: -ops.expm1(-ops.exp(ops.minimum(eta, 300.0))),
        ),
        Link("inverse", lambda x: np.divide(1, x), lambda eta: ops.divide(1, eta), unitless=False),
        Link("sqrt", np.sqrt, lambda eta: ops.where(eta < 0, np.nan, eta * eta), unitless=False),
        # Linear near 0 and logarithmic far out, for a real parameter whose limits matter.
        Link("asinh", np.arcsinh, ops.sinh),
        Link("atanh", np.arctanh, lambda eta: ops.expit(2 * eta) - ops.expit(-(2 * eta))),
        Link("logit_of_rest", lambda p: -special.logit(p), lambda eta: ops.expit(-eta)),
        Link("log_above_2", lambda x: np.log(x - 2), lambda eta: 2 + ops.exp(eta)),
        Link("logit_1_to_2", lambda x: special.logit(x - 1), lambda eta: 1 + ops.expit(eta)),
    )
}


@functools.cache
def between(low: float, high: float) -> Link:
    """The natural link for a parameter in this range."""
    usual = {(-np.inf, np.inf): "identity", (0, np.inf): "log", (0, 1): "logit"}
    if (low, high) in usual:
        return LINKS[usual[low, high]]
    name, ends = f"between {low!r} {high!r}", (low, high)
    if high == np.inf:
        return Link(name, lambda x: np.log(x - low), lambda eta: low + ops.exp(eta), ends=ends)
    if low == -np.inf:
        return Link(name, lambda x: -np.log(high - x), lambda eta: high - ops.exp(-eta), ends=ends)
    return Link(
        name,
        lambda x: np.log(x - low) - np.log(high - x),
        lambda eta: low * ops.expit(-eta) + high * ops.expit(eta),
        ends=ends,
    )


def link_named(name: str) -> Link:
    if isinstance(name, str) and name.startswith("between "):
        return between(*map(float, name.split()[1:]))
    if not isinstance(name, str) or name.lower() not in LINKS:
        raise unknown("link", name, LINKS)
    return LINKS[name.lower()]


def excess_over(value: Expr, low: float) -> Expr:
    """value - low. Where a link wrote the value as that sum, its other part has all its digits."""
    others = [part for part in value.args if part.number != low] if value.is_a("add") else []
    return others[0] if len(others) == 1 else value - low


def room_within_one(value: Expr) -> tuple[Expr, Expr]:
    """1 + value and 1 - value, with all their digits where the link `atanh` wrote the value."""
    if value.is_a("subtract") and value.args[0].is_a("expit") and value.args[1] is 1 - value.args[0]:
        return 2 * value.args[0], 2 * value.args[1]
    return 1 + value, 1 - value
