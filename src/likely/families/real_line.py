"""Families on the whole real line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..symbolic import Expr
from ..symbolic.ops import log
from ..symbolic.special import LOG_SQRT_2PI, log_ndtr
from .base import Family
from .parts import Start, location, positive
from .sample import Sample


class Normal(Family):
    """The normal distribution with mean `mu` and standard deviation `sigma`."""

    parameters = (location("mu"), positive("sigma"))

    def log_density(self, y: Expr, mu: Expr, sigma: Expr) -> Expr:
        z = (y - mu) / sigma
        return -0.5 * (z * z) - (log(sigma) + LOG_SQRT_2PI)

    def log_cdf(self, y: Expr, mu: Expr, sigma: Expr) -> Expr:
        return log_ndtr((y - mu) / sigma)

    def log_sf(self, y: Expr, mu: Expr, sigma: Expr) -> Expr:
        return log_ndtr((mu - y) / sigma)

    def starts(self, sample: Sample, known: Mapping[str, Any]) -> list[Start]:
        return [Start({"mu": sample.mean, "sigma": sample.sd})]
