"""The vector `theta` that a model estimates, and the named parameters that are reported from it."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from likely.errors import LikelyError, unknown
from likely.families.links import LINKS, Link
from likely.kernels import Kernel
from likely.optimize import Evaluation
from likely.regression.symbols import theta_entries, theta_input
from likely.symbolic import Expr, derivatives, symbol
from likely.types import Numbers

IDENTITY = LINKS["identity"]


def theta(index: int) -> Expr:
    return symbol(theta_input(index))


@dataclass(frozen=True)
class Reported:
    """A parameter as users see it: `link.inverse` of `theta[index]`, or else of an `expression` in theta.

    A coefficient has a `column` and belongs to the predictor of the family's parameter `owner`.
    """

    name: str
    index: int | None
    link: Link = IDENTITY
    lower: float = -math.inf
    upper: float = math.inf
    owner: str | None = None
    column: str | None = None
    edge: bool = False
    expression: Expr | None = None
    log_slope: Expr | None = None  # of an expression that is no share: its part in the Jacobian of them all

    @property
    def long_name(self) -> str:
        return self.name if self.column is None else f"{self.owner}.{self.column}"

    @property
    def is_slope(self) -> bool:
        return self.column not in (None, "Intercept")

    def to_link(self, value: Any, use: str, closed: bool = False) -> Numbers:
        """A user's value on the link scale. Only if `closed` may it be an end of the range."""
        with np.errstate(all="ignore"):
            linked = self.link.forward(np.asarray(value, np.float64))
        if not np.all((value >= self.lower) & (value <= self.upper) & (closed | np.isfinite(linked))):
            strictly = "strictly " * bool(np.all((value >= self.lower) & (value <= self.upper)))
            raise LikelyError(
                f"`{self.name}` must lie {strictly}between {self.lower:g} and {self.upper:g}, and {use} has "
                f"{np.squeeze(value)}."
            )
        return linked

    @property
    def on_link_scale(self) -> Expr:
        return theta(self.index or 0) if self.expression is None else self.expression

    @property
    def response_scale(self) -> Expr:
        return self.link.inverse(self.on_link_scale)


@dataclass(frozen=True)
class Parameters:
    size: int
    reported: tuple[Reported, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.reported)

    @cached_property
    def positions(self) -> dict[str, int]:
        """By long name and by reported name."""
        long = {parameter.long_name: i for i, parameter in enumerate(self.reported)}
        return long | {name: i for i, name in enumerate(self.names)}

    def position(self, name: str) -> int:
        if name not in self.positions:
            raise unknown("parameter", name, self.names)
        return self.positions[name]

    def position_of_entry(self, index: int) -> int:
        """That of the first reported parameter that is this entry of theta."""
        return next(i for i, parameter in enumerate(self.reported) if parameter.index == index)

    def named(self, name: str) -> Reported:
        return self.reported[self.position(name)]

    def direct(self, name: str, use: str) -> Reported:
        """The parameter, which `use` needs to be an entry of theta."""
        parameter = self.named(name)
        if parameter.index is None:
            kind = (
                "shares that sum to 1"
                if parameter.log_slope is None
                else "correlations that limit each other"
            )
            raise LikelyError(f"`{name}` is one of several {kind}, so `{use}` cannot set it alone.")
        return parameter

    @cached_property
    def _indices(self) -> np.ndarray:
        return np.array([parameter.index or 0 for parameter in self.reported], int)

    def of_entries(self, marked: np.ndarray) -> np.ndarray:
        """From marks on the entries of theta to marks on the reported parameters that are made of those."""
        found = marked[:, self._indices]
        for i, parameter in enumerate(self.reported):
            if parameter.expression is not None:
                found[:, i] = marked[:, theta_entries(parameter.expression)].all(axis=1)
        return found

    def linked(self, points: np.ndarray) -> np.ndarray:
        """The reported parameters on their link scales, (batch, reported), from theta."""
        values = points[:, self._indices]
        for i, parameter in enumerate(self.reported):
            if parameter.expression is not None:
                values[:, i] = function_of_theta(parameter.expression)(points, 0).value
        return values

    def carry(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """How `linked` changes along directions of theta: (batch, theta, m) to (batch, reported, m)."""
        changes = directions[:, self._indices]
        for i, parameter in enumerate(self.reported):
            if parameter.expression is not None:
                gradient = function_of_theta(parameter.expression)(points, 1).gradient
                changes[:, i] = (gradient[:, None, :] @ directions)[:, 0]
        return changes

    def response_scale(self, linked: np.ndarray) -> np.ndarray:
        values = linked.copy()
        for i, parameter in enumerate(self.reported):
            if parameter.link is not IDENTITY:
                values[..., i] = parameter.link.inverse(linked[..., i])
        return values

    def intervals(self, ends: np.ndarray) -> np.ndarray:
        """From (2, reported) on the link scale to (reported, 2) in order. Not every link keeps its range."""
        ranges = np.array([(p.lower, p.upper) for p in self.reported]).reshape(-1, 2)
        return np.sort(self.response_scale(ends).T, axis=1).clip(ranges[:, :1], ranges[:, 1:])

    def values(self, points: np.ndarray) -> np.ndarray:
        """The reported parameters, (batch, reported), from theta."""
        return self.response_scale(self.linked(points))

    def slopes(self, linked: np.ndarray) -> np.ndarray:
        """The derivative of `response_scale`."""
        slopes = np.ones_like(linked)
        for i, parameter in enumerate(self.reported):
            if parameter.link is not IDENTITY:
                slopes[..., i] = parameter.link.slope(linked[..., i])
        return slopes


class ThetaFunction:
    """An expression in theta, with its exact derivatives, on a batch of points."""

    def __init__(self, expression: Expr) -> None:
        self._indices = theta_entries(expression)
        self._names = [theta_input(index) for index in self._indices]
        gradient, hessian = derivatives(expression, self._names)
        self._pairs = [(self._indices[i], self._indices[j]) for i, j in hessian]
        outputs: Sequence[Iterable[Expr]] = ([], gradient, [*gradient, *hessian.values()])
        self._kernels = [Kernel([expression, *more], []) for more in outputs]

    def __call__(self, points: np.ndarray, order: int = 2, **inputs: float) -> Evaluation:
        count, size = points.shape
        columns = {name: points[:, [index]] for name, index in zip(self._names, self._indices)}
        numbers = {name: np.float64(value) for name, value in inputs.items()}
        outputs = self._kernels[order](columns | numbers, (count, 1))[0][:, :, 0]
        gradient, hessian = np.zeros((count, size)), np.zeros((count, size, size) if order > 1 else 0)
        if order:
            gradient[:, self._indices] = outputs[1 : 1 + len(self._indices)].T
        for (i, j), entry in zip(self._pairs, outputs[1 + len(self._indices) :]):
            hessian[:, i, j] = hessian[:, j, i] = entry
        return Evaluation(outputs[0], gradient, hessian)


function_of_theta = functools.lru_cache(maxsize=1024)(ThetaFunction)
