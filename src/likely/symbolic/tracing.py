"""Users' NumPy functions as expressions."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special as scipy_special

from likely.arguments import shown
from likely.errors import LikelyError
from likely.symbolic.expr import Expr, Untraceable, as_expr, substitute, symbol, walk
from likely.symbolic.numeric import numeric_operation
from likely.symbolic.ops import define, exp
from likely.symbolic.special import digamma
from likely.types import Numbers

define("erf", scipy_special.erf, lambda _, x: (2 / math.sqrt(math.pi) * exp(-x * x),))
define("gamma", scipy_special.gamma, lambda r, x: (r * digamma(x),))


@dataclass(frozen=True)
class Traced:
    """A function as an expression in its arguments. `obstacle` says why it had to stay opaque, if so."""

    expression: Expr
    arguments: tuple[str, ...]
    obstacle: str | None = None

    def __call__(self, *values: Expr, **named: Expr) -> Expr:
        return substitute(self.expression, dict(zip(self.arguments, values)) | named)


def argument_names(function: Callable[..., object]) -> tuple[str, ...]:
    """The arguments that must be supplied; those with defaults keep them."""
    try:
        arguments = inspect.signature(function).parameters.values()
    except ValueError:
        raise LikelyError(
            f"{function!r} does not name its arguments. Call it from a `lambda` that does."
        ) from None
    if any(argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD) for argument in arguments):
        raise LikelyError("The function must name each of its arguments: `*args` and `**kwargs` do not say.")
    return tuple(argument.name for argument in arguments if argument.default is argument.empty)


def trace(function: Callable[..., object], *, relative: bool = False) -> Traced:
    """Run `function` on symbols. If that fails or changes its answers, keep it as an opaque primitive."""
    names = argument_names(function)
    symbols = [symbol(name) for name in names]
    plain = _RowByRow(function, names)
    returned: object = 0.0
    try:
        expression = as_expr(returned := function(**dict(zip(names, symbols))))
    except Untraceable as problem:
        obstacle = str(problem)
    except Exception as problem:
        obstacle = f"it needs plain numbers ({type(problem).__name__}: {problem})"
    else:
        if _agrees(expression, plain):
            return Traced(expression, names)
        obstacle = "it gives other answers on symbols than on numbers"
    if isinstance(returned, str | list | tuple | dict | None):
        raise LikelyError(f"The function must return one number for each row, not {shown(returned)}.")
    if not names:
        raise LikelyError(f"A function of no arguments must give one number, but {obstacle}.")
    _require_independent_rows(plain)
    opaque = numeric_operation(f"opaque {getattr(function, '__name__', '')}", plain, relative=relative)
    return Traced(opaque(*symbols), names, obstacle)


@dataclass(frozen=True)
class _RowByRow:
    """Calls a user's function on arrays that broadcast together, in the fastest way that it accepts."""

    function: Callable[..., object]
    names: tuple[str, ...]

    def __call__(self, *values: Numbers) -> np.ndarray:
        shape = np.broadcast_shapes(*map(np.shape, values))
        members = np.broadcast_shapes(shape, (1, 1))[:-1]
        arrays = [np.broadcast_to(v, (*members, np.shape(v)[-1] if np.ndim(v) else 1)) for v in values]
        try:
            rows = [self._member([array[i] for array in arrays]) for i in np.ndindex(members)]
        except (TypeError, ValueError):
            return np.vectorize(self._number, otypes=[np.float64])(*values)
        return np.reshape(rows, shape)

    def _member(self, values: Sequence[np.ndarray]) -> np.ndarray:
        # Copies, so that a function that works in place cannot alter the data.
        arguments = [value.item() if len(value) == 1 else value.copy() for value in values]
        return np.broadcast_to(self._number(*arguments), max(map(len, values))).astype(np.float64)

    def _number(self, *values: Numbers) -> Any:
        try:
            return self.function(**dict(zip(self.names, values)))
        except ArithmeticError:
            return math.nan
        except ValueError as problem:
            # How the `math` module says "outside my domain": before Python 3.14, and since.
            if str(problem).startswith(("math domain", "expected a")):
                return math.nan
            raise


def _probes(count: int) -> list[np.ndarray]:
    """Fractions, whole numbers and negatives, so that most functions are finite on some rows."""
    rng = np.random.default_rng(0)
    return [
        np.r_[rng.uniform(0.05, 0.95, 6), rng.integers(0, 5, 6), rng.normal(size=4)] for _ in range(count)
    ]


def _agrees(expression: Expr, plain: _RowByRow) -> bool:
    probes = _probes(len(plain.names))
    values: dict[Expr, Any] = {symbol(name): probe for name, probe in zip(plain.names, probes)}
    with np.errstate(all="ignore"):
        for node in walk([expression]):
            if node.op is not None:
                values[node] = node.op.evaluate(*(values[arg] for arg in node.args))
            elif node.number is not None:
                values[node] = np.float64(node.number)
        expected = plain(*probes)
        return bool(np.all(np.isclose(values[expression], expected, 1e-7, 1e-9) | ~np.isfinite(expected)))


def _require_independent_rows(plain: _RowByRow) -> None:
    probes = _probes(len(plain.names))
    try:
        with np.errstate(all="ignore"):
            whole, part = plain(*probes)[2:5], plain(*(probe[2:5] for probe in probes))
    except Exception:
        return  # it checks its arguments, so only real values can be tried
    if not np.allclose(whole, part, equal_nan=True):
        raise LikelyError(
            "The function's value in one row depends on other rows (a mean, a sum or a lag). Compute that "
            "as a column first, or write the whole likelihood for `lk.maximize`."
        )
