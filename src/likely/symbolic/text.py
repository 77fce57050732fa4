"""Expression text such as "a / (1 + a * h * prey)". It is parsed, never run."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ..errors import LikelyError, unknown
from . import ops
from .expr import TRACED, Expr, as_expr, constant, symbol
from .numeric import numeric_operation

MAX_LENGTH = 10_000
MAX_DEPTH = 200

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: ops.add,
    ast.Sub: ops.subtract,
    ast.Mult: ops.multiply,
    ast.Div: ops.divide,
    ast.Pow: ops.power,
    ast.USub: ops.negative,
    ast.UAdd: lambda x: x,
    ast.BitAnd: ops.logical_and,
    ast.BitOr: ops.logical_or,
    ast.Lt: ops.less,
    ast.LtE: ops.less_equal,
    ast.Gt: lambda a, b: ops.less(b, a),
    ast.GtE: lambda a, b: ops.less_equal(b, a),
    ast.Eq: ops.equal,
    ast.NotEq: ops.not_equal,
}


@functools.lru_cache(maxsize=256)
def parse_expression(text: str) -> Expr:
    """The expression, with a symbol for each name. Backticks quote a name with spaces or signs in it."""
    if len(text) > MAX_LENGTH:
        raise LikelyError(f"An expression may have {MAX_LENGTH:,} characters; this one has {len(text):,}.")
    quoted: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        name = f"_quoted_{len(quoted)}"
        quoted[name] = match[1]
        return name

    def convert(node: ast.expr, depth: int) -> Expr:
        if depth > MAX_DEPTH:
            raise RecursionError
        match node:
            case ast.Name(name):
                return symbol(quoted.get(name, name))
            case ast.Constant(int() | float() as number):
                return constant(number)
            case ast.BinOp(_, ast.BitXor(), _):
                raise LikelyError(f"`^` is not a power in `{text}`: write `**`.")
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
                type(sign) in _OPERATORS
            ):
                function, operands = _OPERATORS[type(sign)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                function, operands = _OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np" | "special"), name), operands, []):
                function = _function(name, len(operands))
            case _:
                raise LikelyError(
                    f"`{ast.unparse(node)}` cannot be part of an expression: use numbers, names, "
                    "arithmetic, comparisons and NumPy or scipy.special functions."
                )
        return as_expr(function(*(convert(operand, depth + 1) for operand in operands)))

    try:
        return convert(ast.parse(re.sub(r"`([^`]*)`", placeholder, text).strip(), mode="eval").body, 0)
    except (RecursionError, MemoryError):
        raise LikelyError(f"An expression may nest {MAX_DEPTH} operations deep; simplify this one.") from None
    except (SyntaxError, OverflowError) as problem:
        hint = " Terms start with `~`, as in '~ x'." if "~" in text else ""
        raise LikelyError(f"Cannot read the expression `{text[:200]}`: {problem.args[0]}.{hint}") from None


@functools.cache
def _functions() -> dict[str, Any]:
    names = {name: f for module in (special, np) for name, f in vars(module).items() if type(f) is np.ufunc}
    return {name: f for name, f in names.items() if f.nout == 1} | {"where": np.where, "clip": np.clip}


@functools.cache
def _function(name: str, count: int) -> Callable[..., Any]:
    if name not in _functions():
        raise unknown("function", name, (name for name, f in _functions().items() if f in TRACED))
    function = _functions()[name]
    if count != (wanted := getattr(function, "nin", 3)):
        raise LikelyError(f"`{name}` takes {wanted} argument{'s' * (wanted > 1)}, not {count}.")
    return TRACED.get(function) or numeric_operation(f"opaque {name}", function, relative=True)
