"""What every family is: mathematics, plus a statement of how each parameter is given."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from ..errors import LikelyError, unknown
from ..symbolic import Expr, ops
from .distribution import Distribution
from .parts import REAL, Limit, Parameter, Start, Support
from .sample import Sample


class Family(Distribution):
    """A log-density and what goes with it.

    `log_density`, `log_cdf` and `log_sf` take and return expressions, and may assume a `y` inside
    `support`; where the support moves with the parameters they handle the outside themselves. The other
    mathematics takes NumPy arrays. All take parameters by keyword, on their natural scale.
    """

    parameters: tuple[Parameter, ...] = ()
    support: Support = REAL
    limits: tuple[Limit, ...] = ()
    response = "number"  # how the data layer reads the response
    trials: str | None = None  # the parameter that counts a row's observations

    def __init__(self, **given: Any) -> None:
        self._given = self._checked(given)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def params(self) -> Mapping[str, Any]:
        """The parameters that were given: numbers, arrays, "~ terms", expressions or functions."""
        return MappingProxyType(self._given)

    def given(self, **values: Any) -> Self:
        """A copy with these parameters set, unchecked: they come from a fit."""
        family = copy.copy(self)
        family._given = self._given | values
        return family

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        declared = {parameter.name: parameter for parameter in self.parameters}
        checked = {}
        for name, value in given.items():
            if name not in declared:
                raise unknown(f"{self.name} parameter", name, declared)
            if value is not None:
                computed = isinstance(value, str) or callable(value)
                checked[name] = value if computed else self._number(declared[name], value)
        for name, parameter in declared.items():
            if parameter.required and name not in checked:
                raise LikelyError(f"{self.name} needs `{name}`: give a number or the name of a column.")
        return checked

    def _number(self, parameter: Parameter, value: Any) -> Any:
        try:
            numbers = np.array(value, dtype=np.float64)
        except (TypeError, ValueError):
            raise LikelyError(f"`{parameter.name}` of {self.name} cannot be {value!r}.") from None
        if not np.all(parameter.admits(numbers)) or (parameter.whole and np.any(numbers % 1)):
            kind = "a whole number " if parameter.whole else ""
            raise LikelyError(
                f"`{parameter.name}` of {self.name} must be {kind}between {parameter.lower:g} and "
                f"{parameter.upper:g}{'' if parameter.closed else ', ends excluded'}; it is {value!r}."
            )
        return float(numbers) if numbers.ndim == 0 else numbers

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self._given.items())})"

    # Mathematics that a family supplies.

    def log_density(self, y: Expr, *_: Any, **params: Any) -> Expr:
        raise NotImplementedError

    def curvature_density(self, y: Expr, **params: Any) -> Expr | None:
        """For a density with a kink: one with the same value whose Hessian is the expected information."""
        return None

    def starts(self, sample: Sample, known: Mapping[str, Any]) -> Sequence[Start]:
        """Where to start climbing, best guess first. Each gives every row a positive density.

        `known` holds the parameters that are fixed, or whose start the user chose: numbers, or arrays that
        broadcast against the sample. They override whatever is returned for them.
        """
        raise NotImplementedError

    def violations(self, y: np.ndarray, known: Mapping[str, Any]) -> Iterator[tuple[np.ndarray, str]]:
        """Masks of impossible values, each with what the family needs. NaN (a censored row) passes."""
        support = self.support
        if support.lower > -math.inf:
            yield (y < support.lower if support.closed else y <= support.lower), support.needs
        if support.upper < math.inf:
            yield (y > support.upper if support.closed else y >= support.upper), support.needs
        if support.discrete:
            yield np.floor(y) < y, support.needs

    # What follows from it.

    def log_between(self, lower: Expr | None, upper: Expr | None, params: Mapping[str, Any]) -> Expr:
        """log P(lower < Y <= upper) for ends anywhere on the line; None is an open end."""
        if upper is None:
            return self.anywhere("log_sf", lower, params)
        if lower is None:
            return self.anywhere("log_cdf", upper, params)
        below, up_to = (self.anywhere("log_cdf", end, params) for end in (lower, upper))
        above, beyond = (self.anywhere("log_sf", end, params) for end in (lower, upper))
        # Subtract within the nearer tail: the difference of two probabilities near 1 cancels.
        return ops.where(
            below < -math.log(2),
            ops.where(below == -math.inf, up_to, up_to + ops.log1mexp(below - up_to)),
            ops.where(beyond == -math.inf, above, above + ops.log1mexp(beyond - above)),
        )

    def anywhere(self, method: str, y: Any, params: Mapping[str, Any]) -> Expr:
        """`log_density`, `log_cdf` or `log_sf` at a `y` that may be infinite or outside the support."""
        support = self.support
        if method == "log_density":
            ends = (y < support.lower) | (y > support.upper) | (ops.magnitude(y) == math.inf)
            if not support.closed:
                ends = ends | (y == support.lower) | (y == support.upper)
            outside = ends | (ops.floor(y) < y) if support.discrete else ends
            return ops.where(outside, -math.inf, self.log_density(y, **params))
        at_bottom, at_top = (-math.inf, 0.0) if method == "log_cdf" else (0.0, -math.inf)
        inside = getattr(self, method)(ops.floor(y) if support.discrete else y, **params)
        below = y < support.lower if support.discrete or support.atom else y <= support.lower
        return ops.where(below, at_bottom, ops.where(y >= support.upper, at_top, inside))
