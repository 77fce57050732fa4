"""Links: maps between a parameter's own range and the whole real line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..errors import unknown
from ..symbolic import ops
from ..symbolic.special import ndtr


@dataclass(frozen=True)
class Link:
    """`forward` takes numbers to the link scale; `inverse` takes numbers or expressions back.

    On a `unitless` scale a step of 1 is a large step whatever the units of the data.
    """

    name: str
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    unitless: bool = True

    def __reduce__(self) -> tuple[Any, ...]:
        return link_named, (self.name,)


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda x: x, lambda eta: eta, unitless=False),
        Link("log", np.log, ops.exp),
        Link("logit", special.logit, ops.expit),
        Link("probit", special.ndtri, ndtr),
        Link("cloglog", lambda p: np.log(-np.log1p(-p)), lambda eta: -ops.expm1(-ops.exp(eta))),
        Link("inverse", lambda x: np.divide(1, x), lambda eta: ops.divide(1, eta), unitless=False),
        Link("sqrt", np.sqrt, lambda eta: ops.where(eta < 0, np.nan, eta * eta), unitless=False),
        # Linear near 0 and logarithmic far out, for a real parameter whose limits matter.
        Link("asinh", np.arcsinh, ops.sinh),
        Link("log_above_2", lambda x: np.log(x - 2), lambda eta: 2 + ops.exp(eta)),
        Link("logit_1_to_2", lambda x: special.logit(x - 1), lambda eta: 1 + ops.expit(eta)),
    )
}


def link_named(name: str) -> Link:
    if not isinstance(name, str) or name.lower() not in LINKS:
        raise unknown("link", name, LINKS)
    return LINKS[name.lower()]
